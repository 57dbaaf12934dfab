"""Choosing one of the questions in a file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed
from crowd_models.data.account import Account
from crowd_models.data.ids import as_text, factorize, spelling
from crowd_models.io.cells import written
from crowd_models.io.fields import chosen_fields, several, together
from crowd_models.io.surveys import without_extra_headers
from crowd_models.io.table import Table

EVERY_QUESTION = "To fit them all in one run, use crowd-models fit --questions all."


class QuestionError(InputError):
    """The user has to choose a question. ``choices`` has the arguments of `read` for each."""

    def __init__(self, message: str, choices: Mapping[str, dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.choices = dict(choices or {})


def only_rows(tables: list[Table], where: Mapping[str, Any]) -> list[Table]:
    """The tables with only the rows that hold these values, in any spelling."""
    for name, value in where.items():
        columns = [factorize(written(together(chosen_fields(t, [name], "where")))) for t in tables]
        known = {spelling(text): text for cells in columns for text in as_text(cells.values)}
        is_one = not isinstance(value, list | tuple | set) and spelling(str(value)) in known
        values = (
            [value] if is_one else several(list(value) if isinstance(value, set) else value, [])
        )
        wanted = {spelling(str(each)) for each in values}
        if not wanted & {*known, ""}:
            also = "" if name == next(iter(where)) else ", given the other conditions"
            raise InputError(
                f"No row's {name!r} is {value!r}{also}: they are {listed([*known.values()])}."
            )
        reason = f"rows whose {name!r} is not {value!r}"
        for n, (table, cells) in enumerate(zip(tables, columns, strict=True)):
            is_wanted = as_text(cells.values).map(spelling).isin(wanted)
            kept = np.append(is_wanted, "" in wanted)[cells.codes]
            kept[: len(kept) - len(without_extra_headers(table)[0].frame)] = True
            n_left = len(kept) - int(kept.sum())
            account = table.account + Account(n_left, left_out={reason: n_left})
            tables[n] = replace(table, frame=table.frame[kept], account=account)
    if not any(len(table.frame) for table in tables):
        raise InputError(f"No row has all of the values in {dict(where)}.")
    return tables
