"""Sums over the votes, by item and by worker, and views of a study with less in it."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crowd_models._util.arrays import mean_shares
from crowd_models.kinds.classes.covariates import Covariates
from crowd_models.kinds.classes.data import Annotations, Codes


def by_item(
    codes: Codes, rows: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """For each item, the sum of ``weights[v] * values[rows[v]]`` over its votes v."""
    weights = np.ones(len(rows)) if weights is None else weights
    return csr_array((weights, rows, codes.offsets), (len(codes.gold), len(values))) @ values


def worker_rows(data: Annotations) -> np.ndarray:
    """Each vote's row in a table of workers × given classes."""
    return data.codes.worker * np.int32(len(data.classes)) + data.codes.label


def by_row(
    codes: Codes,
    rows: np.ndarray,
    n_rows: int,
    values: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """For each row, the sum of ``weights[v] * values[item of v]`` over the votes v that have it."""
    weights = np.ones(len(rows)) if weights is None else weights
    return csr_array((weights, rows, codes.offsets), (len(values), n_rows)).T @ values


def tally(data: Annotations, weights: np.ndarray | None = None) -> np.ndarray:
    """The number of votes by item and class, or the sum of their ``weights``."""
    weights = np.ones(data.n_votes) if weights is None else weights
    shape = len(data.items), len(data.classes)
    return csr_array((weights, data.codes.label, data.codes.offsets), shape).toarray()


def answers_by_worker(data: Annotations, weights: np.ndarray | None = None) -> np.ndarray:
    """The number of votes by worker and class, or the sum of their ``weights``."""
    shape = len(data.workers), len(data.classes)
    return np.bincount(worker_rows(data), weights, math.prod(shape)).reshape(shape)


def votes_by_worker(data: Annotations) -> np.ndarray:
    return np.bincount(data.codes.worker, minlength=len(data.workers))


def count_votes(
    data: Annotations, classes: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """``counts[worker, given, true]``, if item i is of class k with weight ``classes[i, k]``."""
    n_workers = len(data.workers)
    n_classes = len(data.classes)
    counts = by_row(data.codes, worker_rows(data), n_workers * n_classes, classes, weights)
    return counts.reshape(n_workers, n_classes, n_classes)


def runs(codes: Codes) -> tuple[np.ndarray, np.ndarray]:
    """Where each worker's votes on each item start, and how many there are: usually one."""
    starts = np.flatnonzero(_is_first(codes))
    return starts, np.diff(starts, append=len(codes.worker))


def repeats(codes: Codes) -> np.ndarray:
    """For each vote, how many its worker gave on its item."""
    if _is_first(codes).all():
        return np.ones(len(codes.worker), np.int32)
    lengths = runs(codes)[1]
    return np.repeat(lengths, lengths)


def _is_first(codes: Codes) -> np.ndarray:
    is_first = np.append(True, codes.worker[1:] != codes.worker[:-1])[: len(codes.worker)]
    is_first[codes.offsets[codes.offsets < len(is_first)]] = True
    return is_first


def vote_shares(data: Annotations, weights: np.ndarray | None = None) -> np.ndarray:
    """Each item's share of votes by class, even where it has none. ``weights`` is by worker."""
    counts = tally(data, None if weights is None else weights[data.codes.worker])
    counts[~counts.any(axis=1)] = 1
    return mean_shares(counts)


def first_guess(data: Annotations, weights: np.ndarray | None = None) -> np.ndarray:
    """The vote shares, or the gold class where there is one."""
    return with_known(vote_shares(data, weights), data.codes.gold)


def with_known(classes: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Put all the weight of each gold item on its class, in place."""
    classes[gold >= 0] = gold[gold >= 0, None] == np.arange(classes.shape[1])
    return classes


def smoothed_rate(hits: np.ndarray, tries: np.ndarray) -> np.ndarray:
    """The posterior mean under Jeffreys's prior, which is never 0 or 1."""
    return (hits + 0.5) / (tries + 1)


def some_items(data: Annotations, eligible: np.ndarray, most_votes: int) -> np.ndarray:
    """The positions of evenly spaced ``eligible`` items, with at most about ``most_votes``."""
    return np.flatnonzero(eligible)[:: 1 + data.codes.sizes[eligible].sum() // most_votes]


def same_sequences(offsets: np.ndarray, values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Number the items in order of appearance, alike where their keys and votes' values are."""
    sizes = np.diff(offsets)
    codes = keys.astype(np.int64)
    n_values = int(values.max(initial=0)) + 1
    for place in range(sizes.max(initial=0)):
        longer = np.flatnonzero(sizes > place)
        pairs = codes[longer] * n_values + values[offsets[longer] + place]
        codes[longer] = codes.max() + 1 + pd.factorize(pairs)[0]
    return pd.factorize(codes)[0]


def distinct_items(data: Annotations, prior_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first item with each set of votes, gold and prior; and which of those each item is."""
    keys = prior_row.astype(np.int64) * (len(data.classes) + 1) + data.codes.gold + 1
    pattern = same_sequences(data.codes.offsets, worker_rows(data), keys)
    return np.unique(pattern, return_index=True)[1], pattern


def without_gold(data: Annotations) -> Annotations:
    return replace(data, codes=data.codes._replace(gold=np.full(len(data.items), -1)))


def without_covariates(data: Annotations) -> Annotations:
    return replace(data, covariates=Covariates(np.arange(len(data.items))))
