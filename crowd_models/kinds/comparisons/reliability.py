"""The posterior of each worker's reliability, on a grid.

Most workers are near 1 and a few are far below, which no normal approximation would capture.
"""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import logit, ndtr, softmax

from crowd_models.inference.effects import SPREAD_DOUBT, probability
from crowd_models.kinds.comparisons.constants import CONSTANTS

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

_N_CELLS = 32
_N_SPREADS = 25
_FARTHEST_SPREAD = 3  # prior standard deviations
_TINY = 1e-300
_SHIFTS = np.linspace(-60, 20, 801)

# The cells are finest near 0 and 1, and symmetric about a half.
_EDGES = np.sin(np.linspace(0, np.pi / 2, _N_CELLS + 1)) ** 2
GRID = (_EDGES[1:] + _EDGES[:-1]) / 2


def reliability_of[A: (np.ndarray, TensorVariable)](shift: A, xp: ModuleType) -> A:
    """Below a half the log-odds fall more slowly, as more workers guess than answer backwards."""
    level = CONSTANTS.typical_logit + shift
    return probability(level + (1 - CONSTANTS.fall) * xp.logaddexp(0, -level), xp)


def shift_of(reliability: np.ndarray) -> np.ndarray:
    """The inverse of `reliability_of`."""
    return np.asarray(np.interp(logit(reliability), logit(reliability_of(_SHIFTS, np)), _SHIFTS))


class Reliabilities(NamedTuple):
    chances: np.ndarray
    """Cells by workers."""
    is_mirrored: bool
    """Whether the scores that they were judged by are better turned upside down."""

    @classmethod
    def given(cls, log_likelihood: np.ndarray) -> Self:
        """From the evidence for each cell and worker, with the workers' spread summed out."""
        likelihood = softmax(log_likelihood, axis=0)
        priors, log_weights = _priors(likelihood.shape[1])
        priors = np.stack([priors, priors[:, ::-1]])
        marginal = priors @ likelihood
        evidence = np.log(marginal).sum(axis=2) + log_weights
        side = int((softmax(evidence).sum(axis=1) * [CONSTANTS.plain_odds, 1]).argmax())
        prior = priors[side].T @ (softmax(evidence[side])[:, None] / marginal[side])
        return cls(prior * likelihood, bool(side))

    def mean_square_slope(self) -> np.ndarray:
        return (2 * GRID - 1) ** 2 @ self.chances

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """For draws by workers, as if their chances were even within each cell."""
        # One interpolation serves all the workers, each on a stretch of its own.
        starts = 2 * np.arange(self.chances.shape[1])[:, None]
        cumulative = np.pad(self.chances.cumsum(axis=0), [(1, 0), (0, 0)]).T + starts
        return np.interp(levels.T + starts, cumulative.ravel(), np.tile(_EDGES, len(starts))).T


def _priors(n_workers: int) -> tuple[np.ndarray, np.ndarray]:
    """The mass of each cell under each of some spreads, and the spreads' log prior."""
    z = np.linspace(-_FARTHEST_SPREAD, _FARTHEST_SPREAD, _N_SPREADS)
    spread = CONSTANTS.reliability_shift.typical * np.exp(SPREAD_DOUBT * z)
    spread *= np.sqrt(1 - 1 / n_workers)  # since the shifts add up to 0
    edges = np.r_[-np.inf, shift_of(_EDGES[1:-1]), np.inf]
    with np.errstate(divide="ignore"):
        below = ndtr(edges / spread[:, None])
    return np.maximum(np.diff(below), _TINY), -(z**2) / 2
