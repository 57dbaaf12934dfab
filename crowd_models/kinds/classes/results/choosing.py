"""Which votes to buy next, and when to stop."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from crowd_models._util.arrays import entropy, information, mean_shares
from crowd_models._util.errors import InputError, counted, warn
from crowd_models.core.choosing import Offer, Progress, Wanted, read_offer
from crowd_models.kinds.classes import emissions
from crowd_models.kinds.classes.calibration.calibrated import (
    ROUGH,
    Calibrated,
    Predictor,
    predictor_of,
)
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.joining import with_items, with_items_of
from crowd_models.kinds.classes.kernels.selection import (
    Batch,
    Crowd,
    Offers,
    by_information,
    empty_batch,
    in_rounds,
)
from crowd_models.kinds.classes.posterior import ClassFit
from crowd_models.kinds.classes.results.labels import (
    as_the_fit_knows,
    label_probabilities,
    label_table,
)
from crowd_models.kinds.classes.results.workers import gives_one_answer
from crowd_models.kinds.classes.tallies import first_guess

MOST_EXTRA_VOTES = 20
"""An item that this many more votes cannot settle is out of reach."""
_MOST_RANKED = 200
_LIKELY_ANSWERS = 3
_ITEMS_AT_ONCE = 20_000
_UNCALIBRATED = "This fit is not calibrated, so these figures may well be too hopeful."
# Someone who is never asked can never prove better than the prior. So workers without votes get a
# trial of up to ten each, in at most a tenth of the batch.
_TRIAL_SHARE = 0.1
_TRIAL_VOTES = 10
_CHECKABLE = 3  # votes on an item


def ranked_workers(
    fit: ClassFit, predictor: Predictor, n_workers: int
) -> tuple[np.ndarray, np.ndarray]:
    """The workers from the most informative down, and their vote likelihoods in that order. Those
    past the fit's own are newcomers."""
    likelihoods = predictor.vote_likelihoods()
    matrices = likelihoods[np.minimum(np.arange(n_workers), len(fit.data.workers))]
    if isinstance(predictor, Calibrated):  # a point estimate, which hides how little it rests on
        checkable = _checkable(fit.data, n_workers)[:, None, None]
        doubt = CONSTANTS.unproven_votes / (CONSTANTS.unproven_votes + checkable)
        matrices += doubt * (likelihoods[-1] - matrices)
    constant = np.flatnonzero(gives_one_answer(fit))
    matrices[constant] = (predictor.prevalence @ matrices[constant])[:, None]
    order = np.argsort(-information(predictor.prevalence, matrices), kind="stable")
    return order, np.ascontiguousarray(matrices[order])


def _checkable(data: Annotations, n_workers: int) -> np.ndarray:
    """By worker: their votes that meet gold, or two other votes.

    Two votes cannot show who is wrong. A worker who is paired with all the others gets the benefit
    of every dispute, looks better for it, and would be asked again and again.
    """
    can_check = data.is_gold | (data.codes.sizes >= _CHECKABLE)
    return np.bincount(data.codes.worker[can_check[data.codes.item]], minlength=n_workers)


def promise(predictor: Predictor, data: Annotations, probabilities: np.ndarray) -> np.ndarray:
    """By item: how much of a vote's information is likely to mend its label.

    That is less where one class leads by far. It is also less where many votes have left the item
    open, since the next would mostly repeat them, by Kish's design effect. An expert is better.
    """
    if not isinstance(predictor, Calibrated):
        return np.ones(len(data.items))
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    effect = 1 + predictor.correlation * (data.codes.sizes - 1).clip(0)
    return np.sqrt(second / first) / effect**2


def responsiveness(predictor: Predictor, data: Annotations, worker: int) -> np.ndarray:
    """By item: how far a vote by ``worker`` would move its probabilities, as a share of how far
    Bayes' rule would move it. Both are expected Kullback-Leibler divergences.

    The search for a batch uses Bayes' rule, and scales its values by this. It is small on an item
    that is already sure, since the doubt that is left there is not one that votes remove.
    """
    n_items = len(data.items)
    if not isinstance(predictor, Calibrated):
        return np.ones(n_items)
    voter = min(worker, len(predictor.weights.answer_weight) - 1)
    likelihood, now = predictor.vote_likelihoods()[voter], predictor.probabilities(data)
    chances, moves = now @ likelihood, np.zeros((2, n_items))
    # Even where this worker has voted already, the vote is to be a fresh one.
    fresh = predictor.weights._replace(
        repeat_overlap=np.zeros_like(predictor.weights.answer_weight)
    )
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
    fit: ClassFit, workers: pd.Index, probabilities: np.ndarray, threshold: float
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


def _best_workers(
    fit: ClassFit, predictor: Predictor, n_workers: int
) -> tuple[np.ndarray, np.ndarray]:
    """The most informative workers, and each one's answer that most favours each class."""
    if isinstance(predictor, Calibrated) and isinstance(
        predictor.point.matrices, emissions.Factored
    ):
        voter = np.minimum(np.arange(n_workers), len(fit.data.workers))
        bits = emissions.information(predictor.point.matrices, predictor.prevalence)
        order = np.argsort(-bits[voter], kind="stable")[:_MOST_RANKED]
        return order, np.tile(np.arange(len(fit.data.classes)), (len(order), 1))
    order, matrices = (each[:_MOST_RANKED] for each in ranked_workers(fit, predictor, n_workers))
    answers = np.maximum(predictor.prevalence @ matrices, 1e-300)
    return order, (matrices / answers[:, None]).argmax(axis=2)


def progress(fit: ClassFit, threshold: float) -> Progress:
    probabilities = label_probabilities(fit, True)
    table = label_table(probabilities, fit.data)
    stuck = out_of_reach(fit, fit.data.workers, probabilities.to_numpy(), threshold)
    calibration = fit.idata.attrs.get("calibration", "") if fit.info.calibrated else _UNCALIBRATED
    return Progress.of(table, threshold, calibration, table.index[stuck], _beyond_reach)


def _beyond_reach(n: int, threshold: float) -> str:
    return (
        f"{counted(n, 'item')} cannot reach {threshold:g}, even if up to {MOST_EXTRA_VOTES} of the "
        "best workers who have not voted there all agreed. Ask an expert, or lower the threshold."
    )


def next_votes(fit: ClassFit, wanted: Wanted) -> pd.DataFrame:
    frames = wanted.tables.frames()
    offer = read_offer(
        with_items_of(fit.data, frames)[0].items, fit.data.workers, wanted.candidates
    )
    data = as_the_fit_knows(fit, with_items(fit.data, offer.items), frames, wanted.classifier)
    predictor = predictor_of(fit)
    probabilities = np.ascontiguousarray(predictor.probabilities(data))
    is_open = _is_open(data, probabilities, wanted.threshold)
    if wanted.threshold is not None:
        fitted = probabilities[: len(fit.data.items)]
        stuck = np.flatnonzero(out_of_reach(fit, offer.workers, fitted, wanted.threshold))
        is_open[stuck] = False
        if len(stuck):
            warn(f"{_beyond_reach(len(stuck), wanted.threshold)} No votes were chosen for them.")
    if wanted.strategy == "entropy":
        return _by_entropy(data, probabilities, is_open, offer, wanted)

    order, matrices = ranked_workers(fit, predictor, len(offer.workers))
    scale = responsiveness(predictor, data, order[0]) * promise(predictor, data, probabilities)
    crowd = _crowd(matrices, scale)
    batch, offers = _start(data, offer, order, wanted)
    earned = _earned(data, len(order))[order] if fit.info.calibrated else offers.room.copy()
    size = _with_trials(np.flatnonzero(is_open), probabilities, crowd, offers, batch, earned)
    return offer.table(batch.item[:size, None], order[batch.worker[:size]], batch.score[:size])


def next_votes_without_a_fit(data: Annotations, wanted: Wanted) -> pd.DataFrame:
    """The votes' shares stand for the probabilities."""
    if given := wanted.tables.given():
        raise InputError(f"{' and '.join(given)} can be used only with a fit.")
    offer = read_offer(data.items, data.workers, wanted.candidates)
    data = with_items(data, offer.items)
    shares = first_guess(data)
    return _by_entropy(data, shares, _is_open(data, shares, wanted.threshold), offer, wanted)


def _is_open(data: Annotations, probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
    return ~data.is_gold & (probabilities.max(axis=1) < (threshold or np.inf))


def _by_entropy(
    data: Annotations, probabilities: np.ndarray, is_open: np.ndarray, offer: Offer, wanted: Wanted
) -> pd.DataFrame:
    bits = entropy(probabilities)
    items = np.flatnonzero(is_open)
    batch, offers = _start(data, offer, np.arange(len(offer.workers)), wanted)
    size = in_rounds(items[np.argsort(-bits[items], kind="stable")], bits, offers, batch)
    return offer.table(batch.item[:size, None], batch.worker[:size], batch.score[:size])


def _earned(data: Annotations, n_workers: int) -> np.ndarray:
    """By worker: the votes that their record warrants in one batch. Until workers can be told
    apart, they share the work as they have so far."""
    votes = np.bincount(data.codes.worker, minlength=n_workers)
    return 1 + _checkable(data, n_workers) + (CONSTANTS.unproven_growth * votes).astype(int)


def _with_trials(
    items: np.ndarray,
    probabilities: np.ndarray,
    crowd: Crowd,
    offers: Offers,
    batch: Batch,
    earned: np.ndarray,
) -> int:
    """Fill the batch by information, keeping a share for new workers; return its size."""

    def given(size: int) -> np.ndarray:
        return np.bincount(batch.worker[:size], minlength=len(earned))

    def fill(size: int, stop: int, most: np.ndarray) -> int:
        room = (most - given(size)).clip(0, offers.room)
        offers.room[:] -= room
        some = offers._replace(room=room)
        size = by_information(items, probabilities, crowd, some, batch, size, stop)
        offers.room[:] += room
        return size

    def fill_as_earned(size: int, stop: int) -> int:
        """If what all have earned is too little, each gets twice that, and so on."""
        most = earned
        while (size := fill(size, stop, most)) < stop and np.any(
            offers.room * (given(size) >= most)
        ):
            most = 2 * most
        return size

    n = len(batch.item)
    size = 0
    is_new = np.bincount(offers.voters, minlength=len(offers.room)) == 0
    if is_new.any():
        size = fill_as_earned(size, n - int(n * _TRIAL_SHARE))
        size = fill(size, n, is_new * _TRIAL_VOTES)
    size = fill_as_earned(size, n)
    best_first = np.argsort(-batch.score[:size], kind="stable")
    for column in (batch.item, batch.worker, batch.score):
        column[:size] = column[best_first]
    return size


def _start(
    data: Annotations, offer: Offer, order: np.ndarray, wanted: Wanted
) -> tuple[Batch, Offers]:
    """An empty batch, and what can go in it. Kernels know workers by their place in ``order``."""
    n_items = len(offer.items)
    n_workers = len(offer.workers)
    rank = np.argsort(order)
    if offer.given is None:
        first = np.zeros(n_items, np.int64)
        last = np.full(n_items, n_workers)
        offered = np.arange(n_workers)
    else:
        item, worker = offer.positions.T
        counts = np.bincount(item, minlength=n_items)
        last = counts.cumsum()
        first = last - counts
        offered = np.sort(item * n_workers + rank[worker]) % n_workers
    size = min(wanted.n, int(np.sum(last - first)), wanted.limit * n_workers)
    room = np.minimum(wanted.room(offer.workers)[order], size)
    offers = Offers(first, last, offered, data.codes.offsets.copy(), rank[data.codes.worker], room)
    return empty_batch(size, n_items), offers


def _crowd(matrices: np.ndarray, scale: np.ndarray) -> Crowd:
    # I(class; vote) ≤ (1 - B²) H(class), where B is the Bhattacharyya coefficient of the two least
    # alike rows: the strong data processing inequality, as bounded by Ordentlich and Polyanskiy.
    roots = np.sqrt(matrices)
    contraction = np.maximum(1 - (roots @ roots.mT).min(axis=(1, 2)) ** 2, 0)
    return Crowd(
        matrices, entropy(matrices), np.maximum.accumulate(contraction[::-1])[::-1].copy(), scale
    )
