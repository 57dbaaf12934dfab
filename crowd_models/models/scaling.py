"""Sturdy Worker's M-step: iterative scaling, towards the mode on the log scale.

It is `kernels.log_linear` with each draw replaced by its mean. It is in NumPy so that it needs no
compiling, and so that with many classes it can work on sums, and never build a matrix.
"""

import numpy as np

from crowd_models.kernels.log_linear import Gamma, Parameters, Prior
from crowd_models.models.matrices import Dense, Factored, Margins, Matrices


def simple_odds(
    crowd_error: np.ndarray, error: np.ndarray, mistakes: np.ndarray, habit: np.ndarray
) -> Factored:
    """The product of all the factors but the quirks."""
    return Factored(np.ones(habit.shape), mistakes, habit, crowd_error * error)


def maximise(
    p: Parameters, prior: Prior, counts: np.ndarray | Margins, design: None, table: np.ndarray
) -> float:
    """Overwrite ``p``, and ``table`` unless the counts are `Margins`. Return the log prior."""
    seen = counts if isinstance(counts, Margins) else Dense(counts.mT)
    sizes, misses = seen.by_true, _misses(seen)

    def due() -> Matrices:
        odds = _odds(p)
        return odds.scaled(sizes / odds.by_true)

    _scale(p.crowd_error, prior.crowd_error, misses.sum(), _misses(due()).sum())
    _scale(p.error, prior.error, misses, _misses(due()))
    _scale(p.mistakes, prior.mistakes, seen.by_cell, due().by_cell)
    _scale(p.habit, prior.habit, seen.by_given, due().by_given)
    if p.quirk.size and isinstance(seen, Dense):
        _scale(p.quirk, prior.quirk, seen.values, due().dense())
    _climb_ridges(p, prior)

    if isinstance(seen, Dense):
        odds = _odds(p)
        p.confusion[:] = odds.scaled(1 / odds.by_true).dense()
        table[:] = p.confusion.mT
    return sum(_log_density(factor, gamma) for factor, gamma in zip(p, prior, strict=False))


def _odds(p: Parameters) -> Matrices:
    simple = simple_odds(p.crowd_error, p.error, p.mistakes, p.habit)
    return Dense(simple.dense() * p.quirk) if p.quirk.size else simple


def _misses(counts: Matrices | Margins) -> np.ndarray:
    return np.maximum((counts.by_true - counts.diagonal).sum(axis=1), 0)


def _scale(factor: np.ndarray, prior: Gamma, seen: np.ndarray, due: np.ndarray) -> None:
    factor *= (prior.shape + seen) / (prior.rate * factor + due)


def _log_density(factor: np.ndarray, prior: Gamma) -> float:
    """It is 0 at the mode."""
    ratio = factor * prior.rate / prior.shape
    return float(np.vdot(prior.shape, np.log(ratio) - ratio + 1))


def _climb_ridges(p: Parameters, prior: Prior) -> None:
    """No move changes the confusion."""
    is_wrong = ~np.eye(len(p.mistakes), dtype=bool)
    crowd_error, error, mistakes, habit, quirk = zip(p, prior, strict=False)
    _trade(crowd_error, error, (0,))
    _trade(crowd_error, mistakes, (0, 1), is_wrong)
    if p.quirk.size:
        _trade(error, quirk, (1, 2), is_wrong)
        _trade(habit, quirk, (1,))
        _trade(mistakes, quirk, (0,))
    for factor, (shape, rate) in mistakes, habit, quirk:  # the scale of a row cancels
        factor *= shape.sum(axis=-1, keepdims=True) / (rate * factor).sum(axis=-1, keepdims=True)


def _trade(
    coarse: tuple[np.ndarray, Gamma],
    fine: tuple[np.ndarray, Gamma],
    axes: tuple[int, ...],
    cells: np.ndarray | bool = True,
) -> None:
    """Multiply each coarse factor by the best t, and divide the ``cells`` along ``axes`` by it."""
    (factor, prior), (parts, of_parts) = coarse, fine
    power = prior.shape - (of_parts.shape * cells).sum(axis=axes)
    up = prior.rate * factor
    down = (of_parts.rate * parts * cells).sum(axis=axes)
    # Two forms of a quadratic's root: each is exact where the other would cancel.
    larger = np.sqrt(power**2 + 4 * up * down) + np.abs(power)
    t = np.where(power > 0, larger / (2 * up), 2 * down / larger)
    factor *= t
    covered = [1 if axis in axes else n for axis, n in enumerate(parts.shape)]
    parts /= np.where(cells, t.reshape(covered), 1)
