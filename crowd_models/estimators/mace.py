"""MACE, in crowd-kit's parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike
from crowd_models.estimators.base import Estimator
from crowd_models.estimators.votes import coded_votes, point, shares_of
from crowd_models.models.classes.mace import mace


@dataclass(eq=False)
class MACE(Estimator):
    """`mace` at its posterior mode.

    Parameters
    ----------
    n_restarts, default_noise
        Accepted only at their defaults, or with one restart: EM starts from the majority vote.
    n_iter
        The number of iterations.
    method
        "vb" uses the priors of crowd-kit's variational fit, and "em" uses ``smoothing``.
    smoothing
        Added to every count, with "em".
    alpha, beta
        The prior counts of guessing and of knowing, with "vb".
    random_state
        Has no effect, since nothing is random.
    verbose
        Above 0, prints the final objective.

    Attributes
    ----------
    labels_, probas_
        The most probable label of each task, and the probabilities, tasks by labels.
    spamming_
        Each worker's probabilities of guessing and of knowing.
    thetas_
        Each worker's probability of each label, when guessing.
    loss_history_
        The objective per vote after each iteration.

    Examples
    --------
    >>> table = votes.to_frame().rename(columns={"item": "task"})
    >>> cm.estimators.MACE().fit(table).spamming_.shape
    (5, 2)
    """

    n_restarts: int = 10
    n_iter: int = 50
    method: str = "vb"
    smoothing: float = 0.1
    default_noise: float = 0.5
    alpha: float = 0.5
    beta: float = 0.5
    random_state: int = 0
    verbose: int = 0

    def __post_init__(self) -> None:
        if self.method not in ("vb", "em"):
            raise InputError(f"method must be 'vb' or 'em', not {self.method!r}.")
        starts = ["default_noise"] + ["n_restarts"] * (self.n_restarts != 1)
        self._refuse_changed(*starts, why="EM starts once, from the majority vote")
        unused = ["smoothing"] if self.method == "vb" else ["alpha", "beta"]
        self._refuse_changed(*unused, why=f"method={self.method!r} does not use it")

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
        votes = coded_votes(data, sort=())
        knows, habit = (self.beta, self.alpha), 10.0
        if self.method == "em":
            knows, habit = (self.smoothing, self.smoothing), self.smoothing
        model = mace(votes.data, competence_prior=knows, habit_prior=habit, prevalence="uniform")
        idata = self._fit_em(model, votes, self.n_iter, 0)
        competence = point(idata, "competence")
        self.spamming_ = np.column_stack([1 - competence, competence])
        self.thetas_ = shares_of(point(idata, "habit"), votes)
        if self.verbose:
            self._announce()
        return self
