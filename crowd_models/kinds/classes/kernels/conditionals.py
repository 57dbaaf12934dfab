"""Updates of one parameter given the rest, and the compiled loops that run them.

With a generator as ``rng``, an update draws from the conditional distribution, for Gibbs. With
``None``, it moves to the mode or towards it, for EM. Modes are taken on the log-odds scale, where
NUTS works too: there a Dirichlet's mode is its mean, so no estimate is exactly 0 or 1.

Each model builds from these its own `jitable` ``update(rng, parameters, prior, counts, design,
table)``. From ``counts[worker, given, true]`` it updates the arrays in ``parameters``, and writes
the vote probabilities that they imply to ``table``, of the same shape. For EM the counts are
expectations, and it returns the log prior. ``design`` is whatever else it must know of the votes.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from crowd_models.kernels.compilation import Kernel, compiled, inlined, jitable
from crowd_models.kernels.marginal import KernelVotes, redraw_labels

# Keeps logs finite under maximum likelihood, and when a gamma draw of tiny shape underflows.
FLOOR = 1e-100
_REFLECTIONS = 8
_LEAST_SYMMETRIC = 4  # a gamma of smaller shape is too skewed to reflect
_MOST_SHRINKS = 100
_MOST_HALVINGS = 8
_MOST_LEAPS = 24
_LEAP_LENGTHS = 0.4, 1.2  # times the dimension to the power -1/4


type Rng = np.random.Generator | None


@inlined
def sigmoid(x: float) -> float:
    return 1 / (1 + np.exp(-x))


@inlined
def log_sigmoid(x: float) -> float:
    return min(x, 0.0) - np.log1p(np.exp(-abs(x)))


@inlined
def categorical(rng: np.random.Generator, probabilities: np.ndarray) -> int:
    point = rng.random()
    k = 0
    while k < len(probabilities) - 1 and point >= probabilities[k]:
        point -= probabilities[k]
        k += 1
    return k


@inlined
def _gamma(rng: Rng, shape: float) -> float:
    return max(shape if rng is None else rng.standard_gamma(shape), FLOOR)


@inlined
def beta(rng: Rng, a: float, b: float) -> float:
    """A draw from Beta(a, b), or its mean."""
    first = _gamma(rng, a)
    return min(first / (first + _gamma(rng, b)), 1 - 1e-16)


@inlined
def dirichlet(rng: Rng, prior: np.ndarray, counts: np.ndarray, out: np.ndarray) -> float:
    """Set ``out`` to a draw from Dirichlet(prior + counts), or to its mean.

    For EM, return the log prior density of ``out``, up to a constant.
    """
    total = log_prior = 0.0
    for k in range(len(out)):
        out[k] = _gamma(rng, prior[k] + counts[k])
        total += out[k]
    for k in range(len(out)):
        out[k] /= total
        if rng is None:
            log_prior += prior[k] * np.log(out[k])
    return log_prior


@inlined
def reflect_dirichlet(
    rng: np.random.Generator, prior: np.ndarray, counts: np.ndarray, out: np.ndarray
) -> float:
    """Move ``out`` to the far side of Dirichlet(prior + counts), which this move preserves.

    Scale ``out`` to independent gammas. The root of a gamma is nearly symmetric, so its reflection
    about the middle is nearly always accepted. This over-relaxation costs what a draw does, and
    carries a chain along directions in which draws would only diffuse.
    """
    shape = 0.0
    for k in range(len(out)):
        shape += prior[k] + counts[k]
    scale = _gamma(rng, shape)
    total = 0.0
    for k in range(len(out)):
        shape = prior[k] + counts[k]
        gamma = scale * out[k]
        if shape < _LEAST_SYMMETRIC:
            gamma = _gamma(rng, shape)
        else:
            root = np.sqrt(gamma)
            mirror = 2 * np.sqrt(shape - 1 / 3) - root
            gain = (2 * shape - 1) * np.log(max(mirror, FLOOR) / root) + gamma - mirror**2
            if gain > -rng.standard_exponential():
                gamma = mirror**2
        out[k] = gamma
        total += gamma
    for k in range(len(out)):
        out[k] /= total
    return 0.0


@jitable
def step(rng: Rng, log_density: Callable[..., float], x: float, width: float, args: tuple) -> float:
    """Update a scalar whose conditional is ``log_density(x, *args)``, a `jitable` function.

    ``width`` is about twice the conditional's standard deviation. It affects only speed, but must
    not depend on ``x``.
    """
    if rng is None:
        return _ascend(log_density, x, width, args)
    return _slice_sample(rng, log_density, x, width, args)


@jitable
def _slice_sample(
    rng: np.random.Generator, log_density: Callable[..., float], x: float, width: float, args: tuple
) -> float:
    """Shrink a randomly placed interval (Neal 2003). A wide one is cheaper than stepping out."""
    level = log_density(x, *args) - rng.standard_exponential()
    low = x - 4 * width * rng.random()
    high = low + 4 * width
    for _ in range(_MOST_SHRINKS):
        proposal = low + (high - low) * rng.random()
        if log_density(proposal, *args) >= level:
            return proposal
        if proposal < x:
            low = proposal
        else:
            high = proposal
    return x


@jitable
def _ascend(log_density: Callable[..., float], x: float, width: float, args: tuple) -> float:
    """Take a Newton step from finite differences, halved until the density rises."""
    h = 1e-3 * width
    below = log_density(x - h, *args)
    here = log_density(x, *args)
    above = log_density(x + h, *args)
    slope = (above - below) / (2 * h)
    curvature = (2 * here - above - below) / h**2
    move = slope / max(curvature, abs(slope) / (4 * width), FLOOR)
    for _ in range(_MOST_HALVINGS):
        if log_density(x + move, *args) > here:
            return x + move
        move /= 2
    return x


def hamiltonian_move(
    rng: np.random.Generator,
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    n_classes: int,
) -> np.ndarray:
    """One HMC transition, for a target of about unit scale whose rows sum to 0."""
    noise = rng.standard_normal(len(start)).reshape(-1, n_classes)
    momentum = (noise - noise.mean(axis=1, keepdims=True)).ravel()
    length = rng.uniform(*_LEAP_LENGTHS) * len(start) ** -0.25
    x = start
    value, gradient = loss(start)
    energy = value + momentum @ momentum / 2
    for _ in range(min(math.ceil(2 / length), _MOST_LEAPS)):
        momentum = momentum - length / 2 * gradient
        x = x + length * momentum
        value, gradient = loss(x)
        momentum -= length / 2 * gradient
    return x if value + momentum @ momentum / 2 - energy < rng.standard_exponential() else start


@inlined
def hits_and_misses(counts: np.ndarray) -> tuple[float, float]:
    """How many of one worker's votes, ``counts[given, true]``, are right, and how many wrong."""
    hits = total = 0.0
    for given in range(len(counts)):
        hits += counts[given, given]
        for true in range(len(counts)):
            total += counts[given, true]
    return hits, max(total - hits, 0.0)


@inlined
def fill_one_coin(capacity: float, table: np.ndarray) -> None:
    """Write the table of one worker who is right with ``capacity``, or else picks at random."""
    miss = max((1 - capacity) / (len(table) - 1), FLOOR)
    for given in range(len(table)):
        for true in range(len(table)):
            table[given, true] = miss
        table[given, given] = capacity


class State(NamedTuple):
    """Everything that one sweep reads and overwrites."""

    class_prior: np.ndarray
    concentration: np.ndarray
    """Of the Dirichlet on each row of ``class_prior``; empty if the sweeps leave that as it is."""
    parameters: NamedTuple
    table: np.ndarray
    class_sizes: np.ndarray
    counts: np.ndarray


@cache
def maximiser(update: Kernel) -> Kernel:
    """Compile ``update`` for EM."""

    def maximise(
        parameters: NamedTuple,
        prior: NamedTuple,
        counts: np.ndarray,
        design: tuple | None,
        table: np.ndarray,
    ) -> float:
        return update(None, parameters, prior, counts, design, table)

    return compiled(maximise, around=update)


@cache
def gibbs_loop(update: Kernel, overrelax: Kernel) -> Kernel:
    """Compile a chain that stores ``values``, of which the parameters are views, in ``draws``.

    Sweeps use ``overrelax``, but for every eighth and a draw's last: reflections alone would never
    change a parameter's distance from the middle.
    """

    def chain(
        rng: np.random.Generator,
        state: State,
        prior: NamedTuple,
        design: tuple | None,
        votes: KernelVotes,
        labels: np.ndarray,
        values: np.ndarray,
        sweeps: int,
        draws: np.ndarray,
    ) -> None:
        shares = state.class_prior
        sizes = state.class_sizes
        shape = (-1, state.table.shape[-1])
        table = state.table.reshape(shape)
        counts = state.counts.reshape(shape)
        for draw in range(len(draws)):
            for left in range(sweeps - 1, -1, -1):
                if left % _REFLECTIONS:
                    overrelax(rng, state.parameters, prior, state.counts, design, state.table)
                else:
                    update(rng, state.parameters, prior, state.counts, design, state.table)
                for row in range(len(state.concentration)):
                    if left % _REFLECTIONS:
                        reflect_dirichlet(rng, state.concentration[row], sizes[row], shares[row])
                    else:
                        dirichlet(rng, state.concentration[row], sizes[row], shares[row])
                redraw_labels(shares, table, votes, rng, labels, sizes, counts)
            for position in range(len(values)):
                draws[draw, position] = values[position]

    return compiled(chain, around=update)
