"""Calibrated label probabilities, as a function of an item's votes and of what `calibrate` stored.

    logits = log prevalence + Σ_votes evidence[worker, label]
    P(true class) = softmax(logits / (1 + (n - 1) ρ) + offset) @ blur

n counts the votes by how much they say, so that a spammer's vote does not dilute an expert's.
``blur[k, l]`` is the chance that an item which looks like class k to everybody is of class l: a
mistake that no number of votes would put right.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import softmax

from crowd_models._util.arrays import never_certain
from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.tallies import by_item

GROUP = "correction"
# Votes never make a class certain, though many of them can round its probability to 1.
_DIMS = {
    "evidence": ("voter", "given_class", "true_class"),
    "reach": ("voter",),
    "weight": ("voter",),
    "prevalence": ("true_class",),
    "blur": ("given_class", "true_class"),
    "correlation": (),
    "offset": ("true_class",),
}


class Correction(NamedTuple):
    """The voters are the fit's workers, then one who stands for anybody new."""

    evidence: np.ndarray
    reach: np.ndarray
    weight: np.ndarray
    prevalence: np.ndarray
    blur: np.ndarray
    correlation: float
    offset: np.ndarray

    def weigh(self, codes: Codes) -> tuple[np.ndarray, np.ndarray]:
        """Each item's logits before tempering, and its n."""
        voter, n_classes = np.minimum(codes.worker, len(self.reach) - 1), len(self.prevalence)
        rows = voter * np.int32(n_classes) + codes.label
        logits = by_item(codes, rows, self.evidence.reshape(-1, n_classes))
        moments = np.column_stack([self.weight * self.reach, self.weight * self.reach**2])
        first, second = by_item(codes, voter, moments).T
        return logits + np.log(self.prevalence), first**2 / np.maximum(second, 1e-300)

    def probabilities(self, logits: np.ndarray, n: np.ndarray) -> np.ndarray:
        temperature = 1 + np.maximum(n[:, None] - 1, 0) * self.correlation
        tempered = softmax(logits / temperature + self.offset, axis=1)
        blurred = tempered @ self.blur
        blurred[n == 0] = tempered[n == 0]
        return blurred

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset({name: (_DIMS[name], value) for name, value in self._asdict().items()})


def corrected(idata: xr.DataTree, data: Annotations) -> np.ndarray | None:
    """P(true class), items by classes, or None if the fit's posterior needs no correction.

    ``data`` begins with the fit's workers, and may have new ones after them.
    """
    if GROUP not in idata.children:
        return None
    stored, sizes = idata[GROUP].dataset, idata["constant_data"].sizes
    n_classes = len(data.classes)
    shape = sizes["worker"] + 1, n_classes, n_classes
    if not set(_DIMS) <= set(stored) or stored["evidence"].shape != shape:
        raise InputError("This fit's calibration does not match its votes. Run calibrate again.")
    correction = Correction._make(stored[name].to_numpy() for name in Correction._fields)
    return never_certain(correction.probabilities(*correction.weigh(data.codes)), data.codes.gold)
