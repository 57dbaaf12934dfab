"""What the plain mean ratings show of the items that each worker was given.

A model that gave every score the same prior would take a worker with poor items for a harsh one,
and a worker who met a rare outlier for one who exaggerates. So each score's prior is set from here.
"""

from typing import NamedTuple

import numpy as np

from crowd_models._util.work import once_each
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.kinds.ratings.weights import weights_of


class ScorePrior(NamedTuple):
    """``centre`` and ``width`` are by item, and give scores of mean 0 and variance 1 overall."""

    centre: np.ndarray
    width: np.ndarray
    confounded: np.ndarray
    """By worker, from 0 to 1: how far their items are taken to differ from the others' items."""
    part: np.ndarray
    """By rating: its part of all the say on its item."""


@once_each
def score_prior(data: Ratings) -> ScorePrior:
    item, worker = data.item, data.worker
    say = weights_of(data).own
    n_items = len(data.items)
    size = np.bincount(item, say, n_items)
    load = np.maximum(np.bincount(worker, say, len(data.workers)), 1e-9)
    part = say / size[item]
    standard = (data.value - data.value.mean()) / (data.value.std() or 1)
    plain = np.bincount(item, part * standard, n_items)
    variance = max(np.average(plain[item] ** 2, weights=say), 1e-9)

    # A one-way analysis of variance: do workers' items differ by more than luck would make them?
    theirs = np.bincount(worker, say * plain[item], len(load)) / load
    between = max(load @ theirs**2 - variance * (np.count_nonzero(load > 1e-9) - 1), 0) / load.sum()
    confounded = between * load / (between * load + variance)
    centre = np.bincount(item, part * (confounded * theirs)[worker], n_items)

    # The expected square of each score's distance from its centre, without the ratings' noise.
    error = standard - plain[item]
    error -= (np.bincount(worker, say * error, len(load)) / (load + 1))[worker]
    noise = say @ error**2 / max(np.maximum(size - 1, 0).sum(), 1) / np.maximum(size, 1e-9)
    seen = np.average(((plain - centre) ** 2)[item], weights=say) + 1e-9
    signal = max(seen - np.average(noise[item], weights=say), CONSTANTS.least_signal * seen)
    kept = signal / (signal + noise)
    squares = (kept * (plain - centre)) ** 2 + (1 - kept) * signal
    overall = np.average(squares[item], weights=say) + 1e-9
    few = CONSTANTS.items_to_show_a_spread
    of_worker = (np.bincount(worker, say * squares[item], len(load)) + few * overall) / (load + few)
    usual = np.where(size > 0, np.bincount(item, part * of_worker[worker], n_items), overall)
    # As in Student's t, an item that is far out has a wider prior.
    width = (CONSTANTS.tail_freedom * usual + squares) / (CONSTANTS.tail_freedom + 1)
    unit = np.sqrt(np.mean(centre**2 + width))
    return ScorePrior(centre / unit, np.sqrt(width) / unit, confounded, part)
