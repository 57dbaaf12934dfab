"""Telling a long table from a wide one, and reading a long one, which has one row per vote."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed, option, rows
from crowd_models.data.account import Account
from crowd_models.data.frames import bare, candidates, find_columns, named
from crowd_models.data.votes import RawVotes, long_votes
from crowd_models.io.cells import written
from crowd_models.io.options import FILE_NAME, Options
from crowd_models.io.table import Table

MAX_GROUPED = 50_000_000
QUESTIONS = ("question", "questionid", "criterion", "aspect", "dimension")


def layout_of(table: Table, options: Options) -> str:
    """Long or wide, as the options and the header suggest."""
    columns = table.frame.columns
    if options.workers is not None:
        return "wide"
    if options.worker is not None or options.label is not None:
        return "long"
    if not options.header:
        raise InputError(
            f"Without a header, give the positions from 0 of {option('item')}, {option('worker')} "
            f"and {option('label')}, or set {option('format')} to wide if each column is a worker."
        )
    return "long" if candidates(columns, "worker") or candidates(columns, "label") else "wide"


def read_long(table: Table, options: Options, owner: str, several: bool) -> RawVotes:
    """``owner`` is the worker if asked for, or if one of ``several`` files has no such column."""
    frame, worker, notes = table.frame, options.worker, []
    if options.workers is not None:
        raise InputError(f"{option('workers')} is for wide tables; use {option('worker')}.")
    unnamed = several and worker is None and not candidates(frame.columns, "worker")
    if unnamed or (worker == FILE_NAME and not named(frame.columns, worker)):
        frame, worker = frame.assign(**{FILE_NAME: owner}), FILE_NAME
        notes.append("Took each file's name as its worker.")
    wanted = {"item": options.item, "worker": worker, "label": options.label}
    wanted |= {role: c for role in ("gold", "count") if (c := getattr(options, role)) is not None}
    hint = f" If each column is a worker, set {option('format')} to wide."
    at = find_columns(frame.columns, hint, **wanted)
    names = {role: frame.columns[position] for role, position in at.items()}
    if frame.shape[1] > len(at):
        notes.append("Columns: " + ", ".join(f"{r} is {c!r}" for r, c in names.items()) + ".")
    cells = pd.DataFrame({r: written(frame.iloc[:, p]) for r, p in at.items()}, copy=False)
    _refuse_mixed_questions(frame, at)
    if "count" in at:
        cells = cells.iloc[expansion(frame.iloc[:, at["count"]], 1)]
    votes = long_votes(cells, "item", "worker", "label", "gold" if "gold" in at else None)
    account = Account(len(frame), notes=tuple(notes))
    return replace(votes, source=f"column {names['label']!r}", account=account)


def _refuse_mixed_questions(frame: pd.DataFrame, at: dict[str, int]) -> None:
    """Answers to different questions about an item would otherwise pass for repeated votes."""
    for position, name in enumerate(frame.columns):
        if bare(name) in QUESTIONS and position not in at.values():
            keys = frame.iloc[:, [at["item"], at["worker"], position]].astype("str")
            if (distinct := keys.drop_duplicates()).iloc[:, :2].duplicated().any():
                raise InputError(
                    f"Column {name!r} shows several questions about each item: "
                    f"{listed(distinct.iloc[:, 2].unique())}. Save each question's rows in a file "
                    f"of its own, or give a column of both item and question to {option('item')}."
                )


def expansion(counts: pd.Series, votes_per_row: int) -> np.ndarray:
    """The position of each row, as many times as it is counted."""
    n = pd.to_numeric(written(counts), errors="coerce").astype(float)
    if (bad := ~((n >= 0) & (n % 1 == 0))).any():
        where = rows(counts.index[bad])
        raise InputError(f"The count {counts.name!r} is not a whole number from 0 up in {where}.")
    if n.sum() * votes_per_row > MAX_GROUPED:
        raise InputError(f"The counts in {counts.name!r} pass the limit of {MAX_GROUPED:,} votes.")
    return np.repeat(np.arange(len(n)), n.to_numpy(np.int64))
