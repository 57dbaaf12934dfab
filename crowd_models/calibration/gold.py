"""What kind of sample the gold is, and which of it the crowd contradicts."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtrc, kolmogorov

from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import vote_shares

FEWEST_RANDOM = 20
"""With fewer gold labels, there is no telling whether they were drawn at random."""
_NOT_RANDOM = 0.001  # the level of the tests
_SUSPICIOUS = 0.2  # the level for gold with equally many of each class, as if balanced by hand
_SURPRISING = 0.01
_MOST_SLIPS = 3
_FEWEST_VOTERS = 3
_MOST_SUPPORT = 0.2  # the share of an item's votes that a contradicted gold label has
_MOST_CHANCE = 0.1  # and its probability without the gold


class GoldSample(NamedTuple):
    """Masks over the items. All of them are False for items without votes."""

    known: np.ndarray
    random: np.ndarray
    """Gold that passes for a random sample of the items that are not ``reviewed``."""
    reviewed: np.ndarray
    """Gold that is simply the least sure items."""


def gold_sample(blind: np.ndarray, data: Annotations) -> GoldSample:
    """Compare the gold items with all items, by ``blind``: their probabilities without the gold."""
    voted = data.codes.sizes > 0
    known, nothing = voted & (data.codes.gold >= 0), np.zeros_like(voted)
    counts = np.bincount(data.codes.gold[known], minlength=len(data.classes))
    level = _SUSPICIOUS if np.ptp(counts) <= 1 else _NOT_RANDOM
    if _looks_random(blind[voted], known[voted], level):
        return GoldSample(known, known, nothing)
    # The longest run of the least sure items in which most are gold.
    order = np.flatnonzero(voted)[np.argsort(blind[voted].max(axis=1), kind="stable")]
    run = nothing.copy()
    run[order[: np.append(0, np.cumsum(known[order] - 0.5)).argmax()]] = True
    reviewed = known & run
    rest = voted & ~reviewed
    is_random = reviewed.any() and _looks_random(blind[rest], known[rest], level)
    return GoldSample(known, known & rest if is_random else nothing, reviewed)


def _looks_random(blind: np.ndarray, chosen: np.ndarray, class_level: float) -> bool:
    """Are the chosen items as sure as the others (Kolmogorov), and of the same classes (χ²)?"""
    if (n := np.count_nonzero(chosen)) < FEWEST_RANDOM:
        return False
    confidence = blind.max(axis=1)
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
    return bool(as_sure and chdtrc(blind.shape[1] - 1, chi_square) > class_level)


def _contradicted(blind: np.ndarray, data: Annotations) -> tuple[np.ndarray, float]:
    """The gold items on which nearly every worker disagrees, the least credible first; and how many
    such items the forecast expects among that gold."""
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
    """Whether those are more than the forecast can explain."""
    is_set_aside: bool
    """Whether the gold is not random, and contradicts the labels far too often to learn from."""
    usable: np.ndarray
    """The items from which to learn how to weigh the votes."""


def review_gold(blind: np.ndarray, data: Annotations) -> GoldReview:
    sample, (named, expected) = gold_sample(blind, data), _contradicted(blind, data)
    usable = sample.known.copy()
    # A few slips in the gold must not pass for proof that the crowd is often wrong.
    usable[named[: int(np.clip(round(len(named) - expected), 0, _MOST_SLIPS))]] = False
    missed = np.count_nonzero(blind[usable].argmax(axis=1) != data.codes.gold[usable])
    by_chance = (1 - blind[usable].max(axis=1)).sum()
    # Nor must gold that was picked because the crowd got it wrong.
    voted = data.codes.sizes > 0
    is_explained = sample.random.any() or (sample.reviewed == sample.known).all()
    is_picked = not is_explained and not _looks_random(
        blind[voted], sample.known[voted], _NOT_RANDOM
    )
    is_set_aside = is_picked and _is_surprising(int(missed), by_chance, int(usable.sum()))
    is_suspect = _is_surprising(len(named), expected, int(sample.known.sum()))
    return GoldReview(sample, named, is_suspect, is_set_aside, usable & (not is_set_aside))
