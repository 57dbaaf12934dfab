"""What counting shows of each worker: repeats, a constant answer, and the classes that they see.

In all these sums, a worker's votes on one item share one vote's weight.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln

from crowd_models._util.arrays import mean_shares, tied_for_best
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import answers_by_worker, by_row, repeats, tally

_STEADY = 250, 0.5  # the Beta of a constant worker's share of their one answer
_VARIETY = 4  # the concentration of ordinary workers' answer shares around the crowd's
_RARE = 0.1  # of an even share of the answers
_LEAST_ODDS = 30  # the Bayes factor at which a worker begins to count as constant
_LUCK = 2  # times the variance of a random assignment: a mix within it is the usual one
_SELECTIVE = 3, 5  # standard errors
_PRIOR_ITEMS = 2
_PRIOR_PAIRS = 10
_USUAL_KAPPA = 0.4


class AnswerCounts(NamedTuple):
    """Sums that add up over shards of the items, as `Habits` do."""

    counts: np.ndarray
    """By worker and class."""
    n_items: int
    """Those with votes."""


def answers_of(data: Annotations) -> AnswerCounts:
    counts = answers_by_worker(data, 1 / repeats(data.codes))
    return AnswerCounts(counts, int(np.count_nonzero(data.codes.sizes)))


class Habits(NamedTuple):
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


def habits_of(data: Annotations, answers: AnswerCounts, voices: np.ndarray) -> Habits:
    codes, n_workers = data.codes, len(data.workers)
    item, n_repeats = codes.item, repeats(codes)
    once = 1 / n_repeats
    votes = tally(data, once)
    company = np.rint(votes.sum(axis=1))[item]
    per_other = np.where(company > 1, once / np.maximum(company - 1, 1), 0)
    alike = _alike(data, n_repeats)

    # A rule has a say in the majority. Someone who gives one answer to every item has none.
    coverage = answers.counts.sum(axis=1) / answers.n_items
    say = np.round(1 - (1 - voices) * coverage, 1)
    labels = mean_shares(tied_for_best(tally(data, once * say[codes.worker])))
    if "groups" in data.covariates:  # whose own class shares already tell this much
        labels -= _excess_of_group(labels, data.covariates["groups"])
    handed = by_row(codes, codes.worker, n_workers, labels, once * (company > 1))
    return Habits(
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
    by_group = csr_array((np.ones(len(group)), (group, np.arange(len(group))))) @ labels
    return mean_shares(by_group + 1e-9)[group] - labels.mean(axis=0)


def repeat_overlap(answers: AnswerCounts, habits: Habits) -> np.ndarray:
    """By worker: 1 if their votes on one item always agree, and 0 if they agree no more often than
    two different workers' votes do."""
    shares = mean_shares(answers.counts.sum(axis=0) + 1)
    usual = _USUAL_KAPPA + (1 - _USUAL_KAPPA) * shares @ shares
    n_pairs = answers.counts.sum() - habits.alone.sum()
    chance = (habits.matches + _PRIOR_PAIRS * usual) / (n_pairs + _PRIOR_PAIRS)
    expected = habits.repeat_pairs * chance
    overlap = (habits.repeat_matches - expected) / np.maximum(habits.repeat_pairs - expected, 1e-12)
    return overlap.clip(0, 1)


def voice(answers: AnswerCounts) -> np.ndarray:
    """By worker: 1, falling to 0 with the evidence that they have only one answer, as a spammer or
    a keyword rule does."""
    counts, n_classes = answers.counts, answers.counts.shape[1]
    votes, most = counts.sum(axis=1), counts.max(axis=1)
    # What is usual is judged by those who vary, or constant workers would excuse one another.
    varied = counts * ((votes - most) / (votes - most + 1))[:, None]
    # Nobody is faulted for never giving an answer that hardly anybody gives.
    in_use = np.minimum(mean_shares(counts.sum(axis=0) + 1) * n_classes / _RARE, 1)
    of_others = mean_shares(varied.sum(axis=0) - varied + in_use)
    usual = np.where(counts == most[:, None], of_others, 0).max(axis=1)
    a, b = _VARIETY * usual, _VARIETY * (1 - usual)
    ordinary = betaln(a + most, b + votes - most) - betaln(a, b)
    a, b = _STEADY
    constant = betaln(a + most, b + votes - most) - betaln(a, b)
    log_odds = constant - np.log(n_classes) - ordinary
    return np.exp(2 * np.minimum(np.log(_LEAST_ODDS) - log_odds, 0))


def selection(answers: AnswerCounts, habits: Habits) -> float:
    """From 0 to 1: the evidence that a vote decides whether its item gets more.

    If only flagged items are reviewed, a worker's lone answers differ from their others. This is
    Mantel and Haenszel's test of that, with workers as the strata.
    """
    votes, lone = answers.counts.sum(axis=1), habits.alone.sum(axis=1)
    shares = answers.counts / np.maximum(votes[:, None], 1)
    surplus = habits.alone.sum(axis=0) - lone @ shares
    variance = (lone * (votes - lone) / np.maximum(votes - 1, 1)) @ (shares * (1 - shares))
    chi_square = np.max(surplus**2 / (variance + 0.1))
    return float(np.interp(np.sqrt(chi_square), _SELECTIVE, (0, 1)))


def exposure(answers: AnswerCounts, habits: Habits, voices: np.ndarray) -> np.ndarray:
    """By worker and class: what it adds to an item's log-probability that the worker saw it.

    The majority's labels show which classes a worker's items hold, and a mix that luck could
    explain adds nothing. Workers who were handed the same batch say the same thing, so their terms
    are averaged. A constant worker's is not: the choice of items is all that a rule has to say.
    """
    silence = 1 - voices[:, None]
    votes = answers.counts.sum(axis=1, keepdims=True)
    seen = habits.handed + silence * habits.alone
    n_seen = seen.sum(axis=1, keepdims=True)
    usual = mean_shares(habits.labels + 1)
    surplus = seen - n_seen * mean_shares(habits.labels)
    by_luck = _LUCK * n_seen * (1 - usual @ usual)
    real = 1 - by_luck / np.maximum((surplus**2).sum(axis=1, keepdims=True), 1e-12)
    mix = usual + real.clip(0, 1) * surplus / (n_seen + _PRIOR_ITEMS)
    mix = np.maximum(mix, usual * _PRIOR_ITEMS / (n_seen + _PRIOR_ITEMS))
    share_of_item = votes / np.maximum(habits.company[:, None], 1)
    # Items that were handed out for their votes tell no more than those votes do.
    share_of_item *= 1 - selection(answers, habits)
    return (silence + (1 - silence) * share_of_item) * np.log(mix / usual)
