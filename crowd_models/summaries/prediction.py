"""Label probabilities for a new batch of votes, from the workers' record in a fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError, warn
from crowd_models._util.types import TableLike
from crowd_models._util.wording import counted
from crowd_models.calibration.predictor import predictor_of
from crowd_models.data.annotations import Annotations, VotesLike
from crowd_models.data.item_tables import Groups, ItemTables, with_items_of
from crowd_models.data.joining import Joined, join
from crowd_models.data.kind import for_each_kind
from crowd_models.fit.fit import as_fit
from crowd_models.partitioned import is_dask_frame, refuse_on_dask
from crowd_models.summaries.new_items import as_the_fit_knows


@for_each_kind
def predict(
    idata: xr.DataTree,
    new_data: VotesLike | None = None,
    *,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
    classifier: Any = None,
) -> pd.DataFrame | Any:
    """The class probabilities of a new batch's items, without fitting again.

    A worker whom the fit has not seen counts as a typical one. An item that it has seen keeps its
    earlier votes and its gold, with a warning, and a vote that is in both counts once. To learn
    about the workers from the batch, use `update`. A fit of a Dask frame holds no votes, so under
    it every item is judged on the batch's votes alone.

    For a fit of comparisons, give a table of ``left``, ``right`` and perhaps ``worker``. The result
    is each row's chances of ``left``, ``tie`` and ``right``.

    Parameters
    ----------
    idata
        A fit.
    new_data
        `Annotations`, or a table with one row per vote, which can be a Dask frame.
    groups, item_prior, features
        Those that the fit was given, for the new items. Every item that they name is predicted,
        with or without votes.
    classifier
        The same estimator again, if `aggregate` was given one. It is trained on the fit's items.

    Returns
    -------
    pandas.DataFrame
        The batch's items by the fit's classes. A Dask frame gives a lazy Dask frame, with the items
        in no particular order.

    Examples
    --------
    >>> batch = pd.DataFrame({"item": [500, 500], "worker": [0, 1], "label": [1, 1]})
    >>> cm.predict(fit, batch).idxmax(axis=1).to_dict()
    {500: 1}
    """
    tables = ItemTables(groups, item_prior, features)
    if is_dask_frame(new_data):
        from crowd_models.partitioned.frames import vote_columns
        from crowd_models.partitioned.prediction import predict_frame

        refuse_on_dask(any(table is not None for table in tables))
        return predict_frame(as_fit(idata, needs_votes=False), vote_columns(new_data))
    return predict_batch(idata, new_data, tables.frames(), classifier)[0]


def predict_batch(
    idata: xr.DataTree,
    new_data: VotesLike | None,
    frames: Mapping[str, pd.DataFrame] = {},
    classifier: Any = None,
) -> tuple[pd.DataFrame, Annotations]:
    """`predict`, and all the votes on the batch's items."""
    fit = as_fit(idata, needs_votes=False)
    if new_data is None and not frames:
        raise InputError(
            "predict needs new votes, or the groups, item_prior or features of new items."
        )
    nothing = Joined(fit.data, fit.data.items[:0], np.arange(0), 0)
    everything, items, positions, n_earlier = (
        nothing if new_data is None else join(fit.data, new_data)
    )
    everything, named = with_items_of(everything, frames)
    if len(unvoted := named[~np.isin(named, positions)]):
        positions = np.append(positions, unvoted)
        items = everything.items[positions]
    if n_earlier:  # two tables without ids both number their items from 0
        warn(
            f"Also used {counted(n_earlier, 'vote')} that the fit has on items with the same ids. "
            "If these are other items, give them new ids."
        )
    batch = as_the_fit_knows(fit, everything, frames, classifier).select(items=positions)
    values = predictor_of(fit).probabilities(batch)
    data = replace(batch, items=items, account=everything.account)
    return pd.DataFrame(values, data.items, data.classes, copy=False), data
