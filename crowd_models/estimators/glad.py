"""GLAD, in crowd-kit's parameters."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike
from crowd_models._util.wording import listed
from crowd_models.estimators.base import Estimator
from crowd_models.estimators.votes import coded_votes, point
from crowd_models.models.classes.glad import glad


@dataclass(eq=False)
class GLAD(Estimator):
    """`glad` at its posterior mode, under crowd-kit's priors: alpha and beta ~ Normal(1, 1).

    Parameters
    ----------
    n_iter, tol
        EM stops after ``n_iter`` iterations, or when one gains less than ``tol`` per vote.
    silent
        False prints the final objective.
    labels_priors
        Fixed class shares, by label. By default they are equal.
    alphas_priors_mean
        The prior mean of alpha, by worker.
    betas_priors_mean, m_step_max_iter, m_step_tol
        Accepted only at their defaults.

    Attributes
    ----------
    labels_, probas_
        The most probable label of each task, and the probabilities, tasks by labels.
    alphas_, betas_
        Each worker's ability, and each task's log easiness.
    loss_history_
        The objective per vote after each iteration.

    Examples
    --------
    >>> table = votes.to_frame().rename(columns={"item": "task"})
    >>> cm.estimators.GLAD().fit(table).betas_.shape
    (100,)
    """

    n_iter: int = 100
    tol: float = 1e-5
    silent: bool = True
    labels_priors: pd.Series | None = None
    alphas_priors_mean: pd.Series | None = None
    betas_priors_mean: None = None
    m_step_max_iter: int = 25
    m_step_tol: float = 1e-2

    def __post_init__(self) -> None:
        self._refuse_changed("betas_priors_mean", why="all tasks have one prior")
        self._refuse_changed("m_step_max_iter", "m_step_tol", why="there is no inner optimiser")

    def fit(self, data: TableLike) -> Self:
        """Fit to the votes, and set the attributes.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``.

        Returns
        -------
        Self
        """
        named = () if self.labels_priors is None else self.labels_priors.keys()
        votes = coded_votes(data, sort=("task", "label"), more_labels=named)
        shares: Any = "uniform"
        means = np.ones(len(votes.workers))
        self.priors_ = pd.Series(1 / len(votes.labels), votes.labels.rename(None))
        if self.labels_priors is not None:
            self.priors_[:] = shares = _by_id("labels_priors", self.labels_priors, votes.labels)
        if self.alphas_priors_mean is not None:
            means = _by_id("alphas_priors_mean", self.alphas_priors_mean, votes.workers)
        # alpha · exp(beta) = ability · easiness, with ability = e · alpha.
        ability_prior = math.e * np.column_stack([means, np.ones_like(means)])
        model = glad(votes.data, ability_prior=ability_prior, easiness_spread=1, prevalence=shares)
        idata = self._fit_em(model, votes, self.n_iter, self.tol)
        self.alphas_ = pd.Series(point(idata, "ability") / math.e, votes.workers, name="alpha")
        self.betas_ = pd.Series(np.log(point(idata, "easiness")) + 1, votes.tasks, name="beta")
        if not self.silent:
            self._announce()
        return self


def _by_id(name: str, values: pd.Series, ids: pd.Index) -> Any:
    found = pd.Series(values, dtype=float).reindex(ids)
    if found.hasnans:
        raise InputError(f"{name} lacks the {ids.name} {listed(ids[found.isna()])}.")
    return found.to_numpy()
