"""Workers whom the user has left out. A fit keeps their ids, so that they stay out."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError, listed, named, option
from crowd_models.data.answers import Account, Answers
from crowd_models.data.ids import as_text, match
from crowd_models.data.item_tables import Workers, worker_ids

_KEY = "left_out_workers"


def left_out(idata: xr.DataTree | None, without: Workers | None, workers: pd.Index) -> pd.Index:
    """Those of ``workers`` who are named in ``without``, or whom the fit has left out before."""
    given = worker_ids([] if without is None else without)
    at = match(given, workers) if len(given) else np.arange(0)
    if (at < 0).any():
        raise InputError(
            f"{option('without')} has the unknown {named('worker', given[at < 0])}. The workers "
            f"are {listed(workers)}."
        )
    earlier = [] if idata is None else json.loads(idata.attrs.get(_KEY, "[]"))
    is_out = as_text(workers).isin(earlier)
    is_out[at] = True
    return workers[is_out]


def without_workers[D: Answers](data: D, workers: pd.Index) -> D:
    if workers.empty:
        return data
    is_kept = ~data.to_frame()["worker"].isin(workers).to_numpy()
    if not is_kept.any():
        raise InputError(f"{option('without')} would leave out every {data.noun}.")
    kept = data.select(votes=is_kept)
    reason = f"{data.noun}s by workers who were left out"
    account = data.account + Account(left_out={reason: data.n_votes - kept.n_votes})
    return replace(kept, account=replace(account, votes_kept=kept.n_votes))


def remember_left_out(idata: xr.DataTree, workers: pd.Index) -> None:
    if len(workers):
        idata.attrs[_KEY] = json.dumps(as_text(workers).tolist())
