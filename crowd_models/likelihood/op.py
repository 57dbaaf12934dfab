"""A PyTensor Op whose work is done by a numba kernel."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable

from crowd_models.kernels.compilation import Kernel
from crowd_models.likelihood.backends import with_backends


@with_backends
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
