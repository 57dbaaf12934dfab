"""How far the votes on an item agree beyond what its class explains.

Given class k, a vote's residual is r = onehot(answer) - C[worker, k]. If workers err independently,
two residuals on one item are uncorrelated. Their intraclass correlation is

    ρ = Σ_items E_k[Σ_{v ≠ w} r_v · r_w] / Σ_items E_k[(n - 1) Σ_v |r_v|²]

Each product has mean 0 whatever decided that a vote was bought, so asking for a third vote only
where two differ does not pass for correlation.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.budget import Budget
from crowd_models.calibration.components import Component
from crowd_models.calibration.one_coin import OneCoin
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item, some_items, tally, worker_rows

_MOST_CLASSES = 100
_NEGLIGIBLE = 1e-3  # a class this improbable is left out of an item's sums
_USUAL = 0.04  # the median estimate on the public sets
_SIGNIFICANT = 3  # standard errors


class Correlation(NamedTuple):
    estimate: float
    error: float

    @property
    def expected(self) -> float:
        """The posterior mean, under an exponential prior. Few votes leave it near the prior's."""
        z = self.estimate / self.error - self.error / _USUAL
        return float(self.error * (z + math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2))))

    @property
    def is_significant(self) -> bool:
        return self.estimate > _SIGNIFICANT * self.error


def residual_correlation(
    data: Annotations, fitted: Component | OneCoin, budget: Budget
) -> Correlation:
    n_classes = len(data.classes)
    data = data.select(items=some_items(data, data.codes.sizes > 1, budget.check // n_classes))
    classes, n = fitted.classes(data), len(data.items)
    products, squares = np.zeros((2, n))
    for k in evenly_spaced(_MOST_CLASSES, n_classes).tolist():
        likely = np.flatnonzero(classes[:, k] > _NEGLIGIBLE)
        some, expected = data.select(items=likely), fitted.given(k)
        total = tally(some) - by_item(some.codes, some.codes.worker, expected)
        # Priors pull all the matrices the same way, which would pass for a shared mistake.
        weights, sizes = classes[likely, k], some.codes.sizes
        pull = weights @ total / max(weights @ sizes, 1e-12)
        total, expected = total - sizes[:, None] * pull, expected + pull
        lengths = 1 - 2 * expected + (expected**2).sum(axis=1, keepdims=True)
        own = by_item(some.codes, worker_rows(some), lengths.ravel())
        products[likely] += weights * ((total**2).sum(axis=1) - own)
        squares[likely] += weights * (sizes - 1) * own
    # One more mistake, so that a crowd that makes none is not divided by nothing.
    total_square = squares.sum() + 2 * max(data.n_votes / max(n, 1), 1)
    estimate = products.sum() / total_square
    error = np.hypot(np.linalg.norm(products - estimate * squares), 4) / total_square
    return Correlation(float(estimate), float(error))
