"""The correlation of workers' answers, pooled over sets of workers, and the groups it forms."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csc_array, csr_array
from scipy.spatial.distance import squareform

from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import repeats, tally

_MOST_WORKERS = 150  # the busiest
_FEWEST_VOTES = 20
_PRIOR_ITEMS = 2  # at a correlation of 0, so that a short run of luck forms no group


class Correlation(NamedTuple):
    value: float
    n: float
    """The number of items behind it, as if each had one answer to a balanced question of two."""

    @property
    def variance(self) -> float:
        return (1 - self.value**2 + 1 / self.n) / self.n


class Pairs(NamedTuple):
    """Tables of workers by workers, over the items that the two share."""

    workers: np.ndarray
    """The positions in the study of those that the tables cover."""
    votes: np.ndarray
    """By worker, without repeats."""
    items: np.ndarray
    covariance: np.ndarray
    scale: np.ndarray
    """What ``covariance`` would be if the two never differed. Both are sums over items."""
    lean: np.ndarray
    """The agreement that comes of favouring the same answers, from 0 to 1."""
    presence: csc_array
    """Who voted on what, items by workers."""

    def pooled(self, first: np.ndarray, second: np.ndarray) -> float:
        """The correlation between the workers of two masks."""
        return float(first @ self.covariance @ second / max(first @ self.scale @ second, 1e-12))

    def correlation(
        self, first: np.ndarray, second: np.ndarray, *, alike: bool = False
    ) -> Correlation:
        """Within one mask, or between two that are apart. The m pairs on one item share it, so they
        count as √m; or as one, if they may be ``alike``."""
        present = self.presence @ first
        pairs = (
            present * (self.presence @ second)
            if (first != second).any()
            else present * (present - 1) / 2
        )
        pairs = pairs.round()
        meetings = np.count_nonzero(pairs) if alike else np.sqrt(pairs).sum()
        variety = first @ self.scale @ second / max(first @ self.items @ second, 1)
        return Correlation(self.pooled(first, second), max(2 * variety * meetings, 1e-6))

    def without_pairs_in(self, group: np.ndarray) -> "Pairs":
        kept = ~np.outer(group, group)
        return self._replace(
            items=self.items * kept, covariance=self.covariance * kept, scale=self.scale * kept
        )


def pairs_of(data: Annotations) -> Pairs:
    workers, n_classes = _busiest(data), len(data.classes)
    data = data.select(votes=np.isin(data.codes.worker, workers))
    item, label, n = data.codes.item, data.codes.label, len(workers)
    worker, once = workers.searchsorted(data.codes.worker), 1 / repeats(data.codes)
    n_items, row = len(data.items), worker * n_classes + label

    presence = csc_array((once, (item, worker)), (n_items, n))
    cell = np.unique(item.astype(np.int64) * n_classes + label, return_inverse=True)[1]
    answers = csr_array((once, (worker, cell)), (n, cell.max(initial=0) + 1))
    items = (presence.T @ presence).toarray() * (1 - np.eye(n))
    matches = (answers @ answers.T).toarray() * (items > 0)

    # Each one's answers on the items that the two share: by pair, and by class.
    shared = (csr_array((once, (row, item)), (n * n_classes, n_items)) @ presence).tocoo()
    (first, given), second = np.divmod(shared.coords[0], n_classes), shared.coords[1]
    own = csr_array((shared.data, (first * n + second, given)), (n * n, n_classes))
    theirs = csr_array((shared.data, (second * n + first, given)), (n * n, n_classes))
    per_item = (items > 0) / np.maximum(items, 1)
    by_chance = (own * theirs).sum(axis=1).reshape(n, n) * per_item
    lean = (by_chance * per_item - 1 / n_classes) / (1 - 1 / n_classes)
    variance = np.maximum(items - (own * own).sum(axis=1).reshape(n, n) * per_item, 0)
    scale = np.sqrt(variance * variance.T)
    return Pairs(workers, presence.sum(axis=0), items, matches - by_chance, scale, lean, presence)


def _busiest(data: Annotations) -> np.ndarray:
    """Among the equally busy, those who agree most with the rest, so that names decide nothing."""
    codes, n_workers = data.codes, len(data.workers)
    votes = np.bincount(codes.worker, 1 / repeats(codes), n_workers).round()
    support = np.bincount(codes.worker, tally(data)[codes.item, codes.label], n_workers)
    busiest = np.lexsort((-support, -votes))[:_MOST_WORKERS]
    return np.sort(busiest[votes[busiest] >= _FEWEST_VOTES])


def clusters(pairs: Pairs) -> list[np.ndarray]:
    """Masks of the groups that average linkage forms, the tightest first, short of everybody."""
    if len(pairs.workers) < 3:
        return []
    distance = 1 - pairs.covariance / (pairs.scale + _PRIOR_ITEMS)
    # A tie would go by the workers' order. It goes to the pair that is closer to everybody.
    remoteness = distance.mean(axis=1)
    distance += 1e-8 * np.add.outer(remoteness, remoteness)
    members = list(np.eye(len(distance), dtype=bool))
    for left, right, *_ in linkage(squareform(distance, checks=False), "average"):
        members.append(members[int(left)] | members[int(right)])
    return members[len(distance) : -1]
