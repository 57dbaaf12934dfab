"""What is known about the items besides their votes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from crowd_models.data.ids import as_text
from crowd_models.data.typed_ids import decode, encode, is_typed

_NAMES = "covariate_names"
_TABLES = {
    "groups": ("item",),
    "item_prior": ("item", "true_class"),
    "features": ("item", "feature"),
    "predicted": ("item", "true_class"),
    "taught": ("item", "true_class"),
}
_CONSTANTS = {
    "item_prior_mean": ("true_class",),
    "item_prior_smoothing": (),
    "feature_mean": ("feature",),
    "feature_scale": ("feature",),
    "classifier_weights": ("feature", "true_class"),
    "classifier_intercept": ("true_class",),
    "classifier_shares": ("true_class",),
}


def _no_names() -> pd.Index:
    return pd.Index([])


@dataclass(frozen=True, eq=False)
class Covariates:
    """Item i is described by row ``row[i]`` of each table, so selecting items copies no table.

    ``groups`` holds positions in ``group_names``. ``item_prior`` is the log of a classifier's
    probabilities over their mean, and ``predicted`` the same for a classifier that was ``taught``
    those labels from the ``features``. These are standardised, and each is named by a column and a
    category or None. ``constants`` holds what is needed to treat new items alike.
    """

    row: np.ndarray
    tables: Mapping[str, np.ndarray] = field(default_factory=dict)
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    group_names: pd.Index = field(default_factory=_no_names)
    feature_names: pd.Index = field(default_factory=_no_names)

    def __contains__(self, name: str) -> bool:
        return name in self.tables

    def __getitem__(self, name: str) -> np.ndarray:
        """A table, with one row per item."""
        table = self.tables[name]
        return table if np.array_equal(self.row, np.arange(len(table))) else table[self.row]

    @property
    def by_item(self) -> bool:
        """Whether the items of one group can differ."""
        return bool(self.tables.keys() & {"item_prior", "features", "predicted"})

    def without(self, *names: str) -> Self:
        return replace(self, tables={k: v for k, v in self.tables.items() if k not in names})

    def coordinates(self) -> dict[str, list[Any]]:
        groups = self.group_names
        groups = as_text(groups) if is_typed(groups) or groups.dtype.kind != "i" else groups
        features = [name if kind is None else f"{name}={kind}" for name, kind in self.feature_names]
        both = {"group": groups.tolist(), "feature": features}
        return {dim: names for dim, names in both.items() if names}

    def arrays(self) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """The dimensions and values under which a model and a fit hold all this."""
        if not self.tables:
            return {}
        names = encode({"group": self.group_names, "feature": self.feature_names})
        return (
            {stored_name(name): (_TABLES[name], self[name]) for name in self.tables}
            | {name: (_CONSTANTS[name], values) for name, values in self.constants.items()}
            | {_NAMES: ((f"{_NAMES}_dim_0",), names)}
        )

    @classmethod
    def taken_from(cls, arrays: dict[str, np.ndarray], n_items: int) -> Self:
        """Read what `arrays` gave, and remove it from ``arrays``."""
        if _NAMES not in arrays:
            return cls(np.arange(n_items))
        names = decode(arrays.pop(_NAMES).astype(np.uint8).tobytes())
        tables = {k: arrays.pop(stored_name(k)) for k in _TABLES if stored_name(k) in arrays}
        constants = {name: arrays.pop(name) for name in _CONSTANTS if name in arrays}
        return cls(np.arange(n_items), tables, constants, names["group"], names["feature"])


def stored_name(table: str) -> str:
    return "item_" + table.removeprefix("item_")
