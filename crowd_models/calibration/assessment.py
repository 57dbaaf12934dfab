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
from crowd_models.calibration.screening import (
    Screening,
    one_sided_evidence,
    repeat_overlap,
    screen_votes,
)
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import without_gold
from crowd_models.inference.em import Solution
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


def assess(data: Annotations, pooled: Specification, budget: Budget) -> Assessment:
    """Screen the votes, fit both components, and measure the correlation that remains."""
    screening, blind = screen_votes(data), without_gold(data)
    heard, judged = heard_and_judged(blind, screening)
    solution = fit_model(pooled, heard)
    model = model_component(pooled, solution.estimate, heard, judged)
    sturdy = sturdy_component(pooled.class_prior, heard, judged)

    evidence = np.zeros((0, *model.confusion.shape[1:]))
    if screening.one_sided.any():
        evidence, shares = one_sided_evidence(blind, screening, sturdy.classes(heard))
        if screening.mostly_one_sided(data) and not pooled.class_prior.is_fixed:
            model, sturdy = (each._replace(prevalence=shares) for each in (model, sturdy))
    return Assessment(
        screening,
        model,
        sturdy,
        residual_correlation(heard, model, budget),
        max(heard.n_votes / max(int(np.count_nonzero(heard.codes.sizes)), 1), 1),
        evidence,
        repeat_overlap(data, *model),
        solution,
    )


def heard_and_judged(data: Annotations, screening: Screening) -> tuple[Annotations, Annotations]:
    """The votes that decide the classes, and the votes by which workers are then judged."""
    if screening.heard.all():
        return data, data
    copied = ((screening.weights < 1) & ~screening.one_sided)[data.codes.worker]
    return data.select(votes=screening.heard), data.select(votes=screening.heard | copied)
