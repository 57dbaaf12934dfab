"""One pass over the partitions, with the results merged in a tree."""

import operator
import warnings
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import batched
from typing import Any

from dask.delayed import Delayed, delayed

_BRANCHES = 8


def added(first: Any, second: Any) -> Any:
    """The sum of two results, field by field if they are tuples."""
    if not isinstance(first, tuple):
        return first + second
    return getattr(first, "_make", tuple)(map(added, first, second))


def shared(value: object) -> Delayed:
    """A value that many tasks read, and each process fetches once.

    It is part of the graph. Scattered data would be lost with the process that held it.
    """
    return delayed(value, traverse=False)


def mapped(work: Callable[[Any], Any], parts: Sequence[Delayed]) -> list[Delayed]:
    job, call = shared(work), delayed(operator.call)
    return [call(job, part) for part in parts]


def merged(parts: Sequence[Delayed], merge: Callable[[Any, Any], Any] = added) -> Any:
    """Compute the parts and merge them, in an order that does not depend on the cluster."""
    while len(parts) > 1:
        parts = [delayed(reduce)(merge, list(group)) for group in batched(parts, _BRANCHES)]
    with warnings.catch_warnings():  # it advises scattering, which `shared` avoids on purpose
        warnings.filterwarnings("ignore", "Sending large graph")
        return parts[0].compute(optimize_graph=False)


def total[T](work: Callable[[Any], T], parts: Sequence[Delayed]) -> T:
    """The sum of ``work`` over the parts."""
    return merged(mapped(work, parts))
