"""What kind of sample the gold is, and which of it the crowd contradicts."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtrc, kolmogorov

from crowd_models.data.annotations import Annotations
from crowd_models.data.gold import Chosen
from crowd_models.data.tallies import vote_shares

FEWEST_RANDOM = 20
"""With fewer undeclared gold labels, there is no telling whether they were drawn at random."""
_NOT_RANDOM = 0.001  # the level of the tests
_BY_HAND = 0.2  # the log-likelihood ratio of equal class shares to those of the votes
_SURPRISING = 0.01
_MOST_SLIPS = 3
_FEWEST_VOTERS = 3
_MOST_SUPPORT = 0.2  # the share of an item's votes that a contradicted gold label has
_MOST_CHANCE = 0.1  # and its probability without the gold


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
    if len(classes) < FEWEST_RANDOM or np.ptp(counts) > 1 or counts.min() == 0:
        return False
    return bool(-counts @ np.log(blind.mean(axis=0) * len(counts)) > _BY_HAND)


def _looks_random(blind: np.ndarray, chosen: np.ndarray) -> bool:
    """Are the chosen items as sure as the others (Kolmogorov), and of the same classes (χ²)?"""
    if (n := np.count_nonzero(chosen)) < FEWEST_RANDOM:
        return False
    confidence = blind.max(axis=1).round(9)
    every, theirs = np.sort(confidence), np.sort(confidence[chosen])
    gaps = (
        np.abs(
            theirs.searchsorted(theirs, side) / n - every.searchsorted(theirs, side) / len(every)
        )
        for side in ("left", "right")
    )
    distance = max(gap.max() for gap in gaps)
    label = blind.argmax(axis=1)
    expected = np.bincount(label) * n / len(label)
    surplus = np.bincount(label[chosen], minlength=len(expected)) - expected
    chi_square = (surplus**2 / (expected + 1)).sum()
    as_sure = kolmogorov(distance * np.sqrt(n)) > _NOT_RANDOM
    return bool(as_sure and chdtrc(blind.shape[1] - 1, chi_square) > _NOT_RANDOM)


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
