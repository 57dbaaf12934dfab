"""The true class of an item given its votes and its group, learned from random gold.

A judge can favour one system, so a correction for all groups alike would miss. For each class, a
logistic regression predicts the gold from the calibrated probability, from the vote share, and from
their means in the item's group. It has a partly pooled effect for each group. The prior is centred
on that probability; the posterior is Laplace's, mixed over the spread of the groups' effects.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.special import expit, log_expit, logit, softmax

_CLIP = 1e-3
# The prior's standard deviations, for the columns of `_design`.
_SCALES = np.array([2.0, 0.5, 2.0, 0.5, 3.0])
_SPREADS = np.geomspace(0.15, 3, 9)
_USUAL_SPREAD, _SPREAD_SD = 0.7, 0.7
_NEWTON_STEPS = 50


class GoldRegression(NamedTuple):
    """Draws of one class's regression."""

    offset: np.ndarray
    design: np.ndarray
    slopes: np.ndarray
    effects: np.ndarray
    """Draws by groups."""

    def probabilities(self, draws: slice, items: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Draws by items."""
        fixed = self.offset[items] + self.slopes[draws] @ self.design[items].T
        return expit(fixed + self.effects[draws][:, group[items]])


def regress_gold(
    rng: np.random.Generator,
    n_draws: int,
    blind: np.ndarray,
    vote_share: np.ndarray,
    group: np.ndarray,
    gold: np.ndarray,
    is_class: np.ndarray,
) -> GoldRegression:
    """``gold`` holds positions of items, and ``is_class`` their outcomes."""
    offset = logit(blind.clip(_CLIP, 1 - _CLIP))
    design = _design(offset, vote_share, group)
    seen, member = np.unique(group[gold], return_inverse=True)
    columns = np.column_stack([design[gold], np.eye(len(seen))[member]])
    modes, factors, evidence = [], [], []
    for spread in _SPREADS:
        scales = np.append(_SCALES, np.full(len(seen), spread))
        mode, factor, of_gold = _laplace(columns * scales, offset[gold], is_class)
        modes.append(scales * mode)
        factors.append((scales, factor))
        evidence.append(of_gold - (np.log(spread / _USUAL_SPREAD) / _SPREAD_SD) ** 2 / 2)

    chosen = rng.choice(len(_SPREADS), n_draws, p=softmax(evidence))
    draws = rng.standard_normal((n_draws, columns.shape[1]))
    for s, (scales, factor) in enumerate(factors):
        draws[chosen == s] = modes[s] + scales * solve_triangular(factor, draws[chosen == s].T).T
    effects = _SPREADS[chosen, None] * rng.standard_normal((n_draws, group.max() + 1))
    effects[:, seen] = draws[:, len(_SCALES) :]
    return GoldRegression(offset, design, draws[:, : len(_SCALES)], effects)


def _design(score: np.ndarray, vote_share: np.ndarray, group: np.ndarray) -> np.ndarray:
    own = np.column_stack([score, vote_share - 0.5])
    means = np.column_stack([np.bincount(group, each) / np.bincount(group) for each in own.T])
    return np.column_stack([np.ones(len(own)), own, means[group] - own.mean(axis=0)])


def _laplace(
    x: np.ndarray, offset: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Under a standard normal prior: the mode, the upper Cholesky factor of the precision, and the
    log evidence."""

    def log_posterior(w: np.ndarray) -> float:
        return log_expit(np.where(y, 1, -1) * (offset + x @ w)).sum() - w @ w / 2

    w = np.zeros(x.shape[1])
    for _ in range(_NEWTON_STEPS):
        p = expit(offset + x @ w)
        factor = cho_factor((x.T * (p * (1 - p))) @ x + np.eye(len(w)))
        move, before = cho_solve(factor, x.T @ (y - p) - w), log_posterior(w)
        while np.abs(move).max() > 1e-6 and log_posterior(w + move) < before:
            move /= 2
        if np.abs(move).max() <= 1e-6:
            break
        w = w + move
    return w, factor[0], log_posterior(w) - np.log(factor[0].diagonal()).sum()
