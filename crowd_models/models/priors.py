"""Priors that can differ by worker, brought to one form."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowd_models._util.arguments import positive
from crowd_models._util.errors import InputError
from crowd_models._util.types import ById
from crowd_models.data.ids import by_id


class WorkerPrior(NamedTuple):
    """A prior that all workers share, or that has a leading axis of workers."""

    values: np.ndarray
    each: np.ndarray
    """Always with that axis."""
    setting: Any
    """As JSON values that the factory accepts, also for data with more workers."""


def worker_prior(
    name: str,
    value: ById,
    default: ArrayLike,
    workers: pd.Index,
    shape: tuple[int, ...],
    *,
    read: Callable[[str, Any], np.ndarray] = positive,
) -> WorkerPrior:
    """Read one value for all, an array with one per worker, or a mapping for some workers."""
    if (given := by_id(name, value, workers)) is not None:
        entries = [read(name, given.get(position, default)) for position in range(len(workers))]
        if wrong := [entry.shape for entry in entries if entry.shape != shape]:
            raise InputError(f"{name} has an entry of shape {wrong[0]}, but needs shape {shape}.")
        values = np.stack(entries)
    else:
        values = read(name, value)
    if values.shape == shape:
        return WorkerPrior(
            values, np.tile(values, (len(workers), *[1] * len(shape))), values.tolist()
        )
    if values.shape != (len(workers), *shape):
        raise InputError(
            f"{name} has shape {values.shape}, but needs shape {shape}, "
            f"or {(len(workers), *shape)} to give each worker their own."
        )
    return WorkerPrior(values, values, dict(zip(map(str, workers), values.tolist(), strict=True)))
