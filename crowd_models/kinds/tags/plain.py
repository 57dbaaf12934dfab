"""What the plain ticks show of the items that each worker was given.

A model that gave a tag the same prior on every item would take a team with emptier items to miss
most tags. So each item's prior is tilted from here.
"""

import numpy as np
from scipy.special import logit

from crowd_models._util.work import once_each
from crowd_models.kinds.tags.constants import CONSTANTS
from crowd_models.kinds.tags.data import Tags
from crowd_models.kinds.tags.tally import without_reruns


@once_each
def tilts(data: Tags) -> np.ndarray:
    """Items by tags: what multiplies the odds that the tag shows. It is 1 in a mixed crowd."""
    data = without_reruns(data)
    return np.column_stack([_tilt(data, ticks) for ticks in data.ticks.T])


def _tilt(data: Tags, ticks: np.ndarray) -> np.ndarray:
    item, worker = data.item, data.worker
    n_items = len(data.items)
    size = np.bincount(item, minlength=n_items)
    load = np.bincount(worker)

    # A worker's items are judged by the others' ticks, so that a habit cannot pass for a batch.
    n_others = size[item] - 1
    by_others = (np.bincount(item, ticks)[item] - ticks) / np.maximum(n_others, 1)
    seen = np.where(n_others > 0, by_others, ticks)
    rate = seen.mean()
    total = np.bincount(worker, seen - rate)

    # A one-way analysis of variance: do workers' items differ by more than luck would make them?
    freedom = np.count_nonzero(load) - 1
    luck = seen.var() * (freedom + CONSTANTS.batch_z * np.sqrt(2 * freedom))
    between = (np.sum(total**2 / np.maximum(load, 1)) - luck) / len(ticks)
    if between <= 0:
        return np.ones(n_items)

    # An item's own ticks are left out of its prior.
    elsewhere = (total[worker] - (seen - rate)) / (load[worker] - 1 + seen.var() / between)
    expected = rate + np.bincount(item, elsewhere, n_items) / np.maximum(size, 1)
    return np.exp(logit(expected) - logit(rate))
