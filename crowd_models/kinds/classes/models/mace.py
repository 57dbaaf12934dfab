"""MACE: a worker knows the answer, or guesses from habit (Hovy et al. 2013)."""

from typing import NamedTuple

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from crowd_models._util.arguments import ById, TableLike, positive
from crowd_models._util.arrays import mean_shares
from crowd_models.core.fit import Draws
from crowd_models.data.item_tables import Groups
from crowd_models.kernels.compilation import jitable
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.data import VotesLike, described_votes
from crowd_models.kinds.classes.emissions import ByWorker
from crowd_models.kinds.classes.kernels.conditionals import Rng, beta, dirichlet
from crowd_models.kinds.classes.likelihood import attach_votes, model_coordinates
from crowd_models.kinds.classes.specification import (
    Specification,
    WorkerModel,
    read_class_prior,
    specified,
    with_shared_docs,
    worker_prior,
)

_COMPETENCE_PRIOR = (1, 1)
_HABIT_PRIOR = 2


@with_shared_docs
def mace(
    data: VotesLike,
    *,
    competence_prior: ById = _COMPETENCE_PRIOR,
    habit_prior: ById = _HABIT_PRIOR,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
) -> pm.Model:
    """Each worker either knows the answer, or guesses without looking at the item.

        competence[j] ~ Beta(a, b)        habit[j] ~ Dirichlet(habit_prior)
        C_j[k, l] = competence[j] · [l = k] + (1 - competence[j]) · habit[j, l]

    Parameters
    ----------
    $data
    competence_prior
        ``(a, b)`` for all workers, an array with one pair per worker, or a mapping from some
        workers to their pair.
    habit_prior
        The concentration of a worker's guesses: one number, or one per class. It too can be given
        per worker, as an array or a mapping.
    $prevalence
    $prevalence_prior
    $item_tables

    Returns
    -------
    pymc.Model
        For `sample`, `fit_em` or `pm.sample`. Its variables are ``prevalence``, ``competence``
        and ``habit``.

    Examples
    --------
    >>> model = cm.mace(votes)
    >>> model.named_vars_to_dims["habit"]
    ('worker', 'given_class')
    """
    data = described_votes(data, groups, item_prior, features)
    n_classes = len(data.classes)

    def as_vector(name: str, value: ById) -> np.ndarray:
        return positive(name, value, (n_classes,) if np.isscalar(value) else None)

    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    knows = worker_prior(
        "competence_prior", competence_prior, _COMPETENCE_PRIOR, data.workers, (2,)
    )
    guesses = worker_prior(
        "habit_prior", habit_prior, _HABIT_PRIOR, data.workers, (n_classes,), read=as_vector
    )

    with pm.Model(coords=model_coordinates(data)) as model:
        competence = pm.Beta("competence", *knows.values.T, dims="worker")
        habit = pm.Dirichlet("habit", guesses.values, dims=("worker", "given_class"))
        attach_votes(data, class_prior.variables(), _confusion(competence, habit, n_classes))

    means = mean_shares(knows.each)[:, 0], mean_shares(guesses.each)
    newcomer = _confusion(*means, n_classes).mean(axis=0)
    settings = {"competence_prior": knows.setting, "habit_prior": guesses.setting}
    prior = Prior(knows.each, guesses.each)
    return specified(model, Specification(class_prior, WORKER_MODEL, prior, settings, newcomer))


def _confusion[T: (np.ndarray, TensorVariable)](competence: T, habit: T, n_classes: int) -> T:
    competence = competence[..., None, None]
    return competence * np.eye(n_classes) + (1 - competence) * habit[..., None, :]


class Prior(NamedTuple):
    competence: np.ndarray
    habit: np.ndarray


class Parameters(NamedTuple):
    competence: np.ndarray
    habit: np.ndarray


def start(prior: Prior, counts: np.ndarray, design: None) -> Parameters:
    hits = np.einsum("jkk->jk", counts)
    misses = counts.sum(axis=2) - hits
    lead = np.maximum(hits.sum(axis=1) - misses.sum(axis=1) / (counts.shape[1] - 1), 0)
    competence = (lead + 1) / (counts.sum(axis=(1, 2)) + 2)
    return Parameters(competence, mean_shares(prior.habit + misses))


@jitable
def update(
    rng: Rng,
    parameters: Parameters,
    prior: Prior,
    counts: np.ndarray,
    design: None,
    table: np.ndarray,
) -> float:
    """Split each worker's right answers into known and guessed; the rest is then conjugate."""
    n_workers, n_classes, _ = counts.shape
    guessed = np.empty(n_classes)
    log_prior = 0.0
    for j in range(n_workers):
        competence = parameters.competence[j]
        habit = parameters.habit[j]
        n_known = 0.0
        for given in range(n_classes):
            hits = counts[j, given, given]
            share = competence / (competence + (1 - competence) * habit[given])
            known = hits * share if rng is None else rng.binomial(int(hits), share)
            guessed[given] = max(counts[j, given].sum() - known, 0.0)
            n_known += known

        a, b = prior.competence[j, 0], prior.competence[j, 1]
        parameters.competence[j] = competence = beta(rng, a + n_known, b + guessed.sum())
        log_prior += dirichlet(rng, prior.habit[j], guessed, habit)
        if rng is None:
            log_prior += a * np.log(competence) + b * np.log1p(-competence)
        for given in range(n_classes):
            table[j, given] = (1 - competence) * habit[given]
            table[j, given, given] += competence
    return log_prior


def confusion(draws: Draws) -> np.ndarray:
    return _confusion(draws["competence"], draws["habit"], draws["habit"].shape[-1])


WORKER_MODEL = WorkerModel(
    name="mace",
    factory=mace,
    start=start,
    update=update,
    n_parameters=lambda n_classes: n_classes,
    emission=ByWorker(("competence", "habit"), confusion),
    columns=lambda means: {"competence": means["competence"]},
)
