"""Simulated crowds as plain tables of items by workers, which a test can then spoil."""

import os
import warnings

import numpy as np
import pandas as pd

import crowd_models as cm

FIRST_SEED = int(os.environ.get("CROWD_MODELS_SEED", "0"))


def seeds(n=4):
    """Set CROWD_MODELS_SEED to see that a test does not hold by luck."""
    return [np.random.default_rng(FIRST_SEED + seed) for seed in range(n)]


def independent(rng, truth, accuracy, n_classes=2):
    """One column of votes per accuracy; a wrong vote is any other class."""
    size = len(truth), len(accuracy)
    slips = (rng.random(size) > np.array(accuracy)) * rng.integers(1, n_classes, size)
    return (np.asarray(truth)[:, None] + slips) % n_classes


def thinned(rng, votes, per_item):
    """Keep that many of each item's votes, at random."""
    return np.where(rng.random(votes.shape).argsort(axis=1) < per_item, votes, np.nan)


def _annotations(votes, gold):
    if not isinstance(votes, np.ndarray):
        return votes
    classes = range(max(int(np.nanmax(votes)) + 1, 2))
    return cm.Annotations.from_wide(votes, gold=gold, classes=classes)


def by_default(votes, gold=None, **options):
    """`aggregate` as a user calls it. It must warn of each problem, and of nothing else."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        idata = cm.aggregate(_annotations(votes, gold), random_seed=0, **options)
    warned = [str(each.message) for each in caught if issubclass(each.category, UserWarning)]
    assert warned == list(cm.diagnose(idata).problems)
    return idata


def quick(votes, gold=None, **options):
    """`aggregate` by EM and without warnings, for tests that make many fits and need no draws."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        options = {"method": "em", "random_seed": 0} | options
        return cm.aggregate(_annotations(votes, gold), **options)


def accuracy(result, truth):
    if isinstance(result, np.ndarray):
        result = cm.majority_vote(cm.Annotations.from_wide(result))
    return cm.evaluate(result, pd.Series(truth)).accuracy


def sure_and_wrong(idata, truth):
    labels = cm.labels(idata)
    return ((labels.probability >= 0.95) & (labels.label != truth)).sum()
