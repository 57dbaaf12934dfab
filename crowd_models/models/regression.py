"""Updates of a multinomial regression's coefficients, given the items' classes."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from crowd_models.kernels.conditionals import Rng, step

SPREAD_SD = 1.0
_EM_STEPS = 5
_MOST_LEAPS = 24


def log_likelihood(logits: np.ndarray, classes: np.ndarray) -> float:
    return float(np.vdot(classes, log_softmax(logits, axis=1)))


class Regression(NamedTuple):
    """The features along their principal axes, where the posterior is nearly uncorrelated."""

    rotated: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    """The sum of squares along each axis."""

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        features = features.astype(float)
        variances, axes = np.linalg.eigh(features.T @ features)
        return cls(features @ axes, axes, variances.clip(0))

    @property
    def usual_spread(self) -> float:
        """Its log, at which all the features together move a logit by about 1."""
        return -math.log(len(self.axes)) / 2

    def start(self, n_classes: int) -> dict[str, np.ndarray]:
        zeros, spread = np.zeros((len(self.axes), n_classes)), np.array(math.exp(self.usual_spread))
        return {"coefficients": zeros, "unit_coefficients": zeros, "coefficient_spread": spread}

    def update(
        self,
        rng: Rng,
        terms: dict[str, np.ndarray],
        logits: np.ndarray,
        classes: np.ndarray,
        is_flat: bool,
    ) -> tuple[np.ndarray, float]:
        """Change ``terms``, and return the new logits and the log prior."""
        slopes, spread = self.axes.T @ terms["coefficients"], float(terms["coefficient_spread"])
        rest, n_classes = logits - self.rotated @ slopes, logits.shape[1]
        precision, curvature = (not is_flat) / spread**2, self.variances / n_classes
        scale = (curvature + 1 / spread**2)[:, None] ** -0.5

        def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
            slopes = scale * x.reshape(-1, n_classes)
            logs = log_softmax(rest + self.rotated @ slopes, axis=1)
            gradient = self.rotated.T @ (np.exp(logs) - classes) + precision * slopes
            value = precision * np.vdot(slopes, slopes) / 2 - np.vdot(classes, logs)
            return value, (scale * gradient).ravel()

        x = (slopes / scale).ravel()
        if rng is None:
            x = minimize(loss, x, jac=True, method="L-BFGS-B", options={"maxiter": _EM_STEPS}).x
        else:
            x = _hamiltonian_move(rng, loss, x, n_classes)
        unit = scale * x.reshape(-1, n_classes) / spread
        effect, size = self.rotated @ unit, np.vdot(unit, unit)

        def of_spread(log_spread: float) -> float:
            total = -(((log_spread - self.usual_spread) / SPREAD_SD) ** 2) / 2
            if rng is None:
                total -= (n_classes - 1) / 2 * np.log1p(math.exp(2 * log_spread) * curvature).sum()
            return total

        def with_units_held(x: float) -> float:
            return log_likelihood(rest + math.exp(x) * effect, classes) + of_spread(x)

        def with_slopes_held(x: float) -> float:
            n_free = 0 if rng is None else len(unit) * (n_classes - 1)
            return of_spread(x) - size * math.exp(2 * (first - x)) / 2 - n_free * x

        # The first move mixes well if the features say little, and the second if they say much.
        first = second = math.log(spread)
        if not is_flat:
            first = step(rng, with_units_held, first, 0.3, ())
            second = step(rng, with_slopes_held, first, 2 / math.sqrt(unit.size), ())
        terms["coefficients"] = math.exp(first) * self.axes @ unit
        terms["coefficient_spread"] = np.array(math.exp(second))
        terms["unit_coefficients"] = terms["coefficients"] / terms["coefficient_spread"]
        return rest + math.exp(first) * effect, 0.0 if is_flat else with_slopes_held(second)


def _hamiltonian_move(
    rng: np.random.Generator,
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    n_classes: int,
) -> np.ndarray:
    """One HMC transition, for a target of about unit scale whose rows sum to 0."""
    noise = rng.standard_normal(len(start)).reshape(-1, n_classes)
    momentum = (noise - noise.mean(axis=1, keepdims=True)).ravel()
    length = rng.uniform(0.4, 1.2) * len(start) ** -0.25
    x, (value, gradient) = start, loss(start)
    energy = value + momentum @ momentum / 2
    for _ in range(min(math.ceil(2 / length), _MOST_LEAPS)):
        momentum = momentum - length / 2 * gradient
        x = x + length * momentum
        value, gradient = loss(x)
        momentum -= length / 2 * gradient
    return x if value + momentum @ momentum / 2 - energy < rng.standard_exponential() else start
