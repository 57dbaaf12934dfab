"""A file's cells, before any meaning is given to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import counted
from crowd_models.data.answers import Account
from crowd_models.data.frames import bare, candidates

HEAD = 100
"""How many rows are looked at to find the header and the separator."""

ROLES = ("item", "worker", "label", "truth")
"""Those whose usual names show that a row is a header."""


@dataclass(frozen=True)
class Table:
    """A frame whose index holds row numbers as the user sees them, from 1.

    ``problems`` are faults that did not stop the parser; they are reported with any later ones.
    """

    path: PurePath
    frame: pd.DataFrame
    account: Account = field(default_factory=Account)
    problems: tuple[str, ...] = ()
    first_row: int = 1
    owner: str | None = None
    """If this is one of several files, the worker that it would be named after."""
    in_item: tuple[int, ...] = ()
    """The positions of the columns that name the item, if several do."""
    origin: np.ndarray | None = None
    """If rows were split up, the frame's index counts from 0, and this holds their numbers."""

    def row_numbers(self, index: pd.Index) -> pd.Index:
        return index if self.origin is None else pd.Index(self.origin[index.to_numpy(int)])

    def only(self, columns: Sequence[int]) -> "Table":
        return replace(self, frame=self.frame.iloc[:, list(columns)])

    def records(self) -> Iterator[tuple[int, dict[Any, Any]]]:
        """Each row's number and its filled cells."""
        columns = self.frame.columns.tolist()
        cells, filled = self.frame.to_numpy(object).tolist(), self.frame.notna().to_numpy().tolist()
        for row, values, keep in zip(self.frame.index, cells, filled, strict=True):
            yield row, {c: v for c, v, k in zip(columns, values, keep, strict=True) if k}


def width(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def header_position(head: Sequence[Sequence[str]]) -> int:
    """Which of the first rows is the header: the first that is not blank, a title or a remark."""
    widest = max(map(width, head), default=0)
    for position, row in enumerate(head):
        if not (filled := width(row)):
            continue
        has_corner = not row[0].strip()  # a wide table need not name its column of items
        names_a_role = filled > 1 and any(candidates(row, role) for role in ROLES)
        if names_a_role or filled + has_corner >= widest or filled > max(2, widest / 2):
            return position
    return 0


def with_header(
    path: PurePath, body: pd.DataFrame, above: Sequence[Sequence[str]], problems: Sequence[str] = ()
) -> Table:
    """The table whose header is the last of the rows ``above`` its body."""
    names = [name.strip() for name in above[-1]][: body.shape[1]]
    body.columns = names = names + [""] * (body.shape[1] - len(names))
    is_used = [bool(name) or body.iloc[:, p].notna().any() for p, name in enumerate(names)]
    body = body if all(is_used) else body.iloc[:, is_used]
    left_out = {}
    if body.shape[1] and all(body.iloc[:, p].hasnans for p in range(body.shape[1])):
        blank = body.isna().all(axis=1)
        body, left_out["blank rows"] = body[~blank], int(blank.sum())
    ends_in_text = body.shape[1] > 1 and isinstance(body.dtypes.iloc[-1], pd.StringDtype)
    if ends_in_text and (like_header := body.iloc[:, -1] == body.columns[-1]).any():
        suspects = body[like_header]  # joined files
        cells = suspects.astype("str").fillna("").apply(lambda c: c.str.strip(' "\ufeff'))
        again = suspects.index[(cells == suspects.columns).all(axis=1)]
        if len(again):
            body, left_out["rows that repeat the header"] = body.drop(again), len(again)
    titles = sum(width(row) > 0 for row in above[:-1])
    notes = (f"Skipped {counted(titles, 'row')} above the header of {path.name}.",) * (titles > 0)
    account = Account(sum(left_out.values()), left_out=left_out, notes=notes)
    return Table(path, body, account, (*problems, *_decorations(body.iloc[:, :20])), len(above) + 1)


def _decorations(body: pd.DataFrame) -> Iterator[str]:
    """A row of units or of totals would otherwise become an item, and its cells classes."""
    if len(body) < 4 or body.shape[1] < 2:
        return
    is_number = body.head(HEAD).apply(
        lambda c: pd.to_numeric(c, errors="coerce").notna() | c.isna()
    )
    if not is_number.iloc[0].any() and is_number.iloc[1:].all(axis=None):
        yield f"Row {body.index[0]} holds text above columns of numbers. Keep one header row."
    last = body.iloc[-1, 0]
    if bare(last) in ("total", "totals", "grandtotal") and (body.iloc[:, 0] == last).sum() == 1:
        yield f"Row {body.index[-1]}, {last!r}, sums up the table. Remove it."
