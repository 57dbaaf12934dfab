"""When to stop buying votes, and what to show an expert."""

from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted, listed
from crowd_models.active.value import MOST_EXTRA_VOTES, out_of_reach
from crowd_models.fit.fit import as_fit
from crowd_models.summaries.labels import label_probabilities, label_table

_UNCALIBRATED = "This fit is not calibrated, so these figures may well be too hopeful."


@dataclass(frozen=True, eq=False, repr=False)
class Progress:
    """What `progress` found. It prints as plain sentences.

    Attributes
    ----------
    done, for_expert
        The rows of `labels` that have reached ``threshold``; and the rest, the least sure first.
    expected_accuracy
        The mean probability of all the labels.
    calibration
        How far those probabilities can be believed.
    out_of_reach
        The items that more votes from the fit's workers cannot bring to ``threshold``.
    """

    threshold: float
    expected_accuracy: float
    done: pd.DataFrame
    for_expert: pd.DataFrame
    calibration: str
    out_of_reach: pd.Index = field(default_factory=lambda: pd.Index([]))

    def __repr__(self) -> str:
        n_items, first = len(self.done) + len(self.for_expert), self.for_expert.head(5)
        lines = [
            f"Done: {len(self.done):,} of {counted(n_items, 'item')}, whose label has a "
            f"probability of {self.threshold:g} or more.",
            f"Expected accuracy so far: {self.expected_accuracy:.1%} over all items.",
        ]
        if len(self.out_of_reach):
            lines.append(beyond_reach(len(self.out_of_reach), self.threshold))
        if len(first):
            lines.append(f"Most worth sending to an expert: {listed(first.index)}.")
        return "\n".join([*lines, self.calibration])


def progress(idata: xr.DataTree, *, threshold: float = 0.95) -> Progress:
    """Which items are done, the accuracy to expect so far, and what to send to an expert.

    An expert who settles an item mends 1 - probability mistakes on average, so the least sure items
    are worth most.

    Parameters
    ----------
    idata
        A fit from `aggregate` or `calibrate`. Others are too sure where workers share mistakes.
    threshold
        An item is done when its label has at least this probability.

    Returns
    -------
    Progress

    Examples
    --------
    >>> status = cm.progress(fit, threshold=0.9)
    >>> len(status.done) + len(status.for_expert)
    100
    """
    fit, probabilities = as_fit(idata), label_probabilities(idata)
    table, done = label_table(probabilities, fit.data), is_done(probabilities.to_numpy(), threshold)
    stuck = out_of_reach(fit, fit.data.workers, probabilities.to_numpy(), threshold)
    rest = table[~done].sort_values("probability", kind="stable")
    accuracy = float(table["probability"].mean())
    calibration = idata.attrs.get("calibration", "") if fit.info.calibrated else _UNCALIBRATED
    return Progress(threshold, accuracy, table[done], rest, calibration, table.index[stuck])


def beyond_reach(n: int, threshold: float) -> str:
    return (
        f"{counted(n, 'item')} cannot reach {threshold:g}, even if up to {MOST_EXTRA_VOTES} of the "
        "best workers who have not voted there all agreed. Ask an expert, or lower the threshold."
    )


def is_done(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
    return probabilities.max(axis=1) >= threshold
