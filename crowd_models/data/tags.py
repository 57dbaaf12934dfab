"""Answers that tick any number of tags."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike, Truth
from crowd_models._util.wording import counted, listed, option, refuse
from crowd_models.data.account import Account
from crowd_models.data.answers import Answers, in_order
from crowd_models.data.frames import as_frame, candidates, find_columns
from crowd_models.data.gold import declared, described
from crowd_models.data.ids import Column, distinct_ids
from crowd_models.data.kind import Kind
from crowd_models.data.tag_sets import chosen_tag_words, find_tags, known_tags, tag_cells
from crowd_models.data.votes import RawVotes, orphans, with_named_index


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tags(Answers):
    """Who ticked which tags for which item, under the user's own ids. Immutable.

    Make one with `from_long` or ``crowd_models.read(path, answers="tags")``.

    Attributes
    ----------
    items, workers, tags
        The ids, as pandas Indexes. Every result table is in their order.
    account
        What was read and what was left out. Print it.

    Examples
    --------
    >>> cm.Tags.from_long({"item": [1, 1], "worker": ["ann", "bo"], "label": ["cat|dog", ""]})
    Tags: 2 answers on 1 item by 2 workers; 2 tags ('cat', 'dog')
    """

    tags: pd.Index
    item: np.ndarray
    ticks: np.ndarray
    """Booleans, answers by tags."""
    known: np.ndarray
    """Gold, items by tags: 1 for present, 0 for absent, -1 for unknown."""

    kind = Kind("tags")
    noun = "answer"
    per_answer = ("item", "worker", "ticks")

    @classmethod
    def from_long(
        cls,
        frame: TableLike,
        *,
        item: Hashable | None = None,
        worker: Hashable | None = None,
        label: Hashable | None = None,
        gold: Truth | str | int | None = None,
        gold_chosen: str | None = None,
        tags: Iterable[Hashable] | None = None,
        separator: str = "|",
        repeats: str = "keep",
    ) -> "Tags":
        """Tags from a table with one row per answer.

        If no row has several tags, a worker's rows on one item are taken together as one answer.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns.
        item, worker, label
            Columns, by name or by position from 0. Columns with usual names need not be given. A
            label is a list of tags, or text that joins them. An empty one means no tags.
        gold
            What is known of some items: a mapping or Series from an item to all its tags, a table
            of ``item``, ``tag`` and ``truth`` (1 or 0), or the name of a column.
        gold_chosen
            How the gold items were chosen, as in `Annotations.from_long`. Only gold that is
            "random", or undeclared gold on 20 or more items that looks so, corrects other items.
        tags
            Every tag, in order. By default, those that were ticked, sorted.
        separator
            What joins the tags in a label.
        repeats
            When a worker answers an item again: "keep" all, the "first", the "last", or "error".

        Returns
        -------
        Tags

        Examples
        --------
        >>> table = {"item": [1, 2], "worker": ["ann", "ann"], "tags": [["cat", "dog"], []]}
        >>> cm.Tags.from_long(table, gold={1: ["cat"]})
        Tags: 2 answers on 2 items by 1 worker; 2 tags ('cat', 'dog'); 1 gold
        """
        frame = with_named_index(as_frame(frame))
        if label is None and (plural := candidates(frame.columns, "tags")):
            label = frame.columns[plural[0]]
        column = {"gold": gold} if isinstance(gold, str | int) else {}
        at = find_columns(frame.columns, item=item, worker=worker, label=label, **column)
        cells = {role: frame.iloc[:, position] for role, position in at.items()}
        votes = RawVotes(
            distinct_ids(cells["item"], "item").sorted(),
            distinct_ids(cells["worker"], "worker").sorted(),
            tag_cells(cells["label"]),
            frame.index,
            f"column {cells['label'].name!r}",
            Account(len(frame)),
            [cells["gold"].set_axis(pd.Index(cells["item"])).dropna()] if column else [],
        )
        return build_tags(votes, None if column else gold, tags, separator, repeats, gold_chosen)

    @property
    def is_gold(self) -> np.ndarray:
        """Whether each item has gold for any tag."""
        return (self.known >= 0).any(axis=1)

    @property
    def gold(self) -> pd.DataFrame:
        """What is known, items by tags: 1 for present, 0 for absent, NaN for unknown."""
        some = self.is_gold
        table = pd.DataFrame(self.known[some], self.items[some], self.tags)
        return table.where(table >= 0).astype(float)

    def to_frame(self) -> pd.DataFrame:
        """The answers as a table, sorted by item.

        Returns
        -------
        pandas.DataFrame
            One row per answer, with ``item``, ``worker`` and ``label``, a tuple of tags.

        Examples
        --------
        >>> cm.Tags.from_long({"item": [1], "worker": [7], "label": ["dog|cat"]}).to_frame()
           item  worker       label
        0     1       7  (cat, dog)
        """
        names = self.tags.to_numpy(object)
        ids = {"item": self.items[self.item], "worker": self.workers[self.worker]}
        return pd.DataFrame(ids | {"label": [tuple(names[row]) for row in self.ticks]})

    def __repr__(self) -> str:
        tags = f"{counted(len(self.tags), 'tag')} ({listed(self.tags, 10)})"
        return self._described(tags, int(self.is_gold.sum()))


def build_tags(
    votes: RawVotes,
    gold: Any,
    tags: Iterable[Hashable] | None,
    separator: str,
    repeats: str,
    gold_chosen: str | None,
) -> Tags:
    """Split the labels into tags, and attach the gold. An entry with no label ticks nothing."""
    names, sets, notes = find_tags(votes.label, tags, separator, votes.rows, votes.source)
    sets, codes = np.unique(
        np.vstack([sets, np.zeros(len(names), bool)]), axis=0, return_inverse=True
    )
    # A row with neither ids nor a label is a blank line, not an answer.
    blank = (votes.label.codes < 0) & (votes.item.codes < 0) & (votes.worker.codes < 0)
    label = Column(np.where(blank, -1, codes[votes.label.codes]), pd.RangeIndex(len(sets)))
    refuse(orphans(replace(votes, label=label)))
    row_per_tag = repeats == "keep" and sets.sum(axis=1).max() <= 1
    item, worker, codes, account = in_order(votes, label, repeats, notes)
    if not len(names):
        raise InputError(f"No answer in {votes.source} has a tag. List them in {option('tags')}.")
    ticks = sets[codes]
    if row_per_tag and account.repeats:
        first = np.flatnonzero(np.diff(item, prepend=-1) | np.diff(worker, prepend=-1))
        item, worker, ticks = item[first], worker[first], np.logical_or.reduceat(ticks, first)
        note = "No row has several tags, so a worker's rows on one item were taken as one answer."
        account = replace(account, votes_kept=len(item), repeats=0) + Account(notes=(note,))
    items = votes.item.values.rename("item")
    known = known_tags(votes.gold + ([] if gold is None else [gold]), items, names, separator)
    given = known_tags(described(votes.gold, gold, gold_chosen), items, names, separator)
    chosen = declared(chosen_tag_words(gold, names), gold_chosen, items, (given >= 0).any(axis=1))
    return Tags(
        items=items,
        workers=votes.worker.values,
        tags=names,
        item=item,
        worker=worker,
        ticks=ticks,
        known=known,
        chosen=chosen,
        account=account,
    )
