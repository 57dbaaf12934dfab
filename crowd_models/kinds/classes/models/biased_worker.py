"""Biased Worker: a confusion matrix per worker (Dawid and Skene 1979; Kim and Ghahramani 2012)."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crowd_models._util.arguments import ById, TableLike, numbers, positive
from crowd_models._util.arrays import mean_shares
from crowd_models._util.errors import InputError, named
from crowd_models.data.item_tables import Groups
from crowd_models.kernels.compilation import Kernel, inlined
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.data import CONFUSION_DIMS, Annotations, VotesLike, described_votes
from crowd_models.kinds.classes.emissions import as_table, refuse_if_too_large
from crowd_models.kinds.classes.kernels.conditionals import Rng, dirichlet, reflect_dirichlet
from crowd_models.kinds.classes.specification import (
    Specification,
    WorkerModel,
    WorkerPrior,
    read_class_prior,
    specified,
    with_shared_docs,
    worker_prior,
)
from crowd_models.kinds.classes.tallies import by_item, with_known, worker_rows

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

CONFUSION_PRIOR = (5, 1)


@with_shared_docs
def biased_worker(
    data: VotesLike,
    *,
    confusion_prior: ById = CONFUSION_PRIOR,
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
        array with one matrix per worker, or a mapping from some workers to a pair or matrix. A 0
        off the diagonal rules that mistake out, so ``[[1, 0], [1, 5]]`` has a specificity of 1.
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

    from crowd_models.kinds.classes.likelihood import attach_votes, model_coordinates

    data = described_votes(data, groups, item_prior, features)
    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    prior = read_confusion_prior(data, confusion_prior)

    with pm.Model(coords=model_coordinates(data)) as model:
        confusion = add_confusion(prior)
        attach_votes(data, class_prior.variables(), confusion)

    settings = {"confusion_prior": prior.setting}
    newcomer = newcomer_under(prior)
    specification = Specification(class_prior, WORKER_MODEL, Prior.of(prior), settings, newcomer)
    return specified(model, specification)


def read_confusion_prior(data: Annotations, value: ById) -> WorkerPrior:
    n_classes = len(data.classes)
    refuse_if_too_large(len(data.workers), n_classes)
    shape = (n_classes, n_classes)

    def as_matrix(name: str, value: ById) -> np.ndarray:
        array = numbers(name, value)
        array = np.where(np.eye(n_classes), *array) if array.shape == (2,) else array
        can_be_zero = ~np.eye(n_classes, dtype=bool) if array.shape[-2:] == shape else False
        positive(name, array + (can_be_zero & (array == 0)))
        return array

    prior = worker_prior(
        "confusion_prior", value, CONFUSION_PRIOR, data.workers, shape, read=as_matrix
    )
    if not prior.each.all():
        _refuse_impossible_votes(data, prior.each == 0)
    return prior


def _refuse_impossible_votes(data: Annotations, ruled_out: np.ndarray) -> None:
    against = by_item(data.codes, worker_rows(data), as_table(ruled_out[None])[0])
    possible = (against == 0) * with_known(np.ones_like(against), data.codes.gold)
    if len(items := data.items[~possible.any(axis=1)]):
        raise InputError(
            f"A 0 in confusion_prior says that a mistake never happens, but the votes or gold on "
            f"{named('item', items)} need one. Use a small number in its place."
        )


def add_confusion(prior: WorkerPrior) -> TensorVariable:
    """To the model in context."""
    from crowd_models.kinds.classes import distributions

    n_classes = prior.values.shape[-1]
    if prior.values.all():
        rows, odds = distributions.DirichletRows, distributions.MistakeOdds(n_classes)
    else:
        rows, odds = distributions.PartialRows, distributions.PossibleMistakeOdds(n_classes)
    return rows("confusion", prior.values, dims=CONFUSION_DIMS, default_transform=odds)


def newcomer_under(prior: WorkerPrior) -> np.ndarray:
    return mean_shares(prior.values).reshape(-1, *prior.values.shape[-2:]).mean(axis=0)


class Prior(NamedTuple):
    confusion: np.ndarray
    has_zeros: np.ndarray
    """By worker and true class."""
    possible: np.ndarray

    @classmethod
    def of(cls, prior: WorkerPrior) -> Prior:
        return cls(prior.each, ~prior.each.all(axis=-1), prior.each > 0)


class Parameters(NamedTuple):
    confusion: np.ndarray


def start(prior: Prior, counts: np.ndarray, design: None) -> Parameters:
    return Parameters(mean_shares(prior.confusion + counts.mT * prior.possible))


@inlined
def _keep_only(possible: np.ndarray, row: np.ndarray) -> None:
    total = 0.0
    for given in range(len(row)):
        total += row[given] * possible[given]
    for given in range(len(row)):
        row[given] *= possible[given] / total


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
            if prior.has_zeros[j, true]:
                _keep_only(prior.possible[j, true], row)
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
    name="biased_worker",
    factory=biased_worker,
    start=start,
    update=update,
    overrelax=overrelax,
    flatten=lambda prior: prior._replace(confusion=0 * prior.confusion),
)
