"""`aggregate` and `simulate`, for comparisons."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations
from crowd_models.data.comparisons import TIE, Comparisons
from crowd_models.kinds.comparisons.bradley_terry import MODEL
from crowd_models.kinds.comparisons.likelihood import likelihood
from crowd_models.kinds.shared.aggregation import approximate, drawn, pairs_wanted, recommended
from crowd_models.kinds.shared.simulation import answered, by_item, shared_fields

DEFAULT_CLASSES = 2
_SHARES = dict.fromkeys(("reliability", "tie_rate"), (0, 1))


def _fast(data: Comparisons, rng: np.random.Generator) -> xr.DataTree:
    found = approximate(MODEL, data, likelihood(data))
    return drawn(MODEL, data, {found: pairs_wanted(data, found)}, rng)


aggregate = partial(recommended, _fast, MODEL.factory)


def simulate(name: str, design: Annotations, rng: np.random.Generator, **given: Any) -> tuple:
    """Each vote on an item compares it, on the left, with another picked at random."""
    if len(design.classes) != DEFAULT_CLASSES:
        raise InputError("n_classes cannot be used with comparisons.")
    if (n_items := len(design.items)) < 2:
        raise InputError("Comparisons need n_items of 2 or more.")
    left = design.codes.item
    blank = Comparisons(
        **shared_fields(design),
        left=left,
        right=(left + rng.integers(1, n_items, len(left), np.int32)) % n_items,
        outcome=np.full(len(left), TIE, np.int8),
        known=np.full(n_items, np.nan),
    )
    data, truth, variables = answered(MODEL, blank, given, _SHARES, rng)
    return data, by_item(truth, data), variables
