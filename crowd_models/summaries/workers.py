"""How good each worker is."""

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import information
from crowd_models._util.errors import InputError
from crowd_models.data.coordinates import CONFUSION_DIMS, coordinates
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.summaries.labels import posterior_classes

_QUICK_DRAWS = 8


def confusion(idata: xr.DataTree) -> xr.DataArray:
    """Each worker's P(given class | true class), as a posterior mean."""
    fit = as_fit(idata)
    ids = coordinates(fit.data)
    coords = {dim: ids[dim].to_numpy() for dim in CONFUSION_DIMS}
    return xr.DataArray(mean_confusion(fit), coords, CONFUSION_DIMS, name="confusion")


def workers(idata: xr.DataTree, *, ci_prob: float = 0.9) -> pd.DataFrame:
    """By worker: ``votes``, ``accuracy``, ``information``, and the model's own columns.

    ``accuracy`` is the chance of a right vote on a random item. ``accuracy_low`` and
    ``accuracy_high`` bound its equal-tailed interval, and are NaN for a point estimate.
    ``information`` is the bits that one vote carries about the true class. It is high for a steady
    liar, and 0 for someone who gives one answer whatever the item.
    """
    fit = as_fit(idata)
    data = fit.data
    matrices, accuracy = _summarise(fit, confusion_picks(fit))
    low, high = interval(accuracy, ci_prob)
    if fit.is_point:
        low = high = np.full(len(data.workers), np.nan)
    bits = information(fit.means["prevalence"], matrices)
    columns = {
        "votes": np.bincount(data.codes.worker, minlength=len(data.workers)),
        "accuracy": accuracy.mean(axis=0),
        "accuracy_low": low,
        "accuracy_high": high,
        "information": np.where(gives_one_answer(fit), 0.0, bits),
    }
    if model := fit.info.worker_model:
        columns |= model.columns(fit.means)
    return pd.DataFrame(columns, data.workers)


def interval(draws: np.ndarray, ci_prob: float) -> np.ndarray:
    if not 0 < ci_prob < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, not {ci_prob!r}.")
    return np.quantile(draws, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)


def gives_one_answer(fit: Fit) -> np.ndarray:
    """Who always gave the same answer, though at least two of their items were of other classes.

    A prior that favours right answers would otherwise credit them with some information.
    """
    codes, n_workers, n_classes = fit.data.codes, len(fit.data.workers), len(fit.data.classes)
    used = np.zeros((n_workers, n_classes), bool)
    used[codes.worker, codes.label] = True
    constant = used.sum(axis=1) == 1
    if not constant.any():
        return constant
    picks = fit.thinned(_QUICK_DRAWS)
    theirs = constant[codes.worker]
    wrong = 1 - posterior_classes(fit, picks)[codes.item[theirs], codes.label[theirs]]
    return np.bincount(codes.worker[theirs], wrong, n_workers) >= 2


def confusion_picks(fit: Fit) -> np.ndarray:
    return fit.affordable(20 * len(fit.data.workers) * len(fit.data.classes) ** 2)


def mean_confusion(fit: Fit, picks: np.ndarray | None = None) -> np.ndarray:
    return _summarise(fit, confusion_picks(fit) if picks is None else picks)[0]


def _summarise(fit: Fit, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean confusion matrices, and each draw's accuracy by worker."""
    total, accuracy = np.zeros(()), []
    for draws in fit.chunks(picks):
        matrices = fit.emission.confusion(draws)
        total = total + matrices.sum(axis=0)
        accuracy.append(np.einsum("djkk,dk->dj", matrices, draws["prevalence"]))
    return total / len(picks), np.concatenate(accuracy)
