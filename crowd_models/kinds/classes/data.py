"""The votes that every model of classes is fitted to."""

import html
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, counted, listed, option, refuse
from crowd_models.core.kind import need_kind
from crowd_models.data.answers import (
    LABEL,
    MISMATCH,
    Account,
    Answers,
    Arrays,
    Stored,
    read_only,
    require,
    stored_codes,
    stored_gold,
    stored_ids,
)
from crowd_models.data.frames import Roles, as_truth, find_columns
from crowd_models.data.gold import chosen_words, declared, described
from crowd_models.data.grids import by_item, wide_votes
from crowd_models.data.ids import as_list, match
from crowd_models.data.item_tables import Groups, ItemTables
from crowd_models.data.labels import find_classes, given_classes, note_on_marks
from crowd_models.data.long import split_gold, table_votes
from crowd_models.data.values import Form, Missing
from crowd_models.data.votes import RawVotes, sort_dated_votes
from crowd_models.kinds.classes.covariates import Covariates, read_covariates
from crowd_models.stats.agreement import Units, say_numbers

FORM = Form(arguments=("classes", "tag"))
_NOTHING_KNOWN = Covariates(np.arange(0))
CONFUSION_DIMS = ("worker", "true_class", "given_class")


class Codes(NamedTuple):
    """Votes as int32 positions, sorted by item: item i's are at ``offsets[i]:offsets[i + 1]``.

    ``gold`` holds each item's known class, or -1.
    """

    offsets: np.ndarray
    worker: np.ndarray
    label: np.ndarray
    gold: np.ndarray

    @property
    def item(self) -> np.ndarray:
        """The item of each vote."""
        return np.repeat(np.arange(len(self.gold), dtype=np.int32), self.sizes)

    @property
    def sizes(self) -> np.ndarray:
        """The number of votes on each item."""
        return np.diff(self.offsets)


@dataclass(frozen=True, eq=False, repr=False)
class Annotations(Answers):
    """Who gave which label to which item, under the user's own ids. Immutable.

    Make one with `from_long`, `from_wide` or `crowd_models.read`. Ids and classes can be numbers,
    text, timestamps, dates, UUIDs or tuples. Any other type, or a mix of types, becomes text.

    Attributes
    ----------
    items, workers, classes
        The ids, as pandas Indexes. Every result table is in their order.
    account
        What was read and what was left out. Print it.
    chosen
        How each item's gold was chosen: 1 at random, 2 as doubtful, 3 by class. It is 0 for an
        item with no gold, or with gold of which nothing was declared.

    Examples
    --------
    >>> votes
    Annotations: 500 votes on 100 items by 5 workers; 2 classes (0, 1)
    """

    classes: pd.Index
    codes: Codes
    covariates: Covariates = _NOTHING_KNOWN
    unsaid: int = 0
    """How many of the last classes are a user's model's own, and no answer that can be given."""

    kind = "classes"
    noun = "vote"
    item_tables = ("groups", "item_prior", "features")

    def __post_init__(self) -> None:
        self._settle("classes", pd.Index(self.classes, name="class"))
        self._settle("codes", Codes._make(read_only(array, np.int32) for array in self.codes))
        if not self.covariates.tables and len(self.covariates.row) != len(self.items):
            self._settle("covariates", Covariates(np.arange(len(self.items))))
        super().__post_init__()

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
        classes: Iterable[Hashable] | None = None,
        repeats: str = "keep",
    ) -> "Annotations":
        """Votes from a table with one row per vote.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns.
        item, worker, label
            Columns, by name or by position from 0. Columns with usual names need not be given.
        time
            A column of dates, times or batches, by which a worker's change over time is found. One
            with a name such as ``batch`` or ``created_at`` is used unasked, if its order is clear.
        count
            A column that says how many identical rows a row stands for.
        missing
            The labels that mean no answer, besides an empty cell. They match by value, so -1 is
            also "-1.0". By default they are the texts "nan" and "<NA>", and errors such as "#N/A".
        gold
            Known classes of some items: a mapping, a Series, a table of item and class, or the
            name of a column.
        gold_chosen
            How the gold items were chosen: "random", "doubtful" (by the votes or by a fit) or
            "by_class". A table of gold can say it row by row instead, in a column ``chosen``.
            Undeclared gold is used only as far as is safe.
        classes
            Every class, in order. By default, those that were voted for, sorted, with spellings
            that differ only in case or spaces counted as one.
        repeats
            When a worker votes again on an item: "keep" all, the "first", the "last", or "error".

        Returns
        -------
        Annotations

        Examples
        --------
        >>> table = {"task": [1, 1, 2], "rater": ["ann", "bo", "ann"], "label": ["a", "a", "b"]}
        >>> cm.Annotations.from_long(table, gold={2: "b"})
        Annotations: 3 votes on 2 items by 2 workers; 2 classes ('a', 'b'); 1 gold
        """
        column, known = split_gold(gold)
        classes = as_list(classes)
        roles = Roles(item, worker, label, time, column, count)
        votes = table_votes(frame, FORM, roles, missing, classes)
        return build_annotations(votes, known, classes, repeats, gold_chosen)

    @classmethod
    def from_wide(
        cls,
        table: TableLike | ArrayLike,
        *,
        workers: Sequence[Hashable] | None = None,
        missing: Missing | None = None,
        gold: Truth | str | None = None,
        gold_chosen: str | None = None,
        classes: Iterable[Hashable] | None = None,
    ) -> "Annotations":
        """Votes from a table with one row per item and one column per worker, in the table's order.

        Parameters
        ----------
        table
            A table or 2-D array, with NaN or None for no vote. Items are named by the index, or by
            a column such as ``item``. A column such as ``truth`` is not taken for a worker.
        workers
            The columns of votes. Needed only if some columns look like counts or summaries.
        gold
            Known classes, as in `from_long`, or a list with one entry per row.
        missing, gold_chosen, classes
            As in `from_long`.

        Returns
        -------
        Annotations

        Examples
        --------
        >>> cm.Annotations.from_wide(pd.DataFrame({"ann": ["a", "b"], "bo": ["a", None]}))
        Annotations: 3 votes on 2 items by 2 workers; 2 classes ('a', 'b')
        """
        table = by_item(table)
        classes = as_list(classes)
        if isinstance(gold, str):
            name = table.columns[find_columns(table.columns, gold=gold)["gold"]]
            gold, table = table[name], table.drop(columns=name)
        elif isinstance(gold, list | tuple | np.ndarray):
            if len(gold) != len(table):
                raise InputError(f"gold has {len(gold):,} entries for {len(table):,} items.")
            gold = pd.Series(gold, index=table.index)
        votes = wide_votes(table, workers, missing, classes)
        return build_annotations(votes, gold, classes, "keep", gold_chosen)

    @property
    def n_votes(self) -> int:
        """The number of votes, repeats included."""
        return len(self.codes.label)

    @property
    def gold(self) -> pd.Series:
        """The known classes, by item."""
        known = self.codes.gold >= 0
        return pd.Series(self.classes[self.codes.gold[known]], self.items[known], name="gold")

    def select(
        self, *, items: ArrayLike | None = None, votes: ArrayLike | None = None
    ) -> "Annotations":
        """Some of the items, or of the votes. Every worker and class is kept.

        Parameters
        ----------
        items
            A mask over ``items``, or positions in it, in the order wanted.
        votes
            A mask over the rows of `to_frame`. An item stays even if it loses all its votes.

        Returns
        -------
        Annotations

        Examples
        --------
        >>> votes.select(items=votes.items < 10).n_votes
        50
        >>> votes.select(votes=votes.to_frame()["worker"] != 0).n_votes
        400
        """
        offsets, worker, label, gold = self.codes
        ids, covariates, periods = self.items, self.covariates, self.periods
        chosen = self.chosen
        if votes is not None:
            kept = self._mask(votes)
            offsets, worker, label = np.append(0, kept.cumsum())[offsets], worker[kept], label[kept]
            periods = periods and periods.only(kept)
        if items is not None:
            try:
                at = np.arange(len(ids))[np.asarray(items)]
            except IndexError as error:
                raise InputError(f"items must be a mask or positions: {error}.") from None
            starts, sizes = offsets[at], np.diff(offsets)[at]
            offsets = np.append(0, sizes.cumsum())
            rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)
            ids, worker, label, gold = ids[at], worker[rows], label[rows], gold[at]
            chosen = chosen[at]
            covariates = replace(covariates, row=covariates.row[at])
            periods = periods and periods.only(rows)
        codes = Codes(offsets, worker, label, gold)
        return Annotations(
            ids,
            self.workers,
            self.classes,
            codes,
            covariates,
            self.unsaid,
            periods=periods,
            chosen=chosen,
        )

    def to_frame(self) -> pd.DataFrame:
        """The votes as a table, sorted by item.

        Returns
        -------
        pandas.DataFrame
            One row per vote, with the columns ``item``, ``worker`` and ``label``.

        Examples
        --------
        >>> votes.to_frame().shape
        (500, 3)
        """
        return pd.DataFrame(
            {
                "item": self.items[self.codes.item],
                "worker": self.workers[self.codes.worker],
                "label": self.classes[self.codes.label],
            }
        )

    @property
    def is_gold(self) -> np.ndarray:
        return self.codes.gold >= 0

    def described(self, tables: ItemTables) -> Self:
        self.refuse_unused(tables)
        if not tables.given():
            return self
        return replace(self, covariates=read_covariates(tables, self.items, self.classes))

    def declaration(self) -> dict[str, object]:
        return {"classes": self.classes}

    def ids(self) -> dict[str, pd.Index]:
        answers = self.classes[: len(self.classes) - self.unsaid]
        both = {"true_class": self.classes, "given_class": answers}
        return super().ids() | {dim: ids.rename(dim) for dim, ids in both.items()}

    def arrays(self) -> Arrays:
        return {
            "vote_offsets": (("item_boundary",), self.codes.offsets),
            "vote_worker": (("vote",), self.codes.worker),
            LABEL: (("vote",), self.codes.label),
            "gold": (("item",), self.codes.gold),
        }

    def extras(self) -> Arrays:
        names = self.covariates.coordinates()
        return self.covariates.arrays() | {dim: ((dim,), np.array(names[dim])) for dim in names}

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        items = stored_ids(stored, "item")
        workers = stored_ids(stored, "worker")
        classes = stored_ids(stored, "true_class")
        answers = classes[: len(stored.get("given_class", classes))]
        n_votes = len(stored[LABEL])
        codes = Codes(
            offsets=stored.pop("vote_offsets"),
            worker=stored_codes(stored, "vote_worker", workers, n_votes),
            label=stored_codes(stored, LABEL, answers, n_votes),
            gold=stored_gold(stored, items),
        )
        covariates = Covariates.taken_from(stored, len(items))
        require(
            len(codes.offsets) == len(items) + 1
            and codes.offsets[0] == 0
            and codes.offsets[-1] == n_votes
            and (codes.sizes >= 0).all()
            and codes.gold.max(initial=0) < len(classes)
            and all(len(table) == len(items) for table in covariates.tables.values()),
            MISMATCH,
        )
        return cls(items, workers, classes, codes, covariates, len(classes) - len(answers))

    def _details(self) -> list[str]:
        return [f"{counted(len(self.classes), 'class')} ({listed(self.classes, 10)})"]

    def _repr_html_(self) -> str:
        votes = np.bincount(self.codes.label, minlength=len(self.classes))
        table = pd.DataFrame({"class": self.classes, "votes": votes, "share": votes / votes.sum()})
        shares = table.to_html(index=False, max_rows=12, float_format="{:.1%}".format)
        account = html.escape(str(self.account)).replace("\n", "<br>")
        body = f"<p><b>{html.escape(repr(self))}</b></p>{shares}<p>{account}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'  # a $ is not mathematics


type VotesLike = Annotations | TableLike


def as_annotations(data: VotesLike) -> Annotations:
    """``data`` itself, or the votes of a table with one row per vote."""
    need_kind(data, Annotations.kind)
    return data if isinstance(data, Annotations) else Annotations.from_long(data)


def build_annotations(
    votes: RawVotes,
    gold: Truth | None,
    classes: Iterable[Hashable] | None,
    repeats: str,
    gold_chosen: str | None = None,
) -> Annotations:
    """Settle the classes, sort the votes, attach the gold, and complete the account."""
    if classes is None and votes.order is not None:
        classes = votes.order[match(votes.order, votes.label.values.rename("item")) >= 0]
    if classes is None:
        label, notes = find_classes(votes.label, votes.source)
        notes += note_on_marks(label.values, "class")
    else:
        label, notes = given_classes(votes.label, classes, votes.source)
    arrays, periods, kept = sort_dated_votes(
        votes.item, votes.worker, label, votes.periods, repeats
    )
    account = votes.account + kept + Account(notes=tuple(notes))
    if not account.votes_kept:
        raise InputError(f"There are no votes in {votes.source}. {account}")
    if len(label.values) < 2:
        raise InputError(
            f"There is only one class, {listed(label.values)}, in {votes.source}, so nothing can "
            f"be learned about items or workers. If there are others, list them all in "
            f"{option('classes')}."
        )
    items = votes.item.values.rename("item")
    known = gold_codes(votes.gold + ([] if gold is None else [gold]), items, label.values)
    given = gold_codes(described(votes.gold, gold, gold_chosen), items, label.values)
    chosen = declared(chosen_words(gold), gold_chosen, items, given >= 0)
    codes = Codes(*arrays, known)
    return Annotations(
        items,
        votes.worker.values,
        label.values,
        codes,
        account=account,
        periods=periods,
        chosen=chosen,
    )


def gold_codes(sources: Sequence[Truth], items: pd.Index, classes: pd.Index) -> np.ndarray:
    """The known class of each item, or -1."""
    gold = np.full(len(items), -1, np.int32)
    problems = []
    for source in sources:
        truth = source.dropna() if isinstance(source, pd.Series) else as_truth(source)
        truth = truth[truth != ""]
        item, label = match(truth.index, items), match(truth, classes)
        if (item < 0).any():
            unknown = truth.index[item < 0].unique()
            problems.append(f"Gold is given for items that the votes lack: {listed(unknown)}.")
        if (label < 0).any():
            problems.append(
                f"Gold has classes that no vote mentions: {listed(truth[label < 0].unique())}. "
                f"The classes are {listed(classes, 20)}; if one is missing, list them all in "
                f"{option('classes')}."
            )
        usable = (item >= 0) & (label >= 0)
        item, label = item[usable], label[usable]
        gold[item] = np.where(gold[item] < 0, label, gold[item])
        if len(conflicting := np.unique(item[gold[item] != label])):
            problems.append(
                f"Some items have more than one gold class: {listed(items[conflicting])}."
            )
    refuse(problems)
    return gold


def described_votes(
    data: VotesLike, groups: Groups | None, item_prior: TableLike | None, features: TableLike | None
) -> Annotations:
    """What a factory is given, as one object."""
    return as_annotations(data).described(ItemTables(groups, item_prior, features))


def units(data: Annotations) -> Units:
    item, worker = data.codes.item, data.codes.worker
    return Units(
        item, worker, data.codes.label, say_numbers(item, worker), data.workers, data.classes
    )
