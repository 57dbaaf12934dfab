"""Answers that say which of two items is better."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, counted, listed, option, refuse
from crowd_models.data.answers import (
    LABEL,
    MISMATCH,
    Account,
    Arrays,
    Stored,
    require,
    stored_codes,
    stored_gold,
    stored_ids,
)
from crowd_models.data.frames import as_frame, bare, find_columns
from crowd_models.data.gold import chosen_words, declared, described
from crowd_models.data.ids import Column, as_text, distinct_ids, factorize, match
from crowd_models.data.joining import FlatAnswers
from crowd_models.data.labels import known_numbers, restored_scores, storable_scores
from crowd_models.data.pairs import ranked_pairs
from crowd_models.data.votes import RawVotes, in_order, time_cells, with_named_index, with_periods
from crowd_models.io.building import Rows
from crowd_models.io.cells import numbered, tidy_ids, written
from crowd_models.io.fields import fields_of, sides_of
from crowd_models.io.options import Options
from crowd_models.io.parts import joined, stacked, times
from crowd_models.io.pooling import check_pooling
from crowd_models.stats.agreement import Units

LEFT, TIE, RIGHT = 1, 0, -1
_UNKNOWN, _BLANK = 2, 3
_WORDS = {
    LEFT: ("left", "first", "a"),
    RIGHT: ("right", "second", "b"),
    TIE: ("tie", "tied", "draw", "equal", "same", "both", "neither", "tiebothbad", "bothbad"),
}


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

    kind = "comparisons"
    noun = "comparison"
    per_answer = ("left", "right", "worker", "prompt", "outcome")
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
        gold: Truth | None = None,
        gold_chosen: str | None = None,
        repeats: str = "keep",
    ) -> "Comparisons":
        """Comparisons from a table with one row per comparison.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns.
        worker, left, right, winner
            Columns, by name or by position from 0. Columns with usual names need not be given.
            ``left`` is the item that was shown first. A winner is "left", "right" or "tie", the
            id of one of the two items, or the name of its column.
        prompt
            The column of what two answers share, such as the question that both systems answered.
            One called ``prompt`` or ``question_id`` need not be given.
        time
            A column of dates, times or batches, as in `Annotations.from_long`.
        gold
            Known scores of some items, of which only the order is used: a mapping, a Series, or a
            table of item and score. Higher is better.
        gold_chosen
            How the gold items were chosen, as in `Annotations.from_long`. Only gold that is
            "random", or undeclared gold on 20 or more items that looks so, corrects other items.
        repeats
            When a worker compares two items again, in the same order: "keep" all, the "first", the
            "last", or "error".

        Returns
        -------
        Comparisons

        Examples
        --------
        >>> table = {"judge": [1, 2], "left": ["x", "y"], "right": ["y", "z"]}
        >>> cm.Comparisons.from_long(table | {"winner": ["left", "tie"]})
        Comparisons: 2 comparisons on 3 items by 2 workers; 1 tie
        """
        frame = with_named_index(as_frame(frame))
        at = find_columns(frame.columns, worker=worker, left=left, right=right, winner=winner)
        cells = {role: frame.iloc[:, position] for role, position in at.items()}
        if (shared := prompt_cells(frame, prompt)) is not None:
            cells["prompt"] = shared
        if (when := time_cells(frame, time, at.values())) is not None:
            cells["time"] = when
        account = Account(len(frame))
        return build_comparisons(cells, gold, repeats, account, gold_chosen, time is not None)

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
        frame = with_named_index(as_frame(frame))
        at = find_columns(frame.columns, worker=worker, ranking=ranking, item=item, rank=rank)
        given = {role: frame.iloc[:, position] for role, position in at.items()}
        first, second, is_tie = ranked_pairs(**given)
        cells = {
            "worker": given["worker"].iloc[first],
            "left": given["item"].iloc[first].rename("left"),
            "right": given["item"].iloc[second].rename("right"),
            "winner": pd.Series(np.where(is_tie, "tie", "left"), frame.index[first]),
            "prompt": given["ranking"].iloc[first],
        }
        if (when := time_cells(frame, time, at.values())) is not None:
            cells["time"] = when.iloc[first]
        account = Account(len(frame))
        data = build_comparisons(cells, gold, "keep", account, gold_chosen, time is not None)
        return data.without_sides()

    def without_sides(self) -> Self:
        """The same comparisons, with the earlier of the two ids on the left, whichever won."""
        arrays = {name: getattr(self, name) for name in self.per_answer}
        arrays["left"] = np.minimum(self.left, self.right)
        arrays["right"] = np.maximum(self.left, self.right)
        arrays["outcome"] = np.where(self.left < self.right, self.outcome, -self.outcome)
        order = np.lexsort(list(arrays.values())[::-1])
        arrays = {name: array[order] for name, array in arrays.items()}
        periods = self.periods and self.periods.only(order)
        return replace(self, has_sides=False, periods=periods, **arrays)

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
        return {
            "vote_left": (("vote",), self.left),
            "vote_right": (("vote",), self.right),
            "vote_worker": (("vote",), self.worker),
            LABEL: (("vote",), self.outcome),
            "gold": (("item",), storable_scores(self.known)),
            "vote_prompt": (("vote",), self.prompt),
            "vote_has_sides": (("study",), np.array([self.has_sides], np.int8)),
        }

    def ids(self) -> dict[str, pd.Index]:
        return super().ids() | ({"prompt": self.prompts} if len(self.prompts) else {})

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        items = stored_ids(stored, "item")
        workers = stored_ids(stored, "worker")
        outcome = stored.pop(LABEL)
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
            outcome=outcome,
            known=restored_scores(stored_gold(stored, items)),
        )

    def _details(self) -> list[str]:
        return [counted(int(np.sum(self.outcome == TIE)), "tie")]


def no_prompts() -> pd.Index:
    return pd.Index([], dtype="int64", name="prompt")


def build_comparisons(
    cells: dict[str, pd.Series],
    gold: Any,
    repeats: str,
    account: Account,
    gold_chosen: str | None,
    is_time_asked: bool,
) -> Comparisons:
    """From the columns ``worker``, ``left``, ``right`` and ``winner``, whose index names rows."""
    rows, n = cells["left"].index, len(cells["left"])
    sides = distinct_ids(pd.concat([cells["left"], cells["right"]], ignore_index=True), "item")
    sides = sides.sorted()
    items, left, right = sides.values.rename("item"), sides.codes[:n], sides.codes[n:]
    worker = distinct_ids(cells["worker"], "worker").sorted()
    winner = distinct_ids(cells["winner"], "winner")
    outcome = _outcomes(winner, left, right, items, cells["left"].name, cells["right"].name)
    given = outcome != _BLANK
    faults = {
        "A comparison has no worker": worker.codes < 0,
        "A comparison lacks one of its two items": (left < 0) | (right < 0),
        "An item is compared with itself": (left == right) & (left >= 0),
    }
    refuse(
        f"{fault} in {errors.rows(rows[bad & given].unique())}. Correct or remove such rows."
        for fault, bad in faults.items()
        if (bad & given).any()
    )
    if (bad := outcome == _UNKNOWN).any():
        raise InputError(
            f"The winner is not clearly either side: "
            f"{listed(winner.values[pd.unique(winner.codes[bad])])} in "
            f"{errors.rows(rows[bad].unique())}. Write left, right, tie, or the winning item's id."
        )
    prompt = Column(np.full(n, -1, np.int32), no_prompts())
    if "prompt" in cells:
        prompt = distinct_ids(cells["prompt"], "prompt").sorted()
    account += Account(left_out={"no winner": n - int(given.sum())})
    if not given.any():
        raise InputError(f"There are no comparisons. {account}")
    said = Column(outcome[given] - RIGHT, pd.RangeIndex(3))
    votes = RawVotes(sides, worker, said, rows[given], "the table", account)
    votes = with_periods(votes, cells["time"][given] if "time" in cells else None, is_time_asked)
    asked = {"left": left, "right": right, "worker": worker.codes, "prompt": prompt.codes}
    at, account = in_order(votes, said.codes, repeats, [codes[given] for codes in asked.values()])
    known = known_numbers(described([], gold, gold_chosen), items)
    return Comparisons(
        items=items,
        workers=worker.values,
        prompts=prompt.values.rename("prompt"),
        known=known,
        chosen=declared(chosen_words(gold), gold_chosen, items, np.isfinite(known)),
        account=account,
        periods=votes.periods and votes.periods.only(at),
        outcome=outcome[given][at],
        **{name: codes[given][at] for name, codes in asked.items()},
    )


def _outcomes(
    winner: Column, left: np.ndarray, right: np.ndarray, items: pd.Index, *columns: Hashable
) -> np.ndarray:
    """Each row's outcome. A column holds either sides or ids, so an item may be called "a"."""
    meaning = {word: outcome for outcome, words in _WORDS.items() for word in words}
    meaning |= {bare(columns[0]): LEFT, bare(columns[1]): RIGHT}
    texts = as_text(winner.values).tolist()
    said = [meaning.get(bare(text), _UNKNOWN) if text.strip() else _BLANK for text in texts]
    by_word = np.array([*said, _BLANK], np.int8)[winner.codes]
    item = np.append(match(winner.values, items), -1)[winner.codes]
    named = (item >= 0) & ((item == left) | (item == right))
    by_id = np.where(named, np.where(item == left, LEFT, RIGHT), by_word).astype(np.int8)
    holds_ids = (named | np.isin(by_word, (TIE, _BLANK))).all()
    if holds_ids or not (named & (by_word != _UNKNOWN)).any():
        return by_id
    return by_word


def prompt_cells(frame: pd.DataFrame, prompt: Hashable | None) -> pd.Series | None:
    usual = [name for name in frame.columns if bare(name) in ("prompt", "questionid")]
    if prompt is None and not usual:
        return None
    wanted = usual[0] if prompt is None else prompt
    return frame.iloc[:, find_columns(frame.columns, prompt=wanted)["prompt"]]


def parse(rows: Rows, options: Options) -> Comparisons:
    if options.gold is not None:
        raise InputError(f"For comparisons, {option('gold')} is a file of items and their scores.")
    parts = rows.parts
    votes = joined(parts, rows.account)
    pairs = [[s.loc[p.votes.rows] for s in sides_of(p.table, options.item)] for p in parts]
    sides = [tidy_ids(factorize(written(pair[n]))) for n in (0, 1) for pair in pairs]
    both = stacked(sides)  # so that both columns are integers, or neither
    both, n = both._replace(values=numbered(both.values)), len(votes.rows)
    names = [side.name for side in pairs[0]]
    winner = votes.label.renamed(as_text(votes.label.values).str.strip())
    cells = {
        "left": _cells(Column(both.codes[:n], both.values), votes.rows, names[0]),
        "right": _cells(Column(both.codes[n:], both.values), votes.rows, names[1]),
        "worker": _cells(votes.worker, votes.rows, "worker"),
        "winner": _cells(winner, votes.rows, "winner"),
    }
    found = [prompt_cells(pd.DataFrame(fields_of(p.table)), options.prompt) for p in parts]
    shared = [c.loc[p.votes.rows] for c, p in zip(found, parts, strict=True) if c is not None]
    if len(shared) == len(parts):
        prompt = stacked([tidy_ids(factorize(written(each))) for each in shared])
        cells["prompt"] = _cells(
            prompt._replace(values=numbered(prompt.values)), votes.rows, "prompt"
        )
    if (when := times(parts)) is not None:
        cells["time"] = when
    note = Account(notes=("The left item is {!r}, and the right one {!r}.".format(*names),))
    pair = factorize(both.codes[:n] * np.int64(len(both.values) + 1) + both.codes[n:])
    note += Account(notes=tuple(check_pooling(parts, replace(votes, item=pair), options)))
    return build_comparisons(
        cells,
        rows.gold,
        options.repeats or "keep",
        votes.account + note,
        options.gold_chosen,
        options.time is not None,
    )


def _cells(column: Column, rows: pd.Index, name: Any) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(column.codes, column.values), rows, name=name)


def units(data: Comparisons) -> Units:
    """A pair's first item is a matter of chance, so that luck gives neither side more wins."""
    place = np.random.default_rng(0).permutation(len(data.items))
    left = place[data.left]
    right = place[data.right]
    pair = pd.factorize(np.minimum(left, right) * len(place) + np.maximum(left, right))[0]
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
