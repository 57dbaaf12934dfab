"""Choosing answers to buy, for any kind: the request, the candidates and the progress."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError, counted, listed, rows
from crowd_models.data.frames import as_frame, find_columns
from crowd_models.data.ids import distinct_ids, extend
from crowd_models.data.item_tables import ItemTables

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class Wanted(NamedTuple):
    """The arguments of `next_votes`, checked."""

    n: int
    strategy: str
    candidates: TableLike | None
    limit: int
    """The most for one worker."""
    threshold: float | None
    tables: ItemTables
    classifier: BaseEstimator | None
    barred: pd.Index
    """The workers who are not to be asked."""

    def room(self, workers: pd.Index) -> np.ndarray:
        """The most for each of these workers."""
        return np.where(workers.isin(self.barred), 0, self.limit)


class Offer(NamedTuple):
    """The fit's items and workers, followed by any new ones; and the user's candidates, if any."""

    items: pd.Index
    workers: pd.Index
    roles: Sequence[str]
    """The columns that name the items of a question."""
    given: pd.DataFrame | None
    """The candidates' own ids, indexed by their positions in ``items`` and ``workers``."""

    @property
    def positions(self) -> np.ndarray:
        """Of the candidates, with a column for each role and the last for the worker."""
        assert self.given is not None
        return self.given.index.to_frame().to_numpy(np.int64)

    def table(self, item: np.ndarray, worker: np.ndarray, score: np.ndarray) -> pd.DataFrame:
        """The result of `next_votes`. ``item`` has a column for each role."""
        if self.given is None:
            ids = {role: self.items[at] for role, at in zip(self.roles, item.T, strict=True)}
            return pd.DataFrame(ids | {"worker": self.workers[worker], "score": score})
        chosen = self.given.loc[pd.MultiIndex.from_arrays([*item.T, worker])]
        return chosen.reset_index(drop=True).assign(score=score)


def read_offer(
    items: pd.Index,
    workers: pd.Index,
    candidates: TableLike | None,
    roles: Sequence[str] = ("item",),
) -> Offer:
    if candidates is None:
        return Offer(items, workers, roles, None)
    frame = as_frame(candidates)
    try:
        at = find_columns(frame.columns, **dict.fromkeys([*roles, "worker"]))
    except InputError:
        raise InputError(
            f"candidates needs one column {listed(roles)} and one 'worker', and has "
            f"{list(frame.columns)}."
        ) from None
    given = frame.iloc[:, list(at.values())].set_axis(list(at), axis=1)
    ids = {"item": items, "worker": workers}
    positions = []
    for column in given.columns:
        noun = "worker" if column == "worker" else "item"
        codes, distinct = distinct_ids(given[column], noun)
        if (codes < 0).any():
            raise InputError(f"A candidate has no {noun} in {rows(given.index[codes < 0])}.")
        found, ids[noun] = extend(ids[noun], distinct)
        positions.append(found[codes])
    given = given.set_axis(pd.MultiIndex.from_arrays(positions))
    return Offer(ids["item"], ids["worker"], roles, given[~given.index.duplicated()])


@dataclass(frozen=True, eq=False, repr=False)
class Progress:
    """What `progress` found. It prints as plain sentences.

    Attributes
    ----------
    done, for_expert
        The rows of `labels` or `scores` that have reached ``threshold``; and the rest, the least
        sure first.
    expected_accuracy
        The mean probability of all the labels.
    calibration
        How far those probabilities can be believed.
    out_of_reach
        The items that more votes from the fit's workers cannot bring to ``threshold``.
    """

    threshold: float
    expected_accuracy: float
    done: pd.DataFrame
    for_expert: pd.DataFrame
    calibration: str
    out_of_reach: pd.Index
    _reach: str
    _sure_of: str

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        threshold: float,
        calibration: str,
        stuck: pd.Index,
        beyond_reach: Callable[[int, float], str],
        sure_of: str = "whose label has",
    ) -> Progress:
        """``table`` is by item, with a column ``probability``."""
        is_done = table["probability"] >= threshold
        rest = table[~is_done].sort_values("probability", kind="stable")
        accuracy = float(table["probability"].mean())
        reach = beyond_reach(len(stuck), threshold)
        return cls(threshold, accuracy, table[is_done], rest, calibration, stuck, reach, sure_of)

    def __repr__(self) -> str:
        n_items = len(self.done) + len(self.for_expert)
        first = self.for_expert.head(5)
        lines = [
            f"Done: {len(self.done):,} of {counted(n_items, 'item')}, {self._sure_of} a "
            f"probability of {self.threshold:g} or more.",
            f"Expected accuracy so far: {self.expected_accuracy:.1%} over all items.",
        ]
        if len(self.out_of_reach):
            lines.append(self._reach)
        if len(first):
            lines.append(f"Most worth sending to an expert: {listed(first.index)}.")
        return "\n".join([*lines, self.calibration])
