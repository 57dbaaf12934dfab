"""The fast route from features to a class prior: a classifier of the crowd's labels.

Each of the fit's items is predicted by folds that leave it out, since a classifier that had seen an
item's label would only repeat it. The result is a log-likelihood ratio: the log of the predicted
probability over the share of that class in the training labels.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import evenly_spaced, tied_for_best
from crowd_models._util.errors import InputError
from crowd_models._util.progress import report_progress
from crowd_models.data.covariates import Covariates
from crowd_models.data.item_tables import smoothed

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_PARTS = ("weights", "intercept", "shares")
_FOLDS, _TUNING_FOLDS = 10, 5
_VARIANCES = (0.3, 1, 3, 10, 30, 100)  # of the logits, under the ridge's prior
_MOST_FOR_TUNING = 4000


def training_labels(probabilities: np.ndarray) -> np.ndarray:
    """Each item's likeliest class, or -1 if there is a tie."""
    best = tied_for_best(probabilities)
    return np.where(best.sum(axis=1) == 1, best.argmax(axis=1), -1).astype(np.int32)


def cross_predicted(
    known: Covariates, labels: np.ndarray, n_classes: int, classifier: BaseEstimator | None
) -> Covariates:
    """``known`` with the table ``predicted``, and what is needed to predict new items."""
    features, constants = (
        known["features"],
        {k: v for k, v in known.constants.items() if "classifier" not in k},
    )
    if classifier is None:
        tuning = np.flatnonzero(labels >= 0)
        tuning = tuning[evenly_spaced(_MOST_FOR_TUNING, len(tuning))]
        classifier = _tuned(features[tuning], labels[tuning], n_classes)
        constants |= _linear_form(classifier, features, labels, n_classes)
    else:
        _check(classifier)
    predicted = _out_of_fold(classifier, features, labels, n_classes, _FOLDS)
    tables = {name: known[name] for name in known.tables}
    tables |= {"predicted": predicted, "taught": labels}
    return replace(known, row=np.arange(len(labels)), tables=tables, constants=constants)


def with_new_predicted(known: Covariates, classifier: BaseEstimator | None) -> Covariates:
    """Fill in the rows of ``predicted`` that `item_tables.extended` left as NaN."""
    if "predicted" not in known or not (new := np.isnan(known.tables["predicted"][:, 0])).any():
        return known
    features, predicted = known.tables["features"], known.tables["predicted"].copy()
    if classifier is not None:
        _check(classifier)
        labels = np.where(new, -1, known.tables["taught"])
        predicted[new] = _lift(classifier, features, labels, features[new], predicted.shape[1])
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


def _tuned(features: np.ndarray, labels: np.ndarray, n_classes: int) -> BaseEstimator:
    """The ridge logistic regression that best predicts held-out labels."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    best, best_score = None, -np.inf
    for variance in _VARIANCES:
        tried = LogisticRegression(alpha=features.shape[1] / variance, tol=1e-3)
        lift = _out_of_fold(tried, features, labels, n_classes, _TUNING_FOLDS)
        if (score := lift[np.arange(len(labels)), labels].sum()) <= best_score:
            break
        best, best_score = tried, score
    return best


def _out_of_fold(
    classifier: BaseEstimator, features: np.ndarray, labels: np.ndarray, n_classes: int, folds: int
) -> np.ndarray:
    # Each class is dealt out in turn, in an order that does not follow the ids.
    order = np.lexsort((np.random.default_rng(0).random(len(labels)), labels))
    lift = np.zeros((len(labels), n_classes))
    for fold in range(min(folds, len(labels))):
        report_progress("Learning from the features", fold / folds)
        held, taught = order[fold::folds], labels.copy()
        taught[held] = -1
        lift[held] = _lift(classifier, features, taught, features[held], n_classes)
    return lift


def _lift(
    classifier: BaseEstimator,
    features: np.ndarray,
    labels: np.ndarray,
    new: np.ndarray,
    n_classes: int,
) -> np.ndarray:
    probabilities = np.zeros((len(new), n_classes))
    if (fitted := _trained(classifier, features, labels)) is None:
        return probabilities
    probabilities[:, fitted.classes_] = fitted.predict_proba(new)
    return np.log(smoothed(probabilities) / _shares(labels, n_classes))


def _trained(
    classifier: BaseEstimator, features: np.ndarray, labels: np.ndarray
) -> BaseEstimator | None:
    """None if there are not two classes to tell apart."""
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning

    if len(np.unique(labels[labels >= 0])) < 2:
        return None
    # An early stop does no harm, since how far to trust the result is learned.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(classifier).fit(features[labels >= 0], labels[labels >= 0])


def _shares(labels: np.ndarray, n_classes: int) -> np.ndarray:
    return smoothed(np.bincount(labels[labels >= 0], minlength=n_classes)[None])[0]


def _linear_form(
    regression: BaseEstimator, features: np.ndarray, labels: np.ndarray, n_classes: int
) -> dict[str, np.ndarray]:
    """The regression on all the items, as arrays that a saved fit can hold."""
    weights, intercept = np.zeros((features.shape[1], n_classes)), np.zeros(n_classes)
    shares = np.full(n_classes, 1 / n_classes)
    if (fitted := _trained(regression, features, labels)) is not None:
        scored = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second is
        intercept[np.setdiff1d(np.arange(n_classes), fitted.classes_)] = -np.inf
        weights[:, scored], intercept[scored] = fitted.coef_.T, fitted.intercept_
        shares = _shares(labels, n_classes)
    return {
        f"classifier_{name}": each
        for name, each in zip(_PARTS, (weights, intercept, shares), strict=True)
    }
