"""Labels, shares, workers and `evaluate`, for tags.

A few gold items hardly move a model that has thousands of answers, even where it is wrong. So the
gold is regressed on the model's log-odds and on whether anyone ticked the tag, with a term for each
tag. The prior is that the model is right.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit, ndtri

from crowd_models._util.arguments import Truth
from crowd_models._util.errors import InputError, listed
from crowd_models._util.work import once_each
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import refusal
from crowd_models.data.ids import match
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.tags.constants import CONSTANTS
from crowd_models.kinds.tags.data import Tags, true_tags
from crowd_models.kinds.tags.plain import tilts
from crowd_models.kinds.tags.tag_worker import outline, presence, tick_log_odds, tilted
from crowd_models.kinds.tags.tally import (
    believed_gold,
    tick_counts,
    worse_over_time,
)
from crowd_models.stats.design import RandomGold, random_gold
from crowd_models.stats.intervals import flagged, interval, mean_by, tails, with_intervals
from crowd_models.stats.regression import bernoulli, posterior_mode
from crowd_models.stats.scores import Scores, log_loss, positions_in

_LEAST = 1e-12  # ticks never make a tag certain
_WORK_PER_CELL = 100
_ROUNDS = 6


@once_each
def gold_sample(data: Tags) -> RandomGold:
    """Its mask is items by tags."""
    is_gold = believed_gold(data) >= 0
    if not is_gold.any():
        return RandomGold(is_gold, [])
    shares = [mean_by(data.item, ticks, len(data.items)) for ticks in data.ticks.T]
    return random_gold(np.transpose(shares), is_gold, data.chosen)


def anchored(chance: np.ndarray, data: Tags) -> np.ndarray:
    """``chance`` is items by tags, and was computed without each item's own gold."""
    is_gold = gold_sample(data).mask
    if not is_gold.any():
        return chance
    n_tags = len(data.tags)
    log_odds = logit(chance)
    ticked = tick_counts(data) > 0
    soft = CONSTANTS.softening * np.arcsinh(log_odds / CONSTANTS.softening)
    case = ticked * n_tags + np.arange(n_tags)

    shared = np.column_stack([soft[is_gold], ~ticked[is_gold], ticked[is_gold]])
    design = sparse.hstack(
        [shared, sparse.eye_array(2 * n_tags, format="csr")[case[is_gold]]]
    ).tocsr()
    sd = np.array([CONSTANTS.slope_sd, CONSTANTS.shift_sd, CONSTANTS.tag_sd]).repeat(
        [1, 2, 2 * n_tags]
    )
    log_likelihood = bernoulli(data.known[is_gold], log_odds[is_gold])
    found = sd * posterior_mode(design @ sparse.diags_array(sd), log_likelihood)
    return expit(log_odds + found[0] * soft + found[1:3][ticked.astype(int)] + found[3:][case])


@remembered
def blind_presence(fit: Fit[Tags]) -> np.ndarray:
    """P(present), items by tags, as if no item's own gold were known."""
    total = np.zeros(fit.data.known.shape)
    n = 0
    for draw in fit.paired_draws(_WORK_PER_CELL * fit.data.ticks.size):
        total += presence(draw, fit.data)
        n += 1
    return np.clip(total / n, _LEAST, 1 - _LEAST)


@remembered
def label_probabilities(fit: Fit[Tags], calibrated: bool) -> pd.DataFrame:
    data, chance = fit.data, blind_presence(fit)
    if calibrated and fit.info.calibrated:
        chance = np.clip(anchored(chance, data), _LEAST, 1 - _LEAST)
    return pd.DataFrame(np.where(data.known < 0, chance, data.known), data.items, data.tags)


@remembered
def decided(fit: Fit[Tags]) -> np.ndarray:
    """The tags to give: those that make the expected micro-F1 largest.

    That is all above half of the best F1 (Lipton, Elkan and Naryanaswamy 2014). One half would give
    a rare tag to almost no item where the workers are poor. How often a tag escapes every worker
    is an extrapolation, so one that nobody ticked is given only with gold to go on.
    """
    data = fit.data
    is_backed = (tick_counts(data) > 0) | (data.known == 1) | gold_sample(data).mask.any(axis=0)
    chance = label_probabilities(fit, True).to_numpy() * is_backed
    threshold = 0.5
    for _ in range(_ROUNDS):
        given = chance > threshold
        threshold = chance[given].sum() / max(given.sum() + chance.sum(), _LEAST) or threshold / 2
    return chance > max(threshold, CONSTANTS.least_given)


@remembered
def labels(fit: Fit[Tags]) -> pd.DataFrame:
    chance = label_probabilities(fit, True).to_numpy()
    given = decided(fit)
    names = fit.data.tags.to_numpy(object)
    sets, which = np.unique(given, axis=0, return_inverse=True)
    columns = {
        "label": pd.Series([tuple(names[row]) for row in sets], dtype=object).to_numpy()[which],
        "probability": np.where(given, chance, 1 - chance).prod(axis=1),
        "votes": np.bincount(fit.data.item, minlength=len(chance)),
    }
    return pd.DataFrame(columns, fit.data.items)


def prevalence(fit: Fit[Tags], by: Groups | None, ci_prob: float) -> pd.DataFrame:
    if by is not None:
        raise refusal(fit.data.kind, "A share by group")
    data = fit.data
    over_items = tilted(fit.means, tilts(data))[1].mean(axis=0)
    share = over_items * fit.means["prevalence"]
    reach = over_items * interval(fit.draws["prevalence"], ci_prob) - share
    if fit.info.calibrated:
        blind = blind_presence(fit)
        chance = anchored(blind, data)
        share = share + (chance - blind).mean(axis=0)
        margin = ndtri(tails(ci_prob))[:, None] * _shared_error(chance, data)
        reach = np.sign(reach) * np.hypot(reach, margin)
    low, high = share + reach
    return pd.DataFrame({"share": share, "low": low, "high": high}, data.tags).clip(0, 1)


def _shared_error(chance: np.ndarray, data: Tags) -> np.ndarray:
    """The standard error of each tag's share, from errors that all of its items have in common."""
    is_random = gold_sample(data).mask
    unsure = chance * (1 - chance)
    precision = CONSTANTS.shared_error**-2 + unsure.sum(axis=0, where=is_random)
    of_model = unsure.mean(axis=0) ** 2 / precision
    # Other gold corrects nothing, but its errors still show how far off the share may be.
    is_gold = is_random if is_random.any() else believed_gold(data) >= 0
    n_gold = is_gold.sum(axis=0)
    squares = np.square(data.known - chance).sum(axis=0, where=is_gold)
    of_gold = squares / np.maximum(n_gold, 1) ** 2 * (1 - n_gold / len(chance))
    return np.sqrt(of_model + of_gold)


@remembered
def workers(fit: Fit[Tags], ci_prob: float) -> pd.DataFrame:
    """The rates are over all tags, each weighted by how often it is present, or absent."""
    data = fit.data
    n_workers = len(data.workers)
    rates = []
    by_tag = []
    for draw in fit.paired_draws(_WORK_PER_CELL * n_workers * len(data.tags)):
        absent, present = expit(tick_log_odds(draw, data))
        by_tag.append(absent[outline(data).busy])
        share = draw["prevalence"]
        rates.append([np.average(1 - present, 1, share), np.average(absent, 1, 1 - share)])
    draws = dict(zip(("miss_rate", "false_alarm_rate"), np.swapaxes(rates, 0, 1), strict=True))
    columns = {"votes": np.bincount(data.worker, minlength=n_workers)}
    columns |= with_intervals(draws, ci_prob)
    answer, tag = np.nonzero((data.known >= 0)[data.item] & data.is_fair_test[data.item, None])
    right = data.ticks[answer, tag] == data.known[data.item[answer], tag]
    columns["gold_votes"] = np.bincount(data.worker[np.unique(answer)], minlength=n_workers)
    columns["gold_accuracy"] = mean_by(data.worker[answer], right, n_workers)
    table = pd.DataFrame(columns, data.workers)

    sure = pd.DataFrame(with_intervals(draws, CONSTANTS.flag_prob))
    typical = table.median()
    details = _declines(data).join(_overused(np.array(by_tag), data))
    many_false_alarms = max(CONSTANTS.many_false_alarms, 2 * typical["false_alarm_rate"])
    rules = {
        "got_worse": (
            details["since"].notna(),
            "Agreed with the others on {before:.0%} of tags before “{since}”, and on {after:.0%} "
            "from then on. Those later answers count for less.",
        ),
        "overuses_tag": (
            details["tag"].notna(),
            "Ticks “{tag}” on {own:.0%} of the items without it; a typical worker, on {usual:.0%}.",
        ),
        "invents_tags": (
            sure["false_alarm_rate_low"] > many_false_alarms,
            "Ticks {false_alarm_rate:.0%} of the tags that are absent.",
        ),
        "misses_tags": (
            sure["miss_rate_low"] > (1 + typical["miss_rate"]) / 2,
            "Leaves out {miss_rate:.0%} of the tags that are present.",
        ),
    }
    return flagged(table.join(details.set_axis(data.workers)), rules).drop(columns=details.columns)


def _declines(data: Tags) -> pd.DataFrame:
    found = worse_over_time(data)
    names = pd.Series(data.periods.values if data.periods else [], dtype=object)
    return pd.DataFrame(found._asdict() | {"since": names.reindex(found.since).to_numpy()})


def _overused(false_alarms: np.ndarray, data: Tags) -> pd.DataFrame:
    """The most overused tag of each worker who overuses some, but not most.

    ``false_alarms`` is draws by busy workers by tags.
    """
    own = np.median(false_alarms, axis=0)
    usual = np.quantile(own, 0.5, axis=0, method="lower")
    excess = interval(false_alarms, CONSTANTS.flag_prob)[0] - 2 * usual
    n_overused = np.count_nonzero(excess > CONSTANTS.many_false_alarms, axis=1)
    rows = np.flatnonzero((n_overused > 0) & (2 * n_overused <= len(data.tags)))
    tag = excess[rows].argmax(axis=1)
    columns = {"tag": data.tags.to_numpy(object)[tag], "own": own[rows, tag], "usual": usual[tag]}
    return pd.DataFrame(columns, outline(data).busy[rows])


def evaluate(fit: Fit[Tags], truth: Truth) -> Scores:
    data = fit.data
    table = true_tags(truth, data.tags, data.separator)
    item, tag = positions_in(pd.Index(table["item"]), data.items), match(table["tag"], data.tags)
    if (tag < 0).any():
        raise InputError(
            f"The truth has the tag {listed(table['tag'][tag < 0].unique())}, but the result's "
            f"tags are {listed(data.tags)}."
        )
    n_unmatched = table["item"][item < 0].nunique()
    item, tag, true = item[item >= 0], tag[item >= 0], table["truth"].to_numpy(bool)[item >= 0]
    chance = label_probabilities(fit, True).to_numpy()[item, tag]
    given = decided(fit)[item, tag]
    hits, said, there = (np.bincount(tag, x) for x in (true & given, given, true))
    with np.errstate(invalid="ignore"):
        return Scores(
            "item",
            len(np.unique(item)),
            n_unmatched=n_unmatched,
            n_gold=len(np.unique(item[data.known[item, tag] >= 0])),
            micro_f1=2 * hits.sum() / (said + there).sum(),
            macro_f1=np.ma.masked_invalid(2 * hits / (said + there)).mean() or 0,
            precision=hits.sum() / said.sum(),
            recall=hits.sum() / there.sum(),
            log_loss=log_loss(np.where(true, chance, 1 - chance)),
            brier=np.mean((chance - true) ** 2),
        )
