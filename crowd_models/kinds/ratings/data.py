"""Answers that are numbers on a scale."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, listed
from crowd_models.data.answers import (
    LABEL,
    Arrays,
    Stored,
    storable,
    stored_codes,
    stored_gold,
    stored_ids,
)
from crowd_models.data.frames import Roles
from crowd_models.data.gold import chosen_words, declared, described
from crowd_models.data.ids import Column, as_list
from crowd_models.data.item_tables import Groups, ItemTables, grouping
from crowd_models.data.joining import FlatAnswers
from crowd_models.data.labels import (
    Scale,
    known_numbers,
    restored_scores,
    storable_scores,
)
from crowd_models.data.long import split_gold, table_votes
from crowd_models.data.values import Form, Missing
from crowd_models.data.votes import RawVotes, in_order
from crowd_models.io.options import Options
from crowd_models.io.rows import Rows
from crowd_models.kinds.ratings.reading import numbers_of, refuse_new_strays
from crowd_models.stats.agreement import Units, say_numbers

FORM = Form(cell="number", arguments=("scale",))
_ANY_NUMBER = (-1e200, 1e200)
_NO_SCALE = (-np.inf, np.inf)
_MOST_GROUPS = 2000
_MOST_ORDINAL_STEPS = 11


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ratings(FlatAnswers):
    """Who gave which number to which item, under the user's own ids. Immutable.

    Make one with `from_long` or ``crowd_models.read(path, answers="ratings")``.

    Attributes
    ----------
    items, workers
        The ids, as pandas Indexes. Every result table is in their order.
    scale
        The lowest and the highest rating allowed, or None if no scale was declared.
    account
        What was read and what was left out. Print it.

    Examples
    --------
    >>> cm.Ratings.from_long({"item": [1, 1, 2], "worker": ["a", "b", "a"], "label": [4, 5, 2]})
    Ratings: 3 ratings on 2 items by 2 workers; from 2 to 5
    """

    item: np.ndarray
    worker: np.ndarray
    value: np.ndarray
    scale: tuple[float, float] | None = None
    words: pd.Index | None = None
    """The names of the scale's steps, if it has any."""
    groups: Column | None = None

    kind = "ratings"
    item_tables = ("groups", "reference")
    noun = "rating"
    per_answer = ("item", "worker", "value")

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
        scale: Iterable[Hashable] | None = None,
        repeats: str = "keep",
    ) -> "Ratings":
        """Ratings from a table with one row per rating.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns.
        item, worker, label
            Columns, by name or by position from 0. Columns with usual names need not be given.
        gold
            Known scores of some items, which may be means such as 4.33: a mapping, a Series, a
            table of item and score, or the name of a column.
        scale
            The two ends, such as ``(1, 5)``; or every rating allowed, from low to high. Words, such
            as ``["poor", "fair", "good"]``, count as 1, 2, 3. Any other rating is an error.
            Without a scale, so is a rating that lies far from all the others, such as 99.
        time, count, missing, gold_chosen, repeats
            As in `Annotations.from_long`.

        Returns
        -------
        Ratings

        Examples
        --------
        >>> table = {"item": [1, 1, 2], "worker": ["ann", "bo", "ann"], "rating": [4, 5, 2]}
        >>> cm.Ratings.from_long(table, scale=(1, 5), gold={1: 4.33})
        Ratings: 3 ratings on 2 items by 2 workers; from 1 to 5; 1 gold
        """
        column, known = split_gold(gold)
        scale = as_list(scale)
        roles = Roles(item, worker, label, time, column, count)
        votes = table_votes(frame, FORM, roles, missing, scale)
        return build_ratings(votes, known, scale, repeats, gold_chosen)

    @property
    def gold(self) -> pd.Series:
        """The known scores, by item."""
        return pd.Series(self.known, self.items, name="gold").dropna()

    @property
    def has_judges(self) -> bool:
        """Whether there is a reference, and some ratings are by workers outside it."""
        return not self.is_reference[self.worker].all()

    @property
    def in_crowd(self) -> np.ndarray:
        """By worker: whether they count in the consensus, which a reference then corrects."""
        return ~self.is_reference if self.has_judges else self.is_reference

    @property
    def bounds(self) -> tuple[float, float]:
        """The declared scale, or else the range of the ratings and the gold."""
        seen = np.append(self.value, self.known)
        return self.scale or (float(np.nanmin(seen)), float(np.nanmax(seen)))

    def to_frame(self) -> pd.DataFrame:
        """The ratings as a table, sorted by item.

        Returns
        -------
        pandas.DataFrame
            One row per rating, with the columns ``item``, ``worker`` and ``label``.

        Examples
        --------
        >>> cm.Ratings.from_long({"item": [2, 1], "worker": [7, 7], "label": [4, 5]}).to_frame()
           item  worker  label
        0     1       7    5.0
        1     2       7    4.0
        """
        ids = {"item": self.items[self.item], "worker": self.workers[self.worker]}
        return pd.DataFrame(ids | {"label": self.value})

    def conformed(self, batch: "Ratings | TableLike") -> "Ratings":
        if not isinstance(batch, Ratings):
            # A batch alone may be too small to show which ratings are strays.
            ends = self.scale or _ANY_NUMBER
            batch = Ratings.from_long(batch, scale=ends if self.words is None else self.words)
        if (
            self.words is not None
            and batch.words is not None
            and not self.words.equals(batch.words)
        ):
            raise InputError(f"The new ratings are on another scale than {listed(self.words, 12)}.")
        low, high = self.scale or _NO_SCALE
        off = np.unique(batch.value[(batch.value < low) | (batch.value > high)])
        if len(off):
            raise InputError(
                f"A new rating is off the scale, which runs from {low:g} to {high:g}: "
                f"{listed(off)}."
            )
        if self.scale is None:
            refuse_new_strays(self.value, self.item, batch.value, batch.item + len(self.items))
        return batch

    def known_from(self, gold: Truth) -> np.ndarray:
        scale = self.named_steps or (self.scale and Scale.of(self.scale))
        return known_numbers([gold], self.items, scale)

    @property
    def named_steps(self) -> Scale | None:
        """The scale, if its steps have words."""
        return None if self.words is None else Scale.of(self.words)

    def described(self, tables: ItemTables) -> Self:
        data = super().described(tables)
        if tables.groups is None:
            return data
        return replace(data, groups=checked_groups("groups", tables.groups, self.items))

    def declaration(self) -> dict[str, object]:
        return {"scale": self.scale if self.words is None else self.words}

    def arrays(self) -> Arrays:
        return {
            "vote_item": (("vote",), self.item),
            "vote_worker": (("vote",), self.worker),
            LABEL: (("vote",), self.value),
            "gold": (("item",), storable_scores(self.known)),
            "vote_scale": (("end",), np.array(self.scale or _NO_SCALE)),
        }

    def extras(self) -> Arrays:
        arrays: Arrays = {}
        if self.words is not None:
            arrays["step"] = ("step",), storable(self.words)
        if self.groups is not None:
            arrays["item_group"] = ("item",), self.groups.codes
            arrays["group"] = ("group",), storable(self.groups.values)
        return arrays

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        items = stored_ids(stored, "item")
        workers = stored_ids(stored, "worker")
        value = stored.pop(LABEL)
        low, high = stored.pop("vote_scale").tolist()
        groups = None
        if "item_group" in stored:
            names = pd.Index(stored.pop("group"))
            groups = Column(stored_codes(stored, "item_group", names, len(items)), names)
        return cls(
            items=items,
            workers=workers,
            item=stored_codes(stored, "vote_item", items, len(value)),
            worker=stored_codes(stored, "vote_worker", workers, len(value)),
            value=value,
            known=restored_scores(stored_gold(stored, items)),
            scale=None if (low, high) == _NO_SCALE else (low, high),
            words=pd.Index(stored.pop("step")) if "step" in stored else None,
            groups=groups,
        )

    def _details(self) -> list[str]:
        return ["from {:g} to {:g}".format(*self.bounds)]


def build_ratings(
    votes: RawVotes,
    gold: Truth | None,
    scale: Iterable[Hashable] | None,
    repeats: str,
    gold_chosen: str | None,
) -> Ratings:
    """Turn the labels into numbers, check them against the scale, and attach the gold."""
    scale = votes.order if scale is None else scale
    steps = None if scale is None else Scale.of(scale)
    label, notes = numbers_of(votes, steps)
    votes = votes.noting(*notes)
    at, account = in_order(votes, label.codes, repeats)
    items = votes.item.values.rename("item")
    known = known_numbers(votes.gold + ([] if gold is None else [gold]), items, steps)
    given = known_numbers(described(votes.gold, gold, gold_chosen), items, steps)
    value = label.values.to_numpy(float)[label.codes[at]]
    return Ratings(
        items=items,
        workers=votes.worker.values,
        item=votes.item.codes[at],
        worker=votes.worker.codes[at],
        periods=votes.periods and votes.periods.only(at),
        value=value,
        known=known,
        chosen=declared(chosen_words(gold), gold_chosen, items, np.isfinite(given)),
        scale=steps.ends if steps else None,
        words=steps.words if steps else None,
        account=account,
    )


def parse(rows: Rows, options: Options) -> Ratings:
    votes = rows.votes(options)
    return build_ratings(
        votes, rows.gold, options.declared, options.repeats or "keep", options.gold_chosen
    )


def checked_groups(name: str, groups: Groups, items: pd.Index) -> Column:
    found = grouping(name, groups, items)
    if len(found.values) > _MOST_GROUPS:
        raise InputError(f"{name} has {len(found.values):,} groups; the limit is {_MOST_GROUPS:,}.")
    return found


def units(data: Ratings) -> Units:
    value, values = pd.factorize(data.value, sort=True)
    return Units(
        unit=data.item,
        worker=data.worker,
        value=value,
        say=say_numbers(data.item, data.worker),
        workers=data.workers,
        values=pd.Index(values, name="rating"),
        level="ordinal" if len(values) <= _MOST_ORDINAL_STEPS else "interval",
    )
