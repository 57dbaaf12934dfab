"""The names under which votes and ids appear in a model and in a fit."""

import numpy as np
import pandas as pd

from crowd_models.data.annotations import Annotations
from crowd_models.data.ids import as_text
from crowd_models.data.typed_ids import encode, is_typed

CONFUSION_DIMS = ("worker", "true_class", "given_class")
ID_DIMS = ("item", "worker", "true_class")
TYPED_IDS = "typed_ids"
PERIOD, PERIOD_NAME = "vote_period", "vote_period_name"


def coordinates(data: Annotations) -> dict[str, pd.Index]:
    """The user's ids, by dimension."""
    ids = {"item": data.items, "worker": data.workers}
    ids |= {"true_class": data.classes, "given_class": data.classes}
    return {dim: index.rename(dim) for dim, index in ids.items()}


def stored_coordinates(data: Annotations) -> dict[str, pd.Index]:
    """`coordinates` as numbers or text, which netCDF can hold."""
    return {dim: as_text(ids) if is_typed(ids) else ids for dim, ids in coordinates(data).items()}


def typed_id_bytes(data: Annotations) -> np.ndarray | None:
    """The ids that `stored_coordinates` turns into text, encoded; None if there are none."""
    ids = coordinates(data)
    typed = {dim: ids[dim] for dim in ID_DIMS if is_typed(ids[dim])}
    return encode(typed) if typed else None


def vote_arrays(data: Annotations) -> dict[str, tuple[str, np.ndarray]]:
    """The dimension and values of each `pm.Data` that holds the votes."""
    return {
        "vote_offsets": ("item_boundary", data.codes.offsets),
        "vote_worker": ("vote", data.codes.worker),
        "vote_label": ("vote", data.codes.label),
        "gold": ("item", data.codes.gold),
    }
