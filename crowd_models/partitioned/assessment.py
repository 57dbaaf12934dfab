"""`calibration.assessment` for shards."""

from functools import partial

import dask
import numpy as np
from dask.delayed import Delayed

from crowd_models._util.budget import Budget
from crowd_models.calibration.assessment import Assessment, heard_and_judged
from crowd_models.calibration.components import Component
from crowd_models.calibration.copies import Copies
from crowd_models.calibration.correlation import residual_correlation
from crowd_models.data.annotations import Annotations
from crowd_models.inference.em import Statistics, m_step
from crowd_models.models.worker_model import Specification
from crowd_models.partitioned.em import finish_sturdy, fit_components, statistics_of
from crowd_models.partitioned.screening import (
    Habits,
    chosen_items,
    one_sided_evidence,
    screen,
    screen_sample,
)
from crowd_models.partitioned.shards import Shard, blocks, pack, summed, unpack
from crowd_models.partitioned.tree import mapped, total


def assess_shards(
    shards: list[Delayed], sample: Annotations, habits: Habits, pooled: Specification
) -> Assessment:
    """Copies and the correlation are those of ``sample``, as is ``screening.heard``. All else is
    of all the votes."""
    one_sided = habits.one_sided()
    screening = screen_sample(sample, one_sided)
    copies, heard = screening.copies, shards
    if one_sided.any() or copies or habits.pairs.any():
        heard = list(dask.persist(*mapped(partial(_heard, one_sided, copies), shards)))

    solution, sturdy, of_sturdy = fit_components(pooled, heard)
    estimate = solution.estimate
    model = Component(estimate.prevalence, estimate.parameters.confusion)
    if copies:  # who were heard once per item, and are judged on all their votes
        judge = partial(_judged, (model, sturdy), one_sided, screening.weights, copies)
        of_model, of_sturdy = summed(judge, shards)
        estimate = m_step(pooled, estimate.parameters, of_model, None)
        model = Component(estimate.prevalence, estimate.parameters.confusion)
    sturdy = finish_sturdy(pooled.class_prior, of_sturdy)

    evidence = np.zeros((0, *model.confusion.shape[1:]))
    if one_sided.any():
        chosen = summed(partial(_chosen, sturdy, one_sided, copies), shards)
        evidence, shares = one_sided_evidence(chosen, habits.answers[one_sided])
        if habits.are_mostly(one_sided) and not pooled.class_prior.is_fixed:
            model, sturdy = (each._replace(prevalence=shares) for each in (model, sturdy))
    n_votes, n_items = total(_size, heard)
    return Assessment(
        screening,
        model,
        sturdy,
        residual_correlation(sample.select(votes=screening.heard), model, Budget()),
        max(n_votes / max(n_items, 1), 1),
        evidence,
        habits.repeat_overlap(model),
        solution,
    )


def _heard(one_sided: np.ndarray, copies: list[Copies], shard: Shard) -> Shard:
    heard = np.concatenate([screen(block, one_sided, copies).heard for block in blocks(shard)])
    return shard._replace(votes=pack(unpack(shard).select(votes=heard)))


def _size(shard: Shard) -> tuple[int, int]:
    return len(shard.votes.rows), int(np.count_nonzero(np.diff(shard.votes.offsets)))


def _judged(
    fitted: tuple[Component, ...],
    one_sided: np.ndarray,
    weights: np.ndarray,
    copies: list[Copies],
    data: Annotations,
) -> tuple[Statistics, ...]:
    heard, judged = heard_and_judged(
        data, screen(data, one_sided, copies)._replace(weights=weights)
    )
    return tuple(statistics_of(judged, each.classes(heard)) for each in fitted)


def _chosen(
    sturdy: Component, one_sided: np.ndarray, copies: list[Copies], data: Annotations
) -> np.ndarray:
    heard = data.select(votes=screen(data, one_sided, copies).heard)
    return chosen_items(one_sided, data, sturdy.classes(heard) * (heard.codes.sizes > 0)[:, None])
