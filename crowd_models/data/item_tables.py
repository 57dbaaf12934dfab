"""Reading ``groups``, ``item_prior`` and ``features``. Items are matched by id."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike
from crowd_models._util.wording import listed, named, option
from crowd_models.data.annotations import Annotations, VotesLike, as_annotations
from crowd_models.data.covariates import Covariates
from crowd_models.data.features import read_features
from crowd_models.data.frames import as_frame, bare, candidates
from crowd_models.data.ids import Column, distinct_ids, factorize, match, plain
from crowd_models.data.joining import extend

type Groups = pd.Series | Mapping[Any, Hashable] | TableLike
"""Each item's group: a Series or mapping by item id, or a table of item and group."""

_SMOOTHING = 1e-3  # the share of a classifier's probability that is spread over all classes
_LEAST_SMOOTHING = 1e-30
_LOW_QUANTILE = 0.02
_ROUNDING = 0.02


class ItemTables(NamedTuple):
    """The three arguments, as the user gave them."""

    groups: Groups | None = None
    item_prior: TableLike | None = None
    features: TableLike | None = None

    def frames(self) -> dict[str, pd.DataFrame]:
        """Those that were given, indexed by item."""
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return {name: indexed(name, value) for name, value in given.items()}


def described(
    data: VotesLike, groups: Groups | None, item_prior: TableLike | None, features: TableLike | None
) -> Annotations:
    """The votes, with what is known about every one of their items."""
    data, frames = as_annotations(data), ItemTables(groups, item_prior, features).frames()
    if not frames:
        return data
    known = Covariates(np.arange(len(data.items)))
    for name, frame in frames.items():
        known, table = _READERS[name](known, aligned(name, frame, data.items), data.classes)
        known = replace(known, tables={**known.tables, name: table})
    return replace(data, covariates=known)


def extended(
    data: Annotations, earlier: Covariates, frames: Mapping[str, pd.DataFrame]
) -> Annotations:
    """``data`` begins with a fit's items, which ``earlier`` describes. ``frames`` must describe the
    rest in the same ways, and can also replace what was known of the fit's items."""
    if extra := [name for name in frames if name not in earlier]:
        raise InputError(f"This fit was made without {option(extra[0])}, so it cannot use that.")
    known, n_earlier, tables = earlier, len(earlier.row), {}
    if not earlier.tables:
        return data
    for name in earlier.tables.keys() & _READERS.keys():
        frame = frames.get(name, pd.DataFrame())
        at = _positions(name, frame, data.items)
        if len(lacking := np.setdiff1d(np.arange(n_earlier, len(data.items)), at)):
            raise InputError(
                f"This fit uses {option(name)}, so give that for the new "
                f"{named('item', data.items[lacking])}."
            )
        tables[name] = _lengthened(earlier[name], len(data.items))
        if len(frame):
            known, tables[name][at] = _READERS[name](known, frame, data.classes)
    if "predicted" in earlier:  # NaN marks what has to be predicted afresh
        tables |= {
            name: _lengthened(earlier[name], len(data.items)) for name in ("predicted", "taught")
        }
        changed = np.abs(tables["features"][:n_earlier] - earlier["features"]).max(axis=1) > 1e-4
        tables["predicted"][np.append(changed, np.ones(len(data.items) - n_earlier, bool))] = np.nan
    return replace(data, covariates=replace(known, row=np.arange(len(data.items)), tables=tables))


def with_items_of(
    data: Annotations, frames: Mapping[str, pd.DataFrame]
) -> tuple[Annotations, np.ndarray]:
    """``data`` with any further items that ``frames`` name, and the positions of all they name."""
    items, positions = data.items, [np.arange(0)]
    for frame in frames.values():
        found, items = extend(items, factorize(frame.index).values)
        positions.append(found)
    return with_items(data, items), pd.unique(np.concatenate(positions))


def with_items(data: Annotations, items: pd.Index) -> Annotations:
    """``items`` begins with those of ``data``. The rest get no votes. Covariates are dropped."""
    more, codes = len(items) - len(data.items), data.codes
    codes = codes._replace(
        offsets=np.pad(codes.offsets, (0, more), "edge"),
        gold=np.pad(codes.gold, (0, more), constant_values=-1),
    )
    chosen = np.pad(data.chosen, (0, more))
    return Annotations(
        items, data.workers, data.classes, codes, data.account, periods=data.periods, chosen=chosen
    )


def grouping(name: str, groups: Groups, items: pd.Index) -> Column:
    """The group of each of ``items``, with the groups in their natural order."""
    return _group_column(name, aligned(name, indexed(name, groups, one_column=True), items))


def indexed(name: str, table: Any, *, one_column: bool = False) -> pd.DataFrame:
    """A frame by item: by its column of that name, or else by its index."""
    one_column = one_column or name == "groups"
    if one_column and isinstance(table, Mapping) and not any(map(_is_column, table.values())):
        table = pd.Series(list(table.values()), pd.Index(list(table), tupleize_cols=False))
    has_index = isinstance(table, pd.Series | pd.DataFrame)
    is_table = has_index or isinstance(table, Mapping) or hasattr(table, "columns")
    frame = (
        table.to_frame() if isinstance(table, pd.Series) else as_frame(table if is_table else {})
    )
    at = _id_column(frame, one_column)
    if at is None and not has_index:
        raise InputError(
            f"{name} must be a pandas {'Series' if one_column else 'DataFrame'} indexed by item "
            f"id, or a table with a column 'item'. This {type(table).__name__} has no ids, and "
            "items are matched by id, never by position."
        )
    frame = frame if at is None else frame.set_index(frame.columns[at])
    if one_column and frame.shape[1] != 1:
        raise InputError(
            f"{name} needs one column beside the item ids, but has {listed(frame.columns)}."
        )
    frame = frame.set_axis(frame.index.to_flat_index())
    if frame.index.has_duplicates:  # as when taken from a table with one row per vote
        frame = frame[~frame.reset_index(allow_duplicates=True).duplicated().to_numpy()]
    return frame


def aligned(name: str, frame: pd.DataFrame, items: pd.Index) -> pd.DataFrame:
    """One row for each of ``items``, in their order."""
    at = _positions(name, frame, items)
    if len(at) < len(items):
        raise InputError(f"{name} lacks {named('item', items.delete(at))}.")
    return frame if (at[1:] > at[:-1]).all() else frame.iloc[np.argsort(at)]


def _is_column(value: Any) -> bool:
    return isinstance(value, list | np.ndarray | pd.Series)


def _id_column(frame: pd.DataFrame, one_column: bool) -> int | None:
    """A column such as "task" or "prompt" could as well be a feature. It names the items only if
    the index does not seem to, and it tells the rows apart."""
    for at in candidates(frame.columns, "item") if frame.shape[1] > 1 else ():
        is_apart = one_column or frame.iloc[:, at].is_unique
        if bare(frame.columns[at]).startswith("item") or (is_apart and frame.index.name is None):
            return at
    return None


def _positions(name: str, frame: pd.DataFrame, items: pd.Index) -> np.ndarray:
    at = match(frame.index, items) if len(frame) else np.arange(0)
    if (at < 0).any():
        raise InputError(
            f"{name} has {named('item', frame.index[at < 0])}, which the votes lack. Its index, or "
            "a column 'item', must hold the votes' item ids. For items without votes, use predict."
        )
    if (twice := pd.Index(at).duplicated()).any():
        what = "more than one group" if frame.shape[1] == 1 else "rows that differ"
        raise InputError(f"{name} has {what} for {named('item', frame.index[twice].unique())}.")
    return at


def _lengthened(table: np.ndarray, n: int) -> np.ndarray:
    return np.concatenate([table, np.zeros((n - len(table), *table.shape[1:]), table.dtype)])


def _group_column(name: str, frame: pd.DataFrame) -> Column:
    column = distinct_ids(frame.iloc[:, 0], name).sorted()
    if (column.codes < 0).any():
        raise InputError(f"{name} is empty for {named('item', frame.index[column.codes < 0])}.")
    return column


def _read_groups(
    known: Covariates, frame: pd.DataFrame, _: pd.Index
) -> tuple[Covariates, np.ndarray]:
    codes, names = _group_column("groups", frame)
    if len(known.group_names):
        positions, names = extend(known.group_names.rename("item"), names)
        codes = positions[codes]
    return replace(known, group_names=plain(names).rename(None)), codes.astype(np.int32)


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


def _read_item_prior(
    known: Covariates, frame: pd.DataFrame, classes: pd.Index
) -> tuple[Covariates, np.ndarray]:
    values = by_class("item_prior", frame, classes)
    constants = {"item_prior_smoothing": _smoothing_for(values), **known.constants}
    values = smoothed(values, float(constants["item_prior_smoothing"]))
    constants = {"item_prior_mean": values.mean(axis=0), **constants}
    return replace(known, constants=constants), np.log(values / constants["item_prior_mean"])


def _smoothing_for(probabilities: np.ndarray) -> np.ndarray:
    """Less for an overconfident classifier, whose sure and very sure items would look alike."""
    low = np.quantile(probabilities[probabilities > 0], _LOW_QUANTILE) * probabilities.shape[1]
    return np.array(np.clip(low, _LEAST_SMOOTHING, _SMOOTHING))


def smoothed(probabilities: np.ndarray, spread: float = _SMOOTHING) -> np.ndarray:
    """So that a classifier's exact 0 does not rule a class out."""
    shares = probabilities / probabilities.sum(axis=1, keepdims=True)
    return (1 - spread) * shares + spread / shares.shape[1]


_READERS = {"groups": _read_groups, "item_prior": _read_item_prior, "features": read_features}
