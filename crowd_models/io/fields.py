"""Finding the columns, or the fields inside them, that name an item."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.frames import candidates, find_columns, named
from crowd_models.io.cells import written
from crowd_models.io.options import Options
from crowd_models.io.table import Table

_SIDES = (("left", "right"), ("first", "second"), ("1", "2"), ("a", "b"), ("0", "1"))


def several(wanted: Any, names: Sequence[Any]) -> list[Any]:
    """The names in a list; or in text with commas, as the command line gives a list."""
    if isinstance(wanted, list | tuple):
        return list(wanted)
    if isinstance(wanted, str) and "," in wanted and not named(names, wanted):
        return [name.strip() for name in wanted.split(",")]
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


def chosen_fields(table: Table, wanted: Any, role: str) -> list[pd.Series]:
    """The fields that an option names, with or without their prefix."""
    fields = fields_of(table)
    names, chosen = list(fields), []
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


def item_columns(names: Sequence[Any], item: Any) -> list[int]:
    """The positions of the votes' columns of items in another table, if it has them all by name."""
    wanted = [name for name in several(item, names) if not str(name).isdecimal()]
    found = [named(names, name)[:1] for name in wanted if name is not None]
    return [position for each in found for position in each] if all(found) else []


def with_one_item_column(table: Table, options: Options) -> tuple[Table, Options]:
    """If several columns name the item, the first becomes their combination."""
    frame = table.frame
    if len(wanted := several(options.item, list(frame.columns))) < 2:
        return table, replace(options, item=wanted[0] if wanted else None)
    at = [find_columns(frame.columns, item=name)["item"] for name in wanted]
    frame = frame.copy(deep=False)
    frame.isetitem(at[0], together([frame.iloc[:, position] for position in at]))
    name = ",".join(map(str, frame.columns[at]))
    frame.columns = [name if p == at[0] else column for p, column in enumerate(frame.columns)]
    return replace(table, frame=frame, in_item=tuple(at)), replace(options, item=at[0])


def sides_of(table: Table, item: Any) -> list[pd.Series]:
    """The left and the right item of each comparison."""
    if item is None:
        names = list(fields_of(table))
        item = [names[p] for p in _usual_sides([short(name) for name in names])]
    if not item or len(sides := chosen_fields(table, item, "item")) != 2:
        raise InputError(
            f"Name the left item and then the right one with {option('item')}, as in "
            f"item=['x', 'y'] (--item x,y): two of {listed(list(fields_of(table)), 40)}."
        )
    return sides


def _usual_sides(names: list[str]) -> list[int]:
    """Two names that show their order. The order of the columns is no proof of it."""
    left, right = candidates(names, "left"), candidates(names, "right")
    if len(left) == len(right) == 1:
        return [*left, *right]
    words = [
        re.findall("[a-z]+|[0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", n).lower()) for n in names
    ]
    pairs = [
        [position, words.index(twin)]
        for position, name in enumerate(words)
        for first, second in _SIDES
        if first in name and (twin := [second if w == first else w for w in name]) in words
    ]
    return pairs[0] if len(pairs) == 1 else []
