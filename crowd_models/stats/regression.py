"""Regressions of gold on a model's results, under a prior that the model is right.

Coefficients are standard normal, so a column of the design is scaled by its prior's standard
deviation. The model's own prediction is the offset.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax

_FREEDOM = 2  # of the heavy tails, by which gold can overturn a model altogether

type LogLikelihood = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From what the coefficients add to each row, to the log-likelihood and its slope by row."""


def bernoulli(outcome: np.ndarray, offset: np.ndarray) -> LogLikelihood:
    def log_likelihood(added: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = offset + added
        total = (outcome * log_odds - np.logaddexp(0, log_odds)).sum()
        return total, outcome - expit(log_odds)

    return log_likelihood


def multinomial(one_hot: np.ndarray, offset: np.ndarray) -> LogLikelihood:
    """The design has a row for each item and class."""

    def log_likelihood(added: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(offset + added.reshape(one_hot.shape), axis=1)
        return np.vdot(logs, one_hot), (one_hot - np.exp(logs)).ravel()

    return log_likelihood


def posterior_mode(
    design: np.ndarray | csr_array, log_likelihood: LogLikelihood, n_heavy: int = 0
) -> np.ndarray:
    """The most probable coefficients. The first ``n_heavy`` have Student's t for their prior."""

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        total, slope = log_likelihood(design @ coefficients)
        heavy, normal = np.split(coefficients, [n_heavy])
        penalty = (_FREEDOM + 1) / 2 * np.log1p(heavy**2 / _FREEDOM).sum() + normal @ normal / 2
        pull = np.append((_FREEDOM + 1) * heavy / (_FREEDOM + heavy**2), normal)
        return penalty - total, pull - design.T @ slope

    return minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", tol=1e-10).x


def logistic_posterior(
    design: np.ndarray, outcome: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """By Laplace: the mode, the upper Cholesky factor of the precision, and the log evidence."""
    log_likelihood = bernoulli(outcome, offset)
    mode = posterior_mode(design, log_likelihood)
    chance = expit(offset + design @ mode)
    factor = cholesky(design.T * (chance * (1 - chance)) @ design + np.eye(len(mode)))
    log_posterior = log_likelihood(design @ mode)[0] - mode @ mode / 2
    return mode, factor, log_posterior - np.log(factor.diagonal()).sum()
