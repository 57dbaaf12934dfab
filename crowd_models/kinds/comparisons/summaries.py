"""Scores and ranks, workers, `predict` and `evaluate`, for comparisons."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import kendalltau

from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed
from crowd_models.data.comparisons import LEFT, RIGHT, TIE, Comparisons
from crowd_models.data.frames import as_frame, as_truth, candidates, find_columns
from crowd_models.data.ids import match
from crowd_models.data.numbers import true_numbers
from crowd_models.kinds.comparisons.bradley_terry import chance
from crowd_models.kinds.comparisons.ranking import components_of, ranking_of, ranks
from crowd_models.kinds.shared.fit import AnswerFit, read_fit
from crowd_models.kinds.shared.tables import (
    Figures,
    flagged,
    interval,
    mean_by,
    positions_in,
    with_intervals,
)

HABITS = ("reliability", "position_bias", "tie_rate")
_OUTCOMES = {"left": LEFT, "tie": TIE, "right": RIGHT}


def scores(idata: xr.DataTree, *, by: Any = None, ci_prob: float = 0.9) -> pd.DataFrame:
    fit: AnswerFit[Comparisons] = read_fit(idata)
    if by is not None:
        raise fit.data.kind.refusal("A mean score by group")
    data, (draws, component, _) = fit.data, ranking_of(fit)
    score, (low, high) = draws.mean(axis=0), interval(draws, ci_prob)
    rank, drawn = ranks(score, component), np.array([ranks(draw, component) for draw in draws])
    best, worst = interval(drawn, ci_prob)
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
    return pd.DataFrame(columns, data.items)


def workers(idata: xr.DataTree, *, ci_prob: float = 0.9) -> pd.DataFrame:
    fit: AnswerFit[Comparisons] = read_fit(idata)
    data, n_workers = fit.data, len(fit.data.workers)
    draws = {name: fit.draws[name] for name in HABITS}
    columns = {"votes": np.bincount(data.worker, minlength=n_workers)}
    columns |= with_intervals(draws, ci_prob)
    decided = data.outcome != TIE
    columns["left_share"] = mean_by(data.worker[decided], data.outcome[decided] == LEFT, n_workers)
    agrees = np.sign(data.known[data.left] - data.known[data.right]) * data.outcome
    judged = np.abs(agrees) == 1
    columns["gold_votes"] = np.bincount(data.worker[judged], minlength=n_workers)
    columns["gold_accuracy"] = mean_by(data.worker[judged], agrees[judged] > 0, n_workers)

    # Flags do not depend on the interval that was asked for.
    sure = pd.DataFrame(with_intervals(draws, 0.98))
    side = "Picks the left item in {left_share:.0%} of their answers that are not ties."
    rules = {
        "favours_left": (sure["position_bias_low"] > 0.5, side),
        "favours_right": (sure["position_bias_high"] < -0.5, side),
        "reversed": (
            sure["reliability_high"] < 0.45,
            "Mostly picks the worse item: reliability {reliability:.2f}.",
        ),
        "random": (
            sure["reliability_high"] < 0.7,
            "Their reliability is {reliability:.2f}, where 0.5 is a coin's.",
        ),
        "mostly_ties": (sure["tie_rate_low"] > 0.8, "Ties {tie_rate:.0%} of even matches."),
    }
    return flagged(pd.DataFrame(columns, data.workers), rules)


def predict(idata: xr.DataTree, new_data: Any = None, **others: Any) -> pd.DataFrame:
    fit: AnswerFit[Comparisons] = read_fit(idata)
    if given := [name for name, value in others.items() if value is not None]:
        raise InputError(f"{listed(given)} cannot be used with comparisons.")
    frame = new_data.to_frame() if isinstance(new_data, Comparisons) else as_frame(new_data)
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
    fit: AnswerFit[Comparisons], left: np.ndarray, right: np.ndarray, worker: np.ndarray
) -> np.ndarray:
    """Of left, tie and right. A worker of -1 is a new one, like that of any answer in the fit."""
    rng, total = np.random.default_rng(0), np.zeros((3, len(left)))
    outcomes = np.array(list(_OUTCOMES.values()))[:, None]
    for draw in fit.affordable(500 * len(left)):
        who = np.where(worker < 0, rng.choice(fit.data.worker, len(worker)), worker)
        total += chance(outcomes, draw, left, right, who)
    return (total / total.sum(axis=0)).T


def evaluate(idata: xr.DataTree, truth: Any) -> Figures:
    """Against true scores, or against comparisons that the fit has not seen."""
    fit: AnswerFit[Comparisons] = read_fit(idata)
    columns = list(truth) if isinstance(truth, Mapping) else getattr(truth, "columns", ())
    if all(candidates(columns, role) for role in ("left", "right", "winner")):
        truth = Comparisons.from_long(truth)
    if isinstance(truth, Comparisons):
        return _against_comparisons(fit, truth)
    truth = true_numbers(as_truth(truth), "The truth")
    at = positions_in(truth.index, fit.data.items)
    table = scores(idata).iloc[at[at >= 0]].assign(truth=truth.to_numpy()[at >= 0])
    groups = table.groupby("component")
    lead, n_pairs = np.sum([_pairs(each["score"], each["truth"]) for _, each in groups], axis=0)
    return Figures(
        "item",
        len(table),
        n_unmatched=np.sum(at < 0),
        n_gold=np.isfinite(fit.data.known[at[at >= 0]]).sum(),
        pairs_in_order=(1 + lead / n_pairs) / 2 if n_pairs else np.nan,
    )


def _pairs(score: pd.Series, truth: pd.Series) -> tuple[float, float]:
    """Pairs in order less pairs out of order, and the number of pairs that differ in truth."""
    by_truth, by_score = (
        (len(x) ** 2 - (x.value_counts().astype(float) ** 2).sum()) / 2 for x in (truth, score)
    )
    if not by_truth * by_score:
        return 0, by_truth
    return kendalltau(score, truth).statistic * np.sqrt(by_truth * by_score), by_truth


def _against_comparisons(fit: AnswerFit[Comparisons], new: Comparisons) -> Figures:
    item, worker = positions_in(new.items, fit.data.items), match(new.workers, fit.data.workers)
    left, right = item[new.left], item[new.right]
    if not (known := (left >= 0) & (right >= 0)).any():
        raise InputError("The fit lacks an item of every one of these comparisons.")
    chances = _chances(fit, left[known], right[known], worker[new.worker[known]])
    column = LEFT - new.outcome[known]
    return Figures(
        "comparison",
        known.sum(),
        n_unmatched=np.sum(~known),
        n_gold=0,
        accuracy=np.mean(chances.argmax(axis=1) == column),
        log_loss=-np.log(np.maximum(chances[np.arange(len(column)), column], 1e-6)).mean(),
    )
