"""Answers that tick any number of tags."""

import ast
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from crowd_models._util import errors
from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, counted, listed, option, refuse
from crowd_models.data.answers import (
    LABEL,
    Account,
    Arrays,
    Stored,
    stored_codes,
    stored_gold,
    stored_ids,
)
from crowd_models.data.frames import as_frame, candidates, find_columns, split_chosen, truth_column
from crowd_models.data.gold import chosen_words, declared, described
from crowd_models.data.ids import (
    Column,
    as_text,
    distinct_ids,
    factorize,
    is_text,
    match,
    plain,
    spelling,
)
from crowd_models.data.joining import FlatAnswers
from crowd_models.data.labels import MAX_CLASSES, as_numbers, merge_spellings, typed
from crowd_models.data.votes import (
    RawVotes,
    in_order,
    orphans,
    rows_holding,
    time_cells,
    with_named_index,
    with_periods,
)
from crowd_models.io.building import Rows
from crowd_models.io.cells import NO_TAGS
from crowd_models.io.options import Options
from crowd_models.stats.agreement import Units, say_numbers

MAX_CELLS = 50_000_000
"""Of answers by tags, and of items by tags."""
_LISTS = list | tuple | set | frozenset | np.ndarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tags(FlatAnswers):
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
    worker: np.ndarray
    ticks: np.ndarray
    """Booleans, answers by tags."""
    separator: str = "|"

    kind = "tags"
    noun = "answer"
    per_answer = ("item", "worker", "ticks")
    no_gold = -1  # gold is items by tags: 1 for present, and 0 for absent

    @classmethod
    def from_long(
        cls,
        frame: TableLike,
        *,
        item: Hashable | None = None,
        worker: Hashable | None = None,
        label: Hashable | None = None,
        time: Hashable | None = None,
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
        time
            A column of dates, times or batches, as in `Annotations.from_long`.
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
        is_answer = Column(np.minimum(votes.item.codes, 0), pd.RangeIndex(1))
        when = time_cells(frame, time, at.values())
        dated = with_periods(replace(votes, label=is_answer), when, asked=time is not None)
        votes = replace(dated, label=votes.label)
        return build_tags(votes, None if column else gold, tags, separator, repeats, gold_chosen)

    def conformed(self, batch: "Tags | TableLike") -> "Tags":
        if not isinstance(batch, Tags):
            return Tags.from_long(batch, tags=self.tags, separator=self.separator)
        at = match(batch.tags, self.tags)
        if (at < 0).any():
            raise InputError(
                f"The new answers have tags that the fit has not seen: {listed(batch.tags[at < 0])}"
                ". To add one, fit all the answers together."
            )
        ticks = np.zeros((batch.n_votes, len(self.tags)), bool)
        ticks[:, at] = batch.ticks
        known = np.full((len(batch.items), len(self.tags)), -1, np.int8)
        known[(batch.known >= 0).all(axis=1)] = 0  # gold that lists an item's tags rules out others
        known[:, at] = batch.known
        return replace(batch, tags=self.tags, ticks=ticks, known=known)

    def known_from(self, gold: Truth) -> np.ndarray:
        return known_tags([gold], self.items, self.tags, self.separator)

    def chosen_from(self, gold: Truth) -> pd.Series | None:
        return chosen_tag_words(gold, self.tags)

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

    def ids(self) -> dict[str, pd.Index]:
        return super().ids() | {"tag": self.tags}

    def arrays(self) -> Arrays:
        return {
            "vote_item": (("vote",), self.item),
            "vote_worker": (("vote",), self.worker),
            LABEL: (("vote", "tag"), self.ticks.view(np.int8)),
            "gold": (("item", "tag"), self.known),
        }

    def extras(self) -> Arrays:
        return {"separator": (("separator",), np.array([self.separator], object))}

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        items = stored_ids(stored, "item")
        workers = stored_ids(stored, "worker")
        ticks = stored.pop(LABEL).astype(bool)
        return cls(
            items=items,
            workers=workers,
            tags=stored_ids(stored, "tag"),
            item=stored_codes(stored, "vote_item", items, len(ticks)),
            worker=stored_codes(stored, "vote_worker", workers, len(ticks)),
            ticks=ticks,
            known=stored_gold(stored, items),
            separator=str(stored.pop("separator", ["|"])[0]),
        )

    def _details(self) -> list[str]:
        return [f"{counted(len(self.tags), 'tag')} ({listed(self.tags, 10)})"]


def build_tags(
    votes: RawVotes,
    gold: Any,
    tags: Iterable[Hashable] | None,
    separator: str,
    repeats: str,
    gold_chosen: str | None,
) -> Tags:
    """Split the labels into tags, and attach the gold. An entry with no label ticks nothing."""
    names, owner, tag, notes = find_tags(votes.label, tags, separator, votes.rows, votes.source)
    if not len(names):
        raise InputError(f"No answer in {votes.source} has a tag. List them in {option('tags')}.")
    # The last row is the empty set, which the code -1 picks.
    sets = csr_array(
        (np.ones(len(tag), bool), (owner, tag)), (len(votes.label.values) + 1, len(names))
    )
    spelt = pd.Index([row.tobytes() for row in np.split(sets.indices, sets.indptr[1:-1])])
    said = pd.factorize(spelt, sort=True)[0][votes.label.codes]
    # A row with neither ids nor a label is a blank line, not an answer.
    said[(votes.label.codes < 0) & (votes.item.codes < 0) & (votes.worker.codes < 0)] = -1
    refuse(orphans(replace(votes, label=Column(said, spelt))))
    at, account = in_order(votes, said, repeats)
    answer = np.arange(len(at))
    if repeats == "keep" and account.repeats and np.diff(sets.indptr).max() <= 1:
        is_first = np.diff(votes.item.codes[at], prepend=-1) != 0
        is_first |= np.diff(votes.worker.codes[at], prepend=-1) != 0
        answer = is_first.cumsum() - 1
        account = replace(account, votes_kept=int(is_first.sum()), repeats=0)
        notes.append(
            "No row has several tags, so a worker's rows on one item were taken as one answer."
        )
    _refuse_large(account.votes_kept, len(votes.item.values), len(names))
    row, tag = sets[votes.label.codes[at]].nonzero()
    ticks = np.zeros((account.votes_kept, len(names)), bool)
    ticks[answer[row], tag] = True
    at = at[np.diff(answer, prepend=-1) > 0]
    items = votes.item.values.rename("item")
    known = known_tags(votes.gold + ([] if gold is None else [gold]), items, names, separator)
    given = known_tags(described(votes.gold, gold, gold_chosen), items, names, separator)
    chosen = declared(chosen_tag_words(gold, names), gold_chosen, items, (given >= 0).any(axis=1))
    return Tags(
        items=items,
        workers=votes.worker.values,
        tags=names,
        item=votes.item.codes[at],
        worker=votes.worker.codes[at],
        periods=votes.periods and votes.periods.only(at),
        ticks=ticks,
        known=known,
        chosen=chosen,
        separator=separator,
        account=account + Account(notes=tuple(notes)),
    )


def _refuse_large(n_answers: int, n_items: int, n_tags: int) -> None:
    for n, noun in (n_answers, "answer"), (n_items, "item"):
        if n * n_tags > MAX_CELLS:
            raise InputError(
                f"{counted(n, noun)} by {n_tags:,} tags make {n * n_tags:,} cells, and the limit "
                f"is {MAX_CELLS:,}. Fit fewer tags at a time, or read one with {option('tag')}."
            )


def tag_cells(cells: pd.Series) -> Column:
    """The distinct labels: text, numbers, or tuples of tags."""
    if cells.dtype == object or isinstance(cells.dtype, pd.ArrowDtype):
        cells = pd.Series([tuple(c) if isinstance(c, _LISTS) else c for c in cells], dtype=object)
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, pa.ArrowNotImplementedError):
        raise InputError("A label must be a list of tags, or text that joins them.") from None
    return Column(codes.astype(np.int32), distinct.astype(object))


def split(cell: Any, separator: str) -> list[Any]:
    """The tags of a label. A list that was saved as text is that list."""
    if isinstance(cell, str) and cell.startswith(("[", "(")) and cell.endswith(("]", ")")):
        try:
            saved = ast.literal_eval(cell)
        except (ValueError, SyntaxError):  # a tag in brackets
            saved = None
        if isinstance(saved, _LISTS) and all(isinstance(tag, str | int) for tag in saved):
            cell = saved
    if isinstance(cell, str):
        cell = cell.split(separator)
    tags = list(cell) if isinstance(cell, _LISTS) else [cell]
    tags = [tag.strip() if isinstance(tag, str) else tag for tag in tags]
    return [tag for tag in tags if not pd.isna(tag) and tag != ""]


def find_tags(
    label: Column, tags: Iterable[Hashable] | None, separator: str, rows: pd.Index, source: str
) -> tuple[pd.Index, np.ndarray, np.ndarray, list[str]]:
    """The tags; the label and the tag of each tick; and notes on spellings."""
    if not isinstance(separator, str) or not separator:
        raise InputError(f"{option('separator')} must be some text, not {separator!r}.")
    owner, ticked = _flattened(label.values, separator)
    notes: list[str] = []
    if tags is None:
        if len(ticked.values) > MAX_CLASSES:
            raise InputError(
                f"There are {counted(len(ticked.values), 'different tag')} in {source}, such as "
                f"{listed(ticked.values[:3])}; the limit is {MAX_CLASSES:,}. Check "
                f"{option('label')} and {option('separator')}."
            )
        if is_text(ticked.values):
            ticked, notes = merge_spellings(ticked)
            _refuse_other_separators(ticked.values.tolist(), source)
        ticked = Column(ticked.codes, typed(ticked.values)).sorted()
        names, at = ticked.values, ticked.codes
    else:
        names = _declared(tags)
        at = match(ticked.values, names)[ticked.codes]
        if (at < 0).any():
            bad = np.isin(np.arange(len(label.values)), owner[at < 0])
            raise InputError(
                f"A tag is not among {listed(names, 20)}: "
                f"{listed(ticked.values[np.unique(ticked.codes[at < 0])])} in "
                f"{errors.rows(rows_holding(bad, label, rows))} of {source}."
            )
    return names.rename("tag"), owner, at, [note.replace("one class", "one tag") for note in notes]


def true_tags(truth: Truth, tags: pd.Index, separator: str = "|") -> pd.DataFrame:
    """Rows of ``item``, ``tag`` and ``truth``, from any form of known tags.

    Where an item's tags are listed, the rest of ``tags`` are absent.
    """
    truth, _ = split_chosen(truth)
    if isinstance(truth, Mapping):
        truth = pd.Series(list(truth.values()), pd.Index(list(truth), tupleize_cols=False), object)
    if not isinstance(truth, pd.Series):
        table = as_frame(truth)
        if _is_by_tag(table, tags):
            table = table.rename_axis(index="item", columns="tag").stack().rename("truth")
            table = table.reset_index()
        columns = [candidates(table.columns, role) for role in ("item", "tags", "truth")]
        if all(len(found) == 1 for found in columns):
            table = table.iloc[:, [found[0] for found in columns]]
            return _present_or_absent(table.set_axis(["item", "tag", "truth"], axis=1))
        truth = truth_column(table)
    owner, ticked = _flattened(truth, separator)
    at = match(ticked.values, tags)
    names = np.append(tags.to_numpy(object), ticked.values[at < 0].to_numpy(object))
    at[at < 0] = np.arange(len(tags), len(names))
    # An item on several rows has the tags of all of them.
    row, ids = pd.factorize(truth.index.to_flat_index())
    present = np.zeros((len(ids), len(names)), np.int8)
    present[row[owner], at[ticked.codes]] = 1
    item, tag = np.indices(present.shape).reshape(2, -1)
    return pd.DataFrame({"item": ids[item], "tag": names[tag], "truth": present.ravel()})


def chosen_tag_words(gold: Any, tags: pd.Index) -> pd.Series | None:
    """`chosen_words`, for any form of known tags."""
    table, words = split_chosen(gold)
    return words if words is None or _is_by_tag(table, tags) else chosen_words(gold)


def _is_by_tag(table: pd.DataFrame, tags: pd.Index) -> bool:
    """Whether the table is of items by tags."""
    return bool((match(table.columns, tags) >= 0).all())


def known_tags(sources: list[Any], items: pd.Index, tags: pd.Index, separator: str) -> np.ndarray:
    """Gold, items by tags: 1 for present, 0 for absent, -1 for unknown."""
    known = np.full((len(items), len(tags)), -1, np.int8)
    for source in sources:
        table = true_tags(source, tags, separator)
        item, tag = match(table["item"], items), match(table["tag"], tags)
        if (item < 0).any():
            unknown = table["item"][item < 0].unique()
            raise InputError(f"Gold is given for items that the answers lack: {listed(unknown)}.")
        if (tag < 0).any():
            raise InputError(
                f"Gold has tags that no answer mentions: {listed(table['tag'][tag < 0].unique())}. "
                f"If one is missing, list them all in {option('tags')}."
            )
        truth = table["truth"].to_numpy()
        known[item, tag] = np.where(known[item, tag] < 0, truth, known[item, tag])
        if len(twice := np.unique(item[known[item, tag] != truth])):
            raise InputError(f"Gold has a tag both present and absent for {listed(items[twice])}.")
    return known


def _flattened(labels: Iterable[Any], separator: str) -> tuple[np.ndarray, Column]:
    """Every tag of every label, and the position of its label."""
    lists = [split(cell, separator) for cell in labels]
    owner = np.repeat(np.arange(len(lists)), [len(tags) for tags in lists])
    return owner, factorize([tag for tags in lists for tag in tags])


def _declared(tags: Iterable[Hashable]) -> pd.Index:
    names = pd.Index([] if isinstance(tags, str) else list(tags), tupleize_cols=False)
    if not 0 < len(names) <= MAX_CLASSES or names.hasnans or not plain(names).is_unique:
        raise InputError(f"{option('tags')} must list each tag once, not {tags!r:.80}.")
    return plain(names).rename(None)


def _present_or_absent(table: pd.DataFrame) -> pd.DataFrame:
    column = factorize(table["truth"].replace({True: 1, False: 0}))
    numbers = as_numbers(typed(column.values))
    if (bad := ~np.isin(numbers, (0, 1))).any():
        raise InputError(f"The truth of a tag is 1 or 0, not {listed(column.values[bad])}.")
    given = column.codes >= 0
    return table[given].assign(truth=numbers[column.codes[given]].astype(np.int8))


def _refuse_other_separators(names: list[str], source: str) -> None:
    """A name is several tags if some of what it joins is a tag by itself."""
    known = {spelling(name) for name in names}
    for name in names:
        for mark in re.findall("[|;,]", name):
            if any(spelling(part) in known for part in name.split(mark)):
                raise InputError(
                    f"{listed([name])} in {source} looks like several tags. If so, set "
                    f"{option('separator')} to {mark!r}; if not, list them all in {option('tags')}."
                )


def parse(rows: Rows, options: Options) -> Tags:
    votes = rows.votes(options)
    given = votes.label.codes >= 0  # `build_tags` would take the others for answers with no tags
    texts = as_text(votes.label.values)
    votes = replace(
        votes,
        item=votes.item.only(given),
        worker=votes.worker.only(given),
        label=Column(votes.label.codes[given], texts.where(texts != NO_TAGS, "")),
        rows=votes.rows[given],
        periods=votes.periods and votes.periods.only(given),
        account=votes.account + Account(left_out={"no label": int((~given).sum())}),
    )
    return build_tags(
        votes,
        rows.gold,
        options.declared,
        options.separator,
        options.repeats or "keep",
        options.gold_chosen,
    )


def units(data: Tags) -> Units:
    """Each item and tag is a question of yes or no."""
    n_tags = len(data.tags)

    def by_tag(numbers: np.ndarray) -> np.ndarray:
        return (numbers[:, None].astype(np.int64) * n_tags + np.arange(n_tags)).ravel()

    return Units(
        unit=by_tag(data.item),
        worker=np.repeat(data.worker, n_tags),
        value=data.ticks.ravel().astype(np.int32),
        say=by_tag(say_numbers(data.item, data.worker)),
        workers=data.workers,
        values=pd.Index([0, 1]),
        noun="question",
        tags=data.tags,
    )
