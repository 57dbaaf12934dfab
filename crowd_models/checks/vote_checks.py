"""Each vote, checked against gold or against the class that the item's other votes point to.

The final labels would not do: a worker whom the model happens to trust less loses every dispute,
and then looks bad.
"""

import math
from typing import NamedTuple

import numpy as np

from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item
from crowd_models.fit.posterior import Point, log_priors
from crowd_models.models.item_priors import TRUSTS
from crowd_models.weights.weights import Weights

_CLEAR = 0.7  # how sure the other votes must be, to check a vote against
_BLOCK = 2**20  # votes × classes at a time


class Checks(NamedTuple):
    """The votes that could be checked: each one's worker, likely true class, and answer."""

    worker: np.ndarray
    true: np.ndarray
    given: np.ndarray
    shape: tuple[int, int]
    checked: np.ndarray
    """A mask over all the votes."""
    sure: np.ndarray
    """The probability that ``true`` is right."""

    def by_worker(self, classes: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """By worker, and by ``true`` or ``given``."""
        cells = self.worker.astype(np.int64) * self.shape[1] + classes
        counts = np.bincount(
            cells if among is None else cells[among], minlength=math.prod(self.shape)
        )
        return counts.reshape(self.shape)

    def crowd(self) -> np.ndarray:
        """Everybody's, by true class and answer."""
        n = self.shape[1]
        return np.bincount(self.true * n + self.given, minlength=n * n).reshape(n, n)


def check_votes(data: Annotations, point: Point, weights: Weights | None) -> Checks:
    (_, worker, label, gold), item, n_classes = data.codes, data.codes.item, len(data.classes)
    logits = point.evidence(data) + log_priors(point.terms, data)
    if weights is not None:
        # In a batch of one class, two stray votes must not pass for an item of another.
        of_votes = weights.of_votes(data.codes) * weights.voice[worker]
        logits += by_item(data.codes, worker, weights.exposure, of_votes)
    logits -= logits.max(axis=1, keepdims=True)
    # Without a second vote or a classifier, there is only the commonest class to check against.
    alone = (data.codes.sizes == 1) & (not point.terms.keys() & {*TRUSTS, "coefficients"})

    def against(votes: slice) -> tuple[np.ndarray, np.ndarray]:
        items = item[votes]
        odds = np.exp(logits[items] - point.matrices.log_columns(worker[votes], label[votes]))
        best = odds.argmax(axis=1)
        sure = odds[np.arange(len(best)), best] / (odds @ np.ones(n_classes)) * ~alone[items]
        return np.where(gold[items] >= 0, gold[items], best), np.where(gold[items] >= 0, 1, sure)

    step = max(_BLOCK // n_classes, 1)
    parts = (against(slice(v, v + step)) for v in range(0, data.n_votes, step))
    true, sure = map(np.concatenate, zip(*parts, strict=True))
    checked, shape = sure >= _CLEAR, (len(data.workers), n_classes)
    return Checks(worker[checked], true[checked], label[checked], shape, checked, sure[checked])
