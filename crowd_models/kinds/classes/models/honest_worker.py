"""Honest Worker: a capacity per worker (Winn and Bishop, Model-Based Machine Learning, ch. 7)."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crowd_models._util.arguments import ById, TableLike
from crowd_models._util.arrays import mean_shares
from crowd_models.core.fit import Draws
from crowd_models.data.item_tables import Groups
from crowd_models.kernels.compilation import inlined
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.data import VotesLike, described_votes
from crowd_models.kinds.classes.emissions import ByWorker, Factored, one_coin, refuse_if_too_large
from crowd_models.kinds.classes.kernels.conditionals import (
    Rng,
    beta,
    fill_one_coin,
    hits_and_misses,
)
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

_CAPACITY_PRIOR = (2, 1)


@with_shared_docs
def honest_worker(
    data: VotesLike,
    *,
    capacity_prior: ById = _CAPACITY_PRIOR,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
) -> pm.Model:
    """Each worker is right with their own probability, and otherwise picks a wrong class at random.

        capacity[j] ~ Beta(a, b)
        C_j[k, l] = capacity[j] if l = k, else (1 - capacity[j]) / (K - 1)

    C_j[k, l] is the probability that worker j gives class l to an item of class k, of K classes.

    Parameters
    ----------
    $data
    capacity_prior
        ``(a, b)`` for all workers, an array with one pair per worker, or a mapping from some
        workers to their pair, such as ``{"ann": (9, 1)}``.
    $prevalence
    $prevalence_prior
    $item_tables

    Returns
    -------
    pymc.Model
        For `sample`, `fit_em` or `pm.sample`. Its variables are ``prevalence`` and ``capacity``.

    Examples
    --------
    >>> model = cm.honest_worker(votes, capacity_prior={0: (9, 1)})
    >>> list(cm.workers(cm.fit_em(model))["capacity"] > 0.7)
    [True, True, True, True, True]
    """
    import pymc as pm

    from crowd_models.kinds.classes.likelihood import attach_votes, model_coordinates

    data = described_votes(data, groups, item_prior, features)
    n_classes = len(data.classes)
    refuse_if_too_large(len(data.workers), n_classes)
    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    prior = worker_prior("capacity_prior", capacity_prior, _CAPACITY_PRIOR, data.workers, (2,))

    with pm.Model(coords=model_coordinates(data)) as model:
        capacity = pm.Beta("capacity", *prior.values.T, dims="worker")
        attach_votes(data, class_prior.variables(), one_coin(capacity, n_classes))

    newcomer = one_coin(mean_shares(prior.each)[:, 0], n_classes).mean(axis=0)
    settings = {"capacity_prior": prior.setting}
    specification = Specification(class_prior, WORKER_MODEL, Prior(prior.each), settings, newcomer)
    return specified(model, specification)


class Prior(NamedTuple):
    capacity: np.ndarray


class Parameters(NamedTuple):
    capacity: np.ndarray


def start(prior: Prior, counts: np.ndarray, design: None) -> Parameters:
    hits = np.einsum("jkk->j", counts)
    votes = counts.sum(axis=(1, 2))
    return Parameters((hits + prior.capacity[:, 0]) / (votes + prior.capacity.sum(axis=1)))


@inlined
def update(
    rng: Rng,
    parameters: Parameters,
    prior: Prior,
    counts: np.ndarray,
    design: None,
    table: np.ndarray,
) -> float:
    log_prior = 0.0
    for j in range(len(counts)):
        a, b = prior.capacity[j, 0], prior.capacity[j, 1]
        hits, misses = hits_and_misses(counts[j])
        parameters.capacity[j] = capacity = beta(rng, a + hits, b + misses)
        fill_one_coin(capacity, table[j])
        if rng is None:
            log_prior += a * np.log(capacity) + b * np.log1p(-capacity)
    return log_prior


def confusion(draws: Draws) -> np.ndarray:
    return one_coin(draws["capacity"], draws["prevalence"].shape[-1])


def factored(values: Draws) -> Factored:
    capacity = values["capacity"]
    n_classes = len(values["prevalence"])
    right = np.outer(capacity, np.ones(n_classes))
    error = (1 - capacity) / capacity / (n_classes - 1)
    return Factored(right, np.ones((n_classes, n_classes)), np.ones(right.shape), error)


WORKER_MODEL = WorkerModel(
    name="honest_worker",
    factory=honest_worker,
    start=start,
    update=update,
    n_parameters=lambda n_classes: 1,
    emission=ByWorker(("capacity",), confusion, factored),
    columns=lambda means: {"capacity": means["capacity"]},
)
