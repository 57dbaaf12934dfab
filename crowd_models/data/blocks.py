"""Work on long arrays in pieces that fit the cache, on every core."""

from collections.abc import Callable

from crowd_models._util.threads import in_threads

BLOCK = 2**17


def in_blocks[R](function: Callable[[slice], R], length: int) -> list[R]:
    return in_threads(function, [slice(start, start + BLOCK) for start in range(0, length, BLOCK)])
