"""The first half of a model: the probability of each class before any vote is seen.

    P(item i is of class k) ∝ shares[group of i, k] · exp(lift[i, k])
    lift[i] = trust · log(item_prior[i] / its mean) + standardised features[i] @ coefficients

A term is left out where its variable is.

    base_rate ~ Dirichlet(prevalence_prior)
    group_prevalence[g] ~ Dirichlet(group_pooling · base_rate + 1 / 2K)     (Hui and Walter 1980)
    group_pooling ~ Gamma(2, 1 / 3K)
    trust ~ HalfNormal(1.5)
    coefficients[f] ~ ZeroSumNormal(coefficient_spread)                     (Raykar et al. 2010)
    coefficient_spread ~ LogNormal(-log √features, 1)

`prevalence` is the mean of the items' class probabilities. One update serves Gibbs and, without a
generator, EM. There the two scales would collapse at the joint mode, so EM's objective has the
Laplace factor of what each of them governs.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import gammaln, log_softmax, softmax

from crowd_models._util.arguments import ById, Settings
from crowd_models._util.arrays import mean_shares
from crowd_models.kernels.marginal import ONE_ROW
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.covariates import Covariates, stored_name
from crowd_models.kinds.classes.kernels.conditionals import FLOOR, Rng, hamiltonian_move, step

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

    from crowd_models.kinds.classes.likelihood import PriorRows

TRUSTS = {"trust": "item_prior", "classifier_trust": "predicted"}
"""The table that each of these variables multiplies."""
OWN = "item_prevalence"
"""What a user's own `prevalence` is called once it is read, if it has a row per item."""
STANDARD = "standard_coefficients"
"""Of the standardised features. ``coefficients`` are in the user's units."""
TERM_DIMS = {
    "prevalence": ("true_class",),
    "base_rate": ("true_class",),
    "group_prevalence": ("group", "true_class"),
    "group_pooling": (),
    "trust": (),
    "classifier_trust": (),
    "coefficients": ("feature", "true_class"),
    STANDARD: ("feature", "true_class"),
    "unit_coefficients": ("feature", "true_class"),
    "coefficient_spread": (),
    OWN: ("item", "true_class"),
}
_EM_STEPS = 5
_SPREAD_STEP = 0.3  # the widths of two updates, on the log scale
_TRUST_STEP = 0.5


type Terms = Mapping[str, np.ndarray]
"""One value of each of a class prior's variables."""


class ClassEstimate(NamedTuple):
    """A class prior's variables, and the kernels' table of class probabilities that they give."""

    terms: Terms
    table: np.ndarray
    concentration: np.ndarray
    """Of the rows' Dirichlet prior, if Gibbs can draw them from the class sizes alone."""
    log_prior: float

    @property
    def prevalence(self) -> np.ndarray:
        return self.terms["prevalence"]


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
        import pymc as pm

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
            shares = self.shares.copy()
            log_prior = 0.0
        else:
            shares = mean_shares(np.maximum(self.concentration + class_sizes[0], FLOOR))
            log_prior = float(self.concentration @ np.log(shares))
        concentration = self.concentration.reshape(-1, len(shares))
        return ClassEstimate({"prevalence": shares}, shares[None], concentration, log_prior)


@dataclass(frozen=True, eq=False)
class ConditionalPrior:
    """With the methods of a `SharedPrior`. A ``concentration`` of 0 gives maximum likelihood. If it
    has a row for each group, the groups are not pooled, and ``base_rate`` is their mean."""

    concentration: np.ndarray
    covariates: Covariates
    anchor: np.ndarray | float = 0.0
    """Prior items, by group and class."""
    most_trust: Mapping[str, float] = field(default_factory=dict)
    """Caps for EM, by variable."""
    is_fixed = False

    @property
    def shares(self) -> np.ndarray:
        return mean_shares(np.atleast_2d(self.concentration)).mean(axis=0)

    @property
    def settings(self) -> Settings:
        if self.concentration.ndim > 1:
            groups = self.covariates.coordinates()["group"]
            rows = zip(map(str, groups), self.concentration.tolist(), strict=True)
            return {"prevalence_prior": dict(rows)}
        return {"prevalence_prior": self.concentration.tolist()}

    @cached_property
    def row(self) -> np.ndarray:
        items = np.arange(len(self.covariates.row))
        return np.array(items if self.covariates.by_item else self._group, np.int32)

    def variables(self) -> PriorRows:
        import pymc as pm
        import pytensor.tensor as pt

        arrays = self.covariates.arrays()
        data = {name: pm.Data(name, values, dims=dims) for name, (dims, values) in arrays.items()}
        tables = {name: data[stored_name(name)] for name in self.covariates.tables}
        shares = self._add_shares()
        if not self.covariates.by_item:
            weights = mean_shares(self._members.sum(axis=1))
            pm.Deterministic("prevalence", weights @ shares, dims="true_class")
            return shares, tables["groups"]

        logits = pt.log(shares)[tables["groups"]] if "groups" in tables else pt.log(shares)
        for name in self._trusts:
            logits += pm.HalfNormal(name, CONSTANTS.trust_sd) * tables[TRUSTS[name]]
        if "features" in tables:
            spread = pm.LogNormal(
                "coefficient_spread", self._regression.usual_spread, CONSTANTS.spread_sd
            )
            dims = TERM_DIMS["coefficients"]
            unit = pm.ZeroSumNormal("unit_coefficients", dims=dims)
            standard = pm.Deterministic(STANDARD, spread * unit, dims=dims)
            pm.Deterministic("coefficients", standard / data["feature_scale"][:, None], dims=dims)
            logits += tables["features"] @ standard
        prior = pm.math.softmax(logits, axis=-1)
        pm.Deterministic("prevalence", prior.mean(axis=0), dims="true_class")
        return prior, pt.arange(prior.shape[0], dtype="int32")

    def _add_shares(self) -> TensorVariable:
        """Groups by classes."""
        import pymc as pm

        dims = TERM_DIMS["group_prevalence"]
        if self.concentration.ndim > 1:
            shares = pm.Dirichlet("group_prevalence", self.concentration + self.anchor, dims=dims)
            pm.Deterministic("base_rate", shares.mean(axis=0), dims="true_class")
            return shares
        if "groups" not in self.covariates:
            overall = self.concentration + np.ravel(self.anchor)
            return pm.Dirichlet("base_rate", overall, dims="true_class")[None]
        n_classes = len(self.concentration)
        base_rate = pm.Dirichlet("base_rate", self.concentration, dims="true_class")
        pooling = pm.Gamma("group_pooling", 2, 1 / (CONSTANTS.group_pooling * n_classes))
        concentration = pooling * base_rate + CONSTANTS.dirichlet_floor / n_classes
        shares = pm.Dirichlet("group_prevalence", concentration, dims=dims)
        if np.any(self.anchor):
            pm.Potential("anchor", (self.anchor * pm.math.log(shares)).sum())
        return shares

    def sizes(self, classes: np.ndarray) -> np.ndarray:
        return classes.copy() if self.covariates.by_item else self._members @ classes

    def anchored(self, items: np.ndarray) -> ConditionalPrior:
        return replace(self, anchor=self.anchor + items)

    def flattened(self) -> ConditionalPrior:
        return replace(self, concentration=0 * self.concentration, anchor=0.0)

    def m_step(self, class_sizes: np.ndarray, before: Terms | None = None) -> ClassEstimate:
        return self.update(None, class_sizes, before or self._start(class_sizes))

    def update(self, rng: Rng, class_sizes: np.ndarray, before: Terms) -> ClassEstimate:
        """Draw each variable given the rest, or raise EM's objective by each in turn."""
        terms = {name: np.array(value) for name, value in before.items()}
        known = self.covariates
        name = "group_prevalence" if "groups" in known else "base_rate"
        sizes = self._members @ class_sizes if known.by_item else class_sizes
        lift = lift_of(terms, known)
        shares = self._shares(rng, np.atleast_2d(terms[name]), self._alpha(terms), sizes, lift)
        terms[name] = shares.reshape(terms[name].shape)
        if self.concentration.ndim > 1:
            terms["base_rate"] = shares.mean(axis=0)
        if self._is_pooled:
            log_prior = self._pool(rng, terms, sizes.sum(axis=1))
            log_prior += np.sum(self.anchor * np.log(shares))
        else:
            log_prior = np.sum(self._alpha(terms) * np.log(shares))
        if lift is None:
            terms["prevalence"] = mean_shares(sizes.sum(axis=1)) @ shares
            return ClassEstimate(terms, shares, self._alpha(terms), float(log_prior))

        logits = lift + np.log(shares)[self._group]
        for name in self._trusts:
            logits, of_trust = self._trust(rng, terms, name, logits, class_sizes)
            log_prior += of_trust
        if "features" in known:
            logits, of_slopes = self._regression.update(
                rng, terms, logits, class_sizes, self._is_flat
            )
            log_prior += of_slopes
            terms["coefficients"] = terms[STANDARD] / known.constants["feature_scale"][:, None]
        table = np.maximum(softmax(logits, axis=1), FLOOR)
        terms["prevalence"] = table.mean(axis=0)
        return ClassEstimate(terms, table, table[:0].copy(), float(log_prior))

    @property
    def _is_flat(self) -> bool:
        return not self.concentration.any()

    @property
    def _is_pooled(self) -> bool:
        return "groups" in self.covariates and self.concentration.ndim == 1 and not self._is_flat

    @property
    def _trusts(self) -> list[str]:
        return [name for name, table in TRUSTS.items() if table in self.covariates]

    @cached_property
    def _group(self) -> np.ndarray:
        return self.covariates.group

    @cached_property
    def _members(self) -> csr_array:
        return self.covariates.members()

    @cached_property
    def _regression(self) -> Regression:
        return Regression.of(self.covariates["features"])

    def _start(self, class_sizes: np.ndarray) -> Terms:
        n_classes = class_sizes.shape[1]
        known = self.covariates
        shares = mean_shares(class_sizes.sum(axis=0) + 1)
        terms = {"base_rate": shares}
        for name in self._trusts:
            terms[name] = np.array(1 / max(known[TRUSTS[name]].std(), 2))
        if "groups" in known:
            terms["group_prevalence"] = np.tile(shares, (len(known.group_names), 1))
        if "groups" in known and self.concentration.ndim == 1:
            terms["group_pooling"] = np.array(
                0.0 if self._is_flat else CONSTANTS.group_pooling * n_classes, float
            )
        if "features" in known:
            terms |= self._regression.start(n_classes)
        return terms

    def _alpha(self, terms: Terms) -> np.ndarray:
        """The concentration of each group's shares."""
        alpha = self.concentration
        if self._is_pooled:
            alpha = terms["group_pooling"] * terms["base_rate"] + CONSTANTS.dirichlet_floor / len(
                alpha
            )
        return np.full((self._members.shape[0], alpha.shape[-1]), alpha) + self.anchor

    def _shares(
        self,
        rng: Rng,
        shares: np.ndarray,
        alpha: np.ndarray,
        sizes: np.ndarray,
        lift: np.ndarray | None,
    ) -> np.ndarray:
        """Scaled to independent gammas, and given an exponential wait for each item, the shares are
        conjugate whatever the lift (Caron and Doucet 2012). EM takes the means of all three."""

        def gamma(shape: np.ndarray) -> np.ndarray:
            return np.maximum(shape if rng is None else rng.standard_gamma(shape), FLOOR)

        rate = 1.0
        if lift is not None:
            odds = softmax(lift, axis=1)
            waits = gamma(np.ones(len(odds))) / np.einsum("ik,ik->i", odds, shares[self._group])
            rate = gamma(alpha.sum(axis=1))[:, None] + self._members @ (waits[:, None] * odds)
        return np.maximum(mean_shares(gamma(alpha + sizes) / rate), FLOOR)

    def _pool(self, rng: Rng, terms: dict[str, np.ndarray], n_items: np.ndarray) -> float:
        """Update ``group_pooling`` and ``base_rate`` by way of the log of their product."""
        log_shares = np.log(terms["group_prevalence"]).sum(axis=0)
        n_classes = len(self.concentration)
        logs = np.log(terms["group_pooling"] * terms["base_rate"])

        def density(move: float, direction: np.ndarray) -> float:
            moved = logs + move * direction
            weights = np.exp(moved)
            pooling = weights.sum()
            alpha = weights + CONSTANTS.dirichlet_floor / n_classes
            normaliser = gammaln(alpha.sum()) - gammaln(alpha).sum()
            total = alpha @ log_shares + len(n_items) * normaliser
            total += self.concentration @ (moved - math.log(pooling))
            total += 2 * math.log(pooling) - pooling / (CONSTANTS.group_pooling * n_classes)
            if rng is None:
                total -= (n_classes - 1) / 2 * np.log(alpha.sum() + n_items).sum()
            return total

        for direction in (*np.eye(n_classes), np.ones(n_classes)):
            logs += direction * step(rng, density, 0.0, 2 / math.sqrt(len(n_items)), (direction,))
        terms["group_pooling"] = np.array(np.exp(logs).sum())
        terms["base_rate"] = softmax(logs)
        return density(0.0, logs)

    def _trust(
        self,
        rng: Rng,
        terms: dict[str, np.ndarray],
        name: str,
        logits: np.ndarray,
        classes: np.ndarray,
    ) -> tuple[np.ndarray, float]:
        opinion = self.covariates[TRUSTS[name]]
        rest = logits - terms[name] * opinion

        def log_prior(log_trust: float) -> float:
            return (
                0.0
                if self._is_flat
                else log_trust - (math.exp(log_trust) / CONSTANTS.trust_sd) ** 2 / 2
            )

        def density(x: float) -> float:
            return _log_likelihood(rest + math.exp(x) * opinion, classes) + log_prior(x)

        log_trust = step(rng, density, math.log(max(float(terms[name]), 1e-8)), _TRUST_STEP, ())
        terms[name] = np.array(min(math.exp(log_trust), self.most_trust.get(name, np.inf)))
        return rest + terms[name] * opinion, log_prior(math.log(terms[name]))


type ClassPrior = SharedPrior | ConditionalPrior


def lift_of(terms: Terms, covariates: Covariates) -> np.ndarray | None:
    """Items by classes; None if the items of a group are alike."""
    parts = [terms[name] * covariates[table] for name, table in TRUSTS.items() if name in terms]
    if "coefficients" in terms:  # formats 1 and 2 have only these, for the standardised features
        parts.append(covariates["features"] @ terms.get(STANDARD, terms["coefficients"]))
    return sum(parts[1:], parts[0]) if parts else None


def _log_likelihood(logits: np.ndarray, classes: np.ndarray) -> float:
    return float(np.vdot(classes, log_softmax(logits, axis=1)))


class Regression(NamedTuple):
    """The features along their principal axes, where the posterior is nearly uncorrelated."""

    rotated: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    """The sum of squares along each axis."""

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        features = features.astype(float)
        variances, axes = np.linalg.eigh(features.T @ features)
        return cls(features @ axes, axes, variances.clip(0))

    @property
    def usual_spread(self) -> float:
        """Its log, at which all the features together move a logit by about 1."""
        return -math.log(len(self.axes)) / 2

    def start(self, n_classes: int) -> dict[str, np.ndarray]:
        zeros = np.zeros((len(self.axes), n_classes))
        spread = np.array(math.exp(self.usual_spread))
        names = "coefficients", STANDARD, "unit_coefficients"
        return dict.fromkeys(names, zeros) | {"coefficient_spread": spread}

    def update(
        self,
        rng: Rng,
        terms: dict[str, np.ndarray],
        logits: np.ndarray,
        classes: np.ndarray,
        is_flat: bool,
    ) -> tuple[np.ndarray, float]:
        """Change ``terms``, and return the new logits and the log prior."""
        slopes = self.axes.T @ terms[STANDARD]
        spread = float(terms["coefficient_spread"])
        rest = logits - self.rotated @ slopes
        n_classes = logits.shape[1]
        precision = (not is_flat) / spread**2
        curvature = self.variances / n_classes
        scale = (curvature + 1 / spread**2)[:, None] ** -0.5

        def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
            slopes = scale * x.reshape(-1, n_classes)
            logs = log_softmax(rest + self.rotated @ slopes, axis=1)
            gradient = self.rotated.T @ (np.exp(logs) - classes) + precision * slopes
            value = precision * np.vdot(slopes, slopes) / 2 - np.vdot(classes, logs)
            return value, (scale * gradient).ravel()

        x = (slopes / scale).ravel()
        if rng is None:
            x = minimize(loss, x, jac=True, method="L-BFGS-B", options={"maxiter": _EM_STEPS}).x
        else:
            x = hamiltonian_move(rng, loss, x, n_classes)
        unit = scale * x.reshape(-1, n_classes) / spread
        effect = self.rotated @ unit
        size = np.vdot(unit, unit)

        def of_spread(log_spread: float) -> float:
            total = -(((log_spread - self.usual_spread) / CONSTANTS.spread_sd) ** 2) / 2
            if rng is None:
                total -= (n_classes - 1) / 2 * np.log1p(math.exp(2 * log_spread) * curvature).sum()
            return total

        def with_units_held(x: float) -> float:
            return _log_likelihood(rest + math.exp(x) * effect, classes) + of_spread(x)

        def with_slopes_held(x: float) -> float:
            n_free = 0 if rng is None else len(unit) * (n_classes - 1)
            return of_spread(x) - size * math.exp(2 * (first - x)) / 2 - n_free * x

        # The first move mixes well if the features say little, and the second if they say much.
        first = second = math.log(spread)
        if not is_flat:
            first = step(rng, with_units_held, first, _SPREAD_STEP, ())
            second = step(rng, with_slopes_held, first, 2 / math.sqrt(unit.size), ())
        terms[STANDARD] = math.exp(first) * self.axes @ unit
        terms["coefficient_spread"] = np.array(math.exp(second))
        terms["unit_coefficients"] = terms[STANDARD] / terms["coefficient_spread"]
        return rest + math.exp(first) * effect, 0.0 if is_flat else with_slopes_held(second)
