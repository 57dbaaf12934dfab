"""Votes that are not fresh evidence: repeats, copies, and those of workers with only one answer.

A model takes agreement for accuracy, so such votes would mislead it. It is fitted to the others.
"""

from typing import NamedTuple

import numpy as np

from crowd_models.calibration.copies import Copies, find_groups
from crowd_models.calibration.one_sided import find_one_sided
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import answers_by_worker, runs


class Habits(NamedTuple):
    """Sums by worker, which add up over shards of the items."""

    answers: np.ndarray
    pairs: np.ndarray
    """Ordered pairs of the worker's votes on one item."""
    agreed: np.ndarray
    """Those pairs with the same label."""

    def repeat_overlap(self, consistency: np.ndarray) -> np.ndarray:
        """By worker: 1 if their votes on the same item always agree, and 0 if they agree only as
        often as independent votes of that ``consistency`` would."""
        expected = self.pairs * consistency
        return np.clip((self.agreed - expected) / np.maximum(self.pairs - expected, 1e-12), 0, 1)


def habits_of(data: Annotations) -> Habits:
    (starts, lengths), n = runs(data.codes), len(data.workers)
    if len(starts) == data.n_votes:
        return Habits(answers_by_worker(data), np.zeros(n), np.zeros(n))
    run = np.repeat(np.arange(len(starts)), lengths)
    cells, alike = np.unique(run * len(data.classes) + data.codes.label, return_counts=True)
    worker = data.codes.worker[starts]
    pairs = np.bincount(worker, lengths * (lengths - 1.0), n)
    agreed = np.bincount(worker[cells // len(data.classes)], alike * (alike - 1.0), n)
    return Habits(answers_by_worker(data), pairs, agreed)


class Screening(NamedTuple):
    heard: np.ndarray
    """By vote: whether the models are fitted to it."""
    one_sided: np.ndarray
    rules: np.ndarray
    """Both by worker; see `one_sided.find_one_sided`."""
    copies: list[Copies]
    twins: np.ndarray
    camps: list[np.ndarray]
    weights: np.ndarray
    """By worker: 1; less in a group of copies, which then counts about once; 0 if one-sided."""


def screen_votes(data: Annotations, answers: np.ndarray, n_items: int) -> Screening:
    """``answers`` and ``n_items`` are of all the votes, of which ``data`` can be a sample."""
    one_sided, rules = find_one_sided(answers, n_items)
    heard = _one_per_worker(data, one_sided)
    copies, twins, camps = find_groups(data if heard.all() else data.select(votes=heard))
    weights = 1.0 - one_sided
    for members, overlap in copies:
        lengths = _one_per_group(data, heard, members)
        # Kish's design effect, for the number of members whom a member meets on an item.
        weights[members] = 1 / (1 + (np.average(lengths, weights=lengths) - 1) * overlap)
    return Screening(heard, one_sided, rules, copies, twins, camps, weights)


def applied_to(screening: Screening, data: Annotations) -> Screening:
    """The same findings about the workers, for other items."""
    heard = _one_per_worker(data, screening.one_sided)
    for group in screening.copies:
        _one_per_group(data, heard, group.workers)
    return screening._replace(heard=heard)


def _one_per_worker(data: Annotations, one_sided: np.ndarray) -> np.ndarray:
    starts, lengths = runs(data.codes)
    heard = np.zeros(data.n_votes, bool)
    heard[starts + _any_one(lengths)] = True
    return heard & ~one_sided[data.codes.worker]


def _one_per_group(data: Annotations, heard: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Leave one of their votes on each item in ``heard``. Return how many there were."""
    theirs = np.flatnonzero(heard & np.isin(data.codes.worker, members))
    _, starts, lengths = np.unique(data.codes.item[theirs], return_index=True, return_counts=True)
    heard[theirs] = False
    heard[theirs[starts + _any_one(lengths)]] = True
    return lengths


def _any_one(lengths: np.ndarray) -> np.ndarray:
    """A position in each run. Votes are sorted, so the first would favour a label or worker."""
    return np.random.default_rng(0).integers(lengths) if lengths.max(initial=1) > 1 else lengths - 1
