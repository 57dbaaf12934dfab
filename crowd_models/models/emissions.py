"""How a model's variables give the probability of each vote.

The kernels read P(vote | true class) from a table, in which each vote has a row. Where a worker
errs alike on every item, the rows are workers × given classes. Where items differ too, each vote
has a row of its own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import worker_rows
from crowd_models.kernels.marginal import ONE_ROW, KernelVotes
from crowd_models.models.matrices import Factored

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Draws = Mapping[str, np.ndarray]
"""Posterior variables by name, each with a leading axis of draws."""


@dataclass(frozen=True)
class ByWorker:
    """One confusion matrix per worker. The defaults suit any model that records `confusion`."""

    variables: tuple[str, ...] = ("confusion",)
    """The variables that ``confusion`` may read, besides `prevalence`."""

    confusion: Callable[[Draws], np.ndarray] = itemgetter("confusion")
    """(draw, worker, true_class, given_class)."""

    factored: Callable[[Draws], Factored | None] = lambda values: None
    """From one value of each variable: the matrices, if they can do without their cells."""

    def matches(self, draws: Draws, data: Annotations) -> bool:
        """Whether one draw has this many workers and classes. It builds one matrix, not all."""
        own = {name: values for name, values in draws.items() if name in self.variables}
        first = {**draws, **{name: values[:, :1] for name, values in own.items()}}
        sizes = {values.shape[1:2] for values in own.values()}
        return self.confusion(first).shape == (1, 1, *self.shape(data)[1:]) and sizes == {
            (len(data.workers),)
        }

    def kinds(self, draws: Draws) -> list[np.ndarray]:
        """Equally likely values of ``confusion`` for an item not yet seen."""
        return [self.confusion(draws)]

    def shape(self, data: Annotations) -> tuple[int, int, int]:
        """The shape of the table and counts, before their first two axes are joined into rows."""
        return len(data.workers), len(data.classes), len(data.classes)

    def votes(self, data: Annotations, prior_row: np.ndarray = ONE_ROW) -> KernelVotes:
        # numba compiles again for read-only arrays, so all callers pass writable ones.
        return data.codes.offsets.copy(), worker_rows(data), data.codes.gold.copy(), prior_row

    def table(self, draws: Draws, data: Annotations) -> np.ndarray:
        """(draw, row, true_class)."""
        return as_table(self.confusion(draws))

    def design(self, data: Annotations) -> None:
        """What an update needs to know of the votes besides their counts."""


class Grouping(NamedTuple):
    """Group g has ``votes[offsets[g]:offsets[g + 1]]``; ``partner`` is each vote's item if
    the groups are workers, and its worker if they are items."""

    offsets: np.ndarray
    votes: np.ndarray
    partner: np.ndarray


class Design(NamedTuple):
    """Who gave which label to which item."""

    by_worker: Grouping
    by_item: Grouping
    label: np.ndarray


@dataclass(frozen=True)
class ByVote:
    """One row per vote, with the interface of `ByWorker`."""

    variables: tuple[str, ...]
    table: Callable[[Draws, Annotations], np.ndarray]
    kinds: Callable[[Draws], list[np.ndarray]]

    def confusion(self, draws: Draws) -> np.ndarray:
        return np.mean(self.kinds(draws), axis=0)

    def factored(self, values: Draws) -> None:
        """These matrices need their cells."""

    def matches(self, draws: Draws, data: Annotations) -> bool:
        return self.confusion(draws).shape == (1, *ByWorker().shape(data))

    def shape(self, data: Annotations) -> tuple[int, int, int]:
        return data.n_votes, 1, len(data.classes)

    def votes(self, data: Annotations, prior_row: np.ndarray = ONE_ROW) -> KernelVotes:
        rows = np.arange(data.n_votes, dtype=np.int32)
        return data.codes.offsets.copy(), rows, data.codes.gold.copy(), prior_row

    def design(self, data: Annotations) -> Design:
        def grouping(group: np.ndarray, n_groups: int, partner: np.ndarray) -> Grouping:
            offsets = np.append(0, np.bincount(group, minlength=n_groups).cumsum())
            return Grouping(offsets, np.argsort(group, kind="stable"), partner.copy())

        item, worker = data.codes.item, data.codes.worker
        by_worker = grouping(worker, len(data.workers), item)
        return Design(by_worker, grouping(item, len(data.items), worker), data.codes.label.copy())


type Emission = ByWorker | ByVote


def as_table(confusion: np.ndarray) -> np.ndarray:
    """Draws of confusion matrices as the kernels' table, (draw, worker × given, true_class)."""
    table = np.array(confusion.mT, dtype=float, order="C")
    return table.reshape(len(table), -1, table.shape[-1])


def one_coin[T: (np.ndarray, "TensorVariable")](capacity: T, n_classes: int) -> T:
    """Confusion matrices, as arrays or tensors: right with ``capacity``, or else at random."""
    capacity, right = capacity[..., None, None], np.eye(n_classes)
    return capacity * right + (1 - capacity) * ((1 - right) / (n_classes - 1))
