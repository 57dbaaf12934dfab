"""Each worker's error rate, and each word's probability.

A vote weighs -log(error rate): that of its worker, moved by how they did on the rest of the item.
The rates and the words are estimated from each other in turn, starting from a plain vote. Then

    p(word) = weight(word) ^ a / (Σ weight(each word of the slot) ^ a + b)

where b stands for a word that nobody wrote. Gold corrects that, as it does for spans and boxes.
A model of classes, fitted to the same votes, does no better, and with two or three answers it does
worse: it cannot know that the words of a slot exclude each other.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import logit

from crowd_models._util.errors import InputError, listed
from crowd_models.core.fit import Draws, Fit, FitInfo, remembered
from crowd_models.core.kind import RunOptions
from crowd_models.core.layout import lay_out
from crowd_models.data.answers import require
from crowd_models.data.gold import Chosen
from crowd_models.kinds._marks.ballot import UNKNOWN, as_annotations
from crowd_models.kinds._marks.voting import values_of
from crowd_models.kinds._marks.weighing import Weighed, calibrated
from crowd_models.kinds.classes.data import Codes
from crowd_models.kinds.classes.weights import survey
from crowd_models.kinds.texts import constants
from crowd_models.kinds.texts.data import TRANSCRIPTS, Texts
from crowd_models.kinds.texts.slots import (
    RIGHT,
    STYLE,
    Slots,
    ballot,
    find_candidates,
    slots_of,
    votes_on,
)

SUPPORT = "candidate_weight"
_SHARE = "answer_share"
_CELLS_SURVEYED = 200_000


class Judged(NamedTuple):
    error_rate: np.ndarray
    """By worker."""
    weight: np.ndarray
    """By cell."""


def aggregate(data: Texts, run: RunOptions) -> xr.DataTree:
    unused = [*run.priors, *run.sampling]
    unused += ["classifier"] * (run.classifier is not None)
    unused += [f"method={run.method}"] * (run.method not in (None, "em"))
    if unused:
        raise InputError(
            f"{listed(unused)} cannot be used with texts. For draws, fit a model of classes to "
            "candidates(data)."
        )
    arrays = find_candidates(data)
    found = values_of(arrays)
    slots = Slots.of(data, found)
    found[_SHARE] = _shares(data, slots)
    weight = found[_SHARE][slots.answer]
    discount = np.where(slots.word == "", constants.GAP_WEIGHT, 1)
    for _ in range(constants.ROUNDS):
        support = np.bincount(slots.candidate, weight) * discount
        guess = chances(slots, support, constants.SHARPNESS, nobody=0)
        error_rate, weight = _judged(data, found, slots, _with_gold(found, guess))

    arrays[_SHARE] = ("vote",), found[_SHARE]
    arrays[SUPPORT] = ("candidate",), np.bincount(slots.candidate, weight)
    info = FitInfo(data.kind, {}, "em", aggregate={}, calibrated=True)
    posterior = xr.Dataset({"error_rate": (("chain", "draw", "worker"), error_rate[None, None])})
    idata = lay_out(data, info, posterior, xr.Dataset(), arrays)
    style = str(found[STYLE]).replace("_", " ")
    idata.attrs["summary"] = f"A weighted vote on the aligned words of {style}."
    return idata


def checked(fit: Fit[Texts]) -> Fit[Texts]:
    require({SUPPORT, _SHARE} <= fit.constants.keys(), "it has no candidates")
    return fit


def _shares(data: Texts, slots: Slots) -> np.ndarray:
    """By answer. Copies and repeats share one vote. A sample of the items shows how far."""
    item = data.item[slots.answer]
    order = np.random.default_rng(0).permutation(len(data.items))
    n_cells = np.bincount(item, minlength=len(data.items))[order]
    is_surveyed = np.isin(item, order[n_cells.cumsum() - n_cells < _CELLS_SURVEYED])
    surveyed, candidate = np.unique(slots.candidate[is_surveyed], return_inverse=True)
    votes = votes_on(data, slots.answer[is_surveyed], candidate, np.full(len(surveyed), UNKNOWN))
    no_gold = np.full(len(data.items), UNKNOWN)
    answers = Codes(data.offsets, data.worker, np.zeros_like(data.worker), no_gold)
    return survey(as_annotations(votes)).weights.of_votes(answers)


def _with_gold(found: Draws, chance: np.ndarray) -> np.ndarray:
    known = found["candidate_known"]
    return np.where(known == UNKNOWN, chance, known == RIGHT)


def is_checked(data: Texts) -> np.ndarray:
    """Whether each item has gold or several workers. To agree with oneself shows no skill."""
    is_another = (np.diff(data.worker) != 0) & (np.diff(data.item) == 0)
    return data.is_gold | (np.bincount(data.item[1:][is_another], minlength=len(data.items)) > 0)


def _judged(data: Texts, found: Draws, slots: Slots, chance: np.ndarray) -> Judged:
    """Given each candidate's ``chance``."""
    counts = is_checked(data)[data.item[slots.answer]]
    error = counts * (1 - chance)[slots.candidate]
    # It is no feat to leave out a word that is not there.
    trial = np.where((slots.word == "")[slots.candidate], error, counts)
    worker = data.worker[slots.answer]

    def by_worker(values: np.ndarray) -> np.ndarray:
        return np.bincount(worker, values, len(data.workers))

    def in_other_slots(values: np.ndarray) -> np.ndarray:
        return np.bincount(slots.answer, values)[slots.answer] - values

    crowd = _rate(error.sum(), trial.sum(), constants.TYPICAL_ERROR_RATE)
    own = _rate(by_worker(error), by_worker(trial), crowd)
    here = _rate(in_other_slots(error), in_other_slots(trial), own[worker])
    power = constants.WEIGHT_POWER if found[STYLE] == TRANSCRIPTS else 1
    skill = (-np.log(here.clip(*constants.ERROR_RATES))) ** power
    return Judged(own, found[_SHARE][slots.answer] * skill)


def _rate(errors: np.ndarray, trials: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    return (errors + constants.PRIOR_WORDS * prior) / (trials + constants.PRIOR_WORDS)


def chances(slots: Slots, weight: np.ndarray, sharpness: float, nobody: float) -> np.ndarray:
    return weight**sharpness / (slots.total(weight**sharpness) + nobody)


@remembered
def probabilities(fit: Fit[Texts]) -> np.ndarray:
    """By candidate. They are calibrated for transcripts alone."""
    slots = slots_of(fit)
    chance = chances(slots, fit.constants[SUPPORT], constants.SHARPNESS, constants.NOBODY)
    if fit.data.is_gold.any():
        ones = np.ones(len(chance), int)
        terms = np.column_stack([logit(chance), slots.word == "", ones])
        weighed = Weighed(np.arange(len(chance)), 0 * ones, terms)
        teaches = fit.data.chosen != Chosen.BY_CLASS
        votes = ballot(fit.data, fit.constants)
        chance = calibrated(votes, weighed, teaches, np.array([1.0, 0, 0]))[:, 0]
        chance /= np.maximum(slots.total(chance), 1)
    return _with_gold(fit.constants, chance)


@remembered
def answer_weights(fit: Fit[Texts]) -> np.ndarray:
    """By answer, the mean weight of its votes."""
    slots = slots_of(fit)
    n_answers = fit.data.n_votes
    weight = _judged(fit.data, fit.constants, slots, probabilities(fit)).weight
    n_cells = np.bincount(slots.answer, minlength=n_answers)
    return np.bincount(slots.answer, weight, n_answers) / n_cells.clip(1)
