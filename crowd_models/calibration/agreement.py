"""A predictive check: do workers agree more than their true classes explain?"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import mean_shares, never_certain
from crowd_models._util.wording import listed
from crowd_models.calibration.copying import Copies, find_copies, vote_weights
from crowd_models.calibration.held_out import estimate_correlation
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item, count_votes, some_items, vote_shares, worker_rows
from crowd_models.fit.fit import Fit
from crowd_models.summaries.labels import posterior_classes

_MOST_CELLS = 600_000  # votes × classes in the held-out prediction
_MOST_WORK = 100_000_000  # votes × classes × passes, here and in the fit that sees through copies
_FEWEST_VOTES = 3  # with two votes an item, any agreement can be put down to the class


@dataclass(frozen=True, eq=False)
class Agreement:
    """``copies`` are groups of workers; ``correlation`` is what remains among all of them.

    ``classes`` is P(true class) and ``counts`` the votes by worker, true class and given class:
    the fit's own, or, where there are copies, those of a fit that counts each group about once.
    """

    data: Annotations
    copies: list[Copies]
    correlation: float
    classes: np.ndarray
    counts: np.ndarray

    @property
    def correlated(self) -> bool:
        return bool(self.copies or self.correlation)

    @property
    def weights(self) -> np.ndarray:
        return vote_weights(self.copies, len(self.data.workers))

    @property
    def votes(self) -> float:
        """On the average item that has any."""
        return self.data.n_votes / np.count_nonzero(self.data.codes.sizes)

    @property
    def independent_votes(self) -> float:
        """What those are worth: n / (1 + (n - 1) ρ), after each group is counted about once."""
        n = by_item(self.data.codes, self.data.codes.worker, self.weights)
        n = np.maximum(n[n > 0], 1)
        return float(np.mean(n / (1 + (n - 1) * self.correlation)))

    @property
    def notes(self) -> list[str]:
        groups = [
            f"Workers {listed(self.data.workers[workers], 12)} are correlated as if they copied "
            f"one another ({overlap:.0%} of their mistakes are shared), so the fit overrates them."
            for workers, overlap in self.copies
        ]
        if self.correlated:
            return [
                *groups,
                "Workers' mistakes are correlated: they tend to go wrong on the same items. An "
                f"item's {self.votes:.1f} votes are worth about {self.independent_votes:.1f} "
                "independent ones.",
            ]
        if self.votes < _FEWEST_VOTES + 1:
            return [
                f"With {self.votes:.1f} votes an item, only gold labels can show reliably whether "
                "workers share their mistakes. The votes give no sign of it."
            ]
        return [
            "Workers agree no more than the true classes explain, so an item's "
            f"{self.votes:.1f} votes count as {self.votes:.1f} independent ones."
        ]


def check_agreement(fit: Fit) -> Agreement:
    """Look for groups that copy, then for correlation among the rest. Large data are sampled."""
    data, n_classes = fit.data, len(fit.data.classes)
    copies = find_copies(data)
    if copies:
        classes = _discounted_classes(data, vote_weights(copies, len(data.workers)))
    else:
        work = (data.n_votes + len(data.workers) * n_classes) * n_classes
        n_draws = int(np.clip(_MOST_WORK // work, 1, fit.n_draws))
        classes = posterior_classes(fit, fit.thinned(n_draws))
    counts = _counts(data, classes)

    speaks = np.ones(len(data.workers), bool)
    for workers, _ in copies:
        speaks[workers[1:]] = False
    numbered = replace(data, items=np.arange(len(data.items)))
    sample = numbered.select(votes=speaks[data.codes.worker]) if copies else numbered
    sample = sample.select(
        items=some_items(sample, sample.codes.sizes >= _FEWEST_VOTES, _MOST_CELLS // n_classes)
    )
    correlation = estimate_correlation(sample, classes[sample.items], counts, shares(classes))
    return Agreement(data, copies, correlation, classes, counts)


def shares(classes: np.ndarray) -> np.ndarray:
    return mean_shares(classes.sum(axis=0) + 1)


def smoothed(counts: np.ndarray) -> np.ndarray:
    """Confusion matrices from counts, under a weak prior that workers are mostly right."""
    n_classes = counts.shape[-1]
    return mean_shares(counts + np.eye(n_classes) + 1 / n_classes)


def _counts(data: Annotations, classes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(count_votes(data, classes).mT)


def _discounted_classes(data: Annotations, weights: np.ndarray) -> np.ndarray:
    """Dawid and Skene's EM, with each vote's log-likelihood times its worker's weight."""
    n_classes, rows, gold = len(data.classes), worker_rows(data), data.codes.gold
    classes = never_certain(vote_shares(data, weights), gold)
    for _ in range(int(np.clip(_MOST_WORK // (data.n_votes * n_classes), 10, 60))):
        evidence = weights[:, None, None] * np.log(smoothed(_counts(data, classes))).mT
        logits = by_item(data.codes, rows, evidence.reshape(-1, n_classes))
        classes = never_certain(softmax(logits + np.log(shares(classes)), axis=1), gold)
    return classes
