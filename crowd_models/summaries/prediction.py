"""Label probabilities for a new batch of votes, from the workers' record in a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import never_certain
from crowd_models._util.errors import warn
from crowd_models._util.wording import counted
from crowd_models.calibration.correction import corrected
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.joining import join
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.kernels.marginal import add_posterior
from crowd_models.models.emissions import ByVote, Draws, as_table


def predict(idata: xr.DataTree, new_data: Any) -> pd.DataFrame:
    """P(true class) for the items of a new batch, by the fit's classes, without fitting again.

    ``new_data`` is `Annotations` or a table with one row a vote. A worker whom the fit has not seen
    gets the population's prior. An item that it has seen keeps its earlier votes and its gold, with
    a warning, and a vote that is in both counts once. To learn about the workers from the batch,
    use `update`.
    """
    return predict_batch(idata, new_data)[0]


def predict_batch(idata: xr.DataTree, new_data: Any) -> tuple[pd.DataFrame, Annotations]:
    """`predict`, and all the votes on the batch's items."""
    fit = as_fit(idata)
    everything, items, positions, n_earlier = join(fit.data, new_data)
    if n_earlier:  # two tables without ids both number their items from 0
        warn(
            f"Also used {counted(n_earlier, 'vote')} that the fit has on items with the same ids. "
            "If these are other items, give them new ids."
        )
    data = replace(everything.select(items=positions), items=items, account=everything.account)
    values = corrected(idata, data)
    if values is None:
        values = _posterior(fit, data, positions)
    return pd.DataFrame(values, data.items, data.classes, copy=False), data


def with_newcomer(fit: Fit, confusion: np.ndarray) -> np.ndarray:
    """Draws of the workers' matrices, with one more for anybody new: the mean of the model's prior,
    or of the crowd where the model learns its population."""
    newcomer = fit.constants.get("newcomer", confusion.mean(axis=1, keepdims=True))
    return np.append(confusion, np.broadcast_to(newcomer, confusion[:, :1].shape), axis=1)


def _posterior(fit: Fit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """Average over the draws. Each pair of an item's kind and class is a class to the kernel."""
    n_items, n_workers, n_classes = len(data.items), len(fit.data.workers), len(data.classes)
    offsets, worker, label, gold = data.codes
    rows = np.minimum(worker, n_workers) * np.int32(n_classes) + label
    n_kinds = len(fit.emission.kinds(fit.at(np.arange(1))))

    # Where items differ, a fitted worker's vote on a fitted item has a row of its own.
    item = positions[data.codes.item]
    own = (item < len(fit.data.items)) & (worker < n_workers) & isinstance(fit.emission, ByVote)
    own = np.flatnonzero(own)[np.argsort(item[own], kind="stable")]
    starts = item[own].searchsorted(np.arange(len(fit.data.items) + 1))
    familiar = replace(fit.data, codes=Codes(starts, worker[own], label[own], fit.data.codes.gold))
    rows[own] = (n_workers + 1) * n_classes + np.arange(len(own))

    def tables(draws: Draws) -> np.ndarray:
        kinds = [as_table(with_newcomer(fit, kind)) for kind in fit.emission.kinds(draws)]
        if len(own):
            theirs = fit.emission.table(draws, familiar)
            kinds = [np.append(table, theirs, axis=1) for table in kinds]
        return np.concatenate(kinds, axis=-1)

    picks = fit.affordable(
        (max(data.n_votes, fit.data.n_votes) + n_workers * n_classes) * n_classes
    )
    votes, total = (
        (offsets.copy(), rows, np.full_like(gold, -1)),
        np.zeros((n_items, n_kinds * n_classes)),
    )
    for draws in fit.chunks(picks):
        add_posterior(
            np.tile(draws["prevalence"], n_kinds).astype(float), tables(draws), votes, total
        )
    return never_certain(total.reshape(n_items, n_kinds, n_classes).sum(axis=1) / len(picks), gold)
