"""What every platform's reader yields, and the helpers that several need."""

import json
from typing import Any, NamedTuple

from crowd_models._util.errors import InputError
from crowd_models.io.table import Table


class Answer(NamedTuple):
    """One worker's answer to one question about one item; or, with no question, just the item."""

    row: int
    item: Any
    worker: Any = None
    question: str | None = None
    label: Any = None
    gold: Any = None
    left_out: str | None = None
    """Why this is no vote."""
    key: Any = None
    """The platform's id for the answer, so that one exported twice counts once."""
    shown: dict[str, Any] | None = None
    """What the item shows, by the name of the field, so that ids can be checked against it."""
    wording: str | None = None
    """The question as the worker saw it."""
    secondary: bool = False
    """Whether this question is read only if it is asked for, or if there is no other."""
    note: str | None = None
    """What the account should say if this question is read."""
    time: Any = None
    """When it was submitted, if that is not in a column."""


class Record(dict[Any, Any]):
    """A row's filled cells, found whatever the case of their column's name."""

    def __init__(self, cells: dict[Any, Any], columns: dict[str, Any]) -> None:
        super().__init__(cells)
        self.columns = columns

    def __missing__(self, name: str) -> Any:
        return self.get(self.columns.get(name.casefold()))

    def word(self, name: str) -> str:
        """A status or a flag, in lower case."""
        return "" if self[name] is None else str(self[name]).strip().casefold()

    def flag(self, name: str) -> bool:
        return self.word(name) in ("true", "t", "1", "yes")


def records(table: Table) -> list[tuple[int, Record]]:
    columns = {str(name).casefold(): name for name in table.frame.columns}
    return [(row, Record(cells, columns)) for row, cells in table.records()]


def has(table: Table, *names: str) -> bool:
    columns = {str(name).casefold() for name in table.frame.columns}
    return columns.issuperset(name.casefold() for name in names)


def prefixed(table: Table, prefix: str) -> list[str]:
    return [c for c in map(str, table.frame.columns) if c.casefold().startswith(prefix.casefold())]


def nested(cell: Any, row: int) -> Any:
    """A list or an object, which a CSV file holds as JSON."""
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except ValueError as error:
        raise InputError(f"Row {row} holds a cell that is not valid JSON: {error}.") from None
