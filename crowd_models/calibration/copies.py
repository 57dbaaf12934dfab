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

from crowd_models.calibration.pairwise import (
    AT_ALL_CLOSE,
    Pairs,
    clusters,
    correlate,
    jackknife_error,
    mean_between,
    mean_within,
)
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import votes_by_worker

_MOST_WORKERS = 150  # the busiest
_FEWEST_ITEMS = 20  # for a worker, or the gold, to count
_FEWEST_MEETINGS = 50  # items with votes from two members, for a group to be tested
_OVERLAPS = 0.95, 0.5  # the most and the least that is asked of a group
_SIGNIFICANT = 4.5  # standard errors, since many groups are tried
_CLEARLY_RELATED = 6  # standard errors, for outsiders to serve as a yardstick
_RIVAL_OVERLAP = 0.7
_AS_CLOSE = 0.7  # of the core's correlation, for a further member to belong
_LARGE = 0.2  # of all the votes
_FEWEST_SHARED = 10  # items, for the average pair of workers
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


def find_groups(data: Annotations) -> Groups:
    """``data`` has at most one vote per worker and item."""
    votes = votes_by_worker(data)
    busiest = np.sort(np.argsort(-votes, kind="stable")[:_MOST_WORKERS])
    busiest = busiest[votes[busiest] >= _FEWEST_ITEMS]
    if len(busiest) < 3 or data.codes.sizes.max() < 2:
        return Groups([], busiest[:0], [])
    pairs = correlate(data, busiest)
    groups, everyone = clusters(pairs), np.arange(len(busiest))
    copies, are_rivals = _copies(pairs, groups)
    twins = (
        g
        for g in groups
        if _are_twins(pairs, g) and not any(np.isin(g, c.workers).any() for c in copies)
    )
    camps = [copies[0].workers] if are_rivals else [g for g in groups if _is_a_camp(pairs, g)]
    splits = ((camp, np.setdiff1d(everyone, camp)) for camp in camps)
    cleanest = min(
        splits, key=lambda sides: float(mean_between(pairs, pairs.correlation, *sides)), default=()
    )
    return Groups(
        [Copies(busiest[workers], overlap) for workers, overlap in copies],
        busiest[max(twins, key=len, default=everyone[:0])],
        sorted((busiest[side] for side in cleanest), key=len),
    )


def _copies(pairs: Pairs, groups: list[np.ndarray]) -> tuple[list[Copies], bool]:
    """The groups that copy, the tightest first; and whether they are two blocks that make up the
    whole crowd, which look the same whichever of them copies."""
    groups = [
        group for group in groups if mean_within(pairs, group) >= _least_overlap(pairs, group)
    ]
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
    pairs: Pairs, groups: list[np.ndarray], witnesses: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """The group with the most overlap, or a larger one around it that is about as close."""
    tested = [(group, _overlap(pairs, group, np.setdiff1d(witnesses, group))) for group in groups]
    if not (passed := [each for each in tested if each[1]]):
        return None
    core = max(passed, key=lambda each: each[1])[0]

    def loosest(group: np.ndarray) -> float:
        return min(float(mean_between(pairs, pairs.correlation, j, group)) for j in group[:, None])

    around = (each for each in passed if np.isin(core, each[0]).all())
    return max(
        (each for each in around if loosest(each[0]) >= _AS_CLOSE * loosest(core)),
        key=lambda each: len(each[0]),
    )


def _least_overlap(pairs: Pairs, group: np.ndarray) -> float:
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


def _overlap(pairs: Pairs, group: np.ndarray, others: np.ndarray) -> float:
    """The group's overlap if it is large and beyond doubt; otherwise 0."""
    within, least = mean_within(pairs, group), _least_overlap(pairs, group)
    if within < least or (squares := _explained(pairs, group, others)) is None:
        return 0.0
    square, gold = max(float(squares[0]), 0), np.array([-1])
    if pairs.items[group, -1].mean() >= _FEWEST_ITEMS:  # gold can show that they are just good
        square = max(square, float(mean_between(pairs, pairs.correlation, group, gold)) ** 2)
    if within - square <= least * (1 - square) or square >= 1:
        return 0.0
    error = jackknife_error(mean_between(pairs, pairs.jackknife, group, group) - squares[1:])
    return (within - square) / (1 - square) if within - square > _SIGNIFICANT * error else 0.0


def _explained(pairs: Pairs, group: np.ndarray, others: np.ndarray) -> np.ndarray | None:
    """The group's λ², by least squares over all pairs of ``others``, and then its jackknife values.
    None if the others agree too little to serve as a yardstick."""
    across, among = pairs.items[np.ix_(group, others)], pairs.items[np.ix_(others, others)]
    met = across.sum(axis=0)
    # A tetrad is as noisy as the three correlations in it.
    with np.errstate(divide="ignore"):
        weights = 1 / (1 / among + 1 / met + 1 / met[:, None])
    noise, values = 1 / np.maximum(among, 1), np.append(pairs.correlation[None], pairs.jackknife, 0)
    between = values[:, others[:, None], others]
    signal = (weights * (between**2 - noise)).sum(axis=(1, 2))
    if signal[0] <= _CLEARLY_RELATED * 2 * np.linalg.norm(weights * noise):
        return None
    links = (values[:, group[:, None], others] * across).sum(axis=1) / np.maximum(met, 1)
    return np.einsum("bc,bcd,bd->b", links, weights * between, links) / signal


def _is_a_camp(pairs: Pairs, group: np.ndarray) -> bool:
    """The group agrees, and so do the others, but the two show no sign of following one truth,
    though they meet often enough to."""
    others = np.setdiff1d(range(pairs.presence.shape[1]), group)
    if len(others) < 2 or pairs.presence[:, group].sum() < _LARGE * pairs.voters.sum():
        return False
    sides = (group, group), (others, others), (group, others)
    # Where workers seldom meet, a side can be a chain of strangers with unlike batches of items.
    if min(pairs.items[np.ix_(*each)].mean() for each in sides) < _FEWEST_SHARED:
        return False
    own, theirs, link = (float(mean_between(pairs, pairs.correlation, *each)) for each in sides)
    errors = [jackknife_error(mean_between(pairs, pairs.jackknife, *each)) for each in sides]
    agree = all(
        r > max(_SIGNIFICANT * e, AT_ALL_CLOSE) for r, e in zip((own, theirs), errors, strict=False)
    )
    # Under one truth, the link would be the root of the product of the two.
    return agree and link < 3 * errors[2] and link + 2 * errors[2] < math.sqrt(own * theirs) / 2


def _are_twins(pairs: Pairs, group: np.ndarray) -> bool:
    """They are as one, they cast many of the votes, the others are far from them, and neither
    the others nor the gold show them to be experts."""
    others, gold = np.setdiff1d(range(pairs.presence.shape[1]), group), np.array([-1])
    if mean_within(pairs, group) < _IDENTICAL or not len(others):
        return False
    present = pairs.presence[:, group].sum(axis=1)
    matches = np.maximum(present - 1, 0).sum() * 2 * pairs.variety[group].mean()
    is_large = present.sum() >= _LARGE * pairs.voters.sum()
    proven = mean_between(pairs, pairs.correlation, group, gold) >= 0.9
    if (squares := _explained(pairs, group, others)) is not None:
        proven |= squares[0] >= 0.7
    is_apart = mean_between(pairs, pairs.correlation, group, others) < 0.8
    return bool(matches >= _FEWEST_MATCHES and is_large and is_apart and not proven)
