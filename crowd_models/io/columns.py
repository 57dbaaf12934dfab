"""Columns beside the votes: when each was given, and what is known of its item."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, named
from crowd_models.data.frames import named as columns_named
from crowd_models.data.ids import as_text, factorize, is_text, match
from crowd_models.io.cells import numbered, tidy_ids, written
from crowd_models.io.fields import chosen_fields, several, together
from crowd_models.io.options import MISSING, Options
from crowd_models.io.table import Table

TEXT = "text"
"""The one thing about an item that can be missing, or differ between its rows."""


def positions_asked(columns: list[Any], options: Options) -> set[int]:
    """The columns that the user gave one of these roles, which hold no votes."""
    wanted = [each for each in (*options.about.values(), options.time) if each is not None]
    names = [name for each in wanted for name in several(each, columns)]
    return {position for name in names for position in columns_named(columns, name)}


def without_absent(options: Options, tables: list[Table]) -> Options:
    """A later batch, such as the table from ``next``, need not have the first one's columns."""

    def is_kept(role: str, wanted: Any) -> bool:
        for table in tables if role in options.if_present else ():
            with suppress(InputError):
                return bool(chosen_fields(table, wanted, role))
        return role not in options.if_present

    about = {role: name for role, name in options.about.items() if is_kept(role, name)}
    return replace(
        options, about=about, time=options.time if is_kept("time", options.time) else None
    )


def cells_of(table: Table, wanted: Any, role: str, rows: pd.Index) -> pd.Series:
    cells = together(chosen_fields(table, wanted, role))
    return cells if cells.index.equals(rows) else cells.loc[rows]


def about_items(table: Table, items: pd.Series, options: Options) -> dict[str, pd.Series]:
    """What each column in ``options.about`` holds, by item. ``items`` has the ids by row."""
    return {
        role: distinct_pairs(items, cells_of(table, wanted, role, items.index), role)
        for role, wanted in options.about.items()
    }


def distinct_pairs(items: pd.Series, cells: pd.Series, role: str) -> pd.Series:
    """Cells by item, once each, without the empty ones. Ids are cleaned as those of votes are."""
    item, cell = tidy_ids(factorize(written(items))), factorize(written(cells))
    if role != TEXT and is_text(cell.values):
        cell = tidy_ids(cell.renamed(cell.values.where(~cell.values.isin(MISSING))))
    pairs = pd.DataFrame({"item": item.codes, "cell": cell.codes})
    pairs = pairs[(item.codes >= 0) & (cell.codes >= 0)].drop_duplicates()
    ids = as_text(item.values)[pairs["item"]]
    return pd.Series(as_text(cell.values)[pairs["cell"]], ids, name=cells.name)


def one_each(role: str, found: list[pd.Series], items: pd.Index | None = None) -> pd.Series:
    """The one value of each item, from those in several files. With ``items``, all need one."""
    cells, name = pd.concat(found), found[0].name
    cells = cells[~pd.MultiIndex.from_arrays([cells.index, cells]).duplicated()]
    again = cells.index.duplicated()
    if role == TEXT:
        return cells[~again].set_axis(numbered(cells.index[~again]).rename("item"))
    ids = numbered(cells.index).rename("item")
    if again.any():
        raise InputError(
            f"--{role} needs one {name!r} for each item, but there are several for "
            f"{named('item', ids[again].unique())}. The first has "
            f"{listed(cells[ids == ids[again][0]].array)}. If those are different items, add the "
            "column to --item."
        )
    if items is not None and len(lacking := np.setdiff1d(range(len(items)), match(ids, items))):
        raise InputError(f"There is no {name!r} for {named('item', items[lacking])} (--{role}).")
    return pd.Series(numbered(pd.Index(cells)), ids, name=name)
