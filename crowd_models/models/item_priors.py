"""Each item's class probabilities before its votes, from a class prior's variables.

    P(item i is of class k) ∝ shares[group of i, k] · exp(lift[i, k])
    lift[i] = trust · log(item_prior[i] / its mean) + features[i] @ coefficients

A term is left out where its variable is.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crowd_models.data.covariates import Covariates
from crowd_models.kernels.conditionals import FLOOR
from crowd_models.kernels.marginal import ONE_ROW

type Terms = Mapping[str, np.ndarray]
"""One value of each of a class prior's variables."""

NO_TERMS: Terms = {}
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
