"""Deciding which of the things known about the items the forecast should use."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from crowd_models._util.budget import Budget
from crowd_models._util.errors import warn
from crowd_models.calibration.assessment import assess_any
from crowd_models.calibration.classifier import cross_predicted, lessons_from
from crowd_models.calibration.dependence import why_unused
from crowd_models.calibration.forecast import Constants, forecast_from
from crowd_models.calibration.lone_votes import has_no_pattern
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import without_covariates
from crowd_models.models.classes.pooled_worker import specify
from crowd_models.models.item_priors import TRUSTS

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_CLEAR = 2.5  # standard errors


def informed(
    data: Annotations, classifier: BaseEstimator | None = None
) -> tuple[Annotations, Annotations]:
    """``data`` with its features' predictions; and the same with only the tables to be modelled.

    A classifier that does not clearly agree with the votes is left out. Its trust would be near 0,
    but its noise would still decide the ties.
    """
    if not (known := data.covariates).by_item:
        return data, data
    plain = without_covariates(data)
    found = assess_any(plain, specify(plain), Budget())
    judged = (data.codes.sizes > 0) | (data.codes.gold >= 0)
    probabilities = forecast_from(found, Constants()).probabilities(plain)
    if "features" in known and "predicted" not in known:
        known = cross_predicted(known, lessons_from(probabilities) * judged[:, None], classifier)
    useless = [
        name
        for name in TRUSTS.values()
        if name in known
        and (
            has_no_pattern(data, known[name])
            or not agrees(known[name][judged], probabilities[judged])
        )
    ]
    data = replace(data, covariates=known)
    for name in useless:
        warn(why_unused(data, name))
    modelled = known.without("features", "taught", *useless)
    return data, replace(data, covariates=modelled)


def agrees(lift: np.ndarray, probabilities: np.ndarray) -> bool:
    """Whether two tables of items by classes clearly covary: the score test of a trust of 0."""
    scores = np.sum(
        (lift - lift.mean(axis=0)) * (probabilities - probabilities.mean(axis=0)), axis=1
    )
    return bool(scores.sum() > _CLEAR * np.linalg.norm(scores))
