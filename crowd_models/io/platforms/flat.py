"""Exports in which a column's name does not say whether it was shown or answered."""

from typing import Any, NamedTuple

import pandas as pd

from crowd_models._util.errors import listed, option
from crowd_models.data.frames import bare
from crowd_models.io.cells import written
from crowd_models.io.names import COMMENT, CONTENT, says
from crowd_models.io.platforms.answer import Record
from crowd_models.io.table import Table


class Columns(NamedTuple):
    questions: list[str]
    unanimous: list[str]
    """Those that are taken for inputs, but could be answers on which everyone agrees."""
    content: str | None
    """The input that best tells the items apart."""

    @property
    def note(self) -> str | None:
        if not self.unanimous:
            return None
        return (
            f"Took {listed(self.unanimous)} for an input, since it is the same in all of an item's "
            f"rows. If it is the question, choose it with {option('label')}."
        )

    def shown(self, record: Record) -> dict[str, Any] | None:
        return (
            {self.content: record[self.content]}
            if self.content and self.content in record
            else None
        )


def flat_columns(table: Table, item: str, columns: list[str], question: Any) -> Columns:
    """An input is the same in all of an item's rows, so a column that varies there is an answer.

    If only comments vary, the question may be one on which everyone agrees.
    """
    texts = {c: table.frame[c].astype("str").str.normalize("NFKC").str.strip() for c in columns}
    cells = pd.DataFrame(texts, table.frame.index)
    items = written(table.frame.rename(columns=str.casefold)[item])
    varied = [c for c in columns if cells[c].groupby(items).nunique().max() > 1]
    n_values, n_items = cells.nunique(), items.nunique()
    asked = [c for c in columns if question is not None and bare(c) == bare(question)]
    inputs = [c for c in columns if c not in (*varied, *asked) and not says(c, COMMENT)]
    usual = [c for c in inputs if CONTENT.fullmatch(bare(c))]
    distinct = [c for c in inputs if n_values[c] > 0.9 * n_items]
    content = max(usual or distinct, key=lambda c: cells[c].str.len().mean(), default=None)
    if question is not None:
        return Columns(asked or columns, [], content)

    def is_comment(name: str) -> bool:
        is_prose = n_values[name] > max(10, cells[name].count() / 2)
        is_number = pd.to_numeric(cells[name].dropna(), errors="coerce").notna().all()
        is_structure = cells[name].dropna().str.startswith(("[", "{")).all()
        return says(name, COMMENT) or (is_prose and not is_number and not is_structure)

    unanimous = [c for c in inputs if c != content and 1 < n_values[c] <= max(3, n_items / 2)]
    if not varied:
        return Columns(columns, [], content)
    if all(map(is_comment, varied)):
        return Columns([c for c in columns if c in (*varied, *unanimous)], [], content)
    return Columns(varied, unanimous, content)
