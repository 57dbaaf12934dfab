"""Class probabilities that depend on what is known about the item, as in `item_priors`.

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
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln, softmax

from crowd_models._util.arrays import mean_shares
from crowd_models.data.covariates import Covariates, stored_name
from crowd_models.kernels.conditionals import FLOOR, Rng, step
from crowd_models.models.item_priors import TERM_DIMS, TRUSTS, ClassEstimate, Terms, lift_of
from crowd_models.models.regression import SPREAD_SD, Regression, log_likelihood

if TYPE_CHECKING:
    from crowd_models.likelihood.votes import PriorRows

_FLOOR = 0.5  # items added to each group. Near zero, a concentration makes NUTS diverge.
_POOLING = 3  # items per class. A heavier tail than the gamma's would make NUTS diverge too.
_TRUST_SD = 1.5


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
