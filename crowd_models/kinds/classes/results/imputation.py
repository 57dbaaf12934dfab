"""Class probabilities that also rest on the variables of a later analysis.

Labels that are drawn from the votes alone are independent of those variables given the votes, which
weakens every association with them (Meng 1994). So the class is regressed on them, with the true
classes summed out:

    P(class k | votes, x) ∝ P(class k | votes) · exp(intercept[k] + x @ slopes[:, k])
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import eye_array, kron
from scipy.special import log_softmax, softmax

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError
from crowd_models.data.item_tables import aligned, indexed
from crowd_models.kinds.classes.constants import CONSTANTS, MOST_VALUES
from crowd_models.kinds.classes.covariates import READERS, Covariates
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.kernels.conditionals import FLOOR
from crowd_models.kinds.classes.posterior import ClassFit, log_priors, mean_point, posterior_classes
from crowd_models.stats.regression import LogLikelihood, posterior_mode


def design_of(given: TableLike, data: Annotations) -> np.ndarray:
    """A column of ones, and the variables as `features` are read, scaled by their prior."""
    frame = aligned("given", indexed("given", given), data.items)
    nothing = Covariates(np.arange(len(data.items)))
    table = READERS["features"](nothing, frame, data.classes)[1]
    if table.size * len(data.classes) > MOST_VALUES:
        raise InputError(f"given has too many numbers and categories: {table.shape[1]:,}.")
    return CONSTANTS.given_sd * np.column_stack([np.ones(len(table)), table])


def probabilities_given(
    fit: ClassFit, design: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each has its own draw of the workers, and of the regression by the Bayesian bootstrap."""
    data = fit.data
    by_class = kron(design, eye_array(len(data.classes)), format="csr")
    while True:
        position = rng.integers(fit.n_draws, size=1)
        log_prior = log_priors(mean_point(fit, position).terms, data)
        log_posterior = np.log(posterior_classes(fit, data, position) + FLOOR)
        weights = rng.exponential(size=len(design))
        log_likelihood = _of_votes(log_posterior, log_prior, weights)
        lift = by_class @ posterior_mode(by_class, log_likelihood)
        yield softmax(log_posterior + lift.reshape(log_posterior.shape), axis=1)


def _of_votes(
    log_posterior: np.ndarray, log_prior: np.ndarray, weights: np.ndarray
) -> LogLikelihood:
    """Up to a constant. The design has a row for each item and class."""

    def log_likelihood(added: np.ndarray) -> tuple[float, np.ndarray]:
        prior = log_softmax(log_prior + added.reshape(log_posterior.shape), axis=1)
        joint = prior + log_posterior - log_prior
        marginal = np.logaddexp.reduce(joint, axis=1)
        slope = np.exp(joint - marginal[:, None]) - np.exp(prior)
        return float(weights @ marginal), (weights[:, None] * slope).ravel()

    return log_likelihood
