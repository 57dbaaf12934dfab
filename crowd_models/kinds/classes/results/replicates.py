"""Votes as a fit's model would cast them, for predictive checks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arrays import drawn_classes
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import VOTE_LIKELIHOOD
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


def replicates(
    fit: ClassFit, items: pd.Index, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Of the votes for each item's commonest answer, which workers who err together inflate."""
    if VOTE_LIKELIHOOD in fit.draws:
        return None
    data = fit.data.select(items=fit.data.items.get_indexer(items))
    rng = np.random.default_rng(0)
    n_classes = len(data.classes)
    first_cell = data.codes.item.astype(np.int64) * n_classes

    def agreeing(label: np.ndarray) -> np.ndarray:
        counts = np.bincount(first_cell + label, minlength=len(items) * n_classes)
        return counts.reshape(-1, n_classes).max(axis=1).astype(np.int32)

    simulated = [agreeing(draw.votes(data, rng)) for draw in parameters_at(fit, data, positions)]
    return agreeing(data.codes.label), np.array(simulated)
