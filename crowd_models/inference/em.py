"""Point estimates by expectation-maximisation (Dawid and Skene 1979).

Both steps are pure functions. The E-step sees one shard of the items, and the statistics of shards
add up, so the shards can be anywhere.
"""

from __future__ import annotations

import math
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from crowd_models._util.arguments import integer
from crowd_models._util.errors import InputError
from crowd_models._util.progress import report_progress, showing_progress
from crowd_models._util.threads import in_threads
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import first_guess
from crowd_models.fit.layout import assemble, posterior_of
from crowd_models.inference.start import starting_state, warn_if_workers_never_meet
from crowd_models.kernels.marginal import KernelVotes, expected_counts
from crowd_models.kernels.sweeps import maximiser
from crowd_models.models.emissions import Design
from crowd_models.models.item_priors import ClassEstimate, Terms
from crowd_models.models.labelling import unchanged
from crowd_models.models.worker_model import Specification

if TYPE_CHECKING:
    import pymc as pm

_VOTES_PER_SHARD = 200_000
_MOST_SHARDS = 8


class Estimate(NamedTuple):
    """A model's parameters, the table of vote probabilities they imply, and their log prior."""

    classes: ClassEstimate
    parameters: Any
    table: np.ndarray
    log_prior: float

    @property
    def prevalence(self) -> np.ndarray:
        return self.classes.prevalence

    def as_draws(self) -> dict[str, np.ndarray]:
        """One chain of one draw."""
        values = {**self.classes.terms, **self.parameters._asdict()}
        return {name: value[None, None] for name, value in values.items()}


@dataclass(frozen=True)
class Statistics:
    """The expected items and votes of each true class: all that an M-step needs of the votes."""

    log_likelihood: float
    class_sizes: np.ndarray
    counts: np.ndarray

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(
            self.log_likelihood + other.log_likelihood,
            self.class_sizes + other.class_sizes,
            self.counts + other.counts,
        )


class Solution(NamedTuple):
    estimate: Estimate
    statistics: Statistics
    objective: list[float]
    converged: bool

    def sample_stats(self) -> xr.Dataset:
        return xr.Dataset({"objective": ("iteration", self.objective)})


def fit_em(
    model: pm.Model,
    *,
    max_iter: int = 1000,
    tol: float = 1e-9,
    prior: bool = True,
    progressbar: bool = True,
) -> xr.DataTree:
    """Fit a built-in model by EM, starting from the majority vote.

    Parameters
    ----------
    model
        A model from one of the factories, unchanged.
    max_iter
        The most iterations. ``attrs["converged"]`` is 0 if the run ends here.
    tol
        Stop when an iteration gains less than this per vote. 0 runs all ``max_iter``.
    prior
        Find the posterior mode on the log-odds scale, where no probability is 0 or 1. False gives
        plain maximum likelihood.
    progressbar
        Show one on standard error if the work takes more than two seconds.

    Returns
    -------
    xarray.DataTree
        Laid out like the result of `sample`, with one chain of one draw.
        ``sample_stats["objective"]`` holds the objective after each iteration: the log-likelihood,
        plus the log prior up to a constant.

    Examples
    --------
    >>> fit = cm.fit_em(cm.biased_worker(votes))
    >>> fit.posterior["confusion"].shape
    (1, 1, 5, 2, 2)
    """
    data, specification = unchanged(model, "fit_em")
    integer("max_iter", max_iter, 1)
    if not tol >= 0:
        raise InputError(f"tol must be 0 or more, not {tol!r}.")
    warn_if_workers_never_meet(data)
    with showing_progress(progressbar):
        solution = run_em(specification, data, max_iter=max_iter, tol=tol, prior=prior)
    draws = {name: value for name, value in solution.estimate.as_draws().items() if name in model}
    options = {"converged": int(solution.converged), "prior": int(prior)}
    return assemble(
        model, data, posterior_of(model, draws), solution.sample_stats(), method="em", **options
    )


def run_em(
    specification: Specification,
    data: Annotations,
    *,
    max_iter: int,
    tol: float,
    prior: bool = True,
    guess: np.ndarray | None = None,
) -> Solution:
    """`fit_em` without PyMC, from a ``guess`` at the classes: by default, the vote shares."""
    emission = specification.worker_model.emission
    terms, start = starting_state(
        data, specification, first_guess(data) if guess is None else guess
    )
    parameters, statistics = start.parameters, Statistics(np.nan, start.class_sizes, start.counts)
    specification = specification if prior else specification.flattened()
    design, parts = (
        emission.design(data),
        shards(
            emission.votes(data, specification.class_prior.row), math.prod(start.counts.shape[:2])
        ),
    )

    objective: list[float] = []
    converged = False
    while len(objective) < max_iter and not converged:
        estimate = m_step(specification, parameters, statistics, design, terms)
        terms, parameters = estimate.classes.terms, estimate.parameters
        statistics = e_step_in_threads(estimate, parts)
        objective.append(statistics.log_likelihood + (estimate.log_prior if prior else 0))
        gain = objective[-1] - objective[-2] if len(objective) > 1 else np.inf
        converged = abs(gain) < tol * max(data.n_votes, 1)
        report_progress("Fitting by EM", _share_done(objective, tol * data.n_votes, max_iter))
    return Solution(estimate, statistics, objective, converged)


def _share_done(objective: list[float], least_gain: float, max_iter: int) -> float:
    """EM's gains shrink geometrically, so their log shows how far along it is."""
    if len(objective) < 3 or not least_gain:
        return len(objective) / max_iter
    first, last = np.abs(np.diff(objective))[[0, -1]].clip(least_gain) / least_gain
    return max(1 - np.log(last) / max(np.log(first), 1), len(objective) / max_iter)


def e_step(estimate: Estimate, shard: KernelVotes) -> Statistics:
    n_classes = len(estimate.prevalence)
    sizes, counts = np.zeros(estimate.classes.table.shape), np.zeros(estimate.table.shape)
    table, flat = estimate.table.reshape(-1, n_classes), counts.reshape(-1, n_classes)
    return Statistics(
        expected_counts(estimate.classes.table, table, shard, None, sizes, flat), sizes, counts
    )


def e_step_in_threads(estimate: Estimate, parts: list[KernelVotes]) -> Statistics:
    first, *rest = in_threads(partial(e_step, estimate), parts)
    return sum(rest, first)


def m_step(
    specification: Specification,
    parameters: Any,
    statistics: Statistics,
    design: Design | None,
    terms: Terms | None = None,
) -> Estimate:
    """Better parameters. Where the best have no closed form, the step starts at ``parameters``
    and the class prior's ``terms``."""
    parameters, table = deepcopy(parameters), np.empty(statistics.counts.shape)
    maximise = specification.worker_model.maximise or maximiser(specification.worker_model.update)
    of_workers = maximise(parameters, specification.prior, statistics.counts, design, table)
    classes = specification.class_prior.m_step(statistics.class_sizes, terms)
    return Estimate(classes, parameters, table, of_workers + classes.log_prior)


def shards(votes: KernelVotes, n_rows: int) -> list[KernelVotes]:
    """Runs of items. They depend on the data alone, so sums are the same on any number of cores."""
    offsets, rows, gold, prior_row = votes
    # Each shard has counts of its own, which must be small beside its votes.
    n = int(np.clip(len(rows) // max(_VOTES_PER_SHARD, 4 * n_rows), 1, _MOST_SHARDS))
    bounds = pairwise(len(gold) * part // n for part in range(n + 1))
    return [(offsets[a : b + 1], rows, gold[a:b], prior_row[a:b]) for a, b in bounds]
