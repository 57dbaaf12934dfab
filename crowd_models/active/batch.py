"""The votes to buy next."""

from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arguments import integer
from crowd_models._util.arrays import entropy
from crowd_models._util.errors import InputError, warn
from crowd_models._util.types import TableLike
from crowd_models._util.wording import listed, option, rows
from crowd_models.active.stopping import beyond_reach, is_done
from crowd_models.active.value import out_of_reach, ranked_workers, responsiveness
from crowd_models.calibration.predictor import predictor_of
from crowd_models.data.annotations import Annotations, VotesLike, as_annotations
from crowd_models.data.frames import as_frame, find_columns
from crowd_models.data.ids import distinct_ids
from crowd_models.data.item_tables import Groups, ItemTables, with_items, with_items_of
from crowd_models.data.joining import extend
from crowd_models.data.tallies import first_guess
from crowd_models.fit.fit import as_fit
from crowd_models.kernels.selection import (
    Batch,
    Crowd,
    Offers,
    by_information,
    empty_batch,
    in_rounds,
)
from crowd_models.summaries.new_items import as_the_fit_knows

STRATEGIES = ("information", "entropy")
# Someone who is never asked can never prove better than the prior. So workers without votes get a
# trial of up to ten each, in at most a tenth of the batch. Longer trials cost more than they find.
_TRIAL_SHARE = 0.1
_TRIAL_VOTES = 10
_FEWEST_TO_SHARE = 5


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
