"""Honest Worker without matrices, for when there are too many classes to give each worker one.

A vote adds its worker's log-odds to the class that it names, and nothing to the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import entropy, never_certain
from crowd_models._util.progress import report_progress
from crowd_models.calibration.components import cautious_guess, log_priors
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import tally, votes_by_worker
from crowd_models.models.class_prior import ClassPrior
from crowd_models.models.item_priors import NO_TERMS, Terms

_MANY_CLASSES = 50
# Workers × classes². With many classes nearly all of these cells would be empty anyway.
_MOST_CELLS, _MOST_CELLS_OF_MANY = 30_000_000, 2_000_000
_ITERATIONS = 50
_SETTLED = 1e-4  # the most that any accuracy moves
_PRIOR_VOTES = 4  # by which a worker's accuracy is drawn to the crowd's


def needs_one_coin(n_workers: int, n_classes: int) -> bool:
    most = _MOST_CELLS_OF_MANY if n_classes > _MANY_CLASSES else _MOST_CELLS
    return n_workers * n_classes**2 > most


class OneCoin(NamedTuple):
    """A point estimate, with the methods of a `Component`."""

    prevalence: np.ndarray
    accuracy: np.ndarray
    terms: Terms = NO_TERMS

    @property
    def log_odds(self) -> np.ndarray:
        """What one vote adds to its class, by worker."""
        return np.log(self.accuracy / self._slip)

    @property
    def consistency(self) -> np.ndarray:
        return self.accuracy**2 + (1 - self.accuracy) * self._slip

    @property
    def _slip(self) -> np.ndarray:
        return (1 - self.accuracy) / (len(self.prevalence) - 1)

    def classes(self, data: Annotations) -> np.ndarray:
        scores = tally(data, self.log_odds[data.codes.worker])
        scores += log_priors(self.prevalence, self.terms, data)
        return never_certain(softmax(scores, axis=1), data.codes.gold)

    def given(self, true: int) -> np.ndarray:
        is_true = np.arange(len(self.prevalence)) == true
        return np.where(is_true, self.accuracy[:, None], self._slip[:, None])

    def information(self) -> np.ndarray:
        """Bits per vote, by worker."""
        answers = np.outer(self.accuracy - self._slip, self.prevalence) + self._slip[:, None]
        return np.maximum(entropy(answers) - entropy(self.given(0)), 0)


def fit_one_coin(class_prior: ClassPrior, heard: Annotations, data: Annotations) -> OneCoin:
    """By EM on the ``heard`` votes, with each worker then judged on all of their own."""

    def step(votes: Annotations, classes: np.ndarray, before: Terms | None) -> OneCoin:
        codes, n_workers = votes.codes, len(votes.workers)
        hits = np.bincount(codes.worker, classes[codes.item, codes.label], n_workers)
        crowd = (hits.sum() + 1) / (votes.n_votes + 2)
        accuracy = (hits + _PRIOR_VOTES * crowd) / (votes_by_worker(votes) + _PRIOR_VOTES)
        terms = class_prior.m_step(class_prior.sizes(classes), before).terms
        return OneCoin(terms["prevalence"], accuracy, terms)

    fitted = step(heard, cautious_guess(heard), None)
    for iteration in range(_ITERATIONS):
        report_progress("Fitting by EM", iteration / _ITERATIONS)
        before, fitted = fitted, step(heard, classes := fitted.classes(heard), fitted.terms)
        if np.abs(fitted.accuracy - before.accuracy).max() < _SETTLED:
            break
    return step(data, classes, fitted.terms)
