"""Votes as a fit's model would cast them, for predictive checks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crowd_models._util.arrays import drawn_classes
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.posterior import (
    ClassFit,
    chunks,
    draws_of_rows,
    emission_of,
    kind_shares,
)


class Parameters(NamedTuple):
    """One draw of all that gives the probability of an item's votes."""

    priors: np.ndarray
    """Items by classes."""
    matrices: np.ndarray
    """By kind of item, worker, true class and given class."""
    kind_shares: np.ndarray

    def votes(self, data: Annotations, rng: np.random.Generator) -> np.ndarray:
        """New labels, by the same workers on the same items."""
        n_items = len(data.items)
        item = data.codes.item
        drawn = drawn_classes(self.priors, rng.random(n_items))
        true = np.where(data.is_gold, data.codes.gold, drawn)
        kind = self.kind_shares.cumsum()[:-1].searchsorted(rng.random(n_items))
        rows = self.matrices[kind[item], data.codes.worker, true[item]]
        return drawn_classes(rows, rng.random(data.n_votes)).astype(np.int32)


def parameters_at(fit: ClassFit, data: Annotations, positions: np.ndarray) -> Iterator[Parameters]:
    for draws in chunks(fit, positions):
        matrices = np.stack(emission_of(fit).kinds(draws), axis=1)
        shares, row = draws_of_rows(draws, data.covariates)
        row = row if len(row) else np.zeros(len(data.items), int)
        for priors, each in zip(shares, matrices, strict=True):
            yield Parameters(priors[row], each, kind_shares(fit))
