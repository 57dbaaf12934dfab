"""Priors on workers that PyMC lacks, or has only in a slower form.

A confusion matrix is sampled by the log-odds of its mistakes:

    y[j, k, ·] = log(C[j, k, l] / C[j, k, k]) for l ≠ k

The diagonal is the best-determined entry of a row, so these coordinates are nearly independent,
which suits NUTS. One kernel each way costs a fraction of PyMC's general simplex transform.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import DirichletRV
from pytensor.tensor.random.utils import normalize_size_param

from crowd_models.inference.ops import KernelOp, Shapes, Tensors
from crowd_models.kernels.compilation import compiled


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

    def as_graph(self, *inputs: TensorVariable) -> Tensors:
        [odds] = inputs
        below = np.tri(self.n_classes, k=-1)
        zero = pt.zeros_like(odds[..., :1])
        left = pt.concatenate([odds, zero], axis=-1)
        right = pt.concatenate([zero, odds], axis=-1)
        scores = left * below + right * below.T
        return [scores - pt.logsumexp(scores, axis=-1, keepdims=True)]

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [(shapes[0][0], self.n_classes, self.n_classes)]

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> Tensors:
        return [LogConfusionPullback(self.n_classes)(pt.exp(outputs[0]), cotangents[0])]


class LogConfusionPullback(_MatrixOp):
    kernel = staticmethod(_pullback)

    def as_graph(self, *inputs: TensorVariable) -> Tensors:
        confusion, cotangent = inputs
        by_score = cotangent - cotangent.sum(axis=-1, keepdims=True) * confusion
        return [_off_diagonal(by_score, self.n_classes)]

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [(shapes[0][0], self.n_classes, self.n_classes - 1)]


class MistakeOdds(Transform):
    """For a Dirichlet of shape (any, true_class, given_class)."""

    name = "odds"
    ndim_supp = 1

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        logs = pt.log(value)
        right = pt.diagonal(logs, axis1=-2, axis2=-1)
        return _off_diagonal(logs, self.n_classes) - right[..., None]

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.exp(LogConfusion(self.n_classes)(value))

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return LogConfusion(self.n_classes)(value).sum(axis=-1)


class _RowsRV(DirichletRV):
    pass


class DirichletRows(pm.Dirichlet):
    """`pm.Dirichlet` without its checks of every value, which cost as much as the density."""

    rv_op = _RowsRV()

    def logp(value: TensorVariable, a: TensorVariable) -> TensorVariable:
        constant = pt.gammaln(a.sum(axis=-1)) - pt.gammaln(a).sum(axis=-1)
        return ((a - 1) * pt.log(value)).sum(axis=-1) + constant


class PossibleMistakeOdds(MistakeOdds):
    """For `PartialRows`. The odds of a mistake that cannot happen are idle, and standard normal."""

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        right = pt.diagonal(value, axis1=-2, axis2=-1)[..., None]
        return super().forward(pt.where(inputs[-1] > 0, value, right))

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        cells = super().backward(value) * (inputs[-1] > 0)
        return cells / cells.sum(axis=-1, keepdims=True)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        is_idle = pt.eq(inputs[-1], 0)
        idle = _off_diagonal(is_idle, self.n_classes) * value
        return (pt.log(self.backward(value, *inputs) + is_idle)).sum(-1) - (idle**2).sum(-1) / 2


class _PartialRowsRV(DirichletRV):
    pass


class PartialRows(pm.Dirichlet):
    """A Dirichlet in which a concentration of 0 holds its cell at 0."""

    rv_op = _PartialRowsRV()

    def logp(value: TensorVariable, a: TensorVariable) -> TensorVariable:
        is_zero = pt.eq(a, 0)
        constant = pt.gammaln(a.sum(axis=-1)) - pt.gammaln(a + is_zero).sum(axis=-1)
        return ((a - 1) * pt.log(value + is_zero)).sum(axis=-1) + constant


class _MixtureRV(SymbolicRandomVariable):
    name = "normal_mixture"
    extended_signature = "[rng],[size],(m),(m),()->[rng],()"
    _print_name = ("NormalMixture", "\\operatorname{NormalMixture}")

    @classmethod
    def rv_op(
        cls, *parameters: TensorVariable, size: int | None = None, rng: Variable | None = None
    ) -> TensorVariable:
        log_weights, centre, spread = map(pt.as_tensor, parameters)
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        state, member = pt.random.categorical(
            pt.exp(log_weights), size=size, rng=rng, return_next_rng=True
        )
        state, draws = pt.random.normal(centre[member], spread, rng=state, return_next_rng=True)
        op_class = _VectorMixtureRV if centre.ndim > 1 else _MixtureRV
        inputs = [rng, size, log_weights, centre, spread]
        return op_class(inputs=inputs, outputs=[state, draws])(*inputs)


class _VectorMixtureRV(_MixtureRV):
    extended_signature = "[rng],[size],(m),(m,d),()->[rng],(d)"


class NormalMixture(Continuous):
    """Row j is Normal(``centre[m]``, ``spread``) with probability exp(``log_weights[j, m]``).

    `pm.Mixture` has no cheap form for vectors, and `pickle` cannot store a `pm.CustomDist`.
    """

    rv_type = _MixtureRV
    rv_op = _MixtureRV.rv_op

    @classmethod
    def dist(cls, *parameters: TensorVariable, **kwargs: object) -> TensorVariable:
        return super().dist(list(parameters), **kwargs)

    def logp(value: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
        return pt.logsumexp(log_joint(value, *parameters), axis=-1)

    def support_point(
        rv: TensorVariable, size: TensorVariable, *parameters: TensorVariable
    ) -> TensorVariable:
        log_weights, centre, _ = parameters
        return pt.exp(log_weights) @ centre


def log_joint(
    value: TensorVariable,
    log_weights: TensorVariable,
    centre: TensorVariable,
    spread: TensorVariable,
) -> TensorVariable:
    """log p(component, value), by row and component."""
    density = pm.logp(pm.Normal.dist(centre, spread), value[:, None])
    return log_weights + (density.sum(axis=-1) if density.ndim > 2 else density)
