"""The few workers whose answers best stand for those of all: forward selection in least squares."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csc_array

from crowd_models.stats.agreement import Units

_PRIOR_ANSWERS = 5  # that say nothing, so that a rare answer does not merely repeat its item
_REDUNDANT = 1e-9  # of a worker's own variance


def evidence(units: Units, target: np.ndarray) -> csc_array:
    """What each answer alone predicts of its item's ``target``, which is centred.

    The result has a row for each item and column of ``target``, and a column for each worker.
    """
    weight = units.weights()
    seen = target[units.unit]
    if units.level == "nominal":
        cell = units.worker.astype(np.int64) * len(units.values) + units.value
        cell = np.unique(cell, return_inverse=True)[1]
        sums = np.column_stack([np.bincount(cell, weight * column) for column in seen.T])
        predicted = (sums / (np.bincount(cell, weight)[:, None] + _PRIOR_ANSWERS))[cell]
    else:
        value = units.values.to_numpy(float)[units.value]
        sizes = np.maximum(np.bincount(units.worker, weight), 1)
        above = value - (np.bincount(units.worker, weight * value) / sizes)[units.worker]
        direction = np.sign(np.bincount(units.worker, weight * above * seen[:, 0]))
        predicted = (direction[units.worker] * above)[:, None]
    width = target.shape[1]
    rows = (units.unit[:, None].astype(np.int64) * width + np.arange(width)).ravel()
    cells = (weight[:, None] * predicted).ravel()
    return csc_array((cells, (rows, units.worker.repeat(width))), (target.size, len(units.workers)))


def forward_selection(
    columns: csc_array, target: np.ndarray, costs: np.ndarray
) -> Iterator[tuple[int, float]]:
    """Each column in turn, with the share of the target's variance that it adds.

    The next is the one that adds most for its cost, beyond what luck would. It must add it the
    right way round, since a later fit would not subtract one worker from another. A column whose
    cost is NaN is passed over.
    """
    total = target @ target or 1
    own = (columns * columns).sum(axis=0)
    # Of each column's part that is new: its square, and its product with the target.
    square = own.copy()
    pull = columns.T @ target
    directions = np.empty((0, len(own)))
    is_open = np.isfinite(costs)
    while is_open.any():
        is_new = square > _REDUNDANT * own
        gain = np.where(is_new, np.maximum(pull, 0) ** 2, 0) / np.where(is_new, square, 1) / total
        worth = np.maximum(gain - 1 / len(target), 0) / costs
        order = np.lexsort((-own, -gain, -worth, ~is_open))
        best = order[0]
        is_open[best] = False
        yield int(best), float(gain[best])
        if gain[best]:
            shared = (columns.T @ columns[:, [best]]).toarray().ravel()
            direction = (shared - directions.T @ directions[:, best]) / np.sqrt(square[best])
            pull = pull - direction * pull[best] / np.sqrt(square[best])
            square = square - direction**2
            directions = np.vstack([directions, direction])
