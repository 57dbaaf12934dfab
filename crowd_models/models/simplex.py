"""Confusion matrices under NUTS, as each mistake's log-odds against the right answer.

    y[j, k, ·] = log(C[j, k, l] / C[j, k, k]) for l ≠ k

The diagonal is the best-determined entry of a row, so these coordinates are nearly independent,
which suits NUTS. One kernel each way costs a fraction of PyMC's general simplex transform.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import DirichletRV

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


def _off_diagonal(matrices: TensorVariable, n_classes: int) -> TensorVariable:
    """Drop each row's diagonal entry: what lies to its right moves one place left."""
    left = np.tri(n_classes, n_classes - 1, -1, dtype=bool)
    return pt.where(left, matrices[..., :-1], matrices[..., 1:])


class _MatrixOp(KernelOp):
    __props__ = ("n_classes",)
    output_ndims = (3,)

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes


class LogConfusion(_MatrixOp):
    """Log confusion matrices from the log-odds of their mistakes."""

    kernel = staticmethod(_log_confusion)

    def as_graph(self, *inputs: TensorVariable) -> list[TensorVariable]:
        [odds], below = inputs, np.tri(self.n_classes, k=-1)
        zero = pt.zeros_like(odds[..., :1])
        left, right = pt.concatenate([odds, zero], axis=-1), pt.concatenate([zero, odds], axis=-1)
        scores = left * below + right * below.T
        return [scores - pt.logsumexp(scores, axis=-1, keepdims=True)]

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(shapes[0][0], self.n_classes, self.n_classes)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[TensorVariable]:
        return [LogConfusionPullback(self.n_classes)(pt.exp(outputs[0]), cotangents[0])]


class LogConfusionPullback(_MatrixOp):
    kernel = staticmethod(_pullback)

    def as_graph(self, *inputs: TensorVariable) -> list[TensorVariable]:
        confusion, cotangent = inputs
        by_score = cotangent - cotangent.sum(axis=-1, keepdims=True) * confusion
        return [_off_diagonal(by_score, self.n_classes)]

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(shapes[0][0], self.n_classes, self.n_classes - 1)]


class MistakeOdds(Transform):
    """For a Dirichlet of shape (any, true_class, given_class)."""

    name = "odds"
    ndim_supp = 1

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        logs = pt.log(value)
        right = pt.diagonal(logs, axis1=-2, axis2=-1)
        return _off_diagonal(logs, self.n_classes) - right[..., None]

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.exp(LogConfusion(self.n_classes)(value))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return LogConfusion(self.n_classes)(value).sum(axis=-1)


class _RowsRV(DirichletRV):
    pass


class DirichletRows(pm.Dirichlet):
    """`pm.Dirichlet` without its checks of every value, which cost as much as the density."""

    rv_op = _RowsRV()

    def logp(value: TensorVariable, a: TensorVariable) -> TensorVariable:
        constant = pt.gammaln(a.sum(axis=-1)) - pt.gammaln(a).sum(axis=-1)
        return ((a - 1) * pt.log(value)).sum(axis=-1) + constant
