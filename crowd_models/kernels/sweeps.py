"""The compiled loops of Gibbs and EM, around a model's own ``update``.

``update(rng, parameters, prior, counts, design, table)`` is a `jitable` function. From the votes'
``counts[worker, given, true]`` it updates the arrays in ``parameters`` and writes the vote
probabilities that they imply to ``table``, of the same shape. ``rng`` is a generator for Gibbs.
For EM it is None, the counts are expectations, and ``update`` returns the log prior. ``design``
is None unless the table has a row for each vote.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from crowd_models.kernels.compilation import Kernel, compiled
from crowd_models.kernels.conditionals import dirichlet, reflect_dirichlet
from crowd_models.kernels.marginal import KernelVotes, redraw_labels

_REFLECTIONS = 8


class State(NamedTuple):
    """Everything that one sweep reads and overwrites."""

    class_prior: np.ndarray
    concentration: np.ndarray
    """Of the Dirichlet on each row of ``class_prior``; empty if the sweeps leave that as it is."""
    parameters: Any
    table: np.ndarray
    class_sizes: np.ndarray
    counts: np.ndarray


@cache
def maximiser(update: Kernel) -> Kernel:
    """Compile ``update`` for EM."""

    def maximise(
        parameters: Any, prior: Any, counts: np.ndarray, design: Any, table: np.ndarray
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
        prior: Any,
        design: Any,
        votes: KernelVotes,
        labels: np.ndarray,
        values: np.ndarray,
        sweeps: int,
        draws: np.ndarray,
    ) -> None:
        shares, sizes, shape = state.class_prior, state.class_sizes, (-1, state.table.shape[-1])
        table, counts = state.table.reshape(shape), state.counts.reshape(shape)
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
