"""Choosing one of the questions in a file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from crowd_models._util.errors import InputError
from crowd_models.data.account import Account
from crowd_models.data.frames import find_columns
from crowd_models.data.ids import as_text, factorize, spelling
from crowd_models.io.cells import written
from crowd_models.io.table import Table

EVERY_QUESTION = "To fit them all in one run, use crowd-models fit --questions all."


class QuestionError(InputError):
    """The user has to choose a question. ``choices`` has the arguments of `read` for each."""

    def __init__(self, message: str, choices: Mapping[str, dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.choices = dict(choices or {})


def only_rows(table: Table, where: Mapping[str, Any]) -> Table:
    """The table with only the rows that hold these values, in any spelling."""
    for name, value in where.items():
        position = find_columns(table.frame.columns, where=name)["where"]
        cells = factorize(written(table.frame.iloc[:, position]))
        wanted = spelling(str(value))
        is_wanted = [*(as_text(cells.values).map(spelling) == wanted), not wanted]
        kept = np.array(is_wanted)[cells.codes]
        n = len(kept) - int(kept.sum())
        account = Account(n, left_out={f"rows whose {name!r} is not {value!r}": n})
        table = replace(table, frame=table.frame[kept], account=table.account + account)
    return table
