"""Votes as they were given, one entry per row or cell, and the checks that make them fit to use.

Each vote is packed into one integer, item in the high bits, then worker, then label: sorting those
in place is several times faster and leaner than sorting an index.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, counted, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import find_columns
from crowd_models.data.ids import Column, distinct_ids
from crowd_models.data.labels import label_column
from crowd_models.data.periods import periods_of, usual_time_column

MAX_VOTES = 2**31 - 1
REPEATS = ("keep", "first", "last", "error")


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


def with_periods(votes: RawVotes, cells: pd.Series | None, asked: bool) -> RawVotes:
    """The votes, each in the period that its cell gives. The order is told if it was asked for."""
    if cells is None:
        return votes
    periods = periods_of(cells, votes.label.codes >= 0, asked)
    if periods is None or not asked:
        return replace(votes, periods=periods)
    names = periods.values
    order = listed(names) if len(names) <= 8 else f"{names[0]!r} to {names[-1]!r}"
    note = Account(notes=(f"The periods in {cells.name!r} are, in order: {order}.",))
    return replace(votes, periods=periods, account=votes.account + note)


def time_cells(
    frame: pd.DataFrame, time: Hashable | None, used: Collection[int]
) -> pd.Series | None:
    """The column that was asked for, or else the only spare one with a usual name."""
    if time is not None:
        return frame.iloc[:, find_columns(frame.columns, time=time)["time"]]
    at = usual_time_column(["" if p in used else name for p, name in enumerate(frame.columns)])
    return None if at is None else frame.iloc[:, at]


def orphans(votes: RawVotes) -> list[str]:
    """A message for each kind of id that some vote lacks."""
    return [
        f"A vote has no {role} in {errors.rows(votes.rows[lacking].unique())}."
        for role, column in (("item", votes.item), ("worker", votes.worker))
        if column.codes.min(initial=0) < 0
        and (lacking := (column.codes < 0) & (votes.label.codes >= 0)).any()
    ]


def in_order(
    votes: RawVotes, said: np.ndarray, repeats: str, asked: Sequence[np.ndarray] = ()
) -> tuple[np.ndarray, Account]:
    """The positions of the answers that count, sorted; and the completed account.

    ``said`` has a code for each answer, or -1. ``asked`` has the codes that tell one question from
    another, in their sorting order; by default those of the item and the worker.
    """
    _check_repeats(repeats)
    at = np.flatnonzero(said >= 0)
    left_out = {"no label": len(said) - len(at)}
    keys = [codes[at] for codes in asked or (votes.item.codes, votes.worker.codes)]
    again = pd.DataFrame(dict(enumerate(keys))).duplicated(
        keep="last" if repeats == "last" else "first"
    )
    again = again.to_numpy()
    if repeats == "error" and again.any():
        raise InputError(
            f"Found {counted(int(again.sum()), 'repeated vote')}: a worker answered the same "
            f"question more than once in {errors.rows(votes.rows[at[again]])}. Set "
            f"{option('repeats')} to keep, first or last."
        )
    keys.append(said[at])
    if votes.periods is not None:
        keys.append(votes.periods.codes[at])
    order = np.lexsort(keys[::-1])
    if repeats != "keep":
        left_out[f"repeated votes, of which the {repeats} was kept"] = int(again.sum())
        order = order[~again[order]]
    account = votes.account + Account(0, len(order), left_out, int(again[order].sum()))
    if not len(order):
        raise InputError(f"There are no answers in {votes.source}. {account}")
    return at[order], account


def _check_repeats(repeats: str) -> None:
    if repeats not in REPEATS:
        raise InputError(f"repeats must be one of {listed(REPEATS)}, not {repeats!r}.")


def rows_holding(values: np.ndarray, column: Column, rows: pd.Index) -> pd.Index:
    """The rows whose value is among those that the mask ``values`` picks."""
    return rows[np.append(values, False)[column.codes]].unique()


def sort_dated_votes(
    item: Column, worker: Column, label: Column, periods: Column | None, repeats: str
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], Column | None, Account]:
    """`sort_votes`, with each vote's period, which rides below its label if there are bits left."""
    shift = 0 if periods is None else len(periods.values).bit_length()
    both = pd.RangeIndex(len(label.values) << shift)
    bits = sum(len(values).bit_length() for values in (item.values, worker.values, both))
    if periods is None or bits > 63 or len(both) > MAX_VOTES:
        arrays, account = sort_votes(item, worker, label, repeats)
        return arrays, None, account
    codes = (
        label.codes.astype(np.int32) << shift | periods.codes
    )  # a missing label's code remains negative
    (offsets, workers, codes), account = sort_votes(item, worker, Column(codes, both), repeats)
    periods = Column(codes & (1 << shift) - 1, periods.values)
    return (offsets, workers, codes >> shift), periods, account


def sort_votes(
    item: Column, worker: Column, label: Column, repeats: str
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], Account]:
    """The offsets of the items, the workers and the labels; and an account of the repeats."""
    _check_repeats(repeats)
    item_bits, worker_bits, label_bits = (len(c.values).bit_length() for c in (item, worker, label))
    if len(label.codes) > MAX_VOTES or item_bits + worker_bits + label_bits > 63:
        raise InputError(f"There are too many votes or ids; the limit is {MAX_VOTES:,} votes.")
    keys = item.codes.astype(np.int64)
    for bits, column in (worker_bits, worker), (label_bits, label):  # in place, to spare copies
        keys <<= bits
        keys |= column.codes
    left_out = {}
    if label.codes.min(initial=0) < 0:
        keys = keys[label.codes >= 0]
        left_out["no label"] = len(label.codes) - len(keys)
    if repeats in ("first", "last"):
        again = pd.Index(keys >> label_bits).duplicated(keep=repeats)
        keys = keys[~again]
        left_out[f"repeated votes, of which the {repeats} was kept"] = int(again.sum())
    # The stable sort merges runs, so it is much the faster on rows that are already by item.
    is_by_item = np.count_nonzero(item.codes[1:] < item.codes[:-1]) < 100
    keys.sort(kind="stable" if is_by_item else None)
    labels = keys.astype(np.int32) & (1 << label_bits) - 1
    keys >>= label_bits
    workers = keys.astype(np.int32) & (1 << worker_bits) - 1
    offsets = keys.searchsorted(np.arange(len(item.values) + 1) << worker_bits)
    repeated = keys[1:][keys[1:] == keys[:-1]]
    if repeats == "error" and len(repeated):
        i, j = divmod(int(repeated[0]), 1 << worker_bits)
        raise InputError(
            f"Found {counted(len(repeated), 'repeated vote')}: worker "
            f"{listed(worker.values[[j]])} voted more than once on item "
            f"{listed(item.values[[i]])}. Set {option('repeats')} to keep, first or last."
        )
    return (offsets, workers, labels), Account(0, len(keys), left_out, len(repeated))
