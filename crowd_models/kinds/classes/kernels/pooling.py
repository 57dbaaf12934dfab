"""Pooled Worker's updates, for Gibbs and for EM.

A row with the prior Dirichlet(α) gives its counts n the probability

    Γ(Σα) / Γ(Σα + Σn) · Π_l Γ(α_l + n_l) / Γ(α_l)

Seat the votes of each cell at the tables of a Chinese restaurant with concentration α_l (Teh et al.
2006). Given t tables, the cell's factor is proportional to α_l^t, so each table is one draw from
the mixture that makes up α_l, and the mixture's weights are conjugate.

EM integrates the rows of confusion out variationally. What they shrink towards is raised by Minka's
fixed point, which is `update_targets` with the expected number of tables in place of a draw.
`crowd_skill` stays where it started.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from crowd_models._util.arrays import mean_shares
from crowd_models.kernels.compilation import inlined, jitable
from crowd_models.kinds.classes.kernels.conditionals import (
    FLOOR,
    beta,
    dirichlet,
    log_sigmoid,
    sigmoid,
    step,
)

UNSKILLED = 2.0
"""The second shape of the Beta from which skills come."""
_TRACE = 1e-9  # an expected count below this is taken for 0; with many classes, nearly all are
_LONGEST_PRODUCT = 12
_RARE_TABLES = 12  # votes for each new table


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
    if n > _LONGEST_PRODUCT:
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
        if span > _RARE_TABLES * total:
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
    scale = np.exp(log_pooling) / p.pooling[0]
    row_total = np.exp(log_pooling) + prior.floor.sum()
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
    known = np.zeros(n_workers)
    guessed = np.zeros(n_workers)
    mistakes = np.zeros((n_classes, n_classes))
    habit = np.empty(n_classes)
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


class _Cells(NamedTuple):
    """Those that hold votes, and the votes in each row."""

    worker: np.ndarray
    true: np.ndarray
    given: np.ndarray
    votes: np.ndarray
    row_votes: np.ndarray


def maximise(
    p: Parameters, prior: Prior, counts: np.ndarray, design: None, table: np.ndarray
) -> float:
    """Overwrite ``p`` and ``table``. Return what the objective holds besides the likelihood."""
    if not prior.floor.any():  # maximum likelihood, in which the targets play no part
        p.confusion[:] = mean_shares(np.maximum(counts.mT, FLOOR))
        table[:] = p.confusion.mT
        p.pooling[0] = 0
        for field in (p.skill, p.conformity, p.habit, p.mistakes, p.crowd_skill):
            field[:] = np.nan
        return 0.0
    worker, given, true = at = np.nonzero(counts > _TRACE)
    row_votes = counts.sum(axis=1)
    cells = _Cells(worker, true, given, counts[at], row_votes[row_votes > _TRACE])
    evidence = _raise_evidence(p, prior, cells)

    rows = _concentration(p, prior) + counts.mT
    totals = rows.sum(axis=2, keepdims=True)
    p.confusion[:] = rows / totals
    expected_logs = (digamma(rows) - digamma(totals)).mT
    np.exp(expected_logs, out=table)
    return evidence - float(cells.votes @ expected_logs[at])


def _concentration(p: Parameters, prior: Prior) -> np.ndarray:
    """The Dirichlet prior of each row of confusion, given the other parameters."""
    skill = p.skill[:, None, None]
    conformity = p.conformity[:, None, None]
    guess = conformity * p.mistakes + (1 - conformity) * p.habit[:, None]
    return p.pooling * (skill * np.eye(len(prior.floor)) + (1 - skill) * guess) + prior.floor


def _raise_evidence(p: Parameters, prior: Prior, cells: _Cells) -> float:
    """Minka's step can overshoot where an expected count is below 1. Then halve or undo it."""
    sources = _expected_sources(p, cells)
    width = min(prior.pooling[1], 2 / len(p.skill) ** 0.5)
    arguments = sources.sum(axis=0), prior, cells
    p.pooling[0] = np.exp(step(None, _log_density, np.log(p.pooling[0]), width, arguments))
    fields = p.skill, p.conformity, p.habit, p.mistakes
    before = _log_evidence(p, prior, cells)
    earlier = [field.copy() for field in fields]
    _raise_targets(p, prior, cells, p.pooling[0] * sources)
    for keep in (0.5, 0.5, 0.0):
        evidence = _log_evidence(p, prior, cells)
        if evidence >= before:
            return evidence
        for field, old in zip(fields, earlier, strict=True):
            field[:] = keep * field + (1 - keep) * old
    return before


def _expected_sources(p: Parameters, cells: _Cells) -> np.ndarray:
    """What skill, the crowd's mistakes and habit each add to each cell's target."""
    skill = p.skill[cells.worker]
    conformity = p.conformity[cells.worker]
    shared = (1 - skill) * conformity * p.mistakes[cells.true, cells.given]
    own = (1 - skill) * (1 - conformity) * p.habit[cells.worker, cells.given]
    return np.array([skill * (cells.true == cells.given), shared, own])


def _raise_targets(p: Parameters, prior: Prior, cells: _Cells, sources: np.ndarray) -> None:
    n_workers, n = p.habit.shape
    total = sources.sum(axis=0) + prior.floor[cells.given]
    tables = sources * (digamma(total + cells.votes) - digamma(total))
    known, shared, own = (np.bincount(cells.worker, each, n_workers) for each in tables)
    habits = np.bincount(cells.worker * n + cells.given, tables[2], p.habit.size)
    mistakes = np.bincount(cells.true * n + cells.given, tables[1], p.mistakes.size)
    p.habit[:] = mean_shares(prior.habit + habits.reshape(-1, n))
    p.mistakes[:] = mean_shares(prior.mistakes + mistakes.reshape(n, n))
    p.conformity[:] = (1 + shared) / (2 + shared + own)
    skilled = _skilled(p) + known
    p.skill[:] = skilled / (skilled + UNSKILLED + shared + own)


def _skilled(p: Parameters) -> float:
    """The first shape of the Beta from which skills come."""
    return UNSKILLED * p.crowd_skill[0] / (1 - p.crowd_skill[0])


def _log_density(log_pooling: float, target: np.ndarray, prior: Prior, cells: _Cells) -> float:
    """log p(counts, log pooling | targets), up to a constant."""
    pooling = np.exp(log_pooling)
    cell = pooling * target + prior.floor[cells.given]
    row = pooling + prior.floor.sum()
    of_cells = (gammaln(cell + cells.votes) - gammaln(cell)).sum()
    of_rows = (gammaln(row + cells.row_votes) - gammaln(row)).sum()
    return of_cells - of_rows - ((log_pooling - prior.pooling[0]) / prior.pooling[1]) ** 2 / 2


def _log_evidence(p: Parameters, prior: Prior, cells: _Cells) -> float:
    """log p(counts, targets, pooling), on the log-odds scale, up to a constant."""
    density = _log_density(
        np.log(p.pooling[0]), _expected_sources(p, cells).sum(axis=0), prior, cells
    )
    density += (_skilled(p) * np.log(p.skill) + UNSKILLED * np.log1p(-p.skill)).sum()
    density += np.log(p.conformity * (1 - p.conformity)).sum()
    return (
        density
        + (np.log(p.habit) @ prior.habit).sum()
        + (np.log(p.mistakes) @ prior.mistakes).sum()
    )
