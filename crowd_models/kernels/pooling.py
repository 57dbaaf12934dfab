"""Pooled Worker's Gibbs updates. What the rows shrink towards is drawn with them integrated out.

A row with the prior Dirichlet(α) gives its counts n the probability

    Γ(Σα) / Γ(Σα + Σn) · Π_l Γ(α_l + n_l) / Γ(α_l)

Seat the votes of each cell at the tables of a Chinese restaurant with concentration α_l (Teh et al.
2006). Given t tables, the cell's factor is proportional to α_l^t, so each table is one draw from
the mixture that makes up α_l, and the mixture's weights are conjugate.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from crowd_models.kernels.compilation import inlined, jitable
from crowd_models.kernels.conditionals import beta, dirichlet, log_sigmoid, sigmoid, step

UNSKILLED = 2.0
"""The second shape of the Beta from which skills come."""


class Prior(NamedTuple):
    crowd_skill: np.ndarray
    pooling: np.ndarray
    habit: np.ndarray
    mistakes: np.ndarray
    floor: np.ndarray


class Parameters(NamedTuple):
    confusion: np.ndarray
    skill: np.ndarray
    conformity: np.ndarray
    habit: np.ndarray
    mistakes: np.ndarray
    crowd_skill: np.ndarray
    pooling: np.ndarray


@inlined
def _log_rising(x: float, n: float) -> float:
    """log Γ(x + n) / Γ(x). Most counts are small, and then a product is quicker."""
    if n > 12:
        return lgamma(x + n) - lgamma(x)
    product = 1.0
    for term in range(int(n)):
        product *= x + term
    return np.log(product)


@inlined
def _sources(p: Parameters, j: int, true: int, given: int) -> tuple[float, float, float]:
    """What skill, the crowd's mistakes and habit each add to one cell's concentration."""
    guessing = p.pooling[0] * (1 - p.skill[j])
    return (
        p.pooling[0] * p.skill[j] * (true == given),
        guessing * p.conformity[j] * p.mistakes[true, given],
        guessing * (1 - p.conformity[j]) * p.habit[j, given],
    )


@inlined
def _tables(
    rng: np.random.Generator, votes: float, parts: tuple[float, float, float], floor: float
) -> tuple[float, float, float]:
    """How many tables of each of the `_sources` one cell's votes open."""
    first, second, third = parts
    total = first + second + third + floor
    n_first = n_two = n_three = seated = 0.0
    while seated < votes:
        span = total + seated
        if span > 12 * total:
            # New tables are now rare. Skip ahead at today's rate, and thin down to the true one.
            seated += np.floor(rng.standard_exponential() / -np.log1p(-total / span))
            span = total * (total + seated) / span
            if seated >= votes:
                break
        point = rng.random() * span
        n_first += point < first
        n_two += point < first + second
        n_three += point < first + second + third
        seated += 1
    return n_first, n_two - n_first, n_three - n_two


@jitable
def _pooling_density(log_pooling: float, p: Parameters, prior: Prior, counts: np.ndarray) -> float:
    """The density of log `pooling` given the counts, which mixes faster than given the tables."""
    n_workers, n_classes, _ = counts.shape
    scale, row_total = np.exp(log_pooling) / p.pooling[0], np.exp(log_pooling) + prior.floor.sum()
    density = -0.5 * ((log_pooling - prior.pooling[0]) / prior.pooling[1]) ** 2
    for j in range(n_workers):
        for true in range(n_classes):
            in_row = 0.0
            for given in range(n_classes):
                votes = counts[j, given, true]
                if votes > 0:
                    cell = scale * sum(_sources(p, j, true, given)) + prior.floor[given]
                    density += _log_rising(cell, votes)
                    in_row += votes
            if in_row > 0:
                density -= _log_rising(row_total, in_row)
    return density


@jitable
def _crowd_density(log_odds: float, known: np.ndarray, guessed: np.ndarray, prior: Prior) -> float:
    """The log density of `crowd_skill` given the tables, with each skill integrated out."""
    a = UNSKILLED * np.exp(log_odds)
    density = prior.crowd_skill[0] * log_sigmoid(log_odds)
    density += prior.crowd_skill[1] * log_sigmoid(-log_odds)
    for j in range(len(known)):
        density += _log_rising(a, known[j]) - _log_rising(a + UNSKILLED, known[j] + guessed[j])
    return density


@jitable
def update_targets(
    rng: np.random.Generator, p: Parameters, prior: Prior, counts: np.ndarray
) -> None:
    """Draw what the rows shrink towards."""
    n_workers, n_classes, _ = counts.shape
    known, guessed = np.zeros(n_workers), np.zeros(n_workers)
    mistakes, habit = np.zeros((n_classes, n_classes)), np.empty(n_classes)
    for j in range(n_workers):
        shared = own = 0.0
        for given in range(n_classes):
            habit[given] = 0.0
            for true in range(n_classes):
                votes = counts[j, given, true]
                if votes > 0:
                    opened = _tables(rng, votes, _sources(p, j, true, given), prior.floor[given])
                    known[j] += opened[0]
                    shared += opened[1]
                    mistakes[true, given] += opened[1]
                    habit[given] += opened[2]
            own += habit[given]
        dirichlet(rng, prior.habit, habit, p.habit[j])
        p.conformity[j] = beta(rng, 1 + shared, 1 + own)
        guessed[j] = shared + own
    for true in range(n_classes):
        dirichlet(rng, prior.mistakes, mistakes[true], p.mistakes[true])

    log_odds = np.log(p.crowd_skill[0] / (1 - p.crowd_skill[0]))
    log_odds = step(rng, _crowd_density, log_odds, 2 / n_workers**0.5, (known, guessed, prior))
    p.crowd_skill[0] = sigmoid(log_odds)
    for j in range(n_workers):
        p.skill[j] = beta(rng, UNSKILLED * np.exp(log_odds) + known[j], UNSKILLED + guessed[j])


@jitable
def update_pooling(
    rng: np.random.Generator, p: Parameters, prior: Prior, counts: np.ndarray
) -> None:
    width = min(prior.pooling[1], 2 / len(counts) ** 0.5)
    log_pooling = step(rng, _pooling_density, np.log(p.pooling[0]), width, (p, prior, counts))
    p.pooling[0] = np.exp(log_pooling)


@jitable
def update_rows(
    rng: np.random.Generator, p: Parameters, prior: Prior, counts: np.ndarray, table: np.ndarray
) -> None:
    n_workers, n_classes, _ = counts.shape
    concentration = np.empty(n_classes)
    for j in range(n_workers):
        for true in range(n_classes):
            for given in range(n_classes):
                concentration[given] = sum(_sources(p, j, true, given)) + prior.floor[given]
            dirichlet(rng, concentration, counts[j, :, true], p.confusion[j, true])
            for given in range(n_classes):
                table[j, given, true] = p.confusion[j, true, given]
