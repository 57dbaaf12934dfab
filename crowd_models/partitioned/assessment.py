"""`calibration.assessment` for shards."""

from functools import partial

import dask
import numpy as np
from dask.delayed import Delayed

from crowd_models._util.budget import Budget
from crowd_models.calibration.assessment import (
    Assessment,
    chosen_by,
    heard_and_judged,
    with_one_sided,
)
from crowd_models.calibration.components import Component, anchored, finish_sturdy, statistics_of
from crowd_models.calibration.correlation import residual_correlation
from crowd_models.calibration.screening import Screening, applied_to, habits_of, screen_votes
from crowd_models.data.annotations import Annotations
from crowd_models.inference.em import Statistics, m_step
from crowd_models.models.class_prior import ClassPrior
from crowd_models.models.worker_model import Specification
from crowd_models.partitioned.em import fit_components
from crowd_models.partitioned.shards import Shard, blocks, pack, summed, unpack
from crowd_models.partitioned.tree import mapped, total


def assess_shards(shards: list[Delayed], sample: Annotations, pooled: Specification) -> Assessment:
    """Copies and the correlation are those of ``sample``, as is ``screening.heard``. All else is
    of all the votes."""
    habits = summed(habits_of, shards)
    n_voted = total(_size, shards)[1]
    screening = screen_votes(sample, habits.answers, n_voted)
    heard_sample, scale = (
        sample.select(votes=screening.heard),
        n_voted / max(int(np.count_nonzero(sample.codes.sizes)), 1),
    )
    pooled = pooled._replace(class_prior=anchored(pooled.class_prior, heard_sample, scale))
    of_workers, heard = for_tasks(screening), shards
    if screening.one_sided.any() or screening.copies or habits.pairs.any():
        heard = list(dask.persist(*mapped(partial(_heard, of_workers), shards)))

    solution, sturdy, of_sturdy = fit_components(pooled, heard)
    estimate = solution.estimate
    model = Component(estimate.prevalence, estimate.parameters.confusion)
    if screening.copies:  # who were heard once per item, and are judged on all their votes
        of_model, of_sturdy = summed(
            partial(_judged, pooled.class_prior, (model, sturdy), of_workers), shards
        )
        estimate = m_step(pooled, estimate.parameters, of_model, None)
        model = Component(estimate.prevalence, estimate.parameters.confusion)
    sturdy = finish_sturdy(pooled.class_prior, of_sturdy)

    n_votes, n_items = total(_size, heard)
    found = Assessment(
        screening,
        model,
        sturdy,
        residual_correlation(heard_sample, model, Budget()),
        max(n_votes / max(n_items, 1), 1),
        np.zeros((0, *model.confusion.shape[1:])),
        habits.repeat_overlap(model.consistency),
        solution,
    )
    if not screening.one_sided.any():
        return found
    chosen = summed(partial(_chosen, sturdy, of_workers), shards)
    return with_one_sided(found, chosen, habits, pooled.class_prior)


def for_tasks(screening: Screening) -> Screening:
    """Without the sample's votes, which need not travel."""
    return screening._replace(heard=screening.heard[:0])


def _heard(screening: Screening, shard: Shard) -> Shard:
    heard = np.concatenate([applied_to(screening, block).heard for block in blocks(shard)])
    return shard._replace(votes=pack(unpack(shard).select(votes=heard)))


def _size(shard: Shard) -> tuple[int, int]:
    return len(shard.votes.rows), int(np.count_nonzero(np.diff(shard.votes.offsets)))


def _judged(
    class_prior: ClassPrior, fitted: tuple[Component, ...], screening: Screening, data: Annotations
) -> tuple[Statistics, ...]:
    heard, judged = heard_and_judged(data, applied_to(screening, data))
    return tuple(statistics_of(class_prior, judged, each.classes(heard)) for each in fitted)


def _chosen(sturdy: Component, screening: Screening, data: Annotations) -> np.ndarray:
    return chosen_by(data, applied_to(screening, data), sturdy)
