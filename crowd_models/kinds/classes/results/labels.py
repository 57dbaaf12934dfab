"""Each item's class, and how sure that is: for a fit's items, or for a new batch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from crowd_models._util.arguments import ById, TableLike, numbers
from crowd_models._util.arrays import entropy, tied_for_best
from crowd_models._util.errors import InputError, counted, listed, warn
from crowd_models.core.fit import remembered
from crowd_models.core.kind import News
from crowd_models.data.answers import Answers
from crowd_models.data.ids import by_id
from crowd_models.kinds.classes.calibration.calibrated import predictor_of
from crowd_models.kinds.classes.calibration.classifier import with_new_predicted
from crowd_models.kinds.classes.data import Annotations, VotesLike, as_annotations
from crowd_models.kinds.classes.joining import Joined, extended, join, with_items_of
from crowd_models.kinds.classes.posterior import ClassFit, Posterior
from crowd_models.kinds.classes.tallies import vote_shares

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@remembered
def label_probabilities(fit: ClassFit, calibrated: bool = True) -> pd.DataFrame:
    predictor = predictor_of(fit) if calibrated else Posterior(fit)
    return pd.DataFrame(
        predictor.probabilities(fit.data), fit.data.items, fit.data.classes, copy=False
    )


@remembered
def labels(fit: ClassFit) -> pd.DataFrame:
    return label_table(label_probabilities(fit, True), fit.data)


def verdicts(fit: ClassFit) -> pd.DataFrame:
    return labels(fit)[["label", "probability"]].assign(is_gold=fit.data.is_gold)


def label_table(probabilities: pd.DataFrame, data: Annotations) -> pd.DataFrame:
    """`labels` from probabilities already at hand."""
    values = probabilities.to_numpy()
    best = tied_for_best(values)
    columns = {
        "label": probabilities.columns[best.argmax(axis=1)],
        "probability": values.max(axis=1),
        "entropy": entropy(values),
        "votes": data.codes.sizes.astype(np.int64),
        "tie": best.sum(axis=1) > 1,
    }
    return pd.DataFrame(columns, probabilities.index)


def least_sure(labels: pd.DataFrame, n: int) -> np.ndarray:
    """The positions of the ``n`` least sure items, among those that have votes."""
    voted = np.flatnonzero(labels["votes"])
    probability = labels["probability"].iloc[voted].reset_index(drop=True)
    return voted[probability.nsmallest(n).index]


def as_the_fit_knows(
    fit: ClassFit,
    data: Annotations,
    frames: Mapping[str, pd.DataFrame],
    classifier: BaseEstimator | None,
) -> Annotations:
    """``data``, which begins with the fit's items, with the covariates that its predictor uses."""
    data = extended(data, fit.data.covariates, frames)
    return replace(data, covariates=with_new_predicted(data.covariates, classifier))


def predict(fit: ClassFit, news: News) -> pd.DataFrame:
    return predict_batch(fit, news.answers, news.tables.frames(), news.classifier)[0]


def predict_batch(
    fit: ClassFit,
    new_data: Answers | TableLike | None,
    frames: Mapping[str, pd.DataFrame] = {},
    classifier: BaseEstimator | None = None,
) -> tuple[pd.DataFrame, Annotations]:
    """`predict`, and all the votes on the batch's items."""
    if new_data is None and not frames:
        raise InputError(
            "predict needs new votes, or the groups, item_prior or features of new items."
        )
    nothing = Joined(fit.data, fit.data.items[:0], np.arange(0), 0)
    everything, items, positions, n_earlier = (
        nothing if new_data is None else join(fit.data, new_data)
    )
    everything, named = with_items_of(everything, frames)
    unvoted = named[~np.isin(named, positions)]
    if len(unvoted):
        positions = np.append(positions, unvoted)
        items = everything.items[positions]
    if n_earlier:  # two tables without ids both number their items from 0
        warn(
            f"Also used {counted(n_earlier, 'vote')} that the fit has on items with the same ids. "
            "If these are other items, give them new ids."
        )
    batch = as_the_fit_knows(fit, everything, frames, classifier).select(items=positions)
    values = predictor_of(fit).probabilities(batch)
    data = replace(batch, items=items, account=everything.account)
    return pd.DataFrame(values, data.items, data.classes, copy=False), data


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
    given = by_id("weights", weights, data.workers)
    if given is not None:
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
