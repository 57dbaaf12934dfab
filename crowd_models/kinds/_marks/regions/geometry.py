"""Overlaps. A place is a row of its lower edges and then its upper ones."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from crowd_models.kinds._marks.ballot import runs
from crowd_models.stats.design import components

_PAIRS_AT_ONCE = 1_000_000
_ANY_PARTNER = 100  # so that more matches beat closer ones


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union. The arrays broadcast."""
    low, high = np.split(first, 2, axis=-1)
    other_low, other_high = np.split(second, 2, axis=-1)
    shared = (np.minimum(high, other_high) - np.maximum(low, other_low)).clip(0).prod(axis=-1)
    return shared / ((high - low).prod(axis=-1) + (other_high - other_low).prod(axis=-1) - shared)


def sweep(item: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of the places, and for each in it, how many of the next ones begin inside it."""
    edges, rank = np.unique(place[:, [0, place.shape[1] // 2]], return_inverse=True)
    low, high = item.astype(np.int64) * len(edges) + rank.T
    order = np.argsort(low, kind="stable")
    return order, np.searchsorted(low[order], high[order]) - np.arange(1, len(order) + 1)


def overlaps(
    item: np.ndarray, place: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of places on one item whose IoU is ``least`` or more, once; and that IoU."""
    order, n_inside = sweep(item, place)
    found = []
    for some in np.array_split(np.arange(len(order)), n_inside.sum() // _PAIRS_AT_ONCE + 1):
        run, later = runs(some + 1, n_inside[some])
        first = order[some[run]]
        second = order[later]
        overlap = iou(place[first], place[second])
        found.append([each[overlap >= least] for each in (first, second, overlap)])
    first, second, overlap = map(np.concatenate, zip(*found, strict=True))
    return first, second, overlap


def overlaps_between(
    items: tuple[np.ndarray, np.ndarray], places: tuple[np.ndarray, np.ndarray], least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`overlaps`, of a place in the first set with one in the second."""
    first, second, overlap = overlaps(np.concatenate(items), np.concatenate(places), least)
    first, second = np.sort([first, second], axis=0)
    n = len(items[0])
    is_across = (first < n) & (second >= n)
    return first[is_across], second[is_across] - n, overlap[is_across]


def matched(first: np.ndarray, second: np.ndarray, merit: np.ndarray, n_first: int) -> np.ndarray:
    """For each of the first set, its own partner among these pairs, or -1. Merits are up to 1."""
    partner = np.full(n_first, -1)
    # Pairs compete only within a knot of overlaps, and most knots are one pair.
    knot = components(first, n_first + second, n_first + second.max(initial=0) + 1)[first]
    is_alone = np.bincount(knot)[knot] == 1
    partner[first[is_alone]] = second[is_alone]
    tangled = pd.Series(np.flatnonzero(~is_alone))
    for _, pairs in tangled.groupby(knot[~is_alone]):
        rows, row = np.unique(first[pairs], return_inverse=True)
        columns, column = np.unique(second[pairs], return_inverse=True)
        worth = np.zeros((len(rows), len(columns)))
        worth[row, column] = _ANY_PARTNER + merit[pairs]
        row, column = linear_sum_assignment(worth, maximize=True)
        partner[rows[row]] = np.where(worth[row, column] > 0, columns[column], -1)
    return partner
