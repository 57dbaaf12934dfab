"""Sturdy Worker's fit by EM, and the correlation of mistakes that sets its priors.

A first fit assumes a typical correlation. Its residuals give this study's, for a second fit.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import xarray as xr

from crowd_models.calibration.calibrated import Calibrated, calibrated_from
from crowd_models.calibration.correlation import Correlation, residual_correlation
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import count_votes
from crowd_models.fit.info import FitInfo
from crowd_models.fit.layout import known_posterior, lay_out
from crowd_models.fit.posterior import Point
from crowd_models.inference.em import EStep, Solution, Statistics, e_step_of, iterate
from crowd_models.models.classes import sturdy_worker
from crowd_models.models.conditional_prior import ConditionalPrior
from crowd_models.models.matrices import Dense, margins_of
from crowd_models.models.worker_model import Specification
from crowd_models.weights.weights import Survey, Weights, survey

TOLERANCE = 1e-6  # of the objective, per vote
_ROUGH_TOLERANCE = 1e-4
MOST_ITERATIONS = 1000


class Study(Protocol):
    """Votes, wherever they are."""

    @property
    def sample(self) -> Annotations:
        """All of the items, or enough of them to find copies and the correlation."""

    def total[T](self, work: Callable[[Annotations], T]) -> T:
        """The sum of ``work`` over blocks of the items."""

    def e_step(self, specification: Specification) -> EStep: ...


class InMemory(NamedTuple):
    sample: Annotations

    def total[T](self, work: Callable[[Annotations], T]) -> T:
        return work(self.sample)

    def e_step(self, specification: Specification) -> EStep:
        return e_step_of(specification, self.sample)


class Assessment(NamedTuple):
    survey: Survey
    correlation: Correlation
    votes: np.ndarray
    """By worker: the weight of their votes that say anything."""
    specification: Specification
    solution: Solution

    @property
    def point(self) -> Point:
        return point_of(self.solution)

    def calibrated(self, point: Point) -> Calibrated:
        correlation, weights = self.correlation.expected, self.survey.weights
        return calibrated_from(point, weights, self.votes, correlation, self.correlation.votes)


def assess(
    study: Study, priors: dict[str, Any], most_trust: Mapping[str, float] = {}
) -> Assessment:
    """``priors`` are arguments of `sturdy_worker`. The study has no gold."""
    data = study.sample
    found = survey(data, study.total)
    sums = study.total(partial(sturdy_worker.opening, weights=found.weights))

    def specified(**measured: float) -> Specification:
        return _capped(sturdy_worker.specify(data, found, sums, **measured | priors), most_trust)

    typical = specified()
    e_step, n_votes = study.e_step(typical), sums.votes.sum()
    smoothing = sturdy_worker.first_smoothing(sums)

    def from_votes_of(workers: np.ndarray) -> Solution:
        is_heard = np.isin(np.arange(len(data.workers)), workers)
        weights = found.weights._replace(voice=found.weights.voice * is_heard)
        statistics = study.total(partial(_first_statistics, typical, weights, smoothing))
        parameters = sturdy_worker.start(typical.prior, statistics.counts, None)
        least_gain = _ROUGH_TOLERANCE * n_votes
        return iterate(typical, parameters, None, statistics, e_step, MOST_ITERATIONS, least_gain)

    # Two camps give two modes, and the majority need not be nearer to the higher one.
    starts = found.groups.camps or [np.arange(len(data.workers))]
    pilot = max(map(from_votes_of, starts), key=lambda solution: solution.objective[-1])
    correlation = residual_correlation(data, point_of(pilot), found.weights)
    if "correlation" in priors:
        correlation = correlation._replace(expected=float(priors["correlation"]))
    specification = specified(correlation=correlation.expected)
    solution = _continued(pilot, specification, e_step, n_votes)
    return Assessment(found, correlation, sums.votes * found.weights.voice, specification, solution)


def with_gold(
    blind: Assessment, data: Annotations, priors: dict[str, Any], most_trust: Mapping[str, float]
) -> Assessment:
    """The fit of the same votes, now that ``data`` says what class some items are."""
    if data.codes.gold.max() < 0:
        return blind
    sums = sturdy_worker.opening(data, blind.survey.weights)
    priors = priors | {"correlation": blind.correlation.expected}
    specification = sturdy_worker.specify(data, blind.survey, sums, **priors)
    specification = _capped(specification, most_trust)
    e_step = e_step_of(specification, data)
    solution = _continued(blind.solution, specification, e_step, sums.votes.sum())
    return blind._replace(specification=specification, solution=solution)


def _capped(specification: Specification, caps: Mapping[str, float]) -> Specification:
    if not isinstance(specification.class_prior, ConditionalPrior):
        return specification
    return specification._replace(class_prior=replace(specification.class_prior, most_trust=caps))


def _first_statistics(
    specification: Specification, weights: Weights, smoothing: np.ndarray, data: Annotations
) -> Statistics:
    guess = sturdy_worker.weighted_guess(data, weights, smoothing)
    sizes, of_votes = specification.class_prior.sizes(guess), weights.in_fit(data)
    if specification.prior.quirk.shape.size:
        return Statistics(np.nan, sizes, count_votes(data, guess, of_votes))
    return Statistics(np.nan, sizes, margins_of(data.codes, len(data.workers), of_votes, guess))


def _continued(
    earlier: Solution, specification: Specification, e_step: EStep, n_votes: float
) -> Solution:
    parameters, terms = earlier.estimate.parameters, earlier.estimate.classes.terms
    least_gain = TOLERANCE * n_votes
    return iterate(
        specification, parameters, terms, earlier.statistics, e_step, MOST_ITERATIONS, least_gain
    )


def point_estimate(data: Annotations, found: Assessment) -> xr.DataTree:
    """The fit, with the matrices if the study is small enough for them, or else their factors."""
    specification, solution = found.specification, found.solution
    values = solution.estimate.as_draws()
    left_out = ("quirk",) if values["confusion"].size else ("quirk", "confusion")
    posterior = known_posterior({k: v for k, v in values.items() if k not in left_out})
    options = {"converged": int(solution.converged), "prior": 1}
    info = FitInfo(specification.worker_model.name, specification.settings, "em", options)
    return lay_out(data, info, posterior, solution.sample_stats())


def point_of(solution: Solution) -> Point:
    table = solution.estimate.table
    matrices = Dense(table.mT) if isinstance(table, np.ndarray) else table
    return Point(solution.estimate.classes.terms, matrices)
