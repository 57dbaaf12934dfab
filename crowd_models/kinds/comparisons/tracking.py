"""The prior of the reference's scores, given those of the judges (Fay and Herriot 1979).

    score[item] = tracking × the judges' score[item] + favour[item]

The favours have heavy tails, since judges who are right about most items can be far out on a few.
Nothing is assumed of the tracking, so judges tell nothing about two items alone.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from crowd_models.inference.effects import SPREAD_DOUBT
from crowd_models.kinds.comparisons.constants import CONSTANTS

_Z = np.linspace(-4, 4, 17)  # of the favours' log spread
_STRETCHES = np.geomspace(1 / 4, 256, 11)  # of one favour's variance
_ROUNDS = 4
_TINY = 1e-4


class Guide(NamedTuple):
    """The judges' scores, in units of their own standard deviation."""

    score: np.ndarray
    variance: np.ndarray
    component: np.ndarray
    """By item, as all the comparisons link them."""

    @classmethod
    def of(cls, score: np.ndarray, variance: np.ndarray, component: np.ndarray) -> Self:
        size = np.mean(score**2) + _TINY
        return cls(score / np.sqrt(size), variance / size, component)

    def precision(self, score: np.ndarray, information: np.ndarray) -> np.ndarray:
        """Of each item's favour, from what the reference's comparisons alone say of its score.

        This normal prior gives the posterior variance that the heavy-tailed one would.
        """
        noise = 1 / np.maximum(information, _TINY)
        spreads = CONSTANTS.typical_favour * np.exp(SPREAD_DOUBT * _Z)
        favours = np.multiply.outer(spreads**2, _STRETCHES)[:, :, None]
        precision = np.full(len(score), CONSTANTS.typical_spread**-2)
        for _ in range(_ROUNDS):
            tracking, residual, freedom = self._line(score, 1 / (noise + 1 / precision))
            total = noise + favours + tracking**2 * self.variance
            chances = _chances(-(freedom * np.log(total) + residual**2 / total) / 2)
            shrinkage = noise / total
            mean = np.sum(chances * shrinkage, axis=(0, 1))
            doubt = np.sum(chances * (shrinkage - mean) ** 2, axis=(0, 1))
            variance = (1 - mean) * noise + doubt * residual**2
            precision = np.maximum(1 / variance - 1 / noise, _TINY)
        return precision

    def _line(self, score: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The weighted regression's slope, its residuals, and each one's degree of freedom."""
        x = self.score - np.average(self.score, weights=weight)
        y = score - np.average(score, weights=weight)
        squares = weight @ x**2 + CONSTANTS.tracking_doubt**-2
        slope = weight @ (x * y) / squares
        leverage = weight * (1 / weight.sum() + x**2 / squares)
        return slope, y - slope * x, 1 - leverage


def _chances(log_likelihood: np.ndarray) -> np.ndarray:
    """The posterior by spread, stretch and item. The stretches make the favours Student's t."""
    half = CONSTANTS.favour_freedom / 2
    prior = softmax(-half * (np.log(_STRETCHES) + 1 / _STRETCHES))
    joint = prior[:, None] * np.exp(log_likelihood - log_likelihood.max(axis=(0, 1)))
    marginal = joint.sum(axis=1, keepdims=True) + np.finfo(float).tiny
    of_spread = softmax(np.log(marginal).sum(axis=(1, 2)) - _Z**2 / 2)
    return of_spread[:, None, None] * joint / marginal
