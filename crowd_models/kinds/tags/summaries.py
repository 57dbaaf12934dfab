"""Labels, shares, workers and `evaluate`, for tags."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, ndtri

from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed
from crowd_models.data.ids import match
from crowd_models.data.tag_sets import true_tags
from crowd_models.data.tags import Tags
from crowd_models.kinds.shared.fit import AnswerFit, read_fit
from crowd_models.kinds.shared.tables import (
    Figures,
    flagged,
    interval,
    mean_by,
    positions_in,
    with_intervals,
)
from crowd_models.kinds.tags.anchoring import anchored, gold_sample
from crowd_models.kinds.tags.tag_worker import Tally, log_odds
from crowd_models.summaries.intervals import tails

_LEAST = 1e-12  # ticks never make a tag certain
_WORK_PER_CELL = 100
_ROUNDS = 6
_LEAST_GIVEN = 0.2


def blind_presence(fit: AnswerFit[Tags]) -> np.ndarray:
    """P(present), items by tags, as if no item's own gold were known."""
    tally, total, n = Tally.of(fit.data), np.zeros(fit.data.known.shape), 0
    for draw in fit.affordable(_WORK_PER_CELL * fit.data.ticks.size):
        total += tally.presence(draw)
        n += 1
    return np.clip(total / n, _LEAST, 1 - _LEAST)


def label_probabilities(idata: xr.DataTree, *, calibrated: bool = True) -> pd.DataFrame:
    fit: AnswerFit[Tags] = read_fit(idata)
    data, chance = fit.data, blind_presence(fit)
    if calibrated and fit.info.calibrated:
        chance = np.clip(anchored(chance, data), _LEAST, 1 - _LEAST)
    return pd.DataFrame(np.where(data.known < 0, chance, data.known), data.items, data.tags)


def labels(idata: xr.DataTree) -> pd.DataFrame:
    return label_table(label_probabilities(idata), read_fit(idata).data)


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


def prevalence(idata: xr.DataTree, by: Any = None, *, ci_prob: float = 0.9) -> pd.DataFrame:
    fit: AnswerFit[Tags] = read_fit(idata)
    if by is not None:
        raise fit.data.kind.refusal("A share by group")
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


def workers(idata: xr.DataTree, *, ci_prob: float = 0.9) -> pd.DataFrame:
    """The rates are over all tags, each weighted by how often it is present, or absent."""
    fit: AnswerFit[Tags] = read_fit(idata)
    data, n_workers, rates = fit.data, len(fit.data.workers), []
    for draw in fit.affordable(_WORK_PER_CELL * n_workers * len(data.tags)):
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


def evaluate(idata: xr.DataTree, truth: Any) -> Figures:
    data = read_fit(idata).data
    table = true_tags(truth, data.tags)
    item, tag = positions_in(pd.Index(table["item"]), data.items), match(table["tag"], data.tags)
    if (tag < 0).any():
        raise InputError(
            f"The truth has the tag {listed(table['tag'][tag < 0].unique())}, but the result's "
            f"tags are {listed(data.tags)}."
        )
    n_unmatched = table["item"][item < 0].nunique()
    item, tag, true = item[item >= 0], tag[item >= 0], table["truth"].to_numpy(bool)[item >= 0]
    every = label_probabilities(idata).to_numpy()
    chance, given = every[item, tag], decided(every)[item, tag]
    hits, said, there = (np.bincount(tag, x) for x in (true & given, given, true))
    with np.errstate(invalid="ignore"):
        return Figures(
            "item",
            len(np.unique(item)),
            n_unmatched=n_unmatched,
            n_gold=len(np.unique(item[data.known[item, tag] >= 0])),
            micro_f1=2 * hits.sum() / (said + there).sum(),
            macro_f1=np.ma.masked_invalid(2 * hits / (said + there)).mean() or 0,
            precision=hits.sum() / said.sum(),
            recall=hits.sum() / there.sum(),
            log_loss=-np.log(np.maximum(np.where(true, chance, 1 - chance), 1e-6)).mean(),
            brier=np.mean((chance - true) ** 2),
        )
