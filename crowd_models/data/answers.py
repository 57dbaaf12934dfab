"""What ratings, comparisons and tags have in common."""

from dataclasses import dataclass, field, fields, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted
from crowd_models.data.account import Account
from crowd_models.data.gold import none_declared, only_on_gold
from crowd_models.data.ids import Column
from crowd_models.data.kind import Kind
from crowd_models.data.sorting import sort_votes
from crowd_models.data.votes import RawVotes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answers:
    """Ids, and arrays with one entry per answer. ``worker`` holds positions in ``workers``."""

    items: pd.Index
    workers: pd.Index
    worker: np.ndarray
    known: np.ndarray
    account: Account
    chosen: np.ndarray = field(default_factory=none_declared)
    """How each item's gold was chosen, as in `Annotations`."""

    kind: ClassVar[Kind]
    noun: ClassVar[str]
    """What one answer is called."""
    per_answer: ClassVar[tuple[str, ...]]
    """The names of the arrays that have an entry for each answer. The last is what was said."""

    def __post_init__(self) -> None:
        for each in fields(self):
            if isinstance(value := getattr(self, each.name), np.ndarray):
                (frozen := np.ascontiguousarray(value).view()).flags.writeable = False
                object.__setattr__(self, each.name, frozen)
        object.__setattr__(self, "items", self.items.rename("item"))
        object.__setattr__(self, "workers", self.workers.rename("worker"))
        object.__setattr__(self, "chosen", only_on_gold(self.chosen, self.is_gold))

    @property
    def is_gold(self) -> np.ndarray:
        """Whether each item has gold."""
        return np.isfinite(self.known)

    @property
    def n_votes(self) -> int:
        """The number of answers, repeats included."""
        return len(self.worker)

    def select(self, *, votes: ArrayLike) -> Self:
        """Some of the answers. Every item and worker is kept.

        Parameters
        ----------
        votes
            A mask over the rows of ``to_frame()``.

        Returns
        -------
        Ratings, Comparisons or Tags

        Examples
        --------
        >>> ratings = cm.Ratings.from_long({"item": [1, 2], "worker": [1, 1], "label": [4, 5]})
        >>> ratings.select(votes=[True, False]).n_votes
        1
        """
        kept = np.asarray(votes)
        if kept.dtype != bool or kept.shape != self.worker.shape:
            raise InputError(f"votes must be {self.n_votes:,} booleans, one for each answer.")
        arrays = {name: getattr(self, name)[kept] for name in self.per_answer}
        return replace(self, account=Account(int(kept.sum()), int(kept.sum())), **arrays)

    def _described(self, details: str, n_gold: int) -> str:
        return (
            f"{type(self).__name__}: {counted(self.n_votes, self.noun)} on "
            f"{counted(len(self.items), 'item')} by {counted(len(self.workers), 'worker')}; "
            f"{details}" + (f"; {n_gold:,} gold" if n_gold else "")
        )


def in_order(
    votes: RawVotes, label: Column, repeats: str, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Account]:
    """The item, worker and label of each answer, sorted by item; and the completed account."""
    (offsets, worker, codes), kept = sort_votes(votes.item, votes.worker, label, repeats)
    account = votes.account + kept + Account(notes=tuple(notes))
    if not account.votes_kept:
        raise InputError(f"There are no answers in {votes.source}. {account}")
    item = np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
    return item, worker, codes, account


def rows_holding(values: np.ndarray, column: Column, rows: pd.Index) -> pd.Index:
    """The rows whose value is among those that the mask ``values`` picks."""
    return rows[np.append(values, False)[column.codes]].unique()
