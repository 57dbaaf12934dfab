"""Choosing a batch of votes, one at a time, with no table of items by workers.

An item has class probabilities p, and worker j has the confusion matrix C_j. With A the answers to
the votes already in the batch, one more vote on that item is worth

    I(class; vote | A) = Σ_a P(a) H(p_a C_j) - Σ_k p[k] H(C_j[k, :]),    p_a = P(class | A = a)

That never grows as the batch does, so an old value bounds the new one, and only the item on top of
a heap has to be valued again (Minoux's lazy greedy search).
"""

import heapq
from typing import NamedTuple

import numpy as np

from crowd_models.kernels.compilation import compiled, inlined, jitable

MOST_TRIED = 256
"""The search for an item's best worker ends after this many, who are the best overall."""
_MOST_OUTCOMES = 64


class Offers(NamedTuple):
    """The votes on offer. Item i can go to ``offered[first[i]:last[i]]``, in ascending order,
    except for ``voters[offsets[i]:offsets[i + 1]]``. Worker j has ``room[j]`` votes left."""

    first: np.ndarray
    last: np.ndarray
    offered: np.ndarray
    offsets: np.ndarray
    voters: np.ndarray
    room: np.ndarray


class Crowd(NamedTuple):
    """``noise[j, k]`` is H(C_j[k, :]). No worker from j on can remove more than the share
    ``contraction[j]`` of an item's entropy. A vote on item i is worth ``scale[i]`` of its bits."""

    confusion: np.ndarray
    noise: np.ndarray
    contraction: np.ndarray
    scale: np.ndarray


class Batch(NamedTuple):
    """The votes chosen. Item i's last is at ``latest[i]``, and vote v follows ``earlier[v]`` on
    its item; -1 ends the list."""

    item: np.ndarray
    worker: np.ndarray
    score: np.ndarray
    earlier: np.ndarray
    latest: np.ndarray


def empty_batch(size: int, n_items: int) -> Batch:
    item, worker, earlier = np.empty((3, size), np.int64)
    return Batch(item, worker, np.empty(size), earlier, np.full(n_items, -1))


@inlined
def _add(batch: Batch, offers: Offers, size: int, item: int, worker: int, score: float) -> None:
    batch.item[size] = item
    batch.worker[size] = worker
    batch.score[size] = score
    batch.earlier[size] = batch.latest[item]
    batch.latest[item] = size
    offers.room[worker] -= 1


@inlined
def _mark_asked(batch: Batch, offers: Offers, item: int, asked: np.ndarray) -> None:
    """Set ``asked[j]`` to ``item`` for all who have voted on it or are about to."""
    for vote in range(offers.offsets[item], offers.offsets[item + 1]):
        asked[offers.voters[vote]] = item
    vote = batch.latest[item]
    while vote >= 0:
        asked[batch.worker[vote]] = item
        vote = batch.earlier[vote]


@jitable
def _after_vote(outcomes: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """Rows of P(answers, class), with one more answer. If too many, an evenly spaced sample."""
    n_classes = len(confusion)
    grown = np.empty((len(outcomes) * n_classes, n_classes))
    chance = 0.0
    kept = 0
    is_sampled = len(grown) > _MOST_OUTCOMES
    for given in range(n_classes):
        for outcome in range(len(outcomes)):
            weight = 0.0
            for k in range(n_classes):
                grown[kept, k] = outcomes[outcome, k] * confusion[k, given]
                weight += grown[kept, k]
            if is_sampled and weight > 0:
                before = chance
                chance = chance + weight * _MOST_OUTCOMES
                copies = np.floor(chance + 0.5) - np.floor(before + 0.5)
                for k in range(n_classes):
                    grown[kept, k] *= copies / (_MOST_OUTCOMES * weight)
                weight = copies
            kept += weight > 0
    return grown[:kept]


@inlined
def _bits(chance: float, total: float) -> float:
    return chance * np.log2(total / chance) if chance > 0 else 0.0


@inlined
def _entropy_left(outcomes: np.ndarray) -> float:
    """H(class | answers)."""
    bits = 0.0
    for outcome in range(len(outcomes)):
        total = 0.0
        for k in range(outcomes.shape[1]):
            total += outcomes[outcome, k]
        for k in range(outcomes.shape[1]):
            bits += _bits(outcomes[outcome, k], total)
    return bits


@inlined
def _information(outcomes: np.ndarray, crowd: Crowd, worker: int) -> float:
    """I(class; the worker's vote | answers)."""
    bits = 0.0
    n_classes = outcomes.shape[1]
    for outcome in range(len(outcomes)):
        total = 0.0
        for k in range(n_classes):
            total += outcomes[outcome, k]
            bits -= outcomes[outcome, k] * crowd.noise[worker, k]
        for given in range(n_classes):
            chance = 0.0
            for k in range(n_classes):
                chance += outcomes[outcome, k] * crowd.confusion[worker, k, given]
            bits += _bits(chance, total)
    return max(bits, 0.0)


@jitable
def _best_worker(
    outcomes: np.ndarray, crowd: Crowd, offers: Offers, item: int, asked: np.ndarray, start: int
) -> tuple[int, float]:
    """Who is worth most on an item, of those from ``start`` on, and how much; or -1."""
    offered = offers.offered[offers.first[item] : offers.last[item]]
    entropy = _entropy_left(outcomes)
    best = -1
    most = -1.0
    tried = 0
    for worker in offered[np.searchsorted(offered, start) :]:
        if entropy * crowd.contraction[worker] <= most or tried == MOST_TRIED:
            break
        if offers.room[worker] > 0 and asked[worker] != item:
            bits = _information(outcomes, crowd, worker)
            tried = tried + 1
            # Among equals, such as new workers, the one with the most room: they share the work.
            if bits > most or (bits == most and offers.room[worker] > offers.room[best]):
                best = worker
                most = bits
    return best, most


@inlined
def _first_with_room(offers: Offers, start: int) -> int:
    while start < len(offers.room) and offers.room[start] <= 0:
        start += 1
    return start


@compiled
def by_information(
    items: np.ndarray,
    probabilities: np.ndarray,
    crowd: Crowd,
    offers: Offers,
    batch: Batch,
    size: int,
    stop: int,
) -> int:
    """Grow a batch from ``size`` towards ``stop`` votes, all on ``items``. Return its new size."""
    asked = np.full(len(offers.room), -1)
    start = _first_with_room(offers, 0)
    if size == stop or start == len(offers.room):
        return size
    most = crowd.contraction[start] * crowd.scale
    heap = [(-_entropy_left(probabilities[i : i + 1]) * most[i], i) for i in items]
    heapq.heapify(heap)
    while heap and size < stop and start < len(offers.room):
        bound, item = heapq.heappop(heap)
        outcomes = probabilities[item : item + 1]
        vote = batch.latest[item]
        while vote >= 0:
            outcomes = _after_vote(outcomes, crowd.confusion[batch.worker[vote]])
            vote = batch.earlier[vote]
        _mark_asked(batch, offers, item, asked)
        worker, bits = _best_worker(outcomes, crowd, offers, item, asked, start)
        if worker < 0:
            continue
        bits = min(bits * crowd.scale[item], -bound)  # sampled outcomes can overshoot
        if not heap or bits >= -heap[0][0]:
            _add(batch, offers, size, item, worker, bits)
            size = size + 1
            start = _first_with_room(offers, start)
        heapq.heappush(heap, (-bits, item))
    return size


@compiled
def in_rounds(items: np.ndarray, scores: np.ndarray, offers: Offers, batch: Batch) -> int:
    """Give each of ``items`` in order one vote, and go round again while the batch has room.

    Workers take turns, from a place that moves with the number of votes cast.
    """
    asked = np.full(len(offers.room), -1)
    size = 0
    waiting = len(items)
    while waiting:
        served = 0
        for item in items[:waiting]:
            if size == len(batch.item):
                return size
            _mark_asked(batch, offers, item, asked)
            offered = offers.offered[offers.first[item] : offers.last[item]]
            for turn in range(len(offered)):
                worker = offered[(len(offers.voters) + size + turn) % len(offered)]
                if offers.room[worker] > 0 and asked[worker] != item:
                    _add(batch, offers, size, item, worker, scores[item])
                    items[served] = item
                    size = size + 1
                    served = served + 1
                    break
        waiting = served
    return size
