"""How kernels are compiled, unrolled over classes, and cached.

For two to five classes a kernel gets its classes as a tuple, whose length is part of its type, and
its scratch space on the stack. LLVM then unrolls the loops and keeps their sums in registers.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, event
from numba.core.base import BaseContext
from numba.core.dispatcher import Dispatcher
from numba.extending import intrinsic, register_jitable

from crowd_models._util.caches import pytensor_has_no_cache, warn_of_no_cache

INLINE = {"forceinline": True, "_nrt": False}
"""Options under which a call costs nothing: it is inlined, and counts no references to arrays."""
_MOST_UNROLLED = 5
_KERNEL_FILES = sorted(Path(__file__).parents[1].glob("**/kernels/*.py"))
_OPTIONS = {"error_model": "numpy", "fastmath": {"arcp", "contract", "nsz"}}


type Kernel = Callable[..., Any]


def source_hash(*functions: Kernel) -> str:
    """A digest of the files that define ``functions``, and of all the kernels they could call."""
    own = sorted({inspect.getfile(inspect.unwrap(function)) for function in functions})
    files = [*_KERNEL_FILES, *map(Path, own)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def compiled(function: Kernel, *, around: Kernel | None = None) -> Kernel:
    """Compile a function that Python calls: cached on disk, and free of the GIL.

    numba's cache watches only the file that defines a function, so an edit to a callee would go
    unseen. The cache files are named after ``__qualname__``, which therefore takes a hash of all
    the source. ``around`` is the function that ``function`` closes over, if any.
    """
    named = around or function
    prefix = f"{named.__module__.rpartition('.')[2]}_{named.__name__}_{function.__name__}"
    function.__qualname__ = f"{prefix}_{source_hash(function, named)}"
    if pytensor_has_no_cache():
        warn_of_no_cache()
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # numba found no folder that it can write to
        warn_of_no_cache()
    return dispatcher


def jitable(function: Kernel) -> Kernel:
    """Let compiled code call ``function``, or pass it on, and still be cached."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Kernel) -> Kernel:
    """Like `jitable`, for inner loops: always inlined, and unable to allocate arrays."""
    return register_jitable(**INLINE, **_OPTIONS)(function)


def specialised(body: Kernel) -> Kernel:
    """Compile ``body(classes, scratch, prior, *args)`` as ``kernel(prior, *args)``.

    ``classes`` and ``scratch`` have an entry for each class. The versions for all numbers of
    classes are compiled together, so no data set compiles the kernel again.
    """
    return compiled(unrolled(body), around=body)


@intrinsic
def _stack_memory(typing_context: object) -> tuple[object, Kernel]:
    def generate(context: BaseContext, builder: object, signature: object, args: object) -> object:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), _MOST_UNROLLED)

    return numba.types.CPointer(numba.float64)(), generate


def unrolled(body: Kernel) -> Kernel:
    """Wrap ``body(classes, scratch, prior, *args)`` as ``kernel(prior, *args)``."""

    def kernel(prior: np.ndarray, *args: object) -> object:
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


@cache
def _announce() -> None:
    print("compiling, first run only", file=sys.stderr, flush=True)


class _Announcer(event.Listener):
    def on_start(self, compilation: event.Event) -> None:
        # What has no cache is compiled on every run, and quickly.
        dispatcher = compilation.data["dispatcher"]
        if isinstance(dispatcher, Dispatcher) and dispatcher.stats.cache_path:
            _announce()

    def on_end(self, compilation: event.Event) -> None:
        pass


@contextmanager
def announce_compilation() -> Iterator[None]:
    """Say so on standard error, once, if code is compiled that the cache does not yet hold."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
