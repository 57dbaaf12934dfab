"""Draws of the scores, and what gold does to them. Only its order is used."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models.core.fit import Fit, remembered
from crowd_models.inference.laplace import paired
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import Comparisons
from crowd_models.kinds.comparisons.design import centred, components_of
from crowd_models.stats.design import RandomGold, random_gold
from crowd_models.stats.intervals import mean_by

_WORK_PER_ITEM = 300
_N_STEPS = 100
_NEARLY_ONE = 0.999


class Ranking(NamedTuple):
    draws: np.ndarray
    """Draws by items, with a mean of 0 in each component."""
    component: np.ndarray
    agreement: float = 1.0
    """The correlation of the crowd's standard with that of the random gold."""
    is_contradicted: bool = False
    """Whether the gold is unrelated to the answers, or opposed to them."""


@remembered
def crowd_ranking(fit: Fit[Comparisons]) -> Ranking:
    component = components_of(fit.data)
    draws = fit.paired_draws(_WORK_PER_ITEM * len(component))
    return Ranking(centred(np.array([each["score"] for each in draws]), component), component)


@remembered
def ranking_of(fit: Fit[Comparisons]) -> Ranking:
    return with_gold(crowd_ranking(fit), fit.data)


def gold_sample(data: Comparisons) -> RandomGold:
    sides = np.append(data.left, data.right)
    wins = np.append(data.outcome, -data.outcome)
    return random_gold(mean_by(sides, wins, len(data.items)), data.is_gold, data.chosen)


def with_gold(crowd: Ranking, data: Comparisons) -> Ranking:
    """Gold items take one another's scores in the gold's order.

    The other scores are drawn towards 0, and widened, as far as the crowd's standard is from the
    random gold's. Gold that contradicts the crowd is more likely faulty, so it leaves them alone.
    """
    gold = _comparable(data.is_gold, crowd.component)
    if not len(gold):
        return crowd
    sample = _comparable(gold_sample(data).mask, crowd.component)
    of_sample = _agreement(crowd, data.known, sample)
    is_contradicted = min(of_sample, _agreement(crowd, data.known, gold)) <= 0
    agreement = 1.0 if is_contradicted else of_sample

    n_draws, n_items = crowd.draws.shape
    noise = np.random.default_rng(0).standard_normal((n_draws // 2 + 1, n_items))
    noise = paired(noise, -noise)[:n_draws]
    draws = agreement * crowd.draws + np.sqrt((1 - agreement**2) * np.mean(crowd.draws**2)) * noise
    for new, old in zip(draws, crowd.draws, strict=True):
        new[gold] = _in_gold_order(old[gold], data.known[gold], crowd.component[gold])
    return Ranking(draws, crowd.component, agreement, is_contradicted)


def _comparable(is_gold: np.ndarray, component: np.ndarray) -> np.ndarray:
    """The positions of the gold items that have another in their component."""
    gold = np.flatnonzero(is_gold)
    return gold[pd.Index(component[gold]).duplicated(keep=False)]


def _in_gold_order(score: np.ndarray, known: np.ndarray, among: np.ndarray) -> np.ndarray:
    ordered = np.empty(len(score))
    ordered[np.lexsort((score, known, among))] = score[np.lexsort((score, among))]
    return ordered


def _agreement(crowd: Ranking, known: np.ndarray, gold: np.ndarray) -> float:
    """The posterior median of the correlation between the crowd's standard and the gold's."""
    sets, among = np.unique(crowd.component[gold], return_inverse=True)
    draws = centred(crowd.draws[:, gold], among)
    score = draws.mean(axis=0)
    best = _in_gold_order(score, known[gold], among)
    target = pd.Series(best).groupby([among, known[gold]]).transform("mean").to_numpy()
    if np.allclose(target, 0):
        return 1.0
    seen = np.clip(score @ target / (best @ target), -_NEARLY_ONE, _NEARLY_ONE)
    # The scores' own error hides part of any correlation.
    signal = np.sqrt(np.clip(1 - draws.var(axis=0).sum() / (score @ score), 0, _NEARLY_ONE))

    correlation = np.linspace(-1, 1, 2 * _N_STEPS + 1)
    prior = np.maximum(correlation, 0) ** 2
    prior *= (1 - CONSTANTS.same_standard - CONSTANTS.faulty_gold) / prior.sum()
    prior[-1] += CONSTANTS.same_standard
    prior += prior[::-1] * CONSTANTS.faulty_gold / 2  # reversed
    prior[_N_STEPS] += CONSTANTS.faulty_gold / 2  # shifted
    # Fisher's density of a sample correlation, without its last factor, which is nearly constant.
    degrees = len(gold) - len(sets)
    expected = signal * correlation
    log_density = degrees / 2 * np.log1p(-(expected**2))
    log_density -= (degrees - 1 / 2) * np.log1p(-expected * seen)
    cumulative = np.cumsum(prior * np.exp(log_density - log_density.max()))
    return float(correlation[cumulative.searchsorted(cumulative[-1] / 2)])
