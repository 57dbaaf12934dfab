"""What more votes would do to an item's probabilities, by the fit's own predictor."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from crowd_models._util.arrays import information, mean_shares
from crowd_models.calibration.calibrated import Calibrated
from crowd_models.calibration.predictor import ROUGH, Predictor, predictor_of
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.fit.fit import Fit
from crowd_models.models import matrices as forms
from crowd_models.summaries.workers import gives_one_answer

MOST_EXTRA_VOTES = 20
"""An item that this many more votes cannot settle is out of reach."""
_MOST_RANKED = 200
_LIKELY_ANSWERS = 3
_ITEMS_AT_ONCE = 20_000


def ranked_workers(fit: Fit, predictor: Predictor, n_workers: int) -> tuple[np.ndarray, np.ndarray]:
    """The workers from the most informative down, and their vote likelihoods in that order. Those
    past the fit's own are newcomers."""
    voter = np.minimum(np.arange(n_workers), len(fit.data.workers))
    matrices, constant = predictor.vote_likelihoods()[voter], np.flatnonzero(gives_one_answer(fit))
    matrices[constant] = (predictor.prevalence @ matrices[constant])[:, None]
    order = np.argsort(-information(predictor.prevalence, matrices), kind="stable")
    return order, np.ascontiguousarray(matrices[order])


def responsiveness(predictor: Predictor, data: Annotations, worker: int) -> np.ndarray:
    """By item: how far a vote by ``worker`` would move its probabilities, as a share of how far
    Bayes' rule would move it. Both are expected Kullback-Leibler divergences.

    The search for a batch uses Bayes' rule, and scales its values by this. It is small on an item
    that is already sure, since the doubt that is left there is not one that votes remove.
    """
    n_items = len(data.items)
    if not isinstance(predictor, Calibrated):
        return np.ones(n_items)
    voter = min(worker, len(predictor.weights.voice) - 1)
    likelihood, now = predictor.vote_likelihoods()[voter], predictor.probabilities(data)
    chances, moves = now @ likelihood, np.zeros((2, n_items))
    # Even where this worker has voted already, the vote is to be a fresh one.
    fresh = predictor.weights._replace(repeat_overlap=np.zeros_like(predictor.weights.voice))
    predictor = replace(predictor, weights=fresh)
    before = predictor.probabilities(data)
    for answer in np.argsort(-chances, axis=1)[:, :_LIKELY_ANSWERS].T:
        after = predictor.probabilities(_with_votes(data, np.arange(n_items), voter, answer))
        by_bayes = mean_shares(now * likelihood.T[answer] + 1e-300)
        chance = chances[np.arange(n_items), answer]
        moves += chance * np.sum([rel_entr(after, before), rel_entr(by_bayes, now)], axis=2)
    is_known = (data.codes.sizes > 0) & (data.codes.gold < 0) & (moves[1] > 1e-12)
    return np.divide(moves[0], moves[1], where=is_known, out=np.ones(n_items))


def _with_votes(
    data: Annotations, item: np.ndarray, worker: np.ndarray | int, label: np.ndarray
) -> Annotations:
    """``item`` is sorted. The new votes are cast in the latest period."""
    codes, ends = data.codes, data.codes.offsets[1:][item]
    more = Codes(
        codes.offsets + item.searchsorted(np.arange(len(data.items) + 1)),
        np.insert(codes.worker, ends, worker),
        np.insert(codes.label, ends, label),
        codes.gold,
    )
    periods = data.periods and data.periods._replace(
        codes=np.insert(data.periods.codes, ends, len(data.periods.values) - 1)
    )
    return replace(data, codes=more, periods=periods)


def out_of_reach(
    fit: Fit, workers: pd.Index, probabilities: np.ndarray, threshold: float
) -> np.ndarray:
    """The fit's items that would stay below ``threshold`` even if the best of the ``workers`` who
    have not voted on them all pointed to one of their two likeliest classes."""
    predictor = predictor_of(fit, most_draws=ROUGH)
    order, best_answer = _best_workers(fit, predictor, len(workers))
    rank = np.full(len(workers), len(order))
    rank[order] = np.arange(len(order))

    def reached(items: np.ndarray, target: np.ndarray) -> np.ndarray:
        some = fit.data.select(items=items)
        codes, free = some.codes, np.ones((len(items), len(order) + 1), bool)
        free[codes.item, rank[codes.worker]] = free[:, -1] = False
        item, asked = np.nonzero(free & (free.cumsum(axis=1) <= MOST_EXTRA_VOTES))
        more = _with_votes(some, item, order[asked], best_answer[asked, target[item]])
        return predictor.probabilities(replace(more, workers=workers)).max(axis=1) >= threshold

    stuck = probabilities.max(axis=1) < threshold
    for place in (-1, -2):
        open_items = np.flatnonzero(stuck)
        for first in range(0, len(open_items), _ITEMS_AT_ONCE):
            items = open_items[first : first + _ITEMS_AT_ONCE]
            stuck[items] = ~reached(items, np.argsort(probabilities[items], axis=1)[:, place])
    return stuck


def _best_workers(fit: Fit, predictor: Predictor, n_workers: int) -> tuple[np.ndarray, np.ndarray]:
    """The most informative workers, and each one's answer that most favours each class."""
    if isinstance(predictor, Calibrated) and isinstance(predictor.point.matrices, forms.Factored):
        voter = np.minimum(np.arange(n_workers), len(fit.data.workers))
        bits = forms.information(predictor.point.matrices, predictor.prevalence)
        order = np.argsort(-bits[voter], kind="stable")[:_MOST_RANKED]
        return order, np.tile(np.arange(len(fit.data.classes)), (len(order), 1))
    order, matrices = (each[:_MOST_RANKED] for each in ranked_workers(fit, predictor, n_workers))
    answers = np.maximum(predictor.prevalence @ matrices, 1e-300)
    return order, (matrices / answers[:, None]).argmax(axis=2)
