"""Answers that mark stretches of a text."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike
from crowd_models.data.item_tables import Groups, indexed
from crowd_models.data.sheets import SPAN
from crowd_models.kinds._marks.regions.building import from_table
from crowd_models.kinds._marks.regions.data import Overlaps, Regions


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Spans(Regions):
    """Who marked which stretches of which text, under the user's own ids. Immutable.

    Make one with `from_long` or ``crowd_models.read(path, answers="spans")``.

    Attributes
    ----------
    items, workers, labels
        The ids, as pandas Indexes.
    account
        What was read and what was left out. Print it.

    Examples
    --------
    >>> cm.Spans.from_long({"item": [1], "worker": [7], "start": [0], "end": [4], "label": ["PER"]})
    Spans: 1 answer on 1 item by 1 worker; 1 span with 1 label ('PER')
    """

    kind = "spans"
    shape = SPAN
    overlaps = Overlaps(related=1e-15, same=1, tight=1)
    most_marks = 50_000

    @classmethod
    def from_long(
        cls,
        frame: TableLike,
        *,
        item: Hashable | None = None,
        worker: Hashable | None = None,
        label: Hashable | None = None,
        text: Groups | None = None,
        gold: TableLike | None = None,
        gold_chosen: str | None = None,
    ) -> "Spans":
        """Spans from a table with one row for each.

        A row with only an item and a worker says that the worker saw the item and marked nothing.
        A worker with no row on an item did not see it.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns. ``start`` and ``end`` count
            characters or tokens from 0, and the end is not part of the span.
        item, worker, label
            Columns, by name or by position from 0. Columns with usual names need not be given.
        text
            Each item's text, by its id; by default, the table's column ``text``. The offsets then
            count characters, and are checked against it.
        gold
            All the true spans of some items, in a table like ``frame`` but without workers.
        gold_chosen
            As in `Annotations.from_long`.

        Returns
        -------
        Spans

        Examples
        --------
        >>> table = {"item": [1, 1], "worker": ["ann", "bo"], "start": [0, None], "end": [3, None]}
        >>> cm.Spans.from_long(table, text={1: "Ada wrote."})
        Spans: 2 answers on 1 item by 2 workers; 1 span with 1 label ('span')
        """
        texts = None
        if text is not None:
            texts = indexed("text", text, one_column=True).set_axis(["text"], axis=1)
        roles = {"item": item, "worker": worker, "label": label}
        return from_table(cls, frame, roles, gold, gold_chosen, texts)

    def grouped(self) -> np.ndarray:
        """Only equal spans are one candidate."""
        table = pd.DataFrame(np.column_stack([self.marks.item, self.marks.place]))
        return table.groupby(list(table)).ngroup().to_numpy()
