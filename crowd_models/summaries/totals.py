"""The sums over the votes from which the tables of workers and class shares are made.

They add up over items, so a fit on Dask stores them in place of its votes.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.calibration.predictor import ROUGH, Predictor, predictor_of
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import answers_by_worker
from crowd_models.fit.fit import Fit

GROUP = "totals"
_DIMS = {
    "answers": ("worker", "given_class"),
    "right": ("worker",),
    "class_sizes": ("true_class",),
    "labelled": ("true_class",),
}


class Totals(NamedTuple):
    answers: np.ndarray
    """The number of votes by worker and class."""
    right: np.ndarray
    """By worker: the expected number of right votes."""
    class_sizes: np.ndarray
    """The expected number of items of each class, among those that have votes."""
    labelled: np.ndarray
    """The number of those items that get each label."""

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset({name: (_DIMS[name], value) for name, value in self._asdict().items()})


def add_up(predictor: Predictor, data: Annotations) -> Totals:
    codes, classes = data.codes, predictor.probabilities(data)
    right = np.bincount(codes.worker, classes[codes.item, codes.label], len(data.workers))
    voted = codes.sizes > 0
    labelled = np.bincount(classes.argmax(axis=1)[voted], minlength=len(data.classes))
    return Totals(answers_by_worker(data), right, voted @ classes, labelled)


def totals_of(fit: Fit) -> Totals:
    if fit.info.has_votes:
        return add_up(predictor_of(fit, most_draws=ROUGH), fit.data)
    stored = fit.idata[GROUP].dataset if GROUP in fit.idata.children else xr.Dataset()
    shape = len(fit.data.workers), len(fit.data.classes)
    if not set(_DIMS) <= set(stored) or stored["answers"].shape != shape:
        raise InputError("This is not a whole fit of a crowd model: it lacks its votes' totals.")
    return Totals._make(stored[name].to_numpy() for name in Totals._fields)


def answers_of(fit: Fit) -> np.ndarray:
    """``totals_of(fit).answers``, without the cost of the probabilities."""
    return answers_by_worker(fit.data) if fit.info.has_votes else totals_of(fit).answers
