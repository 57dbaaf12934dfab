"""One file's votes, and putting several files' together."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from crowd_models.data.answers import Account
from crowd_models.data.ids import Column, as_text
from crowd_models.data.votes import RawVotes
from crowd_models.io.cells import numbered
from crowd_models.io.table import Table


@dataclass(frozen=True)
class Part:
    """The votes of one table. ``table`` keeps only the columns that later steps look at."""

    table: Table
    votes: RawVotes
    item: str = "item"
    """The name of the column of items, for messages."""
    by_file: bool = False
    """Whether the file's name is the worker."""
    time: pd.Series | None = None
    """For each of the votes, the cell that may say when it was given."""
    about: dict[str, pd.Series] = field(default_factory=dict)
    """What the columns in `Options.about` hold, by item."""


def joined(parts: list[Part], account: Account) -> RawVotes:
    """The votes of all the parts, in their order, with the ids sorted."""
    item, worker, label = (
        stacked([getattr(part.votes, role) for part in parts])
        for role in ("item", "worker", "label")
    )
    return RawVotes(
        item._replace(values=numbered(item.values)).sorted(),
        worker._replace(values=numbered(worker.values)).sorted(),
        label,
        _rows(parts),
        parts[0].votes.source,
        sum((part.votes.account for part in parts), account),
        [known for part in parts for known in part.votes.gold],
    )


def times(parts: list[Part]) -> pd.Series | None:
    """The cell of each vote in `joined`, if every file has such a column."""
    found = [part.time for part in parts if part.time is not None]
    if len(found) < len(parts):
        return None
    return found[0] if len(found) == 1 else pd.concat(found).rename(found[0].name)


def _rows(parts: list[Part]) -> pd.Index:
    """Each vote's row, and its file too if there are several."""
    rows = [part.table.row_numbers(part.votes.rows) for part in parts]
    if len(parts) == 1:
        return rows[0]
    file, names = pd.factorize(pd.Index([part.table.path.name for part in parts]))
    numbers = np.concatenate(rows).astype(np.int32)
    codes = [np.repeat(file.astype(np.int32), [len(each) for each in rows]), numbers]
    levels = [names, pd.RangeIndex(numbers.max(initial=0) + 1)]
    return pd.MultiIndex(levels, codes, verify_integrity=False)


def stacked(columns: list[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    values = [column.values for column in columns]
    if len({v.dtype for v in values}) > 1:
        values = [as_text(v) for v in values]
    starts = np.cumsum([0, *map(len, values)], dtype=np.int32)
    codes = [np.where(c.codes < 0, -1, c.codes + n) for c, n in zip(columns, starts, strict=False)]
    stack = Column(np.concatenate(codes), values[0].append(values[1:]))
    return stack.renamed(stack.values)
