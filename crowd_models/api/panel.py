"""Which workers to keep."""

from collections.abc import Hashable, Mapping
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arguments import integer, positive
from crowd_models._util.errors import InputError, named, refuse
from crowd_models.core.kind import HasOpinions, able_to, kind_of
from crowd_models.core.layout import read_fit
from crowd_models.data.ids import match
from crowd_models.stats.panel import evidence, forward_selection


def choose_workers(
    idata: xr.DataTree, n: int, costs: Mapping[Hashable, float] | pd.Series | None = None
) -> pd.DataFrame:
    """The few workers, such as LLM judges, who together tell most of what all of them do.

    They are chosen one by one, for how well their answers predict the fit's probabilities or
    scores, which follow any gold. So a copy of one who is already chosen adds nothing. A worker
    gets no credit for the items that they did not answer, and reference workers are not chosen.

    Parameters
    ----------
    idata
        A fit of classes or ratings.
    n
        How many to choose. Fewer are returned only if the fit has fewer.
    costs
        The cost of an answer, by worker. Each choice then adds most for its cost.

    Returns
    -------
    pandas.DataFrame
        By worker, in the order chosen: the share of the variance of the fit's results that each
        ``adds``, the share ``explained`` so far, and the ``cost`` per item so far.

    Examples
    --------
    >>> panel = cm.choose_workers(fit, 3)
    >>> panel.columns.tolist(), panel["explained"].is_monotonic_increasing
    (['adds', 'explained', 'cost'], True)
    """
    n = integer("n", n, 1)
    fit = read_fit(idata)
    data = fit.data
    beliefs = able_to("choose_workers", HasOpinions, idata).beliefs(fit)
    units = kind_of(idata).units(data)
    is_candidate = np.bincount(units.worker, minlength=len(data.workers)) > 0
    if data.reference is not None:
        is_candidate &= ~data.is_reference
    prices = np.where(is_candidate, _prices(costs, data.workers, is_candidate), np.nan)

    is_answered = np.bincount(units.unit, minlength=len(beliefs)) > 0
    target = (beliefs - beliefs[is_answered].mean(axis=0)) * is_answered[:, None]
    steps = forward_selection(evidence(units, target), target.ravel(), prices)
    chosen = dict(islice(steps, n))
    table = pd.DataFrame({"adds": list(chosen.values())}, data.workers[list(chosen)])
    return table.assign(explained=table["adds"].cumsum(), cost=prices[list(chosen)].cumsum())


def _prices(
    costs: Mapping[Hashable, float] | pd.Series | None, workers: pd.Index, is_needed: np.ndarray
) -> np.ndarray:
    if costs is None:
        return np.ones(len(workers))
    if not isinstance(costs, Mapping | pd.Series):
        raise InputError(f"costs must map each worker to a number, not {costs!r:.80}.")
    given = pd.Series(costs)
    at = match(given.index, workers)
    lacking = is_needed & ~np.isin(np.arange(len(workers)), at)
    faults = {
        "names {}, who is not in the fit": given.index[at < 0],
        "repeats {}": given.index[pd.Index(at).duplicated() & (at >= 0)],
        "lacks {}": workers[lacking],
    }
    refuse(
        f"costs {text.format(named('worker', ids))}." for text, ids in faults.items() if len(ids)
    )
    prices = np.ones(len(workers))
    prices[at] = positive("costs", given)
    return prices
