"""The votes as the cluster keeps them: whole items, at four bytes per vote and four per item."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from crowd_models._util.budget import Budget
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.ids import factorize
from crowd_models.data.tallies import worker_rows
from crowd_models.partitioned.frames import Vocabulary, annotations, by_item
from crowd_models.partitioned.tree import added, mapped, total

VOTES_PER_SHARD = 4_000_000
SAMPLE_WORK = Budget.check
"""The sample's votes × classes: as many as a check looks at in memory."""
_BLOCK_CELLS = 2_000_000  # of items × classes


class Packed(NamedTuple):
    """Item i has the votes ``rows[offsets[i]:offsets[i + 1]]``, each worker × classes + label."""

    offsets: np.ndarray
    rows: np.ndarray


class Shard(NamedTuple):
    votes: Packed
    sampled: np.ndarray
    """The positions of the items that are in the sample."""
    ids: pd.Index
    """Of those items alone."""
    repeats: int
    n_workers: int
    n_classes: int


def persist_shards(votes: dd.DataFrame, vocabulary: Vocabulary, n_votes: int) -> list[Delayed]:
    """Shuffle `vote_columns` by item. The shards depend on the votes, not on their partitions."""
    shuffled = by_item(votes, vocabulary, math.ceil(n_votes / VOTES_PER_SHARD))
    share = SAMPLE_WORK / len(vocabulary.classes) / n_votes
    return list(dask.persist(*mapped(partial(_shard, vocabulary, share), shuffled.to_delayed())))


def _shard(vocabulary: Vocabulary, share: float, part: pd.DataFrame) -> Shard:
    data = annotations(part, vocabulary)
    draw = pd.util.hash_pandas_object(data.items).to_numpy() / 2**64
    sampled = np.flatnonzero(draw <= max(share, draw.min(initial=1)))  # never empty
    return Shard(
        pack(data), sampled, data.items[sampled], data.account.repeats, *map(len, vocabulary)
    )


def pack(data: Annotations) -> Packed:
    return Packed(data.codes.offsets.copy(), worker_rows(data))


def unpack(shard: Shard, first: int = 0, last: int | None = None) -> Annotations:
    """A run of the shard's items, or all of them, with positions for ids."""
    offsets = shard.votes.offsets[first : None if last is None else last + 1]
    worker, label = np.divmod(shard.votes.rows[offsets[0] : offsets[-1]], shard.n_classes)
    ids = (pd.RangeIndex(n) for n in (len(offsets) - 1, shard.n_workers, shard.n_classes))
    codes = Codes(offsets - offsets[0], worker, label, np.full(len(offsets) - 1, -1))
    return Annotations(next(ids), next(ids), next(ids), codes)


def blocks(shard: Shard) -> Iterator[Annotations]:
    """The shard in runs of items, each short enough for arrays of items by classes."""
    n_items = len(shard.votes.offsets) - 1
    n = 1 + n_items * shard.n_classes // _BLOCK_CELLS
    return (unpack(shard, *ends) for ends in pairwise(n_items * k // n for k in range(n + 1)))


def summed[T](work: Callable[[Annotations], T], shards: list[Delayed]) -> T:
    """The sum of ``work`` over all the votes, which it sees a block at a time."""
    return total(partial(_over_blocks, work), shards)


def _over_blocks[T](work: Callable[[Annotations], T], shard: Shard) -> T:
    return reduce(added, map(work, blocks(shard)))


def fetch_sample(shards: list[Delayed], vocabulary: Vocabulary) -> tuple[Annotations, int]:
    """The sampled items, in the order that `from_long` gives them; and the repeats in all items."""
    parts, repeats = total(_sampled, shards)
    ids, codes = zip(*parts, strict=True)
    offsets = np.append(0, np.concatenate([each.sizes for each in codes]).cumsum())
    _, worker, label, gold = map(np.concatenate, zip(*codes, strict=True))
    item = factorize(ids[0].append(list(ids[1:]))).sorted()
    sample = Annotations(item.values[item.codes], *vocabulary, Codes(offsets, worker, label, gold))
    return sample.select(items=item.codes.argsort()), repeats


def _sampled(shard: Shard) -> tuple[list[tuple[pd.Index, Codes]], int]:
    return [(shard.ids, unpack(shard).select(items=shard.sampled).codes)], shard.repeats
