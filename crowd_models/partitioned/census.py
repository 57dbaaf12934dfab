"""The first pass over a Dask frame, which settles its workers and classes."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed

from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations
from crowd_models.data.classes import MAX_CLASSES, find_classes
from crowd_models.data.ids import Column, distinct_ids, match
from crowd_models.partitioned.frames import Vocabulary, raw_votes
from crowd_models.partitioned.tree import merged

MOST_CELLS = 5_000_000
"""Of workers × classes. Every partition returns tables of that size in every iteration."""
_STAND_IN_VOTES = 1_000_000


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
    workers = distinct_ids(_stacked(first.workers, second.workers), "worker").values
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
