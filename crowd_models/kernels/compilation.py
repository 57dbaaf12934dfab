"""How kernels are compiled and cached."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable

type Kernel = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "fastmath": {"arcp", "contract", "nsz"}}
_MOST_UNROLLED = 5


def source_hash(*functions: Kernel) -> str:
    """Digest the modules that define ``functions``, and every kernel module that they import."""
    names = {__name__, *(function.__module__ for function in functions)}
    unread = list(names)
    while unread:
        for value in vars(sys.modules[unread.pop()]).values():
            name = str(getattr(value, "__module__", "")) if callable(value) else ""
            if name.startswith(str(__package__)) and name not in names:
                names.add(name)
                unread.append(name)
    sources = (Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(names))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


def compiled(function: Kernel, *, around: Kernel | None = None) -> Kernel:
    """Compile a function that Python calls: cached on disk, and free of the GIL.

    numba's cache watches only the file that defines a function, so an edit to a callee would go
    unseen. The cache files are named after ``__qualname__``, which therefore takes a hash of all
    the source. ``around`` is the function that ``function`` closes over, if any.
    """
    named = around or function
    prefix = f"{named.__module__.rpartition('.')[2]}_{named.__name__}_{function.__name__}"
    function.__qualname__ = f"{prefix}_{source_hash(function, named)}"
    dispatcher = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    dispatcher.__module__ = named.__module__  # where its callers' hashes should look
    return dispatcher


def jitable(function: Kernel) -> Kernel:
    """Let compiled code call ``function``, or pass it on, and still be cached."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Kernel) -> Kernel:
    """Like `jitable`, for inner loops: always inlined, and unable to allocate arrays."""
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


@intrinsic
def _stack_memory(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), _MOST_UNROLLED)

    return numba.types.CPointer(numba.float64)(), generate


def specialised(body: Kernel) -> Kernel:
    """Compile ``body(classes, scratch, prevalence, *args)`` as ``kernel(prevalence, *args)``.

    ``classes`` and ``scratch`` have an entry for each class. For the usual counts, ``classes`` is
    a tuple, whose length is part of its type, and ``scratch`` is on the stack: LLVM then unrolls
    the loops over classes and keeps their sums in registers. All the versions are compiled
    together, so no data set compiles the kernel again.
    """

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

    return compiled(kernel, around=body)


@cache
def _announce() -> None:
    print("compiling, first run only", file=sys.stderr, flush=True)


class _Announcer(event.Listener):
    def on_start(self, compilation: Any) -> None:
        # What has no cache is compiled on every run, and quickly.
        if compilation.data["dispatcher"].stats.cache_path:
            _announce()

    def on_end(self, compilation: Any) -> None:
        pass


@contextmanager
def announce_compilation() -> Iterator[None]:
    """Say so on standard error, once, if code is compiled that the cache does not yet hold."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
