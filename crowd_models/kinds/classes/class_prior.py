"""The first half of a model: the probability of each class before any vote is seen.

    P(item i is of class k) ∝ shares[group of i, k] · exp(lift[i, k])
    lift[i] = trust · log(item_prior[i] / its mean) + features[i] @ coefficients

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
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import gammaln, log_softmax, softmax

from crowd_models._util.arguments import ById, positive
from crowd_models._util.arrays import mean_shares
from crowd_models._util.errors import InputError, listed
from crowd_models.data.ids import by_id
from crowd_models.kernels.marginal import ONE_ROW
from crowd_models.kinds.classes.covariates import Covariates, stored_name
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.kernels.conditionals import FLOOR, Rng, step

if TYPE_CHECKING:
    from crowd_models.kinds.classes.likelihood import PriorRows

TRUSTS = {"trust": "item_prior", "classifier_trust": "predicted"}
"""The table that each of these variables multiplies."""
OWN = "item_prevalence"
"""What a user's own `prevalence` is called once it is read, if it has a row per item."""
TERM_DIMS = {
    "prevalence": ("true_class",),
    "base_rate": ("true_class",),
    "group_prevalence": ("group", "true_class"),
    "group_pooling": (),
    "trust": (),
    "classifier_trust": (),
    "coefficients": ("feature", "true_class"),
    "unit_coefficients": ("feature", "true_class"),
    "coefficient_spread": (),
    OWN: ("item", "true_class"),
}
SPREAD_SD = 1.0
_EM_STEPS = 5
_MOST_LEAPS = 24
_FLOOR = 0.5  # items added to each group. Near zero, a concentration makes NUTS diverge.
_POOLING = 3  # items per class. A heavier tail than the gamma's would make NUTS diverge too.
_TRUST_SD = 1.5


type Terms = Mapping[str, np.ndarray]
"""One value of each of a class prior's variables."""


NO_TERMS: Terms = {}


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


def lift_of(terms: Terms, covariates: Covariates) -> np.ndarray | None:
    """Items by classes; None if the items of a group are alike."""
    parts = [terms[name] * covariates[table] for name, table in TRUSTS.items() if name in terms]
    if "coefficients" in terms:
        parts.append(covariates["features"] @ terms["coefficients"])
    return sum(parts[1:], parts[0]) if parts else None


def prior_rows(terms: Terms, covariates: Covariates) -> tuple[np.ndarray, np.ndarray]:
    """The kernels' ``prior`` and ``prior_row``. New groups and items get a last, typical row."""
    if OWN in terms:
        shares, row = np.vstack([terms[OWN], terms["prevalence"]]), covariates.row
    elif "group_prevalence" in terms:
        shares, row = (
            np.vstack([terms["group_prevalence"], terms["base_rate"]]),
            covariates["groups"],
        )
    else:
        shares, row = np.array([terms.get("base_rate", terms["prevalence"])]), ONE_ROW
    shares, row = shares.astype(float), np.minimum(row, len(shares) - 1).astype(np.int32)
    if (lift := lift_of(terms, covariates)) is None:
        return shares, row
    logs = np.log(np.maximum(shares, FLOOR))
    lifted = softmax(lift + (logs[row] if len(row) else logs), axis=1)
    return np.maximum(lifted, FLOOR), np.arange(len(lift), dtype=np.int32)


def item_priors(terms: Terms, covariates: Covariates) -> np.ndarray:
    """Items by classes, or one row for all."""
    shares, row = prior_rows(terms, covariates)
    return shares[row] if len(row) else shares


def draws_of_rows(
    draws: Mapping[str, np.ndarray], covariates: Covariates
) -> tuple[np.ndarray, np.ndarray]:
    """`prior_rows` for variables that have a leading axis of draws."""
    if not (names := draws.keys() & TERM_DIMS.keys()) - {"prevalence"}:
        return np.array(draws["prevalence"][:, None], float), ONE_ROW
    each = [
        prior_rows({name: draws[name][d] for name in names}, covariates)
        for d in range(len(draws["prevalence"]))
    ]
    return np.stack([shares for shares, _ in each]), each[0][1]


def log_likelihood(logits: np.ndarray, classes: np.ndarray) -> float:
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
        zeros, spread = np.zeros((len(self.axes), n_classes)), np.array(math.exp(self.usual_spread))
        return {"coefficients": zeros, "unit_coefficients": zeros, "coefficient_spread": spread}

    def update(
        self,
        rng: Rng,
        terms: dict[str, np.ndarray],
        logits: np.ndarray,
        classes: np.ndarray,
        is_flat: bool,
    ) -> tuple[np.ndarray, float]:
        """Change ``terms``, and return the new logits and the log prior."""
        slopes, spread = self.axes.T @ terms["coefficients"], float(terms["coefficient_spread"])
        rest, n_classes = logits - self.rotated @ slopes, logits.shape[1]
        precision, curvature = (not is_flat) / spread**2, self.variances / n_classes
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
            x = _hamiltonian_move(rng, loss, x, n_classes)
        unit = scale * x.reshape(-1, n_classes) / spread
        effect, size = self.rotated @ unit, np.vdot(unit, unit)

        def of_spread(log_spread: float) -> float:
            total = -(((log_spread - self.usual_spread) / SPREAD_SD) ** 2) / 2
            if rng is None:
                total -= (n_classes - 1) / 2 * np.log1p(math.exp(2 * log_spread) * curvature).sum()
            return total

        def with_units_held(x: float) -> float:
            return log_likelihood(rest + math.exp(x) * effect, classes) + of_spread(x)

        def with_slopes_held(x: float) -> float:
            n_free = 0 if rng is None else len(unit) * (n_classes - 1)
            return of_spread(x) - size * math.exp(2 * (first - x)) / 2 - n_free * x

        # The first move mixes well if the features say little, and the second if they say much.
        first = second = math.log(spread)
        if not is_flat:
            first = step(rng, with_units_held, first, 0.3, ())
            second = step(rng, with_slopes_held, first, 2 / math.sqrt(unit.size), ())
        terms["coefficients"] = math.exp(first) * self.axes @ unit
        terms["coefficient_spread"] = np.array(math.exp(second))
        terms["unit_coefficients"] = terms["coefficients"] / terms["coefficient_spread"]
        return rest + math.exp(first) * effect, 0.0 if is_flat else with_slopes_held(second)


def _hamiltonian_move(
    rng: np.random.Generator,
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    n_classes: int,
) -> np.ndarray:
    """One HMC transition, for a target of about unit scale whose rows sum to 0."""
    noise = rng.standard_normal(len(start)).reshape(-1, n_classes)
    momentum = (noise - noise.mean(axis=1, keepdims=True)).ravel()
    length = rng.uniform(0.4, 1.2) * len(start) ** -0.25
    x, (value, gradient) = start, loss(start)
    energy = value + momentum @ momentum / 2
    for _ in range(min(math.ceil(2 / length), _MOST_LEAPS)):
        momentum = momentum - length / 2 * gradient
        x = x + length * momentum
        value, gradient = loss(x)
        momentum -= length / 2 * gradient
    return x if value + momentum @ momentum / 2 - energy < rng.standard_exponential() else start


@dataclass(frozen=True, eq=False)
class ConditionalPrior:
    """With the methods of a `SharedPrior`. A ``concentration`` of 0 gives maximum likelihood."""

    concentration: np.ndarray
    covariates: Covariates
    anchor: np.ndarray | float = 0.0
    """Prior items, by group and class."""
    most_trust: Mapping[str, float] = field(default_factory=dict)
    """Caps for EM, by variable."""
    is_fixed = False

    @property
    def shares(self) -> np.ndarray:
        return mean_shares(self.concentration)

    @property
    def settings(self) -> dict[str, list[float]]:
        return {"prevalence_prior": self.concentration.tolist()}

    @cached_property
    def row(self) -> np.ndarray:
        items = np.arange(len(self.covariates.row))
        return np.array(items if self.covariates.by_item else self._group, np.int32)

    def variables(self) -> PriorRows:
        import pymc as pm  # slow, and `aggregate` uses this file without it
        import pytensor.tensor as pt

        n_classes, arrays = len(self.concentration), self.covariates.arrays()
        data = {name: pm.Data(name, values, dims=dims) for name, (dims, values) in arrays.items()}
        tables = {name: data[stored_name(name)] for name in self.covariates.tables}
        overall = self.concentration + (0 if "groups" in tables else np.ravel(self.anchor))
        shares = pm.Dirichlet("base_rate", overall, dims="true_class")[None]
        if "groups" in tables:
            pooling = pm.Gamma("group_pooling", 2, 1 / (_POOLING * n_classes))
            concentration = pooling * shares[0] + _FLOOR / n_classes
            shares = pm.Dirichlet(
                "group_prevalence", concentration, dims=TERM_DIMS["group_prevalence"]
            )
            if np.any(self.anchor):
                pm.Potential("anchor", (self.anchor * pt.log(shares)).sum())
        if not self.covariates.by_item:
            weights = mean_shares(self._members.sum(axis=1))
            pm.Deterministic("prevalence", weights @ shares, dims="true_class")
            return shares, tables["groups"]

        logits = pt.log(shares)[tables["groups"]] if "groups" in tables else pt.log(shares)
        for name in self._trusts:
            logits += pm.HalfNormal(name, _TRUST_SD) * tables[TRUSTS[name]]
        if "features" in tables:
            spread = pm.LogNormal("coefficient_spread", self._regression.usual_spread, SPREAD_SD)
            dims = TERM_DIMS["coefficients"]
            unit = pm.ZeroSumNormal("unit_coefficients", dims=dims)
            logits += tables["features"] @ pm.Deterministic(
                "coefficients", spread * unit, dims=dims
            )
        prior = pm.math.softmax(logits, axis=-1)
        pm.Deterministic("prevalence", prior.mean(axis=0), dims="true_class")
        return prior, pt.arange(prior.shape[0], dtype="int32")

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
        terms, known = {name: np.array(value) for name, value in before.items()}, self.covariates
        name = "group_prevalence" if "groups" in known else "base_rate"
        sizes = self._members @ class_sizes if known.by_item else class_sizes
        lift = lift_of(terms, known)
        shares = self._shares(rng, np.atleast_2d(terms[name]), self._alpha(terms), sizes, lift)
        terms[name] = shares.reshape(terms[name].shape)
        if "groups" in known and not self._is_flat:
            log_prior = self._pool(rng, terms, sizes.sum(axis=1)) + np.sum(
                self.anchor * np.log(shares)
            )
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
        table = np.maximum(softmax(logits, axis=1), FLOOR)
        terms["prevalence"] = table.mean(axis=0)
        return ClassEstimate(terms, table, table[:0].copy(), float(log_prior))

    @property
    def _is_flat(self) -> bool:
        return not self.concentration.any()

    @property
    def _trusts(self) -> list[str]:
        return [name for name, table in TRUSTS.items() if table in self.covariates]

    @cached_property
    def _group(self) -> np.ndarray:
        known = self.covariates
        return known["groups"] if "groups" in known else np.zeros(len(known.row), np.int32)

    @cached_property
    def _members(self) -> csr_array:
        """Groups by items."""
        n_groups = len(self.covariates.group_names) if "groups" in self.covariates else 1
        n = len(self._group)
        return csr_array((np.ones(n), (self._group, np.arange(n))), (n_groups, n))

    @cached_property
    def _regression(self) -> Regression:
        return Regression.of(self.covariates["features"])

    def _start(self, class_sizes: np.ndarray) -> Terms:
        n_classes, known = len(self.concentration), self.covariates
        shares = mean_shares(class_sizes.sum(axis=0) + 1)
        terms = {"base_rate": shares} | {
            name: np.array(1 / max(known[TRUSTS[name]].std(), 2)) for name in self._trusts
        }
        if "groups" in known:
            terms["group_prevalence"] = np.tile(shares, (len(known.group_names), 1))
            terms["group_pooling"] = np.array(0.0 if self._is_flat else _POOLING * n_classes, float)
        if "features" in known:
            terms |= self._regression.start(n_classes)
        return terms

    def _alpha(self, terms: Terms) -> np.ndarray:
        """The concentration of each group's shares."""
        alpha = self.concentration
        if "groups" in self.covariates and not self._is_flat:
            alpha = terms["group_pooling"] * terms["base_rate"] + _FLOOR / len(alpha)
        return np.tile(alpha, (self._members.shape[0], 1)) + self.anchor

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
        log_shares, n_classes = (
            np.log(terms["group_prevalence"]).sum(axis=0),
            len(self.concentration),
        )
        logs = np.log(terms["group_pooling"] * terms["base_rate"])

        def density(move: float, direction: np.ndarray) -> float:
            moved = logs + move * direction
            weights = np.exp(moved)
            pooling, alpha = weights.sum(), weights + _FLOOR / n_classes
            total = alpha @ log_shares + len(n_items) * (
                gammaln(alpha.sum()) - gammaln(alpha).sum()
            )
            total += self.concentration @ (moved - math.log(pooling))
            total += 2 * math.log(pooling) - pooling / (_POOLING * n_classes)
            if rng is None:
                total -= (n_classes - 1) / 2 * np.log(alpha.sum() + n_items).sum()
            return total

        for direction in (*np.eye(n_classes), np.ones(n_classes)):
            logs += direction * step(rng, density, 0.0, 2 / math.sqrt(len(n_items)), (direction,))
        terms["group_pooling"], terms["base_rate"] = np.array(np.exp(logs).sum()), softmax(logs)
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
            return 0.0 if self._is_flat else log_trust - (math.exp(log_trust) / _TRUST_SD) ** 2 / 2

        def density(x: float) -> float:
            return log_likelihood(rest + math.exp(x) * opinion, classes) + log_prior(x)

        log_trust = step(rng, density, math.log(max(float(terms[name]), 1e-8)), 0.5, ())
        terms[name] = np.array(min(math.exp(log_trust), self.most_trust.get(name, np.inf)))
        return rest + terms[name] * opinion, log_prior(math.log(terms[name]))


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
