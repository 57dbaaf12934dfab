"""Sturdy Worker's Gibbs updates. Its confusion is a product of gamma factors, normalised by row.

Give each row an exponential wait for each of its votes, and every factor is conjugate (Caron and
Doucet 2012). ``due`` holds the waits times the cells: the votes that each cell is due.

Factors overlap: a worker's error can rise while their quirks fall, and no vote would show it. Only
the priors speak along such a ridge, so each has a move of its own, which leaves ``due`` as it is.
"""

from typing import NamedTuple

import numpy as np

from crowd_models.kernels.compilation import jitable
from crowd_models.kinds.classes.kernels.conditionals import FLOOR

_RIDGE_SHARE = 0.25  # of the sweeps. The moves cost as much as all the rest.
_PROPOSAL_SCALE = 0.6  # a logistic of this scale is a little wider than a standard normal


class Gamma(NamedTuple):
    """Both have the shape of their factor."""

    shape: np.ndarray
    rate: np.ndarray


class Prior(NamedTuple):
    crowd_error: Gamma
    error: Gamma
    mistakes: Gamma
    habit: Gamma
    quirk: Gamma
    """Empty in a study that is too large for a matrix per worker."""

    @property
    def has_quirks(self) -> bool:
        return bool(self.quirk.shape.size)


class Parameters(NamedTuple):
    crowd_error: np.ndarray
    error: np.ndarray
    mistakes: np.ndarray
    habit: np.ndarray
    quirk: np.ndarray
    confusion: np.ndarray


@jitable
def update(
    rng: np.random.Generator,
    p: Parameters,
    prior: Prior,
    counts: np.ndarray,
    design: tuple[np.ndarray, np.ndarray, np.ndarray],
    table: np.ndarray,
) -> None:
    """``counts`` and ``table`` are by voter. ``design`` has each voter's worker and weight, and
    each worker's exposure as a factor."""
    worker, weight, exposure = design
    n_workers, n = p.habit.shape
    seen = np.zeros((n_workers, n, n))
    for voter in range(len(worker)):
        for k in range(n):
            for given in range(n):
                seen[worker[voter], k, given] += weight[voter] * counts[voter, given, k]

    crowd_seen = np.zeros((n, n))
    crowd_due = np.zeros((n, n))
    due = np.empty((n, n))
    for j in range(n_workers):
        _update_worker(rng, p, prior, j, seen[j], due)
        for k in range(n):
            for given in range(n):
                crowd_seen[k, given] += seen[j, k, given]
                crowd_due[k, given] += due[k, given]
    _update_crowd(rng, p, prior, crowd_seen, crowd_due)
    if rng.random() < _RIDGE_SHARE:
        _move_along_ridges(rng, p, prior)

    for j in range(n_workers):
        _fill_confusion(p, j, p.confusion[j])
    for voter in range(len(worker)):
        for k in range(n):
            for given in range(n):
                cell = p.confusion[worker[voter], k, given] * exposure[worker[voter], k]
                table[voter, given, k] = cell if weight[voter] == 1 else cell ** weight[voter]


@jitable
def _fill_confusion(p: Parameters, j: int, out: np.ndarray) -> None:
    error = p.crowd_error[0] * p.error[j]
    for k in range(len(out)):
        total = 0.0
        for given in range(len(out)):
            odds = p.mistakes[k, given] * p.habit[j, given] * (1.0 if given == k else error)
            out[k, given] = odds * p.quirk[j, k, given] if len(p.quirk) else odds
            total += out[k, given]
        for given in range(len(out)):
            out[k, given] /= total


@jitable
def _ratio(rng: np.random.Generator, shape: float, rate: float) -> float:
    """What a factor is multiplied by, if ``rate`` holds its present value."""
    return max(rng.standard_gamma(shape), FLOOR) / rate


@jitable
def _off_diagonal(cells: np.ndarray) -> float:
    total = 0.0
    for k in range(len(cells)):
        for given in range(len(cells)):
            total += cells[k, given] * (given != k)
    return total


@jitable
def _scale_off_diagonal(cells: np.ndarray, factor: float) -> None:
    for k in range(len(cells)):
        for given in range(len(cells)):
            cells[k, given] *= 1.0 if given == k else factor


@jitable
def _update_worker(
    rng: np.random.Generator, p: Parameters, prior: Prior, j: int, seen: np.ndarray, due: np.ndarray
) -> None:
    n = len(seen)
    _fill_confusion(p, j, due)
    for k in range(n):
        wait = rng.standard_gamma(seen[k].sum())
        for given in range(n):
            due[k, given] *= wait

    shape = prior.error.shape[j] + _off_diagonal(seen)
    ratio = _ratio(rng, shape, prior.error.rate[j] * p.error[j] + _off_diagonal(due))
    p.error[j] *= ratio
    _scale_off_diagonal(due, ratio)

    for given in range(n):
        shape = prior.habit.shape[j, given]
        rate = prior.habit.rate[j, given] * p.habit[j, given]
        for k in range(n):
            shape += seen[k, given]
            rate += due[k, given]
        ratio = _ratio(rng, shape, rate)
        p.habit[j, given] *= ratio
        for k in range(n):
            due[k, given] *= ratio

    for k in range(n if len(p.quirk) else 0):
        for given in range(n):
            shape = prior.quirk.shape[j, k, given] + seen[k, given]
            rate = prior.quirk.rate[j, k, given] * p.quirk[j, k, given] + due[k, given]
            ratio = _ratio(rng, shape, rate)
            p.quirk[j, k, given] *= ratio
            due[k, given] *= ratio


@jitable
def _update_crowd(
    rng: np.random.Generator, p: Parameters, prior: Prior, seen: np.ndarray, due: np.ndarray
) -> None:
    shape = prior.crowd_error.shape[0] + _off_diagonal(seen)
    ratio = _ratio(rng, shape, prior.crowd_error.rate[0] * p.crowd_error[0] + _off_diagonal(due))
    p.crowd_error[0] *= ratio
    _scale_off_diagonal(due, ratio)
    for k in range(len(seen)):
        for given in range(len(seen)):
            shape = prior.mistakes.shape[k, given] + seen[k, given]
            rate = prior.mistakes.rate[k, given] * p.mistakes[k, given] + due[k, given]
            p.mistakes[k, given] *= _ratio(rng, shape, rate)


@jitable
def _trade(rng: np.random.Generator, power: float, up: float, down: float) -> float:
    """The t by which a coarse factor is multiplied, and the finer ones under it divided.

    x = log t has the log density  power · x - up · e^x - down · e^-x.  A point is proposed around
    its mode, and accepted by Metropolis and Hastings's rule.
    """
    curvature = np.sqrt(power**2 + 4 * up * down)
    mode = np.log((curvature + power) / (2 * up))
    scale = _PROPOSAL_SCALE / np.sqrt(curvature)
    uniform = max(rng.random(), FLOOR)
    x = mode + scale * np.log(uniform / (1 - uniform))
    gain = power * x - up * np.expm1(x) - down * np.expm1(-x)
    here = abs(mode) / scale
    gain -= np.log(uniform * (1 - uniform)) + here + 2 * np.log1p(np.exp(-here))
    return np.exp(x) if gain > -rng.standard_exponential() else 1.0


@jitable
def _trade_with(
    rng: np.random.Generator,
    shape: float,
    up: float,
    parts: np.ndarray,
    shapes: np.ndarray,
    rates: np.ndarray,
    period: int,
) -> float:
    """`_trade` with a vector of finer factors. Those at multiples of ``period``, if that is not 0,
    are a matrix's diagonal, and take no part."""
    power = shape
    down = 0.0
    for i in range(len(parts)):
        if not period or i % period:
            power -= shapes[i]
            down += rates[i] * parts[i]
    t = _trade(rng, power, up, down)
    for i in range(len(parts)):
        if not period or i % period:
            parts[i] /= t
    return t


@jitable
def _rescale(
    rng: np.random.Generator, row: np.ndarray, shapes: np.ndarray, rates: np.ndarray
) -> None:
    """A row's scale cancels, so it is drawn from its prior."""
    shape = rate = 0.0
    for i in range(len(row)):
        shape += shapes[i]
        rate += rates[i] * row[i]
    ratio = _ratio(rng, shape, rate)
    for i in range(len(row)):
        row[i] *= ratio


@jitable
def _move_along_ridges(rng: np.random.Generator, p: Parameters, prior: Prior) -> None:
    n_workers, n = p.habit.shape
    crowd, errors, mistakes, habits, quirks = prior
    up = crowd.rate[0] * p.crowd_error[0]
    p.crowd_error[0] *= _trade_with(rng, crowd.shape[0], up, p.error, errors.shape, errors.rate, 0)
    up = crowd.rate[0] * p.crowd_error[0]
    cells = p.mistakes.ravel(), mistakes.shape.ravel(), mistakes.rate.ravel()
    p.crowd_error[0] *= _trade_with(rng, crowd.shape[0], up, *cells, n + 1)
    for k in range(n):
        _rescale(rng, p.mistakes[k], mistakes.shape[k], mistakes.rate[k])
    for j in range(n_workers):
        _rescale(rng, p.habit[j], habits.shape[j], habits.rate[j])
    if not len(p.quirk):
        return

    for j in range(n_workers):
        own = p.quirk[j]
        shapes = quirks.shape[j]
        rates = quirks.rate[j]
        up = errors.rate[j] * p.error[j]
        cells = (own.ravel(), shapes.ravel(), rates.ravel())
        p.error[j] *= _trade_with(rng, errors.shape[j], up, *cells, n + 1)
        for k in range(n):
            up = habits.rate[j, k] * p.habit[j, k]
            column = (own[:, k], shapes[:, k], rates[:, k])
            p.habit[j, k] *= _trade_with(rng, habits.shape[j, k], up, *column, 0)
            _rescale(rng, own[k], shapes[k], rates[k])
    for k in range(n):
        for given in range(n):
            up = mistakes.rate[k, given] * p.mistakes[k, given]
            stack = p.quirk[:, k, given], quirks.shape[:, k, given], quirks.rate[:, k, given]
            p.mistakes[k, given] *= _trade_with(rng, mistakes.shape[k, given], up, *stack, 0)
