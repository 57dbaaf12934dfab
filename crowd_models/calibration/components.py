"""The two quick fits that the forecast draws on. Neither sees the gold.

Pooled Worker is the better one if workers err independently. If they do not, its freedom lets it
explain a shared mistake as a habit of the few who were right. The sturdy model has less freedom.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from crowd_models._util.arrays import mean_shares, never_certain
from crowd_models._util.progress import report_progress
from crowd_models.calibration.lone_votes import most_trust
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item, count_votes, first_guess, vote_shares, worker_rows
from crowd_models.inference.em import (
    Estimate,
    Solution,
    Statistics,
    e_step_in_threads,
    m_step,
    run_em,
    shards,
)
from crowd_models.kernels.conditionals import FLOOR
from crowd_models.models.class_prior import ClassPrior
from crowd_models.models.conditional_prior import ConditionalPrior
from crowd_models.models.emissions import ByWorker, as_table
from crowd_models.models.item_priors import NO_TERMS, Terms, item_priors
from crowd_models.models.worker_model import Specification

TOLERANCE = 1e-6  # of the objective, per vote
MOST_ITERATIONS = 1000
STURDY_ITERATIONS = 60
_ENOUGH_TRIPLES = 300
_MIRROR_MARGIN = 0.1
_LONE_SKILL = 0.5  # the chance that a lone voter knows the answer, and does not guess
_PRIOR_VOTES = 4  # by which a worker's accuracy is drawn to the crowd's
_SIMPLE_SHARE = 0.2  # of a sturdy matrix that is the simple one, however many votes there are


class Component(NamedTuple):
    """A point estimate. ``confusion`` is by worker, true class and given class."""

    prevalence: np.ndarray
    confusion: np.ndarray
    terms: Terms = NO_TERMS
    """The class prior's variables, where it depends on the item."""

    def classes(self, data: Annotations) -> np.ndarray:
        """P(true class | votes), items by classes."""
        logs = np.log(np.maximum(as_table(self.confusion[None])[0], FLOOR))
        scores = by_item(data.codes, worker_rows(data), logs)
        scores += log_priors(self.prevalence, self.terms, data)
        return never_certain(softmax(scores, axis=1), data.codes.gold)

    def given(self, true: int) -> np.ndarray:
        """Each worker's chance of each answer, on an item of one class."""
        return self.confusion[:, true]

    @property
    def accuracy(self) -> np.ndarray:
        """By worker, on the average class."""
        return np.einsum("jkk->j", self.confusion) / len(self.prevalence)

    @property
    def consistency(self) -> np.ndarray:
        """By worker: the chance that two independent votes of theirs on one item agree."""
        return (self.confusion**2).sum(axis=2) @ self.prevalence


def log_priors(prevalence: np.ndarray, terms: Terms, data: Annotations) -> np.ndarray:
    return np.log(item_priors({**terms, "prevalence": prevalence}, data.covariates) + FLOOR)


def anchored(class_prior: ClassPrior, heard: Annotations, scale: float = 1) -> ClassPrior:
    """Hold the class shares near the vote shares, as far as the votes cannot identify them.

    One or two votes per item fit a common class with good workers as well as a nearly universal
    class with poor ones, and EM drifts to the second. Items with three votes settle that. Lopsided
    vote shares do point to a rare class, so they pull little. ``heard`` is one item in ``scale``.
    """
    sizes = heard.codes.sizes
    if class_prior.is_fixed or not sizes.any():
        return class_prior
    each = vote_shares(heard) * (sizes > 0)[:, None] / np.count_nonzero(sizes)
    shares = each.sum(axis=0)
    evenness = (1 - shares @ shares) / (1 - 1 / len(shares))
    _, single, double, more = np.bincount(np.minimum(sizes, 3), minlength=4) * scale
    items = 5 + (10 * single + 0.1 * double) / (1 + (more / _ENOUGH_TRIPLES) ** 2)
    if isinstance(class_prior, ConditionalPrior):
        class_prior = replace(class_prior, most_trust=most_trust(heard))
    return class_prior.anchored(evenness**4 * items * each)


def fit_model(
    specification: Specification, heard: Annotations, guess: np.ndarray | None = None
) -> Solution:
    return run_em(
        specification,
        heard,
        max_iter=MOST_ITERATIONS,
        tol=tolerance(len(heard.workers), len(heard.classes), heard.n_votes),
        guess=cautious_guess(heard) if guess is None else guess,
    )


def tolerance(n_workers: int, n_classes: int, n_votes: int) -> float:
    """Per vote. With many parameters, the objective creeps on long after the labels settle."""
    cells = n_workers * n_classes**2
    return max(TOLERANCE, 5e-5 * cells / max(n_votes, 1) * min(cells / 1e5, 1))


def cautious_guess(data: Annotations) -> np.ndarray:
    """The vote shares, but a lone vote is not taken for certain. Nothing contradicts it, so EM
    would keep that certainty, and find its worker perfect."""
    guess, alone = first_guess(data), (data.codes.sizes == 1) & (data.codes.gold < 0)
    guess[alone] = _LONE_SKILL * guess[alone] + (1 - _LONE_SKILL) / len(data.classes)
    return guess


def model_component(
    specification: Specification, estimate: Estimate, heard: Annotations, data: Annotations
) -> Component:
    """The estimate from the ``heard`` votes, with each worker then judged on all of their own."""

    def component(estimate: Estimate) -> Component:
        draws = {name: value[0] for name, value in estimate.as_draws().items() if value.size}
        confusion = specification.worker_model.emission.confusion(draws)[0]
        return Component(estimate.prevalence, confusion, estimate.classes.terms)

    if heard.n_votes < data.n_votes:
        statistics = statistics_of(
            specification.class_prior, data, component(estimate).classes(heard)
        )
        estimate = m_step(
            specification, estimate.parameters, statistics, None, estimate.classes.terms
        )
    return component(estimate)


def sturdy_component(class_prior: ClassPrior, heard: Annotations, data: Annotations) -> Component:
    """Dawid and Skene's EM, with each matrix held near a simple one: the worker's own accuracy,
    and the crowd's mistakes."""
    parts = shards(
        ByWorker().votes(heard, class_prior.row), len(heard.workers) * len(heard.classes)
    )
    statistics, terms = statistics_of(class_prior, heard, cautious_guess(heard)), None
    for iteration in range(STURDY_ITERATIONS):
        report_progress("Fitting a second model", iteration / STURDY_ITERATIONS)
        estimate, before = sturdy_step(class_prior, statistics, terms), statistics.log_likelihood
        terms = estimate.classes.terms
        statistics = e_step_in_threads(estimate, parts)
        if abs(statistics.log_likelihood - before) <= TOLERANCE * heard.n_votes:
            break
    if heard.n_votes < data.n_votes:
        statistics = statistics_of(class_prior, data, as_component(estimate).classes(heard))
    return finish_sturdy(class_prior, statistics, terms)


def finish_sturdy(
    class_prior: ClassPrior, statistics: Statistics, terms: Terms | None = None
) -> Component:
    """The last step. Swapping the classes leaves the likelihood as it is, so it takes the order in
    which the crowd is right and not wrong."""
    order = unmirrored(statistics.counts.sum(axis=0))
    swapped = Statistics(np.nan, statistics.class_sizes[:, order], statistics.counts[..., order])
    return as_component(sturdy_step(class_prior, swapped, terms))


def as_component(estimate: Estimate) -> Component:
    return Component(estimate.prevalence, estimate.table.mT, estimate.classes.terms)


def unmirrored(joint: np.ndarray) -> np.ndarray:
    """The order of the columns that puts clearly more of ``joint`` on its diagonal, if one does."""
    rows, columns = linear_sum_assignment(joint, maximize=True)
    return (
        columns
        if joint[rows, columns].sum() - joint.trace() > _MIRROR_MARGIN * joint.sum()
        else rows
    )


def statistics_of(class_prior: ClassPrior, data: Annotations, classes: np.ndarray) -> Statistics:
    return Statistics(np.nan, class_prior.sizes(classes), count_votes(data, classes))


def sturdy_step(
    class_prior: ClassPrior, statistics: Statistics, terms: Terms | None = None
) -> Estimate:
    counts, right = statistics.counts.mT, np.eye(statistics.counts.shape[-1])
    hits, votes = np.einsum("jkk->j", counts), counts.sum(axis=(1, 2))
    crowd = (hits.sum() + 1) / (votes.sum() + 2)
    accuracy = ((hits + _PRIOR_VOTES * crowd) / (votes + _PRIOR_VOTES))[:, None, None]
    mistakes = mean_shares((counts.sum(axis=0) + 1) * (1 - right))
    simple = accuracy * right + (1 - accuracy) * mistakes
    own = mean_shares(counts + right.size * simple)
    table = np.ascontiguousarray((_SIMPLE_SHARE * simple + (1 - _SIMPLE_SHARE) * own).mT)
    return Estimate(class_prior.m_step(statistics.class_sizes, terms), None, table, 0.0)
