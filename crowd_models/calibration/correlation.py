"""How far the votes on an item agree beyond what its class explains.

Given class k, a vote's residual is r = onehot(answer) - C[worker, k]. If workers err independently,
two residuals on one item are uncorrelated. Their intraclass correlation is

    ρ = Σ_items E_k[Σ_{v ≠ w} r_v · r_w] / Σ_items E_k[(n - 1) Σ_v |r_v|²]

Each product has mean 0 whatever decided that a vote was bought, so asking for a third vote only
where two differ does not pass for correlation.
"""

from typing import NamedTuple

import numpy as np

from crowd_models._util.budget import Budget
from crowd_models.calibration.components import Component
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item, some_items, tally, worker_rows

_NEGLIGIBLE = 1e-3  # a class this improbable is left out of an item's sums
_SIGNIFICANT = 3  # standard errors


class Correlation(NamedTuple):
    estimate: float
    error: float

    @property
    def shrunk(self) -> float:
        """Near 0 while the estimate could be noise, and near the estimate once it cannot."""
        positive = max(self.estimate, 0)
        return positive**3 / max(positive**2 + self.error**2, 1e-300)

    @property
    def is_significant(self) -> bool:
        return self.estimate > _SIGNIFICANT * self.error


def residual_correlation(data: Annotations, fitted: Component, budget: Budget) -> Correlation:
    n_classes = len(data.classes)
    data = data.select(items=some_items(data, data.codes.sizes > 1, budget.check // n_classes))
    classes, n = fitted.classes(data), len(data.items)
    products, squares = np.zeros((2, n))
    for k in range(n_classes):
        likely = np.flatnonzero(classes[:, k] > _NEGLIGIBLE)
        some, expected = data.select(items=likely), fitted.confusion[:, k]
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
