"""Long tables, with one row per answer. Files and tables in memory both come through here."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, listed, option
from crowd_models._util.work import in_threads
from crowd_models.data.answers import Account
from crowd_models.data.frames import Roles, as_frame, bare, candidates, find_columns, is_truth
from crowd_models.data.ids import MANY, Column, as_numbers, distinct_ids
from crowd_models.data.pairs import pairs_in, usual_prompt_column
from crowd_models.data.periods import usual_time_column
from crowd_models.data.summaries import refuse_summary_workers
from crowd_models.data.ticks import is_ticks, ticked
from crowd_models.data.values import NOTHING, Cell, Form, Missing, answer_column
from crowd_models.data.votes import RawVotes, checked_in_memory, dated, order_of

MAX_COUNTED = 50_000_000
COUNT_NAMES = ("n", "count", "counts", "freq", "frequency", "nvotes", "numvotes")
ONE_WORKER = "anonymous"
_TICKED = "the ticked tags"
_SAMPLE = 10_000
_LABEL_ROLES = {
    "choice": ["label"],
    "number": ["label", "score"],
    "set": ["tags", "label"],
    "text": ["writing", "text", "label"],
}


class Located(NamedTuple):
    """A long table's columns, by what they mean."""

    cells: dict[str, pd.Series]
    """By role, with an entry for each answer. The index holds the table's row."""
    spare: list[int]
    """The positions of the columns that were not used."""
    sides: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def table_votes(
    table: TableLike,
    form: Form,
    roles: Roles,
    missing: Missing | None = None,
    declared: Iterable[Hashable] | None = None,
    separator: str = "|",
) -> RawVotes:
    """The checked answers of a table in memory. Messages name a row by the table's index."""
    frame = with_named_index(as_frame(table))
    votes = votes_in(locate(frame, form, roles, declared), form.cell, len(frame))
    votes = checked_in_memory(votes, form.cell, missing, declared, separator)
    votes = replace(votes, item=votes.item.sorted(), worker=votes.worker.sorted())
    return dated(votes, asked=roles.time is not None)


def split_gold(gold: Truth | str | int | None) -> tuple[str | int | None, Truth | None]:
    """The argument ``gold`` as either the name of a column, or the known answers themselves."""
    return (gold, None) if isinstance(gold, str | int) else (None, gold)


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index can hold the items or the workers, so it becomes columns."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    return frame


def locate(
    frame: pd.DataFrame,
    form: Form,
    roles: Roles,
    declared: Iterable[Hashable] | None = None,
    reserved: Collection[int] = (),
    hint: str = "",
) -> Located:
    """The columns that ``roles`` names, or else those with the usual names.

    The ``reserved`` positions have some other use. ``hint`` ends the message about a lacking one.
    """
    asked = {role: getattr(roles, role) for role in ("gold", "count", "time", "prompt")}
    asked = {role: name for role, name in asked.items() if name is not None}
    if form.is_pair:
        found = _pairs(frame, roles, asked)
    else:
        wanted = {"item": roles.item, "worker": roles.worker} | asked
        found = _answers(frame, form.cell, roles.label, wanted, declared, reserved, hint)
    cells = found.cells
    spare = {position: frame.iloc[:, position] for position in found.spare}
    if "count" in cells:
        copies = expansion(cells.pop("count"), 1)
        cells = {role: column.iloc[copies] for role, column in cells.items()}
    elif len(cells["item"]) == len(frame):
        _refuse_counts([column for at, column in spare.items() if at not in reserved], cells)
    return found._replace(cells=cells)


def _answers(
    frame: pd.DataFrame,
    cell: Cell,
    label: Hashable | None,
    wanted: dict[str, Hashable | None],
    declared: Iterable[Hashable] | None,
    reserved: Collection[int],
    hint: str,
) -> Located:
    names = list(frame.columns)
    boxes = []
    if label is None and cell == "set":
        boxes = tag_columns(frame, wanted, declared, reserved)
    if label is None and len(usual := usual_labels(names, cell)) == 1:
        label = names[usual[0]]
    at = find_columns(names, hint, **wanted, **({} if boxes else {"label": label}))
    spare = [position for position in range(len(names)) if position not in (*at.values(), *boxes)]
    cells = _cells(frame, at, spare)
    if not boxes:
        return Located(cells, spare)
    cells["label"] = ticked(frame.iloc[:, boxes]).rename(_TICKED)
    note = (
        f"Read a column for each tag: {listed(frame.columns[boxes], 20)}; {option('tags')} chooses."
    )
    return Located(cells, spare, notes=(note,))


def _pairs(frame: pd.DataFrame, roles: Roles, wanted: dict[str, Hashable | None]) -> Located:
    names = list(frame.columns)
    notes = []
    if roles.worker is not None or candidates(names, "worker"):
        wanted = wanted | {"worker": roles.worker}
    at = find_columns(names, **wanted)
    if "worker" in at:
        worker = frame.iloc[:, at["worker"]]
    else:
        worker = pd.Series(ONE_WORKER, frame.index, name="worker")
        notes.append(
            f"No column names the workers, so all count as one. Choose it with {option('worker')}."
        )
    free = ["" if position in at.values() else name for position, name in enumerate(names)]
    pairs = pairs_in(frame.set_axis(free, axis=1), roles, worker)
    spare = [p for p in range(len(names)) if p not in (*at.values(), *pairs.used)]
    prompt = usual_prompt_column([names[position] for position in spare])
    if "prompt" not in at and "prompt" not in pairs.cells and prompt is not None:
        at["prompt"] = spare.pop(prompt)
    beside = _cells(frame, at, spare) | {"worker": worker}
    cells = pairs.cells | {role: column.iloc[pairs.rows] for role, column in beside.items()}
    return Located(cells, spare, pairs.sides, (pairs.note, *notes))


def _cells(frame: pd.DataFrame, at: dict[str, int], spare: list[int]) -> dict[str, pd.Series]:
    """The column of each role, with a time if a spare column is named like one."""
    time = usual_time_column(frame.columns[spare])
    if time is not None:
        at = {"time": spare[time]} | at
    return {role: frame.iloc[:, position] for role, position in at.items()}


def usual_labels(names: list[Hashable], cell: Cell) -> list[int]:
    """The positions of the columns whose names suggest answers of this sort most strongly."""
    return next(filter(None, (candidates(names, role) for role in _LABEL_ROLES[cell])), [])


def tag_columns(
    frame: pd.DataFrame,
    wanted: dict[str, Hashable | None],
    tags: Iterable[Hashable] | None,
    reserved: Collection[int],
) -> list[int]:
    """The columns of 0 and 1 that the ``tags`` name. Without a column of answers, all there are."""
    names = list(frame.columns)
    tags = [] if tags is None else list(tags)
    if tags and all(tag in names for tag in tags):
        boxes = [names.index(tag) for tag in tags]
        if all(is_ticks(frame.iloc[:, position]) for position in boxes):
            return boxes
    if usual_labels(names, "set"):
        return []
    used = {*find_columns(names, **wanted).values(), *reserved, usual_time_column(names)}
    rest = [p for p, name in enumerate(names) if p not in used and not is_truth(name)]
    boxes = [position for position in rest if is_ticks(frame.iloc[:, position])]
    return boxes if len(boxes) > 1 else []


def expansion(counts: pd.Series, votes_per_row: int) -> np.ndarray:
    """The position of each row, as many times as it is counted."""
    n = _numbers(counts)
    bad = ~((n >= 0) & (n == np.floor(n)))
    if bad.any():
        where = errors.rows(counts.index[bad])
        raise InputError(f"The count {counts.name!r} is not a whole number from 0 up in {where}.")
    if n.sum() * votes_per_row > MAX_COUNTED:
        raise InputError(f"The counts in {counts.name!r} pass the limit of {MAX_COUNTED:,} votes.")
    return np.repeat(np.arange(len(n)), n.astype(np.int64))


def _numbers(cells: pd.Series) -> np.ndarray:
    column = answer_column(cells)
    return np.append(as_numbers(column.values), np.nan)[column.codes]


def _refuse_counts(spare: list[pd.Series], cells: dict[str, pd.Series]) -> None:
    """A column of counts differs among an item's rows, and no two rows are otherwise the same.

    So an item's own frequency is none, nor is a number that tells rows or repeats apart.
    """
    for column in (column for column in spare if bare(column.name) in COUNT_NAMES):
        n = _numbers(column.iloc[:_SAMPLE])
        rest = {role: each.iloc[:_SAMPLE].astype("str").array for role, each in cells.items()}
        rows = pd.DataFrame(rest)
        are_counts = (n >= 0).all() and (n == np.floor(n)).all() and n.max(initial=0) > 1
        differs = pd.Series(n).groupby(rows["item"]).nunique().max() > 1
        is_numbering = (np.diff(n) == 1).mean() > 0.5 if len(n) > 2 else False
        is_about_item = not differs and "right" not in cells
        starts_at_one = (pd.Series(n).groupby(rows["item"]).min() <= 1).all()
        is_repeated = starts_at_one and rows.duplicated().any()
        if are_counts and not (is_about_item or is_numbering or is_repeated):
            raise InputError(
                f"Column {column.name!r} looks like a count of identical rows. Read it so with "
                f"{option('count')}. If it is something else, rename it."
            )


def votes_in(found: Located, cell: Cell, n_rows: int) -> RawVotes:
    """The answers as they were given, with their ids as codes."""
    cells = found.cells
    coded = _coded(cells)
    item, worker, label = coded["item"], coded["worker"], coded["label"]
    if cell in ("choice", "number") and "right" not in cells:
        refuse_summary_workers(item, worker, label)
    if cell == "set":  # an empty cell ticks nothing, unless its whole line is blank
        is_empty = (label.codes < 0) & ((item.codes >= 0) | (worker.codes >= 0))
        values = pd.Index([*label.values, NOTHING], object, tupleize_cols=False)
        label = Column(np.where(is_empty, len(label.values), label.codes), values)
    gold = [cells["gold"].set_axis(pd.Index(cells["item"])).dropna()] if "gold" in cells else []
    return RawVotes(
        item=item,
        worker=worker,
        label=label,
        rows=cells["item"].index,
        source=f"column {cells['label'].name!r}",
        account=Account(n_rows, notes=found.notes),
        gold=gold,
        time=cells.get("time"),
        order=order_of([cells["label"].dtype]),
        right=coded.get("right"),
        prompt=coded.get("prompt"),
        sides=found.sides,
    )


def _coded(cells: dict[str, pd.Series]) -> dict[str, Column]:
    def code(role: str) -> Column:
        if role == "label":
            return answer_column(cells[role])
        return distinct_ids(cells[role], "item" if role == "right" else role)

    roles = [role for role in ("item", "worker", "label", "right", "prompt") if role in cells]
    columns = in_threads(code, roles) if len(cells["item"]) >= MANY else map(code, roles)
    return dict(zip(roles, columns, strict=True))
