"""The correlation of each two workers' answers, its error, and the groups that it forms."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csc_array, csr_array
from scipy.spatial.distance import squareform

from crowd_models._util.arrays import mean_shares
from crowd_models.data.annotations import Annotations

_MOST_PAIRS = 1_000_000  # of votes on one item
_BLOCKS = 20  # of items, for the jackknife
AT_ALL_CLOSE = 0.2


class Pairs(NamedTuple):
    """Over the items that two workers share. The last "worker" is the gold."""

    items: np.ndarray
    correlation: np.ndarray
    jackknife: np.ndarray
    """``correlation`` without each block of items."""
    variety: np.ndarray
    """By worker: the chance that two of their answers differ."""
    voters: np.ndarray
    presence: csc_array
    """Who voted on what, items by workers."""


def correlate(data: Annotations, workers: np.ndarray) -> Pairs:
    n, n_classes = len(workers) + 1, len(data.classes)
    data = data.select(votes=np.isin(data.codes.worker, workers))
    sizes, gold = data.codes.sizes.astype(np.int64), data.codes.gold
    kept = gold >= 0
    kept[np.flatnonzero(sizes > 1)[:: 1 + (sizes**2).sum() // _MOST_PAIRS]] = True
    codes = data.select(items=kept).codes
    known = np.flatnonzero(codes.gold >= 0)
    item, label = np.append(codes.item, known), np.append(codes.label, codes.gold[known])
    worker = np.append(workers.searchsorted(codes.worker), np.full(len(known), n - 1))

    # Each answer is a one-hot vector less its worker's mean, and these are its inner products.
    counts = np.bincount(worker * n_classes + label, minlength=n * n_classes).reshape(n, -1)
    mean = mean_shares(counts + 1e-9)
    on_item = csr_array(
        (np.ones(len(item), bool), (np.arange(len(item)), item)), (len(item), len(codes.gold))
    )
    first, second = (on_item @ on_item.T).tocoo().coords
    a, b, inner = worker[first], worker[second], mean @ mean.T
    products = (label[first] == label[second]) + inner[a, b]
    products -= mean[a, label[second]] + mean[b, label[first]]
    squares = (1 + inner[worker, worker] - 2 * mean[worker, label])[first]

    presence = csc_array((np.ones(len(item)), (item, worker)), (len(codes.gold), n))[:, :-1]
    cell = (item[first] % _BLOCKS * n + a) * n + b
    sums = np.stack([np.bincount(cell, each, _BLOCKS * n * n) for each in (products, squares)])
    sums = sums.reshape(2, _BLOCKS, n, n)
    total = sums.sum(axis=1, keepdims=True)
    product, square = np.concatenate([total, total - sums], axis=1)
    correlation = product / np.sqrt(np.maximum(square * square.mT, 1e-12))
    items = np.bincount(a * n + b, minlength=n * n).reshape(n, n) * (1.0 - np.eye(n))
    return Pairs(
        items, correlation[0], correlation[1:], 1 - inner.diagonal(), presence.sum(axis=1), presence
    )


def clusters(pairs: Pairs) -> list[np.ndarray]:
    """The groups that average linkage forms, the tightest first, if they are at all close."""
    similarity = (pairs.correlation * pairs.items / (pairs.items + 5))[:-1, :-1]
    members = [np.array([j]) for j in range(len(similarity))]
    for left, right, *_ in linkage(squareform(1 - similarity, checks=False), "average"):
        members.append(np.union1d(members[int(left)], members[int(right)]))
    groups = members[len(similarity) :]
    return [group for group in groups if mean_within(pairs, group) >= AT_ALL_CLOSE]


def mean_within(pairs: Pairs, group: np.ndarray) -> float:
    return float(mean_between(pairs, pairs.correlation, group, group))


def mean_between(
    pairs: Pairs, values: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Of the correlations between two sets of workers, weighted by the items that they share."""
    weights = pairs.items[np.ix_(rows, columns)]
    return (values[..., rows[:, None], columns] * weights).sum(axis=(-2, -1)) / max(
        weights.sum(), 1
    )


def jackknife_error(jackknife: np.ndarray) -> float:
    return float(np.sqrt(_BLOCKS - 1) * jackknife.std())
