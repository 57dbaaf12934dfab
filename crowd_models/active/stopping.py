"""When to stop buying votes, and what to show an expert."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted, listed
from crowd_models.summaries.labels import labels

_UNCALIBRATED = "This fit is not calibrated, so these figures may well be too hopeful."


@dataclass(frozen=True, eq=False, repr=False)
class Progress:
    """``done`` and ``for_expert`` share out the rows of `labels`; the latter has the least sure
    first. ``expected_accuracy`` is the mean probability of all the labels, and ``calibration``
    says how far those can be believed."""

    threshold: float
    expected_accuracy: float
    done: pd.DataFrame
    for_expert: pd.DataFrame
    calibration: str

    def __repr__(self) -> str:
        n_items, first = len(self.done) + len(self.for_expert), self.for_expert.head(5)
        lines = [
            f"Done: {len(self.done):,} of {counted(n_items, 'item')}, whose label has a "
            f"probability of {self.threshold:g} or more.",
            f"Expected accuracy so far: {self.expected_accuracy:.1%} over all items.",
        ]
        if len(first):
            lines.append(f"Most worth sending to an expert: {listed(first.index)}.")
        return "\n".join([*lines, self.calibration])


def progress(idata: xr.DataTree, *, threshold: float = 0.95) -> Progress:
    """Which items are done, the accuracy to expect so far, and what to send to an expert.

    An item is done when its label has a probability of ``threshold`` or more. An expert who settles
    an item mends 1 - probability mistakes on average, so the least sure are worth most. Pass a fit
    from `aggregate` or `calibrate`: others are too sure where workers share their mistakes.
    """
    table = labels(idata)
    done = is_done(table[["probability"]].to_numpy(), threshold)
    rest = table[~done].sort_values("probability", kind="stable")
    accuracy = float(table["probability"].mean())
    calibration = idata.attrs.get("calibration", _UNCALIBRATED)
    return Progress(threshold, accuracy, table[done], rest, calibration)


def is_done(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
    return probabilities.max(axis=1) >= threshold
