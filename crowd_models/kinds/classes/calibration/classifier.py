"""How far the default uses what is known about the items, and its classifier of features.

Each of the fit's items is predicted by folds that leave it out, since a classifier that had seen an
item's label would only repeat it. Surer labels count for more, if the classifier takes weights. The
result is a log-likelihood ratio: the log of the predicted probability over the share of that class
in the training labels.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import InputError, warn
from crowd_models._util.work import report_progress
from crowd_models.kinds.classes.calibration.assessment import assess_votes
from crowd_models.kinds.classes.class_prior import TRUSTS
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.covariates import Covariates, smoothed
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.tallies import without_covariates

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_LINEAR_FORM = ("classifier_weights", "classifier_intercept", "classifier_shares")
_FOLDS = 10
_TUNING_FOLDS = 5
_TIE = 1e-9
_MOST_FOR_TUNING = 4000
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


class Screened(NamedTuple):
    whole: Annotations
    """With its features' predictions."""
    modelled: Annotations
    """With only the tables to be modelled."""
    most_trust: dict[str, float]
    """By the name of each trust."""
    notes: list[str]
    """Why each of the other tables is left out."""


def screen_covariates(data: Annotations, classifier: BaseEstimator | None = None) -> Screened:
    known = data.covariates
    if not known.by_item:
        return Screened(data, data, {}, [])
    plain = without_covariates(data)
    assessment = assess_votes(plain)
    judged = (data.codes.sizes > 0) | data.is_gold
    probabilities = assessment.calibrated(assessment.point).probabilities(plain)
    posterior = assessment.point.classes(plain, assessment.survey.weights)
    if "features" in known and "predicted" not in known:
        known = _cross_predicted(known, _soft_labels(probabilities) * judged[:, None], classifier)

    caps = {}
    unused = {}
    for trust, name in TRUSTS.items():
        if name not in known:
            continue
        lift = known[name][judged]
        novelty = _novelty(lift, posterior[judged])
        caps[trust] = (novelty / CONSTANTS.fresh_novelty) ** CONSTANTS.novelty_power / max(
            lift.std(), 1e-6
        )
        if are_lone(data) and len(np.unique(lift, axis=0)) <= len(data.classes):
            unused[name] = _NO_PATTERN.format(_NAMES[name])
        elif not agrees(lift, probabilities[judged]):  # its noise would still decide the ties
            unused[name] = _USELESS[name]
        elif novelty < CONSTANTS.stale_novelty:  # by now the cap has left next to nothing
            unused[name] = _REPEATS.format(_NAMES[name])
    for reason in unused.values():
        warn(reason)
    modelled = replace(data, covariates=known.without("features", "taught", *unused))
    return Screened(replace(data, covariates=known), modelled, caps, list(unused.values()))


def are_lone(data: Annotations) -> bool:
    return bool(data.n_votes <= CONSTANTS.most_lone * np.count_nonzero(data.codes.sizes))


def _novelty(lift: np.ndarray, probabilities: np.ndarray) -> float:
    """Even a perfect classifier differs from the labels wherever they are wrong, which gives 1.
    One that differs far less often has seen the votes."""
    choice = np.argmax(lift + np.log(probabilities.mean(axis=0)), axis=1)
    best = probabilities.max(axis=1)
    differences = np.count_nonzero(probabilities[np.arange(len(best)), choice] < best - 1e-9)
    return float((differences + CONSTANTS.novelty_luck) / ((1 - best).sum() + 1))


def agrees(lift: np.ndarray, probabilities: np.ndarray) -> bool:
    """Whether two tables of items by classes clearly covary: the score test of a trust of 0."""
    scores = np.sum(
        (lift - lift.mean(axis=0)) * (probabilities - probabilities.mean(axis=0)), axis=1
    )
    return bool(scores.sum() > CONSTANTS.clear_agreement * np.linalg.norm(scores))


def _soft_labels(probabilities: np.ndarray) -> np.ndarray:
    """Items by classes: the likeliest class has its lead over the next, and the rest have 0."""
    second = np.partition(probabilities, -2, axis=1)[:, -2:-1]
    return np.where(probabilities > second + _TIE, probabilities - second, 0).astype(np.float32)


def _cross_predicted(
    known: Covariates, soft_labels: np.ndarray, classifier: BaseEstimator | None
) -> Covariates:
    """``known`` with the table ``predicted``, and what is needed to predict new items."""
    features = known["features"]
    constants = {k: v for k, v in known.constants.items() if "classifier" not in k}
    if classifier is None:
        tuning = np.flatnonzero(soft_labels.any(axis=1))
        tuning = tuning[evenly_spaced(_MOST_FOR_TUNING, len(tuning))]
        classifier = _tuned(features[tuning], soft_labels[tuning])
        constants |= _linear_form(classifier, features, soft_labels)
    else:
        _check(classifier)
    predicted = _out_of_fold(classifier, features, soft_labels, _FOLDS)
    tables = {name: known[name] for name in known.tables}
    tables |= {"predicted": predicted, "taught": soft_labels}
    return replace(known, row=np.arange(len(soft_labels)), tables=tables, constants=constants)


def with_new_predicted(known: Covariates, classifier: BaseEstimator | None) -> Covariates:
    """Fill in the rows of ``predicted`` that `joining.extended` left as NaN."""
    if "predicted" not in known:
        return known
    new = np.isnan(known.tables["predicted"][:, 0])
    if not new.any():
        return known
    features = known.tables["features"]
    predicted = known.tables["predicted"].copy()
    if classifier is not None:
        _check(classifier)
        soft_labels = known.tables["taught"] * ~new[:, None]
        predicted[new] = _lift(classifier, features, soft_labels, features[new])
    elif "classifier_weights" in known.constants:
        weights, intercept, shares = (known.constants[name] for name in _LINEAR_FORM)
        predicted[new] = np.log(smoothed(softmax(features[new] @ weights + intercept, 1)) / shares)
    else:
        raise InputError(
            "This fit was made with your own classifier, which a fit cannot hold. Give it again, "
            "as classifier=; it is trained on the fit's items."
        )
    return replace(known, tables={**known.tables, "predicted": predicted})


def _check(classifier: BaseEstimator) -> None:
    if isinstance(classifier, type) or not all(
        hasattr(classifier, name) for name in ("fit", "predict_proba", "get_params")
    ):
        raise InputError(
            "classifier must be a scikit-learn estimator with predict_proba, such as "
            f"RandomForestClassifier(), not {classifier!r:.80}."
        )


def _tuned(features: np.ndarray, soft_labels: np.ndarray) -> BaseEstimator:
    """The ridge logistic regression that best predicts held-out labels."""
    from sklearn.linear_model import LogisticRegression

    best = None
    best_score = -np.inf
    for variance in CONSTANTS.ridge_variances:
        tried = LogisticRegression(alpha=features.shape[1] / variance, tol=1e-3)
        lift = _out_of_fold(tried, features, soft_labels, _TUNING_FOLDS)
        score = np.vdot(lift, soft_labels)
        if score <= best_score:
            break
        best = tried
        best_score = score
    return best


def _out_of_fold(
    classifier: BaseEstimator, features: np.ndarray, soft_labels: np.ndarray, folds: int
) -> np.ndarray:
    # Each class is dealt out in turn, in an order that does not follow the ids.
    order = np.lexsort(
        (np.random.default_rng(0).random(len(soft_labels)), soft_labels.argmax(axis=1))
    )
    lift = np.zeros(soft_labels.shape)
    for fold in range(min(folds, len(soft_labels))):
        report_progress("Learning from the features", fold / folds)
        held = order[fold::folds]
        training = soft_labels.copy()
        training[held] = 0
        lift[held] = _lift(classifier, features, training, features[held])
    return lift


def _lift(
    classifier: BaseEstimator, features: np.ndarray, soft_labels: np.ndarray, new: np.ndarray
) -> np.ndarray:
    probabilities = np.zeros((len(new), soft_labels.shape[1]))
    fitted = _trained(classifier, features, soft_labels)
    if fitted is None:
        return probabilities
    probabilities[:, fitted.classes_] = fitted.predict_proba(new)
    return np.log(smoothed(probabilities) / _shares(soft_labels))


def _trained(
    classifier: BaseEstimator, features: np.ndarray, soft_labels: np.ndarray
) -> BaseEstimator | None:
    """None if there are not two classes to tell apart."""
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import has_fit_parameter

    if np.count_nonzero(soft_labels.any(axis=0)) < 2:
        return None
    used = soft_labels.any(axis=1)
    leads = soft_labels.max(axis=1)[used]
    is_weighed = has_fit_parameter(classifier, "sample_weight")
    weights = {"sample_weight": leads / leads.mean()} if is_weighed else {}
    # An early stop does no harm, since how far to trust the result is learned.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(classifier).fit(features[used], soft_labels.argmax(axis=1)[used], **weights)


def _shares(soft_labels: np.ndarray) -> np.ndarray:
    return smoothed(soft_labels.sum(axis=0, keepdims=True, dtype=float))[0]


def _linear_form(
    regression: BaseEstimator, features: np.ndarray, soft_labels: np.ndarray
) -> dict[str, np.ndarray]:
    """The regression on all the items, as arrays that a saved fit can hold."""
    n_classes = soft_labels.shape[1]
    weights = np.zeros((features.shape[1], n_classes))
    intercept = np.zeros(n_classes)
    shares = np.full(n_classes, 1 / n_classes)
    fitted = _trained(regression, features, soft_labels)
    if fitted is not None:
        scored = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second is
        intercept[np.setdiff1d(np.arange(n_classes), fitted.classes_)] = -np.inf
        weights[:, scored] = fitted.coef_.T
        intercept[scored] = fitted.intercept_
        shares = _shares(soft_labels)
    return dict(zip(_LINEAR_FORM, (weights, intercept, shares), strict=True))
