"""The likelihood with the class summed out, as a PyTensor Op for the numba and JAX backends.

    log p(votes on item i) = log Σ_k prior[prior_row[i], k] Π_{votes v on i} table[rows[v], k]

Every Op here takes ``(prior, table, offsets, rows, gold, prior_row)``, as in `kernels.marginal`.
"""

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from crowd_models.kernels.compilation import Kernel, compiled, jitable, source_hash
from crowd_models.kernels.marginal import KernelVotes, expected_counts, item_log_likelihood

type Tensors = list[TensorVariable]
type Shapes = list[tuple[TensorVariable | int, ...]]


def with_backends[T: type](op_class: T) -> T:
    """Have numba run an Op's ``kernel``, and JAX the graph that its ``as_graph`` builds."""

    @register_funcify_and_cache_key(op_class)
    def numba_form(op: "KernelOp", node: Apply, **kwargs: object) -> tuple[Kernel, str]:
        # PyTensor's default key ignores the source, and would serve an edited kernel's old results.
        return op.kernel, f"{type(op).__name__}_{source_hash(op.kernel)}"

    @node_rewriter([op_class])
    def jax_form(fgraph: FunctionGraph, node: Apply) -> Tensors:
        return node.op.as_graph(*node.inputs)

    # A rewrite, where `jax_funcify.register` would import JAX for those who never use it.
    name = f"crowd_models_{op_class.__name__}"
    optdb.register(name, dfs_rewriter(jax_form), "jax", position=0.05)
    return op_class


@with_backends
class KernelOp(Op):
    """Subclasses give a compiled ``kernel``, and the same function ``as_graph`` for JAX."""

    __props__: tuple[str, ...] = ()
    kernel: Kernel
    output_ndims: tuple[int, ...]

    def as_graph(self, *inputs: TensorVariable) -> Tensors:
        raise NotImplementedError

    def make_node(self, *inputs: ArrayLike) -> Apply:
        outputs = [pt.tensor(dtype="float64", shape=(None,) * ndim) for ndim in self.output_ndims]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(
        self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray]]
    ) -> None:
        results = self.kernel(*inputs)
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            output[0] = result


@jitable
def _checked(
    prior: np.ndarray,
    table: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    gold: np.ndarray,
    prior_row: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, KernelVotes]:
    """The kernels' arguments. They trust their indices, which `pm.set_data` can change."""
    offsets = np.ascontiguousarray(offsets)
    rows = np.ascontiguousarray(rows)
    last_row = last_vote = last_prior = np.uint32(0)
    for vote in range(len(rows)):
        last_row = max(last_row, np.uint32(rows[vote]))
    for item in range(len(offsets)):
        last_vote = max(last_vote, np.uint32(offsets[item]))
    for item in range(len(prior_row)):
        last_prior = max(last_prior, np.uint32(prior_row[item]))
    fits = last_row < len(table) and last_vote <= len(rows) and len(offsets) == len(gold) + 1
    fits &= last_prior < len(prior) and (len(prior_row) == 0 or len(prior_row) == len(gold))
    if not fits or table.shape[1] != prior.shape[1]:
        raise ValueError("The votes do not fit the model's items, workers and classes.")
    votes = (offsets, rows, np.ascontiguousarray(gold), np.ascontiguousarray(prior_row))
    return np.ascontiguousarray(prior), np.ascontiguousarray(table), votes


@jitable
def _to_gradient(counts: np.ndarray, probabilities: np.ndarray) -> None:
    counts = counts.reshape(-1)
    probabilities = probabilities.reshape(-1)
    for cell in range(len(counts)):
        counts[cell] /= probabilities[cell] + (probabilities[cell] == 0)


@jitable
def _value_and_gradient(
    weights: np.ndarray | None, inputs: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, ...]:
    prior, table, votes = _checked(*inputs)
    class_sizes = np.zeros(prior.shape)
    counts = np.zeros(table.shape)
    value = expected_counts(prior, table, votes, weights, class_sizes, counts)
    _to_gradient(class_sizes, prior)
    _to_gradient(counts, table)
    return np.asarray(value), class_sizes, counts


@compiled
def _total(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
    return _value_and_gradient(None, inputs)


@compiled
def _weighted_gradient(weights: np.ndarray, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
    return _value_and_gradient(weights, inputs)[1:]


@compiled
def _per_item(*inputs: np.ndarray) -> np.ndarray:
    prior, table, votes = _checked(*inputs)
    out = np.empty(len(votes[2]))
    item_log_likelihood(prior, table, votes, out)
    return out


class ItemLogLikelihood(KernelOp):
    """One log-likelihood per item."""

    kernel = staticmethod(_per_item)
    output_ndims = (1,)

    def as_graph(self, *inputs: TensorVariable) -> Tensors:
        prior, table, offsets, rows, gold, prior_row = inputs
        item = pt.searchsorted(offsets, pt.arange(rows.shape[0]), side="right") - 1
        classes = pt.arange(prior.shape[1])
        allowed = (gold[:, None] < 0) | pt.eq(gold[:, None], classes)
        at = 0 if prior_row.type.shape == (0,) else prior_row
        joint = pt.where(allowed, pt.log(prior)[at], -np.inf)
        joint = joint[item].inc(pt.log(table)[rows])
        return [pt.logsumexp(joint, axis=1)]

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [shapes[4]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True]] * 2 + [[False]] * 4

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> Tensors:
        return [*WeightedGradient()(*cotangents, *inputs), *(disconnected_type() for _ in range(4))]


class WeightedGradient(KernelOp):
    """The gradient of Σ_i weights[i] · log p(votes on i); the weights are the first input."""

    kernel = staticmethod(_weighted_gradient)
    output_ndims = (2, 2)

    def as_graph(self, *inputs: TensorVariable) -> Tensors:
        weights, *rest = inputs
        [per_item] = ItemLogLikelihood().as_graph(*rest)
        return pt.grad(None, rest[:2], known_grads={per_item: weights})

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return list(shapes[1:3])


class TotalLogLikelihood(KernelOp):
    """The sum over items, and its gradient for prior and table, in one pass over the votes."""

    kernel = staticmethod(_total)
    output_ndims = (0, 2, 2)

    def as_graph(self, *inputs: TensorVariable) -> Tensors:
        total = ItemLogLikelihood().as_graph(*inputs)[0].sum()
        return [total, *pt.grad(total, inputs[:2])]

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [(), *shapes[:2]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] * 3] * 2 + [[False] * 3] * 4

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> Tensors:
        if all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            gradients = [cotangents[0] * gradient for gradient in outputs[1:]]
        else:
            gradients = [grad_not_implemented(self, i, inputs[i], "no Hessian") for i in (0, 1)]
        return [*gradients, *(disconnected_type() for _ in range(4))]


@register_canonicalize
@node_rewriter([Sum])
def _sum_in_the_kernel(fgraph: FunctionGraph, node: Apply) -> Tensors | None:
    """Fuse value and gradient. PyMC canonicalises the log density before it differentiates."""
    inner = node.inputs[0].owner
    if inner is None or not isinstance(inner.op, ItemLogLikelihood) or node.outputs[0].ndim:
        return None
    return [TotalLogLikelihood()(*inner.inputs)[0]]
