"""A PyTensor Op whose work is done by a numba kernel."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from crowd_models.kernels.compilation import Kernel, source_hash


class KernelOp(Op):
    """Subclasses give a compiled ``kernel``, and the same function ``as_graph`` for JAX."""

    __props__: tuple[str, ...] = ()
    kernel: Kernel
    output_ndims: tuple[int, ...]

    def as_graph(self, *inputs: TensorVariable) -> list[TensorVariable]:
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype="float64", shape=(None,) * ndim) for ndim in self.output_ndims]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        results = self.kernel(*inputs)
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            output[0] = result


@register_funcify_and_cache_key(KernelOp)
def _numba_form(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Kernel, str]:
    # PyTensor's default key ignores the source, and would serve an edited kernel's old results.
    return op.kernel, f"{type(op).__name__}_{source_hash(op.kernel)}"


@node_rewriter([KernelOp])
def _jax_form(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable]:
    return node.op.as_graph(*node.inputs)


# A rewrite, where `jax_funcify.register` would import JAX for those who never use it.
optdb.register("crowd_models_jax_form", dfs_rewriter(_jax_form), "jax", position=0.05)
