"""How much each answer counts, which gold is believed, and the answers as sparse counts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from crowd_models._util.work import once_each
from crowd_models.kinds.tags.constants import CONSTANTS
from crowd_models.kinds.tags.data import Tags
from crowd_models.stats.agreement import say_numbers
from crowd_models.stats.drift import Declines, declines
from crowd_models.stats.twins import Twins, find_twins


def without_reruns(data: Tags) -> Tags:
    """Each worker's first answer to each item."""
    return data.select(votes=np.diff(say_numbers(data.item, data.worker), prepend=-1) > 0)


def tick_counts(data: Tags) -> np.ndarray:
    """Items by tags."""
    answer, tag = np.nonzero(data.ticks)
    cell = np.ravel_multi_index((data.item[answer], tag), data.known.shape)
    return np.bincount(cell, minlength=data.known.size).reshape(data.known.shape)


@once_each
def worse_over_time(data: Tags) -> Declines:
    if data.periods is None:
        return declines(data.worker, None, np.empty(0), len(data.workers))
    data = without_reruns(data)
    return declines(data.worker, data.periods, against_the_others(data), len(data.workers))


def against_the_others(data: Tags) -> np.ndarray:
    """Each answer's F1 against the other answers to its item; NaN if none of them has a tick."""
    counts = tick_counts(data)
    answer, tag = np.nonzero(data.ticks)
    shared = np.bincount(answer, counts[data.item[answer], tag] - 1, data.n_votes)
    own = data.ticks.sum(axis=1)
    theirs = counts.sum(axis=1)[data.item] - own
    n_others = np.bincount(data.item)[data.item] - 1
    with np.errstate(invalid="ignore"):
        return 2 * shared / (n_others * own + theirs)


def late_weights(data: Tags) -> np.ndarray:
    """By worker: what their latest answers count for. It is 1 unless they got worse."""
    found = worse_over_time(data)
    kept = np.minimum(found.after / found.before, 1) ** 2  # information goes with the square
    return np.where(found.since >= 0, kept, 1)


@once_each
def twins_of(data: Tags) -> Twins:
    sets = pd.DataFrame(np.packbits(data.ticks, axis=1))
    hashes = pd.util.hash_pandas_object(sets, index=False).to_numpy()
    return find_twins(data.item, data.worker, hashes)


def answer_weights(data: Tags) -> np.ndarray:
    """A worker's answers to one item share one say, as do twins'. Those given after a decline count
    for less."""
    say = say_numbers(data.item, data.worker)
    is_late = worse_over_time(data).is_late(data.worker, data.periods)
    n_alike = np.bincount(say)[say] * (1 + twins_of(data).echoes)
    return np.where(is_late, late_weights(data)[data.worker], 1) / n_alike


@once_each
def contradicted_gold(data: Tags) -> np.ndarray:
    """If the gold as a whole contradicts the crowd, the items that do so, the worst first.

    Workers agree with each other by way of the truth, so a worker's ticks should vary with the gold
    at least as much as with another worker's. That holds for tags that they all tend to miss, too.
    """
    data = without_reruns(data)
    rate = data.ticks.mean(axis=0)
    on_gold = data.is_gold[data.item]
    items, starts, n = np.unique(data.item[on_gold], return_index=True, return_counts=True)
    if len(items) < 2:
        return items[:0]
    n = n[:, None]
    surplus = data.ticks[on_gold] - rate
    sums = np.add.reduceat(surplus, starts)
    squares = np.add.reduceat(surplus**2, starts)
    in_pairs = (sums**2 - squares) / np.maximum(n * (n - 1), 1)
    with_workers = np.where(n > 1, in_pairs, CONSTANTS.least_reliability * squares)
    known = data.known[items]
    with_gold = (known - rate) * sums / n
    shortfall = np.sum(CONSTANTS.gold_agreement * with_workers - with_gold, 1, where=known >= 0)
    if shortfall.sum() <= CONSTANTS.gold_z * np.linalg.norm(shortfall):
        return items[:0]
    return items[np.argsort(-shortfall)[: np.count_nonzero(shortfall > 0)]]


def believed_gold(data: Tags) -> np.ndarray:
    """``data.known``, or none of it if it contradicts the crowd."""
    return np.full_like(data.known, -1) if len(contradicted_gold(data)) else data.known


class Tally(NamedTuple):
    """The weighted answers, so that a pass over them is a few matrix products."""

    answers: sparse.csr_array
    """Items by sources. A source is a worker, or some of a worker's answers."""
    ticks: sparse.csr_array
    """(Item, tag) by (source, tag)."""

    @classmethod
    def of(cls, data: Tags, per_worker: int = 1) -> Tally:
        n_items, n_tags = data.known.shape
        n_sources = len(data.workers) * per_worker
        source = data.worker.astype(np.int64) * per_worker + data.item % per_worker
        weight = answer_weights(data)
        answer, tag = np.nonzero(data.ticks)
        at = data.item[answer].astype(np.int64) * n_tags + tag, source[answer] * n_tags + tag
        return cls(
            sparse.csr_array((weight, (data.item, source)), (n_items, n_sources)),
            sparse.csr_array((weight[answer], at), (n_items * n_tags, n_sources * n_tags)),
        )

    def log_likelihood(self, log_odds: np.ndarray) -> np.ndarray:
        """Of the ticks by look, item and tag, from the log-odds of one by look, source and tag."""
        total = np.array([self.answers @ each for each in -np.log1p(np.exp(log_odds))])
        total += np.reshape([self.ticks @ each.ravel() for each in log_odds], total.shape)
        return total

    def slopes(self, log_odds: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The gradient of the sum of `log_likelihood` times ``weight``."""
        chances = np.array([self.answers.T @ each for each in weight])
        ticks = np.reshape([self.ticks.T @ each.ravel() for each in weight], chances.shape)
        return ticks - chances / (1 + np.exp(-log_odds))


tally_of = once_each(Tally.of)
