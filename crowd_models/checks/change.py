"""Workers whose quality changed at some time.

Each worker's checks are split where before and after differ most. The change must be large, too
large for luck, and their own. So what other causes could explain is taken off first: a change in
the others' results, in how reliable the checks are, or in the mix of classes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from crowd_models.checks.vote_checks import Checks

_FALSE_ALARMS = 0.05  # shared among all the workers, and the places where each could be split
_FEWEST_CHECKS = 10  # on each side
_LEAST_CHANGE = 0.1
_MARGIN = 1.5  # a harder batch costs the best workers more than the average one
_STRETCHES = 30


class Change(NamedTuple):
    period: int
    """The first period after the change."""
    right: tuple[int, int]
    checks: tuple[int, int]
    """Each is before and after."""


def changes(checks: Checks, period: np.ndarray) -> dict[int, Change]:
    """By worker's position, for those who changed. ``period`` has an entry for each check."""
    worker, right = checks.worker, checks.true == checks.given
    if not len(worker):
        return {}
    order = np.argsort(worker.astype(np.int64) * (period.max() + 1) + period)
    usual = checks.by_worker(checks.true, right) / checks.by_worker(checks.true).clip(1)
    columns = [
        each[order] for each in (worker, period, right, usual[worker, checks.true], checks.sure)
    ]
    steady = np.ones(checks.shape[0], bool)
    if not (found := _changes(columns, steady)):
        return {}
    steady[list(found)] = False  # or one worker's change would pass for a change in the batch
    return {j: change for j, change in _changes(columns, steady).items() if j in found}


def _changes(columns: list[np.ndarray], steady: np.ndarray) -> dict[int, Change]:
    """The checks are sorted by worker and period. Only ``steady`` workers show what is shared."""
    (worker, period, right, for_class, sure), n_workers = columns, len(steady)
    sizes = np.bincount(worker, minlength=n_workers)
    ends = sizes.cumsum()
    at = 1 + np.flatnonzero((worker[1:] == worker[:-1]) & (period[1:] != period[:-1]))
    at = at[np.minimum(at - (ends - sizes)[worker[at]], ends[worker[at]] - at) >= _FEWEST_CHECKS]
    who = worker[at]
    bounds = np.array([(ends - sizes)[who], at, ends[who]])
    n = np.diff(bounds, axis=0)

    def sums(values: np.ndarray) -> np.ndarray:
        return np.diff(np.append(0, values.cumsum())[bounds], axis=0)

    hits, ease = sums(right), _ease(worker, period, right - for_class, steady)
    change, *causes = (
        np.diff(sums(each) / n, axis=0)[0] for each in (right, for_class, ease, sure)
    )
    of_mix, of_others, of_checks = np.maximum(np.sign(change) * causes, 0)
    own = np.abs(change) - of_mix - _MARGIN * np.maximum(of_others, of_checks)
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
    worker: np.ndarray, period: np.ndarray, gain: np.ndarray, steady: np.ndarray
) -> np.ndarray:
    """For each check: how much better than their own usual the others did at about that time."""
    counts = np.bincount(period)
    stretch = ((counts.cumsum() - counts) * _STRETCHES // len(period))[period]
    cell, shape = worker.astype(np.int64) * _STRETCHES + stretch, (len(steady), _STRETCHES)
    surplus, n = (np.bincount(cell, each, np.prod(shape)).reshape(shape) for each in (gain, None))
    # A worker seen at only one time says nothing about that time.
    n, surplus = n * steady[:, None] * (n < n.sum(axis=1, keepdims=True)), surplus * steady[:, None]
    return ((surplus.sum(axis=0) - surplus) / (n.sum(axis=0) - n + 1)).ravel()[cell]
