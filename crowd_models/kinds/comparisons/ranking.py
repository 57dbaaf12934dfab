"""Draws of the scores as they are reported: within linked items, and in the gold's order."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crowd_models.data.comparisons import Comparisons
from crowd_models.kinds.shared.fit import AnswerFit
from crowd_models.kinds.shared.gold import looks_random
from crowd_models.kinds.shared.tables import mean_by

_WORK_PER_ITEM = 300
_FEWEST_GOLD = 5


class Ranking(NamedTuple):
    draws: np.ndarray
    """Draws by items, with a mean of 0 in each component."""
    component: np.ndarray
    agreement: float
    """The correlation of the crowd's scores with the gold's standard; 1 if nothing refutes it."""


def components_of(data: Comparisons) -> np.ndarray:
    """Numbers for the sets of items that chains of comparisons link, the largest first."""
    n_items = len(data.items)
    links = coo_array((np.ones(data.n_votes, bool), (data.left, data.right)), (n_items, n_items))
    found = connected_components(links, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]


def ranks(scores: np.ndarray, component: np.ndarray) -> np.ndarray:
    """1 for the best of each component."""
    order = np.lexsort((-scores, component))
    found = np.empty(len(order), np.int32)
    found[order] = np.arange(len(order)) - component[order].searchsorted(component[order]) + 1
    return found


def gold_looks_random(data: Comparisons) -> bool:
    sides, wins = np.append(data.left, data.right), np.append(data.outcome, -data.outcome)
    return looks_random(mean_by(sides, wins, len(data.items)), np.isfinite(data.known))


def ranking_of(fit: AnswerFit[Comparisons]) -> Ranking:
    """Gold items take one another's scores in the gold's order.

    How far that moves them, beyond their own uncertainty, shows how far the crowd's standard is
    from the gold's. The other scores are drawn towards 0, and widened, to match.
    """
    data, component = fit.data, components_of(fit.data)
    draws = np.array([each["score"] for each in fit.affordable(_WORK_PER_ITEM * len(component))])
    for draw in draws:
        draw -= mean_by(component, draw, 0)[component]
    gold = np.flatnonzero(np.isfinite(data.known))
    gold = gold[pd.Index(component[gold]).duplicated(keep=False)]
    if not len(gold):
        return Ranking(draws, component, 1.0)

    before, after, among = draws[:, gold], np.empty((len(draws), len(gold))), component[gold]
    for old, new in zip(before, after, strict=True):
        new[np.lexsort((old, data.known[gold], among))] = old[np.lexsort((old, among))]
    # Had the crowd the gold's standard, the gold's order would fit one draw as another draw's does.
    luck = np.empty_like(before)
    for old, other, new in zip(before, np.roll(before, 2, axis=0), luck, strict=True):
        new[np.lexsort((other, among))] = old[np.lexsort((old, among))]
    moved, expected = np.mean((after - before) ** 2), np.mean((luck - before) ** 2)
    variance = np.mean((before - mean_by(among, before.mean(axis=0), 0)[among]) ** 2)
    loss = max(moved - expected, 0) / (2 * variance) * len(gold) / (len(gold) + _FEWEST_GOLD)
    agreement = max(1 - loss, -1) if gold_looks_random(data) else 1
    noise = np.random.default_rng(0).standard_normal((len(draws) // 2 + 1, len(component)))
    noise = np.stack([noise, -noise], axis=1).reshape(-1, len(component))[: len(draws)]
    draws = agreement * draws + np.sqrt((1 - agreement**2) * np.mean(draws**2)) * noise
    draws[:, gold] = after
    return Ranking(draws, component, agreement)
