"""Biased Worker: a confusion matrix per worker (Dawid and Skene 1979; Kim and Ghahramani 2012)."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crowd_models._util.arguments import ById, TableLike, positive
from crowd_models._util.arrays import mean_shares
from crowd_models.data.item_tables import Groups
from crowd_models.kernels.compilation import Kernel, inlined
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.data import CONFUSION_DIMS, VotesLike, described_votes
from crowd_models.kinds.classes.emissions import refuse_if_too_large
from crowd_models.kinds.classes.kernels.conditionals import Rng, dirichlet, reflect_dirichlet
from crowd_models.kinds.classes.specification import (
    Specification,
    WorkerModel,
    read_class_prior,
    specified,
    with_shared_docs,
    worker_prior,
)

if TYPE_CHECKING:
    import pymc as pm

_CONFUSION_PRIOR = (5, 1)


@with_shared_docs
def biased_worker(
    data: VotesLike,
    *,
    confusion_prior: ById = _CONFUSION_PRIOR,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
) -> pm.Model:
    """Each worker has their own confusion matrix: a probability of each answer for each true class.

        confusion[j, k, :] ~ Dirichlet(confusion_prior[k, :])

    Parameters
    ----------
    $data
    confusion_prior
        A pair (on the diagonal, off it) or a K × K matrix, with the true class in its rows. Or an
        array with one matrix per worker, or a mapping from some workers to a pair or matrix.
    $prevalence
    $prevalence_prior
    $item_tables

    Returns
    -------
    pymc.Model
        For `sample`, `fit_em` or `pm.sample`. Its variables are ``prevalence`` and
        ``confusion``.

    Examples
    --------
    >>> model = cm.biased_worker(votes, confusion_prior=(8, 2), prevalence="uniform")
    >>> cm.confusion(cm.fit_em(model)).dims
    ('worker', 'true_class', 'given_class')
    """
    import pymc as pm

    from crowd_models.kinds.classes.distributions import DirichletRows, MistakeOdds
    from crowd_models.kinds.classes.likelihood import attach_votes, model_coordinates

    data = described_votes(data, groups, item_prior, features)
    n_classes = len(data.classes)
    refuse_if_too_large(len(data.workers), n_classes)

    def as_matrix(name: str, value: ById) -> np.ndarray:
        array = positive(name, value)
        return np.where(np.eye(n_classes), *array) if array.shape == (2,) else array

    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    shape = (n_classes, n_classes)
    prior = worker_prior(
        "confusion_prior", confusion_prior, _CONFUSION_PRIOR, data.workers, shape, read=as_matrix
    )

    with pm.Model(coords=model_coordinates(data)) as model:
        confusion = DirichletRows(
            "confusion", prior.values, dims=CONFUSION_DIMS, default_transform=MistakeOdds(n_classes)
        )
        attach_votes(data, class_prior.variables(), confusion)

    newcomer = mean_shares(prior.values).reshape(-1, *shape).mean(axis=0)
    settings = {"confusion_prior": prior.setting}
    specification = Specification(class_prior, WORKER_MODEL, Prior(prior.each), settings, newcomer)
    return specified(model, specification)


class Prior(NamedTuple):
    confusion: np.ndarray


class Parameters(NamedTuple):
    confusion: np.ndarray


def start(prior: Prior, counts: np.ndarray, design: None) -> Parameters:
    return Parameters(mean_shares(prior.confusion + counts.mT))


@inlined
def _move_rows(
    move: Kernel,
    rng: Rng,
    confusion: np.ndarray,
    prior: Prior,
    counts: np.ndarray,
    table: np.ndarray,
) -> float:
    n_workers, n_classes, _ = counts.shape
    log_prior = 0.0
    for j in range(n_workers):
        for true in range(n_classes):
            row = confusion[j, true]
            log_prior += move(rng, prior.confusion[j, true], counts[j, :, true], row)
            for given in range(n_classes):
                table[j, given, true] = row[given]
    return log_prior


@inlined
def update(
    rng: Rng,
    parameters: Parameters,
    prior: Prior,
    counts: np.ndarray,
    design: None,
    table: np.ndarray,
) -> float:
    return _move_rows(dirichlet, rng, parameters.confusion, prior, counts, table)


@inlined
def overrelax(
    rng: Rng,
    parameters: Parameters,
    prior: Prior,
    counts: np.ndarray,
    design: None,
    table: np.ndarray,
) -> float:
    return _move_rows(reflect_dirichlet, rng, parameters.confusion, prior, counts, table)


WORKER_MODEL = WorkerModel(
    name="biased_worker", factory=biased_worker, start=start, update=update, overrelax=overrelax
)
