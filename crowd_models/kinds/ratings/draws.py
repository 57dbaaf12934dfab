"""What ArviZ needs of a fit of ratings: draws of the scores, and replicates of the ratings."""

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models.core.fit import Fit
from crowd_models.core.layout import read_fit
from crowd_models.kinds.ratings.consensus import model_file
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.kinds.ratings.results import consensus, score_moments
from crowd_models.stats.intervals import mean_by

_MOST_SCORES = 4_000_000  # items × draws


def with_scores(idata: xr.DataTree) -> xr.DataTree:
    """With ``score`` in the posterior, distributed as `scores` says, unless that is too large.

    The scores of one draw share the doubt about their workers.
    """
    fit = read_fit(idata)
    n_items = len(fit.data.items)
    if n_items * fit.n_draws > _MOST_SCORES or "score" in idata["posterior"]:
        return idata
    mean, variance = score_moments(fit)
    found = consensus(fit)
    shared = found.means - found.mean
    shared *= np.sqrt(np.minimum(variance / np.maximum(shared.var(axis=0), 1e-300), 1))
    draws = np.random.default_rng(0).standard_normal((fit.n_draws, n_items), np.float32)
    draws *= np.sqrt((variance - shared.var(axis=0)).clip(0), dtype=np.float32)
    draws += (mean + shared).astype(np.float32)[np.arange(fit.n_draws) * len(shared) // fit.n_draws]
    by_chain = draws.reshape(fit.n_chains, -1, n_items)
    score = xr.DataArray(
        by_chain, {"item": idata["constant_data"]["item"]}, ("chain", "draw", "item")
    )
    result = idata.copy()
    result["posterior"] = idata["posterior"].to_dataset().assign(score=score)
    return result


def replicates(
    fit: Fit[Ratings], items: pd.Index, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of each item's mean rating."""
    data = fit.data
    rng = np.random.default_rng(0)
    at = data.items.get_indexer(items)
    draw = model_file(fit).MODEL.draw

    def means(ratings: np.ndarray) -> np.ndarray:
        return mean_by(data.item, ratings, len(data.items))[at]

    values = ({name: each[position] for name, each in fit.draws.items()} for position in positions)
    return means(data.value), np.array([means(draw(each, data, rng)[0]) for each in values])
