"""Each vote, checked against gold or against the class that the item's other votes point to.

The final labels would not do: a worker whom the model happens to trust less loses every dispute,
and then looks bad.
"""

import math
from typing import NamedTuple

import numpy as np

from crowd_models.calibration.components import log_priors
from crowd_models.calibration.one_coin import OneCoin, needs_one_coin
from crowd_models.calibration.posterior import mean_confusion
from crowd_models.data.tallies import by_item, tally, worker_rows
from crowd_models.fit.fit import Fit
from crowd_models.models.emissions import as_table
from crowd_models.models.item_priors import TERM_DIMS, TRUSTS

_CLEAR = 0.7  # how sure the other votes must be, to check a vote against
_MOST_DRAWS = 50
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


def check_votes(fit: Fit) -> Checks:
    data, n_classes = fit.data, len(fit.data.classes)
    (_, worker, label, gold), item = data.codes, data.codes.item
    if fit.info.model == "honest_worker" and needs_one_coin(len(data.workers), n_classes):
        log_odds = OneCoin(fit.means["prevalence"], fit.means["capacity"]).log_odds[worker]
        logits = tally(data, log_odds)

        def own(votes: slice) -> np.ndarray:
            return log_odds[votes, None] * (label[votes, None] == np.arange(n_classes))
    else:
        evidence = np.log(as_table(mean_confusion(fit, fit.thinned(_MOST_DRAWS))[None])[0] + 1e-12)
        logits = by_item(data.codes, rows := worker_rows(data), evidence)

        def own(votes: slice) -> np.ndarray:
            return evidence[rows[votes]]

    terms = {name: fit.means[name] for name in TERM_DIMS if name in fit.means}
    logits += log_priors(fit.means["prevalence"], terms, data)
    logits -= logits.max(axis=1, keepdims=True)
    # Without a second vote or a classifier, there is only the commonest class to check against.
    alone = (data.codes.sizes == 1) & (not terms.keys() & {*TRUSTS, "coefficients"})

    def against(votes: slice) -> tuple[np.ndarray, np.ndarray]:
        items = item[votes]
        odds = np.exp(logits[items] - own(votes))
        best = odds.argmax(axis=1)
        sure = odds[np.arange(len(best)), best] / (odds @ np.ones(n_classes)) * ~alone[items]
        return np.where(gold[items] >= 0, gold[items], best), np.where(gold[items] >= 0, 1, sure)

    step = max(_BLOCK // n_classes, 1)
    parts = (against(slice(v, v + step)) for v in range(0, data.n_votes, step))
    true, sure = map(np.concatenate, zip(*parts, strict=True))
    checked, shape = sure >= _CLEAR, (len(data.workers), n_classes)
    return Checks(worker[checked], true[checked], label[checked], shape, checked, sure[checked])
