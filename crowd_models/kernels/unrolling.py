"""Fast loops over classes. This is the only module that uses numba's internals.

For two to five classes a kernel gets its classes as a tuple, whose length is part of its type, and
its scratch space on the stack. LLVM then unrolls the loops and keeps their sums in registers.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

INLINE = {"forceinline": True, "_nrt": False}
"""Options under which a call costs nothing: it is inlined, and counts no references to arrays."""

_MOST_UNROLLED = 5


@intrinsic
def _stack_memory(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), _MOST_UNROLLED)

    return numba.types.CPointer(numba.float64)(), generate


def unrolled(body: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap ``body(classes, scratch, prior, *args)`` as ``kernel(prior, *args)``."""

    def kernel(prior: np.ndarray, *args: Any) -> Any:
        n = prior.shape[1]
        if n == 2:
            return body((0, 1), numba.carray(_stack_memory(), 2), prior, *args)
        if n == 3:
            return body((0, 1, 2), numba.carray(_stack_memory(), 3), prior, *args)
        if n == 4:
            return body((0, 1, 2, 3), numba.carray(_stack_memory(), 4), prior, *args)
        if n == 5:
            return body((0, 1, 2, 3, 4), numba.carray(_stack_memory(), 5), prior, *args)
        return body(prior[0], np.empty(n), prior, *args)

    return kernel
