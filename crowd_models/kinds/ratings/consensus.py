"""What the crowd makes of each item, and how gold moves that to its own standard.

Workers can all be too harsh, or all miss the same thing, and their ratings cannot show it. Gold
can. It is regressed on the consensus:

    gold[i] = consensus[i] + terms[i] · coefficients + effect[group[i]] + error[i]

The error's variance is the consensus's own plus a shared one. That, and how large coefficients and
effects tend to be, are summed over on a grid. So gold that agrees with the crowd changes little.
"""

from itertools import product
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import softmax

from crowd_models.core.fit import Fit
from crowd_models.data.ids import Column
from crowd_models.kinds.ratings import gaussian_worker, ordinal_worker
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.stats.design import RandomGold, random_gold
from crowd_models.stats.differences import unsampled
from crowd_models.stats.intervals import mean_by

_FILES = {file.MODEL.name: file for file in (gaussian_worker, ordinal_worker)}
MODELS = {name: file.MODEL for name, file in _FILES.items()}
_RATINGS_TO_EARN_A_WEIGHT = 20
_WORK_PER_RATING = 200
# Standard deviations, in units of the ratings' own. Each is as probable as the next, a priori.
_SHARED = np.geomspace(0.03, 3, 24)
_LINE = (0.03, 0.3, 1.5)
_WORKER = (0.005, 0.02, 0.1)
_GROUP = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
_UNSEEN = 0.6  # the effect of a group that the gold passed over
_MOST_WORKERS = 12
_DRAWS = 1000


class Consensus(NamedTuple):
    means: np.ndarray
    """Each item's expected score, given each draw of the workers: draws by items."""
    own_variance: np.ndarray
    """What would stay unknown of each score if the workers were known exactly."""

    @property
    def mean(self) -> np.ndarray:
        return self.means.mean(axis=0, dtype=float)


def model_file(fit: Fit[Ratings]) -> ModuleType:
    return _FILES[fit.info.model]


def consensus_of(fit: Fit[Ratings]) -> Consensus:
    data, weights = fit.data, ([cautious_weights(fit)] if fit.info.calibrated else [])
    means, variance = [], np.zeros(len(data.items))
    for draw in fit.paired_draws(_WORK_PER_RATING * max(data.n_votes, len(data.items))):
        mean, own = model_file(fit).item_scores(draw, data, *weights)
        means.append(mean)
        variance += own
    return Consensus(np.array(means), variance / len(means))


def cautious_weights(fit: Fit[Ratings]) -> np.ndarray:
    """How much each worker's rating counts in `aggregate`.

    The model weighs a worker by slope / noise². But workers who share their mistakes, as LLM judges
    do, look precise to it. So nobody counts for more than the third best, or in a larger crowd the
    best quarter. A worker with few ratings stays near the middle weight.
    """
    n = np.bincount(fit.data.worker, minlength=len(fit.data.workers))
    slope, noise = (np.median(fit.draws[name], axis=0) for name in ("slope", "noise"))
    weights = slope / noise**2
    ranked = -np.sort(-np.abs(weights[n > 0]))
    most = ranked[max(min(2, len(ranked) // 2), len(ranked) // 4)]
    earned = n / (n + _RATINGS_TO_EARN_A_WEIGHT)
    middle = np.median(ranked)
    return np.clip(middle + earned * (weights - middle), -most, most)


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


def gold_sample(data: Ratings) -> RandomGold:
    """Gold on the best items, say, would pull every score up."""
    means = mean_by(data.item, data.value, len(data.items))
    return random_gold(means, data.is_gold, data.chosen)


def anchor(
    data: Ratings,
    is_gold: np.ndarray,
    found: Consensus,
    rng: np.random.Generator,
    group: np.ndarray | None = None,
) -> Anchor:
    """``is_gold`` marks the gold that was picked at random."""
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
    scales = np.array(list(product(_LINE, _WORKER, (1e-6,) if group is None else _GROUP))) * unit
    # A line's slope is less in doubt than its level.
    priors = [known + np.repeat([a, a / 3, b, c], repeats) ** 2 for a, b, c in scales]
    target = (data.known - mean)[is_gold]
    draws, shared, prior = _regression(design, target, own[is_gold], _SHARED * unit, priors, rng)

    effects = np.zeros((_DRAWS, 1))
    if group is not None:
        effects = scales[prior, 2:] * rng.standard_normal((_DRAWS, group.max() + 1))
        effects[:, seen] = draws[:, terms.shape[1] :]
        lacking = unsampled(Column(group, pd.RangeIndex(group.max() + 1)), is_gold)
        unseen = _UNSEEN * unit * rng.standard_normal((_DRAWS // 2, lacking.sum()))
        effects[:, lacking] += np.vstack([unseen, -unseen])
    return Anchor(terms, draws[:, : terms.shape[1]], effects, shared, own)


def _worker_terms(data: Ratings, consensus: np.ndarray) -> list[np.ndarray]:
    """How far each busy worker departs from the consensus, so that gold can reweigh them."""
    n = np.bincount(data.worker)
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
        draws.append(np.stack([mean + steps, mean - steps], axis=1).reshape(2 * n, -1))
    row, column = cells[chosen.repeat(2)].T
    return np.vstack(draws), shared[row], column
