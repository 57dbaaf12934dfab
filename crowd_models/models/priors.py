"""Check the priors that users pass, and bring them to one form."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from crowd_models._util.arguments import positive
from crowd_models._util.arrays import mean_shares
from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed
from crowd_models.data.annotations import Annotations
from crowd_models.data.ids import by_id

# The default prevalence prior is worth this many items. A flat one lets two workers who always
# give one answer pass, in a small study, for good workers on data that is all of that class.
_PRIOR_ITEMS = 20


class WorkerPrior(NamedTuple):
    """A prior that all workers share, or that has a leading axis of workers."""

    values: np.ndarray
    each: np.ndarray
    """Always with that axis."""
    setting: Any
    """As JSON values that the factory accepts, also for data with more workers."""


def worker_prior(
    name: str,
    value: Any,
    default: Any,
    workers: pd.Index,
    shape: tuple[int, ...],
    *,
    read: Callable[[str, Any], np.ndarray] = positive,
) -> WorkerPrior:
    """Read one value for all, an array with one a worker, or a mapping for some workers."""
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


class Prevalence(NamedTuple):
    """The class shares: fixed, with an empty ``prior``, or learned under Dirichlet(prior)."""

    shares: np.ndarray
    prior: np.ndarray

    @property
    def settings(self) -> dict[str, Any]:
        if len(self.prior):
            return {"prevalence_prior": self.prior.tolist()}
        return {"prevalence": self.shares.tolist()}

    def variable(self) -> TensorVariable:
        """Add `prevalence` to the model in context."""
        if len(self.prior):
            return pm.Dirichlet("prevalence", self.prior, dims="true_class")
        return pm.Deterministic("prevalence", pm.math.constant(self.shares), dims="true_class")


def read_prevalence(data: Annotations, shares: Any, prior: Any) -> Prevalence:
    """Read a factory's ``prevalence`` and ``prevalence_prior``."""
    n_classes = len(data.classes)
    if shares is None:
        prior = max(_PRIOR_ITEMS / n_classes, 1) if prior is None else prior
        prior = _by_class("prevalence_prior", prior, data.classes)
        return Prevalence(mean_shares(prior), prior)
    if prior is not None:
        raise InputError("Give prevalence to fix the class shares, or prevalence_prior, not both.")
    if isinstance(shares, str):
        if shares != "uniform":
            raise InputError(f'prevalence must be "uniform" or the class shares, not {shares!r}.')
        shares = 1 / n_classes
    shares = _by_class("prevalence", shares, data.classes)
    if abs(shares.sum() - 1) > 0.011:  # allows for shares rounded to two decimals
        raise InputError(f"The shares in prevalence must sum to 1, not {shares.sum():g}.")
    return Prevalence(mean_shares(shares), np.empty(0))


def _by_class(name: str, value: Any, classes: pd.Index) -> np.ndarray:
    if (given := by_id(name, value, classes)) is not None:
        if missing := [label for position, label in enumerate(classes) if position not in given]:
            raise InputError(f"{name} lacks the class {listed(missing)}.")
        value = [given[position] for position in range(len(classes))]
    return positive(name, value, (len(classes),))
