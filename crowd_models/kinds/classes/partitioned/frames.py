"""A Dask frame of votes: its workers and classes, and each item's votes in one partition."""

import operator
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import batched
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed

from crowd_models._util.errors import InputError, counted, refuse
from crowd_models.data.answers import Account
from crowd_models.data.frames import find_columns
from crowd_models.data.ids import Column, as_text, distinct_ids, match
from crowd_models.data.labels import MAX_CLASSES, find_classes, given_classes, label_column
from crowd_models.data.votes import RawVotes, orphans, sort_votes
from crowd_models.kinds.classes.data import Annotations, Codes

_BRANCHES = 8
MOST_CELLS = 5_000_000
"""Of workers × classes. Every partition returns tables of that size in every iteration."""
_STAND_IN_VOTES = 1_000_000
_WIDEST = {"i": "int64", "u": "int64", "f": "float64"}


def added(first: Any, second: Any) -> Any:
    """The sum of two results, field by field if they are tuples."""
    if not isinstance(first, tuple):
        return first + second
    return getattr(first, "_make", tuple)(map(added, first, second))


def shared(value: object) -> Delayed:
    """A value that many tasks read, and each process fetches once.

    It is part of the graph. Scattered data would be lost with the process that held it.
    """
    return delayed(value, traverse=False)


def mapped(work: Callable[[Any], Any], parts: Sequence[Delayed]) -> list[Delayed]:
    job, call = shared(work), delayed(operator.call)
    return [call(job, part) for part in parts]


def merged(parts: Sequence[Delayed], merge: Callable[[Any, Any], Any] = added) -> Any:
    """Compute the parts and merge them, in an order that does not depend on the cluster."""
    while len(parts) > 1:
        parts = [delayed(reduce)(merge, list(group)) for group in batched(parts, _BRANCHES)]
    with warnings.catch_warnings():  # it advises scattering, which `shared` avoids on purpose
        warnings.filterwarnings("ignore", "Sending large graph")
        return parts[0].compute(optimize_graph=False)


def total[T](work: Callable[[Any], T], parts: Sequence[Delayed]) -> T:
    """The sum of ``work`` over the parts."""
    return merged(mapped(work, parts))


class Vocabulary(NamedTuple):
    """The ids that all partitions share. Items are not among them."""

    workers: pd.Index
    classes: pd.Index


def vote_columns(
    frame: dd.DataFrame,
    item: Hashable | None = None,
    worker: Hashable | None = None,
    label: Hashable | None = None,
) -> dd.DataFrame:
    """The columns of item, worker and label, in that order, found as `from_long` finds them."""
    if any(name is not None and name not in frame.columns for name in frame._meta.index.names):
        frame = frame.reset_index()
    at = find_columns(frame.columns, item=item, worker=worker, label=label)
    return frame[list(frame.columns[list(at.values())])]


def raw_votes(part: pd.DataFrame, number: int) -> RawVotes:
    """The checked votes of partition ``number`` of `vote_columns`."""
    source, cells = f"column {part.columns[2]!r}", [part.iloc[:, at] for at in range(3)]
    item, worker = _items(cells[0]), distinct_ids(cells[1], "worker")
    label = label_column(cells[2], source)
    votes = RawVotes(item, worker, label, part.index, source, Account(len(part)))
    refuse(f"Partition {number}: {problem}" for problem in orphans(votes))
    return votes


def _items(cells: pd.Series) -> Column:
    """Before the shuffle, item ids need checking but not numbering, which is most of the cost."""
    if cells.dtype.kind in "iu" and not cells.hasnans:
        return Column(np.arange(len(cells)), pd.Index(cells.to_numpy(_widest(cells.dtype))))
    return distinct_ids(cells, "item")


def by_item(votes: dd.DataFrame, vocabulary: Vocabulary, n_partitions: int) -> dd.DataFrame:
    """`vote_columns`, shuffled by item. Workers and labels travel as positions in the vocabulary.

    Every worker outside it has the position after its last, and a missing label has -1.
    """
    types = {"item": _item_type(votes), "worker": np.int32, "label": np.int16}
    meta = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in types.items()})
    coded = votes.map_partitions(_coded, shared(vocabulary), types["item"], meta=meta)
    return coded.shuffle("item", npartitions=n_partitions, ignore_index=True)


def _item_type(votes: dd.DataFrame) -> np.dtype:
    """One type for all partitions, so that equal ids hash alike."""
    dtype = votes.dtypes.iloc[0]
    if isinstance(dtype, pd.CategoricalDtype):  # Dask may not know the categories' type
        dtype = votes.partitions[0].head(0).dtypes.iloc[0].categories.dtype
    return _widest(dtype) if dtype.kind in "biufM" else pd.StringDtype(na_value=np.nan)


def _widest(dtype: np.dtype) -> np.dtype:
    """Dask knows only the first partition's type, and a later one's may be wider."""
    if dtype.kind == "u" and dtype.itemsize == np.dtype(np.uint64).itemsize:
        return np.dtype(np.uint64)
    return np.dtype(_WIDEST[dtype.kind]) if dtype.kind in _WIDEST else dtype


def _coded(
    part: pd.DataFrame,
    vocabulary: Vocabulary,
    item_type: np.dtype,
    partition_info: dict[str, int] | None = None,
) -> pd.DataFrame:
    votes = raw_votes(part, (partition_info or {}).get("number", 0))
    label = given_classes(votes.label, vocabulary.classes, votes.source)[0]
    known = match(votes.worker.values, vocabulary.workers)
    worker = votes.worker.recoded(np.where(known < 0, len(vocabulary.workers), known), pd.Index([]))
    named = votes.item.codes >= 0  # a row without an item has no label either
    columns = {
        "item": _as_type(votes.item.values, item_type)[votes.item.codes[named]],
        "worker": worker.codes[named],
        "label": label.codes[named].astype(np.int16),
    }
    return pd.DataFrame(columns, copy=False)


def _as_type(ids: pd.Index, dtype: np.dtype) -> pd.Index:
    """Refuse a cast that changes an id, as it could make two items one."""
    if ids.dtype == dtype or ids.empty:
        return ids.astype(dtype)
    if isinstance(dtype, pd.StringDtype):
        return as_text(ids)
    with suppress(TypeError, ValueError, OverflowError):
        cast = ids.astype(dtype)
        if as_text(cast).equals(as_text(ids)):
            return cast
    raise InputError(
        f"The frame declares its item ids as {dtype}, which cannot hold all of a partition's "
        f"({ids.dtype}). Give them one type in all partitions."
    )


def annotations(part: pd.DataFrame, vocabulary: Vocabulary) -> Annotations:
    """The votes of a partition of `by_item`, in an order that does not depend on its rows'."""
    item = Column(*pd.factorize(part["item"])).sorted()
    worker = Column(part["worker"].to_numpy(), vocabulary.workers)
    label = Column(part["label"].to_numpy(), vocabulary.classes)
    arrays, kept = sort_votes(item, worker, label, "keep")
    return Annotations(
        item.values, *vocabulary, Codes(*arrays, np.full(len(item.values), -1)), account=kept
    )


class _Census(NamedTuple):
    rows: int
    workers: pd.Index
    labels: pd.Index
    uses: np.ndarray
    """Of each label."""
    order: pd.Index
    """The categories of an ordered label column; otherwise empty."""
    source: str


def take_census(
    votes: dd.DataFrame, classes: Iterable[Hashable] | None
) -> tuple[Vocabulary, Account]:
    """The vocabulary of `vote_columns`; and their account, but for repeats."""
    parts = [delayed(_count)(part, number) for number, part in enumerate(votes.to_delayed())]
    census = merged(parts, _joined)
    if not census.uses.any():
        raise InputError(f"There are no votes in {census.source}. {Account(census.rows)}")
    stand_in = _stand_in(census, votes.columns[2], classes)
    _refuse_too_large(len(census.workers), len(stand_in.classes))
    workers = Column(np.empty(0, np.int32), census.workers).sorted().values
    vocabulary = Vocabulary(workers.rename("worker"), stand_in.classes)
    # Blank text is no vote either, and the stand-in's counts are not the frame's.
    n_votes = int(census.uses[match(census.labels, stand_in.classes) >= 0].sum())
    read = Account(census.rows, n_votes, {"no label": census.rows - n_votes})
    return vocabulary, read + Account(notes=stand_in.account.notes)


def _count(part: pd.DataFrame, number: int) -> _Census:
    votes, dtype = raw_votes(part, number), part.dtypes.iloc[2]
    order = dtype.categories if getattr(dtype, "ordered", False) else pd.Index([])
    labels, uses = votes.label.values, votes.label.uses()
    return _bounded(_Census(len(part), votes.worker.values, labels, uses, order, votes.source))


def _joined(first: _Census, second: _Census) -> _Census:
    sets = first.workers, second.workers
    if all(map(len, sets)) and first.workers.dtype != second.workers.dtype:
        sets = as_text(first.workers), as_text(second.workers)  # a hash past 2**63 is text already
    workers = distinct_ids(_stacked(*sets), "worker").values
    codes, labels = pd.factorize(_stacked(first.labels, second.labels))
    uses = np.bincount(codes, np.append(first.uses, second.uses)).astype(np.int64)
    order = _stacked(first.order, second.order).unique()
    return _bounded(_Census(first.rows + second.rows, workers, labels, uses, order, first.source))


def _stacked(first: pd.Index, second: pd.Index) -> pd.Index:
    """The type of an empty partition's ids must not change that of the others."""
    return first.append(second) if len(first) and len(second) else first if len(first) else second


def _bounded(census: _Census) -> _Census:
    """Refuse a wrong column now, before one process has gathered all its values."""
    _refuse_too_large(len(census.workers), 2)
    if len(census.labels) > 10 * MAX_CLASSES:
        find_classes(Column(np.empty(0, np.int32), census.labels), census.source)
    return census


def _refuse_too_large(n_workers: int, n_classes: int) -> None:
    if (cells := n_workers * n_classes) > MOST_CELLS:
        raise InputError(
            f"With {counted(n_workers, 'worker')} and {n_classes:,} classes or more, a table of "
            f"the two has at least {cells:,} cells, and on Dask the limit is {MOST_CELLS:,}. "
            "Merge rare classes, leave out workers with very few votes, or fit a part of the "
            "items in memory and use predict on the rest."
        )


def _stand_in(census: _Census, name: Hashable, classes: Iterable[Hashable] | None) -> Annotations:
    """A small study with the same labels in the same proportions, so that `from_long` itself
    settles the classes. A label that was used once is used once here, and no other is."""
    scale = _STAND_IN_VOTES / census.uses.sum()
    labels = census.labels.repeat(np.minimum(census.uses, 2 + census.uses * scale).astype(int))
    if len(census.order):
        labels = labels.astype(pd.CategoricalDtype(census.order, ordered=True))
    frame = pd.DataFrame({0: 0, 1: 0, 2: labels}).set_axis([f"{name} 0", f"{name} 1", name], axis=1)
    item, worker, label = frame.columns
    return Annotations.from_long(frame, item=item, worker=worker, label=label, classes=classes)
