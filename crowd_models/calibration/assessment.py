"""All that the votes say before any constant or gold is applied."""

from typing import NamedTuple

import numpy as np

from crowd_models._util.budget import Budget
from crowd_models.calibration.components import (
    Component,
    anchored,
    fit_model,
    model_component,
    sturdy_component,
)
from crowd_models.calibration.correlation import Correlation, residual_correlation
from crowd_models.calibration.one_coin import OneCoin, fit_one_coin, needs_one_coin
from crowd_models.calibration.one_sided import chosen_items, lift_of
from crowd_models.calibration.screening import Habits, Screening, habits_of, screen_votes
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import without_gold
from crowd_models.inference.em import Solution
from crowd_models.models.class_prior import ClassPrior
from crowd_models.models.worker_model import Specification


class Assessment(NamedTuple):
    screening: Screening
    model: Component
    sturdy: Component
    correlation: Correlation
    votes_per_item: float
    """Of those heard, on the average item that has any."""
    one_sided_evidence: np.ndarray
    repeat_overlap: np.ndarray
    solution: Solution
    """Pooled Worker's, on the votes that were heard."""


class OneCoinAssessment(NamedTuple):
    """An `Assessment` with too many classes for matrices. One model stands for both."""

    screening: Screening
    sturdy: OneCoin
    correlation: Correlation
    votes_per_item: float
    one_sided_evidence: np.ndarray
    repeat_overlap: np.ndarray

    @property
    def model(self) -> OneCoin:
        return self.sturdy


type AnyAssessment = Assessment | OneCoinAssessment


def assess_any(data: Annotations, pooled: Specification, budget: Budget) -> AnyAssessment:
    if needs_one_coin(len(data.workers), len(data.classes)):
        return _assess_one_coin(data, pooled.class_prior, budget)
    return assess(data, pooled, budget)


def assess(data: Annotations, pooled: Specification, budget: Budget) -> Assessment:
    """Screen the votes, fit both components, and measure the correlation that remains."""
    habits, blind = habits_of(data), without_gold(data)
    screening = screen_votes(data, habits.answers, int(np.count_nonzero(data.codes.sizes)))
    heard, judged = heard_and_judged(blind, screening)
    pooled = pooled._replace(class_prior=anchored(pooled.class_prior, heard))
    sturdy = sturdy_component(pooled.class_prior, heard, judged)
    # Pooled Worker takes the crowd's skill from its start, and a classifier tells more than a vote.
    solution = fit_model(pooled, heard, sturdy.classes(heard) if data.covariates.by_item else None)
    model = model_component(pooled, solution.estimate, heard, judged)
    found = Assessment(
        screening,
        model,
        sturdy,
        residual_correlation(heard, model, budget),
        _votes_per_item(heard),
        np.zeros((0, *model.confusion.shape[1:])),
        habits.repeat_overlap(model.consistency),
        solution,
    )
    if not screening.one_sided.any():
        return found
    return with_one_sided(found, chosen_by(blind, screening, sturdy), habits, pooled.class_prior)


def chosen_by(data: Annotations, screening: Screening, fitted: Component | OneCoin) -> np.ndarray:
    heard = data.select(votes=screening.heard)
    classes = fitted.classes(heard) * (heard.codes.sizes > 0)[:, None]
    return chosen_items(data, screening.one_sided, screening.rules, classes)


def with_one_sided(
    found: Assessment, chosen: np.ndarray, habits: Habits, class_prior: ClassPrior
) -> Assessment:
    """Add what their votes say. Rules also supply the class shares."""
    answer = habits.answers[found.screening.one_sided].argmax(axis=1)
    lift, shares = lift_of(chosen, answer)
    found = found._replace(one_sided_evidence=np.eye(len(shares))[answer, :, None] * lift[:, None])
    if class_prior.is_fixed or not found.screening.rules.any():
        return found
    model, sturdy = (each._replace(prevalence=shares) for each in (found.model, found.sturdy))
    return found._replace(model=model, sturdy=sturdy)


def _assess_one_coin(
    data: Annotations, class_prior: ClassPrior, budget: Budget
) -> OneCoinAssessment:
    """No regression on the gold follows, so this fit sees the gold itself."""
    habits = habits_of(data)
    screening = screen_votes(data, habits.answers, int(np.count_nonzero(data.codes.sizes)))
    heard, judged = heard_and_judged(data, screening)
    model = fit_one_coin(anchored(class_prior, heard), heard, judged)
    answer = habits.answers[screening.one_sided].argmax(axis=1)
    lift, shares = lift_of(chosen_by(data, screening, model), answer)
    if screening.rules.any() and not class_prior.is_fixed:
        model = model._replace(prevalence=shares)
    correlation, overlap = (
        residual_correlation(heard, model, budget),
        habits.repeat_overlap(model.consistency),
    )
    return OneCoinAssessment(
        screening, model, correlation, _votes_per_item(heard), -lift.mean(axis=1), overlap
    )


def _votes_per_item(heard: Annotations) -> float:
    return max(heard.n_votes / max(int(np.count_nonzero(heard.codes.sizes)), 1), 1)


def heard_and_judged(data: Annotations, screening: Screening) -> tuple[Annotations, Annotations]:
    """The votes that decide the classes, and the votes by which workers are then judged."""
    if screening.heard.all():
        return data, data
    copied = ((screening.weights < 1) & ~screening.one_sided)[data.codes.worker]
    return data.select(votes=screening.heard), data.select(votes=screening.heard | copied)
