"""Which votes to buy next, and when to stop."""

from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import rel_entr

from crowd_models._util.arguments import TableLike, integer
from crowd_models._util.arrays import entropy, information, mean_shares
from crowd_models._util.errors import InputError, counted, listed, option, rows, warn
from crowd_models.data.frames import as_frame, find_columns
from crowd_models.data.ids import distinct_ids, extend
from crowd_models.data.item_tables import Groups, ItemTables
from crowd_models.kinds.classes import emissions
from crowd_models.kinds.classes.calibration.calibrated import (
    ROUGH,
    Calibrated,
    Predictor,
    predictor_of,
)
from crowd_models.kinds.classes.data import Annotations, Codes, VotesLike, as_annotations
from crowd_models.kinds.classes.joining import with_items, with_items_of
from crowd_models.kinds.classes.kernels.selection import (
    Batch,
    Crowd,
    Offers,
    by_information,
    empty_batch,
    in_rounds,
)
from crowd_models.kinds.classes.posterior import ClassFit, as_fit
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
STRATEGIES = ("information", "entropy")
# Someone who is never asked can never prove better than the prior. So workers without votes get a
# trial of up to ten each, in at most a tenth of the batch. Longer trials cost more than they find.
_TRIAL_SHARE = 0.1
_TRIAL_VOTES = 10
_FEWEST_TO_SHARE = 5


def ranked_workers(
    fit: ClassFit, predictor: Predictor, n_workers: int
) -> tuple[np.ndarray, np.ndarray]:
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


@dataclass(frozen=True, eq=False, repr=False)
class Progress:
    """What `progress` found. It prints as plain sentences.

    Attributes
    ----------
    done, for_expert
        The rows of `labels` that have reached ``threshold``; and the rest, the least sure first.
    expected_accuracy
        The mean probability of all the labels.
    calibration
        How far those probabilities can be believed.
    out_of_reach
        The items that more votes from the fit's workers cannot bring to ``threshold``.
    """

    threshold: float
    expected_accuracy: float
    done: pd.DataFrame
    for_expert: pd.DataFrame
    calibration: str
    out_of_reach: pd.Index = field(default_factory=lambda: pd.Index([]))

    def __repr__(self) -> str:
        n_items, first = len(self.done) + len(self.for_expert), self.for_expert.head(5)
        lines = [
            f"Done: {len(self.done):,} of {counted(n_items, 'item')}, whose label has a "
            f"probability of {self.threshold:g} or more.",
            f"Expected accuracy so far: {self.expected_accuracy:.1%} over all items.",
        ]
        if len(self.out_of_reach):
            lines.append(beyond_reach(len(self.out_of_reach), self.threshold))
        if len(first):
            lines.append(f"Most worth sending to an expert: {listed(first.index)}.")
        return "\n".join([*lines, self.calibration])


def progress(idata: xr.DataTree, *, threshold: float = 0.95) -> Progress:
    """Which items are done, the accuracy to expect so far, and what to send to an expert.

    An expert who settles an item mends 1 - probability mistakes on average, so the least sure items
    are worth most.

    Parameters
    ----------
    idata
        A fit from `aggregate` or `calibrate`. Others are too sure where workers share mistakes.
    threshold
        An item is done when its label has at least this probability.

    Returns
    -------
    Progress

    Examples
    --------
    >>> status = cm.progress(fit, threshold=0.9)
    >>> len(status.done) + len(status.for_expert)
    100
    """
    fit = as_fit(idata)
    probabilities = label_probabilities(fit, True)
    table, done = label_table(probabilities, fit.data), is_done(probabilities.to_numpy(), threshold)
    stuck = out_of_reach(fit, fit.data.workers, probabilities.to_numpy(), threshold)
    rest = table[~done].sort_values("probability", kind="stable")
    accuracy = float(table["probability"].mean())
    calibration = idata.attrs.get("calibration", "") if fit.info.calibrated else _UNCALIBRATED
    return Progress(threshold, accuracy, table[done], rest, calibration, table.index[stuck])


def beyond_reach(n: int, threshold: float) -> str:
    return (
        f"{counted(n, 'item')} cannot reach {threshold:g}, even if up to {MOST_EXTRA_VOTES} of the "
        "best workers who have not voted there all agreed. Ask an expert, or lower the threshold."
    )


def is_done(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
    return probabilities.max(axis=1) >= threshold


class Candidates(NamedTuple):
    """The fit's items and workers, followed by any new ones. ``pairs`` holds the candidates' ids,
    indexed by item's position × number of workers + worker's position."""

    items: pd.Index
    workers: pd.Index
    pairs: pd.DataFrame | None


def next_votes(
    idata: xr.DataTree | VotesLike,
    n: int,
    *,
    strategy: str = "information",
    candidates: TableLike | None = None,
    max_per_worker: int | None = None,
    threshold: float | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
    classifier: Any = None,
) -> pd.DataFrame:
    """The votes to buy next, the most wanted first.

    Nobody is asked about an item twice, or about a gold item.

    Parameters
    ----------
    idata
        A fit. For "entropy", votes will do too: their shares then stand for the probabilities.
    n
        The most votes to choose. There are fewer if no more are allowed.
    strategy
        "information" scores a vote by how much it is expected to tell about the item's class, given
        the votes chosen before it. On a calibrated fit, that is how far it would move the label.
        New workers get a trial in up to a tenth of the batch. "entropy" scores an item by the
        entropy of its label, gives each one vote before any gets two, and lets workers take turns.
    candidates
        A table of the ``item``, ``worker`` pairs that can be had; by default, all. It can name
        items and workers that the fit has not seen.
    max_per_worker
        The most votes for one worker in this batch. Without it, the best workers get nearly all,
        and a warning says so if one gets more than half.
    threshold
        Leave out items whose label has at least this probability. Also leave out, with a warning,
        those that more votes cannot bring that far. `progress` counts both.
    groups, item_prior, features, classifier
        As in `predict`, for items that the fit has not seen. Those that they name can be chosen.

    Returns
    -------
    pandas.DataFrame
        One row per vote: ``item``, ``worker``, and ``score`` in bits.

    Examples
    --------
    >>> pairs = pd.DataFrame({"item": range(100), "worker": 5})
    >>> cm.next_votes(fit, 3, candidates=pairs)["worker"].tolist()
    [5, 5, 5]
    """
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}.")
    n = integer("n", n, 0)
    limit = n if max_per_worker is None else integer("max_per_worker", max_per_worker, 1)
    fit = (
        None
        if strategy == "entropy" and not isinstance(idata, xr.DataTree)
        else as_fit(cast(xr.DataTree, idata))
    )
    frames = ItemTables(groups, item_prior, features).frames()
    if fit is None and frames:
        raise InputError(f"{' and '.join(frames)} can be used only with a fit.")
    data = as_annotations(cast(VotesLike, idata)) if fit is None else fit.data
    offer = _read_offer(with_items_of(data, frames)[0], candidates)
    n_items, n_workers, n_fitted = len(offer.items), len(offer.workers), len(data.items)
    data = with_items(data, offer.items)
    if fit is None:
        probabilities = first_guess(data)
    else:
        data, predictor = as_the_fit_knows(fit, data, frames, classifier), predictor_of(fit)
        probabilities = np.ascontiguousarray(predictor.probabilities(data))

    wanted = np.ones(n_items, bool) if threshold is None else ~is_done(probabilities, threshold)
    wanted[np.flatnonzero(data.codes.gold >= 0)] = False
    if fit and threshold is not None:
        stuck = np.flatnonzero(
            out_of_reach(fit, offer.workers, probabilities[:n_fitted], threshold)
        )
        wanted[stuck] = False
        if len(stuck):
            warn(f"{beyond_reach(len(stuck), threshold)} No votes were chosen for them.")
    on_offer = n_items * n_workers if offer.pairs is None else len(offer.pairs)
    batch = empty_batch(min(n, on_offer, limit * n_workers), n_items)
    limit, items = min(limit, len(batch.item)), np.flatnonzero(wanted)
    if fit is None or strategy == "entropy":
        order, bits = np.arange(n_workers), entropy(probabilities)
        items = items[np.argsort(-bits[items], kind="stable")]
        size = in_rounds(items, bits, _offers(data, offer, order, limit), batch)
    else:
        order, matrices = ranked_workers(fit, predictor, n_workers)
        crowd = _crowd(matrices, responsiveness(predictor, data, order[0]))
        offers = _offers(data, offer, order, limit)
        size = _with_trials(items, probabilities, crowd, offers, batch)

    item, worker = batch.item[:size], order[batch.worker[:size]]
    if offer.pairs is None:
        chosen = pd.DataFrame({"item": offer.items[item], "worker": offer.workers[worker]})
    else:
        chosen = offer.pairs.loc[item * n_workers + worker].reset_index(drop=True)
    if max_per_worker is None and strategy == "information":
        _warn_of_one_worker(chosen["worker"], offer)
    return chosen.assign(score=batch.score[:size])


def _warn_of_one_worker(asked: pd.Series, offer: Candidates) -> None:
    on_offer = len(offer.workers) if offer.pairs is None else offer.pairs["worker"].nunique()
    counts = asked.value_counts()
    if on_offer > 1 and len(asked) >= _FEWEST_TO_SHARE and counts.iloc[0] > len(asked) / 2:
        warn(
            f"Worker {listed(counts.index[:1])} gets {counts.iloc[0]:,} of these {len(asked):,} "
            f"votes. To spread the work, set {option('max_per_worker')}."
        )


def _with_trials(
    items: np.ndarray, probabilities: np.ndarray, crowd: Crowd, offers: Offers, batch: Batch
) -> int:
    """Fill the batch by information, keeping a share for new workers; return its size."""
    choose, n = partial(by_information, items, probabilities, crowd), len(batch.item)
    is_new, size = np.bincount(offers.voters, minlength=len(offers.room)) == 0, 0
    if is_new.any():
        size = choose(offers, batch, size, n - int(n * _TRIAL_SHARE))
        had = np.bincount(batch.worker[:size], minlength=len(is_new))
        owed = (is_new * _TRIAL_VOTES - had).clip(0, offers.room)
        offers.room[:] -= owed
        size = choose(offers._replace(room=owed), batch, size, n)
        offers.room[:] += owed
    size = choose(offers, batch, size, n)
    best_first = np.argsort(-batch.score[:size], kind="stable")
    for column in (batch.item, batch.worker, batch.score):
        column[:size] = column[best_first]
    return size


def _read_offer(data: Annotations, candidates: TableLike | None) -> Candidates:
    if candidates is None:
        return Candidates(data.items, data.workers, None)
    frame = as_frame(candidates)
    try:
        at = find_columns(frame.columns, item=None, worker=None)
    except InputError:
        raise InputError(
            f"candidates needs one column 'item' and one 'worker', and has {list(frame.columns)}."
        ) from None
    pairs = frame.iloc[:, list(at.values())].set_axis(list(at), axis=1)

    def positions(known: pd.Index) -> tuple[np.ndarray, pd.Index]:
        codes, ids = distinct_ids(pairs[known.name], str(known.name))
        if (codes < 0).any():
            raise InputError(f"A candidate has no {known.name} in {rows(pairs.index[codes < 0])}.")
        found, extended = extend(known, ids)
        return found[codes].astype(np.int64), extended

    (item, items), (worker, workers) = positions(data.items), positions(data.workers)
    pairs = pairs.set_axis(item * len(workers) + worker)
    return Candidates(items, workers, pairs[~pairs.index.duplicated()])


def _offers(data: Annotations, offer: Candidates, order: np.ndarray, limit: int) -> Offers:
    """The kernels know each worker by their place in ``order``."""
    n_items, n_workers, rank = len(offer.items), len(offer.workers), np.argsort(order)
    if offer.pairs is None:
        first, last = np.zeros(n_items, np.int64), np.full(n_items, n_workers)
        offered = np.arange(n_workers)
    else:
        item, worker = np.divmod(offer.pairs.index.to_numpy(), n_workers)
        counts = np.bincount(item, minlength=n_items)
        first, last = counts.cumsum() - counts, counts.cumsum()
        offered = np.sort(item * n_workers + rank[worker]) % n_workers
    offsets = data.codes.offsets.copy()
    return Offers(first, last, offered, offsets, rank[data.codes.worker], np.full(n_workers, limit))


def _crowd(matrices: np.ndarray, scale: np.ndarray) -> Crowd:
    # I(class; vote) ≤ (1 - B²) H(class), where B is the Bhattacharyya coefficient of the two least
    # alike rows: the strong data processing inequality, as bounded by Ordentlich and Polyanskiy.
    roots = np.sqrt(matrices)
    contraction = np.maximum(1 - (roots @ roots.mT).min(axis=(1, 2)) ** 2, 0)
    return Crowd(
        matrices, entropy(matrices), np.maximum.accumulate(contraction[::-1])[::-1].copy(), scale
    )
