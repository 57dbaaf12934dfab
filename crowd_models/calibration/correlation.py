"""How far the votes on an item agree beyond what its class explains.

Given class k, a vote's residual is r = onehot(answer) - C[worker, k]. If workers err independently,
two residuals on one item are uncorrelated. Their intraclass correlation is

    Σ_items E_k[Σ_{v ≠ w} r_v · r_w] / Σ_items E_k[(n - 1) Σ_v |r_v|²]

Each product has mean 0 whatever decided that a vote was bought, so asking for a third vote only
where two differ does not pass for correlation.

A fit takes some of the correlation for skill. Of the n (n - 1) / 2 pairs among n workers, their n
accuracies use up n, so only (n - 3) / (n - 1) of it is left to see. With three votes none is, and
the prior decides.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.budget import Budget
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item, some_items, tally, worker_rows
from crowd_models.fit.posterior import Point
from crowd_models.models.classes.sturdy_worker import USUAL_CORRELATION
from crowd_models.weights.weights import Weights

_SKILL_POWER = 0.25  # a larger one leaves too few workers to show anything
_MOST_CLASSES = 100
_NEGLIGIBLE = 1e-3  # a class this improbable is left out of an item's sums
_SIGNIFICANT = 3  # standard errors
_ROOTS = (np.arange(2000) + 0.5) / 2000  # of the correlations that are tried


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
        return self.estimate > _SIGNIFICANT * self.error


def residual_correlation(data: Annotations, point: Point, weights: Weights) -> Correlation:
    n_classes = len(data.classes)
    data = data.select(items=some_items(data, data.codes.sizes > 0, Budget.check // n_classes))
    classes = point.classes(data, weights)
    # Those who guess share no mistakes, and would hide those of the workers who decide the labels.
    skill = (point.matrices.diagonal.sum(axis=1) - 1) / (n_classes - 1)
    weights = weights._replace(voice=weights.voice * np.abs(skill) ** _SKILL_POWER)
    votes = _n_votes(data, weights).mean()
    # How far a worker's repeats overlap is measured apart, so here they share one vote.
    weights = weights._replace(repeat_overlap=np.ones_like(weights.voice))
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
    voice = weights.voice[data.codes.worker]
    unit = np.average(voice**2, weights=_weight(data, weights) * voice + 1e-300) + 1e-300
    total_square = squares.sum() + 2 * unit * n.mean()
    estimate = float(products.sum() / total_square)
    error = float(np.hypot(np.linalg.norm(products - estimate * squares), 4 * unit) / total_square)
    visible = n @ np.maximum(n - 3, 0) / max(n @ (n - 1), 1e-9)
    return Correlation(
        estimate, error, _posterior_mean(estimate, error, visible), max(float(votes), 1)
    )


def _weight(data: Annotations, weights: Weights) -> np.ndarray:
    return weights.of_votes(data.codes) * weights.voice[data.codes.worker]


def _n_votes(data: Annotations, weights: Weights) -> np.ndarray:
    """By item: Kish's effective number."""
    weight, item = _weight(data, weights), data.codes.item
    total = np.bincount(item, weight, len(data.items))
    squares = np.bincount(item, weight * weights.voice[data.codes.worker], len(data.items))
    return total**2 / np.maximum(squares, 1e-300)


def _residuals(
    data: Annotations, expected: np.ndarray, weights: Weights, probability: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each item's terms of the ratio for one class, whose ``probability`` is given."""
    codes, weight = data.codes, _weight(data, weights)
    mass = np.bincount(codes.item, weight, len(data.items))
    total = tally(data, weight) - by_item(codes, codes.worker, expected, weight)
    # Priors pull all the matrices the same way, which would pass for a shared mistake.
    pull = probability @ total / max(probability @ mass, 1e-12)
    total -= mass[:, None] * pull
    expected = expected + pull
    lengths = 1 - 2 * expected + (expected**2).sum(axis=1, keepdims=True)
    # Repeats and copies are known to go together, so each such set stands for one vote.
    own = by_item(codes, worker_rows(data), lengths.ravel(), weight * weights.voice[codes.worker])
    pairs = np.maximum(_n_votes(data, weights) - 1, 0)
    return probability * ((total**2).sum(axis=1) - own), probability * pairs * own


def _posterior_mean(estimate: float, error: float, visible: float) -> float:
    """The prior is a gamma of shape 1/2 around the usual value, so its root is half-normal."""
    tried = _ROOTS**2
    log_likelihood = -(((visible * tried - estimate) / error) ** 2) / 2
    return float(softmax(log_likelihood - tried / (2 * USUAL_CORRELATION)) @ tried)
