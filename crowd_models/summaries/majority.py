"""Counting votes."""

import numpy as np
import pandas as pd

from crowd_models._util.arguments import numbers
from crowd_models._util.errors import InputError
from crowd_models._util.types import ById
from crowd_models._util.wording import listed
from crowd_models.data.annotations import VotesLike, as_annotations
from crowd_models.data.ids import by_id
from crowd_models.data.tallies import vote_shares


def majority_vote(data: VotesLike, *, weights: ById | None = None) -> pd.DataFrame:
    """Each item's share of the votes, by class. Gold is not used.

    Parameters
    ----------
    data
        `Annotations`, or a table with one row per vote.
    weights
        A weight, 0 or more, for every worker's votes: a mapping or Series by worker, or a sequence
        in the order of ``data.workers``.

    Returns
    -------
    pandas.DataFrame
        Items by classes, with rows that sum to 1. An item with no votes has equal shares.

    Examples
    --------
    >>> shares = cm.majority_vote(cm.Annotations.from_wide([["cat", "cat", "cat", "dog"]]))
    >>> shares.loc[0].to_dict()
    {'cat': 0.75, 'dog': 0.25}
    """
    data = as_annotations(data)
    if (given := by_id("weights", weights, data.workers)) is not None:
        if missing := [worker for j, worker in enumerate(data.workers) if j not in given]:
            raise InputError(f"weights lacks the worker {listed(missing)}.")
        weights = [given[j] for j in range(len(data.workers))]
    weight = None if weights is None else numbers("weights", weights)
    if weight is not None:
        if weight.shape != data.workers.shape:
            raise InputError(f"weights has shape {weight.shape}, but needs {data.workers.shape}.")
        if (weight < 0).any() or not np.any(weight):
            raise InputError("weights must not be negative, or all 0.")
    return pd.DataFrame(vote_shares(data, weight), data.items, data.classes, copy=False)
