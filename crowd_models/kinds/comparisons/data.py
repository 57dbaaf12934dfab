"""Answers that say which of two items is better."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, counted, named, option
from crowd_models.data.answers import (
    LABEL,
    MISMATCH,
    Account,
    Arrays,
    Stored,
    require,
    storable,
    stored_codes,
    stored_gold,
    stored_ids,
)
from crowd_models.data.frames import Roles
from crowd_models.data.gold import chosen_words, declared, described
from crowd_models.data.ids import Column, as_text, distinct_ids, match, stacked
from crowd_models.data.item_tables import Groups, ItemTables, indexed
from crowd_models.data.joining import FlatAnswers
from crowd_models.data.labels import known_numbers, restored_scores, storable_scores
from crowd_models.data.long import table_votes
from crowd_models.data.pairs import LEFT as LEFT
from crowd_models.data.pairs import RIGHT, TIE
from crowd_models.data.values import Form, Missing
from crowd_models.data.votes import RawVotes, in_order
from crowd_models.io.options import Options
from crowd_models.io.rows import Rows
from crowd_models.kinds.comparisons.controls import Controls
from crowd_models.kinds.comparisons.reading import outcomes
from crowd_models.stats.agreement import Units

FORM = Form(is_pair=True, arguments=("prompt", "winners"))
_ALONG_PROMPTS = "vote_prompts"
_PROMPT = "grouped_prompt"
_GROUP = "prompt_group"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparisons(FlatAnswers):
    """Who preferred which of two items, under the user's own ids. Immutable.

    Make one with `from_long` or ``crowd_models.read(path, answers="comparisons")``.

    Attributes
    ----------
    items, workers
        The ids, as pandas Indexes. Every result table is in their order.
    account
        What was read and what was left out. Print it.

    Examples
    --------
    >>> cm.Comparisons.from_long({"worker": [1], "left": ["x"], "right": ["y"], "winner": ["x"]})
    Comparisons: 1 comparison on 2 items by 1 worker; 0 ties
    """

    left: np.ndarray
    right: np.ndarray
    worker: np.ndarray
    outcome: np.ndarray
    """1 where the left item won, -1 where the right one did, and 0 for a tie."""
    prompt: np.ndarray
    """A position in ``prompts``, or -1 for a comparison that shares none with others."""
    prompts: pd.Index
    has_sides: bool = True
    """False if it is not known which item was shown first. Nobody can then favour a side."""
    controls: Controls | None = None
    groups: pd.Series | None = None
    """The category of each prompt, by its id as text."""

    kind = "comparisons"
    noun = "comparison"
    per_answer = ("left", "right", "worker", "prompt", "outcome")
    item_tables = ("groups", "reference", "controls")
    points_into: ClassVar = {
        "left": "items",
        "right": "items",
        "worker": "workers",
        "prompt": "prompts",
    }

    @classmethod
    def from_long(
        cls,
        frame: TableLike,
        *,
        worker: Hashable | None = None,
        left: Hashable | None = None,
        right: Hashable | None = None,
        winner: Hashable | None = None,
        prompt: Hashable | None = None,
        time: Hashable | None = None,
        winners: Sequence[Hashable] | None = None,
        count: Hashable | None = None,
        missing: Missing | None = None,
        gold: Truth | None = None,
        gold_chosen: str | None = None,
        repeats: str = "keep",
    ) -> "Comparisons":
        """Comparisons from a table with one row per comparison.

        The table can also have a winner and a loser, a column for each outcome, or a best-worst
        set in each row. An item that is compared with itself is left out, and counted.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns.
        worker, left, right, winner
            Columns, by name or by position from 0. Columns with usual names need not be given.
            ``left`` is the item that was shown first. A winner is "left", "right" or "tie", the
            id of one of the two items, or the name of its column. Without a column of workers,
            all the comparisons are one worker's.
        prompt
            The column of what two answers share, such as the question that both systems answered.
            One called ``prompt`` or ``question_id`` need not be given.
        winners
            The codes in the winner's column: that for the left item, that for the right one, and
            then any for a tie. For example ``[1, 2]``, or ``[1, 0, 0.5]``.
        gold
            Known scores of some items, of which only the order is used: a mapping, a Series, or a
            table of item and score. Higher is better.
        time, count, missing, gold_chosen, repeats
            As in `Annotations.from_long`. A repeat has the same worker, sides and prompt.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> table = {"judge": [1, 2], "left": ["x", "y"], "right": ["y", "z"]}
        >>> cm.Comparisons.from_long(table | {"winner": ["left", "tie"]})
        Comparisons: 2 comparisons on 3 items by 2 workers; 1 tie
        """
        roles = Roles(None, worker, winner, time, count=count, sides=(left, right), prompt=prompt)
        votes = table_votes(frame, FORM, roles, missing, winners)
        return build_comparisons(votes, gold, winners, repeats, gold_chosen)

    @classmethod
    def from_rankings(
        cls,
        frame: TableLike,
        *,
        worker: Hashable | None = None,
        ranking: Hashable | None = None,
        item: Hashable | None = None,
        rank: Hashable | None = None,
        time: Hashable | None = None,
        gold: Truth | None = None,
        gold_chosen: str | None = None,
    ) -> "Comparisons":
        """The pairs in rankings, from a table with one row for each item of each ranking.

        The pairs of one ranking share its id as their prompt, and have no sides.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns.
        worker, ranking, item, rank
            Columns, by name or by position from 0. Columns with these names need not be given.
            The lowest rank is the best, and equal ranks are a tie. Items with no rank fill the
            places that are left, in an unknown order. So a best-worst set of four has the ranks 1
            and 4, or "best" and "worst", and two empty cells.
        time, gold, gold_chosen
            As in `from_long`.

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> table = {"worker": "ann", "ranking": 1, "item": list("wxyz")}
        >>> cm.Comparisons.from_rankings(table | {"rank": [1, None, None, 4]})
        Comparisons: 5 comparisons on 4 items by 1 worker; 0 ties
        """
        rank = "rank" if rank is None else rank
        votes = table_votes(frame, FORM, Roles(item, worker, time=time, ranking=ranking, rank=rank))
        return build_comparisons(votes, gold, None, "keep", gold_chosen)

    def without_sides(self) -> Self:
        """The same comparisons, with the earlier of the two ids on the left, whichever won."""
        arrays = {name: getattr(self, name) for name in self.per_answer}
        sides = _in_order_of_ids(self.left, self.right, self.outcome)
        arrays |= zip(("left", "right", "outcome"), sides, strict=True)
        order = np.lexsort(list(arrays.values())[::-1])
        arrays = {name: array[order] for name, array in arrays.items()}
        periods = self.periods and self.periods.only(order)
        return replace(self, has_sides=False, periods=periods, **arrays)

    def described(self, tables: ItemTables) -> Self:
        data = super().described(tables)
        if tables.controls is not None:
            given = Controls.read(tables.controls)
            data = replace(
                data, controls=self.controls.followed_by(given) if self.controls else given
            )
        if tables.groups is not None:
            groups = pd.concat([self.groups, _by_prompt("groups", tables.groups)])
            data = replace(data, groups=groups[~groups.index.duplicated(keep="last")])
        # What is missing should be found before the fit.
        _ = data.leads, data.groups is None or data.categories(data.groups, "groups")
        return data

    def categories(self, by: Groups, name: str = "by") -> Column:
        """Of each comparison, from those of the prompts."""
        if (self.prompt < 0).any():
            raise InputError(
                f"For comparisons, {name} gives each prompt's category, so every comparison needs "
                f"a prompt. Give their column in {option('prompt')}."
            )
        given = _by_prompt(name, by)
        at = match(as_text(self.prompts), given.index)[self.prompt]
        if (at < 0).any():
            lacking = self.prompts[np.unique(self.prompt[at < 0])]
            raise InputError(f"{name} has no category for {named('prompt', lacking)}.")
        used, at = np.unique(at, return_inverse=True)
        return distinct_ids(given.iloc[used], name).sorted().only(at)

    @property
    def control_names(self) -> pd.Index:
        return self.controls.table.columns if self.controls else pd.Index([], name="control")

    @cached_property
    def leads(self) -> np.ndarray:
        """By comparison and control, the left item's value less the right one's, standardised."""
        if self.controls is None:
            return np.zeros((self.n_votes, 0))
        left, right = (
            self.controls.of(x, self.prompt, self.ids()) for x in (self.left, self.right)
        )
        size = np.sqrt(np.mean((left - right) ** 2, axis=0))
        if not size.all():
            raise InputError(
                f"The {named('control', self.control_names[size == 0])} never differs between two "
                "items that were compared. Leave it out."
            )
        return (left - right) / size

    @cached_property
    def has_judges(self) -> bool:
        """Whether workers outside the reference gave any answers."""
        return not self.is_reference[self.worker].all()

    @property
    def gold(self) -> pd.Series:
        """The known scores, by item."""
        return pd.Series(self.known, self.items, name="gold").dropna()

    def to_frame(self) -> pd.DataFrame:
        """The comparisons as a table, sorted by the left item.

        Returns
        -------
        pandas.DataFrame
            One row per comparison, with the columns ``worker``, ``left``, ``right`` and ``winner``.

        Examples
        --------
        >>> table = {"worker": [1], "left": ["x"], "right": ["y"], "winner": ["y"]}
        >>> cm.Comparisons.from_long(table).to_frame()
           worker left right winner
        0       1    x     y  right
        """
        sides = {"left": self.items[self.left], "right": self.items[self.right]}
        winner = pd.Index(["tie", "left", "right"])[self.outcome]
        table = pd.DataFrame({"worker": self.workers[self.worker], **sides, "winner": winner})
        if len(self.prompts):
            table["prompt"] = pd.Series(self.prompts).reindex(self.prompt).to_numpy()
        return table

    def conformed(self, batch: "Comparisons | TableLike") -> "Comparisons":
        batch = batch if isinstance(batch, Comparisons) else Comparisons.from_long(batch)
        if not self.has_sides:
            return batch.without_sides()
        if not batch.has_sides:
            raise InputError(
                "The fit's comparisons say which item was shown first, and the new ones do not. "
                "Give both in the same layout."
            )
        return batch

    def known_from(self, gold: Truth) -> np.ndarray:
        return known_numbers([gold], self.items)

    def arrays(self) -> Arrays:
        arrays: Arrays = {
            "vote_left": (("vote",), self.left),
            "vote_right": (("vote",), self.right),
            "vote_worker": (("vote",), self.worker),
            LABEL: (("vote",), self.outcome),
            "gold": (("item",), storable_scores(self.known)),
            "vote_prompt": (("vote",), self.prompt),
            "vote_has_sides": (("study",), np.array([self.has_sides], np.int8)),
        }
        if len(self.prompts):  # `pm.sample` keeps their ids only if some array lies along them
            arrays[_ALONG_PROMPTS] = ("prompt",), np.zeros(len(self.prompts), np.int8)
        return arrays | (self.controls.arrays() if self.controls else {})

    def extras(self) -> Arrays:
        if self.groups is None:
            return {}
        return {
            _PROMPT: ((_PROMPT,), storable(self.groups.index)),
            _GROUP: ((_PROMPT,), storable(pd.Index(self.groups.tolist()))),
        }

    def ids(self) -> dict[str, pd.Index]:
        more = {"prompt": self.prompts, "control": self.control_names}
        return super().ids() | {dim: ids for dim, ids in more.items() if len(ids)}

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        items = stored_ids(stored, "item")
        workers = stored_ids(stored, "worker")
        outcome = stored.pop(LABEL)
        stored.pop(_ALONG_PROMPTS, None)
        prompts = stored_ids(stored, "prompt") if "prompt" in stored else no_prompts()
        prompt = stored.pop("vote_prompt", np.full(len(outcome), -1, np.int32))
        require(prompt.shape == outcome.shape and prompt.max() < len(prompts), MISMATCH)
        return cls(
            items=items,
            workers=workers,
            left=stored_codes(stored, "vote_left", items, len(outcome)),
            right=stored_codes(stored, "vote_right", items, len(outcome)),
            worker=stored_codes(stored, "vote_worker", workers, len(outcome)),
            prompt=prompt,
            prompts=prompts,
            has_sides=bool(stored.pop("vote_has_sides", [True])[0]),
            controls=Controls.restored(stored),
            groups=pd.Series(stored.pop(_GROUP), stored.pop(_PROMPT)) if _GROUP in stored else None,
            outcome=outcome,
            known=restored_scores(stored_gold(stored, items)),
        )

    def _details(self) -> list[str]:
        return [counted(int(np.sum(self.outcome == TIE)), "tie")]


def _by_prompt(name: str, by: Groups) -> pd.Series:
    if isinstance(by, str):
        raise InputError(
            f"{name} must map each prompt to its category, and is the text {by!r:.60}."
        )
    given = indexed(name, by, one_column=True).iloc[:, 0].dropna()
    given = given.set_axis(as_text(given.index))
    if given.index.has_duplicates:
        twice = given.index[given.index.duplicated()].unique()
        raise InputError(f"{name} has more than one category for {named('prompt', twice)}.")
    return given


def no_prompts() -> pd.Index:
    return pd.Index([], dtype="int64", name="prompt")


def build_comparisons(
    votes: RawVotes,
    gold: Truth | None,
    winners: Iterable[Hashable] | None,
    repeats: str,
    gold_chosen: str | None,
) -> Comparisons:
    """Settle who won, sort the comparisons, and attach the gold."""
    assert votes.right is not None
    both = stacked([votes.item, votes.right]).sorted()
    items = both.values.rename("item")
    left, right = np.split(both.codes.astype(np.int32), 2)
    outcome, has_winner = outcomes(votes, left, right, items, winners)
    is_kept = has_winner & (left != right)
    left_out = {
        "no winner": int(np.sum(~has_winner)),
        "comparisons of an item with itself": int(np.sum(has_winner & ~is_kept)),
    }
    account = votes.account + Account(left_out=left_out)
    if not is_kept.any():
        raise InputError(f"There are no comparisons. {account}")
    if not votes.sides:
        left, right, outcome = _in_order_of_ids(left, right, outcome)
    prompt = Column(np.full(len(left), -1, np.int32), no_prompts())
    if votes.prompt is not None:
        prompt = votes.prompt.sorted()

    asked = {"left": left, "right": right, "worker": votes.worker.codes, "prompt": prompt.codes}
    said = np.where(is_kept, outcome - RIGHT, -1)
    at, account = in_order(replace(votes, account=account), said, repeats, list(asked.values()))
    known = known_numbers(described([], gold, gold_chosen), items)
    return Comparisons(
        items=items,
        workers=votes.worker.values,
        outcome=outcome[at],
        prompts=prompt.values.rename("prompt"),
        has_sides=bool(votes.sides),
        periods=votes.periods and votes.periods.only(at),
        known=known,
        chosen=declared(chosen_words(gold), gold_chosen, items, np.isfinite(known)),
        account=account,
        **{name: codes[at] for name, codes in asked.items()},
    )


def _in_order_of_ids(
    left: np.ndarray, right: np.ndarray, outcome: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the sides are unknown, the left one must not give away who won."""
    return (
        np.minimum(left, right),
        np.maximum(left, right),
        np.where(left < right, outcome, -outcome),
    )


def parse(rows: Rows, options: Options) -> Comparisons:
    if options.gold is not None:
        raise InputError(f"For comparisons, {option('gold')} is a file of items and their scores.")
    votes = rows.votes(options)
    return build_comparisons(
        votes, rows.gold, options.declared, options.repeats or "keep", options.gold_chosen
    )


def units(data: Comparisons) -> Units:
    """A unit is a pair on a prompt. Its first item is picked by lot, so neither side wins more."""
    place = np.random.default_rng(0).permutation(len(data.items))
    left = place[data.left]
    right = place[data.right]
    pair = pd.factorize(np.minimum(left, right) * len(place) + np.maximum(left, right))[0]
    pair = pd.factorize(pair * (len(data.prompts) + 1) + data.prompt + 1)[0]
    is_flipped = np.random.default_rng(0).random(pair.max() + 1)[pair] < 0.5
    return Units(
        unit=pair,
        worker=data.worker,
        value=1 - np.where((left < right) != is_flipped, data.outcome, -data.outcome),
        say=pd.factorize(pair * len(data.workers) + data.worker)[0],
        workers=data.workers,
        values=pd.Index(["one item", "tie", "the other item"], name="winner"),
        noun="pair",
        are_named=False,
    )
