"""Groups of workers who agree far more than their accuracy explains.

If workers err independently, the correlation of two workers' answers is λ_a λ_b, where λ is a
worker's correlation with the true class. Two outsiders c and d then reveal the λ of a group g
(Spearman's tetrad rule), with no fit that the group could mislead:

    λ_g² = R_gc R_gd / R_cd        overlap = (R_gg - λ_g²) / (1 - λ_g²)

The overlap is the share of their mistakes that members have in common.
"""

import math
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
_AT_ALL_CLOSE = 0.2
_LARGE = 0.2  # of all the votes
_IDENTICAL = 0.98
_FEWEST_MATCHES = 100  # of twins' answers to a balanced question; fewer could be luck


class Copies(NamedTuple):
    workers: np.ndarray
    overlap: float


class Groups(NamedTuple):
    copies: list[Copies]
    twins: np.ndarray
    """Workers who hardly ever differ, where the others cannot tell copies from experts."""
    camps: list[np.ndarray]
    """Two sets of workers, if the votes cannot show that they follow one truth. Otherwise none."""


class _Pairs(NamedTuple):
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


def find_groups(data: Annotations) -> Groups:
    """``data`` has at most one vote per worker and item."""
    votes = votes_by_worker(data)
    busiest = np.sort(np.argsort(-votes, kind="stable")[:_MOST_WORKERS])
    busiest = busiest[votes[busiest] >= _FEWEST_ITEMS]
    if len(busiest) < 3 or data.codes.sizes.max() < 2:
        return Groups([], busiest[:0], [])
    pairs = _pairs(data, busiest)
    groups, everyone = _clusters(pairs), np.arange(len(busiest))
    copies, are_rivals = _copies(pairs, groups)
    twins = (
        g
        for g in groups
        if _are_twins(pairs, g) and not any(np.isin(g, c.workers).any() for c in copies)
    )
    camps = [copies[0].workers] if are_rivals else [g for g in groups if _is_a_camp(pairs, g)]
    splits = ((camp, np.setdiff1d(everyone, camp)) for camp in camps)
    cleanest = min(
        splits, key=lambda sides: float(_mean(pairs, pairs.correlation, *sides)), default=()
    )
    return Groups(
        [Copies(busiest[workers], overlap) for workers, overlap in copies],
        busiest[max(twins, key=len, default=everyone[:0])],
        sorted((busiest[side] for side in cleanest), key=len),
    )


def _copies(pairs: _Pairs, groups: list[np.ndarray]) -> tuple[list[Copies], bool]:
    """The groups that copy, the tightest first; and whether they are two blocks that make up the
    whole crowd, which look the same whichever of them copies."""
    groups = [group for group in groups if _within(pairs, group) >= _least_overlap(pairs, group)]
    witnesses = np.arange(pairs.presence.shape[1])
    found: list[Copies] = []
    while tightest := _tightest(pairs, groups, witnesses):
        group, others = tightest[0], np.setdiff1d(witnesses, tightest[0])
        if not found and (theirs := _overlap(pairs, others, group)) >= _RIVAL_OVERLAP:
            return [Copies(*tightest), Copies(others, theirs)], True
        found.append(Copies(*tightest))
        groups = [each for each in groups if not np.isin(each, group).any()]
        witnesses = np.setdiff1d(witnesses, group[1:])
    return found, False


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
    return _Pairs(
        items, correlation[0], correlation[1:], 1 - inner.diagonal(), presence.sum(axis=1), presence
    )


def _clusters(pairs: _Pairs) -> list[np.ndarray]:
    """The groups that average linkage forms, the tightest first, if they are at all close."""
    similarity = (pairs.correlation * pairs.items / (pairs.items + 5))[:-1, :-1]
    members = [np.array([j]) for j in range(len(similarity))]
    for left, right, *_ in linkage(squareform(1 - similarity, checks=False), "average"):
        members.append(np.union1d(members[int(left)], members[int(right)]))
    groups = members[len(similarity) :]
    return [group for group in groups if _within(pairs, group) >= _AT_ALL_CLOSE]


def _within(pairs: _Pairs, group: np.ndarray) -> float:
    return float(_mean(pairs, pairs.correlation, group, group))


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
    within = _within(pairs, group)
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


def _is_a_camp(pairs: _Pairs, group: np.ndarray) -> bool:
    """The group agrees, and so do the others, but the two show no sign of following one truth,
    though they meet often enough to."""
    others = np.setdiff1d(range(pairs.presence.shape[1]), group)
    if len(others) < 2 or pairs.presence[:, group].sum() < _LARGE * pairs.voters.sum():
        return False
    sides = (group, group), (others, others), (group, others)
    own, theirs, link = (float(_mean(pairs, pairs.correlation, *each)) for each in sides)
    errors = [_error(_mean(pairs, pairs.jackknife, *each)) for each in sides]
    agree = all(
        r > max(_SIGNIFICANT * e, _AT_ALL_CLOSE)
        for r, e in zip((own, theirs), errors, strict=False)
    )
    # Under one truth, the link would be the root of the product of the two, taken over the workers
    # who meet the other side. They could be the only guessers.
    own, theirs = _strength(pairs, group, others), _strength(pairs, others, group)
    return agree and link < 3 * errors[2] and link + 2 * errors[2] < math.sqrt(own * theirs) / 2


def _strength(pairs: _Pairs, side: np.ndarray, other: np.ndarray) -> float:
    """The mean correlation within a side, with members weighted by meetings with the other."""
    items, meetings = pairs.items[np.ix_(side, side)], pairs.items[np.ix_(side, other)].sum(axis=1)
    means = (pairs.correlation[np.ix_(side, side)] * items).sum(axis=1) / np.maximum(
        items.sum(axis=1), 1
    )
    return max(float(means @ meetings / max(meetings.sum(), 1)), 0)


def _are_twins(pairs: _Pairs, group: np.ndarray) -> bool:
    """They are as one, they cast many of the votes, the others are far from them, and no gold
    speaks for them."""
    others, gold = np.setdiff1d(range(pairs.presence.shape[1]), group), np.array([-1])
    if _within(pairs, group) < _IDENTICAL or not len(others):
        return False
    present = pairs.presence[:, group].sum(axis=1)
    matches = np.maximum(present - 1, 0).sum() * 2 * pairs.variety[group].mean()
    is_large = present.sum() >= _LARGE * pairs.voters.sum()
    proven = _mean(pairs, pairs.correlation, group, gold) >= 0.9
    is_apart = _mean(pairs, pairs.correlation, group, others) < 0.8
    return bool(matches >= _FEWEST_MATCHES and is_large and is_apart and not proven)
