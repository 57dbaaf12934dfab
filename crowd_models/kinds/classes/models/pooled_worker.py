"""Pooled Worker: confusion matrices that borrow strength from one another."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from crowd_models._util.arguments import ById, TableLike, positive
from crowd_models._util.arrays import mean_shares
from crowd_models.data.item_tables import Groups
from crowd_models.kernels.compilation import jitable
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import CONFUSION_DIMS, VotesLike, described_votes
from crowd_models.kinds.classes.kernels.pooling import (
    UNSKILLED,
    Parameters,
    Prior,
    maximise,
    update_pooling,
    update_rows,
    update_targets,
)
from crowd_models.kinds.classes.specification import (
    Specification,
    WorkerModel,
    read_class_prior,
    specified,
    with_shared_docs,
)

if TYPE_CHECKING:
    import pymc as pm

_CROWD_SKILL_PRIOR = (2, 2)


@with_shared_docs
def pooled_worker(
    data: VotesLike,
    *,
    crowd_skill_prior: ById = _CROWD_SKILL_PRIOR,
    pooling_prior: ById | None = None,
    habit_prior: ById | None = None,
    mistakes_prior: ById | None = None,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
) -> pm.Model:
    """Confusion matrices shrunk towards a simple model of each worker, by a learned amount.

    In the simple model a worker knows the answer, or else makes the crowd's usual mistakes, or
    else answers from habit. It counts as ``pooling`` votes in each row of the worker's matrix:

        guess_j[k, l] = conformity[j] · mistakes[k, l] + (1 - conformity[j]) · habit[j, l]
        target_j[k, l] = skill[j] · [l = k] + (1 - skill[j]) · guess_j[k, l]
        confusion[j, k, :] ~ Dirichlet(pooling · target_j[k, :] + 1 / 2K)

    ``skill[j]`` ~ Beta(a, 2), with a learned mean ``crowd_skill``, and ``conformity[j]`` is flat.
    A worker with few votes stays near the simple model; one with many gets a matrix of their own.

    `fit_em` integrates the rows out variationally, so its objective is a lower bound, and it takes
    ``crowd_skill`` from the majority vote. With ``prior=False`` nothing is pooled: it estimates
    only ``confusion`` and ``prevalence``, ``pooling`` is 0, and the other variables are NaN.

    Parameters
    ----------
    $data
    crowd_skill_prior
        ``(a, b)`` of a Beta.
    pooling_prior
        The median of a log-normal, in votes per row, and the standard deviation of its log. By
        default K² and 0.5, which holds ``pooling`` within about a factor of 2.7 of K².
    habit_prior, mistakes_prior
        Dirichlet concentrations: one number, or one per class. By default 1 / K for habits, and
        200 / K³, but at least 1, for mistakes.
    $prevalence
    $prevalence_prior
    $item_tables

    Returns
    -------
    pymc.Model
        For `sample`, `fit_em` or `pm.sample`. Its variables are ``prevalence``, ``confusion`` and
        those above.

    Examples
    --------
    >>> point = cm.fit_em(cm.pooled_worker(votes))
    >>> cm.evaluate(point, truth).accuracy > 0.9
    True
    """
    import pymc as pm

    from crowd_models.kinds.classes.distributions import MistakeOdds
    from crowd_models.kinds.classes.likelihood import attach_votes, model_coordinates

    data = described_votes(data, groups, item_prior, features)
    n_classes = len(data.classes)
    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    if habit_prior is None:
        habit_prior = 1 / n_classes
    if pooling_prior is None:
        pooling_prior = n_classes**2, CONSTANTS.pooling_sd
    if mistakes_prior is None:
        # With few classes, skill and habit can mimic a shared mistake: a weak prior leaves a ridge.
        mistakes_prior = max(CONSTANTS.pooled_mistakes / n_classes**3, 1)
    given = {
        "crowd_skill_prior": positive("crowd_skill_prior", crowd_skill_prior, (2,)),
        "pooling_prior": positive("pooling_prior", pooling_prior, (2,)),
        "habit_prior": positive("habit_prior", habit_prior, (n_classes,)),
        "mistakes_prior": positive("mistakes_prior", mistakes_prior, (n_classes,)),
    }
    skills, (median, spread), habits, errors = given.values()
    floor = np.full(n_classes, CONSTANTS.dirichlet_floor / n_classes)
    prior = Prior(skills, np.array([np.log(median), spread]), habits, errors, floor)

    with pm.Model(coords=model_coordinates(data)) as model:
        crowd_skill = pm.Beta("crowd_skill", *prior.crowd_skill)
        odds = crowd_skill / (1 - crowd_skill)
        skill = pm.Beta("skill", UNSKILLED * odds, UNSKILLED, dims="worker")[:, None, None]
        conformity = pm.Beta("conformity", 1, 1, dims="worker")[:, None, None]
        habit = pm.Dirichlet("habit", prior.habit, dims=("worker", "given_class"))[:, None]
        mistakes = pm.Dirichlet("mistakes", prior.mistakes, dims=CONFUSION_DIMS[1:])
        guess = conformity * mistakes + (1 - conformity) * habit
        target = skill * np.eye(n_classes) + (1 - skill) * guess
        concentration = pm.LogNormal("pooling", *prior.pooling) * target + prior.floor
        confusion = pm.Dirichlet(
            "confusion",
            concentration,
            dims=CONFUSION_DIMS,
            default_transform=MistakeOdds(n_classes),
        )
        attach_votes(data, class_prior.variables(), confusion)

    settings = {name: value.tolist() for name, value in given.items()}
    return specified(model, Specification(class_prior, WORKER_MODEL, prior, settings))


def start(prior: Prior, counts: np.ndarray, design: None) -> Parameters:
    n_classes = counts.shape[1]
    votes = counts.sum(axis=(1, 2))
    hits = np.einsum("jkk->j", counts)
    known = np.maximum(hits - (votes - hits) / (n_classes - 1), 0)
    skill = (known + 1) / (votes + 2)
    return Parameters(
        confusion=mean_shares(counts.mT + np.eye(n_classes) + 1 / n_classes),
        skill=skill,
        conformity=np.full(len(counts), 0.5),
        habit=mean_shares(counts.sum(axis=2) + 1),
        mistakes=np.full((n_classes, n_classes), 1 / n_classes),
        crowd_skill=skill.mean(keepdims=True),
        pooling=np.exp(prior.pooling[:1]),
    )


@jitable
def update(
    rng: np.random.Generator,
    p: Parameters,
    prior: Prior,
    counts: np.ndarray,
    design: None,
    table: np.ndarray,
) -> None:
    update_targets(rng, p, prior, counts)
    if rng.random() < 0.5:  # it costs as much as all the rest
        update_pooling(rng, p, prior, counts)
    update_rows(rng, p, prior, counts, table)


WORKER_MODEL = WorkerModel(
    name="pooled_worker", factory=pooled_worker, start=start, update=update, maximise=maximise
)
