"""Which answers to buy next, and when to stop."""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, cast

import pandas as pd
import xarray as xr

from crowd_models._util.arguments import TableLike, integer
from crowd_models._util.errors import InputError, listed, option, warn
from crowd_models.core.choosing import Progress, Wanted
from crowd_models.core.kind import CanChoose, able_to
from crowd_models.core.layout import read_fit
from crowd_models.core.leaving_out import left_out
from crowd_models.data.frames import as_frame, find_columns
from crowd_models.data.item_tables import Groups, ItemTables, Workers
from crowd_models.kinds.classes.data import Annotations, as_annotations
from crowd_models.kinds.classes.results.choosing import next_votes_without_a_fit

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

STRATEGIES = ("information", "entropy")
_FEWEST_TO_SHARE = 5


def next_votes(
    idata: xr.DataTree | Annotations | TableLike,
    n: int,
    *,
    strategy: str = "information",
    candidates: TableLike | None = None,
    max_per_worker: int | None = None,
    without: Workers | None = None,
    threshold: float | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
    classifier: BaseEstimator | None = None,
) -> pd.DataFrame:
    """The votes to buy next, the most wanted first.

    Nobody is asked the same question twice, or about a gold item. Comparisons on prompts are the
    exception: a pair can come again, for a new prompt.

    Parameters
    ----------
    idata
        A fit. For "entropy", votes for classes will do: their shares stand for probabilities.
    n
        The most votes to choose. There are fewer if no more are allowed.
    strategy
        "information" scores a vote by how much it is expected to tell about the item, given the
        votes chosen before it. For classes, that is scaled to how likely it is to mend a calibrated
        label; a worker's share grows with their votes that could be checked; and new workers get a
        trial in up to a tenth of the batch. "entropy" goes by the doubt about each item alone, and
        lets workers take turns.
    candidates
        A table of the ``item``, ``worker`` pairs that can be had; by default, all. It can name
        items and workers that the fit has not seen. For comparisons it has ``left`` and ``right``
        in place of ``item``, and by default the pairs are of items that are close in rank.
    max_per_worker
        The most votes for one worker in this batch. Without it, the best workers get nearly all,
        and a warning says so if one gets more than half.
    without
        Workers not to ask. Nor are any asked whom `update` has left out.
    threshold
        Leave out items whose label has at least this probability. Also leave out, with a warning,
        those that more votes cannot bring that far. `progress` counts both.
    groups, item_prior, features, classifier
        As in `predict`, for items that the fit has not seen. Those that they name can be chosen.

    Returns
    -------
    pandas.DataFrame
        One row per vote: ``item``, ``worker``, and ``score`` in bits. For comparisons, ``left``
        and ``right`` stand in place of ``item``.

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
    if threshold is not None:
        check_threshold(threshold)
    tables = ItemTables(groups, item_prior, features)
    wanted = partial(Wanted, n, strategy, candidates, limit, threshold, tables, classifier)
    if strategy == "entropy" and not isinstance(idata, xr.DataTree):
        votes = as_annotations(idata)
        return next_votes_without_a_fit(votes, wanted(left_out(None, without, votes.workers)))
    fit = read_fit(cast(xr.DataTree, idata))
    barred = left_out(fit.idata, without, fit.data.workers)
    chosen = able_to("next_votes", CanChoose, idata).next_votes(fit, wanted(barred))
    if max_per_worker is None and strategy == "information":
        on_offer = fit.data.workers if candidates is None else _workers_in(as_frame(candidates))
        _warn_of_one_worker(chosen["worker"], on_offer.nunique())
    return chosen


def _workers_in(candidates: pd.DataFrame) -> pd.Series:
    return candidates.iloc[:, find_columns(candidates.columns, worker=None)["worker"]]


def _warn_of_one_worker(asked: pd.Series, n_on_offer: int) -> None:
    counts = asked.value_counts()
    if n_on_offer > 1 and len(asked) >= _FEWEST_TO_SHARE and counts.iloc[0] > len(asked) / 2:
        warn(
            f"Worker {listed(counts.index[:1])} gets {counts.iloc[0]:,} of these {len(asked):,} "
            f"votes. To spread the work, set {option('max_per_worker')}."
        )


def progress(idata: xr.DataTree, *, threshold: float = 0.95) -> Progress:
    """Which items are done, the accuracy to expect so far, and what to send to an expert.

    An expert who settles an item mends 1 - probability mistakes on average, so the least sure items
    are worth most.

    For ratings, an item's probability is that endless further ratings would move its score by less
    than an eighth of the scale. For comparisons, it is that the item is in the right order beside
    another picked at random. For tags, it is that all of them are decided rightly.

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
    check_threshold(threshold)
    return able_to("progress", CanChoose, idata).progress(read_fit(idata), threshold)


def check_threshold(threshold: float) -> None:
    if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
