"""Each judge's own scores, and the items that they favour beside the fit's."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from crowd_models._util.errors import named
from crowd_models.core.fit import Fit, remembered
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import Comparisons
from crowd_models.kinds.comparisons.design import split
from crowd_models.kinds.comparisons.fast_fit import FastFit
from crowd_models.kinds.comparisons.gold import crowd_ranking
from crowd_models.stats.intervals import interval

ENOUGH = 20
"""A judge's comparisons of each item that they saw, on average."""
_MOST_JUDGES = 50
_MOST_COMPARISONS = 50_000
_ROUNDS = 10
_COLUMNS = ["score", "favour", "favour_low", "favour_high", "votes", "is_clear"]


def judges_in(data: Comparisons) -> np.ndarray:
    """The busiest workers, outside any reference, whose own scores can be told.

    One ranking of many items is not enough, so they must have met a pair again or several prompts.
    """
    votes = np.bincount(data.worker, minlength=len(data.workers))

    def distinct(codes: np.ndarray, worker: np.ndarray = data.worker) -> np.ndarray:
        seen = np.sort(codes.astype(np.int64) * len(votes) + worker)  # quicker than hashing
        return np.bincount(seen[np.diff(seen, prepend=-1) > 0] % len(votes), minlength=len(votes))

    n_seen = distinct(np.append(data.left, data.right), np.tile(data.worker, 2))
    pair = np.minimum(data.left, data.right) * np.int64(len(data.items))
    pair += np.maximum(data.left, data.right)
    is_judge = (2 * votes >= ENOUGH * n_seen) & (votes < data.n_votes)
    is_judge &= (distinct(pair) < votes) | (distinct(data.prompt + 1) > 1)
    if data.has_judges:
        is_judge &= ~data.is_reference
    busiest = np.argsort(-votes, kind="stable")
    return np.sort(busiest[is_judge[busiest]][:_MOST_JUDGES])


@remembered
def favours(fit: Fit[Comparisons], ci_prob: float) -> pd.DataFrame:
    """By judge and item. A favour is clear if it is large, and beyond luck among so many."""
    cells, own, favour = _favour_draws(fit)
    table = cells.assign(score=own.mean(axis=0), favour=favour.mean(axis=0))
    table["favour_low"], table["favour_high"] = interval(favour, ci_prob)
    by_luck = favour.std(axis=0) * -ndtri(CONSTANTS.false_alarms / 2 / max(len(table), 1))
    table["is_clear"] = table["favour"].abs() > np.maximum(by_luck, CONSTANTS.strong_bias)
    ids = [fit.data.workers[table["worker"]], fit.data.items[table["item"]]]
    return table[_COLUMNS].set_axis(pd.MultiIndex.from_arrays(ids))


def in_words(clear: pd.DataFrame) -> str:
    """Some clear favours of one judge, the largest first."""
    favour = clear["favour"].droplevel("worker").sort_values(key=abs, ascending=False)
    sides = {"higher": favour.index[favour > 0], "lower": favour.index[favour < 0]}
    return ", and ".join(f"{named('item', x)} {side}" for side, x in sides.items() if len(x))


@remembered
def _favour_draws(fit: Fit[Comparisons]) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The cells of a judge and an item, with draws of their own scores and of their favours."""
    data, rng = fit.data, np.random.default_rng(0)
    ours = crowd_ranking(fit).draws
    is_used = np.isin(data.worker, judges_in(data))
    if not is_used.any():
        none = np.empty((len(ours), 0))
        return pd.DataFrame(columns=["worker", "item", "votes"], dtype=int), none, none
    is_used[rng.permutation(np.flatnonzero(is_used))[_MOST_COMPARISONS:]] = False
    theirs = data.select(votes=is_used)
    cell = theirs.worker * np.int64(len(data.items)) + np.stack([theirs.left, theirs.right])
    codes, cell, votes = np.unique(cell, return_inverse=True, return_counts=True)
    worker, item = np.divmod(codes, len(data.items))
    apart = replace(split(theirs, cell, len(codes)), periods=None)
    found = FastFit(apart, data.leads[is_used]).settled()
    own = found.draws(len(ours) // 2 + 1, rng)["strength"][: len(ours)]

    # Without a reference the scores are the judges' own consensus, so their doubt is no excuse.
    ours = ours if data.has_judges else ours.mean(axis=0, keepdims=True)
    component = found.component
    favour = np.empty_like(own)
    for judge in np.unique(worker):
        at = worker == judge
        favour[:, at] = _beyond_steepness(own[:, at], ours[:, item[at]], component[at])
    return pd.DataFrame({"worker": worker, "item": item, "votes": votes}), own, favour


def _beyond_steepness(own: np.ndarray, ours: np.ndarray, component: np.ndarray) -> np.ndarray:
    """Draws of a judge's scores, less a line through the fit's that outliers hardly move."""
    component = pd.factorize(component)[0]
    noise = own.var(axis=0) + ours.var(axis=0) + CONSTANTS.typical_favour**2
    weight = 1 / noise

    def level(values: np.ndarray) -> np.ndarray:
        return (np.bincount(component, weight * values) / np.bincount(component, weight))[component]

    x, y = ours.mean(axis=0), own.mean(axis=0)
    for _ in range(_ROUNDS):
        x, y = x - level(x), y - level(y)
        slope = max((weight @ (x * y) + 1) / (weight @ x**2 + 1), 0)  # under a Normal(1, 1) prior
        weight = 1 / (noise + (y - slope * x) ** 2)
    return np.array([each - level(each) for each in own - slope * ours])
