"""Label probabilities for a new batch of votes, from the workers' record in a fit."""

from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from crowd_models._util.errors import warn
from crowd_models._util.wording import counted
from crowd_models.calibration.predictor import predictor_of
from crowd_models.data.annotations import Annotations, VotesLike
from crowd_models.data.joining import join
from crowd_models.fit.fit import as_fit
from crowd_models.partitioned import is_dask_frame


def predict(idata: xr.DataTree, new_data: VotesLike) -> pd.DataFrame | Any:
    """The class probabilities of a new batch's items, without fitting again.

    A worker whom the fit has not seen counts as a typical one. An item that it has seen keeps its
    earlier votes and its gold, with a warning, and a vote that is in both counts once. To learn
    about the workers from the batch, use `update`. A fit of a Dask frame holds no votes, so under
    it every item is judged on the batch's votes alone.

    Parameters
    ----------
    idata
        A fit.
    new_data
        `Annotations`, or a table with one row per vote, which can be a Dask frame.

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
    if is_dask_frame(new_data):
        from crowd_models.partitioned.frames import vote_columns
        from crowd_models.partitioned.prediction import predict_frame

        return predict_frame(as_fit(idata, needs_votes=False), vote_columns(new_data))
    return predict_batch(idata, new_data)[0]


def predict_batch(idata: xr.DataTree, new_data: VotesLike) -> tuple[pd.DataFrame, Annotations]:
    """`predict`, and all the votes on the batch's items."""
    fit = as_fit(idata, needs_votes=False)
    everything, items, positions, n_earlier = join(fit.data, new_data)
    if n_earlier:  # two tables without ids both number their items from 0
        warn(
            f"Also used {counted(n_earlier, 'vote')} that the fit has on items with the same ids. "
            "If these are other items, give them new ids."
        )
    batch = everything.select(items=positions)
    values = predictor_of(fit).probabilities(batch)
    data = replace(batch, items=items, account=everything.account)
    return pd.DataFrame(values, data.items, data.classes, copy=False), data
