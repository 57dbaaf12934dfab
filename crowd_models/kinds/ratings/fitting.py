"""`aggregate` and `simulate`, for ratings."""

from typing import Any

import numpy as np
import xarray as xr

from crowd_models.data.annotations import Annotations
from crowd_models.data.item_tables import Groups
from crowd_models.data.ratings import Ratings
from crowd_models.kinds.ratings.consensus import MODELS
from crowd_models.kinds.ratings.gaussian_worker import MODEL, likelihood
from crowd_models.kinds.ratings.groups import checked_groups, with_groups
from crowd_models.kinds.shared.aggregation import approximate, drawn, pairs_wanted, recommended
from crowd_models.kinds.shared.simulation import answered, by_item, shared_fields

DEFAULT_CLASSES = 5
_POSITIVE = dict.fromkeys(("spread", "noise", "typical_noise"), (0, np.inf))


def _fast(data: Ratings, rng: np.random.Generator) -> xr.DataTree:
    found = approximate(MODEL, data, likelihood(data))
    return drawn(MODEL, data, {found: pairs_wanted(data, found)}, rng)


def aggregate(data: Ratings, *, groups: Groups | None = None, **options: Any) -> xr.DataTree:
    known = None if groups is None else checked_groups("groups", groups, data.items)
    idata = recommended(_fast, MODEL.factory, data, **options)
    return with_groups(idata, known) if known else idata


def simulate(name: str, design: Annotations, rng: np.random.Generator, **given: Any) -> tuple:
    """The scale runs from 1 to the number of classes. Gaussian Worker's ratings can leave it."""
    steps = np.resize(np.arange(1.0, len(design.classes) + 1), design.n_votes)
    unknown = np.full(len(design.items), np.nan)
    blank = Ratings(**shared_fields(design), item=design.codes.item, value=steps, known=unknown)
    data, truth, variables = answered(MODELS[name], blank, given, _POSITIVE, rng)
    return data, by_item(truth, data), variables
