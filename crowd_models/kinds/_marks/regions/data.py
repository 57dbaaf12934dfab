"""The data type of spans and boxes."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowd_models._util.errors import InputError, counted, listed
from crowd_models.data.answers import (
    LABEL,
    MISMATCH,
    Account,
    Answers,
    Arrays,
    Stored,
    require,
    stored_codes,
    stored_ids,
)
from crowd_models.data.sheets import Shape
from crowd_models.stats.agreement import say_numbers

BLANK = -1


class Marks(NamedTuple):
    """A row for each mark, as positions. A row whose label is `BLANK` only names an item."""

    item: np.ndarray
    worker: np.ndarray
    label: np.ndarray
    place: np.ndarray

    def only(self, rows: np.ndarray) -> "Marks":
        return Marks._make(column[rows] for column in self)

    def filled(self) -> "Marks":
        return self.only(self.label != BLANK)


class Overlaps(NamedTuple):
    """The least IoU at which two places are taken to be..."""

    related: float
    """...attempts at the same thing."""
    same: float
    """...a match, when a result is scored."""
    tight: float
    """...drawn alike."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regions(Answers):
    labels: pd.Index
    rows: Marks
    """Sorted by item and worker. An answer without marks has one blank row."""
    known: Marks
    """The gold, likewise. It holds all the true marks of each item that it names."""
    size: np.ndarray
    """By item and axis; NaN if it is unknown."""
    texts: np.ndarray
    """By item; empty if it is unknown."""

    noun = "answer"
    shape: ClassVar[Shape]
    overlaps: ClassVar[Overlaps]
    most_marks: ClassVar[int]
    """On one item, by all its workers."""

    @abstractmethod
    def grouped(self) -> np.ndarray:
        """By mark, a number that it shares with the other marks of its candidate."""

    @cached_property
    def marks(self) -> Marks:
        return self.rows.filled()

    @cached_property
    def answer_of_row(self) -> np.ndarray:
        return say_numbers(self.rows.item, self.rows.worker)

    @cached_property
    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        """The item and the worker of each answer."""
        is_first = np.diff(self.answer_of_row, prepend=-1) > 0
        return self.rows.item[is_first], self.rows.worker[is_first]

    @property
    def n_votes(self) -> int:
        """The number of answers. Each is all that one worker marked on one item."""
        return len(self.answers[0])

    @property
    def is_gold(self) -> np.ndarray:
        return np.bincount(self.known.item, minlength=len(self.items)) > 0

    @property
    def gold(self) -> pd.DataFrame:
        """The known marks, a row each."""
        return self.table(self.known)

    def table(self, marks: Marks) -> pd.DataFrame:
        """Some marks, under the user's ids and without their workers."""
        table = pd.DataFrame(marks.place, columns=list(self.shape.edges))
        if self.shape.is_text:
            table = table.astype("Int64" if (marks.label == BLANK).any() else np.int64)
        table.insert(0, "item", self.items[marks.item])
        return table.assign(label=pd.Series(self.labels[marks.label]).where(marks.label != BLANK))

    def to_frame(self) -> pd.DataFrame:
        """The answers as a table, sorted by item.

        Returns
        -------
        pandas.DataFrame
            A row for each mark, and one with only ``item`` and ``worker`` for an empty answer.

        Examples
        --------
        >>> cm.simulate("spans", random_seed=0).data.to_frame().columns.tolist()
        ['item', 'worker', 'start', 'end', 'label']
        """
        table = self.table(self.rows)
        table.insert(1, "worker", self.workers[self.rows.worker])
        return table

    def select(self, *, votes: ArrayLike) -> Self:
        """Some of the rows. Every item and worker is kept.

        Parameters
        ----------
        votes
            A mask over the rows of `to_frame`.

        Returns
        -------
        Spans or Boxes

        Examples
        --------
        >>> spans = cm.simulate("spans", n_items=5, random_seed=0).data
        >>> spans.select(votes=spans.to_frame()["worker"] < 2).n_votes
        10
        """
        kept = np.asarray(votes)
        if kept.dtype != bool or kept.shape != self.rows.item.shape:
            raise InputError(f"votes must be {len(self.rows.item):,} booleans, one for each row.")
        return replace(self, rows=self.rows.only(kept), account=Account())

    def ids(self) -> dict[str, pd.Index]:
        return super().ids() | {"mark_label": self.labels}

    def arrays(self) -> Arrays:
        arrays: Arrays = {
            "vote_item": (("vote",), self.rows.item),
            "vote_worker": (("vote",), self.rows.worker),
            LABEL: (("vote",), self.rows.label),
            "vote_place": (("vote", "edge"), self.rows.place),
            "item_size": (("item", "axis"), self.size),
            "item_text": (("item",), self.texts),
        }
        if len(self.known.item):
            arrays["gold_item"] = ("gold",), self.known.item
            arrays["gold_label"] = ("gold",), self.known.label
            arrays["gold_place"] = ("gold", "edge"), self.known.place
        return arrays

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        items = stored_ids(stored, "item")
        workers = stored_ids(stored, "worker")
        labels = stored_ids(stored, "mark_label").rename("label")
        label = stored.pop(LABEL)
        item = stored_codes(stored, "vote_item", items, len(label))
        worker = stored_codes(stored, "vote_worker", workers, len(label))
        rows = Marks(item, worker, label, stored.pop("vote_place"))
        known = rows.only(np.arange(0))
        if "gold_item" in stored:
            label = stored.pop("gold_label")
            item = stored_codes(stored, "gold_item", items, len(label))
            known = Marks(item, np.zeros_like(item), label, stored.pop("gold_place"))
        require(np.append(rows.label, known.label).max() < len(labels), MISMATCH)
        size = stored.pop("item_size")
        texts = stored.pop("item_text").astype(object)
        return cls(items, workers, labels=labels, rows=rows, known=known, size=size, texts=texts)

    def _details(self) -> list[str]:
        marks = counted(len(self.marks.item), self.shape.noun)
        return [f"{marks} with {counted(len(self.labels), 'label')} ({listed(self.labels, 10)})"]
