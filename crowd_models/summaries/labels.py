"""What each item's class is, and how sure that is."""

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import entropy, never_certain, tied_for_best
from crowd_models._util.threads import in_threads
from crowd_models.calibration.correction import corrected
from crowd_models.data.annotations import Annotations
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.kernels.marginal import add_posterior

SURE = 0.95
_THREADS = 4


def label_probabilities(idata: xr.DataTree, *, calibrated: bool = True) -> pd.DataFrame:
    """P(true class), items by classes, averaged over the draws.

    This is the model's exact posterior, unless the fit was calibrated; ``calibrated=False`` then
    gives that posterior. Past three billion votes × classes × draws, evenly spaced draws are used.
    """
    fit = as_fit(idata)
    values = corrected(idata, fit.data) if calibrated else None
    values = posterior_classes(fit) if values is None else values
    return pd.DataFrame(values, fit.data.items, fit.data.classes, copy=False)


def labels(idata: xr.DataTree) -> pd.DataFrame:
    """By item: the most probable ``label``, its ``probability``, the ``entropy`` in bits, the
    number of ``votes``, and whether there is a ``tie``, which goes to the first class."""
    return label_table(label_probabilities(idata), as_fit(idata).data)


def label_table(probabilities: pd.DataFrame, data: Annotations) -> pd.DataFrame:
    """`labels` from probabilities already at hand."""
    values = probabilities.to_numpy()
    best = tied_for_best(values)
    columns = {
        "label": probabilities.columns[best.argmax(axis=1)],
        "probability": values.max(axis=1),
        "entropy": entropy(values),
        "votes": data.codes.sizes.astype(np.int64),
        "tie": best.sum(axis=1) > 1,
    }
    return pd.DataFrame(columns, probabilities.index)


def posterior_classes(fit: Fit, picks: np.ndarray | None = None) -> np.ndarray:
    """P(true class | votes), items by classes, averaged over the draws ``picks``."""
    data, votes = fit.data, fit.emission.votes(fit.data)
    n_classes = len(data.classes)
    if picks is None:
        picks = fit.affordable((data.n_votes + len(data.workers) * n_classes) * n_classes)

    def add_up(part: np.ndarray) -> np.ndarray:
        total = np.zeros((len(data.items), n_classes))
        for draws in fit.chunks(part):
            tables = fit.emission.table(draws, data)
            add_posterior(np.array(draws["prevalence"], float), tables, votes, total)
        return total

    first, *rest = in_threads(add_up, np.array_split(picks, min(_THREADS, len(picks))))
    return never_certain(sum(rest, first) / len(picks), data.codes.gold)


def least_sure(labels: pd.DataFrame, n: int) -> np.ndarray:
    """The positions of the ``n`` least sure items, among those that have votes."""
    voted = np.flatnonzero(labels["votes"])
    probability = labels["probability"].iloc[voted].reset_index(drop=True)
    return voted[probability.nsmallest(n).index]
