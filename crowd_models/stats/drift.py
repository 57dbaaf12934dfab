"""Workers whose answers got worse over time, for any measure of how good an answer is."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models.data.ids import Column
from crowd_models.stats.intervals import mean_by

_FEWEST_ANSWERS = 15  # on each side of a change
_FALSE_ALARMS = 0.01  # the chance that any steady worker of a study is named
_STRETCHES = 10  # in which the crowd's own ups and downs are measured


class Declines(NamedTuple):
    """By worker. ``since`` is the first period after the decline, or -1 for a steady worker."""

    since: np.ndarray
    before: np.ndarray
    after: np.ndarray
    """The mean quality of their answers before that period, and from it on."""

    def is_late(self, worker: np.ndarray, periods: Column | None) -> np.ndarray:
        """Whether each answer was given after its worker had got worse."""
        since = self.since[worker]
        return (since >= 0) & (periods is not None and periods.codes >= since)


def declines(
    worker: np.ndarray, periods: Column | None, quality: np.ndarray, n_workers: int
) -> Declines:
    """A test of a change point, by the cumulative sum of each worker's quality in time order.

    ``quality`` is bounded, higher for an answer that agrees better with the others, and NaN for
    one that nothing checks. What the whole crowd does at the time is taken off, as batches differ.
    """
    found = Declines(np.full(n_workers, -1), *np.full((2, n_workers), np.nan))
    if periods is None or not np.isfinite(quality).any():
        return found
    answers = pd.DataFrame({"worker": worker, "period": periods.codes, "quality": quality}).dropna()
    excess = pd.Series(_above_the_crowd(answers), answers.index)
    theirs = excess.groupby(answers["worker"])
    spread = np.maximum(theirs.transform("std"), excess.std() / 2)
    answers["z"] = (excess - theirs.transform("mean")) / spread

    sums = answers.assign(n=1).groupby(["worker", "period"])[["n", "z", "quality"]].sum()
    so_far = sums.groupby("worker").cumsum()
    total = sums.groupby("worker").transform("sum")
    n_after = total["n"] - so_far["n"]
    height = so_far["z"] / np.sqrt(total["n"])  # a Brownian bridge, for a steady worker
    height = height[np.minimum(so_far["n"], n_after) >= _FEWEST_ANSWERS]
    n_tested = height.index.get_level_values("worker").nunique()
    height = height[height > np.sqrt(np.log(max(n_tested, 1) / _FALSE_ALARMS) / 2)]
    for at in height.groupby("worker").idxmax():
        j, last = at
        worked = sums.loc[j].index
        found.since[j] = worked[worked > last][0]
        found.before[j] = so_far["quality"][at] / so_far["n"][at]
        found.after[j] = (total["quality"][at] - so_far["quality"][at]) / n_after[at]
    return found


def _above_the_crowd(answers: pd.DataFrame) -> np.ndarray:
    """Each answer's quality, less the median over workers of their change in that stretch."""
    worker, period, quality = (answers[name].to_numpy() for name in answers.columns)
    counts = np.bincount(period)
    stretch = ((counts.cumsum() - counts) * _STRETCHES // len(period))[period]
    change = pd.Series(quality - mean_by(worker, quality, 0)[worker])
    usual = change.groupby([stretch, worker]).mean().groupby(level=0).median()
    return quality - usual[stretch].to_numpy()
