"""Pooled Worker's M-step, in NumPy, so that the default fit does not wait for it to compile.

The rows of confusion are integrated out variationally. What they shrink towards is raised by
Minka's fixed point: the update of `pooling.update_targets`, with the expected number of tables in
place of a draw. `crowd_skill` stays where it started.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from crowd_models._util.arrays import mean_shares
from crowd_models.kernels.conditionals import FLOOR, step
from crowd_models.kernels.pooling import UNSKILLED, Parameters, Prior

_TRACE = 1e-9  # an expected count below this is taken for 0; with many classes, nearly all are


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
        table[:], p.pooling[0] = p.confusion.mT, 0
        for field in (p.skill, p.conformity, p.habit, p.mistakes, p.crowd_skill):
            field[:] = np.nan
        return 0.0
    worker, given, true = at = np.nonzero(counts > _TRACE)
    row_votes = counts.sum(axis=1)
    cells = _Cells(worker, true, given, counts[at], row_votes[row_votes > _TRACE])
    evidence = _raise_evidence(p, prior, cells)

    rows = concentration(p, prior) + counts.mT
    totals = rows.sum(axis=2, keepdims=True)
    p.confusion[:], expected_logs = rows / totals, (digamma(rows) - digamma(totals)).mT
    np.exp(expected_logs, out=table)
    return evidence - float(cells.votes @ expected_logs[at])


def concentration(p: Parameters, prior: Prior) -> np.ndarray:
    """The Dirichlet prior of each row of confusion, given the other parameters."""
    skill, conformity = p.skill[:, None, None], p.conformity[:, None, None]
    guess = conformity * p.mistakes + (1 - conformity) * p.habit[:, None]
    return p.pooling * (skill * np.eye(len(prior.floor)) + (1 - skill) * guess) + prior.floor


def _raise_evidence(p: Parameters, prior: Prior, cells: _Cells) -> float:
    """Minka's step can overshoot where an expected count is below 1. Then halve or undo it."""
    sources, width = _sources(p, cells), min(prior.pooling[1], 2 / len(p.skill) ** 0.5)
    arguments = sources.sum(axis=0), prior, cells
    p.pooling[0] = np.exp(step(None, _log_density, np.log(p.pooling[0]), width, arguments))
    fields = p.skill, p.conformity, p.habit, p.mistakes
    before, earlier = _log_evidence(p, prior, cells), [field.copy() for field in fields]
    _update_targets(p, prior, cells, p.pooling[0] * sources)
    for keep in (0.5, 0.5, 0.0):
        if (evidence := _log_evidence(p, prior, cells)) >= before:
            return evidence
        for field, old in zip(fields, earlier, strict=True):
            field[:] = keep * field + (1 - keep) * old
    return before


def _sources(p: Parameters, cells: _Cells) -> np.ndarray:
    """What skill, the crowd's mistakes and habit each add to each cell's target."""
    skill, conformity = p.skill[cells.worker], p.conformity[cells.worker]
    shared = (1 - skill) * conformity * p.mistakes[cells.true, cells.given]
    own = (1 - skill) * (1 - conformity) * p.habit[cells.worker, cells.given]
    return np.array([skill * (cells.true == cells.given), shared, own])


def _update_targets(p: Parameters, prior: Prior, cells: _Cells, sources: np.ndarray) -> None:
    (n_workers, n), total = p.habit.shape, sources.sum(axis=0) + prior.floor[cells.given]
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
    cell, row = pooling * target + prior.floor[cells.given], pooling + prior.floor.sum()
    of_cells = (gammaln(cell + cells.votes) - gammaln(cell)).sum()
    of_rows = (gammaln(row + cells.row_votes) - gammaln(row)).sum()
    return of_cells - of_rows - ((log_pooling - prior.pooling[0]) / prior.pooling[1]) ** 2 / 2


def _log_evidence(p: Parameters, prior: Prior, cells: _Cells) -> float:
    """log p(counts, targets, pooling), on the log-odds scale, up to a constant."""
    density = _log_density(np.log(p.pooling[0]), _sources(p, cells).sum(axis=0), prior, cells)
    density += (_skilled(p) * np.log(p.skill) + UNSKILLED * np.log1p(-p.skill)).sum()
    density += np.log(p.conformity * (1 - p.conformity)).sum()
    return (
        density
        + (np.log(p.habit) @ prior.habit).sum()
        + (np.log(p.mistakes) @ prior.mistakes).sum()
    )
