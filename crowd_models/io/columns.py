"""The columns that options name, or the fields inside them: items, times, and facts about items."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.frames import find_columns, named
from crowd_models.data.ids import as_text, factorize, is_text, match
from crowd_models.data.values import MARKS_IN_FILES
from crowd_models.data.votes import RawVotes
from crowd_models.io.cells import numbered, tidy_ids, written
from crowd_models.io.options import Options, Wanted
from crowd_models.io.tables import Table

TEXT = "text"
"""The one thing about an item that can be missing, or differ between its rows."""


@dataclass(frozen=True)
class Part:
    """The votes of one table. ``table`` keeps only the columns that later steps look at."""

    table: Table
    votes: RawVotes
    item: str = "item"
    """The name of the column of items, for messages."""
    by_file: bool = False
    """Whether the file's name is the worker."""
    about: dict[str, pd.Series] = field(default_factory=dict)
    """What the columns in `Options.about` hold, by item."""


def several(wanted: Wanted, names: Sequence[Hashable]) -> list[Hashable]:
    """The names in a list; or in text with commas, as the command line gives a list."""
    if isinstance(wanted, list | tuple):
        return list(wanted)
    if isinstance(wanted, str) and "," in wanted and not named(names, wanted):
        return [name.strip() for name in wanted.split(",")]
    assert isinstance(wanted, Hashable)
    return [wanted]


def short(name: str) -> str:
    """A name without its prefix: ``Answer.``, ``OUTPUT:``, ``data.`` or a workflow's ``12/``."""
    return re.split("[.:]|(?<=[0-9])/", name, maxsplit=1)[-1]


def fields_of(table: Table) -> dict[str, pd.Series]:
    """Every column, and every field inside one, such as ``data.text``."""
    fields = {str(column): table.frame.iloc[:, p] for p, column in enumerate(table.frame.columns)}
    for column, cells in list(fields.items()):
        if cells.dtype != object:
            continue
        for key in {key: None for cell in cells if isinstance(cell, dict) for key in cell}:
            inner = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
            fields[f"{column}.{key}"] = pd.Series(inner, cells.index, dtype=object)
    return fields


def chosen_fields(table: Table, wanted: Wanted, role: str) -> list[pd.Series]:
    """The fields that an option names, with or without their prefix."""
    fields = fields_of(table)
    names = list(fields)
    chosen = []
    for name in several(wanted, names):
        found = named(names, name) or named([short(n) for n in names], name)
        found = [p for p in found if not names[p].startswith(("Answer.", "OUTPUT:"))] or found
        if len(found) != 1:
            raise InputError(f"{option(role)} must be one of {listed(names, 40)}, not {name!r}.")
        chosen.append(fields[names[found[0]]].rename(short(names[found[0]])))
    if not chosen:
        raise InputError(f"{option(role)} must name at least one of {listed(names, 40)}.")
    return chosen


def together(columns: list[pd.Series]) -> pd.Series:
    """One id from several columns, such as ``12 | model_a``."""
    if len(columns) == 1:
        return columns[0]
    first, *rest = (written(column).astype("str").str.strip() for column in columns)
    for column in rest:
        first = first + " | " + column
    return first


def item_columns(names: Sequence[Hashable], item: Wanted) -> list[int]:
    """The positions of the votes' columns of items in another table, if it has them all by name."""
    wanted = [name for name in several(item, names) if not str(name).isdecimal()]
    found = [named(names, name)[:1] for name in wanted if name is not None]
    return [position for each in found for position in each] if all(found) else []


def with_one_item_column(table: Table, options: Options) -> tuple[Table, Hashable | None]:
    """The table and its column of items. If several name the item, the first becomes them all."""
    frame = table.frame
    wanted = several(options.item, list(frame.columns))
    if len(wanted) < 2:
        return table, wanted[0] if wanted else None
    at = [find_columns(frame.columns, item=name)["item"] for name in wanted]
    frame = frame.copy(deep=False)
    frame.isetitem(at[0], together([frame.iloc[:, position] for position in at]))
    name = ",".join(map(str, frame.columns[at]))
    frame.columns = [name if p == at[0] else column for p, column in enumerate(frame.columns)]
    return replace(table, frame=frame, in_item=tuple(at)), at[0]


def positions_asked(columns: list[Hashable], options: Options) -> set[int]:
    """The columns that the user gave one of these roles, which hold no votes."""
    wanted = [each for each in (*options.about.values(), options.time) if each is not None]
    names = [name for each in wanted for name in several(each, columns)]
    return {position for name in names for position in named(columns, name)}


def without_absent(options: Options, tables: list[Table]) -> Options:
    """A later batch, such as the table from ``next``, need not have the first one's columns."""

    def is_kept(role: str, wanted: Wanted) -> bool:
        for table in tables if role in options.if_present else ():
            with suppress(InputError):
                return bool(chosen_fields(table, wanted, role))
        return role not in options.if_present

    about = {role: name for role, name in options.about.items() if is_kept(role, name)}
    return replace(
        options, about=about, time=options.time if is_kept("time", options.time) else None
    )


def cells_of(table: Table, wanted: Wanted, role: str, rows: pd.Index) -> pd.Series:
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
    item = tidy_ids(factorize(written(items)))
    cell = factorize(written(cells))
    if role != TEXT and is_text(cell.values):
        cell = tidy_ids(cell.renamed(cell.values.where(~cell.values.isin(MARKS_IN_FILES))))
    pairs = pd.DataFrame({"item": item.codes, "cell": cell.codes})
    pairs = pairs[(item.codes >= 0) & (cell.codes >= 0)].drop_duplicates()
    ids = as_text(item.values)[pairs["item"]]
    return pd.Series(as_text(cell.values)[pairs["cell"]], ids, name=cells.name)


def one_each(role: str, found: list[pd.Series], items: pd.Index | None = None) -> pd.Series:
    """The one value of each item, from those in several files. With ``items``, all need one."""
    cells = pd.concat(found)
    name = found[0].name
    cells = cells[~pd.MultiIndex.from_arrays([cells.index, cells]).duplicated()]
    again = cells.index.duplicated()
    if role == TEXT:
        return cells[~again].set_axis(numbered(cells.index[~again]).rename("item"))
    ids = numbered(cells.index).rename("item")
    if again.any():
        raise InputError(
            f"--{role} needs one {name!r} for each item, but there are several for "
            f"{errors.named('item', ids[again].unique())}. The first has "
            f"{listed(cells[ids == ids[again][0]].array)}. If those are different items, add the "
            "column to --item."
        )
    if items is not None and len(lacking := np.setdiff1d(range(len(items)), match(ids, items))):
        raise InputError(
            f"There is no {name!r} for {errors.named('item', items[lacking])} (--{role})."
        )
    return pd.Series(numbered(pd.Index(cells)), ids, name=name)
