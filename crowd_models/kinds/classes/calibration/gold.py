"""What the gold shows: what kind of sample it is, and how it corrects labels and class shares.

Gold that was picked for being doubtful corrects nothing, since it says little about the items that
were not.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.sparse import csr_array, hstack
from scipy.special import bdtrc, chdtrc, ndtri

from crowd_models._util.arrays import mean_shares
from crowd_models.data.gold import Chosen
from crowd_models.kinds.classes.calibration.calibrated import (
    ROUGH,
    Calibrated,
    GoldFit,
    predictor_of,
)
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import Dense
from crowd_models.kinds.classes.posterior import ClassFit
from crowd_models.kinds.classes.tallies import count_votes, repeats, vote_shares, without_gold
from crowd_models.stats.design import ENOUGH_GOLD, NOT_RANDOM, looks_random
from crowd_models.stats.intervals import hull, tails
from crowd_models.stats.regression import multinomial, posterior_mode


class GoldSample(NamedTuple):
    """Masks over the items. All of them are False for items without votes."""

    known: np.ndarray
    random: np.ndarray
    """Gold that was declared random, or passes for a random sample."""
    doubtful: np.ndarray
    """Gold that was declared so, or is simply the least sure items."""
    by_class: np.ndarray
    """Gold that was declared so, or is too evenly spread over the classes to be random."""


class GoldReview(NamedTuple):
    sample: GoldSample
    contradicted: np.ndarray
    """The items on which nearly every worker disagrees with the gold."""
    is_suspect: bool
    """Whether those are more than the calibration can explain."""
    disagrees: bool
    """Whether gold that is not `usable` contradicts the labels far more often than expected."""
    usable: np.ndarray
    """The items from which to learn how to weigh the votes."""


def review_gold(unsupervised: np.ndarray, data: Annotations) -> GoldReview:
    sample = gold_sample(unsupervised, data)
    named, expected = _contradicted(unsupervised, data)
    credible = sample.known.copy()
    # A few slips in the gold must not pass for proof that the crowd is often wrong.
    credible[named[: int(np.clip(np.ceil(len(named) - expected), 0, CONSTANTS.most_slips))]] = False
    usable = credible & (sample.random | sample.by_class)
    other = credible & ~usable & ~sample.doubtful
    missed = np.count_nonzero(unsupervised[other].argmax(axis=1) != data.codes.gold[other])
    by_chance = (1 - unsupervised[other].max(axis=1)).sum()
    disagrees = not sample.random.any() and _is_surprising(int(missed), by_chance, int(other.sum()))
    is_suspect = _is_surprising(len(named), expected, int(sample.known.sum()))
    return GoldReview(sample, named, is_suspect, disagrees, usable)


def gold_sample(unsupervised: np.ndarray, data: Annotations) -> GoldSample:
    """Take the user's word. Compare undeclared gold items with the others, by their
    ``unsupervised`` probabilities: those without the gold."""
    voted = data.codes.sizes > 0
    known = voted & data.is_gold
    undeclared, random, doubtful, by_class = (known & (data.chosen == how) for how in Chosen)
    rest = voted & ~(doubtful | by_class)
    if not undeclared.any():
        return GoldSample(known, random, doubtful, by_class)
    if not _looks_random(unsupervised[rest], undeclared[rest]):
        doubtful |= _least_sure(unsupervised, rest & ~random, undeclared)
        undeclared &= ~doubtful
        rest &= ~doubtful
    if _is_balanced(unsupervised[rest], data.codes.gold[undeclared]):
        by_class |= undeclared
    elif _looks_random(unsupervised[rest], undeclared[rest]):
        random |= undeclared
    return GoldSample(known, random, doubtful, by_class)


def _least_sure(unsupervised: np.ndarray, among: np.ndarray, is_gold: np.ndarray) -> np.ndarray:
    """The gold in the longest run of the least sure items in which most are gold."""
    confidence = unsupervised.max(axis=1).round(9)
    levels, level = np.unique(confidence[among], return_inverse=True)
    lead = np.bincount(level, is_gold[among] - 0.5).cumsum()
    end = np.append(-np.inf, levels)[np.append(0, lead).argmax()]
    return is_gold & (confidence <= end)


def _is_balanced(unsupervised: np.ndarray, classes: np.ndarray) -> bool:
    """Equally many of each class, where the votes do not lead one to expect it."""
    counts = np.bincount(classes, minlength=unsupervised.shape[1])
    if len(classes) < ENOUGH_GOLD or np.ptp(counts) > 1 or counts.min() == 0:
        return False
    return bool(-counts @ np.log(unsupervised.mean(axis=0) * len(counts)) > CONSTANTS.by_hand)


def _looks_random(unsupervised: np.ndarray, chosen: np.ndarray) -> bool:
    """Are the chosen items as sure as the others (Kolmogorov), and of the same classes (χ²)?"""
    n = np.count_nonzero(chosen)
    if n < ENOUGH_GOLD:
        return False
    label = unsupervised.argmax(axis=1)
    expected = np.bincount(label) * n / len(label)
    surplus = np.bincount(label[chosen], minlength=len(expected)) - expected
    chi_square = (surplus**2 / (expected + 1)).sum()
    as_sure = looks_random(unsupervised.max(axis=1).round(9), chosen)
    return bool(as_sure and chdtrc(unsupervised.shape[1] - 1, chi_square) > NOT_RANDOM)


def _contradicted(unsupervised: np.ndarray, data: Annotations) -> tuple[np.ndarray, float]:
    """The gold items on which nearly every worker disagrees, the least credible first; and how many
    such items the calibration expects among that gold."""
    items = np.flatnonzero(data.is_gold & (data.codes.sizes >= CONSTANTS.fewest_voters))
    some = data.select(items=items)
    chance = unsupervised[items]
    unsupported = (vote_shares(some) <= CONSTANTS.most_support) & (chance < CONSTANTS.most_chance)
    at = np.arange(len(items)), some.codes.gold
    order = np.argsort(chance[at], kind="stable")
    return items[order[unsupported[at][order]]], float(chance[unsupported].sum())


def _is_surprising(count: int, expected: float, trials: int) -> bool:
    return count > 0 and bool(bdtrc(count - 1, trials, expected / trials) < CONSTANTS.surprising)


def regress_on_gold(unsupervised: Calibrated, gold: Annotations, is_random: np.ndarray) -> GoldFit:
    """``gold`` holds items with votes and a known class. Those not random were picked by class.

        log P(k) = power · log calibrated[k] + lift · log(prior[k] / prevalence[k]) + offset[k]
                   + Σ_votes worker_power[j] · log C[j, k, label] + log record[j, k, label]

    The record is how far worker j's answers on the gold depart from their matrix, C.
    """
    n_items, n_classes = (len(gold.items), len(gold.classes))
    codes = gold.codes
    truth = np.eye(n_classes)[codes.gold]
    n_workers = len(unsupervised.weights.answer_weight)
    logits = np.log(np.maximum(unsupervised.without_gold(gold), 1e-300))
    weights = unsupervised.weights.of_answers(codes)[:, None]
    of_votes = weights * unsupervised.point.matrices.log_columns(codes.worker, codes.label)
    record, left_out = _record(unsupervised, gold, truth)

    per_vote = 1 / np.sqrt(unsupervised.votes_per_item)
    columns = (
        CONSTANTS.power_sd * logits,
        CONSTANTS.lift_sd * np.broadcast_to(unsupervised.lift(gold), truth.shape),
        CONSTANTS.crowd_sd * per_vote * np.add.reduceat(of_votes, codes.offsets[:-1]),
        CONSTANTS.record_sd * per_vote * np.add.reduceat(weights * left_out, codes.offsets[:-1]),
    )
    cells = codes.item[:, None] * n_classes + np.arange(n_classes)
    by_worker = csr_array(
        (of_votes.ravel(), (cells.ravel(), np.repeat(codes.worker, n_classes))),
        (truth.size, n_workers),
    )
    by_class = csr_array(
        (np.repeat(is_random, n_classes), (range(truth.size), np.tile(range(n_classes), n_items)))
    )
    shared = np.column_stack([column.ravel() for column in columns])
    design = hstack(
        [shared, CONSTANTS.worker_sd * per_vote * by_worker, CONSTANTS.offset_sd * by_class], "csr"
    )
    centre = logits + columns[-1] + _selection(unsupervised.prevalence, truth, is_random)

    best = posterior_mode(design, multinomial(truth, centre), n_heavy=len(columns))
    (power, lift, crowd, of_record), workers, classes = np.split(
        best, [len(columns), len(columns) + n_workers]
    )
    return GoldFit(
        power=1 + CONSTANTS.power_sd * power,
        lift=CONSTANTS.lift_sd * lift,
        worker_power=per_vote * (CONSTANTS.crowd_sd * crowd + CONSTANTS.worker_sd * workers),
        record=record ** (CONSTANTS.record_sd * per_vote * (1 + of_record)),
        offset=CONSTANTS.offset_sd * classes,
        most_votes=max(float(np.add.reduceat(weights, codes.offsets[:-1]).max()), 1),
    )


def _record(
    unsupervised: Calibrated, gold: Annotations, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The record; and its log by vote and class, with the vote's own item left out."""
    matrices = unsupervised.point.matrices
    _, worker, label, _ = gold.codes
    if not isinstance(matrices, Dense):
        return np.ones((0, 0, 0)), np.zeros((len(label), truth.shape[1]))
    counts = count_votes(gold, truth, 1 / repeats(gold.codes)).mT
    cells = counts / matrices.values + CONSTANTS.record_votes
    rows = counts.sum(axis=2) + CONSTANTS.record_votes
    own = truth[gold.codes.item]
    others = cells[worker, :, label] - own / matrices.values[worker, :, label]
    return cells / rows[..., None], np.log(
        np.maximum(others, CONSTANTS.record_votes) / (rows[worker] - own)
    )


def _selection(prevalence: np.ndarray, truth: np.ndarray, is_random: np.ndarray) -> np.ndarray:
    """As in a case-control study, picking items by class only shifts their log-odds."""
    picked = truth[~is_random].sum(axis=0) + 0.5
    return np.outer(~is_random, np.log(picked / (prevalence + 1e-100)))


class RandomGold(NamedTuple):
    unsupervised: np.ndarray
    """The probabilities without the gold."""
    sample: GoldSample


def random_gold(fit: ClassFit) -> RandomGold | None:
    """None unless some of the gold is random."""
    is_declared = (fit.data.chosen == Chosen.RANDOM).any()
    if not fit.info.has_votes or (fit.data.is_gold.sum() < ENOUGH_GOLD and not is_declared):
        return None
    predictor = predictor_of(fit, unsupervised=True, most_draws=ROUGH)
    unsupervised = predictor.probabilities(without_gold(fit.data))
    sample = gold_sample(unsupervised, fit.data)
    return RandomGold(unsupervised, sample) if sample.random.any() else None


POWERED = "shares_by_gold"
"""The group in which a fit without votes keeps its `Powered`."""


class Powered(NamedTuple):
    """The class shares according to the random gold."""

    share: np.ndarray
    centre: np.ndarray
    error: np.ndarray
    """Each has a row for the lower bound and one for the upper."""
    n_gold: np.ndarray

    def bounds(self, ci_prob: float) -> np.ndarray:
        bounds = self.centre + ndtri(tails(ci_prob))[:, None] * self.error
        return hull(bounds.clip(0, 1), self.share)

    def to_dataset(self) -> xr.Dataset:
        dims = "bound", "true_class"
        arrays = self._asdict().items()
        return xr.Dataset({name: (dims[2 - each.ndim :], each) for name, each in arrays})


def shares_by_gold(fit: ClassFit) -> Powered | None:
    """None unless some of the gold is random."""
    if POWERED in fit.idata.children:
        return Powered._make(fit.idata[POWERED][name].to_numpy() for name in Powered._fields)
    gold = random_gold(fit)
    return prediction_powered(gold.unsupervised, fit.data, gold.sample) if gold else None


def prediction_powered(unsupervised: np.ndarray, data: Annotations, sample: GoldSample) -> Powered:
    """The mean of the probabilities, corrected by their mean error on the random gold.

    This is prediction-powered inference, with a slope that keeps poor probabilities from doing
    harm. The other gold items are a stratum that is known exactly.
    """
    gold = data.codes.gold
    n_classes = len(data.classes)
    voted = data.codes.sizes > 0
    picked = sample.known & ~sample.random
    rest = voted & ~picked
    n = sample.random.sum()
    truth = np.eye(n_classes)[gold[sample.random]]
    guess = unsupervised[sample.random]
    centred = guess - guess.mean(axis=0)
    slope = np.clip(
        ((centred * truth).sum(axis=0) + 1) / ((centred**2).sum(axis=0) + 1),
        0,
        CONSTANTS.steepest_slope,
    )
    errors = truth - slope * guess
    mean_error = errors.mean(axis=0)
    weight = rest.sum() / voted.sum()
    known = np.bincount(gold[picked], minlength=n_classes) / voted.sum()
    share = known + weight * (slope * unsupervised[rest].mean(axis=0) + mean_error)
    inside = mean_shares(np.maximum(share, 0.5 / voted.sum()))

    # One more item could have been wholly wrong, in the direction of each bound.
    surprise = np.array(
        [-slope * unsupervised[rest].max(axis=0), 1 - slope * unsupervised[rest].min(axis=0)]
    )
    surprise = surprise - mean_error
    unsampled = 1 - n / rest.sum()
    spread = (n * errors.var(axis=0) + CONSTANTS.unseen_mistakes * surprise**2) / max(n - 1, 1)
    variance = weight**2 * unsampled * spread / n + inside * (1 - inside) / voted.sum()
    shift = (
        weight * unsampled * CONSTANTS.unseen_mistakes * surprise / (n + CONSTANTS.unseen_mistakes)
    )
    return Powered(inside, share + shift, np.sqrt(variance), np.array(n))
