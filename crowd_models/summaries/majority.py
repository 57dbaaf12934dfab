"""Counting votes."""

from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.arguments import numbers
from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed
from crowd_models.data.annotations import VotesLike, as_annotations
from crowd_models.data.ids import by_id
from crowd_models.data.tallies import vote_shares


def majority_vote(data: VotesLike, *, weights: Any = None) -> pd.DataFrame:
    """Each item's share of the votes, by class. An item with no votes has even shares.

    ``weights`` gives every worker's votes a weight, 0 or more: a mapping or Series by worker, or a
    sequence in the order of ``data.workers``. Gold is not used.
    """
    data = as_annotations(data)
    if (given := by_id("weights", weights, data.workers)) is not None:
        if missing := [worker for j, worker in enumerate(data.workers) if j not in given]:
            raise InputError(f"weights lacks the worker {listed(missing)}.")
        weights = [given[j] for j in range(len(data.workers))]
    if weights is not None:
        weights = numbers("weights", weights)
        if weights.shape != data.workers.shape:
            raise InputError(f"weights has shape {weights.shape}, but needs {data.workers.shape}.")
        if (weights < 0).any() or not np.any(weights):
            raise InputError("weights must not be negative, or all 0.")
    return pd.DataFrame(vote_shares(data, weights), data.items, data.classes, copy=False)
