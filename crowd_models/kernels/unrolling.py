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
    """Wrap ``body(classes, scratch, prevalence, *args)`` as ``kernel(prevalence, *args)``."""

    def kernel(prevalence: np.ndarray, *args: Any) -> Any:
        n = len(prevalence)
        if n == 2:
            return body((0, 1), numba.carray(_stack_memory(), 2), prevalence, *args)
        if n == 3:
            return body((0, 1, 2), numba.carray(_stack_memory(), 3), prevalence, *args)
        if n == 4:
            return body((0, 1, 2, 3), numba.carray(_stack_memory(), 4), prevalence, *args)
        if n == 5:
            return body((0, 1, 2, 3, 4), numba.carray(_stack_memory(), 5), prevalence, *args)
        return body(prevalence, np.empty(n), prevalence, *args)

    return kernel
