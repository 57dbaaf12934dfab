"""The weighted log-likelihood of comparisons, with its gradient and information, in one pass.

A comparison holds three choices between two things: which side wins, whether it is a tie, and the
prior's even match. If a choice has the chance p, and the derivatives of its log-odds are x, it adds
weight × (seen - p) × x to the gradient, and weight × p (1 - p) × x² to the information.
"""

from math import copysign, exp, log
from typing import NamedTuple

import numpy as np

from crowd_models.kernels.compilation import compiled, inlined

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
    roots: np.ndarray
    """The exponential of half of each item's strength."""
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
    """Returns the log-likelihood. Exponentials are by item and worker where they can be."""
    tie_at = given.tastes.shape[1]
    total = 0.0
    for v in range(len(pairs.left)):
        left, right, worker = pairs.left[v], pairs.right[v], pairs.worker[v]
        weight, mimicry, matches = pairs.weight[v], pairs.mimicry[v], pairs.matches[v]
        won, lost, tied = pairs.seen[v, 0], pairs.seen[v, 1], pairs.seen[v, 2]
        root = _bounded(given.roots[left] / given.roots[right])
        odds = root * root
        pull = given.side_odds[worker]
        for k in range(1, tie_at):
            pull *= _bounded(exp(given.tastes[worker, k] * pairs.leads[v, k]))

        wins, loses, win_by_gap, win_by_bias = _winning(odds, _bounded(pull), pairs.trust[v])
        win_precision = weight * (1 - tied) / (wins * loses)
        win_pull = win_precision * (won - wins)

        share = 1 / (odds + 1 + 2 * root * given.tie_odds[worker])
        decided = share * (odds + 1)
        tie = share * 2 * root * given.tie_odds[worker]
        tie_by_gap = 1 / (odds + 1) - 0.5
        tie_precision = weight * tie * decided
        tie_pull = weight * (tied - tie)
        total += weight * log(tied * tie + decided * (won * wins + lost * loses))

        match_precision = match_pull = 0.0
        if matches:
            log_odds = given.slope * (given.strength[left] - given.strength[right])
            log_odds += mimicry * given.tastes[worker, 0]
            likelier = 1 / (1 + exp(-abs(log_odds)))
            match_precision = matches * likelier * (1 - likelier)
            match_pull = matches * copysign(likelier - 0.5, -log_odds)
            total += matches * (log(likelier) - abs(log_odds) / 2)

        by_gap = win_pull * win_by_gap + tie_pull * tie_by_gap + match_pull * given.slope
        sums.by_item[left] += by_gap
        sums.by_item[right] -= by_gap
        sums.by_worker[worker, 0] += win_pull * win_by_bias + match_pull * mimicry
        for k in range(1, tie_at):
            sums.by_worker[worker, k] += win_pull * win_by_bias * pairs.leads[v, k]
        sums.by_worker[worker, tie_at] += tie_pull
        if not len(sums.on_gap):
            continue

        on_gap = win_precision * win_by_gap**2 + tie_precision * tie_by_gap**2
        sums.on_gap[v] = on_gap + match_precision * given.slope**2
        for k in range(tie_at):
            by_taste = win_precision * win_by_bias * pairs.leads[v, k]
            sums.across[v, k] = by_taste * win_by_gap
            for j in range(tie_at):
                sums.on_worker[worker, k, j] += by_taste * win_by_bias * pairs.leads[v, j]
        sums.across[v, 0] += match_precision * given.slope * mimicry
        sums.across[v, tie_at] = tie_precision * tie_by_gap
        sums.on_worker[worker, 0, 0] += match_precision * mimicry**2
        sums.on_worker[worker, tie_at, tie_at] += tie_precision
    return total
