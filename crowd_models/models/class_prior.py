"""The first half of a model: the probability of each class before any vote is seen."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arguments import positive
from crowd_models._util.arrays import mean_shares
from crowd_models._util.errors import InputError
from crowd_models._util.types import ById
from crowd_models._util.wording import listed
from crowd_models.data.annotations import Annotations
from crowd_models.data.ids import by_id
from crowd_models.kernels.conditionals import FLOOR

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Shares = Literal["uniform"] | ById


class ClassPrior(NamedTuple):
    """Class shares learned under Dirichlet(``concentration``), or fixed if that is empty."""

    shares: np.ndarray
    concentration: np.ndarray

    @property
    def is_fixed(self) -> bool:
        return not len(self.concentration)

    @property
    def settings(self) -> dict[str, list[float]]:
        if self.is_fixed:
            return {"prevalence": self.shares.tolist()}
        return {"prevalence_prior": self.concentration.tolist()}

    def variable(self) -> TensorVariable:
        """Add `prevalence` to the model in context."""
        import pymc as pm  # slow, and `aggregate` uses this file without it

        if self.is_fixed:
            return pm.Deterministic("prevalence", pm.math.constant(self.shares), dims="true_class")
        return pm.Dirichlet("prevalence", self.concentration, dims="true_class")

    def m_step(self, class_sizes: np.ndarray) -> tuple[np.ndarray, float]:
        """The most probable shares, on the log-odds scale, and their log prior."""
        if self.is_fixed:
            return self.shares.copy(), 0.0
        shares = mean_shares(np.maximum(self.concentration + class_sizes, FLOOR))
        return shares, float(self.concentration @ np.log(shares))


def read_class_prior(data: Annotations, shares: Shares | None, prior: ById | None) -> ClassPrior:
    """Read a factory's ``prevalence`` and ``prevalence_prior``."""
    if shares is None:
        prior = 1 if prior is None else prior
        concentration = _by_class("prevalence_prior", prior, data.classes)
        return ClassPrior(mean_shares(concentration), concentration)
    if prior is not None:
        raise InputError("Give prevalence to fix the class shares, or prevalence_prior, not both.")
    if isinstance(shares, str):
        if shares != "uniform":
            raise InputError(f'prevalence must be "uniform" or the class shares, not {shares!r}.')
        shares = 1 / len(data.classes)
    fixed = _by_class("prevalence", shares, data.classes)
    if abs(fixed.sum() - 1) > 0.011:  # allows for shares rounded to two decimals
        raise InputError(f"The shares in prevalence must sum to 1, not {fixed.sum():g}.")
    return ClassPrior(mean_shares(fixed), np.empty(0))


def _by_class(name: str, value: ById, classes: pd.Index) -> np.ndarray:
    if (given := by_id(name, value, classes)) is not None:
        if missing := [label for position, label in enumerate(classes) if position not in given]:
            raise InputError(f"{name} lacks the class {listed(missing)}.")
        value = [given[position] for position in range(len(classes))]
    return positive(name, value, (len(classes),))
