"""Answers that tick any number of tags."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, counted, listed, option
from crowd_models.data.answers import (
    LABEL,
    Arrays,
    Stored,
    stored_codes,
    stored_gold,
    stored_ids,
)
from crowd_models.data.frames import (
    Roles,
    as_frame,
    candidates,
    split_chosen,
    truth_column,
)
from crowd_models.data.gold import chosen_words, declared, described
from crowd_models.data.ids import (
    as_list,
    as_numbers,
    as_text,
    factorize,
    match,
)
from crowd_models.data.joining import FlatAnswers
from crowd_models.data.labels import typed
from crowd_models.data.long import split_gold, table_votes
from crowd_models.data.values import Form, Missing, sets_in
from crowd_models.data.votes import RawVotes
from crowd_models.io.options import Options
from crowd_models.io.rows import Rows
from crowd_models.io.writing import NO_TAGS
from crowd_models.kinds.tags.reading import find_tags, flattened, ticks_of
from crowd_models.stats.agreement import Units, say_numbers

FORM = Form(cell="set", arguments=("tags", "separator"))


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
        count: Hashable | None = None,
        missing: Missing | None = None,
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
            label is a list of tags, or text that joins them. An empty one means no tags. Without
            a label, the table has a column of 0 and 1 for each tag.
        gold
            What is known of some items: a mapping or Series from an item to all its tags, a table
            of ``item``, ``tag`` and ``truth`` (1 or 0), or the name of a column.
        tags
            Every tag, in order. By default, those that were ticked, sorted.
        separator
            What joins the tags in a label.
        time, count, missing, gold_chosen, repeats
            As in `Annotations.from_long`.

        Returns
        -------
        Tags

        Examples
        --------
        >>> table = {"item": [1, 2], "worker": ["ann", "ann"], "tags": [["cat", "dog"], []]}
        >>> cm.Tags.from_long(table, gold={1: ["cat"]})
        Tags: 2 answers on 2 items by 1 worker; 2 tags ('cat', 'dog'); 1 gold
        """
        column, known = split_gold(gold)
        tags = as_list(tags)
        roles = Roles(item, worker, label, time, column, count)
        votes = table_votes(frame, FORM, roles, missing, tags, separator)
        return build_tags(votes, known, tags, separator, repeats, gold_chosen)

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

    def declaration(self) -> dict[str, object]:
        return {"tags": self.tags, "separator": self.separator}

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
    gold: Truth | None,
    tags: Iterable[Hashable] | None,
    separator: str,
    repeats: str,
    gold_chosen: str | None,
) -> Tags:
    """Settle the tags, sort the answers, and attach the gold."""
    if not (votes.label.codes >= 0).any():
        raise InputError(f"There are no answers in {votes.source}. {votes.account}")
    names, sets, notes = find_tags(votes, tags)
    at, ticks, account = ticks_of(votes.noting(*notes), sets, repeats)
    is_varied = len(np.unique(votes.label.codes[votes.label.codes >= 0])) > 1
    if tags is None and len(names) > 1 and is_varied and ticks.all():
        raise InputError(
            f"Every answer in {votes.source} has every tag, so nothing can be learned. If the "
            "answers are rankings, see Comparisons.from_rankings. If another column says which "
            f"tags are ticked, choose those rows with {option('where')}."
        )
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
        account=account,
    )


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
    owner, ticked = flattened(sets_in(truth, separator))
    says_none = (match(ticked.values, tags) < 0) & (as_text(ticked.values).str.lower() == NO_TAGS)
    ticked = ticked.without(says_none)
    owner = owner[ticked.codes >= 0]
    ticked = ticked.only(ticked.codes >= 0)
    at = match(ticked.values, tags)
    names = np.append(tags.to_numpy(object), ticked.values[at < 0].to_numpy(object))
    at[at < 0] = np.arange(len(tags), len(names))
    # An item on several rows has the tags of all of them.
    row, ids = pd.factorize(truth.index.to_flat_index())
    present = np.zeros((len(ids), len(names)), np.int8)
    present[row[owner], at[ticked.codes]] = 1
    item, tag = np.indices(present.shape).reshape(2, -1)
    return pd.DataFrame({"item": ids[item], "tag": names[tag], "truth": present.ravel()})


def chosen_tag_words(gold: Truth | None, tags: pd.Index) -> pd.Series | None:
    """`chosen_words`, for any form of known tags."""
    table, words = split_chosen(gold)
    return words if words is None or _is_by_tag(table, tags) else chosen_words(gold)


def _is_by_tag(table: pd.DataFrame, tags: pd.Index) -> bool:
    """Whether the table is of items by tags."""
    return bool((match(table.columns, tags) >= 0).all())


def known_tags(
    sources: Sequence[Truth], items: pd.Index, tags: pd.Index, separator: str
) -> np.ndarray:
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


def _present_or_absent(table: pd.DataFrame) -> pd.DataFrame:
    column = factorize(table["truth"].replace({True: 1, False: 0}))
    numbers = as_numbers(typed(column.values))
    if (bad := ~np.isin(numbers, (0, 1))).any():
        raise InputError(f"The truth of a tag is 1 or 0, not {listed(column.values[bad])}.")
    given = column.codes >= 0
    return table[given].assign(truth=numbers[column.codes[given]].astype(np.int8))


def parse(rows: Rows, options: Options) -> Tags:
    votes = rows.votes(options)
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
