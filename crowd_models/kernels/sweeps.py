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
from crowd_models.kernels.marginal import redraw_labels

_REFLECTIONS = 8


class State(NamedTuple):
    """Everything that one sweep reads and overwrites."""

    prevalence: np.ndarray
    parameters: Any
    table: np.ndarray
    class_sizes: np.ndarray
    counts: np.ndarray

    def variables(self) -> dict[str, np.ndarray]:
        return {"prevalence": self.prevalence, **self.parameters._asdict()}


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
        prevalence_prior: np.ndarray,
        prior: Any,
        design: Any,
        votes: tuple[np.ndarray, np.ndarray, np.ndarray],
        labels: np.ndarray,
        values: np.ndarray,
        sweeps: int,
        draws: np.ndarray,
    ) -> None:
        shape = (-1, len(state.prevalence))
        table, counts = state.table.reshape(shape), state.counts.reshape(shape)
        for draw in range(len(draws)):
            for left in range(sweeps - 1, -1, -1):
                if left % _REFLECTIONS:
                    overrelax(rng, state.parameters, prior, state.counts, design, state.table)
                else:
                    update(rng, state.parameters, prior, state.counts, design, state.table)
                if len(prevalence_prior) and left % _REFLECTIONS:
                    reflect_dirichlet(rng, prevalence_prior, state.class_sizes, state.prevalence)
                elif len(prevalence_prior):
                    dirichlet(rng, prevalence_prior, state.class_sizes, state.prevalence)
                redraw_labels(
                    state.prevalence, table, votes, rng, labels, state.class_sizes, counts
                )
            for position in range(len(values)):
                draws[draw, position] = values[position]

    return compiled(chain, around=update)
