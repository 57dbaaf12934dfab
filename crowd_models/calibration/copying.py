"""Find judges who copy one another, on a panel where most of them see most items.

A fit cannot see this: it takes judges who agree with one another for judges who are right. So the
search uses only how often each pair agrees beyond chance, R. For independent judges
R_ab = λ_a λ_b, so two judges c and d outside a group G say how well its members should agree:

    λ_G² = R_Gc · R_Gd / R_cd

The group's ``overlap`` is how far they go from there towards always agreeing: the correlation of
their mistakes. Votes alone cannot tell such a group from experts among judges who share a bias.
The tighter group is taken for the copies, unless gold shows that it is simply right.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import some_items

_MOST_JUDGES = 40
_MOST_VOTES = 100_000
_FEWEST_ITEMS = 30
_RESAMPLES = 60
_LEAST_OVERLAP = 0.3
_SIGNIFICANT = 4


class Copies(NamedTuple):
    """Positions of workers who copy one another, and the correlation of their mistakes."""

    workers: np.ndarray
    overlap: float


class _Pairs(NamedTuple):
    """Judges by judges, after an axis of resamples whose first is the data as they are."""

    excess: np.ndarray
    """Agreement beyond chance."""
    room: np.ndarray
    """The most that it could be."""
    items: np.ndarray


def find_copies(data: Annotations) -> list[Copies]:
    """Join the tightest group, then look again. A group needs two unrelated judges outside it."""
    votes = np.bincount(data.codes.worker, minlength=len(data.workers))
    judges = np.sort(np.argsort(-votes, kind="stable")[:_MOST_JUDGES])
    voted = data.codes.sizes > 0
    judges = judges[votes[judges] >= max(voted.sum() / 3, _FEWEST_ITEMS)]
    if len(judges) < 4:
        return []
    answers = _answers(data.select(items=some_items(data, voted, _MOST_VOTES)), judges)
    pairs = _pairs(answers, len(data.classes))
    has_gold = int(np.sum(answers[:, -1] >= 0)) >= _FEWEST_ITEMS

    team = np.arange(len(judges))
    candidates = _clusters(pairs.excess[0, :-1, :-1] / pairs.room[0, :-1, :-1])
    while candidates:
        tightness = [_tightness(pairs, group, team, has_gold) for group in candidates]
        if max(tightness) < _LEAST_OVERLAP:
            break
        best = candidates[int(np.argmax(tightness))]
        team[best] = best[0]
        candidates = [group for group in candidates if not set(group) <= set(best)]

    found, alone = [], np.arange(len(judges))
    for name in np.flatnonzero(np.bincount(team) > 1):
        group = np.flatnonzero(team == name).tolist()
        overlap = _overlap(pairs, group, np.where(team == name, alone, team))[0]
        found.append(Copies(judges[group], float(max(overlap, 0))))
    return found


def vote_weights(copies: list[Copies], n_workers: int) -> np.ndarray:
    """What each worker's vote is worth beside those of the rest of their group."""
    weights = np.ones(n_workers)
    for workers, overlap in copies:
        weights[workers] = 1 / (1 + (len(workers) - 1) * overlap)
    return weights


def _answers(data: Annotations, judges: np.ndarray) -> np.ndarray:
    """Items by judges, then gold; -1 for no vote. Of repeated votes, the last."""
    column = np.full(len(data.workers), len(judges))
    column[judges] = np.arange(len(judges))
    answers = np.full((len(data.items), len(judges) + 1), -1)
    answers[data.codes.item, column[data.codes.worker]] = data.codes.label
    answers[:, -1] = data.codes.gold
    return answers


def _pairs(answers: np.ndarray, n_classes: int) -> _Pairs:
    n_items, n_judges = answers.shape
    weights = np.random.default_rng(0).standard_exponential((_RESAMPLES, n_items))
    weights[0] = 1
    shape = _RESAMPLES, n_judges, n_judges
    items, agreed, chance = np.empty(shape), np.empty(shape), np.zeros(shape)
    seen = answers >= 0
    for a in range(n_judges):
        both = seen & seen[:, [a]]
        items[:, a] = weights @ both + 1e-9
        agreed[:, a] = weights @ (both & (answers == answers[:, [a]]))
    for label in range(n_classes):
        gave = answers == label
        rates = [weights[:, rows] @ seen[rows] for rows in gave.T]
        shares = np.stack(rates, axis=1) / items
        chance += shares * shares.mT
    return _Pairs(agreed / items - chance, 1 - chance + 1e-9, items[0])


def _clusters(similarity: np.ndarray) -> list[list[int]]:
    """The groups that form as the most similar judges are joined, one step at a time."""
    groups = [[judge] for judge in range(len(similarity))]
    for left, right, *_ in linkage(
        squareform(np.maximum(1 - similarity, 0), checks=False), "average"
    ):
        groups.append(sorted(groups[int(left)] + groups[int(right)]))
    return groups[len(similarity) : -1]


def _links(pairs: _Pairs, judges: list[int] | np.ndarray, team: np.ndarray) -> np.ndarray:
    """The items that each two of ``judges`` share; 0 for two of one team, known to be copies."""
    return pairs.items[np.ix_(judges, judges)] * (team[judges, None] != team[judges])


def _overlap(pairs: _Pairs, group: list[int], team: np.ndarray) -> np.ndarray:
    """For each resample."""
    outside = np.setdiff1d(np.arange(len(team)), group)
    weights = _links(pairs, outside, team)
    if weights.sum() < _FEWEST_ITEMS:
        return np.zeros(_RESAMPLES)
    to_group = pairs.excess[:, group][:, :, outside].mean(axis=1)
    among = pairs.excess[:, outside][:, :, outside]
    # Weighting each pair by R_Gc R_Gd keeps the noise in a weak pair's R_cd from being squared.
    through = to_group[:, :, None] * to_group[:, None, :]
    link = (weights * through * among).sum(axis=(1, 2))
    implied = (weights * through**2).sum(axis=(1, 2)) / np.maximum(link, 1e-12)
    return _beyond(pairs, group, team, implied)


def _beyond(pairs: _Pairs, group: list[int], team: np.ndarray, implied: np.ndarray) -> np.ndarray:
    weights = _links(pairs, group, team)
    excess, room = (
        np.einsum("sab,ab->s", values[:, group][:, :, group], weights / weights.sum())
        for values in (pairs.excess, pairs.room)
    )
    return np.clip((excess - implied) / np.maximum(room - implied, 1e-9), -1, 1)


def _tightness(pairs: _Pairs, group: list[int], team: np.ndarray, has_gold: bool) -> float:
    """The group's overlap, or 0 if chance could explain it."""
    overlap = _overlap(pairs, group, team)
    if overlap[0] < _SIGNIFICANT * overlap.std():
        return 0.0
    if not has_gold:
        return overlap[0]
    implied = pairs.excess[:, group, -1].mean(axis=1) ** 2 / pairs.room[:, -1, -1]
    by_gold = _beyond(pairs, group, team, implied)
    return min(overlap[0], by_gold[0] + by_gold.std() / 2)
