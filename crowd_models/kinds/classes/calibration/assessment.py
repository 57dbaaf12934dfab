"""Sturdy Worker's fit by EM, and the correlation of mistakes that sets its priors.

A first fit assumes a typical correlation. Its residuals give this study's, for a second fit.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import xarray as xr
from scipy.special import softmax

from crowd_models._util.arguments import Settings
from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.work import Budget
from crowd_models.core.fit import FitInfo
from crowd_models.core.layout import lay_out
from crowd_models.kinds.classes.calibration.calibrated import Calibrated, calibrated_from
from crowd_models.kinds.classes.class_prior import ConditionalPrior
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.em import EStep, Solution, Statistics, e_step_of, iterate
from crowd_models.kinds.classes.emissions import Dense, margins_of
from crowd_models.kinds.classes.models import sturdy_worker
from crowd_models.kinds.classes.models.sturdy_worker import known_posterior
from crowd_models.kinds.classes.posterior import Point
from crowd_models.kinds.classes.specification import Specification
from crowd_models.kinds.classes.tallies import (
    by_item,
    count_votes,
    some_items,
    tally,
    without_gold,
    worker_rows,
)
from crowd_models.kinds.classes.weights import Survey, Weights, survey

_MOST_CLASSES = 100
_NEGLIGIBLE = 1e-3  # a class this improbable is left out of an item's sums
_ROOTS = (np.arange(2000) + 0.5) / 2000  # of the correlations that are tried
TOLERANCE = 1e-6  # of the objective, per vote
_ROUGH_TOLERANCE = 1e-4
MOST_ITERATIONS = 1000


class Study(Protocol):
    """Votes, wherever they are."""

    @property
    def sample(self) -> Annotations:
        """All of the items, or enough of them to find copies and the correlation."""

    @property
    def n_items(self) -> float:
        """`Calibrated.n_items`. It is infinite for a fit that will not know its items."""

    def total[T](self, work: Callable[[Annotations], T]) -> T:
        """The sum of ``work`` over blocks of the items."""

    def e_step(self, specification: Specification) -> EStep: ...


class InMemory(NamedTuple):
    sample: Annotations

    @property
    def n_items(self) -> float:
        return len(self.sample.items)

    def total[T](self, work: Callable[[Annotations], T]) -> T:
        return work(self.sample)

    def e_step(self, specification: Specification) -> EStep:
        return e_step_of(specification, self.sample)


class Correlation(NamedTuple):
    estimate: float
    error: float
    """Of the part that is left to see."""
    expected: float
    """The posterior mean of the whole."""
    votes: float
    """How many votes the average item has, if those of poor workers count for less."""

    @property
    def is_significant(self) -> bool:
        return self.estimate > CONSTANTS.significant_correlation * self.error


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
        correlation = self.correlation.expected
        weights = self.survey.weights
        return calibrated_from(point, weights, self.votes, correlation, self.correlation.votes)


def assess_votes(
    data: Annotations, priors: Mapping[str, object] = {}, most_trust: Mapping[str, float] = {}
) -> Assessment:
    """Of votes in memory, without their gold."""
    return assess(InMemory(without_gold(data)), dict(priors), most_trust)


def assess(study: Study, priors: Settings, most_trust: Mapping[str, float] = {}) -> Assessment:
    """``priors`` are arguments of `sturdy_worker`. The study has no gold."""
    data = study.sample
    surveyed = survey(data, study.total)
    sums = study.total(partial(sturdy_worker.vote_sums, weights=surveyed.weights))

    def specified(**measured: float) -> Specification:
        return _capped(sturdy_worker.specify(data, surveyed, sums, **measured | priors), most_trust)

    typical = specified()
    e_step = study.e_step(typical)
    n_votes = sums.votes.sum()
    smoothing = sturdy_worker.first_smoothing(sums)

    def from_votes_of(workers: np.ndarray) -> Solution:
        is_included = np.isin(np.arange(len(data.workers)), workers)
        weights = surveyed.weights._replace(
            answer_weight=surveyed.weights.answer_weight * is_included
        )
        statistics = study.total(partial(_first_statistics, typical, weights, smoothing))
        parameters = sturdy_worker.start(typical.prior, statistics.counts, None)
        least_gain = _ROUGH_TOLERANCE * n_votes
        return iterate(typical, parameters, None, statistics, e_step, MOST_ITERATIONS, least_gain)

    # Two camps give two modes, and the majority need not be nearer to the higher one.
    starts = surveyed.groups.camps or [np.arange(len(data.workers))]
    pilot = max(map(from_votes_of, starts), key=lambda solution: solution.objective[-1])
    correlation = residual_correlation(data, point_of(pilot), surveyed.weights)
    # Mistakes that everybody shares leave no residual, and a panel that is as one has no others.
    expected = max(correlation.expected, surveyed.groups.as_one.belief)
    correlation = correlation._replace(expected=float(priors.get("correlation", expected)))
    specification = specified(correlation=correlation.expected)
    solution = _continued(pilot, specification, e_step, n_votes)
    return Assessment(
        surveyed, correlation, sums.votes * surveyed.weights.answer_weight, specification, solution
    )


def with_gold(
    unsupervised: Assessment, study: Study, priors: Settings, most_trust: Mapping[str, float] = {}
) -> Assessment:
    """The fit of the same votes, now that ``study`` says what class some items are."""
    data = study.sample
    if not data.is_gold.any():
        return unsupervised
    sums = study.total(partial(sturdy_worker.vote_sums, weights=unsupervised.survey.weights))
    priors = priors | {"correlation": unsupervised.correlation.expected}
    specification = sturdy_worker.specify(data, unsupervised.survey, sums, **priors)
    specification = _capped(specification, most_trust)
    e_step = study.e_step(specification)
    solution = _continued(unsupervised.solution, specification, e_step, sums.votes.sum())
    return unsupervised._replace(specification=specification, solution=solution)


def _capped(specification: Specification, caps: Mapping[str, float]) -> Specification:
    if not isinstance(specification.class_prior, ConditionalPrior):
        return specification
    return specification._replace(class_prior=replace(specification.class_prior, most_trust=caps))


def _first_statistics(
    specification: Specification, weights: Weights, smoothing: np.ndarray, data: Annotations
) -> Statistics:
    guess = sturdy_worker.weighted_guess(data, weights, smoothing)
    sizes = guess if data.covariates.by_item else data.covariates.members() @ guess
    of_votes = weights.in_fit(data)
    if specification.prior.has_quirks:
        return Statistics(np.nan, sizes, count_votes(data, guess, of_votes))
    return Statistics(np.nan, sizes, margins_of(data.codes, len(data.workers), of_votes, guess))


def _continued(
    earlier: Solution, specification: Specification, e_step: EStep, n_votes: float
) -> Solution:
    parameters = earlier.estimate.parameters
    terms = earlier.estimate.classes.terms
    least_gain = TOLERANCE * n_votes
    return iterate(
        specification, parameters, terms, earlier.statistics, e_step, MOST_ITERATIONS, least_gain
    )


def point_estimate(data: Annotations, assessment: Assessment) -> xr.DataTree:
    """The fit, with the matrices if the study is small enough for them, or else their factors."""
    specification = assessment.specification
    solution = assessment.solution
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


def residual_correlation(data: Annotations, point: Point, weights: Weights) -> Correlation:
    """Given class k, a vote's residual is r = onehot(answer) - C[worker, k]. If workers err
    independently, two residuals on one item are uncorrelated. Their intraclass correlation is

        Σ_items E_k[Σ_{v ≠ w} r_v · r_w] / Σ_items E_k[(n - 1) Σ_v |r_v|²]

    Each product has mean 0 whatever decided that a vote was bought, so asking for a third vote only
    where two differ does not pass for correlation.

    A fit takes some of the correlation for skill. Of the n (n - 1) / 2 pairs among n workers, their
    n accuracies use up n, so only (n - 3) / (n - 1) of it is left to see. With three votes none is,
    and the prior decides.
    """
    n_classes = len(data.classes)
    data = data.select(items=some_items(data, data.codes.sizes > 0, Budget.check // n_classes))
    classes = point.classes(data, weights)
    # Those who guess share no mistakes, and would hide those of the workers who decide the labels.
    skill = (point.matrices.diagonal.sum(axis=1) - 1) / (n_classes - 1)
    weights = weights._replace(
        answer_weight=weights.answer_weight * np.abs(skill) ** CONSTANTS.skill_power
    )
    votes = _n_votes(data, weights).mean()
    # How far a worker's repeats overlap is measured apart, so here they share one vote.
    weights = weights._replace(repeat_overlap=np.ones_like(weights.answer_weight))
    products, squares = np.zeros((2, len(data.items)))
    commonest = np.argsort(-point.prevalence, kind="stable")
    for k in commonest[evenly_spaced(_MOST_CLASSES, n_classes)].tolist():
        likely = np.flatnonzero(classes[:, k] > _NEGLIGIBLE)
        some = data.select(items=likely)
        product, square = _residuals(some, point.matrices.row(k), weights, classes[likely, k])
        products[likely] += product
        squares[likely] += square

    n = np.maximum(_n_votes(data, weights), 1)
    # One more mistake, so that a crowd that makes none is not divided by nothing.
    answer_weight = weights.answer_weight[data.codes.worker]
    unit = (
        np.average(
            answer_weight**2, weights=weights.of_answers(data.codes) * answer_weight + 1e-300
        )
        + 1e-300
    )
    total_square = squares.sum() + 2 * unit * n.mean()
    estimate = float(products.sum() / total_square)
    spread = np.linalg.norm(products - estimate * squares)
    error = float(np.hypot(spread, CONSTANTS.correlation_noise * unit) / total_square)
    visible = n @ np.maximum(n - 3, 0) / max(n @ (n - 1), 1e-9)
    return Correlation(
        estimate, error, _posterior_mean(estimate, error, visible), max(float(votes), 1)
    )


def _n_votes(data: Annotations, weights: Weights) -> np.ndarray:
    """By item: Kish's effective number."""
    weight = weights.of_answers(data.codes)
    item = data.codes.item
    total = np.bincount(item, weight, len(data.items))
    squares = np.bincount(item, weight * weights.answer_weight[data.codes.worker], len(data.items))
    return total**2 / np.maximum(squares, 1e-300)


def _residuals(
    data: Annotations, expected: np.ndarray, weights: Weights, probability: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each item's terms of the ratio for one class, whose ``probability`` is given."""
    codes = data.codes
    weight = weights.of_answers(data.codes)
    mass = np.bincount(codes.item, weight, len(data.items))
    total = tally(data, weight) - by_item(codes, codes.worker, expected, weight)
    # Priors pull all the matrices the same way, which would pass for a shared mistake.
    pull = probability @ total / max(probability @ mass, 1e-12)
    total -= mass[:, None] * pull
    expected = expected + pull
    lengths = 1 - 2 * expected + (expected**2).sum(axis=1, keepdims=True)
    # Repeats and copies are known to go together, so each such set stands for one vote.
    own = by_item(
        codes, worker_rows(data), lengths.ravel(), weight * weights.answer_weight[codes.worker]
    )
    pairs = np.maximum(_n_votes(data, weights) - 1, 0)
    return probability * ((total**2).sum(axis=1) - own), probability * pairs * own


def _posterior_mean(estimate: float, error: float, visible: float) -> float:
    """The prior is a gamma of shape 1/2 around the usual value, so its root is half-normal."""
    tried = _ROOTS**2
    log_likelihood = -(((visible * tried - estimate) / error) ** 2) / 2
    return float(softmax(log_likelihood - tried / (2 * CONSTANTS.usual_correlation)) @ tried)
