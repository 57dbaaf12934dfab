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
from crowd_models.kernels.marginal import ONE_ROW
from crowd_models.models.conditional_prior import ConditionalPrior
from crowd_models.models.item_priors import ClassEstimate, Terms

if TYPE_CHECKING:
    from crowd_models.likelihood.votes import PriorRows

type Shares = Literal["uniform"] | ById


class SharedPrior(NamedTuple):
    """The same class shares for every item: learned under Dirichlet(``concentration``), or fixed
    if that is empty."""

    shares: np.ndarray
    concentration: np.ndarray

    @property
    def is_fixed(self) -> bool:
        return not len(self.concentration)

    @property
    def row(self) -> np.ndarray:
        """Each item's row in the table of class probabilities."""
        return ONE_ROW

    @property
    def settings(self) -> dict[str, list[float]]:
        if self.is_fixed:
            return {"prevalence": self.shares.tolist()}
        return {"prevalence_prior": self.concentration.tolist()}

    def variables(self) -> PriorRows:
        """Add `prevalence` to the model in context."""
        import pymc as pm  # slow, and `aggregate` uses this file without it

        if self.is_fixed:
            shares = pm.Deterministic(
                "prevalence", pm.math.constant(self.shares), dims="true_class"
            )
        else:
            shares = pm.Dirichlet("prevalence", self.concentration, dims="true_class")
        return shares[None], ONE_ROW

    def sizes(self, classes: np.ndarray) -> np.ndarray:
        """The sums, by row, of each item's class probabilities."""
        return classes.sum(axis=0, keepdims=True)

    def anchored(self, items: np.ndarray) -> SharedPrior:
        """With more prior items, by group and class."""
        return self._replace(concentration=self.concentration + items.sum(axis=0))

    def flattened(self) -> SharedPrior:
        return self._replace(concentration=0 * self.concentration)

    def m_step(self, class_sizes: np.ndarray, before: Terms | None = None) -> ClassEstimate:
        """The most probable shares, on the log-odds scale."""
        if self.is_fixed:
            shares, log_prior = self.shares.copy(), 0.0
        else:
            shares = mean_shares(np.maximum(self.concentration + class_sizes[0], FLOOR))
            log_prior = float(self.concentration @ np.log(shares))
        concentration = self.concentration.reshape(-1, len(shares))
        return ClassEstimate({"prevalence": shares}, shares[None], concentration, log_prior)


type ClassPrior = SharedPrior | ConditionalPrior


def read_class_prior(data: Annotations, shares: Shares | None, prior: ById | None) -> ClassPrior:
    """Read a factory's ``prevalence`` and ``prevalence_prior``."""
    if shares is None:
        prior = 1 if prior is None else prior
        concentration = _by_class("prevalence_prior", prior, data.classes)
        if data.covariates.tables:
            return ConditionalPrior(concentration, data.covariates)
        return SharedPrior(mean_shares(concentration), concentration)
    if data.covariates.tables:
        raise InputError(
            "prevalence fixes the class shares, so it cannot be used with groups, item_prior or "
            "features. Use prevalence_prior."
        )
    if prior is not None:
        raise InputError("Give prevalence to fix the class shares, or prevalence_prior, not both.")
    if isinstance(shares, str):
        if shares != "uniform":
            raise InputError(f'prevalence must be "uniform" or the class shares, not {shares!r}.')
        shares = 1 / len(data.classes)
    fixed = _by_class("prevalence", shares, data.classes)
    if abs(fixed.sum() - 1) > 0.011:  # allows for shares rounded to two decimals
        raise InputError(f"The shares in prevalence must sum to 1, not {fixed.sum():g}.")
    return SharedPrior(mean_shares(fixed), np.empty(0))


def _by_class(name: str, value: ById, classes: pd.Index) -> np.ndarray:
    if (given := by_id(name, value, classes)) is not None:
        if missing := [label for position, label in enumerate(classes) if position not in given]:
            raise InputError(f"{name} lacks the class {listed(missing)}.")
        value = [given[position] for position in range(len(classes))]
    return positive(name, value, (len(classes),))
