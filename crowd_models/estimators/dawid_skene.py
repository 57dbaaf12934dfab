"""Dawid and Skene's model, with a confusion matrix or one accuracy per worker."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike, Truth
from crowd_models.data.annotations import Annotations
from crowd_models.estimators.base import Estimator
from crowd_models.estimators.votes import Votes, coded_votes, point
from crowd_models.models.classes.biased_worker import biased_worker
from crowd_models.models.classes.honest_worker import honest_worker
from crowd_models.summaries.workers import confusion

# crowd-kit's least count. Unlike an exact 0, it lets EM leave a class that no one voted for.
_FLOOR = 1e-10


@dataclass(eq=False)
class DawidSkene(Estimator):
    """A confusion matrix per worker: `biased_worker`, by maximum likelihood.

    Parameters
    ----------
    n_iter, tol
        EM stops after ``n_iter`` iterations, or when one gains less than ``tol`` per vote.
    initial_error_strategy
        Must be None: EM starts from the majority vote.

    Attributes
    ----------
    labels_, probas_
        The most probable label of each task, and the probabilities, tasks by labels.
    priors_
        The class shares.
    errors_
        P(given label | true label), with a row per worker and label that they gave.
    loss_history_
        The objective per vote after each iteration.

    Examples
    --------
    >>> table = votes.to_frame().rename(columns={"item": "task"})
    >>> cm.estimators.DawidSkene(n_iter=50).fit(table).errors_.shape
    (10, 2)
    """

    n_iter: int = 100
    tol: float = 1e-5
    initial_error_strategy: str | None = None

    def __post_init__(self) -> None:
        self._refuse_changed("initial_error_strategy", why="EM starts from the majority vote")

    def fit(
        self, data: TableLike, true_labels: Truth | None = None, initial_error: None = None
    ) -> Self:
        """Fit to the votes, and set the attributes.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``.
        true_labels
            The known labels of some tasks.
        initial_error
            Must be None.

        Returns
        -------
        Self
        """
        if initial_error is not None:
            raise InputError("initial_error cannot be honoured: EM starts from the majority vote.")
        votes = coded_votes(data, sort=("label",), true_labels=true_labels)
        idata = self._fit_em(self._model(votes.data), votes, self.n_iter, self.tol)
        self.priors_ = self.probas_.mean().rename("prior")
        codes, n_labels = votes.data.codes, len(votes.labels)
        worker, given = np.divmod(np.unique(codes.worker * n_labels + codes.label), n_labels)
        rows = pd.MultiIndex(
            [votes.workers, votes.labels], [worker, given], names=["worker", "label"]
        )
        errors = confusion(idata).to_numpy()[worker, :n_labels, given]
        self.errors_ = pd.DataFrame(errors, rows, votes.labels.rename(None))
        self._set_skills(idata, votes)
        return self

    def _model(self, data: Annotations) -> pm.Model:
        # Where a worker has met no task of some class, crowd-kit spreads that class's answers over
        # the labels that they have used, not over all. With few votes each, that matters.
        n_classes = len(data.classes)
        floor = np.full((len(data.workers), n_classes, n_classes), _FLOOR**3)
        floor[data.codes.worker, :, data.codes.label] = _FLOOR
        return biased_worker(data, confusion_prior=floor, prevalence_prior=_FLOOR)

    def _set_skills(self, idata: xr.DataTree, votes: Votes) -> None:
        """A worker with a full confusion matrix has no single skill."""


@dataclass(eq=False)
class OneCoinDawidSkene(DawidSkene):
    """One accuracy per worker: `honest_worker`, by maximum likelihood.

    Parameters
    ----------
    n_iter, tol
        EM stops after ``n_iter`` iterations, or when one gains less than ``tol`` per vote.
    initial_error_strategy
        Must be None: EM starts from the majority vote.

    Attributes
    ----------
    labels_, probas_
        The most probable label of each task, and the probabilities, tasks by labels.
    skills_
        Each worker's probability of a right answer.
    priors_, errors_, loss_history_
        As in `DawidSkene`.

    Examples
    --------
    >>> table = votes.to_frame().rename(columns={"item": "task"})
    >>> cm.estimators.OneCoinDawidSkene().fit(table).skills_.shape
    (5,)
    """

    def _model(self, data: Annotations) -> pm.Model:
        return honest_worker(data, capacity_prior=(_FLOOR, _FLOOR), prevalence_prior=_FLOOR)

    def _set_skills(self, idata: xr.DataTree, votes: Votes) -> None:
        self.skills_ = pd.Series(point(idata, "capacity"), votes.workers, name="skill")
