"""What the public functions accept, and checks on it."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowd_models._util.errors import InputError


def numbers(name: str, value: object) -> np.ndarray:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers in a regular shape, not {value!r:.80}.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.")
    return array


def positive(name: str, value: object, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """``value`` as positive floats. One number stands for all of ``shape``."""
    array = numbers(name, value)
    if (array <= 0).any():
        raise InputError(f"{name} must be positive, but holds {array.min():g}.")
    if shape is None:
        return array
    if array.shape not in ((), shape):
        raise InputError(f"{name} has shape {array.shape}, but needs shape {shape}.")
    return np.full(shape, array)


def integer(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


class ArrowTable(Protocol):
    """A table of Polars, PyArrow or another library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type TableLike = pd.DataFrame | ArrowTable | Mapping[str, ArrayLike]


type Truth = Mapping[Any, Hashable] | pd.Series | TableLike | Sequence[Hashable] | np.ndarray
"""Known classes: by item, or a table of item and class, or a sequence for items 0, 1, 2..."""


type ById = ArrayLike | Mapping[Any, ArrayLike] | pd.Series | pd.DataFrame
"""Numbers for all workers or classes, in order, or a mapping from their ids."""


type Seed = int | np.random.Generator | None


type File = str | PathLike[str]


type Settings = dict[str, Any]
"""A factory's or a sampler's own arguments, by name."""


def shaped_like(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """``value`` as numbers of this shape. It can leave out leading axes."""
    array = numbers(name, value)
    if array.shape != shape[len(shape) - array.ndim :]:
        raise InputError(f"{name} has shape {array.shape}, but needs shape {shape}.")
    return np.full(shape, array)
