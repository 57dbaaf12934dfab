"""The sums over the votes from which the tables of workers and class shares are made.

They add up over items, so a fit on Dask stores them in place of its votes.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.calibration.forecast import Forecast
from crowd_models.calibration.predictor import ROUGH, Predictor, predictor_of
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import answers_by_worker
from crowd_models.fit.fit import Fit

GROUP = "totals"
_DIMS = {
    "answers": ("worker", "given_class"),
    "right": ("worker",),
    "weight": ("worker",),
    "weighted_right": ("worker",),
    "weight_by_class": ("worker", "of_two_classes"),
    "right_by_class": ("worker", "of_two_classes"),
    "class_sizes": ("true_class",),
    "labelled": ("true_class",),
}


class Totals(NamedTuple):
    answers: np.ndarray
    """The number of votes by worker and class."""
    right: np.ndarray
    """By worker: the expected number of right votes."""
    weight: np.ndarray
    """By worker: the number of votes, with repeats counted as far as they are fresh evidence."""
    weighted_right: np.ndarray
    weight_by_class: np.ndarray
    right_by_class: np.ndarray
    """The last two, split by true class if there are two; otherwise they have no columns."""
    class_sizes: np.ndarray
    """The expected number of items of each class, among those that have votes."""
    labelled: np.ndarray
    """The number of those items that get each label."""

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset({name: (_DIMS[name], value) for name, value in self._asdict().items()})


def add_up(predictor: Predictor, data: Annotations) -> Totals:
    codes, classes = data.codes, predictor.probabilities(data)
    right = classes[codes.item, codes.label]
    weight = predictor.voters(data)[1] if isinstance(predictor, Forecast) else np.ones(len(right))
    of_right, of_weight, of_both = (
        np.bincount(codes.worker, each, len(data.workers))
        for each in (right, weight, weight * right)
    )
    voted = codes.sizes > 0
    labelled = np.bincount(classes.argmax(axis=1)[voted], minlength=len(data.classes))
    by_class = np.zeros((2, len(data.workers), 2 * (len(data.classes) == 2)))
    for k in range(by_class.shape[-1]):
        on_class = weight * classes[codes.item, k]
        for total, each in zip(by_class, (on_class, on_class * (codes.label == k)), strict=True):
            total[:, k] = np.bincount(codes.worker, each, len(data.workers))
    of_workers = answers_by_worker(data), of_right, of_weight, of_both, *by_class
    return Totals._make([*of_workers, voted @ classes, labelled])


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
