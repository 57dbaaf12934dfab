"""Choosing one of the questions in a file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.ids import as_text, factorize, spelling
from crowd_models.io.cells import written
from crowd_models.io.fields import chosen_fields, fields_of, several, together
from crowd_models.io.surveys import without_extra_headers
from crowd_models.io.table import Table


def only_rows(tables: list[Table], where: Mapping[str, Any]) -> list[Table]:
    """The tables with only the rows that hold these values, in any spelling.

    A name that ends in ``!``, as the command line gives ``name!=value``, keeps the other rows.
    """
    for key, value in where.items():
        name, is_negated = _condition(key, tables)
        columns = [factorize(written(together(chosen_fields(t, [name], "where")))) for t in tables]
        known = {spelling(text): text for cells in columns for text in as_text(cells.values)}
        is_one = not isinstance(value, list | tuple | set) and spelling(str(value)) in known
        values = (
            [value] if is_one else several(list(value) if isinstance(value, set) else value, [])
        )
        wanted = {spelling(str(each)) for each in values}
        if not is_negated and not wanted & {*known, ""}:  # a batch can lack what is to be left out
            also = "" if key == next(iter(where)) else ", given the other conditions"
            raise InputError(
                f"No row's {name!r} is {value!r}{also}: they are {listed([*known.values()])}."
            )
        reason = f"rows whose {name!r} {'is' if is_negated else 'is not'} {value!r}"
        for n, (table, cells) in enumerate(zip(tables, columns, strict=True)):
            is_wanted = as_text(cells.values).map(spelling).isin(wanted)
            kept = np.append(is_wanted, "" in wanted)[cells.codes] != is_negated
            kept[: len(kept) - len(without_extra_headers(table)[0].frame)] = True
            n_left = len(kept) - int(kept.sum())
            account = table.account + Account(n_left, left_out={reason: n_left})
            tables[n] = replace(table, frame=table.frame[kept], account=account)
        if is_negated and tables and (absent := sorted(wanted - {*known, ""})):
            note = Account(
                notes=(f"No row's {name!r} is {listed(absent)}, so none was left out for that.",)
            )
            tables[0] = replace(tables[0], account=tables[0].account + note)
    if not any(len(table.frame) for table in tables):
        raise InputError(f"No row has all of the values in {dict(where)}.")
    return tables


def _condition(key: Any, tables: list[Table]) -> tuple[Any, bool]:
    """A condition's column, and whether it is negated. Names are matched without punctuation."""
    if not isinstance(key, str) or not key.endswith(("!", "<", ">")):
        return key, False
    if any(key in fields_of(table) for table in tables):
        return key, False
    if not key.endswith("!"):
        raise InputError(f"{option('where')} compares by = or !=, and not by {key[-1]}=.")
    return key.removesuffix("!").strip(), True
