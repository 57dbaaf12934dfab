"""A transform for confusion matrices: each mistake's log-odds against the right answer.

    y[j, k, ·] = log(C[j, k, l] / C[j, k, k]) for l ≠ k

The diagonal is the best-determined entry of a row, so these coordinates are nearly independent,
which suits NUTS. One kernel each way costs a fraction of PyMC's general simplex transform.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from crowd_models.kernels.compilation import compiled
from crowd_models.likelihood.op import KernelOp


@compiled
def _log_confusion(odds: np.ndarray) -> np.ndarray:
    n_workers, n_classes, n_mistakes = odds.shape
    out = np.empty((n_workers, n_classes, n_classes))
    for j in range(n_workers):
        for k in range(n_classes):
            total = 1.0
            for m in range(n_mistakes):
                total += np.exp(odds[j, k, m])
            out[j, k, k] = right = -np.log(total)
            for m in range(n_mistakes):
                out[j, k, m + (m >= k)] = odds[j, k, m] + right
    return out


@compiled
def _pullback(confusion: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    n_workers, n_classes, _ = confusion.shape
    out = np.empty((n_workers, n_classes, n_classes - 1))
    for j in range(n_workers):
        for k in range(n_classes):
            total = 0.0
            for given in range(n_classes):
                total += cotangent[j, k, given]
            for m in range(n_classes - 1):
                given = m + (m >= k)
                out[j, k, m] = cotangent[j, k, given] - total * confusion[j, k, given]
    return out


def _off_diagonal(matrices: TensorVariable) -> TensorVariable:
    """Drop each row's diagonal entry: what lies to its right moves one place left."""
    ones = pt.ones_like(matrices[..., 1:])
    left = pt.cumsum(ones, axis=-1) < pt.cumsum(ones, axis=-2)
    return pt.where(left, matrices[..., :-1], matrices[..., 1:])


class LogConfusion(KernelOp):
    """Log confusion matrices from the log-odds of their mistakes."""

    kernel = staticmethod(_log_confusion)
    output_ndims = (3,)

    def as_graph(self, *inputs: TensorVariable) -> list[TensorVariable]:
        [odds] = inputs
        zero = pt.zeros_like(odds[..., :1])
        left, right = pt.concatenate([odds, zero], axis=-1), pt.concatenate([zero, odds], axis=-1)
        side = pt.cumsum(pt.ones_like(left), axis=-1) - pt.cumsum(pt.ones_like(left), axis=-2)
        scores = left * (side < 0) + right * (side > 0)
        return [scores - pt.logsumexp(scores, axis=-1, keepdims=True)]

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        n_workers, n_classes, _ = shapes[0]
        return [(n_workers, n_classes, n_classes)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[TensorVariable]:
        return [LogConfusionPullback()(pt.exp(outputs[0]), cotangents[0])]


class LogConfusionPullback(KernelOp):
    kernel = staticmethod(_pullback)
    output_ndims = (3,)

    def as_graph(self, *inputs: TensorVariable) -> list[TensorVariable]:
        confusion, cotangent = inputs
        return [_off_diagonal(cotangent - cotangent.sum(axis=-1, keepdims=True) * confusion)]


class MistakeOdds(Transform):
    """For a Dirichlet of shape (any, true_class, given_class)."""

    name = "odds"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        logs = pt.log(value)
        return _off_diagonal(logs) - pt.diagonal(logs, axis1=-2, axis2=-1)[..., None]

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.exp(LogConfusion()(value))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return LogConfusion()(value).sum(axis=-1)


mistake_odds = MistakeOdds()
