"""What kind of sample the gold is, which of it the crowd contradicts, and what it adds.

    log P(k) = power · log calibrated[k] + lift · log(prior[k] / prevalence[k]) + offset[k]
               + Σ_votes belief[worker] · log C[worker, k, label] + log record[worker, k, label]

The record is how far a worker's answers on the gold depart from their matrix, C. Gold that was
picked for being doubtful takes no part, since it says little about the items that were not.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import bdtrc, chdtrc

from crowd_models.data.gold import Chosen
from crowd_models.kinds.classes.calibration.calibrated import Calibrated, GoldFit
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import Dense
from crowd_models.kinds.classes.tallies import count_votes, repeats, vote_shares
from crowd_models.stats.design import ENOUGH_GOLD, NOT_RANDOM, looks_random
from crowd_models.stats.regression import multinomial, posterior_mode

_BY_HAND = 0.2  # the log-likelihood ratio of equal class shares to those of the votes
_SURPRISING = 0.01
_MOST_SLIPS = 3
_FEWEST_VOTERS = 3
_MOST_SUPPORT = 0.2  # the share of an item's votes that a contradicted gold label has
_MOST_CHANCE = 0.1  # and its probability without the gold
_RECORD_VOTES = 2  # per class: what a worker's matrix is worth beside their gold
# Scales of the priors. Those of the votes' terms are divided by √(votes per item).
_POWER_SD, _LIFT_SD, _OFFSET_SD = 0.5, 0.2, 0.5
_CROWD_SD, _WORKER_SD, _RECORD_SD = 0.2, 0.5, 0.2


class GoldSample(NamedTuple):
    """Masks over the items. All of them are False for items without votes."""

    known: np.ndarray
    random: np.ndarray
    """Gold that was declared random, or passes for a random sample."""
    doubtful: np.ndarray
    """Gold that was declared so, or is simply the least sure items."""
    by_class: np.ndarray
    """Gold that was declared so, or is too evenly spread over the classes to be random."""


def gold_sample(blind: np.ndarray, data: Annotations) -> GoldSample:
    """Take the user's word. Compare undeclared gold items with the others, by ``blind``: their
    probabilities without the gold."""
    voted = data.codes.sizes > 0
    known = voted & (data.codes.gold >= 0)
    undeclared, random, doubtful, by_class = (known & (data.chosen == how) for how in Chosen)
    rest = voted & ~(doubtful | by_class)
    if not _looks_random(blind[rest], undeclared[rest]):
        doubtful |= _least_sure(blind, rest & ~random, undeclared)
        undeclared &= ~doubtful
        rest &= ~doubtful
    if _is_balanced(blind[rest], data.codes.gold[undeclared]):
        by_class |= undeclared
    elif _looks_random(blind[rest], undeclared[rest]):
        random |= undeclared
    return GoldSample(known, random, doubtful, by_class)


def _least_sure(blind: np.ndarray, among: np.ndarray, is_gold: np.ndarray) -> np.ndarray:
    """The gold in the longest run of the least sure items in which most are gold."""
    confidence = blind.max(axis=1).round(9)
    levels, level = np.unique(confidence[among], return_inverse=True)
    lead = np.bincount(level, is_gold[among] - 0.5).cumsum()
    end = np.append(-np.inf, levels)[np.append(0, lead).argmax()]
    return is_gold & (confidence <= end)


def _is_balanced(blind: np.ndarray, classes: np.ndarray) -> bool:
    """Equally many of each class, where the votes do not lead one to expect it."""
    counts = np.bincount(classes, minlength=blind.shape[1])
    if len(classes) < ENOUGH_GOLD or np.ptp(counts) > 1 or counts.min() == 0:
        return False
    return bool(-counts @ np.log(blind.mean(axis=0) * len(counts)) > _BY_HAND)


def _looks_random(blind: np.ndarray, chosen: np.ndarray) -> bool:
    """Are the chosen items as sure as the others (Kolmogorov), and of the same classes (χ²)?"""
    if (n := np.count_nonzero(chosen)) < ENOUGH_GOLD:
        return False
    label = blind.argmax(axis=1)
    expected = np.bincount(label) * n / len(label)
    surplus = np.bincount(label[chosen], minlength=len(expected)) - expected
    chi_square = (surplus**2 / (expected + 1)).sum()
    as_sure = looks_random(blind.max(axis=1).round(9), chosen)
    return bool(as_sure and chdtrc(blind.shape[1] - 1, chi_square) > NOT_RANDOM)


def _contradicted(blind: np.ndarray, data: Annotations) -> tuple[np.ndarray, float]:
    """The gold items on which nearly every worker disagrees, the least credible first; and how many
    such items the calibration expects among that gold."""
    items = np.flatnonzero((data.codes.gold >= 0) & (data.codes.sizes >= _FEWEST_VOTERS))
    some, chance = data.select(items=items), blind[items]
    unsupported = (vote_shares(some) <= _MOST_SUPPORT) & (chance < _MOST_CHANCE)
    at = np.arange(len(items)), some.codes.gold
    order = np.argsort(chance[at], kind="stable")
    return items[order[unsupported[at][order]]], float(chance[unsupported].sum())


def _is_surprising(count: int, expected: float, trials: int) -> bool:
    return count > 0 and bool(bdtrc(count - 1, trials, expected / trials) < _SURPRISING)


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


def review_gold(blind: np.ndarray, data: Annotations) -> GoldReview:
    sample, (named, expected) = gold_sample(blind, data), _contradicted(blind, data)
    credible = sample.known.copy()
    # A few slips in the gold must not pass for proof that the crowd is often wrong.
    credible[named[: int(np.clip(np.ceil(len(named) - expected), 0, _MOST_SLIPS))]] = False
    usable = credible & (sample.random | sample.by_class)
    other = credible & ~usable & ~sample.doubtful
    missed = np.count_nonzero(blind[other].argmax(axis=1) != data.codes.gold[other])
    by_chance = (1 - blind[other].max(axis=1)).sum()
    disagrees = not sample.random.any() and _is_surprising(int(missed), by_chance, int(other.sum()))
    is_suspect = _is_surprising(len(named), expected, int(sample.known.sum()))
    return GoldReview(sample, named, is_suspect, disagrees, usable)


def regress_on_gold(blind: Calibrated, gold: Annotations, is_random: np.ndarray) -> GoldFit:
    """``gold`` holds items with votes and a known class. Those not random were picked by class."""
    (n_items, n_classes), codes = (len(gold.items), len(gold.classes)), gold.codes
    truth, n_workers = np.eye(n_classes)[codes.gold], len(blind.weights.voice)
    logits = np.log(np.maximum(blind.without_gold(gold), 1e-300))
    heard = blind.heard(gold)[:, None]
    of_votes = heard * blind.point.matrices.log_columns(codes.worker, codes.label)
    record, left_out = _record(blind, gold, truth)

    per_vote = 1 / np.sqrt(blind.votes_per_item)
    columns = (
        _POWER_SD * logits,
        _LIFT_SD * np.broadcast_to(blind.lift(gold), truth.shape),
        _CROWD_SD * per_vote * np.add.reduceat(of_votes, codes.offsets[:-1]),
        _RECORD_SD * per_vote * np.add.reduceat(heard * left_out, codes.offsets[:-1]),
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
    design = hstack([shared, _WORKER_SD * per_vote * by_worker, _OFFSET_SD * by_class], "csr")
    centre = logits + columns[-1] + _selection(blind.prevalence, truth, is_random)

    best = posterior_mode(design, multinomial(truth, centre), n_heavy=len(columns))
    (power, lift, crowd, of_record), workers, classes = np.split(best, [4, 4 + n_workers])
    return GoldFit(
        power=1 + _POWER_SD * power,
        lift=_LIFT_SD * lift,
        belief=per_vote * (_CROWD_SD * crowd + _WORKER_SD * workers),
        record=record ** (_RECORD_SD * per_vote * (1 + of_record)),
        offset=_OFFSET_SD * classes,
        most_votes=max(float(np.add.reduceat(heard, codes.offsets[:-1]).max()), 1),
    )


def _record(
    blind: Calibrated, gold: Annotations, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The record; and its log by vote and class, with the vote's own item left out."""
    matrices, (_, worker, label, _) = blind.point.matrices, gold.codes
    if not isinstance(matrices, Dense):
        return np.ones((0, 0, 0)), np.zeros((len(label), truth.shape[1]))
    counts = count_votes(gold, truth, 1 / repeats(gold.codes)).mT
    cells = counts / matrices.values + _RECORD_VOTES
    rows = counts.sum(axis=2) + _RECORD_VOTES
    own = truth[gold.codes.item]
    others = cells[worker, :, label] - own / matrices.values[worker, :, label]
    return cells / rows[..., None], np.log(np.maximum(others, _RECORD_VOTES) / (rows[worker] - own))


def _selection(prevalence: np.ndarray, truth: np.ndarray, is_random: np.ndarray) -> np.ndarray:
    """As in a case-control study, picking items by class only shifts their log-odds."""
    picked = truth[~is_random].sum(axis=0) + 0.5
    return np.outer(~is_random, np.log(picked / (prevalence + 1e-100)))
