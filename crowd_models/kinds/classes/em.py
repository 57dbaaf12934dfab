"""Point estimates by expectation-maximisation (Dawid and Skene 1979).

Both steps are pure functions. The E-step sees one shard of the items, and the statistics of shards
add up, so the shards can be anywhere.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from crowd_models._util.arguments import integer
from crowd_models._util.errors import InputError, warn
from crowd_models._util.work import in_threads, report_progress, showing_progress
from crowd_models.inference.labelling import assemble, posterior_of
from crowd_models.kernels.marginal import KernelVotes, expected_counts
from crowd_models.kinds.classes.class_prior import ClassEstimate, Terms
from crowd_models.kinds.classes.constants import BLOCK_CELLS
from crowd_models.kinds.classes.covariates import indicators
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.emissions import (
    Design,
    Factored,
    Margins,
    margins_of,
)
from crowd_models.kinds.classes.identification import facts_of
from crowd_models.kinds.classes.kernels.conditionals import maximiser
from crowd_models.kinds.classes.specification import Specification, has_updates, unchanged, votes_of
from crowd_models.kinds.classes.starting import majority_start, starting_state
from crowd_models.kinds.classes.tallies import by_item, first_guess, runs
from crowd_models.kinds.classes.weights import Voters, voters_of

if TYPE_CHECKING:
    import pymc as pm

_VOTES_PER_SHARD = 200_000
_MOST_SHARDS = 8
_STRICTER = 1e-3  # a step of L-BFGS can gain little though the summit is far


class Estimate(NamedTuple):
    """A model's parameters, the table of vote probabilities they imply, and their log prior."""

    classes: ClassEstimate
    parameters: Any
    table: np.ndarray | Factored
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
    counts: np.ndarray | Margins

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(
            self.log_likelihood + other.log_likelihood,
            self.class_sizes + other.class_sizes,
            add(self.counts, other.counts),
        )


class Solution(NamedTuple):
    estimate: Estimate
    statistics: Statistics
    objective: list[float]
    converged: bool

    def sample_stats(self) -> xr.Dataset:
        return xr.Dataset({"objective": ("iteration", self.objective)})


type EStep = Callable[[Estimate], Statistics]


def fit_em(
    model: pm.Model,
    *,
    max_iter: int = 1000,
    tol: float = 1e-9,
    prior: bool = True,
    progressbar: bool = True,
) -> xr.DataTree:
    """Find a model's mode or its maximum likelihood, starting from the majority vote.

    Built-in models are fitted by EM. `correlated_worker`, your own model and one that you have
    changed have no EM updates, and are maximised by L-BFGS. A spread that you gave a prior can
    shrink to nothing at such a joint mode, so `sample` a hierarchical model of your own.

    Parameters
    ----------
    model
        From one of the factories, or your own with `observe_votes`.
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
    data = votes_of(model)
    integer("max_iter", max_iter, 1)
    if not tol >= 0:
        raise InputError(f"tol must be 0 or more, not {tol!r}.")
    warn_if_workers_never_meet(data)
    if not has_updates(model):
        return _fit_by_gradient(model, max_iter, tol, prior)
    with showing_progress(progressbar):
        return fit_from(model, None, max_iter=max_iter, tol=tol, prior=prior)


def fit_from(
    model: pm.Model, guess: np.ndarray | None, *, max_iter: int, tol: float, prior: bool = True
) -> xr.DataTree:
    """`run_em` for a built-in model."""
    data, specification = unchanged(model, "fit_em")
    solution = run_em(specification, data, max_iter=max_iter, tol=tol, prior=prior, guess=guess)
    draws = {name: value for name, value in solution.estimate.as_draws().items() if name in model}
    options = {"converged": int(solution.converged), "prior": int(prior)}
    options |= facts_of(model, prior=prior)
    return assemble(model, posterior_of(model, draws), solution.sample_stats(), "em", options)


def _fit_by_gradient(model: pm.Model, max_iter: int, tol: float, prior: bool) -> xr.DataTree:
    from crowd_models.inference.optimising import climb, initial_point, values_at

    start = initial_point(model, majority_start(model))
    objective = model.logp() if prior else model.datalogp
    summit = climb(model, objective, start, max_iter=max_iter, tol=tol * _STRICTER)
    posterior = xr.Dataset()
    for name, value in values_at(model, summit.point).items():
        named = model.named_vars_to_dims.get(name) or [None] * value.ndim
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)]
        posterior[name] = ("chain", "draw", *dims), value[None, None]
    options = {"converged": int(summit.converged), "prior": int(prior), "by_gradient": 1}
    stats = xr.Dataset({"objective": ("iteration", summit.objective)})
    return assemble(model, posterior, stats, "em", options | facts_of(model, prior=prior))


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
    guess = first_guess(data) if guess is None else guess
    terms, start = starting_state(data, specification, guess)
    return iterate(
        specification if prior else specification.flattened(),
        start.parameters,
        terms,
        Statistics(np.nan, start.class_sizes, start.counts),
        e_step_of(specification, data),
        max_iter,
        tol * max(data.n_votes, 1),
        design=specification.worker_model.emission.design(data),
        prior=prior,
    )


def iterate(
    specification: Specification,
    parameters: NamedTuple,
    terms: Terms | None,
    statistics: Statistics,
    expect: EStep,
    max_iter: int,
    least_gain: float,
    *,
    design: Design | None = None,
    prior: bool = True,
) -> Solution:
    """The one loop of EM. Only ``expect`` sees the votes, so they can be anywhere."""
    objective: list[float] = []
    converged = False
    while len(objective) < max_iter and not converged:
        estimate = m_step(specification, parameters, statistics, design, terms)
        terms = estimate.classes.terms
        parameters = estimate.parameters
        statistics = expect(estimate)
        objective.append(statistics.log_likelihood + (estimate.log_prior if prior else 0))
        gain = objective[-1] - objective[-2] if len(objective) > 1 else np.inf
        converged = abs(gain) < least_gain
        report_progress("Fitting by EM", _share_done(objective, least_gain, max_iter))
    return Solution(estimate, statistics, objective, converged)


def _share_done(objective: list[float], least_gain: float, max_iter: int) -> float:
    """EM's gains shrink geometrically, so their log shows how far along it is."""
    if len(objective) < 3 or not least_gain:
        return len(objective) / max_iter
    first, last = np.abs(np.diff(objective))[[0, -1]].clip(least_gain) / least_gain
    return max(1 - np.log(last) / max(np.log(first), 1), len(objective) / max_iter)


def e_step_of(specification: Specification, data: Annotations) -> EStep:
    """The E-step for votes in memory, with a thread for each shard."""
    emission = specification.worker_model.emission
    row = specification.class_prior.row
    n_rows = math.prod(emission.shape(data)[:2])
    if specification.weights is None:
        return partial(_in_threads, e_step, shards(emission.votes(data, row), n_rows))
    voters = voters_of(data, specification.weights, row)
    parts = [voters._replace(votes=part) for part in shards(voters.votes, n_rows)]
    return partial(_in_threads, weighted_e_step, parts)


def _in_threads[T](
    step: Callable[[Estimate, T], Statistics], parts: list[T], estimate: Estimate
) -> Statistics:
    return reduce(add, in_threads(partial(step, estimate), parts))


def e_step(estimate: Estimate, shard: KernelVotes) -> Statistics:
    table = np.asarray(estimate.table)
    n_classes = len(estimate.prevalence)
    sizes = np.zeros(estimate.classes.table.shape)
    counts = np.zeros(table.shape)
    table = table.reshape(-1, n_classes)
    flat = counts.reshape(-1, n_classes)
    log_likelihood = expected_counts(estimate.classes.table, table, shard, None, sizes, flat)
    return Statistics(log_likelihood, sizes, counts)


def weighted_e_step(estimate: Estimate, voters: Voters) -> Statistics:
    if isinstance(estimate.table, Factored):
        n_blocks = 1 + len(voters.votes[2]) * len(estimate.prevalence) // BLOCK_CELLS
        blocks = (voters._replace(votes=part) for part in _split(voters.votes, n_blocks))
        return reduce(add, map(partial(_margins, estimate.classes.table, estimate.table), blocks))
    found = e_step(estimate._replace(table=voters.table(estimate.table)), voters.votes)
    return replace(found, counts=voters.by_worker(np.asarray(found.counts)))


def _margins(priors: np.ndarray, matrices: Factored, voters: Voters) -> Statistics:
    """The E-step with no table of workers × classes²."""
    offsets, rows, gold, prior_row = voters.votes
    n_classes = priors.shape[1]
    voter, label = np.divmod(rows[offsets[0] : offsets[-1]], n_classes)
    codes = Codes(offsets - offsets[0], voters.worker[voter], label, gold)
    weights = voters.weight[voter]
    prior_row = prior_row if len(prior_row) else np.zeros(len(gold), int)
    scores = matrices.log_likelihood(codes, weights) + np.log(priors[prior_row])
    scores += by_item(codes, codes.worker, voters.exposure, weights)
    scores[(gold[:, None] >= 0) & (gold[:, None] != np.arange(n_classes))] = -np.inf
    # Not scipy's logsumexp: it sets off ArviZ's lazy import of JAX, which fails in two threads.
    best = scores.max(axis=1, keepdims=True)
    classes = np.exp(scores - best)
    totals = classes.sum(axis=1, keepdims=True)
    classes /= totals
    sizes = indicators(prior_row, len(priors)) @ classes
    counts = margins_of(codes, len(voters.exposure), weights, classes)
    return Statistics(float(np.sum(best + np.log(totals))), sizes, counts)


def m_step(
    specification: Specification,
    parameters: NamedTuple,
    statistics: Statistics,
    design: Design | None,
    terms: Terms | None = None,
) -> Estimate:
    """Better parameters. Where the best have no closed form, the step starts at ``parameters``
    and the class prior's ``terms``."""
    model = specification.worker_model
    counts = statistics.counts
    parameters = parameters._make(map(np.copy, parameters))
    table = np.empty(0 if isinstance(counts, Margins) else counts.shape)
    assert model.update
    maximise = model.maximise or maximiser(model.update)
    of_workers = maximise(parameters, specification.prior, counts, design, table)
    classes = specification.class_prior.m_step(statistics.class_sizes, terms)
    factored = model.emission.factored(parameters._asdict()) if not table.size else None
    return Estimate(classes, parameters, factored or table, of_workers + classes.log_prior)


def shards(votes: KernelVotes, n_rows: int) -> list[KernelVotes]:
    """Runs of items. They depend on the data alone, so sums are the same on any number of cores."""
    # Each shard has counts of its own, which must be small beside its votes.
    n = np.clip(len(votes[1]) // max(_VOTES_PER_SHARD, 4 * n_rows), 1, _MOST_SHARDS)
    return _split(votes, int(n))


def _split(votes: KernelVotes, n: int) -> list[KernelVotes]:
    offsets, rows, gold, prior_row = votes
    bounds = pairwise(len(gold) * part // n for part in range(n + 1))
    return [(offsets[a : b + 1], rows, gold[a:b], prior_row[a:b]) for a, b in bounds]


def warn_if_workers_never_meet(data: Annotations) -> None:
    if data.covariates.by_item:  # what is known about an item is a second opinion
        return
    if len(runs(data.codes)[0]) == np.count_nonzero(data.codes.sizes) and not data.is_gold.any():
        warn(
            "No item has votes from two workers, and none is gold, so the quality of workers "
            "cannot be learned: the result only restates the votes and the prior."
        )
