"""The weights of a study's votes, and its votes as the kernels take them under those weights.

log p(votes | class k) = Σ_votes weight · (log C[worker, k, label] + exposure[worker, k])
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.tallies import repeats
from crowd_models.kernels.marginal import KernelVotes
from crowd_models.weights.copies import Groups, find_groups
from crowd_models.weights.habits import (
    AnswerCounts,
    Habits,
    answers_of,
    exposure,
    habits_of,
    repeat_overlap,
    selection,
    voice,
)


class Weights(NamedTuple):
    """By worker. `weights.habits` explains the first three."""

    voice: np.ndarray
    exposure: np.ndarray
    repeat_overlap: np.ndarray
    copy_group: np.ndarray
    """The worker's group of copies, or -1."""
    copy_overlap: np.ndarray
    alone: np.ndarray
    """The weight in a fit of a vote that is `unchecked`. It cannot show whether its worker leans
    to a class or was handed more of it, so the default hears it only as far as leaving it out would
    bias the rest: see `habits.selection`."""

    def of_votes(self, codes: Codes) -> np.ndarray:
        """Kish's design effect: m votes that overlap by r count as m / (1 + (m - 1) r)."""
        weights = np.ones(len(codes.worker))
        if not self.repeat_overlap.any() and not self.copy_overlap.any():
            return weights
        n_repeats, item = repeats(codes), codes.item
        weights /= 1 + (n_repeats - 1) * self.repeat_overlap[codes.worker]
        for group in range(self.copy_group.max() + 1):
            theirs = np.flatnonzero(self.copy_group[codes.worker] == group)
            members = np.bincount(item[theirs], 1 / n_repeats[theirs]).round()[item[theirs]]
            weights[theirs] /= 1 + (members - 1) * self.copy_overlap[codes.worker[theirs]]
        return weights

    def in_fit(self, data: Annotations) -> np.ndarray:
        """`of_votes`, as far as each vote may tell about its worker."""
        weights = self.of_votes(data.codes)
        is_alone = unchecked(data)
        if is_alone.any():
            weights *= np.where(is_alone[data.codes.item], self.alone[data.codes.worker], 1)
        return weights

    @property
    def are_plain(self) -> bool:
        return not (self.exposure.any() or self.repeat_overlap.any() or self.copy_overlap.any())

    def with_newcomer(self) -> "Weights":
        """With a last worker, who stands for anybody new."""
        return Weights._make(map(np.concatenate, zip(self, self.plain(1), strict=True)))

    def plain(self, n_workers: int) -> "Weights":
        zeros = np.zeros(n_workers)
        nothing = np.zeros((n_workers, self.exposure.shape[1]))
        return Weights(zeros + 1, nothing, zeros, np.full(n_workers, -1), zeros, zeros)


def unchecked(data: Annotations) -> np.ndarray:
    """The items that have one worker's word, and neither gold nor a classifier's."""
    codes = data.codes
    if data.covariates.by_item or not data.n_votes:
        return np.zeros(len(data.items), bool)
    first, last = codes.offsets[:-1].clip(max=data.n_votes - 1), codes.offsets[1:] - 1
    return (codes.sizes > 0) & (codes.worker[first] == codes.worker[last]) & (codes.gold < 0)


class Survey(NamedTuple):
    """All that is learned of the votes before a fit."""

    answers: AnswerCounts
    habits: Habits
    groups: Groups
    weights: Weights


def survey(data: Annotations, total: Callable[..., Any] | None = None) -> Survey:
    """``data`` can be a sample of the items, if ``total(work)`` sums ``work`` over all of them."""
    total = total or (lambda work: work(data))
    answers = total(answers_of)
    groups, voices = find_groups(data), voice(answers)
    habits = total(partial(habits_of, answers=answers, voices=voices))
    copy_group, copy_overlap = np.full(len(voices), -1), np.zeros(len(voices))
    for number, copies in enumerate(groups.copies):
        copy_group[copies.workers] = number
        copy_overlap[copies.workers] = copies.overlap
    weights = Weights(
        voice=voices,
        exposure=exposure(answers, habits, voices),
        repeat_overlap=repeat_overlap(answers, habits),
        copy_group=copy_group,
        copy_overlap=copy_overlap,
        alone=np.full(len(voices), selection(answers, habits)),
    )
    return Survey(answers, habits, groups, weights)


class Voters(NamedTuple):
    """The kernels have no weights. So a worker's votes of one weight make a *voter*, whose table
    is the worker's raised to that power."""

    votes: KernelVotes
    """With a row for each voter and label."""
    worker: np.ndarray
    weight: np.ndarray
    exposure: np.ndarray
    """By worker and class, and at most 0, as the kernels need."""

    def table(self, by_worker: np.ndarray) -> np.ndarray:
        """From ``[worker, given, true]``."""
        exposed = by_worker * np.exp(self.exposure)[:, None]
        return np.ascontiguousarray(exposed[self.worker] ** self.weight[:, None, None])

    def by_worker(self, counts: np.ndarray) -> np.ndarray:
        """Counts by voter, weighed and summed by worker."""
        n_workers, n_voters = len(self.exposure), len(self.worker)
        if np.array_equal(self.worker, np.arange(n_workers)):
            return counts * self.weight[:, None, None]
        sums = csr_array((self.weight, (self.worker, np.arange(n_voters))), (n_workers, n_voters))
        return (sums @ counts.reshape(n_voters, -1)).reshape(n_workers, *counts.shape[1:])


def voters_of(data: Annotations, weights: Weights, prior_row: np.ndarray) -> Voters:
    codes, of_votes = data.codes, weights.in_fit(data)
    voter, worker, weight = codes.worker, np.arange(len(data.workers)), np.ones(len(data.workers))
    if (of_votes < 1).any():
        levels, level = np.unique(of_votes, return_inverse=True)
        kinds, voter = np.unique(level + len(levels) * voter.astype(np.int64), return_inverse=True)
        worker, weight = kinds // len(levels), levels[kinds % len(levels)]
    rows = (voter * len(data.classes) + codes.label).astype(np.int32)
    votes = codes.offsets.copy(), rows, codes.gold.copy(), prior_row
    exposure = weights.exposure - weights.exposure.max(axis=1, keepdims=True)
    return Voters(votes, worker, weight, exposure)
