"""How much each vote counts, which `survey` reads off the votes before any fit.

    log p(votes | class k) = Σ_votes weight · (log C[worker, k, label] + exposure[worker, k])

In the sums from which the weights come, a worker's votes on one item share one vote's weight.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln

from crowd_models._util.arrays import mean_shares, tied_for_best
from crowd_models.kernels.marginal import KernelVotes
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.copies import Groups, find_groups
from crowd_models.kinds.classes.covariates import indicators
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.tallies import answers_by_worker, by_row, repeats, tally


class Weights(NamedTuple):
    """By worker. The first three are explained by the functions that compute them."""

    answer_weight: np.ndarray
    exposure: np.ndarray
    repeat_overlap: np.ndarray
    copy_group: np.ndarray
    """The worker's group of copies, or -1."""
    copy_overlap: np.ndarray
    alone: np.ndarray
    """The weight in a fit of a vote that is `unchecked`. It cannot show whether its worker leans
    to a class or was handed more of it, so the default uses it only as far as leaving it out would
    bias the rest: see `selection`."""

    def of_votes(self, codes: Codes) -> np.ndarray:
        """Kish's design effect: m votes that overlap by r count as m / (1 + (m - 1) r)."""
        weights = np.ones(len(codes.worker))
        if not self.repeat_overlap.any() and not self.copy_overlap.any():
            return weights
        n_repeats = repeats(codes)
        item = codes.item
        weights /= 1 + (n_repeats - 1) * self.repeat_overlap[codes.worker]
        for group in range(self.copy_group.max() + 1):
            theirs = np.flatnonzero(self.copy_group[codes.worker] == group)
            members = np.bincount(item[theirs], 1 / n_repeats[theirs]).round()[item[theirs]]
            weights[theirs] /= 1 + (members - 1) * self.copy_overlap[codes.worker[theirs]]
        return weights

    def of_answers(self, codes: Codes) -> np.ndarray:
        """`of_votes`, as far as each worker's choice of answer says anything."""
        return self.of_votes(codes) * self.answer_weight[codes.worker]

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

    def with_newcomer(self) -> Weights:
        """With a last worker, who stands for anybody new."""
        zero = np.zeros(1)
        newcomer = zero + 1, np.zeros((1, self.exposure.shape[1])), zero, np.array([-1]), zero, zero
        return Weights._make(map(np.concatenate, zip(self, newcomer, strict=True)))


def unchecked(data: Annotations) -> np.ndarray:
    """The items that have one worker's word, and neither gold nor a classifier's."""
    codes = data.codes
    if data.covariates.by_item or not data.n_votes:
        return np.zeros(len(data.items), bool)
    first = codes.offsets[:-1].clip(max=data.n_votes - 1)
    last = codes.offsets[1:] - 1
    return (codes.sizes > 0) & (codes.worker[first] == codes.worker[last]) & (codes.gold < 0)


class Survey(NamedTuple):
    """All that is learned of the votes before a fit."""

    answers: AnswerCounts
    sums: WorkerSums
    groups: Groups
    weights: Weights


def survey(data: Annotations, total: Callable | None = None) -> Survey:
    """``data`` can be a sample of the items, if ``total(work)`` sums ``work`` over all of them."""
    total = total or (lambda work: work(data))
    answers = total(answer_counts)
    groups = find_groups(data)
    answer_weight = answer_weights(answers)
    sums = total(partial(worker_sums, answers=answers, answer_weight=answer_weight))
    copy_group = np.full(len(answer_weight), -1)
    copy_overlap = np.zeros(len(answer_weight))
    for number, copies in enumerate(groups.copies):
        copy_group[copies.workers] = number
        copy_overlap[copies.workers] = copies.overlap
    weights = Weights(
        answer_weight=answer_weight,
        exposure=exposure(answers, sums, answer_weight),
        repeat_overlap=repeat_overlap(answers, sums),
        copy_group=copy_group,
        copy_overlap=copy_overlap,
        alone=np.full(len(answer_weight), selection(answers, sums)),
    )
    return Survey(answers, sums, groups, weights)


class AnswerCounts(NamedTuple):
    """Sums that add up over shards of the items, as `WorkerSums` do."""

    counts: np.ndarray
    """By worker and class."""
    n_items: int
    """Those with votes."""


def answer_counts(data: Annotations) -> AnswerCounts:
    counts = answers_by_worker(data, 1 / repeats(data.codes))
    return AnswerCounts(counts, int(np.count_nonzero(data.codes.sizes)))


def answer_weights(answers: AnswerCounts) -> np.ndarray:
    """By worker: 1, falling to 0 with the evidence that they have only one answer, as a spammer or
    a keyword rule does."""
    counts = answers.counts
    n_classes = answers.counts.shape[1]
    votes = counts.sum(axis=1)
    most = counts.max(axis=1)
    # What is usual is judged by those who vary, or constant workers would excuse one another.
    varied = counts * ((votes - most) / (votes - most + 1))[:, None]
    # Nobody is faulted for never giving an answer that hardly anybody gives.
    in_use = np.minimum(mean_shares(counts.sum(axis=0) + 1) * n_classes / CONSTANTS.rare_answer, 1)
    of_others = mean_shares(varied.sum(axis=0) - varied + in_use)
    usual = np.where(counts == most[:, None], of_others, 0).max(axis=1)
    a = CONSTANTS.variety * usual
    b = CONSTANTS.variety * (1 - usual)
    ordinary = betaln(a + most, b + votes - most) - betaln(a, b)
    a, b = CONSTANTS.constant_beta
    constant = betaln(a + most, b + votes - most) - betaln(a, b)
    log_odds = constant - np.log(n_classes) - ordinary
    return np.exp(2 * np.minimum(np.log(CONSTANTS.constant_odds) - log_odds, 0))


class WorkerSums(NamedTuple):
    """Sums by worker."""

    alone: np.ndarray
    """By class: the answers that were given on items with no other worker."""
    handed: np.ndarray
    """By class: the majority's labels of the worker's other items."""
    company: np.ndarray
    """The number of workers on each of the worker's items."""
    repeat_pairs: np.ndarray
    """Ordered pairs of the worker's votes on one item."""
    repeat_matches: np.ndarray
    """Those pairs with the same label."""
    matches: float
    """For everybody's answers that had company: the share of the others who agreed."""
    labels: np.ndarray
    """The majority's labels of all the items, by class."""


def worker_sums(data: Annotations, answers: AnswerCounts, answer_weight: np.ndarray) -> WorkerSums:
    codes = data.codes
    n_workers = len(data.workers)
    item = codes.item
    n_repeats = repeats(codes)
    once = 1 / n_repeats
    votes = tally(data, once)
    company = np.rint(votes.sum(axis=1))[item]
    per_other = np.where(company > 1, once / np.maximum(company - 1, 1), 0)
    alike = _alike(data, n_repeats)

    # A rule has a say in the majority. Someone who gives one answer to every item has none.
    coverage = answers.counts.sum(axis=1) / answers.n_items
    say = np.round(1 - (1 - answer_weight) * coverage, 1)
    labels = mean_shares(tied_for_best(tally(data, once * say[codes.worker])))
    if "groups" in data.covariates:  # whose own class shares already tell this much
        labels -= _excess_of_group(labels, data.covariates["groups"])
    handed = by_row(codes, codes.worker, n_workers, labels, once * (company > 1))
    return WorkerSums(
        alone=answers_by_worker(data, once * (company == 1)),
        handed=np.maximum(handed, 0),
        company=np.bincount(codes.worker, once * company, n_workers),
        repeat_pairs=np.bincount(codes.worker, n_repeats - 1, n_workers),
        repeat_matches=np.bincount(codes.worker, alike - 1, n_workers),
        matches=float(per_other @ (votes[item, codes.label] - alike * once)),
        labels=np.maximum((codes.sizes > 0) @ labels, 0),
    )


def _alike(data: Annotations, n_repeats: np.ndarray) -> np.ndarray:
    """For each vote, how often its worker gave its label to its item."""
    if n_repeats.max(initial=1) == 1:
        return n_repeats
    shape = len(data.items), len(data.workers), len(data.classes)
    cells = np.ravel_multi_index((data.codes.item, data.codes.worker, data.codes.label), shape)
    _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return counts[cell]


def _excess_of_group(labels: np.ndarray, group: np.ndarray) -> np.ndarray:
    """By item: its group's shares of the labels, less those of all the items."""
    by_group = indicators(group, group.max() + 1) @ labels
    return mean_shares(by_group + 1e-9)[group] - labels.mean(axis=0)


def repeat_overlap(answers: AnswerCounts, sums: WorkerSums) -> np.ndarray:
    """By worker: 1 if their votes on one item always agree, and 0 if they agree no more often than
    two different workers' votes do."""
    shares = mean_shares(answers.counts.sum(axis=0) + 1)
    usual = CONSTANTS.usual_kappa + (1 - CONSTANTS.usual_kappa) * shares @ shares
    n_pairs = answers.counts.sum() - sums.alone.sum()
    chance = (sums.matches + CONSTANTS.agreement_pairs * usual) / (
        n_pairs + CONSTANTS.agreement_pairs
    )
    expected = sums.repeat_pairs * chance
    overlap = (sums.repeat_matches - expected) / np.maximum(sums.repeat_pairs - expected, 1e-12)
    return overlap.clip(0, 1)


def selection(answers: AnswerCounts, sums: WorkerSums) -> float:
    """From 0 to 1: the evidence that a vote decides whether its item gets more.

    If only flagged items are reviewed, a worker's lone answers differ from their others. This is
    Mantel and Haenszel's test of that, with workers as the strata.
    """
    votes = answers.counts.sum(axis=1)
    lone = sums.alone.sum(axis=1)
    shares = answers.counts / np.maximum(votes[:, None], 1)
    surplus = sums.alone.sum(axis=0) - lone @ shares
    variance = (lone * (votes - lone) / np.maximum(votes - 1, 1)) @ (shares * (1 - shares))
    chi_square = np.max(surplus**2 / (variance + CONSTANTS.selection_variance))
    return float(np.interp(np.sqrt(chi_square), CONSTANTS.selective, (0, 1)))


def exposure(answers: AnswerCounts, sums: WorkerSums, answer_weight: np.ndarray) -> np.ndarray:
    """By worker and class: what it adds to an item's log-probability that the worker saw it.

    The majority's labels show which classes a worker's items hold, and a mix that luck could
    explain adds nothing. Workers who were handed the same batch say the same thing, so their terms
    are averaged. A constant worker's is not: the choice of items is all that a rule has to say.
    """
    constancy = 1 - answer_weight[:, None]
    votes = answers.counts.sum(axis=1, keepdims=True)
    seen = sums.handed + constancy * sums.alone
    n_seen = seen.sum(axis=1, keepdims=True)
    usual = mean_shares(sums.labels + 1)
    surplus = seen - n_seen * mean_shares(sums.labels)
    by_luck = CONSTANTS.mix_luck * n_seen * (1 - usual @ usual)
    real = 1 - by_luck / np.maximum((surplus**2).sum(axis=1, keepdims=True), 1e-12)
    mix = usual + real.clip(0, 1) * surplus / (n_seen + CONSTANTS.mix_items)
    mix = np.maximum(mix, usual * CONSTANTS.mix_items / (n_seen + CONSTANTS.mix_items))
    share_of_item = votes / np.maximum(sums.company[:, None], 1)
    # Items that were handed out for their votes tell no more than those votes do.
    share_of_item *= 1 - selection(answers, sums)
    return (constancy + (1 - constancy) * share_of_item) * np.log(mix / usual)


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
        n_workers = len(self.exposure)
        n_voters = len(self.worker)
        if np.array_equal(self.worker, np.arange(n_workers)):
            return counts * self.weight[:, None, None]
        weighing = csr_array(
            (self.weight, (self.worker, np.arange(n_voters))), (n_workers, n_voters)
        )
        return (weighing @ counts.reshape(n_voters, -1)).reshape(n_workers, *counts.shape[1:])


def voters_of(data: Annotations, weights: Weights, prior_row: np.ndarray) -> Voters:
    codes = data.codes
    of_votes = weights.in_fit(data)
    voter = codes.worker
    worker = np.arange(len(data.workers))
    weight = np.ones(len(data.workers))
    if (of_votes < 1).any():
        levels, level = np.unique(of_votes, return_inverse=True)
        kinds, voter = np.unique(level + len(levels) * voter.astype(np.int64), return_inverse=True)
        worker = kinds // len(levels)
        weight = levels[kinds % len(levels)]
    rows = (voter * len(data.classes) + codes.label).astype(np.int32)
    votes = codes.offsets.copy(), rows, codes.gold.copy(), prior_row
    exposure = weights.exposure - weights.exposure.max(axis=1, keepdims=True)
    return Voters(votes, worker, weight, exposure)
