"""Draws of the scores as they are reported: within linked items, and in the gold's order."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crowd_models.data.comparisons import Comparisons
from crowd_models.kinds.shared.fit import AnswerFit
from crowd_models.kinds.shared.gold import RandomGold, random_gold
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


def gold_sample(data: Comparisons) -> RandomGold:
    sides, wins = np.append(data.left, data.right), np.append(data.outcome, -data.outcome)
    return random_gold(mean_by(sides, wins, len(data.items)), data.is_gold, data.chosen)


def ranking_of(fit: AnswerFit[Comparisons]) -> Ranking:
    """Gold items take one another's scores in the gold's order.

    How far that moves them, beyond their own uncertainty, shows how far the crowd's standard is
    from the gold's. The other scores are drawn towards 0, and widened, to match.
    """
    data, component = fit.data, components_of(fit.data)
    draws = np.array([each["score"] for each in fit.affordable(_WORK_PER_ITEM * len(component))])
    for draw in draws:
        draw -= mean_by(component, draw, 0)[component]
    gold = _comparable(data.is_gold, component)
    if not len(gold):
        return Ranking(draws, component, 1.0)

    after = _in_gold_order(draws[:, gold], data.known[gold], component[gold])
    sample = _comparable(gold_sample(data).mask, component)
    agreement = 1.0
    if len(sample):
        agreement = _agreement(draws[:, sample], data.known[sample], component[sample])
    noise = np.random.default_rng(0).standard_normal((len(draws) // 2 + 1, len(component)))
    noise = np.stack([noise, -noise], axis=1).reshape(-1, len(component))[: len(draws)]
    draws = agreement * draws + np.sqrt((1 - agreement**2) * np.mean(draws**2)) * noise
    draws[:, gold] = after
    return Ranking(draws, component, agreement)


def _comparable(is_gold: np.ndarray, component: np.ndarray) -> np.ndarray:
    """The positions of the gold items that have another in their component."""
    gold = np.flatnonzero(is_gold)
    return gold[pd.Index(component[gold]).duplicated(keep=False)]


def _in_gold_order(before: np.ndarray, known: np.ndarray, among: np.ndarray) -> np.ndarray:
    after = np.empty(before.shape)
    for old, new in zip(before, after, strict=True):
        new[np.lexsort((old, known, among))] = old[np.lexsort((old, among))]
    return after


def _agreement(before: np.ndarray, known: np.ndarray, among: np.ndarray) -> float:
    """The correlation of the crowd's standard with the gold's, from draws of gold items' scores."""
    after = _in_gold_order(before, known, among)
    # Had the crowd the gold's standard, the gold's order would fit one draw as another draw's does.
    luck = np.empty_like(before)
    for old, other, new in zip(before, np.roll(before, 2, axis=0), luck, strict=True):
        new[np.lexsort((other, among))] = old[np.lexsort((old, among))]
    moved, expected = np.mean((after - before) ** 2), np.mean((luck - before) ** 2)
    variance = np.mean((before - mean_by(among, before.mean(axis=0), 0)[among]) ** 2)
    loss = max(moved - expected, 0) / (2 * variance) * len(known) / (len(known) + _FEWEST_GOLD)
    return max(1 - loss, -1)
