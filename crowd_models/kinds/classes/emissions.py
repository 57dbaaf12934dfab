"""How a model's variables give the probability of each vote.

Confusion matrices come in two forms: `Dense` holds every cell, and `Factored` only vectors, so that
it serves any number of classes. A model's `Emission` turns its draws into such matrices, and into
the kernels' table of P(vote | true class). Where a worker errs alike on every item, the table's
rows are workers × given classes (`ByWorker`). Where items differ, each vote has one (`ByVote`).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import entr

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws
from crowd_models.kernels.marginal import ONE_ROW, KernelVotes
from crowd_models.kinds.classes.constants import MOST_VALUES
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.kernels.conditionals import FLOOR
from crowd_models.kinds.classes.tallies import by_item, worker_rows

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


@dataclass(frozen=True)
class Dense:
    values: np.ndarray

    @property
    def by_true(self) -> np.ndarray:
        """The sum of each row, workers by classes."""
        return np.einsum("jkl->jk", self.values)

    @property
    def by_given(self) -> np.ndarray:
        """The sum of each column."""
        return np.einsum("jkl->jl", self.values)

    @property
    def by_cell(self) -> np.ndarray:
        """The sum over the workers."""
        return np.einsum("jkl->kl", self.values)

    @property
    def diagonal(self) -> np.ndarray:
        return np.einsum("jkk->jk", self.values)

    @property
    def entropy(self) -> np.ndarray:
        """Of each row, in nats."""
        return entr(self.values).sum(axis=2)

    def scaled(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values * rows[..., None])

    def row(self, true: int) -> np.ndarray:
        """Workers by given classes."""
        return self.values[:, true]

    def log_columns(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Votes by true classes."""
        return self._log_table.take(worker * np.int32(self.values.shape[-1]) + label, axis=0)

    def log_likelihood(self, codes: Codes, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of `log_columns` over each item's votes."""
        rows = codes.worker * np.int32(self.values.shape[-1]) + codes.label
        return by_item(codes, rows, self._log_table, weights)

    @property
    def _log_table(self) -> np.ndarray:
        """With a row for each worker and answer."""
        return _log(self.values.mT).reshape(-1, self.values.shape[-1])

    def with_newcomer(self) -> Self:
        """With a last worker, who is typical of the rest."""
        return replace(self, values=_with_mean(self.values))

    def dense(self) -> np.ndarray:
        return self.values


@dataclass(frozen=True)
class Factored:
    """matrix[j, k, l] = rows[j, k] · crowd[k, l] · columns[j, l] · (error[j] if l ≠ k)"""

    rows: np.ndarray
    crowd: np.ndarray
    columns: np.ndarray
    error: np.ndarray

    @property
    def by_true(self) -> np.ndarray:
        return self.diagonal + self.rows * (self._erring @ self._mistakes.T)

    @property
    def by_given(self) -> np.ndarray:
        return self.diagonal + self._erring * (self.rows @ self._mistakes)

    @property
    def by_cell(self) -> np.ndarray:
        return np.diag(self.diagonal.sum(axis=0)) + self._mistakes * (self.rows.T @ self._erring)

    @property
    def diagonal(self) -> np.ndarray:
        return self.rows * self.crowd.diagonal() * self.columns

    @property
    def entropy(self) -> np.ndarray:
        mistakes = self._mistakes.T
        erring = self._erring
        of_factors = entr(erring) @ mistakes + erring @ entr(mistakes)
        return entr(self.diagonal) + entr(self.rows) * (erring @ mistakes) + self.rows * of_factors

    @property
    def _mistakes(self) -> np.ndarray:
        return self.crowd - np.diag(self.crowd.diagonal())

    @property
    def _erring(self) -> np.ndarray:
        return self.columns * self.error[:, None]

    def scaled(self, rows: np.ndarray) -> Self:
        return replace(self, rows=self.rows * rows)

    def normalised(self) -> Self:
        return self.scaled(1 / self.by_true)

    def row(self, true: int) -> np.ndarray:
        cells = self._erring
        cells[:, true] = self.columns[:, true]
        return self.rows[:, true, None] * self.crowd[true] * cells

    def log_columns(self, worker: np.ndarray, label: np.ndarray) -> np.ndarray:
        cells = self.rows[worker] * self.crowd.T[label] * self._erring[worker, label, None]
        cells[np.arange(len(label)), label] = self.diagonal[worker, label]
        return _log(cells)

    def log_likelihood(self, codes: Codes, weights: np.ndarray) -> np.ndarray:
        shape = len(codes.gold), len(self.crowd)
        named = -weights * _log(self.error)[codes.worker]
        total = csr_array((named, codes.label, codes.offsets), shape).toarray()
        total += by_item(codes, codes.worker, _log(self.rows), weights)
        total += by_item(codes, codes.label, _log(self.crowd.T), weights)
        of_columns = weights * _log(self._erring[codes.worker, codes.label])
        return total + np.bincount(codes.item, of_columns, len(total))[:, None]

    def with_newcomer(self) -> Self:
        rows, columns, error = map(_with_mean, (self.rows, self.columns, self.error))
        return replace(self, rows=rows, columns=columns, error=error).normalised()

    def dense(self) -> np.ndarray:
        refuse_if_too_large(*self.rows.shape)
        error = np.where(np.eye(len(self.crowd)), 1, self.error[:, None, None])
        return self.rows[..., None] * self.crowd * self.columns[:, None] * error


type Matrices = Dense | Factored


@dataclass(frozen=True)
class Margins:
    """Of counts of votes: the four sums that `Dense` gives, without the cells."""

    by_true: np.ndarray
    by_given: np.ndarray
    by_cell: np.ndarray
    diagonal: np.ndarray

    def __add__(self, other: "Margins") -> "Margins":
        return Margins(*(mine + vars(other)[name] for name, mine in vars(self).items()))


def margins_of(codes: Codes, n_workers: int, weights: np.ndarray, classes: np.ndarray) -> Margins:
    """If item i is of class k with probability ``classes[i, k]``."""
    n_items, n_classes = classes.shape
    shape = (n_workers, classes.shape[1])
    by_worker = csr_array((weights, codes.worker, codes.offsets), (n_items, n_workers)).T
    by_label = csr_array((weights, codes.label, codes.offsets), classes.shape).T
    cell = codes.worker.astype(np.int64) * n_classes + codes.label
    size = n_workers * n_classes
    given = np.bincount(cell, weights, size)
    right = np.bincount(cell, weights * classes[codes.item, codes.label], size)
    return Margins(
        by_worker @ classes, given.reshape(shape), (by_label @ classes).T, right.reshape(shape)
    )


def information(matrices: Matrices, prevalence: np.ndarray) -> np.ndarray:
    """I(true class; vote) in bits, by worker."""
    nats = entr(matrices.scaled(prevalence).by_given).sum(axis=1) - matrices.entropy @ prevalence
    return np.maximum(nats, 0) / np.log(2)


def refuse_if_too_large(n_workers: int, n_classes: int) -> None:
    """Before anything builds a confusion matrix for every worker."""
    cells = n_workers * n_classes**2
    if cells > MOST_VALUES:
        raise InputError(
            f"This needs a confusion matrix for each of {n_workers:,} workers in {n_classes:,} "
            f"classes: {over_the_limit(cells)}. "
            'aggregate, its tables and report, and next_votes with strategy="entropy" need none.'
        )


def over_the_limit(n_values: int) -> str:
    return f"{8 * n_values / 1e9:.1f} GB, over the limit of {8 * MOST_VALUES / 1e9:g} GB"


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, FLOOR))


def _with_mean(by_worker: np.ndarray) -> np.ndarray:
    return np.append(by_worker, by_worker.mean(axis=0, keepdims=True), axis=0)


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
        has_classes = self.confusion(first).shape == (1, 1, *self.shape(data)[1:])
        return has_classes and sizes == {(len(data.workers),)}

    def kinds(self, draws: Draws) -> list[np.ndarray]:
        """The values that ``confusion`` can take on an item not yet seen."""
        return [self.confusion(draws)]

    def kind_shares(self, draws: Draws) -> np.ndarray:
        """How likely each of those is."""
        return np.ones(1)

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


@dataclass(frozen=True, kw_only=True)
class ByKind(ByWorker):
    """Each item is of an unknown kind, which is summed out. ``confusion`` is the kinds' mean."""

    matrices: Callable[[Draws], list[np.ndarray]]
    shares: Callable[[Draws], np.ndarray]

    def matches(self, draws: Draws, data: Annotations) -> bool:
        return self.kinds(draws)[0].shape == (1, *self.shape(data))

    def kinds(self, draws: Draws) -> list[np.ndarray]:
        return self.matrices(draws)

    def kind_shares(self, draws: Draws) -> np.ndarray:
        return self.shares(draws)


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

    def kind_shares(self, draws: Draws) -> np.ndarray:
        n_kinds = len(self.kinds(draws))
        return np.full(n_kinds, 1 / n_kinds)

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

        item = data.codes.item
        worker = data.codes.worker
        by_worker = grouping(worker, len(data.workers), item)
        return Design(by_worker, grouping(item, len(data.items), worker), data.codes.label.copy())


type Emission = ByWorker | ByVote


VOTE_LIKELIHOOD = "vote_likelihood"
"""In a user's model whose confusion differs by item or vote: P(each vote | true class)."""


def recorded_by_vote(fitted: Annotations) -> ByVote:
    """For such a model. A vote that it was not fitted to gets its worker's mean matrix."""

    def table(draws: Draws, data: Annotations) -> np.ndarray:
        own = draws[VOTE_LIKELIHOOD].astype(float)
        if data.codes is fitted.codes:
            return own
        at = _vote_keys(fitted, fitted).get_indexer(_vote_keys(data, fitted))
        typical = as_table(draws["confusion"])[:, worker_rows(data)]
        return np.ascontiguousarray(np.where(at[:, None] >= 0, own[:, at], typical))

    return ByVote(("confusion", VOTE_LIKELIHOOD), table, ByWorker().kinds)


def _vote_keys(data: Annotations, fitted: Annotations) -> pd.MultiIndex:
    item = fitted.items.get_indexer(data.items)[data.codes.item]
    votes = pd.DataFrame({"item": item, "row": worker_rows(data)})
    return pd.MultiIndex.from_frame(votes.assign(repeat=votes.groupby(["item", "row"]).cumcount()))


def as_table(confusion: np.ndarray) -> np.ndarray:
    """Draws of confusion matrices as the kernels' table, (draw, worker × given, true_class)."""
    table = np.array(confusion.mT, dtype=float, order="C")
    return table.reshape(len(table), -1, table.shape[-1])


def one_coin[T: (np.ndarray, "TensorVariable")](capacity: T, n_classes: int) -> T:
    """Confusion matrices, as arrays or tensors: right with ``capacity``, or else at random."""
    capacity = capacity[..., None, None]
    right = np.eye(n_classes)
    return capacity * right + (1 - capacity) * ((1 - right) / (n_classes - 1))
