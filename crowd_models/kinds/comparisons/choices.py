"""The weighted log-likelihood of comparisons, with its gradient and information, in one pass.

A comparison holds three choices between two things: which side wins, whether it is a tie, and the
prior's even match. If a choice has the chance p, and the derivatives of its log-odds are x, it adds
weight × (seen - p) × x to the gradient, and weight × p (1 - p) × x² to the information.
"""

from math import copysign, exp, log
from typing import NamedTuple

import numpy as np

from crowd_models.kernels.compilation import compiled, inlined

_BLOCK = 512  # short loops over this many comparisons wait less for memory than one long loop
_MOST_ODDS = 1e40  # so that no product of odds overflows


class Pairs(NamedTuple):
    """By comparison."""

    left: np.ndarray
    right: np.ndarray
    worker: np.ndarray
    seen: np.ndarray
    """Three columns of 0 or 1: left won, right won, and a tie."""
    leads: np.ndarray
    """The left item's lead in each thing that can bias a worker. The first, its side, is 1."""
    mimicry: np.ndarray
    weight: np.ndarray
    trust: np.ndarray
    matches: np.ndarray


class Given(NamedTuple):
    strength: np.ndarray
    tastes: np.ndarray
    """Workers by leads, in log-odds."""
    side_odds: np.ndarray
    """The exponential of the first taste."""
    tie_odds: np.ndarray
    slope: float


class Sums(NamedTuple):
    """Zeros, to be added to. A worker's habits are their tastes, then their log-odds of a tie."""

    by_item: np.ndarray
    by_worker: np.ndarray
    """The gradient: by strength, and by worker and habit."""
    on_gap: np.ndarray
    across: np.ndarray
    on_worker: np.ndarray
    """The information, unless these are empty: on each comparison's gap; on that gap and each of
    its worker's habits; and on each two habits of each worker."""


@inlined
def _bounded(odds: float) -> float:
    return min(max(odds, 1 / _MOST_ODDS), _MOST_ODDS)


@inlined
def _winning(odds: float, pull: float, trust: float) -> tuple[float, float, float, float]:
    """The chances that left and right win, and the derivatives of left's by gap and by bias."""
    over_straight = 1 / (1 + pull * odds)
    over_backwards = 1 / (odds + pull)
    straight = trust * pull * odds * over_straight
    backwards = (1 - trust) * pull * over_backwards
    right = trust * over_straight + (1 - trust) * odds * over_backwards
    one = straight * over_straight
    other = backwards * odds * over_backwards
    return straight + backwards, right, one - other, one + other


@compiled
def add_choices(pairs: Pairs, given: Given, sums: Sums) -> float:
    """Returns the log-likelihood."""
    total = 0.0
    gaps, by_gap = np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(pairs.left), _BLOCK):
        left, right = pairs.left[first : first + _BLOCK], pairs.right[first : first + _BLOCK]
        for k in range(len(left)):
            gaps[k] = given.strength[left[k]] - given.strength[right[k]]
        for k in range(len(left)):
            log_chance, by_gap[k] = _add_answer(first + k, gaps[k], pairs, given, sums)
            total += log_chance
        for k in range(len(left)):
            if pairs.matches[first + k]:
                log_chance, pull = _add_match(first + k, gaps[k], pairs, given, sums)
                total += log_chance
                by_gap[k] += pull
        for k in range(len(left)):
            sums.by_item[left[k]] += by_gap[k]
            sums.by_item[right[k]] -= by_gap[k]
    return total


@inlined
def _add_answer(v: int, gap: float, pairs: Pairs, given: Given, sums: Sums) -> tuple[float, float]:
    """Returns the weighted log-chance of comparison ``v``, and its derivative by the gap."""
    worker, weight = pairs.worker[v], pairs.weight[v]
    won, lost, tied = pairs.seen[v, 0], pairs.seen[v, 1], pairs.seen[v, 2]
    n_tastes = given.tastes.shape[1]
    root = _bounded(exp(gap / 2))
    odds = root * root
    pull = given.side_odds[worker]
    for k in range(1, n_tastes):
        pull = _bounded(pull * exp(given.tastes[worker, k] * pairs.leads[v, k]))

    wins, loses, win_by_gap, win_by_bias = _winning(odds, pull, pairs.trust[v])
    win_precision = weight * (1 - tied) / (wins * loses)
    win_pull = win_precision * (won - wins)
    for k in range(n_tastes):
        sums.by_worker[worker, k] += win_pull * win_by_bias * pairs.leads[v, k]

    share = 1 / (odds + 1 + 2 * root * given.tie_odds[worker])
    decided = share * (odds + 1)
    tie = share * 2 * root * given.tie_odds[worker]
    tie_by_gap = 1 / (odds + 1) - 0.5
    tie_precision = weight * tie * decided
    tie_pull = weight * (tied - tie)
    sums.by_worker[worker, n_tastes] += tie_pull

    if len(sums.on_gap):
        sums.on_gap[v] = win_precision * win_by_gap**2 + tie_precision * tie_by_gap**2
        for k in range(n_tastes):
            by_taste = win_precision * win_by_bias * pairs.leads[v, k]
            sums.across[v, k] = by_taste * win_by_gap
            for j in range(n_tastes):
                sums.on_worker[worker, k, j] += by_taste * win_by_bias * pairs.leads[v, j]
        sums.across[v, n_tastes] = tie_precision * tie_by_gap
        sums.on_worker[worker, n_tastes, n_tastes] += tie_precision
    chance = tied * tie + decided * (won * wins + lost * loses)
    return weight * log(chance), win_pull * win_by_gap + tie_pull * tie_by_gap


@inlined
def _add_match(v: int, gap: float, pairs: Pairs, given: Given, sums: Sums) -> tuple[float, float]:
    """The same for the even match that goes with it, which is half won and half lost."""
    worker, weight, mimicry = pairs.worker[v], pairs.matches[v], pairs.mimicry[v]
    log_odds = given.slope * gap + mimicry * given.tastes[worker, 0]
    total_odds = 1 + exp(-abs(log_odds))
    likelier = 1 / total_odds
    pull = weight * copysign(likelier - 0.5, -log_odds)
    sums.by_worker[worker, 0] += pull * mimicry
    if len(sums.on_gap):
        precision = weight * likelier * (1 - likelier)
        sums.on_gap[v] += precision * given.slope**2
        sums.across[v, 0] += precision * given.slope * mimicry
        sums.on_worker[worker, 0, 0] += precision * mimicry**2
    return -weight * (log(total_odds) + abs(log_odds) / 2), pull * given.slope
