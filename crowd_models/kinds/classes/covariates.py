"""What is known about the items besides their votes: groups, a classifier, or features."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crowd_models._util.errors import InputError, listed, named, warn
from crowd_models.data.ids import (
    as_text,
    decode,
    distinct_ids,
    encode,
    extend,
    factorize,
    is_typed,
    match,
    plain,
)
from crowd_models.data.item_tables import ItemTables, aligned, group_column
from crowd_models.kinds.classes.constants import CONSTANTS, MOST_VALUES

_NAMES = "covariate_names"
_TABLE_DIMS = {
    "groups": ("item",),
    "item_prior": ("item", "true_class"),
    "features": ("item", "feature"),
    "predicted": ("item", "true_class"),
    "taught": ("item", "true_class"),
}
_CONSTANT_DIMS = {
    "item_prior_mean": ("true_class",),
    "item_prior_smoothing": (),
    "feature_mean": ("feature",),
    "feature_scale": ("feature",),
    "classifier_weights": ("feature", "true_class"),
    "classifier_intercept": ("true_class",),
    "classifier_shares": ("true_class",),
}
_FEW_CATEGORIES = 20  # allowed however few the items are
_MOST_CATEGORIES = 1000
_MOSTLY_NUMBERS = 0.8  # of a column's values: the rest are then taken for slips
_LEAST_SMOOTHING = 1e-30
_ROUNDING = 0.02  # of the sum of an item's probabilities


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

    @property
    def group(self) -> np.ndarray:
        """By item. Without groups, all items are in one."""
        return self["groups"] if "groups" in self else np.zeros(len(self.row), np.int32)

    def members(self) -> csr_array:
        """Groups by items."""
        return indicators(self.group, len(self.group_names) if "groups" in self else 1)

    def without(self, *names: str) -> Self:
        return replace(self, tables={k: v for k, v in self.tables.items() if k not in names})

    def coordinates(self) -> dict[str, list[int | str]]:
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
            {stored_name(name): (_TABLE_DIMS[name], self[name]) for name in self.tables}
            | {name: (_CONSTANT_DIMS[name], values) for name, values in self.constants.items()}
            | {_NAMES: ((f"{_NAMES}_dim_0",), names)}
        )

    @classmethod
    def taken_from(cls, arrays: dict[str, np.ndarray], n_items: int) -> Self:
        """Read what `arrays` gave, and remove it from ``arrays``."""
        if _NAMES not in arrays:
            return cls(np.arange(n_items))
        names = decode(arrays.pop(_NAMES).astype(np.uint8).tobytes())
        tables = {k: arrays.pop(stored_name(k)) for k in _TABLE_DIMS if stored_name(k) in arrays}
        constants = {name: arrays.pop(name) for name in _CONSTANT_DIMS if name in arrays}
        return cls(np.arange(n_items), tables, constants, names["group"], names["feature"])


def indicators(group: np.ndarray, n_groups: int) -> csr_array:
    """Groups by members: the matrix that sums rows by their ``group``."""
    return csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (n_groups, len(group)))


def stored_name(table: str) -> str:
    return "item_" + table.removeprefix("item_")


def read_covariates(tables: ItemTables, items: pd.Index, classes: pd.Index) -> Covariates:
    """The tables must describe every one of ``items``."""
    known = Covariates(np.arange(len(items)))
    for name, frame in tables.frames().items():
        known, table = READERS[name](known, aligned(name, frame, items), classes)
        known = replace(known, tables={**known.tables, name: table})
    return known


def _read_groups(
    known: Covariates, frame: pd.DataFrame, _: pd.Index
) -> tuple[Covariates, np.ndarray]:
    codes, names = group_column("groups", frame)
    if len(known.group_names):
        positions, names = extend(known.group_names.rename("item"), names)
        codes = positions[codes]
    return replace(known, group_names=plain(names).rename(None)), codes.astype(np.int32)


def _read_item_prior(
    known: Covariates, frame: pd.DataFrame, classes: pd.Index
) -> tuple[Covariates, np.ndarray]:
    values = by_class("item_prior", frame, classes)
    constants = {"item_prior_smoothing": _smoothing_for(values), **known.constants}
    values = smoothed(values, float(constants["item_prior_smoothing"]))
    constants = {"item_prior_mean": values.mean(axis=0), **constants}
    return replace(known, constants=constants), np.log(values / constants["item_prior_mean"])


def by_class(name: str, frame: pd.DataFrame, classes: pd.Index) -> np.ndarray:
    """A frame of probabilities, with its columns in the order of ``classes``."""
    at = match(frame.columns, classes)
    if sorted(at) != list(range(len(classes))):
        raise InputError(
            f"{name} needs one column for each of the classes {listed(classes, 20)}, but its "
            f"columns are {listed(frame.columns, 20)}."
        )
    values = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    fine = (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) <= _ROUNDING + 1e-9)
    if not fine.all():
        raise InputError(
            f"Each row of {name} must hold probabilities that sum to 1. That fails for "
            f"{named('item', frame.index[~fine])}; the first has "
            f"{listed(frame.iloc[fine.argmin()].to_numpy())}."
        )
    return values[:, np.argsort(at)]


def _smoothing_for(probabilities: np.ndarray) -> np.ndarray:
    """Less for an overconfident classifier, whose sure and very sure items would look alike."""
    low = (
        np.quantile(probabilities[probabilities > 0], CONSTANTS.low_quantile)
        * probabilities.shape[1]
    )
    return np.array(np.clip(low, _LEAST_SMOOTHING, CONSTANTS.classifier_smoothing))


def smoothed(
    probabilities: np.ndarray, spread: float = CONSTANTS.classifier_smoothing
) -> np.ndarray:
    """So that a classifier's exact 0 does not rule a class out."""
    shares = probabilities / probabilities.sum(axis=1, keepdims=True)
    return (1 - spread) * shares + spread / shares.shape[1]


def _read_features(
    known: Covariates, frame: pd.DataFrame, _: pd.Index
) -> tuple[Covariates, np.ndarray]:
    """By the columns and scales in ``known``. If it has none, they are found and added to it."""
    frame = frame.set_axis(frame.columns.map(str), axis=1).infer_objects()
    if frame.columns.has_duplicates or not frame.shape[1]:
        raise InputError(
            f"features needs columns with different names, not {listed(frame.columns)}."
        )
    names = known.feature_names if len(known.feature_names) else _feature_names(frame)
    if differing := sorted(set(frame.columns) ^ {column for column, _ in names}):
        raise InputError(
            f"features must have the fit's columns, but differs in {listed(differing)}."
        )
    if len(frame) * len(names) > MOST_VALUES:
        raise InputError(
            f"features has {len(frame):,} items and {len(names):,} numbers and categories, over "
            f"the limit of {MOST_VALUES:,} values. Reduce them, or give item_prior instead."
        )
    mean, scale = (
        known.constants.get(name, np.full(len(names), np.nan)).copy()
        for name in ("feature_mean", "feature_scale")
    )
    table = np.empty((len(frame), len(names)), np.float32)
    places = pd.Series(range(len(names)))
    for column, at in places.groupby([column for column, _ in names], sort=False).indices.items():
        kinds = [kind for _, kind in names[at]]
        values = _as_numbers(frame[column], kinds)
        if np.isnan(mean[at[0]]):
            # Categories are not scaled, which would blow up the rare ones.
            mean[at] = values.mean(axis=0)
            scale[at] = values.std() if kinds == [None] and np.ptp(values) else 1
        table[:, at] = (values - mean[at]) / scale[at]
    constants = {**known.constants, "feature_mean": mean, "feature_scale": scale}
    return replace(known, constants=constants, feature_names=names), table


def _feature_names(frame: pd.DataFrame) -> pd.Index:
    names: list[tuple[str, str | None]] = []
    for column, values in frame.items():
        if values.dtype.kind in "biufMm":
            names.append((column, None))
            continue
        kinds = as_text(distinct_ids(values, f"feature {column!r}").sorted().values)
        numbers = pd.to_numeric(kinds, errors="coerce").notna()
        if (
            not isinstance(values.dtype, pd.CategoricalDtype)
            and _MOSTLY_NUMBERS < numbers.mean() < 1
        ):
            raise InputError(
                f"The feature {column!r} has text among numbers: {listed(kinds[~numbers])}."
            )
        if len(kinds) > min(_MOST_CATEGORIES, max(len(frame) // 2, _FEW_CATEGORIES)):
            raise InputError(
                f"The feature {column!r} has {len(kinds):,} different texts, too many to be "
                "categories. Leave it out, or turn it into numbers such as embeddings."
            )
        names += [(column, kind) for kind in kinds] or [(column, None)]
    return pd.Index(names, tupleize_cols=False)


def _as_numbers(values: pd.Series, kinds: list[str | None]) -> np.ndarray:
    """Items by ``kinds``: one column of numbers, or a column of 0 and 1 for each category."""
    if kinds == [None]:
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)[:, None]
        missing = ~np.isfinite(numbers[:, 0]) | values.isna().to_numpy()
    else:
        codes, found = factorize(values)
        at = pd.Index(kinds).get_indexer(as_text(found))
        missing = codes < 0
        if (at < 0).any():
            warn(f"The fit has not seen {listed(found[at < 0])} in the feature {values.name!r}.")
        numbers = np.append(at, -1)[codes, None] == np.arange(len(kinds))
    if missing.any():
        raise InputError(
            f"The feature {values.name!r} is missing, or not a finite number, for "
            f"{named('item', values.index[missing])}."
        )
    return numbers


READERS = {"groups": _read_groups, "item_prior": _read_item_prior, "features": _read_features}
