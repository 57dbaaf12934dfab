"""Checks on numeric arguments."""

from typing import Any

import numpy as np

from crowd_models._util.errors import InputError


def numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers in a regular shape, not {value!r:.80}.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.")
    return array


def positive(name: str, value: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """``value`` as positive floats. One number stands for all of ``shape``."""
    array = numbers(name, value)
    if (array <= 0).any():
        raise InputError(f"{name} must be positive, but holds {array.min():g}.")
    if shape is None:
        return array
    if array.shape not in ((), shape):
        raise InputError(f"{name} has shape {array.shape}, but needs shape {shape}.")
    return np.full(shape, array)


def integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)
