"""What each item's class is, and how sure that is."""

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import entropy, tied_for_best
from crowd_models.calibration.predictor import predictor_of
from crowd_models.data.annotations import Annotations
from crowd_models.data.kind import for_each_kind
from crowd_models.fit.fit import as_fit
from crowd_models.fit.posterior import Posterior

SURE = 0.95


@for_each_kind
def label_probabilities(idata: xr.DataTree, *, calibrated: bool = True) -> pd.DataFrame:
    """The probability of each class for each item.

    Parameters
    ----------
    idata
        A fit.
    calibrated
        Give the calibrated probabilities, if the fit has them. Otherwise, give the model's
        posterior, averaged over the draws: over evenly spaced ones if the study is large.

    Returns
    -------
    pandas.DataFrame
        Items by classes. Each row sums to 1. For tags, items by tags: the chance of being present.

    Examples
    --------
    >>> cm.label_probabilities(fit).shape
    (100, 2)
    """
    fit = as_fit(idata)
    predictor = predictor_of(fit) if calibrated else Posterior(fit)
    return pd.DataFrame(
        predictor.probabilities(fit.data), fit.data.items, fit.data.classes, copy=False
    )


@for_each_kind
def labels(idata: xr.DataTree) -> pd.DataFrame:
    """Each item's most probable class, and how sure that is.

    Parameters
    ----------
    idata
        A fit.

    Returns
    -------
    pandas.DataFrame
        By item: the ``label``, its ``probability``, the ``entropy`` in bits, the number of
        ``votes``, and whether there is a ``tie``, which goes to the first class. For tags, a
        label is a tuple of the likely ones, and its probability is that all tags are decided
        rightly.

    Examples
    --------
    >>> cm.labels(fit).columns.tolist()
    ['label', 'probability', 'entropy', 'votes', 'tie']
    """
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


def least_sure(labels: pd.DataFrame, n: int) -> np.ndarray:
    """The positions of the ``n`` least sure items, among those that have votes."""
    voted = np.flatnonzero(labels["votes"])
    probability = labels["probability"].iloc[voted].reset_index(drop=True)
    return voted[probability.nsmallest(n).index]
