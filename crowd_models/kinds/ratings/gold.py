"""How gold moves the crowd's scores to its own standard.

Workers can all be too harsh, or all miss the same thing, and their ratings cannot show it. Gold
can. It is regressed on the consensus:

    gold[i] = consensus[i] + terms[i] · coefficients + effect[group[i]] + error[i]

The error's variance is the consensus's own plus a shared one. That, and how large coefficients and
effects tend to be, are summed over on a grid. So gold that agrees with the crowd changes little.
The mean rating of the reference workers serves as gold too, with its noise added to the error.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import ndtri, softmax

from crowd_models.data.ids import Column
from crowd_models.inference.laplace import paired
from crowd_models.kinds.ratings.consensus import Consensus
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.kinds.ratings.reference import Checks, gold_sample
from crowd_models.stats.differences import unsampled
from crowd_models.stats.intervals import mean_by
from crowd_models.stats.scores import correlation

_SHARED = np.geomspace(*CONSTANTS.gold_shared, 24)
_NONE = (1e-6,)  # the prior of a term that is left out
_MOST_WORKERS = 12
_DRAWS = 1000


class Anchor(NamedTuple):
    """Draws of the regression. A score is ``consensus + terms @ coefficients + effect + error``."""

    terms: np.ndarray
    coefficients: np.ndarray
    effects: np.ndarray
    shared: np.ndarray
    """The standard deviation of the error that the workers share."""
    own_variance: np.ndarray

    def scores(
        self, consensus: np.ndarray, group: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each score, as if it were not gold."""
        terms, at = self.terms, np.zeros(len(consensus), int) if group is None else group
        mean = consensus + terms @ self.coefficients.mean(axis=0) + self.effects.mean(axis=0)[at]
        coefficients, effects = (x - x.mean(axis=0) for x in (self.coefficients, self.effects))
        weights = terms @ (coefficients.T @ coefficients) + 2 * (effects.T @ coefficients)[at]
        doubt = (weights * terms).sum(axis=1) / _DRAWS + effects.var(axis=0)[at]
        return mean, self.own_variance + np.mean(self.shared**2) + doubt


def contradiction(data: Ratings, consensus: np.ndarray) -> float | None:
    """The correlation of the random gold with the crowd, if that is too low to be believed.

    Such gold is more often shifted by a row, or on a reversed scale, than right.
    """
    is_gold = gold_sample(data).mask
    if is_gold.sum() <= 3 or data.has_judges:  # beside a reference, the judges may be at fault
        return None
    found = correlation(consensus[is_gold], data.known[is_gold])
    at_most = np.tanh(np.arctanh(0.999 * found) + ndtri(0.9) / np.sqrt(is_gold.sum() - 3))
    is_low = np.less([found, at_most], CONSTANTS.contradicted).all()
    return found if is_low else None


def anchor(
    data: Ratings,
    checks: Checks,
    found: Consensus,
    rng: np.random.Generator,
    group: np.ndarray | None = None,
) -> Anchor:
    is_gold = checks.teaches
    unit = data.value.std()
    mean = found.mean
    spread = mean.std() or unit
    standard = (mean - mean.mean()) / spread
    # The draws' doubt about the level and the stretch of all scores becomes the line's prior.
    level, stretch = found.means.mean(axis=1), found.means @ standard / len(mean)
    own = found.own_variance + np.maximum(
        found.means.var(axis=0) - level.var() - stretch.var() * standard**2, 0
    )
    line = [np.ones(len(mean)), standard]
    if group is not None:
        line.append(mean_by(group, standard, group.max() + 1)[group])
    terms = np.column_stack([*line, *_worker_terms(data, mean)])
    of_gold = np.zeros(is_gold.sum(), int) if group is None else group[is_gold]
    seen, of_gold = np.unique(of_gold, return_inverse=True)
    design = np.hstack([terms[is_gold], np.eye(len(seen))[of_gold]])

    known = np.zeros(design.shape[1])
    known[:2] = level.var(), stretch.var()
    repeats = 1, len(line) - 1, terms.shape[1] - len(line), len(seen)
    sizes = (
        CONSTANTS.gold_line,
        CONSTANTS.gold_worker,
        _NONE if group is None else CONSTANTS.gold_group,
    )
    if contradiction(data, mean) is not None:  # it moves no score, and only widens the intervals
        sizes = _NONE, _NONE, sizes[-1][:1]
        known[:] = 0
    scales = np.array(list(product(*sizes))) * unit
    # A line's slope is less in doubt than its level.
    priors = [known + np.repeat([a, a / 3, b, c], repeats) ** 2 for a, b, c in scales]
    target = (checks.value - mean)[is_gold]
    variance = (own + checks.noise)[is_gold]
    draws, shared, prior = _regression(design, target, variance, _SHARED * unit, priors, rng)

    effects = np.zeros((_DRAWS, 1))
    if group is not None:
        effects = scales[prior, 2:] * rng.standard_normal((_DRAWS, group.max() + 1))
        effects[:, seen] = draws[:, terms.shape[1] :]
        lacking = unsampled(Column(group, pd.RangeIndex(group.max() + 1)), is_gold)
        unseen = CONSTANTS.unseen_group * unit * rng.standard_normal((_DRAWS // 2, lacking.sum()))
        effects[:, lacking] += np.vstack([unseen, -unseen])
    return Anchor(terms, draws[:, : terms.shape[1]], effects, shared, own)


def _worker_terms(data: Ratings, consensus: np.ndarray) -> list[np.ndarray]:
    """How far each busy worker departs from the consensus, so that gold can reweigh them."""
    n = np.bincount(data.worker, minlength=len(data.workers)) * data.in_crowd
    terms = []
    for j in np.argsort(-n, kind="stable")[:_MOST_WORKERS]:
        if n[j] >= max(len(data.items) / 10, 10):
            item, rating = data.item[data.worker == j], data.value[data.worker == j]
            line = np.column_stack([np.ones(len(item)), consensus[item]])
            departure = (rating - line @ np.linalg.lstsq(line, rating)[0]) / data.value.std()
            terms.append(np.nan_to_num(mean_by(item, departure, len(data.items))))
    return terms


def _regression(
    design: np.ndarray,
    target: np.ndarray,
    variance: np.ndarray,
    shared: np.ndarray,
    priors: list[np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws of the coefficients, with the entry of ``shared`` and the prior that each came from."""
    sums = []
    for sd in shared:
        weight = 1 / (variance + sd**2)
        alone = np.log(weight).sum() - weight @ target**2
        sums.append((design.T * weight @ design, design.T * weight @ target, alone))

    def solved(row: int, column: int) -> tuple[float, np.ndarray, np.ndarray]:
        (square, pull, alone), prior = sums[row], priors[column]
        root = np.linalg.cholesky(square + np.diag(1 / prior))
        mean = cho_solve((root, True), pull, check_finite=False)
        evidence = (alone + pull @ mean - np.log(prior).sum()) / 2 - np.log(np.diag(root)).sum()
        return evidence, mean, root

    cells = np.array(list(product(range(len(shared)), range(len(priors)))))
    chances = np.cumsum(softmax([solved(*cell)[0] for cell in cells]))
    chosen = chances.searchsorted((np.arange(_DRAWS // 2) + 0.5) / (_DRAWS // 2))
    draws = []
    for cell, n in zip(*np.unique(chosen, return_counts=True), strict=True):
        _, mean, root = solved(*cells[cell])
        steps = solve_triangular(root.T, rng.standard_normal((len(mean), n))).T
        draws.append(paired(mean + steps, mean - steps))
    row, column = cells[chosen.repeat(2)].T
    return np.vstack(draws), shared[row], column
