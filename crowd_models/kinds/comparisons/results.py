"""Scores and ranks, workers, `predict` and `evaluate`, for comparisons."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Truth
from crowd_models._util.errors import InputError, listed, short
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import News
from crowd_models.data.frames import as_frame, as_truth, candidates, find_columns
from crowd_models.data.ids import match
from crowd_models.data.item_tables import Groups
from crowd_models.data.labels import true_numbers
from crowd_models.kinds.comparisons.bradley_terry import Asked, chance
from crowd_models.kinds.comparisons.categories import rankings_by
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import LEFT, RIGHT, TIE, Comparisons
from crowd_models.kinds.comparisons.design import components_of
from crowd_models.kinds.comparisons.favours import favours, in_words
from crowd_models.kinds.comparisons.gold import Ranking, ranking_of
from crowd_models.kinds.comparisons.weights import who_got_worse
from crowd_models.reporting.tables import CI_PROB
from crowd_models.stats.intervals import flagged, interval, mean_by, with_intervals
from crowd_models.stats.scores import Scores, log_loss, positions_in

_MEAN_ELO = 1000
_ELO_PER_LOG_ODDS = 400 / np.log(10)
_MOST_RIVALS = 64
_FARTHEST = 80  # the exponential of a score must fit single precision
_NAME_WIDTH = 40
HABITS = ("reliability", "position_bias", "tie_rate")
_OUTCOMES = {"left": LEFT, "tie": TIE, "right": RIGHT}


def ranks(scores: np.ndarray, component: np.ndarray) -> np.ndarray:
    """For scores, or draws by items: 1 for the best of each component."""
    order = np.argsort(-scores, stable=scores.ndim == 1)  # draws do not tie, and this is slower
    order = np.take_along_axis(order, np.argsort(component[order], stable=True), -1)
    in_order = np.sort(component)
    found = np.empty(scores.shape, np.int32)
    np.put_along_axis(found, order, np.arange(len(in_order)) - in_order.searchsorted(in_order), -1)
    return found + 1


def scores(fit: Fit[Comparisons], by: Groups | None, ci_prob: float) -> pd.DataFrame:
    if by is None:
        return item_scores(fit, ci_prob)
    if isinstance(by, str) and by == "worker":
        return favours(fit, ci_prob).drop(columns="is_clear")
    category = fit.data.categories(by)
    tables = [
        _leaderboard(ranking, fit.data.select(votes=category.codes == k), ci_prob)
        for k, ranking in enumerate(rankings_by(fit, category))
    ]
    return pd.concat(tables, keys=category.values, names=["category"])


@remembered
def item_scores(fit: Fit[Comparisons], ci_prob: float) -> pd.DataFrame:
    return _leaderboard(ranking_of(fit), fit.data, ci_prob)


def _leaderboard(ranking: Ranking, data: Comparisons, ci_prob: float) -> pd.DataFrame:
    component = ranking.component
    score = ranking.draws.mean(axis=0)
    low, high = interval(ranking.draws, ci_prob)
    rank = ranks(score, component)
    best, worst = interval(ranks(ranking.draws, component), ci_prob)
    columns = {
        "score": score,
        "low": low,
        "high": high,
        "rank": rank.astype(int),
        "rank_low": np.minimum(best.round(), rank).astype(int),
        "rank_high": np.maximum(worst.round(), rank).astype(int),
        "component": component,
        "votes": np.bincount(np.append(data.left, data.right), minlength=len(score)),
    }
    columns |= with_intervals({"win_rate": _win_rates(ranking)}, ci_prob)
    for name, values in {"elo": score, "elo_low": low, "elo_high": high}.items():
        columns[name] = _MEAN_ELO + _ELO_PER_LOG_ODDS * values
    return pd.DataFrame(columns, data.items)


def _win_rates(ranking: Ranking) -> np.ndarray:
    """Draws of each item's mean chance against the others of its component, ties apart.

    In a large component, some rivals at even steps through the ranking stand for all.
    """
    component = ranking.component
    order = np.lexsort((ranking.draws.mean(axis=0), component))
    first, size = component[order].searchsorted(component), np.bincount(component)[component]
    n_rivals = np.minimum(size, _MOST_RIVALS)
    odds = np.exp(ranking.draws.T.clip(-_FARTHEST, _FARTHEST), dtype=np.float32, order="C")
    total, both = np.zeros((2, *odds.shape), np.float32)
    for k in range(n_rivals.max()):
        place = np.minimum((k + 0.5) * size // n_rivals, size - 1).astype(int)
        odds.take(order[first + place], axis=0, out=both, mode="clip")
        both += odds
        both[k >= n_rivals] = np.inf
        total += np.divide(odds, both, out=both)
    # An item is among its own rivals, and draws with itself.
    return 0.5 + (total.T / n_rivals - 0.5) * size / np.maximum(size - 1, 1)


@remembered
def workers(fit: Fit[Comparisons], ci_prob: float) -> pd.DataFrame:
    data, n_workers = fit.data, len(fit.data.workers)
    draws = {name: fit.draws[name] for name in HABITS}
    columns = {"votes": np.bincount(data.worker, minlength=n_workers)}
    columns |= with_intervals(draws, ci_prob)
    for k, name in enumerate(data.control_names):
        columns |= with_intervals({f"effect_{name}": fit.draws["effect"][:, :, k]}, ci_prob)
    decided = (data.outcome != TIE) & data.has_sides
    columns["left_share"] = mean_by(data.worker[decided], data.outcome[decided] == LEFT, n_workers)
    agrees = np.sign(data.known[data.left] - data.known[data.right]) * data.outcome
    judged = (np.abs(agrees) == 1) & data.is_fair_test[data.left] & data.is_fair_test[data.right]
    columns["gold_votes"] = np.bincount(data.worker[judged], minlength=n_workers)
    columns["gold_accuracy"] = mean_by(data.worker[judged], agrees[judged] > 0, n_workers)

    table = pd.DataFrame(columns, data.workers)

    # Flags do not depend on the interval that was asked for.
    sure = pd.DataFrame(with_intervals(draws, CONSTANTS.flag_ci_prob))
    decline = _declines(fit)
    favoured = _favoured(fit)
    side = "Picks the left item in {left_share:.0%} of their answers that are not ties."
    is_biased = sure["position_bias"].abs() > CONSTANTS.strong_bias
    rules = {
        "got_worse": (decline != "", "{decline}"),
        "favours_left": (is_biased & (sure["position_bias_low"] > CONSTANTS.clear_bias), side),
        "favours_right": (is_biased & (sure["position_bias_high"] < -CONSTANTS.clear_bias), side),
        "reversed": (
            sure["reliability_high"] < CONSTANTS.reversed_below,
            "Mostly picks the worse item: reliability {reliability:.2f}.",
        ),
        "random": (
            sure["reliability_high"] < CONSTANTS.random_below,
            "Their reliability is {reliability:.2f}, where 0.5 is a coin's.",
        ),
        "favours_items": (favoured != "", "Puts {favoured} than the scores do."),
        "mostly_ties": (
            sure["tie_rate_low"] > CONSTANTS.mostly_ties,
            "Ties {tie_rate:.0%} of even matches.",
        ),
    }
    table = flagged(table.assign(decline=decline, favoured=favoured), rules)
    return table.drop(columns=["decline", "favoured"])


def _favoured(fit: Fit[Comparisons]) -> pd.Series:
    """In words, by worker; empty for one who clearly favours no item."""
    clear = favours(fit, CI_PROB).query("is_clear")
    words = {worker: in_words(rows) for worker, rows in clear.groupby("worker", sort=False)}
    return pd.Series([words.get(worker, "") for worker in fit.data.workers], fit.data.workers)


def _declines(fit: Fit[Comparisons]) -> pd.Series:
    """In words, by worker; empty for one who did not get worse."""
    reasons = pd.Series("", fit.data.workers)
    if fit.data.periods is None:
        return reasons
    found = who_got_worse(fit.data, fit.means["score"])
    for j in np.flatnonzero(found.since >= 0):
        period = short(fit.data.periods.values[found.since[j]], _NAME_WIDTH)
        reasons.iloc[j] = (
            f"A reliable worker would have made {found.before[j]:.0%} of their choices before "
            f"“{period}”, and {found.after[j]:.0%} from then on. The later ones count for less."
        )
    return reasons


def predict(fit: Fit[Comparisons], news: News) -> pd.DataFrame:
    fit.data.described(news.tables)  # to refuse them
    if news.classifier is not None:
        raise InputError("'classifier' cannot be used with comparisons.")
    pairs = news.answers
    frame = pairs.to_frame() if isinstance(pairs, Comparisons) else as_frame(pairs)
    at = find_columns(frame.columns, left=None, right=None)
    left, right = (match(frame.iloc[:, at[side]], fit.data.items) for side in at)
    if (unknown := (left < 0) | (right < 0)).any():
        raise InputError(f"The fit lacks an item of the rows {listed(frame.index[unknown])}.")
    component = components_of(fit.data)
    if (apart := component[left] != component[right]).any():
        raise InputError(
            f"The items of the rows {listed(frame.index[apart])} were never compared, even through "
            "others, so the fit cannot say which is better."
        )
    worker = np.full(len(frame), -1)
    if named := candidates(frame.columns, "worker"):
        worker = match(frame.iloc[:, named[0]], fit.data.workers)
    return pd.DataFrame(_chances(fit, left, right, worker), frame.index, list(_OUTCOMES))


def _chances(
    fit: Fit[Comparisons], left: np.ndarray, right: np.ndarray, worker: np.ndarray
) -> np.ndarray:
    """Of left, tie and right. A worker of -1 is a new one, like that of any reference answer."""
    data = fit.data
    typical = data.worker[data.is_reference[data.worker]]
    rng, total = np.random.default_rng(0), np.zeros((3, len(left)))
    outcomes = np.array(list(_OUTCOMES.values()))[:, None]
    for draw in fit.paired_draws(500 * len(left)):
        who = np.where(worker < 0, rng.choice(typical, len(worker)), worker)
        total += chance(outcomes, draw, Asked.among(data, left, right, who))
    return (total / total.sum(axis=0)).T


def evaluate(fit: Fit[Comparisons], truth: Truth) -> Scores:
    """Against true scores, or against comparisons that the fit has not seen."""
    columns = list(truth) if isinstance(truth, Mapping) else getattr(truth, "columns", ())
    if all(candidates(columns, role) for role in ("left", "right", "winner")):
        truth = Comparisons.from_long(truth)
    if isinstance(truth, Comparisons):
        return _against_comparisons(fit, truth)
    truth = true_numbers(as_truth(truth), "The truth")
    at = positions_in(truth.index, fit.data.items)
    table = item_scores(fit, CI_PROB).iloc[at[at >= 0]].assign(truth=truth.to_numpy()[at >= 0])
    groups = table.groupby("component")
    lead, n_pairs = np.sum([_pairs(each["score"], each["truth"]) for _, each in groups], axis=0)
    return Scores(
        "item",
        len(table),
        n_unmatched=int(np.sum(at < 0)),
        n_gold=np.isfinite(fit.data.known[at[at >= 0]]).sum(),
        pairs_in_order=(1 + lead / n_pairs) / 2 if n_pairs else np.nan,
    )


def _pairs(score: pd.Series, truth: pd.Series) -> tuple[float, float]:
    """Pairs in order less pairs out of order, and the number of pairs that differ in truth."""
    from scipy.stats import kendalltau  # half a second, which every command would pay

    by_truth, by_score = (
        (len(x) ** 2 - (x.value_counts().astype(float) ** 2).sum()) / 2 for x in (truth, score)
    )
    if not by_truth * by_score:
        return 0, by_truth
    return kendalltau(score, truth).statistic * np.sqrt(by_truth * by_score), by_truth


def _against_comparisons(fit: Fit[Comparisons], new: Comparisons) -> Scores:
    item, worker = positions_in(new.items, fit.data.items), match(new.workers, fit.data.workers)
    left, right = item[new.left], item[new.right]
    if not (known := (left >= 0) & (right >= 0)).any():
        raise InputError("The fit lacks an item of every one of these comparisons.")
    chances = _chances(fit, left[known], right[known], worker[new.worker[known]])
    column = LEFT - new.outcome[known]
    return Scores(
        "comparison",
        known.sum(),
        n_unmatched=np.sum(~known),
        n_gold=0,
        accuracy=np.mean(chances.argmax(axis=1) == column),
        log_loss=log_loss(chances[np.arange(len(column)), column]),
    )
