"""Work on long arrays in pieces that fit the cache, on every core. NumPy releases the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

BLOCK = 2**17


def in_threads[T, R](function: Callable[[T], R], parts: Sequence[T]) -> list[R]:
    if len(parts) < 2:
        return [function(part) for part in parts]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(function, parts))


def in_blocks[R](function: Callable[[slice], R], length: int) -> list[R]:
    return in_threads(function, [slice(start, start + BLOCK) for start in range(0, length, BLOCK)])
