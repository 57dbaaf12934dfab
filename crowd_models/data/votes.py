"""Answers as they were given, one entry per row or cell, and the steps that every kind shares."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, counted, listed, option, refuse
from crowd_models.data.answers import Account
from crowd_models.data.ids import Column, is_text, stacked
from crowd_models.data.periods import periods_of
from crowd_models.data.values import (
    MARKS_IN_FILES,
    MARKS_IN_MEMORY,
    Cell,
    Marks,
    Missing,
    answer_column,
    as_cell,
)

MAX_VOTES = 2**31 - 1
REPEATS = ("keep", "first", "last", "error")
_KEY_BITS = 63
_MOST_TYPED_IDS = 100_000
_FEW_RUNS = 100


@dataclass(frozen=True)
class RawVotes:
    """Columns of equal length. An entry without a label is no answer, but its ids are kept.

    ``rows`` and ``source`` say where the labels were, for messages.
    """

    item: Column
    worker: Column
    label: Column
    rows: pd.Index
    source: str
    account: Account
    gold: list[pd.Series] = field(default_factory=list)
    """Known answers by item, from among the votes."""
    time: pd.Series | None = None
    """The cells from which `dated` makes the ``periods``."""
    periods: Column | None = None
    order: pd.Index | None = None
    """The labels from low to high, if they came as ordered categories."""
    right: Column | None = None
    """For pairs, the second item."""
    prompt: Column | None = None
    sides: tuple[str, ...] = ()
    """For pairs, the names of the two items' columns; none if it is unknown which came first."""

    def noting(self, *notes: str) -> "RawVotes":
        return replace(self, account=self.account + Account(notes=notes))


def order_of(dtypes: Sequence[object]) -> pd.Index | None:
    """The categories, if columns of these types all have the same ordered ones."""
    first = dtypes[0] if len(dtypes) else None
    if isinstance(first, pd.CategoricalDtype) and first.ordered and all(t == first for t in dtypes):
        return first.categories
    return None


def checked_in_memory(
    votes: RawVotes,
    cell: Cell,
    missing: Missing | None,
    declared: Iterable[Hashable] | None,
    separator: str = "|",
) -> RawVotes:
    """The answers of a table, cleaned as a file's are. Its ids stay as they were given."""
    marks = Marks.of(missing, MARKS_IN_MEMORY, declared)
    votes = votes.noting(*marks.unused([votes.label]))
    label, notes = marks.removed(votes.label)
    gold = [known[marks.removed(answer_column(known))[0].codes >= 0] for known in votes.gold]
    order = None if votes.order is None else votes.order[~marks.among(votes.order)]
    votes = replace(votes, label=as_cell(label, cell, separator), gold=gold, order=order)
    votes = votes.noting(*notes)
    refuse(orphans(votes))
    return with_notes_on_ids(votes)


def with_notes_on_ids(votes: RawVotes) -> RawVotes:
    """Ann and ann may be one id, and NA none. In a study of words they are not, so get a note."""
    items = votes.item if votes.right is None else stacked([votes.item, votes.right])
    for role, ids in ("item", items.values), ("worker", votes.worker.values):
        if is_text(ids) and len(marks := ids[ids.isin(MARKS_IN_FILES)]):
            votes = votes.noting(
                f"Took {listed(marks)} for the id of one {role}. If it means that the {role} is "
                "not known, remove those rows."
            )
        if not is_text(ids) or len(ids) > _MOST_TYPED_IDS:
            continue
        keys = ids if ids.str.isascii().all() else ids.str.normalize("NFKC")
        keys = keys.str.strip().str.lower().str.removesuffix(".")
        if not keys.is_unique:
            twins = ids[keys.isin(keys[keys.duplicated()][:4])]
            votes = votes.noting(
                f"Kept {role} ids apart that differ only in how they are typed: {listed(twins)}. "
                "If they are the same, write them alike."
            )
    return votes


def dated(votes: RawVotes, asked: bool) -> RawVotes:
    """The votes, each in the period that its time gives. The order is told if it was asked for."""
    if votes.time is None:
        return votes
    column = votes.time.name
    periods = periods_of(votes.time, votes.label.codes >= 0, asked)
    votes = replace(votes, time=None, periods=periods)
    if periods is None or not asked:
        return votes
    names = periods.values
    order = listed(names) if len(names) <= 8 else f"{names[0]!r} to {names[-1]!r}"
    return votes.noting(f"The periods in {column!r} are, in order: {order}.")


def orphans(votes: RawVotes) -> list[str]:
    """A message for each kind of id that some vote lacks."""
    faults = {"A vote has no worker": [votes.worker]}
    if votes.right is None:
        faults["A vote has no item"] = [votes.item]
    else:
        faults["A comparison lacks one of its two items"] = [votes.item, votes.right]
    problems = []
    for fault, columns in faults.items():
        gaps = [column.codes < 0 for column in columns if column.codes.min(initial=0) < 0]
        if gaps and (lacking := np.any(gaps, axis=0) & (votes.label.codes >= 0)).any():
            problems.append(f"{fault} in {errors.rows(votes.rows[lacking].unique())}.")
    return problems


def in_order(
    votes: RawVotes, said: np.ndarray, repeats: str, asked: Sequence[np.ndarray] = ()
) -> tuple[np.ndarray, Account]:
    """The positions of the answers that count, sorted; and the completed account.

    ``said`` has a code for each answer, or -1. ``asked`` has the codes that tell one question from
    another, in their sorting order; by default those of the item and the worker. A kind that gives
    them has counted what it left out.
    """
    _check_repeats(repeats)
    at = np.flatnonzero(said >= 0)
    left_out = {} if asked else {"no label": len(said) - len(at)}
    question = _packed([codes[at] for codes in asked or (votes.item.codes, votes.worker.codes)])
    again = pd.Index(question).duplicated(keep="last" if repeats == "last" else "first")
    if repeats == "error" and again.any():
        raise InputError(
            f"Found {counted(int(again.sum()), 'repeated vote')}: a worker answered the same "
            f"question more than once in {errors.rows(votes.rows[at[again]])}. Set "
            f"{option('repeats')} to keep, first or last."
        )
    keys = [question, said[at]]
    if votes.periods is not None:
        keys.append(votes.periods.codes[at])
    order = np.argsort(_packed(keys))
    if repeats != "keep":
        left_out[f"repeated votes, of which the {repeats} was kept"] = int(again.sum())
        order = order[~again[order]]
    account = votes.account + Account(0, len(order), left_out, int(again[order].sum()))
    if not len(order):
        raise InputError(f"There are no answers in {votes.source}. {account}")
    return at[order], account


def _packed(columns: list[np.ndarray]) -> np.ndarray:
    """One integer for each row of these codes, which sorts as the rows do."""
    keys = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        n_values = int(codes.max(initial=0)) + 2  # they start at -1
        if (int(keys.max(initial=0)) + 1) * n_values >= 2**_KEY_BITS:
            keys = pd.factorize(keys, sort=True)[0]
        keys = keys * n_values + codes + 1
    return keys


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
    if periods is None or bits > _KEY_BITS or len(both) > MAX_VOTES:
        arrays, account = sort_votes(item, worker, label, repeats)
        return arrays, None, account
    # The code of a missing label, -1, is still negative after this.
    codes = label.codes.astype(np.int32) << shift | periods.codes
    (offsets, workers, codes), account = sort_votes(item, worker, Column(codes, both), repeats)
    periods = Column(codes & (1 << shift) - 1, periods.values)
    return (offsets, workers, codes >> shift), periods, account


def sort_votes(
    item: Column, worker: Column, label: Column, repeats: str
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], Account]:
    """The offsets of the items, the workers and the labels; and an account of the repeats.

    Each vote is packed into one integer, item in the high bits, then worker, then label. Sorting
    those in place takes less time and memory than sorting an index, as `in_order` does.
    """
    _check_repeats(repeats)
    item_bits, worker_bits, label_bits = (len(c.values).bit_length() for c in (item, worker, label))
    if len(label.codes) > MAX_VOTES or item_bits + worker_bits + label_bits > _KEY_BITS:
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
    is_by_item = np.count_nonzero(item.codes[1:] < item.codes[:-1]) < _FEW_RUNS
    keys.sort(kind="stable" if is_by_item else None)
    labels = _low_bits(keys, label_bits)
    keys >>= label_bits
    workers = _low_bits(keys, worker_bits)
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


def _low_bits(keys: np.ndarray, n: int) -> np.ndarray:
    return np.bitwise_and(keys, (1 << n) - 1, out=np.empty(len(keys), np.int32), casting="unsafe")
