"""Votes that are not fresh evidence: repeats, copies, and those of workers with only one answer.

A model takes agreement for accuracy, so such votes would mislead it. It is fitted to the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from crowd_models._util.arrays import mean_shares
from crowd_models.calibration.copies import Copies, find_copies
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import answers_by_worker, runs, tally

_FEWEST_VOTES = 5
_BY_CHANCE = 0.001  # of giving one answer throughout, below which a worker is one-sided


class Screening(NamedTuple):
    heard: np.ndarray
    """By vote: whether the models are fitted to it."""
    one_sided: np.ndarray
    """By worker: whether they only ever give one answer, as a spammer or a keyword rule does."""
    copies: list[Copies]
    twins: np.ndarray
    weights: np.ndarray
    """By worker: 1; less in a group of copies, which then counts about once; 0 if one-sided."""

    def mostly_one_sided(self, data: Annotations) -> bool:
        return bool(self.one_sided[data.codes.worker].mean() > 0.5)


def screen_votes(data: Annotations) -> Screening:
    one_sided = _one_sided(data)
    weights = 1.0 - one_sided
    worker, item = data.codes.worker, data.codes.item
    starts, lengths = runs(data.codes)
    heard = np.zeros(data.n_votes, bool)
    heard[starts + _any_one(lengths)] = True
    heard &= ~one_sided[worker]

    copies, twins = find_copies(data if heard.all() else data.select(votes=heard))
    for members, overlap, _ in copies:
        theirs = np.flatnonzero(heard & np.isin(worker, members))
        _, starts, lengths = np.unique(item[theirs], return_index=True, return_counts=True)
        heard[theirs] = False
        heard[theirs[starts + _any_one(lengths)]] = True
        # Kish's design effect, for the number of members whom a member meets on an item.
        weights[members] = 1 / (1 + (np.average(lengths, weights=lengths) - 1) * overlap)
    return Screening(heard, one_sided, copies, twins, weights)


def _any_one(lengths: np.ndarray) -> np.ndarray:
    """A position in each run. Votes are sorted, so the first would favour a label or worker."""
    return np.random.default_rng(0).integers(lengths) if lengths.max(initial=1) > 1 else lengths - 1


def _one_sided(data: Annotations) -> np.ndarray:
    answers = answers_by_worker(data)
    votes, single = answers.sum(axis=1), np.count_nonzero(answers, axis=1) == 1
    others = answers.sum(axis=0)[answers.argmax(axis=1)] - votes
    chance = ((others + 1) / (data.n_votes - votes + 1)) ** votes
    certain = single & (chance < _BY_CHANCE) & (votes >= _FEWEST_VOTES)
    # Where rules cast most of the votes, one that seldom fires is a rule too.
    return single if votes[certain].sum() > data.n_votes / 2 else certain


def one_sided_lift(
    data: Annotations, screening: Screening, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each one-sided worker, what their vote takes off the score of each class, beside the one
    that it names; and the class shares that this is relative to.

    Their answer says nothing, but their choice of items can: a rule fires where its class is
    common. ``classes`` holds each item's probabilities from the votes that were heard. The vote
    shares are worth four such items, and decide only where there are no others.
    """
    n_classes = len(data.classes)
    was_heard = np.bincount(data.codes.item[screening.heard], minlength=len(data.items)) > 0
    known, shares = classes * was_heard[:, None], mean_shares(tally(data) + 0.25 / n_classes)

    def among(members: csr_array) -> np.ndarray:
        return mean_shares(members @ known + 4 * mean_shares(members @ shares))

    votes = np.ones(data.n_votes), data.codes.worker, data.codes.offsets
    voted = csr_array(votes, (len(data.items), len(data.workers))).T.tocsr()[screening.one_sided]
    overall = among(csr_array(data.codes.sizes[None] > 0))[0]
    lift, rows = np.log(among(voted) / overall), np.arange(voted.shape[0])
    answer = answers_by_worker(data)[screening.one_sided].argmax(axis=1)
    return np.minimum(lift - lift[rows, answer, None], 0), overall


def repeat_overlap(data: Annotations, consistency: np.ndarray) -> np.ndarray:
    """By worker: 1 if their votes on the same item always agree, and 0 if they agree only as often
    as independent votes of that accuracy would."""
    starts, lengths = runs(data.codes)
    if len(starts) == data.n_votes:
        return np.zeros(len(data.workers))
    run = np.repeat(np.arange(len(starts)), lengths)
    cells, alike = np.unique(run * len(data.classes) + data.codes.label, return_counts=True)
    worker, n = data.codes.worker[starts], len(data.workers)
    pairs = np.bincount(worker, lengths * (lengths - 1.0), n)
    agreed = np.bincount(worker[cells // len(data.classes)], alike * (alike - 1.0), n)
    expected = pairs * consistency
    return np.clip((agreed - expected) / np.maximum(pairs - expected, 1e-12), 0, 1)
