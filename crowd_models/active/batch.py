"""The votes to buy next."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from crowd_models._util.arguments import integer
from crowd_models._util.arrays import entropy, information
from crowd_models._util.errors import InputError
from crowd_models._util.wording import rows
from crowd_models.active.stopping import is_done
from crowd_models.calibration.correction import GROUP
from crowd_models.data.annotations import Annotations, as_annotations
from crowd_models.data.frames import as_frame, find_columns
from crowd_models.data.ids import distinct_ids
from crowd_models.data.joining import extend
from crowd_models.data.tallies import first_guess
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.kernels.selection import (
    Batch,
    Crowd,
    Offers,
    by_information,
    empty_batch,
    in_rounds,
)
from crowd_models.summaries.labels import label_probabilities
from crowd_models.summaries.prediction import with_newcomer
from crowd_models.summaries.workers import gives_one_answer, mean_confusion

STRATEGIES = ("information", "entropy")
# Someone who is never asked can never prove better than the prior. So workers without votes get a
# trial of up to ten each, in at most a tenth of the batch. Longer trials cost more than they find.
_TRIAL_SHARE = 0.1
_TRIAL_VOTES = 10


class Candidates(NamedTuple):
    """The fit's items and workers, followed by any new ones. ``pairs`` holds the candidates' ids,
    indexed by item's position × number of workers + worker's position."""

    items: pd.Index
    workers: pd.Index
    pairs: pd.DataFrame | None


def next_votes(
    idata: Any,
    n: int,
    *,
    strategy: str = "information",
    candidates: Any = None,
    max_per_worker: int | None = None,
    threshold: float | None = None,
) -> pd.DataFrame:
    """The ``n`` votes to buy next, the most wanted first: ``item``, ``worker``, ``score`` in bits.

    Nobody is asked about an item twice, or about a gold item. There are fewer than ``n`` rows if no
    more votes are allowed.

    Parameters
    ----------
    idata
        A fit. For "entropy", votes will do too: their shares then stand for the probabilities.
    strategy
        "information" scores a vote by its mutual information with the item's class, given the
        votes chosen before it, and gives new workers a trial in up to a tenth of the batch.
        "entropy" scores an item by the entropy of its label, gives each one vote before any gets
        two, and lets the workers take turns.
    candidates
        A table of the ``item``, ``worker`` pairs that can be had; by default, all. It can name
        items and workers that the fit has not seen.
    max_per_worker
        The most votes for one worker in this batch. Without it, the best workers get nearly all.
    threshold
        Leave out items whose label has at least this probability, as `progress` counts them.
    """
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}.")
    n = integer("n", n, 0)
    limit = n if max_per_worker is None else integer("max_per_worker", max_per_worker, 1)
    if strategy == "entropy" and not isinstance(idata, xr.DataTree):
        data = as_annotations(idata)
        known, prior = first_guess(data), np.full(len(data.classes), 1 / len(data.classes))
    else:
        fit = as_fit(idata)
        data, prior = fit.data, fit.means["prevalence"]
        known = label_probabilities(idata).to_numpy()
    offer = _read_offer(data, candidates)
    n_items, n_workers = len(offer.items), len(offer.workers)
    unvoted = np.tile(prior, (n_items - len(data.items), 1))
    probabilities = np.ascontiguousarray(np.vstack([known, unvoted]))

    wanted = np.ones(n_items, bool) if threshold is None else ~is_done(probabilities, threshold)
    wanted[np.flatnonzero(data.codes.gold >= 0)] = False
    on_offer = n_items * n_workers if offer.pairs is None else len(offer.pairs)
    batch = empty_batch(min(n, on_offer, limit * n_workers), n_items)
    limit, items = min(limit, len(batch.item)), np.flatnonzero(wanted)
    if strategy == "entropy":
        order, bits = np.arange(n_workers), entropy(probabilities)
        items = items[np.argsort(-bits[items], kind="stable")]
        size = in_rounds(items, bits, _offers(data, offer, order, limit), batch)
    else:
        order, crowd = _ranked_crowd(idata, fit, n_workers)
        offers = _offers(data, offer, order, limit)
        size = _with_trials(items, probabilities, crowd, offers, batch)

    item, worker = batch.item[:size], order[batch.worker[:size]]
    if offer.pairs is None:
        chosen = pd.DataFrame({"item": offer.items[item], "worker": offer.workers[worker]})
    else:
        chosen = offer.pairs.loc[item * n_workers + worker].reset_index(drop=True)
    return chosen.assign(score=batch.score[:size])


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


def _read_offer(data: Annotations, candidates: Any) -> Candidates:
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
    offsets = np.pad(data.codes.offsets, (0, n_items - len(data.items)), "edge")
    return Offers(first, last, offered, offsets, rank[data.codes.worker], np.full(n_workers, limit))


def _ranked_crowd(idata: xr.DataTree, fit: Fit, n_workers: int) -> tuple[np.ndarray, Crowd]:
    """The workers from the most informative down, and their confusion in that order."""
    if GROUP in idata.children:
        # A vote is worth what the correction will make of it: little, from a judge who copies.
        matrices = softmax(idata[GROUP].dataset["evidence"].to_numpy().mT, axis=-1)
    else:
        matrices = with_newcomer(fit, mean_confusion(fit)[None])[0]
    matrices = matrices[np.minimum(np.arange(n_workers), len(fit.data.workers))]
    constant, prevalence = np.flatnonzero(gives_one_answer(fit)), fit.means["prevalence"]
    matrices[constant] = (prevalence @ matrices[constant])[:, None]
    order = np.argsort(-information(prevalence, matrices), kind="stable")
    matrices = np.ascontiguousarray(matrices[order])
    # I(class; vote) ≤ (1 - B²) H(class), where B is the Bhattacharyya coefficient of the two least
    # alike rows: the strong data processing inequality, as bounded by Ordentlich and Polyanskiy.
    roots = np.sqrt(matrices)
    contraction = np.maximum(1 - (roots @ roots.mT).min(axis=(1, 2)) ** 2, 0)
    return order, Crowd(
        matrices, entropy(matrices), np.maximum.accumulate(contraction[::-1])[::-1].copy()
    )
