"""EM for the forecast's two components, with one pass over the shards per iteration for both.

The start, the steps and the stopping rules are those of `calibration.components`. So the result is
the one that memory would give, and does not depend on which items are in the sample.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
from dask.delayed import Delayed

from crowd_models._util.progress import report_progress
from crowd_models.calibration.components import (
    MOST_ITERATIONS,
    STURDY_ITERATIONS,
    TOLERANCE,
    Component,
    as_component,
    cautious_guess,
    statistics_of,
    sturdy_step,
    tolerance,
)
from crowd_models.data.annotations import Annotations
from crowd_models.inference.em import Estimate, Solution, Statistics, e_step, m_step
from crowd_models.kernels.marginal import ONE_ROW
from crowd_models.models.class_prior import ClassPrior
from crowd_models.models.worker_model import Specification
from crowd_models.partitioned.shards import Shard, summed
from crowd_models.partitioned.tree import total


def fit_components(
    pooled: Specification, heard: list[Delayed], which: Iterable[str] = ("model", "sturdy")
) -> tuple[Solution, Component, Statistics]:
    """Pooled Worker's solution; and the sturdy component, with its last statistics."""
    start, n_votes = summed(partial(_first_statistics, pooled.class_prior), heard)
    fields = pooled.worker_model.start(pooled.prior, start.counts, None)
    parameters = type(fields)(*(np.array(field, float, order="C") for field in fields))
    n_workers, n_classes, _ = start.counts.shape
    least_gain = tolerance(n_workers, n_classes, n_votes) * max(n_votes, 1)

    statistics, running = {"model": start, "sturdy": start}, set(which)
    sturdy = sturdy_step(pooled.class_prior, start)
    objective: list[float] = []
    converged, iteration = False, 0
    while running:
        estimates, before, iteration = {}, statistics["sturdy"].log_likelihood, iteration + 1
        report_progress(f"Fitting by EM, iteration {iteration}")
        if "model" in running:
            estimates["model"] = estimate = m_step(pooled, parameters, statistics["model"], None)
            parameters = estimate.parameters
        if "sturdy" in running:
            estimates["sturdy"] = sturdy = sturdy_step(pooled.class_prior, statistics["sturdy"])
        statistics |= zip(estimates, e_steps(list(estimates.values()), heard), strict=True)

        if "model" in running:
            objective.append(statistics["model"].log_likelihood + estimate.log_prior)
            converged = iteration > 1 and abs(objective[-1] - objective[-2]) < least_gain
        if converged or iteration >= MOST_ITERATIONS:
            running.discard("model")
        gain = abs(statistics["sturdy"].log_likelihood - before)
        if gain <= TOLERANCE * n_votes or iteration >= STURDY_ITERATIONS:
            running.discard("sturdy")
    solution = Solution(estimate, statistics["model"], objective, converged)
    return solution, as_component(sturdy), statistics["sturdy"]


def e_steps(estimates: list[Estimate], heard: list[Delayed]) -> list[Statistics]:
    """One iteration's traffic: the tables go out, and the statistics come back."""
    tables = [estimate._replace(parameters=None) for estimate in estimates]
    return [Statistics(*fields) for fields in total(partial(_e_steps, tables), heard)]


def _e_steps(estimates: list[Estimate], shard: Shard) -> tuple[tuple, ...]:
    """As tuples, whose size in memory Dask can see."""
    votes = shard.votes.offsets, shard.votes.rows, shard.votes.known(), ONE_ROW
    return tuple(tuple(vars(e_step(estimate, votes)).values()) for estimate in estimates)


def _first_statistics(class_prior: ClassPrior, data: Annotations) -> tuple[Statistics, int]:
    return statistics_of(class_prior, data, cautious_guess(data)), data.n_votes
