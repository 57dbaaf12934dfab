"""The names under which votes and ids appear in a model and in a fit."""

import numpy as np
import pandas as pd

from crowd_models.data.annotations import Annotations

CONFUSION_DIMS = ("worker", "true_class", "given_class")


def coordinates(data: Annotations) -> dict[str, pd.Index]:
    """The user's ids, by dimension."""
    ids = {"item": data.items, "worker": data.workers}
    ids |= {"true_class": data.classes, "given_class": data.classes}
    return {dim: index.rename(dim) for dim, index in ids.items()}


def vote_arrays(data: Annotations) -> dict[str, tuple[str, np.ndarray]]:
    """The dimension and values of each `pm.Data` that holds the votes."""
    return {
        "vote_offsets": ("item_boundary", data.codes.offsets),
        "vote_worker": ("vote", data.codes.worker),
        "vote_label": ("vote", data.codes.label),
        "gold": ("item", data.codes.gold),
    }
