"""Long tables of simulated votes, and their fits on Dask and in memory."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd

import crowd_models as cm
from tests.crowds import independent, quick, thinned


def wide(n_items=1000, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=n_items)
    return thinned(rng, independent(rng, truth, np.linspace(0.6, 0.9, 8), n_classes), 5)


def long(table):
    """One row per vote, in no order."""
    item, worker = np.nonzero(~np.isnan(table))
    votes = pd.DataFrame({"item": item, "worker": worker, "label": table[item, worker].astype(int)})
    return votes.sample(frac=1, random_state=0, ignore_index=True)


def split(votes, n=3):
    return dd.from_pandas(votes, npartitions=n, sort=False)


def on_dask(frame, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return cm.aggregate(frame, progressbar=False, **options)


def compared(votes, frame=None, **priors):
    """Both fits, and both tables of probabilities with the items in one order."""
    frame = split(votes) if frame is None else frame
    fitted, expected = on_dask(frame, **priors), quick(votes, progressbar=False, **priors)
    theirs, ours = cm.label_probabilities(expected), cm.predict(fitted, frame).compute()
    assert len(ours) == len(theirs)
    return fitted, expected, ours.loc[theirs.index], theirs


def agreement(ours, theirs):
    return (ours.idxmax(axis=1) == theirs.idxmax(axis=1)).mean()
