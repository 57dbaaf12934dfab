"""The votes as a cluster holds them, and the sums over them that EM needs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from crowd_models._util.work import Budget
from crowd_models.data.ids import factorize
from crowd_models.kernels.marginal import ONE_ROW
from crowd_models.kinds.classes.covariates import Covariates
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.em import EStep, Estimate, Statistics, weighted_e_step
from crowd_models.kinds.classes.partitioned.frames import (
    Vocabulary,
    added,
    annotations,
    by_item,
    mapped,
    total,
)
from crowd_models.kinds.classes.partitioned.known import Grouping, with_gold_of
from crowd_models.kinds.classes.specification import Specification
from crowd_models.kinds.classes.tallies import without_gold, worker_rows
from crowd_models.kinds.classes.weights import Voters, Weights, voters_of

VOTES_PER_SHARD = 4_000_000
SAMPLE_WORK = Budget.check
"""The sample's votes × classes: as many as a check looks at in memory."""
_BLOCK_CELLS = 2_000_000  # of items × classes


class Shard(NamedTuple):
    """Item i has the votes ``rows[offsets[i]:offsets[i + 1]]``, each worker × classes + label."""

    offsets: np.ndarray
    rows: np.ndarray
    gold: np.ndarray
    group: np.ndarray
    """By item. It is empty without groups."""
    sampled: np.ndarray
    """The positions of the items that are in the sample."""
    ids: pd.Index
    """Of those items alone."""
    repeats: int
    n_workers: int
    n_classes: int
    n_groups: int


def is_drawn(items: pd.Index, n_votes: int, n_classes: int) -> np.ndarray:
    """A mask of the items that a hash of their ids picks for the sample. It is never empty."""
    draw = pd.util.hash_pandas_object(items).to_numpy() / 2**64
    return draw <= max(SAMPLE_WORK / n_classes / n_votes, draw.min(initial=1))


def persist_shards(
    votes: dd.DataFrame, gold: Annotations, groups: Grouping | None, n_votes: int
) -> list[Delayed]:
    """Shuffle `vote_columns` by item. The shards depend on the votes, not on their partitions."""
    vocabulary = Vocabulary(gold.workers, gold.classes)
    shuffled = by_item(votes, vocabulary, math.ceil(n_votes / VOTES_PER_SHARD))
    return list(
        dask.persist(*mapped(partial(_shard, gold, groups, n_votes), shuffled.to_delayed()))
    )


def _shard(gold: Annotations, groups: Grouping | None, n_votes: int, part: pd.DataFrame) -> Shard:
    data = with_gold_of(annotations(part, Vocabulary(gold.workers, gold.classes)), gold)
    sampled = np.flatnonzero(is_drawn(data.items, n_votes, len(data.classes)) | data.is_gold)
    return Shard(
        offsets=data.codes.offsets.copy(),
        rows=worker_rows(data),
        gold=data.codes.gold.astype(np.int16),
        group=groups.applied(data).covariates.group if groups else ONE_ROW,
        sampled=sampled,
        ids=data.items[sampled],
        repeats=data.account.repeats,
        n_workers=len(data.workers),
        n_classes=len(data.classes),
        n_groups=len(groups.names) if groups else 0,
    )


def unpack(shard: Shard, first: int = 0, last: int | None = None) -> Annotations:
    """A run of the shard's items, or all of them, with positions for ids."""
    offsets = shard.offsets[first : None if last is None else last + 1]
    worker, label = np.divmod(shard.rows[offsets[0] : offsets[-1]], shard.n_classes)
    codes = Codes(offsets - offsets[0], worker, label, shard.gold[first:last])
    items = pd.RangeIndex(len(offsets) - 1)
    data = Annotations(items, pd.RangeIndex(shard.n_workers), pd.RangeIndex(shard.n_classes), codes)
    if not shard.n_groups:
        return data
    tables = {"groups": shard.group[first:last]}
    names = pd.RangeIndex(shard.n_groups)
    return replace(data, covariates=Covariates(items.to_numpy(), tables, group_names=names))


def _blocks(shard: Shard) -> Iterator[Annotations]:
    """The shard in runs of items, each short enough for arrays of items by classes."""
    n_items = len(shard.gold)
    n = 1 + n_items * shard.n_classes // _BLOCK_CELLS
    return (unpack(shard, *ends) for ends in pairwise(n_items * k // n for k in range(n + 1)))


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


class OnDask(NamedTuple):
    """A `Study`."""

    sample: Annotations
    shards: list[Delayed]
    hides_gold: bool = False
    n_items: float = np.inf

    def without_gold(self) -> "OnDask":
        return OnDask(without_gold(self.sample), self.shards, hides_gold=True)

    def total[T](self, work: Callable[[Annotations], T]) -> T:
        return total(partial(_over_blocks, work, self.hides_gold), self.shards)

    def e_step(self, specification: Specification) -> EStep:
        assert specification.weights is not None
        voters = mapped(partial(_voters, specification.weights, self.hides_gold), self.shards)
        held = list(dask.persist(*voters))
        return lambda estimate: e_step(estimate, held)


def _over_blocks[T](work: Callable[[Annotations], T], hides_gold: bool, shard: Shard) -> T:
    blocks = map(without_gold, _blocks(shard)) if hides_gold else _blocks(shard)
    return reduce(added, map(work, blocks))


def e_step(estimate: Estimate, voters: list[Delayed]) -> Statistics:
    """One iteration's traffic: the tables go out, and the statistics come back."""
    return Statistics(*total(partial(_e_step, estimate._replace(parameters=None)), voters))


def _voters(weights: Weights, hides_gold: bool, shard: Shard) -> Voters:
    data = without_gold(unpack(shard)) if hides_gold else unpack(shard)
    voters = voters_of(data, weights, shard.group)
    if (voters.weight < 1).any():
        return voters
    # The shard's own arrays serve, so the votes are not held twice.
    return voters._replace(votes=(shard.offsets, shard.rows, *voters.votes[2:]))


def _e_step(estimate: Estimate, voters: Voters) -> tuple:
    """As a tuple, whose size in memory Dask can see."""
    return tuple(vars(weighted_e_step(estimate, voters)).values())
