"""The calibration step: from the model's probabilities for the candidates to believable ones.

A model of classes cannot know that a worker marked a rival candidate, or gave up halfway through
an item. A weighted count of the votes can, and the two are added as log-odds:

    for       Σ -log(1 - precision), over the workers who gave the candidate this label
    against   the same over those who gave it another label or marked a rival,
              + ½ Σ -log(1 - recall), over those who marked nothing there
    logit p = a log(for / against) + b logit(the model's probability) + c

Gold then moves a, b and c, and adds a term for each label and for each worker's marks and silence.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from crowd_models.kinds._marks.ballot import SILENT, UNKNOWN, Ballot
from crowd_models.stats.regression import bernoulli, posterior_mode

COEFFICIENTS = np.array([0.56, 0.31, 0.05])
"""a, b and c. `benchmarks.marks` fits them, and scores them with each study left out."""
_SILENCE = 0.5
_PRIOR_FOR = 0.1
_PRIOR_AGAINST = 0.3
_SUREST = 0.9  # past this, the model only counts more of the same votes
_MOST_RECALL = 0.97
# How many marks a prior rate is worth.
_WORKER_PRIOR = 2
_LABEL_PRIOR = 5
_ANSWER_PRIOR = 2
# Standard deviations of what gold can change.
_COEFFICIENT_SD = (0.25, 0.25, 0.5)
_LABEL_SD = 0.4
_WORKER_SD = 0.3


class Weighed(NamedTuple):
    """The proposals: each label that somebody gave to a candidate."""

    candidate: np.ndarray
    label: np.ndarray
    terms: np.ndarray
    """By proposal, what `COEFFICIENTS` multiply."""


def weigh(ballot: Ballot, modelled: np.ndarray, weights: np.ndarray) -> Weighed:
    """``modelled`` is the model's probability by candidate and label. ``weights`` are by vote."""
    candidate, label = np.nonzero(ballot.counts())
    is_mark = ballot.choice >= 0
    given = ballot.choice.clip(0)
    said = weights * -np.log1p(-_precision(ballot, modelled))
    unsaid = weights * _SILENCE * -np.log1p(-_recall(ballot, modelled))

    support = np.zeros(modelled.shape)
    np.add.at(support, (ballot.candidate, given), said * is_mark)
    support = support[candidate, label]
    total = np.bincount(ballot.candidate, np.where(ballot.choice == SILENT, unsaid, said))
    against = total[candidate] - support
    count = np.log((support + _PRIOR_FOR) / (against + _PRIOR_AGAINST))
    model = logit(modelled[candidate, label].clip(1 - _SUREST, _SUREST))
    return Weighed(candidate, label, np.column_stack([count, model, np.ones(len(model))]))


def _rate(
    group: np.ndarray, hits: np.ndarray, trials: np.ndarray, prior: np.ndarray | float, worth: float
) -> np.ndarray:
    """For each vote, the smoothed rate in its group."""
    n_hits = np.bincount(group, hits * trials)[group]
    return (n_hits + worth * prior) / (np.bincount(group, trials)[group] + worth)


def _precision(ballot: Ballot, modelled: np.ndarray) -> np.ndarray:
    """By vote: how often its worker is right when they give this label, or any."""
    is_mark = ballot.choice >= 0
    given = ballot.choice.clip(0)
    right = modelled[ballot.candidate, given]
    overall = _rate(ballot.worker, right, is_mark, 0.5, _WORKER_PRIOR)
    by_label = ballot.worker.astype(np.int64) * len(ballot.labels) + given
    return np.where(is_mark, _rate(by_label, right, is_mark, overall, _LABEL_PRIOR), overall)


def _recall(ballot: Ballot, modelled: np.ndarray) -> np.ndarray:
    """By vote: how often its worker notices such a mark, given how they did on the rest of it."""
    noticed = ballot.choice != SILENT
    real = modelled.sum(axis=1)[ballot.candidate]
    overall = _rate(ballot.worker, noticed, real, 0.5, _WORKER_PRIOR)
    likeliest = modelled.argmax(axis=1)[ballot.candidate]
    by_label = ballot.worker.astype(np.int64) * len(ballot.labels) + likeliest
    sureness = modelled[ballot.candidate, likeliest]
    usual = _rate(by_label, noticed, sureness, overall, _LABEL_PRIOR)

    def in_rest_of_answer(values: np.ndarray) -> np.ndarray:
        return np.bincount(ballot.answer, values)[ballot.answer] - values + _ANSWER_PRIOR

    attention = in_rest_of_answer(real * noticed) / in_rest_of_answer(real * usual)
    return np.minimum(usual * attention, _MOST_RECALL)


def calibrated(
    ballot: Ballot, weighed: Weighed, teaches: np.ndarray, coefficients: np.ndarray = COEFFICIENTS
) -> np.ndarray:
    """By candidate and label, as if no candidate's own gold were known.

    ``teaches`` marks the items whose gold may correct the rest.
    """
    log_odds = weighed.terms @ coefficients
    is_gold = (teaches[ballot.item] & (ballot.known != UNKNOWN))[weighed.candidate]
    if is_gold.any():
        design = _gold_design(ballot, weighed)
        is_right = ballot.known[weighed.candidate] == weighed.label
        likelihood = bernoulli(is_right[is_gold], log_odds[is_gold])
        log_odds = log_odds + design @ posterior_mode(design[is_gold], likelihood)
    chance = np.zeros((ballot.n_candidates, len(ballot.labels)))
    chance[weighed.candidate, weighed.label] = expit(log_odds)
    return chance / np.maximum(chance.sum(axis=1, keepdims=True), 1)


def _gold_design(ballot: Ballot, weighed: Weighed) -> sparse.csr_array:
    n_labels = len(ballot.labels)

    def by_worker(row: np.ndarray, n_rows: int, counts: np.ndarray) -> sparse.csr_array:
        entries = np.ones(counts.sum()), (row[counts], ballot.worker[counts])
        return sparse.csr_array(entries, (n_rows, len(ballot.workers)))

    cell = ballot.candidate * n_labels + ballot.choice
    marks = by_worker(cell, ballot.n_candidates * n_labels, ballot.choice >= 0)
    silence = by_worker(ballot.candidate, ballot.n_candidates, ballot.choice == SILENT)
    parts = [
        weighed.terms * _COEFFICIENT_SD,
        _LABEL_SD * sparse.eye_array(n_labels, format="csr")[weighed.label],
        _WORKER_SD * marks[weighed.candidate * n_labels + weighed.label],
        _WORKER_SD * silence[weighed.candidate],
    ]
    return sparse.hstack(parts, format="csr")
