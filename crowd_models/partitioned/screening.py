"""`calibration.screening` for shards: each worker is judged on sums over all their votes, and
copies are looked for in the sample."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from crowd_models._util.arrays import mean_shares
from crowd_models.calibration.components import Component
from crowd_models.calibration.copies import Copies, find_copies
from crowd_models.calibration.screening import _BY_CHANCE, _FEWEST_VOTES, Screening, _any_one
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import answers_by_worker, runs, tally


class Habits(NamedTuple):
    """Sums by worker."""

    answers: np.ndarray
    pairs: np.ndarray
    """Ordered pairs of the worker's votes on one item."""
    agreed: np.ndarray
    """Those pairs with the same label."""

    def one_sided(self) -> np.ndarray:
        votes, single = self.answers.sum(axis=1), np.count_nonzero(self.answers, axis=1) == 1
        others = self.answers.sum(axis=0)[self.answers.argmax(axis=1)] - votes
        certain = single & (((others + 1) / (votes.sum() - votes + 1)) ** votes < _BY_CHANCE)
        certain &= votes >= _FEWEST_VOTES
        return single if self.are_mostly(certain) else certain

    def are_mostly(self, workers: np.ndarray) -> bool:
        """Whether these workers cast most of the votes."""
        return bool(self.answers[workers].sum() > self.answers.sum() / 2)

    def repeat_overlap(self, model: Component) -> np.ndarray:
        expected = self.pairs * model.consistency
        return np.clip((self.agreed - expected) / np.maximum(self.pairs - expected, 1e-12), 0, 1)


def habits(data: Annotations) -> Habits:
    (starts, lengths), n = runs(data.codes), len(data.workers)
    # Votes are sorted, so a worker's equal labels on an item are adjacent.
    is_first = np.diff(data.codes.label, prepend=-1) != 0
    is_first[starts] = True
    firsts = np.flatnonzero(is_first)
    alike = np.diff(firsts, append=data.n_votes)
    pairs = np.bincount(data.codes.worker[starts], lengths * (lengths - 1.0), n)
    agreed = np.bincount(data.codes.worker[firsts], alike * (alike - 1.0), n)
    return Habits(answers_by_worker(data), pairs, agreed)


def screen_sample(sample: Annotations, one_sided: np.ndarray) -> Screening:
    copies, twins = find_copies(sample.select(votes=screen(sample, one_sided, []).heard))
    return screen(sample, one_sided, copies)._replace(twins=twins)


def screen(data: Annotations, one_sided: np.ndarray, copies: list[Copies]) -> Screening:
    """`screen_votes`, where it is already known who is one-sided and who copies."""
    worker, weights = data.codes.worker, 1.0 - one_sided
    starts, lengths = runs(data.codes)
    heard = np.zeros(data.n_votes, bool)
    heard[starts + _any_one(lengths)] = True
    heard &= ~one_sided[worker]
    for members, overlap, _ in copies:
        if len(theirs := np.flatnonzero(heard & np.isin(worker, members))):
            items = data.codes.item[theirs]
            _, starts, lengths = np.unique(items, return_index=True, return_counts=True)
            heard[theirs] = False
            heard[theirs[starts + _any_one(lengths)]] = True
            weights[members] = 1 / (1 + (np.average(lengths, weights=lengths) - 1) * overlap)
    return Screening(heard, one_sided, copies, np.empty(0, int), weights)


def chosen_items(one_sided: np.ndarray, data: Annotations, known: np.ndarray) -> np.ndarray:
    """Sums of ``known``, and of the vote shares, over each one-sided worker's items and then over
    all items."""
    shares = mean_shares(tally(data) + 0.25 / len(data.classes))
    votes = np.ones(data.n_votes), data.codes.worker, data.codes.offsets
    voted = csr_array(votes, (len(data.items), len(data.workers))).T.tocsr()[one_sided]
    return np.array(
        [np.vstack([voted @ each, (data.codes.sizes > 0) @ each]) for each in (known, shares)]
    )


def one_sided_evidence(chosen: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As in `calibration.screening`, from `chosen_items` and those workers' answers."""
    among = mean_shares(chosen[0] + 4 * mean_shares(chosen[1]))
    lift, rows, answer = np.log(among[:-1] / among[-1]), np.arange(len(answers)), answers.argmax(1)
    evidence = np.zeros((*answers.shape, answers.shape[1]))
    evidence[rows, answer] = np.minimum(lift - lift[rows, answer, None], 0)
    return evidence, among[-1]
