"""The fast route from features to a class prior: a classifier of the crowd's labels.

Each of the fit's items is predicted by folds that leave it out, since a classifier that had seen an
item's label would only repeat it. Surer labels count for more, if the classifier takes weights. The
result is a log-likelihood ratio: the log of the predicted probability over the share of that class
in the training labels.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import InputError
from crowd_models._util.progress import report_progress
from crowd_models.data.covariates import Covariates
from crowd_models.data.item_tables import smoothed

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_PARTS = ("weights", "intercept", "shares")
_FOLDS, _TUNING_FOLDS = 10, 5
_VARIANCES = (0.3, 1, 3, 10, 30, 100)  # of the logits, under the ridge's prior
_TIE = 1e-9
_MOST_FOR_TUNING = 4000


def lessons_from(probabilities: np.ndarray) -> np.ndarray:
    """Items by classes: the likeliest class has its lead over the next, and the rest have 0."""
    second = np.partition(probabilities, -2, axis=1)[:, -2:-1]
    return np.where(probabilities > second + _TIE, probabilities - second, 0).astype(np.float32)


def cross_predicted(
    known: Covariates, lessons: np.ndarray, classifier: BaseEstimator | None
) -> Covariates:
    """``known`` with the table ``predicted``, and what is needed to predict new items."""
    features, constants = (
        known["features"],
        {k: v for k, v in known.constants.items() if "classifier" not in k},
    )
    if classifier is None:
        tuning = np.flatnonzero(lessons.any(axis=1))
        tuning = tuning[evenly_spaced(_MOST_FOR_TUNING, len(tuning))]
        classifier = _tuned(features[tuning], lessons[tuning])
        constants |= _linear_form(classifier, features, lessons)
    else:
        _check(classifier)
    predicted = _out_of_fold(classifier, features, lessons, _FOLDS)
    tables = {name: known[name] for name in known.tables}
    tables |= {"predicted": predicted, "taught": lessons}
    return replace(known, row=np.arange(len(lessons)), tables=tables, constants=constants)


def with_new_predicted(known: Covariates, classifier: BaseEstimator | None) -> Covariates:
    """Fill in the rows of ``predicted`` that `item_tables.extended` left as NaN."""
    if "predicted" not in known or not (new := np.isnan(known.tables["predicted"][:, 0])).any():
        return known
    features, predicted = known.tables["features"], known.tables["predicted"].copy()
    if classifier is not None:
        _check(classifier)
        lessons = known.tables["taught"] * ~new[:, None]
        predicted[new] = _lift(classifier, features, lessons, features[new])
    elif "classifier_weights" in known.constants:
        weights, intercept, shares = (known.constants[f"classifier_{each}"] for each in _PARTS)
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


def _tuned(features: np.ndarray, lessons: np.ndarray) -> BaseEstimator:
    """The ridge logistic regression that best predicts held-out labels."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    best, best_score = None, -np.inf
    for variance in _VARIANCES:
        tried = LogisticRegression(alpha=features.shape[1] / variance, tol=1e-3)
        lift = _out_of_fold(tried, features, lessons, _TUNING_FOLDS)
        if (score := np.vdot(lift, lessons)) <= best_score:
            break
        best, best_score = tried, score
    return best


def _out_of_fold(
    classifier: BaseEstimator, features: np.ndarray, lessons: np.ndarray, folds: int
) -> np.ndarray:
    # Each class is dealt out in turn, in an order that does not follow the ids.
    order = np.lexsort((np.random.default_rng(0).random(len(lessons)), lessons.argmax(axis=1)))
    lift = np.zeros(lessons.shape)
    for fold in range(min(folds, len(lessons))):
        report_progress("Learning from the features", fold / folds)
        held, taught = order[fold::folds], lessons.copy()
        taught[held] = 0
        lift[held] = _lift(classifier, features, taught, features[held])
    return lift


def _lift(
    classifier: BaseEstimator,
    features: np.ndarray,
    lessons: np.ndarray,
    new: np.ndarray,
) -> np.ndarray:
    probabilities = np.zeros((len(new), lessons.shape[1]))
    if (fitted := _trained(classifier, features, lessons)) is None:
        return probabilities
    probabilities[:, fitted.classes_] = fitted.predict_proba(new)
    return np.log(smoothed(probabilities) / _shares(lessons))


def _trained(
    classifier: BaseEstimator, features: np.ndarray, lessons: np.ndarray
) -> BaseEstimator | None:
    """None if there are not two classes to tell apart."""
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import has_fit_parameter

    if np.count_nonzero(lessons.any(axis=0)) < 2:
        return None
    used = lessons.any(axis=1)
    leads = lessons.max(axis=1)[used]
    is_weighed = has_fit_parameter(classifier, "sample_weight")
    weights = {"sample_weight": leads / leads.mean()} if is_weighed else {}
    # An early stop does no harm, since how far to trust the result is learned.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(classifier).fit(features[used], lessons.argmax(axis=1)[used], **weights)


def _shares(lessons: np.ndarray) -> np.ndarray:
    return smoothed(lessons.sum(axis=0, keepdims=True, dtype=float))[0]


def _linear_form(
    regression: BaseEstimator, features: np.ndarray, lessons: np.ndarray
) -> dict[str, np.ndarray]:
    """The regression on all the items, as arrays that a saved fit can hold."""
    n_classes = lessons.shape[1]
    weights, intercept = np.zeros((features.shape[1], n_classes)), np.zeros(n_classes)
    shares = np.full(n_classes, 1 / n_classes)
    if (fitted := _trained(regression, features, lessons)) is not None:
        scored = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second is
        intercept[np.setdiff1d(np.arange(n_classes), fitted.classes_)] = -np.inf
        weights[:, scored], intercept[scored] = fitted.coef_.T, fitted.intercept_
        shares = _shares(lessons)
    return {
        f"classifier_{name}": each
        for name, each in zip(_PARTS, (weights, intercept, shares), strict=True)
    }
