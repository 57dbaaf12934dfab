"""Teaching PyTensor's numba and JAX backends our Ops: the only use of PyTensor's internals."""

from typing import Any

from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor import TensorVariable

from crowd_models.kernels.compilation import Kernel, source_hash


def with_backends[T: type](op_class: T) -> T:
    """Have numba run an Op's ``kernel``, and JAX the graph that its ``as_graph`` builds."""

    @register_funcify_and_cache_key(op_class)
    def numba_form(op: Any, node: Apply, **kwargs: Any) -> tuple[Kernel, str]:
        # PyTensor's default key ignores the source, and would serve an edited kernel's old results.
        return op.kernel, f"{type(op).__name__}_{source_hash(op.kernel)}"

    @node_rewriter([op_class])
    def jax_form(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable]:
        return node.op.as_graph(*node.inputs)

    # A rewrite, where `jax_funcify.register` would import JAX for those who never use it.
    name = f"crowd_models_{op_class.__name__}"
    optdb.register(name, dfs_rewriter(jax_form), "jax", position=0.05)
    return op_class


def draw_votes_with(op_class: type, kernel: Kernel) -> None:
    """Have numba draw a random variable of votes with ``kernel``."""

    @numba_core_rv_funcify.register(op_class)
    def numba_form(op: Any, node: Apply) -> tuple[Kernel, int]:
        @numba_njit
        def draw(
            rng: Any,
            prior: Any,
            confusion: Any,
            offsets: Any,
            source: Any,
            gold: Any,
            row: Any,
            weight: Any,
            exposure: Any,
        ) -> Any:
            return kernel(rng, prior, confusion, offsets, source, gold, row)

        return draw, int(source_hash(kernel), 16)
