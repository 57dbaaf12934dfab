"""Votes as they were given, one entry per row or cell, and the checks that make them fit to use."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util import wording
from crowd_models._util.wording import listed, option, refuse
from crowd_models.data.account import Account
from crowd_models.data.classes import label_column
from crowd_models.data.frames import as_truth, find_columns
from crowd_models.data.ids import Column, distinct_ids, match
from crowd_models.data.periods import periods_of


@dataclass(frozen=True)
class RawVotes:
    """Three columns of equal length. An entry without a label is no vote, but its ids are kept.

    ``rows`` and ``source`` say where the labels were, for messages. ``gold`` holds classes by item.
    """

    item: Column
    worker: Column
    label: Column
    rows: pd.Index
    source: str
    account: Account
    gold: list[pd.Series] = field(default_factory=list)
    periods: Column | None = None


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index can hold the items or the workers, so it becomes columns."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    return frame


def long_votes(
    frame: pd.DataFrame,
    item: Hashable | None,
    worker: Hashable | None,
    label: Hashable | None,
    gold: Hashable | None = None,
) -> RawVotes:
    """The votes of a frame with one row per vote. Messages name a row by the frame's index."""
    frame = with_named_index(frame)
    wanted = {"item": item, "worker": worker, "label": label}
    at = find_columns(frame.columns, **wanted, **({} if gold is None else {"gold": gold}))
    cells = {role: frame.iloc[:, position] for role, position in at.items()}
    source = f"column {frame.columns[at['label']]!r}"

    items, workers = (distinct_ids(cells[role], role) for role in ("item", "worker"))
    labels = label_column(cells["label"], source)
    known = [] if gold is None else [cells["gold"].set_axis(pd.Index(cells["item"])).dropna()]
    account = Account(len(frame))
    return RawVotes(items, workers, labels, frame.index, source, account, known)


def wide_votes(table: pd.DataFrame, rows: pd.Index) -> RawVotes:
    """The votes of a frame of items by workers, with ids in the table's order."""
    items = _as_seen(distinct_ids(table.index, "item"))
    workers = _as_seen(distinct_ids(table.columns, "worker"))
    cells = table.to_numpy(object if table.dtypes.nunique() > 1 else None)
    row, position = np.nonzero(pd.notna(cells))
    label = label_column(cells[row, position], "the table")
    given = label.codes >= 0
    return RawVotes(
        items.only(row[given]),
        workers.only(position[given]),
        label.only(given),
        rows[row[given]],
        "the table",
        Account(len(table)),
    )


def _as_seen(column: Column) -> Column:
    order = pd.unique(column.codes[column.codes >= 0])
    return column.recoded(np.argsort(order), column.values[order])


def with_periods(votes: RawVotes, cells: pd.Series, asked: bool) -> RawVotes:
    """The votes, each in the period that its cell gives. The order is told if it was asked for."""
    periods = periods_of(cells, votes.label.codes >= 0, asked)
    if periods is None or not asked:
        return replace(votes, periods=periods)
    names = periods.values
    order = listed(names) if len(names) <= 8 else f"{names[0]!r} to {names[-1]!r}"
    note = Account(notes=(f"The periods in {cells.name!r} are, in order: {order}.",))
    return replace(votes, periods=periods, account=votes.account + note)


def orphans(votes: RawVotes) -> list[str]:
    """A message for each kind of id that some vote lacks."""
    return [
        f"A vote has no {role} in {wording.rows(votes.rows[lacking].unique())}."
        for role, column in (("item", votes.item), ("worker", votes.worker))
        if column.codes.min(initial=0) < 0
        and (lacking := (column.codes < 0) & (votes.label.codes >= 0)).any()
    ]


def gold_codes(sources: list[Any], items: pd.Index, classes: pd.Index) -> np.ndarray:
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
