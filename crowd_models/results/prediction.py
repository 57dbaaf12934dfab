"""Label probabilities for a new batch of votes, from the workers' record in a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.joining import join
from crowd_models.inference.fit import Fit, as_fit
from crowd_models.kernels.marginal import add_posterior
from crowd_models.models.family import as_table
from crowd_models.results.labels import never_certain


def predict(idata: xr.DataTree, new_data: Any) -> pd.DataFrame:
    """P(true class) for the items of a new batch, by the fit's classes, without fitting again.

    ``new_data`` is `Annotations` or a table with one row a vote. A worker whom the fit has not seen
    gets the population's prior. An item that it has seen keeps its earlier votes and its gold, and
    a vote that is in both counts once. To learn about the workers from the batch, use `update`.
    """
    return predict_batch(idata, new_data)[0]


def predict_batch(idata: xr.DataTree, new_data: Any) -> tuple[pd.DataFrame, Annotations]:
    """`predict`, and all the votes on the batch's items."""
    fit = as_fit(idata)
    everything, items, positions = join(fit.data, new_data)
    data = replace(everything, items=items, codes=_only(everything.codes, positions))
    n_classes = len(data.classes)
    offsets, worker, label, gold = data.codes
    rows = np.minimum(worker, len(fit.data.workers)) * np.int32(n_classes) + label
    votes = offsets.copy(), rows, gold.copy()
    total = np.zeros((len(items), n_classes))
    picks = fit.picks(
        (max(data.n_votes, fit.data.n_votes) + len(fit.data.workers) * n_classes) * n_classes
    )
    for draws in fit.each_chunk(picks):
        tables = as_table(with_newcomer(fit, fit.form.confusion(draws)))
        add_posterior(np.array(draws["prevalence"], float), tables, votes, total)
    return pd.DataFrame(never_certain(total / len(picks), gold), data.items, data.classes), data


def with_newcomer(fit: Fit, confusion: np.ndarray) -> np.ndarray:
    """Draws of the workers' matrices, with one more for anybody new: the mean of the model's prior,
    or of the crowd where the model learns its population."""
    newcomer = fit.constants.get("newcomer", confusion.mean(axis=1, keepdims=True))
    return np.append(confusion, np.broadcast_to(newcomer, confusion[:, :1].shape), axis=1)


def _only(codes: Codes, items: np.ndarray) -> Codes:
    counts = np.diff(codes.offsets)[items]
    offsets = np.append(0, counts.cumsum())
    votes = np.arange(offsets[-1]) + np.repeat(codes.offsets[items] - offsets[:-1], counts)
    return Codes(offsets, codes.worker[votes], codes.label[votes], codes.gold[items])
