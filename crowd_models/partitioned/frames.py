"""From a Dask frame of votes to one in which each item's votes are coded and in one partition."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.wording import refuse
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.classes import given_classes, label_column
from crowd_models.data.frames import find_columns
from crowd_models.data.ids import Column, distinct_ids, match
from crowd_models.data.sorting import sort_votes
from crowd_models.data.votes import RawVotes, orphans
from crowd_models.partitioned.tree import shared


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
    if cells.dtype.kind == "i" and not cells.hasnans:
        return Column(np.arange(len(cells)), pd.Index(cells.to_numpy(np.int64)))
    return distinct_ids(cells, "item")


def by_item(votes: dd.DataFrame, vocabulary: Vocabulary, n_partitions: int) -> dd.DataFrame:
    """`vote_columns`, shuffled by item. Workers and labels travel as positions in the vocabulary.

    Every worker outside it has the position after its last, and a missing label has -1.
    """
    types = {"item": _item_type(votes), "worker": np.int32, "label": np.int16}
    meta = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in types.items()})
    coded = votes.map_partitions(_coded, shared(vocabulary), types["item"], meta=meta)
    return coded.shuffle("item", npartitions=n_partitions, ignore_index=True)


def _item_type(votes: dd.DataFrame) -> Any:
    """One type for all partitions, so that equal ids hash alike."""
    dtype = votes.dtypes.iloc[0]
    if isinstance(dtype, pd.CategoricalDtype):  # Dask may not know the categories' type
        dtype = votes.partitions[0].head(0).dtypes.iloc[0].categories.dtype
    return dtype if dtype.kind in "biufM" else pd.StringDtype(na_value=np.nan)


def _coded(
    part: pd.DataFrame,
    vocabulary: Vocabulary,
    item_type: Any,
    partition_info: dict[str, Any] | None = None,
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


def _as_type(ids: pd.Index, dtype: Any) -> pd.Index:
    if len(ids) and dtype.kind in "iu" and ids.dtype.kind not in "iu":
        raise InputError(
            f"The frame declares its item ids as {dtype}, but a partition holds {ids.dtype}. "
            "Give them one type in all partitions."
        )
    return ids.astype(dtype)


def annotations(part: pd.DataFrame, vocabulary: Vocabulary) -> Annotations:
    """The votes of a partition of `by_item`, in an order that does not depend on its rows'."""
    item = Column(*pd.factorize(part["item"])).sorted()
    worker = Column(part["worker"].to_numpy(), vocabulary.workers)
    label = Column(part["label"].to_numpy(), vocabulary.classes)
    arrays, kept = sort_votes(item, worker, label, "keep")
    return Annotations(
        item.values, *vocabulary, Codes(*arrays, np.full(len(item.values), -1)), kept
    )
