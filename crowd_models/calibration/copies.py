"""Groups of workers who agree far more than their accuracy explains.

If workers err independently, the correlation of two workers' answers is λ_a λ_b, where λ is a
worker's correlation with the true class. Two outsiders c and d then reveal the λ of a group g
(Spearman's tetrad rule), with no fit that the group could mislead:

    λ_g² = R_gc R_gd / R_cd        overlap = (R_gg - λ_g²) / (1 - λ_g²)

The overlap is the share of their mistakes that members have in common.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csc_array, csr_array
from scipy.spatial.distance import squareform

from crowd_models._util.arrays import mean_shares
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import votes_by_worker

_MOST_WORKERS = 150  # the busiest
_MOST_PAIRS = 1_000_000  # of votes on one item
_FEWEST_ITEMS = 20  # for a worker, or the gold, to count
_FEWEST_MEETINGS = 50  # items with votes from two members, for a group to be tested
_BLOCKS = 20  # of items, for the jackknife
_OVERLAPS = 0.95, 0.5  # the most and the least that is asked of a group
_SIGNIFICANT = 4.5  # standard errors, since many groups are tried
_CLEARLY_RELATED = 6  # standard errors, for outsiders to serve as a yardstick
_RIVAL_OVERLAP = 0.7
_AS_CLOSE = 0.7  # of the core's correlation, for a further member to belong
_IDENTICAL = 0.98


class Copies(NamedTuple):
    workers: np.ndarray
    overlap: float
    rivals: np.ndarray
    """The other camp, if the votes cannot show that the two follow one truth. Otherwise empty."""


class _Pairs(NamedTuple):
    """Over the items that two workers share. The last "worker" is the gold."""

    items: np.ndarray
    correlation: np.ndarray
    jackknife: np.ndarray
    """``correlation`` without each block of items."""
    voters: np.ndarray
    presence: csc_array
    """Who voted on what, items by workers."""


def find_copies(data: Annotations) -> tuple[list[Copies], np.ndarray]:
    """The groups that copy, and any twins: workers who hardly ever differ, in too small a crowd to
    tell copies from experts. ``data`` has at most one vote per worker and item."""
    votes = votes_by_worker(data)
    busiest = np.sort(np.argsort(-votes, kind="stable")[:_MOST_WORKERS])
    busiest = busiest[votes[busiest] >= _FEWEST_ITEMS]
    if len(busiest) < 3 or data.codes.sizes.max() < 2:
        return [], busiest[:0]
    pairs = _pairs(data, busiest)
    groups, witnesses = _clusters(pairs), np.arange(len(busiest))
    twins = busiest[
        groups[0] if len(busiest) == 3 and groups and _are_twins(pairs, groups[0]) else []
    ]
    found: list[Copies] = []
    while tightest := _tightest(pairs, groups, witnesses):
        group, overlap = tightest
        others = np.setdiff1d(witnesses, group)
        # Two blocks that are both tight look the same whichever of them copies.
        theirs = 0.0 if found else _overlap(pairs, others, group)
        opposed = theirs >= _RIVAL_OVERLAP or _are_unrelated(pairs, group, others)
        found.append(Copies(busiest[group], overlap, busiest[others if opposed else []]))
        if theirs >= _RIVAL_OVERLAP:
            return [*found, Copies(busiest[others], theirs, busiest[:0])], twins
        groups = [each for each in groups if not np.isin(each, group).any()]
        witnesses = np.setdiff1d(witnesses, group[1:])
    return found, twins


def _tightest(
    pairs: _Pairs, groups: list[np.ndarray], witnesses: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """The group with the most overlap, or a larger one around it that is about as close."""
    tested = [(group, _overlap(pairs, group, np.setdiff1d(witnesses, group))) for group in groups]
    if not (passed := [each for each in tested if each[1]]):
        return None
    core = max(passed, key=lambda each: each[1])[0]

    def loosest(group: np.ndarray) -> float:
        return min(float(_mean(pairs, pairs.correlation, j, group)) for j in group[:, None])

    around = (each for each in passed if np.isin(core, each[0]).all())
    return max(
        (each for each in around if loosest(each[0]) >= _AS_CLOSE * loosest(core)),
        key=lambda each: len(each[0]),
    )


def _pairs(data: Annotations, workers: np.ndarray) -> _Pairs:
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
    return _Pairs(items, correlation[0], correlation[1:], presence.sum(axis=1), presence)


def _clusters(pairs: _Pairs) -> list[np.ndarray]:
    """The groups that average linkage forms, the tightest first, if they could matter."""
    similarity = (pairs.correlation * pairs.items / (pairs.items + 5))[:-1, :-1]
    members = [np.array([j]) for j in range(len(similarity))]
    for left, right, *_ in linkage(squareform(1 - similarity, checks=False), "average"):
        members.append(np.union1d(members[int(left)], members[int(right)]))
    groups = members[len(similarity) :]
    within = ((group, _mean(pairs, pairs.correlation, group, group)) for group in groups)
    return [group for group, r in within if r >= _OVERLAPS[1] and r >= _least_overlap(pairs, group)]


def _mean(pairs: _Pairs, values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Of the correlations between two sets of workers, weighted by the items that they share."""
    weights = pairs.items[np.ix_(rows, columns)]
    return (values[..., rows[:, None], columns] * weights).sum(axis=(-2, -1)) / max(
        weights.sum(), 1
    )


def _least_overlap(pairs: _Pairs, group: np.ndarray) -> float:
    """What a group must share to count as copies; infinite if it meets too seldom to tell.

    Half is enough for a large group that works together. A small group cannot mislead a fit unless
    it is tight, and members who seldom meet may simply have had unlike batches of items.
    """
    present = pairs.presence[:, group].sum(axis=1)
    if np.count_nonzero(met := present > 1) < _FEWEST_MEETINGS:
        return np.inf
    share = present[met].sum() / pairs.voters[met].sum()
    together = (present * (present - 1)).sum() / (len(group) - 1) / present.sum()
    return float(
        max(np.interp(share, (0.1, 0.4), _OVERLAPS), np.interp(together, (0.3, 0.9), _OVERLAPS))
    )


def _error(jackknife: np.ndarray) -> float:
    return float(np.sqrt(_BLOCKS - 1) * jackknife.std())


def _overlap(pairs: _Pairs, group: np.ndarray, others: np.ndarray) -> float:
    """The group's overlap if it is large and beyond doubt; otherwise 0."""
    within = _mean(pairs, pairs.correlation, group, group)
    if within < (least := _least_overlap(pairs, group)) or len(others) < 2:
        return 0.0
    across, among = pairs.items[np.ix_(group, others)], pairs.items[np.ix_(others, others)]
    met = across.sum(axis=0)
    # A tetrad is as noisy as the three correlations in it.
    with np.errstate(divide="ignore"):
        weights = 1 / (1 / among + 1 / met + 1 / met[:, None])
    noise = 1 / np.maximum(among, 1)
    signal = weights * (pairs.correlation[np.ix_(others, others)] ** 2 - noise)
    if signal.sum() <= _CLEARLY_RELATED * 2 * np.linalg.norm(weights * noise):
        return 0.0

    def explained(values: np.ndarray) -> np.ndarray:
        """λ², by least squares over all pairs of outsiders."""
        links = (values[..., group[:, None], others] * across).sum(axis=-2) / np.maximum(met, 1)
        between = values[..., others[:, None], others]
        fitted = np.einsum("...c,...cd,...d->...", links, weights * between, links)
        return fitted / (weights * (between**2 - noise)).sum(axis=(-2, -1))

    square, gold = max(float(explained(pairs.correlation)), 0), np.array([-1])
    if pairs.items[group, -1].mean() >= _FEWEST_ITEMS:  # gold can show that they are just good
        square = max(square, float(_mean(pairs, pairs.correlation, group, gold)) ** 2)
    if within - square <= least * (1 - square) or square >= 1:
        return 0.0
    error = _error(_mean(pairs, pairs.jackknife, group, group) - explained(pairs.jackknife))
    return (
        float((within - square) / (1 - square)) if within - square > _SIGNIFICANT * error else 0.0
    )


def _are_unrelated(pairs: _Pairs, group: np.ndarray, others: np.ndarray) -> bool:
    """The two sides show no sign of following one truth, though they meet often enough to."""
    link = _mean(pairs, pairs.correlation, group, others)
    error = _error(_mean(pairs, pairs.jackknife, group, others))
    return bool(link < 3 * error and link + 2 * error < 0.25)


def _are_twins(pairs: _Pairs, pair: np.ndarray) -> bool:
    """Two of three workers are as one, the third is far from them, and no gold speaks for them."""
    within, gold = _mean(pairs, pairs.correlation, pair, pair), np.array([-1])
    across = _mean(pairs, pairs.correlation, pair, np.setdiff1d(range(3), pair))
    proven = _mean(pairs, pairs.correlation, pair, gold) >= 0.9
    return bool(len(pair) == 2 and within >= _IDENTICAL and across < 0.8 and not proven)
