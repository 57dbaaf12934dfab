"""The calibration that fits of format 1 hold. It is only read, so that they keep their answers.

    logits = log prevalence + Σ_votes evidence[worker, label]
    P(true class) = softmax(logits / (1 + (n - 1) correlation) + offset) @ blur

n counts the votes, each by its ``weight`` and by ``reach``, the root of its information.
``blur[k, l]`` is the chance that an item which looks like class k to everybody is of class l.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import never_certain
from crowd_models.calibration.forecast import stored_arrays
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item
from crowd_models.fit.fit import Fit

GROUP = "correction"


class Correction(NamedTuple):
    """A `Predictor`. The voters are the fit's workers, then one who stands for anybody new."""

    evidence: np.ndarray
    reach: np.ndarray
    weight: np.ndarray
    prevalence: np.ndarray
    blur: np.ndarray
    correlation: float
    offset: np.ndarray

    @property
    def doubt(self) -> float:
        return 1.0

    def probabilities(self, data: Annotations) -> np.ndarray:
        codes, n_classes = data.codes, len(self.prevalence)
        voter = np.minimum(codes.worker, len(self.reach) - 1)
        rows = voter * np.int32(n_classes) + codes.label
        logits = by_item(codes, rows, self.evidence.reshape(-1, n_classes)) + np.log(
            self.prevalence
        )
        moments = np.column_stack([self.weight * self.reach, self.weight * self.reach**2])
        first, second = by_item(codes, voter, moments).T
        n = (first**2 / np.maximum(second, 1e-300))[:, None]
        tempered = softmax(
            logits / (1 + np.maximum(n - 1, 0) * self.correlation) + self.offset, axis=1
        )
        return never_certain(np.where(n == 0, tempered, tempered @ self.blur), codes.gold)

    def vote_likelihoods(self) -> np.ndarray:
        return softmax(self.evidence.mT, axis=-1)


def stored_correction(fit: Fit) -> Correction:
    return Correction._make(stored_arrays(fit, GROUP, Correction._fields))
