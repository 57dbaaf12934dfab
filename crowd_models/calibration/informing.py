"""Deciding how far the default should use what is known about the items."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crowd_models._util.errors import warn
from crowd_models.calibration.assessment import InMemory, assess
from crowd_models.calibration.classifier import cross_predicted, lessons_from
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import without_covariates, without_gold
from crowd_models.models.item_priors import TRUSTS

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_CLEAR = 2.5  # standard errors
_LUCK = 3  # items
_MOST_LONE = 1.5  # votes per item
_FRESH, _STALE = 0.25, 0.1  # a classifier's disagreements, as a share of the labels' errors
_NAMES = {"item_prior": "item_prior", "predicted": "The features' classifier"}
_NO_PATTERN = (
    "{} is equally sure of every item, so with about one vote per item nothing shows whether it or "
    "the worker is wrong. It is not used. Give probabilities, or second votes."
)
_REPEATS = (
    "{} repeats the votes, even where they are likely to be wrong, as if it had been trained on "
    "them. It is not used. Give predictions for items that the classifier has not seen."
)
_USELESS = {
    "item_prior": "item_prior agrees with the votes no more than chance could explain, so it is "
    "not used. Check that its ids and columns are right.",
    "predicted": "The features do not clearly predict the votes, so they are not used.",
}


class Informed(NamedTuple):
    whole: Annotations
    """With its features' predictions."""
    modelled: Annotations
    """With only the tables to be modelled."""
    most_trust: dict[str, float]
    """By the name of each trust."""
    notes: list[str]
    """Why each of the other tables is left out."""


def informed(data: Annotations, classifier: BaseEstimator | None = None) -> Informed:
    known = data.covariates
    if not known.by_item:
        return Informed(data, data, {}, [])
    plain = without_covariates(data)
    found = assess(InMemory(without_gold(plain)), {})
    judged = (data.codes.sizes > 0) | (data.codes.gold >= 0)
    probabilities = found.calibrated(found.point).probabilities(plain)
    posterior = found.point.classes(plain, found.survey.weights)
    if "features" in known and "predicted" not in known:
        known = cross_predicted(known, lessons_from(probabilities) * judged[:, None], classifier)

    caps, unused = {}, {}
    for trust, name in TRUSTS.items():
        if name not in known:
            continue
        lift = known[name][judged]
        novelty = _novelty(lift, posterior[judged])
        caps[trust] = (novelty / _FRESH) ** 4 / max(lift.std(), 1e-6)
        if are_lone(data) and len(np.unique(lift, axis=0)) <= len(data.classes):
            unused[name] = _NO_PATTERN.format(_NAMES[name])
        elif not agrees(lift, probabilities[judged]):  # its noise would still decide the ties
            unused[name] = _USELESS[name]
        elif novelty < _STALE:  # by now the cap has left next to nothing
            unused[name] = _REPEATS.format(_NAMES[name])
    for reason in unused.values():
        warn(reason)
    modelled = replace(data, covariates=known.without("features", "taught", *unused))
    return Informed(replace(data, covariates=known), modelled, caps, list(unused.values()))


def are_lone(data: Annotations) -> bool:
    return bool(data.n_votes <= _MOST_LONE * np.count_nonzero(data.codes.sizes))


def _novelty(lift: np.ndarray, probabilities: np.ndarray) -> float:
    """Even a perfect classifier differs from the labels wherever they are wrong, which gives 1.
    One that differs far less often has seen the votes."""
    choice = np.argmax(lift + np.log(probabilities.mean(axis=0)), axis=1)
    best = probabilities.max(axis=1)
    differences = np.count_nonzero(probabilities[np.arange(len(best)), choice] < best - 1e-9)
    return float((differences + _LUCK) / ((1 - best).sum() + 1))


def agrees(lift: np.ndarray, probabilities: np.ndarray) -> bool:
    """Whether two tables of items by classes clearly covary: the score test of a trust of 0."""
    scores = np.sum(
        (lift - lift.mean(axis=0)) * (probabilities - probabilities.mean(axis=0)), axis=1
    )
    return bool(scores.sum() > _CLEAR * np.linalg.norm(scores))
