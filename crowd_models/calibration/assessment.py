"""All that the votes say before any constant or gold is applied."""

from typing import NamedTuple

import numpy as np

from crowd_models._util.budget import Budget
from crowd_models.calibration.components import (
    Component,
    fit_model,
    model_component,
    sturdy_component,
)
from crowd_models.calibration.correlation import Correlation, residual_correlation
from crowd_models.calibration.one_coin import OneCoin, fit_one_coin, needs_one_coin
from crowd_models.calibration.screening import (
    Screening,
    one_sided_lift,
    repeat_overlap,
    screen_votes,
)
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import answers_by_worker, without_gold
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
    screening, blind = screen_votes(data), without_gold(data)
    heard, judged = heard_and_judged(blind, screening)
    solution = fit_model(pooled, heard)
    model = model_component(pooled, solution.estimate, heard, judged)
    sturdy = sturdy_component(pooled.class_prior, heard, judged)

    lift, shares = _of_one_sided(blind, heard, screening, sturdy, pooled.class_prior)
    if shares is not None:
        model, sturdy = (each._replace(prevalence=shares) for each in (model, sturdy))
    answered = answers_by_worker(data)[screening.one_sided] > 0
    evidence = answered[..., None] * lift[:, None]
    correlation, overlap = (
        residual_correlation(heard, model, budget),
        repeat_overlap(data, model.consistency),
    )
    return Assessment(
        screening, model, sturdy, correlation, _votes_per_item(heard), evidence, overlap, solution
    )


def _assess_one_coin(
    data: Annotations, class_prior: ClassPrior, budget: Budget
) -> OneCoinAssessment:
    """No regression on the gold follows, so this fit sees the gold itself."""
    screening = screen_votes(data)
    heard, judged = heard_and_judged(data, screening)
    model = fit_one_coin(class_prior, heard, judged)
    lift, shares = _of_one_sided(data, heard, screening, model, class_prior)
    model = model if shares is None else model._replace(prevalence=shares)
    correlation, overlap = (
        residual_correlation(heard, model, budget),
        repeat_overlap(data, model.consistency),
    )
    return OneCoinAssessment(
        screening, model, correlation, _votes_per_item(heard), -lift.mean(axis=1), overlap
    )


def _of_one_sided(
    data: Annotations,
    heard: Annotations,
    screening: Screening,
    fitted: Component | OneCoin,
    class_prior: ClassPrior,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Their lift; and the class shares, if they cast most of the votes and so must supply them."""
    if not screening.one_sided.any():
        return np.zeros((0, len(data.classes))), None
    lift, shares = one_sided_lift(data, screening, fitted.classes(heard))
    return lift, shares if screening.mostly_one_sided(data) and not class_prior.is_fixed else None


def _votes_per_item(heard: Annotations) -> float:
    return max(heard.n_votes / max(int(np.count_nonzero(heard.codes.sizes)), 1), 1)


def heard_and_judged(data: Annotations, screening: Screening) -> tuple[Annotations, Annotations]:
    """The votes that decide the classes, and the votes by which workers are then judged."""
    if screening.heard.all():
        return data, data
    copied = ((screening.weights < 1) & ~screening.one_sided)[data.codes.worker]
    return data.select(votes=screening.heard), data.select(votes=screening.heard | copied)
