"""The models of the zoo, in crowd-kit's parameters."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import softmax

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, listed, warn
from crowd_models.estimators.base import Estimator, Votes, coded_votes, point, shares_of
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.models.biased_worker import biased_worker
from crowd_models.kinds.classes.models.glad import glad
from crowd_models.kinds.classes.models.honest_worker import honest_worker
from crowd_models.kinds.classes.models.mace import mace
from crowd_models.kinds.classes.results.labels import majority_vote
from crowd_models.kinds.classes.results.workers import confusion
from crowd_models.kinds.classes.tallies import first_guess, with_known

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
        How `fit` uses ``initial_error``: "assign" it as the first errors, or by "addition" to the
        counts that the majority vote gives.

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
        if self.initial_error_strategy not in (None, "assign", "addition"):
            raise InputError("initial_error_strategy must be 'assign', 'addition' or None.")

    def fit(
        self,
        data: TableLike,
        true_labels: Truth | None = None,
        initial_error: pd.DataFrame | None = None,
    ) -> Self:
        """Fit to the votes, and set the attributes.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``.
        true_labels
            The known labels of some tasks.
        initial_error
            Counts or probabilities from earlier work, laid out as ``errors_``. They set only where
            EM starts.
        """
        votes = coded_votes(data, sort=("label",), true_labels=true_labels)
        guess = None if initial_error is None else self._guess(votes, initial_error)
        idata = self._fit_em(self._model(votes.data), votes, self.n_iter, self.tol, guess)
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

    def _guess(self, votes: Votes, errors: pd.DataFrame) -> np.ndarray | None:
        """The tasks' probabilities under the initial errors."""
        if self.initial_error_strategy is None:
            warn("initial_error is not used without an initial_error_strategy, as in crowd-kit.")
            return None
        _check_errors(errors, votes.labels)
        codes = votes.data.codes
        n_labels = len(votes.labels)
        guess = first_guess(votes.data)
        shares = guess[:, :n_labels]
        given = [votes.workers[codes.worker], votes.labels[codes.label]]
        given = pd.MultiIndex.from_arrays(given, names=errors.index.names)
        if self.initial_error_strategy == "addition":
            counts = pd.DataFrame(shares[codes.item], given, votes.labels)
            errors = counts.groupby(given.names).sum().add(errors, fill_value=0)
        elif len(lacking := given[~given.isin(errors.index)].unique()):
            raise InputError(
                f"initial_error lacks the worker and label {listed(lacking.tolist())}."
            )
        errors = errors.reindex(columns=votes.labels).fillna(0).clip(lower=_FLOOR)
        errors /= errors.groupby("worker").transform("sum")
        evidence = np.log(errors.reindex(given)).groupby(codes.item).sum()
        guess[:, :n_labels] = softmax(evidence + np.log(shares.mean(axis=0).clip(_FLOOR)), axis=1)
        return with_known(guess, codes.gold)

    def _model(self, data: Annotations) -> pm.Model:
        # Where a worker has met no task of some class, crowd-kit spreads that class's answers over
        # the labels that they have used, not over all. With few votes each, that matters.
        n_classes = len(data.classes)
        floor = np.full((len(data.workers), n_classes, n_classes), _FLOOR**3)
        floor[data.codes.worker, :, data.codes.label] = _FLOOR
        return biased_worker(data, confusion_prior=floor, prevalence_prior=_FLOOR)

    def _set_skills(self, idata: xr.DataTree, votes: Votes) -> None:
        """A worker with a full confusion matrix has no single skill."""


def _check_errors(errors: pd.DataFrame, labels: pd.Index) -> None:
    is_laid_out = isinstance(errors, pd.DataFrame) and errors.index.names == ["worker", "label"]
    if not is_laid_out or not errors.index.is_unique:
        raise InputError("initial_error must be a frame with one row for each worker and label.")
    if not labels.isin(errors.columns).any():
        raise InputError(f"initial_error needs a column for each true label: {listed(labels)}.")
    if (errors < 0).any(axis=None):
        raise InputError("initial_error holds counts or probabilities, so it cannot be negative.")


@dataclass(eq=False)
class OneCoinDawidSkene(DawidSkene):
    """One accuracy per worker: `honest_worker`, by maximum likelihood.

    Parameters
    ----------
    n_iter, tol, initial_error_strategy
        As in `DawidSkene`.

    Attributes
    ----------
    skills_
        Each worker's probability of a right answer.
    labels_, probas_, priors_, errors_, loss_history_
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
        """Fit to a table of ``task``, ``worker`` and ``label``, and set the attributes."""
        named = () if self.labels_priors is None else self.labels_priors.keys()
        votes = coded_votes(data, sort=("task", "label"), more_labels=named)
        shares: str | np.ndarray = "uniform"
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
        if not self.n_iter:
            self._start(votes)
        if not self.silent:
            self._announce()
        return self

    def _start(self, votes: Votes) -> None:
        """Every alpha and beta is 1, so a vote is right with log-odds of e."""
        self.alphas_[:] = 1
        self.betas_[:] = 1
        n_wrong = max(len(votes.labels) - 1, 1)
        n_votes = majority_vote(votes.data).to_numpy() * votes.data.codes.sizes[:, None]
        evidence = n_votes[:, : len(votes.labels)] * (math.e + math.log(n_wrong))
        self._set_labels(softmax(evidence + np.log(self.priors_.to_numpy()), axis=1), votes)


def _by_id(name: str, values: pd.Series, ids: pd.Index) -> np.ndarray:
    found = pd.Series(values, dtype=float).reindex(ids)
    if found.hasnans:
        raise InputError(f"{name} lacks the {ids.name} {listed(ids[found.isna()])}.")
    return found.to_numpy()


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
        """Fit to a table of ``task``, ``worker`` and ``label``, and set the attributes."""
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
