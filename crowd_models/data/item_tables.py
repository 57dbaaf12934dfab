"""What a fit is told beside the answers, such as ``groups``. Items and workers go by id."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError, listed, named, option
from crowd_models.data.frames import as_frame, bare, candidates
from crowd_models.data.ids import Column, distinct_ids, match

type Groups = pd.Series | Mapping[Any, Hashable] | TableLike
"""Each item's group: a Series or mapping by item id, or a table of item and group."""
type Workers = Iterable[Hashable] | Hashable
"""The ids of some workers, or of one."""


class ItemTables(NamedTuple):
    """The arguments of those names, as the user gave them."""

    groups: Groups | None = None
    item_prior: TableLike | None = None
    features: TableLike | None = None
    reference: Workers | None = None
    controls: TableLike | None = None

    def given(self) -> list[str]:
        return [name for name, table in self._asdict().items() if table is not None]

    def frames(self) -> dict[str, pd.DataFrame]:
        """Those that were given, indexed by item."""
        return {name: indexed(name, getattr(self, name)) for name in self.given()}


def worker_ids(given: Workers) -> pd.Index:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return pd.Index(names, tupleize_cols=False)


def reference_among(given: Workers, workers: pd.Index, answered: np.ndarray) -> pd.Index:
    """The workers that ``reference`` names. ``answered`` has the worker of each answer."""
    names = worker_ids(given)
    if names.empty:
        raise InputError(f"{option('reference')} names no worker.")
    at = match(names, workers)
    if lacking := [names[k] for k in np.flatnonzero(~np.isin(at, answered))]:
        raise InputError(
            f"{option('reference')} has {named('worker', lacking)}, with no answers. The workers "
            f"are {listed(workers)}."
        )
    return workers[np.unique(at)]


def grouping(name: str, groups: Groups, items: pd.Index) -> Column:
    """The group of each of ``items``, with the groups in their natural order."""
    return group_column(name, aligned(name, indexed(name, groups, one_column=True), items))


def indexed(name: str, table: Groups, *, one_column: bool = False) -> pd.DataFrame:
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
    at = positions_of(name, frame, items)
    if len(at) < len(items):
        raise InputError(f"{name} lacks {named('item', items.delete(at))}.")
    return frame if (at[1:] > at[:-1]).all() else frame.iloc[np.argsort(at)]


def _is_column(value: object) -> bool:
    return isinstance(value, list | np.ndarray | pd.Series)


def _id_column(frame: pd.DataFrame, one_column: bool) -> int | None:
    """A column such as "task" or "prompt" could as well be a feature. It names the items only if
    the index does not seem to, and it tells the rows apart."""
    for at in candidates(frame.columns, "item") if frame.shape[1] > 1 else ():
        is_apart = one_column or frame.iloc[:, at].is_unique
        if bare(frame.columns[at]).startswith("item") or (is_apart and frame.index.name is None):
            return at
    return None


def positions_of(name: str, frame: pd.DataFrame, items: pd.Index) -> np.ndarray:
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


def group_column(name: str, frame: pd.DataFrame) -> Column:
    column = distinct_ids(frame.iloc[:, 0], name).sorted()
    if (column.codes < 0).any():
        raise InputError(f"{name} is empty for {named('item', frame.index[column.codes < 0])}.")
    return column
