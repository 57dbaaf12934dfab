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
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import refusal
from crowd_models.data.ids import match
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.tags.data import Tags, true_tags
from crowd_models.kinds.tags.tag_worker import Tally, log_odds
from crowd_models.stats.design import RandomGold, random_gold
from crowd_models.stats.intervals import flagged, interval, mean_by, tails, with_intervals
from crowd_models.stats.regression import bernoulli, posterior_mode
from crowd_models.stats.scores import Scores, log_loss, positions_in

_SOFTENING = 3  # log-odds far beyond this count for little more
_SLOPE_SD, _SHIFT_SD, _TAG_SD = 0.3, 0.5, 0.4
_LEAST = 1e-12  # ticks never make a tag certain
_WORK_PER_CELL = 100
_ROUNDS = 6
_LEAST_GIVEN = 0.2


def gold_sample(data: Tags) -> RandomGold:
    """Its mask is items by tags."""
    is_gold = data.known >= 0
    if not is_gold.any():
        return RandomGold(is_gold, [])
    shares = [mean_by(data.item, ticks, len(data.items)) for ticks in data.ticks.T]
    return random_gold(np.transpose(shares), is_gold, data.chosen)


def anchored(chance: np.ndarray, data: Tags) -> np.ndarray:
    """``chance`` is items by tags, and was computed without each item's own gold."""
    is_gold = gold_sample(data).mask
    if not is_gold.any():
        return chance
    n_tags, log_odds = len(data.tags), logit(chance)
    ticked = np.zeros(chance.shape, bool)
    answer, tag = np.nonzero(data.ticks)
    ticked[data.item[answer], tag] = True
    soft = _SOFTENING * np.arcsinh(log_odds / _SOFTENING)
    case = ticked * n_tags + np.arange(n_tags)

    shared = np.column_stack([soft[is_gold], ~ticked[is_gold], ticked[is_gold]])
    design = sparse.hstack(
        [shared, sparse.eye_array(2 * n_tags, format="csr")[case[is_gold]]]
    ).tocsr()
    sd = np.array([_SLOPE_SD, _SHIFT_SD, _SHIFT_SD, *[_TAG_SD] * 2 * n_tags])
    log_likelihood = bernoulli(data.known[is_gold], log_odds[is_gold])
    found = sd * posterior_mode(design @ sparse.diags_array(sd), log_likelihood)
    return expit(log_odds + found[0] * soft + found[1:3][ticked.astype(int)] + found[3:][case])


@remembered
def blind_presence(fit: Fit[Tags]) -> np.ndarray:
    """P(present), items by tags, as if no item's own gold were known."""
    tally, total, n = Tally.of(fit.data), np.zeros(fit.data.known.shape), 0
    for draw in fit.paired_draws(_WORK_PER_CELL * fit.data.ticks.size):
        total += tally.presence(draw)
        n += 1
    return np.clip(total / n, _LEAST, 1 - _LEAST)


@remembered
def label_probabilities(fit: Fit[Tags], calibrated: bool) -> pd.DataFrame:
    data, chance = fit.data, blind_presence(fit)
    if calibrated and fit.info.calibrated:
        chance = np.clip(anchored(chance, data), _LEAST, 1 - _LEAST)
    return pd.DataFrame(np.where(data.known < 0, chance, data.known), data.items, data.tags)


def labels(fit: Fit[Tags]) -> pd.DataFrame:
    return label_table(label_probabilities(fit, True), fit.data)


def decided(chance: np.ndarray) -> np.ndarray:
    """The tags to give: those that make the expected micro-F1 largest.

    That is all above half of the best F1 (Lipton, Elkan and Naryanaswamy 2014). One half would give
    a rare tag to almost no item where the workers are poor.
    """
    threshold = 0.5
    for _ in range(_ROUNDS):
        given = chance > threshold
        threshold = chance[given].sum() / (given.sum() + chance.sum()) or threshold / 2
    return chance > max(threshold, _LEAST_GIVEN)


def label_table(probabilities: pd.DataFrame, data: Tags) -> pd.DataFrame:
    chance, names = probabilities.to_numpy(), data.tags.to_numpy(object)
    sets, which = np.unique(given := decided(chance), axis=0, return_inverse=True)
    columns = {
        "label": pd.Series([tuple(names[row]) for row in sets], dtype=object).to_numpy()[which],
        "probability": np.where(given, chance, 1 - chance).prod(axis=1),
        "votes": np.bincount(data.item, minlength=len(data.items)),
    }
    return pd.DataFrame(columns, data.items)


def prevalence(fit: Fit[Tags], by: Groups | None, ci_prob: float) -> pd.DataFrame:
    if by is not None:
        raise refusal(fit.data.kind, "A share by group")
    data, share = fit.data, fit.means["prevalence"]
    reach = interval(fit.draws["prevalence"], ci_prob) - share
    is_random = gold_sample(data).mask
    # Other gold corrects nothing, but its errors still show how far off the share may be.
    is_gold = is_random if is_random.any() else data.known >= 0
    n_gold = is_gold.sum(axis=0)
    if fit.info.calibrated and n_gold.any():
        # The gold's correction is known only as well as a mean of that many errors.
        chance = anchored(blind := blind_presence(fit), data)
        errors = np.where(is_gold, data.known - chance, 0)
        share = share + (chance - blind).mean(axis=0)
        luck = (errors**2).sum(axis=0) / np.maximum(n_gold, 1) ** 2 * (1 - n_gold / len(chance))
        reach = np.sign(reach) * np.hypot(reach, ndtri(tails(ci_prob))[:, None] * np.sqrt(luck))
    low, high = share + reach
    return pd.DataFrame({"share": share, "low": low, "high": high}, data.tags).clip(0, 1)


@remembered
def workers(fit: Fit[Tags], ci_prob: float) -> pd.DataFrame:
    """The rates are over all tags, each weighted by how often it is present, or absent."""
    data, n_workers, rates = fit.data, len(fit.data.workers), []
    for draw in fit.paired_draws(_WORK_PER_CELL * n_workers * len(data.tags)):
        absent, present = (expit(own[:, None] + tag) for own, tag in log_odds(draw))
        share = draw["prevalence"]
        rates.append([np.average(1 - present, 1, share), np.average(absent, 1, 1 - share)])
    draws = dict(zip(("miss_rate", "false_alarm_rate"), np.swapaxes(rates, 0, 1), strict=True))
    columns = {"votes": np.bincount(data.worker, minlength=n_workers)}
    columns |= with_intervals(draws, ci_prob)
    answer, tag = np.nonzero((data.known >= 0)[data.item])
    right = data.ticks[answer, tag] == data.known[data.item[answer], tag]
    columns["gold_votes"] = np.bincount(data.worker[np.unique(answer)], minlength=n_workers)
    columns["gold_accuracy"] = mean_by(data.worker[answer], right, n_workers)
    table = pd.DataFrame(columns, data.workers)

    # Flags do not depend on the interval that was asked for.
    sure, typical = pd.DataFrame(with_intervals(draws, 0.98)), table.median()
    rules = {
        "invents_tags": (
            sure["false_alarm_rate_low"] > max(0.1, 2 * typical["false_alarm_rate"]),
            "Ticks {false_alarm_rate:.0%} of the tags that are absent.",
        ),
        "misses_tags": (
            sure["miss_rate_low"] > (1 + typical["miss_rate"]) / 2,
            "Leaves out {miss_rate:.0%} of the tags that are present.",
        ),
    }
    return flagged(table, rules)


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
    every = label_probabilities(fit, True).to_numpy()
    chance, given = every[item, tag], decided(every)[item, tag]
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
