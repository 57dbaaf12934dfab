"""Workers whose quality changed at some time.

Each worker's checks are split where before and after differ most. The change must be large, too
large for luck, and their own: a batch that is harder for everybody changes nobody.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

_FALSE_ALARMS = 0.05  # shared among all the workers, and the places where each could be split
_FEWEST_CHECKS = 10  # on each side
_LEAST_CHANGE = 0.1
_STRETCHES = 30


class Change(NamedTuple):
    period: int
    """The first period after the change."""
    right: tuple[int, int]
    checks: tuple[int, int]
    """Each is before and after."""


def changes(
    worker: np.ndarray, period: np.ndarray, right: np.ndarray, n_workers: int
) -> dict[int, Change]:
    """By worker's position, for those who changed. The arrays have an entry for each check."""
    if not len(worker):
        return {}
    order = np.argsort(worker.astype(np.int64) * (period.max() + 1) + period)
    checks, steady = (worker[order], period[order], right[order]), np.ones(n_workers, bool)
    if not (found := _changes(*checks, steady)):
        return {}
    steady[list(found)] = False  # or one worker's change would pass for a change in the batch
    return {j: change for j, change in _changes(*checks, steady).items() if j in found}


def _changes(
    worker: np.ndarray, period: np.ndarray, right: np.ndarray, steady: np.ndarray
) -> dict[int, Change]:
    """The checks are sorted by worker and period. Only ``steady`` workers show what is shared."""
    n_workers = len(steady)
    sizes = np.bincount(worker, minlength=n_workers)
    ends = sizes.cumsum()
    at = 1 + np.flatnonzero((worker[1:] == worker[:-1]) & (period[1:] != period[:-1]))
    at = at[np.minimum(at - (ends - sizes)[worker[at]], ends[worker[at]] - at) >= _FEWEST_CHECKS]
    who = worker[at]
    bounds = np.array([(ends - sizes)[who], at, ends[who]])
    n = np.diff(bounds, axis=0)

    def sums(values: np.ndarray) -> np.ndarray:
        return np.diff(np.append(0, values.cumsum())[bounds], axis=0)

    hits, ease = sums(right), sums(_ease(worker, period, right, steady)) / n
    [change], [shared] = np.diff(hits / n, axis=0), np.diff(ease, axis=0)
    own = np.minimum(np.abs(change), np.sign(change) * (change - shared))
    # The arcsine steadies the variance of a share, also of one near 1.
    [angle] = np.abs(np.diff(np.arcsin(np.sqrt((hits + 3 / 8) / (n + 3 / 4))), axis=0))
    z = 2 * angle / np.sqrt((1 / (n + 0.5)).sum(axis=0)) * own / np.maximum(np.abs(change), 1e-12)
    # Splits that lie close together say much the same, so they count as fewer tests.
    splits = np.minimum(np.bincount(who, minlength=n_workers), 6 * np.log1p(sizes))
    level = _FALSE_ALARMS / max(int(np.count_nonzero(splits)), 1) / splits[who]
    clear = np.flatnonzero((own >= _LEAST_CHANGE) & (2 * ndtr(-z) < level))
    return {
        int(who[s]): Change(int(period[at[s]]), tuple(hits[:, s]), tuple(n[:, s]))
        for s in clear[np.argsort(z[clear], kind="stable")]  # so that the clearest is the last
    }


def _ease(
    worker: np.ndarray, period: np.ndarray, right: np.ndarray, steady: np.ndarray
) -> np.ndarray:
    """For each check: how much better than their own usual the others did at about that time."""
    counts = np.bincount(period)
    stretch = ((counts.cumsum() - counts) * _STRETCHES // len(period))[period]
    usual = np.bincount(worker, right) / np.maximum(np.bincount(worker), 1)
    cell, shape = worker.astype(np.int64) * _STRETCHES + stretch, (len(steady), _STRETCHES)
    surplus, n = (
        np.bincount(cell, each, np.prod(shape)).reshape(shape)
        for each in (right - usual[worker], None)
    )
    # A worker seen at only one time says nothing about that time.
    n, surplus = n * steady[:, None] * (n < n.sum(axis=1, keepdims=True)), surplus * steady[:, None]
    return ((surplus.sum(axis=0) - surplus) / (n.sum(axis=0) - n + 1)).ravel()[cell]
