"""Sums over votes, by item and by worker."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from crowd_models._util.arrays import mean_shares
from crowd_models.data.annotations import Annotations, Codes


def by_item(codes: Codes, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each item, the sum of ``values[rows[v]]`` over its votes v."""
    shape = len(codes.gold), len(values)
    return csr_array((np.ones(len(rows)), rows, codes.offsets), shape) @ values


def some_items(data: Annotations, eligible: np.ndarray, most_votes: int) -> np.ndarray:
    """The positions of evenly spaced ``eligible`` items, with at most about ``most_votes``."""
    return np.flatnonzero(eligible)[:: 1 + data.codes.sizes[eligible].sum() // most_votes]


def crowd_confusion(counts: np.ndarray) -> np.ndarray:
    """P(given | true) of a random vote, from ``counts[worker, true, given]``."""
    return mean_shares(counts.sum(axis=0) + 1 / counts.shape[-1])


def reach(prevalence: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """How far one vote of each worker moves the odds: the root of its information, in nats."""
    answers = (prevalence @ confusion)[:, None]
    nats = (confusion * np.log(confusion / answers)).sum(axis=2) @ prevalence
    return np.sqrt(np.maximum(nats, 1e-12))


def vote_shares(data: Annotations, weights: np.ndarray | None = None) -> np.ndarray:
    """Each item's share of votes by class, even where it has none. ``weights`` is by worker."""
    codes, shape = data.codes, (len(data.items), len(data.classes))
    weight = np.ones(data.n_votes) if weights is None else weights[codes.worker]
    tally = csr_array((weight, codes.label, codes.offsets), shape).toarray()
    tally[~tally.any(axis=1)] = 1
    tally /= tally.sum(axis=1, keepdims=True)
    return tally


def first_guess(data: Annotations) -> np.ndarray:
    """The vote shares, or the gold class where there is one."""
    shares, gold = vote_shares(data), data.codes.gold
    shares[gold >= 0] = gold[gold >= 0, None] == np.arange(len(data.classes))
    return shares


def worker_rows(data: Annotations) -> np.ndarray:
    """Each vote's row in a table of workers × given classes."""
    return data.codes.worker * np.int32(len(data.classes)) + data.codes.label


def by_row(codes: Codes, rows: np.ndarray, n_rows: int, values: np.ndarray) -> np.ndarray:
    """For each row, the sum of ``values[item of v]`` over the votes v that have that row."""
    return csr_array((np.ones(len(rows)), rows, codes.offsets), (len(values), n_rows)).T @ values


def count_votes(data: Annotations, classes: np.ndarray) -> np.ndarray:
    """``counts[worker, given, true]``, if item i is of class k with weight ``classes[i, k]``."""
    n_workers, n_classes = len(data.workers), len(data.classes)
    counts = by_row(data.codes, worker_rows(data), n_workers * n_classes, classes)
    return counts.reshape(n_workers, n_classes, n_classes)


def votes_by_worker(data: Annotations) -> np.ndarray:
    return np.bincount(data.codes.worker, minlength=len(data.workers))


def without_gold(data: Annotations) -> Annotations:
    return replace(data, codes=data.codes._replace(gold=np.full(len(data.items), -1)))
