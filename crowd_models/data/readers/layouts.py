"""Plain tables: long, with one row a vote, and wide, with one row an item."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models.data.account import Account
from crowd_models.data.frames import bare, candidates, find_columns, named
from crowd_models.data.ids import as_text, factorize, spelling
from crowd_models.data.readers.cells import tidy_answers, written
from crowd_models.data.readers.options import FILE_NAME, Options
from crowd_models.data.readers.table import Table
from crowd_models.data.votes import Votes, long_votes, wide_votes
from crowd_models.data.wording import listed, option, refuse, rows

MAX_GROUPED = 50_000_000
COUNTS = ("n", "count", "freq", "frequency")


def layout_of(table: Table, options: Options) -> str:
    """Long or wide, as the options and the header suggest."""
    columns = table.frame.columns
    if options.workers is not None:
        return "wide"
    if options.worker is not None or options.label is not None:
        return "long"
    if not options.header:
        raise ValueError(
            f"Without a header, give the positions from 0 of {option('item')}, {option('worker')} "
            f"and {option('label')}, or set {option('format')} to wide if each column is a worker."
        )
    return "long" if candidates(columns, "worker") or candidates(columns, "label") else "wide"


def read_long(table: Table, options: Options, owner: str, several: bool) -> Votes:
    """``owner`` is the worker if asked for, or if one of ``several`` files has no such column."""
    frame, worker, notes = table.frame, options.worker, []
    if options.workers is not None:
        raise ValueError(f"{option('workers')} is for wide tables; use {option('worker')}.")
    unnamed = several and worker is None and not candidates(frame.columns, "worker")
    if unnamed or (worker == FILE_NAME and not named(frame.columns, worker)):
        frame, worker = frame.assign(**{FILE_NAME: owner}), FILE_NAME
        notes.append("Took each file's name as its worker.")
    wanted = {"item": options.item, "worker": worker, "label": options.label}
    wanted |= {role: c for role in ("gold", "count") if (c := getattr(options, role)) is not None}
    try:
        at = find_columns(frame.columns, **wanted)
    except ValueError as error:
        hint = f"If each column is a worker, set {option('format')} to wide."
        raise ValueError(f"{error} {hint}" if "is clearly the" in str(error) else error) from None
    names = {role: frame.columns[position] for role, position in at.items()}
    if frame.shape[1] > len(at):
        notes.append("Columns: " + ", ".join(f"{r} is {c!r}" for r, c in names.items()) + ".")
    cells = pd.DataFrame({r: written(frame.iloc[:, p]) for r, p in at.items()}, copy=False)
    if "count" in at:
        cells = cells.iloc[_expansion(frame.iloc[:, at["count"]], 1)]
    votes = long_votes(cells, "item", "worker", "label", "gold" if "gold" in at else None)
    account = Account(len(frame), notes=tuple(notes))
    return replace(votes, source=f"column {names['label']!r}", account=account)


def read_wide(table: Table, options: Options, guessed: bool, several: bool) -> Votes:
    frame = table.frame
    if options.worker is not None or options.label is not None:
        raise ValueError(f"In a wide table, choose the columns of votes with {option('workers')}.")
    asked = {role: getattr(options, role) for role in ("item", "gold", "count")}
    at = find_columns(frame.columns, **{r: c for r, c in asked.items() if c is not None})
    free = [position for position in range(frame.shape[1]) if position not in at.values()]
    chosen = None if options.workers is None else _chosen(frame.columns, options)
    if "item" not in at and options.header:
        at |= _item_column(frame, [p for p in free if p not in (chosen or [])], options)
    if "item" not in at and several:
        raise ValueError(f"To join several files, each needs item ids: use {option('item')}.")
    if chosen is None:
        chosen = [position for position in free if position != at.get("item")]
        chosen = _worker_columns(frame, chosen, options, unsure=guessed and "item" not in at)
    unused = [c for p, c in enumerate(frame.columns) if p not in chosen and p not in at.values()]
    ids = written(frame.iloc[:, at["item"]]) if "item" in at else pd.RangeIndex(len(frame))
    if guessed and options.workers is None and len(twice := ids[ids.duplicated()].dropna()):
        raise ValueError(f"Item {listed(list(twice[:1]))} has several rows. {_choices(frame)}")
    if "count" in at:
        copies = _expansion(frame.iloc[:, at["count"]], len(chosen))
        frame, nth = frame.iloc[copies], pd.Series(copies).groupby(copies).cumcount() + 1
        suffixed = as_text(pd.Index(ids))[copies] + "-" + as_text(pd.Index(nth))
        ids = suffixed if "item" in at else pd.RangeIndex(len(frame))
    cells = pd.concat([written(frame.iloc[:, position]) for position in chosen], axis=1)
    votes = wide_votes(cells.set_axis(pd.Index(ids)), frame.index)
    gold = [frame.iloc[:, at["gold"]].set_axis(pd.Index(ids))] if "gold" in at else []
    items = f"named in {frame.columns[at['item']]!r}" if "item" in at else "numbered from 0"
    notes = [f"Read a wide table: a column for each worker, and items {items}."]
    notes += [f"Did not use the columns {listed(unused)}."] * bool(unused)
    return replace(votes, gold=gold, account=Account(len(table.frame), notes=tuple(notes)))


def _chosen(columns: pd.Index, options: Options) -> list[int]:
    found = {name: named(list(columns), name) for name in options.workers or []}
    absent = [name for name, positions in found.items() if not positions]
    if absent or not found:
        raise ValueError(
            f"{option('workers')} must list some of the columns {listed(columns, 40)}, "
            f"not {listed(absent) or 'none'}."
        )
    return sorted({position for positions in found.values() for position in positions})


def _item_column(frame: pd.DataFrame, free: list[int], options: Options) -> dict[str, int]:
    """The column with a usual name; or the first, if unnamed or all unlike the votes."""
    names = [name if position in free else "" for position, name in enumerate(frame.columns)]
    if candidates(names, "item"):
        return find_columns(names, item=None)
    if not free or free[0] != 0:
        return {}
    first = written(frame.iloc[:, 0])
    if bare(names[0]) in ("", "unnamed0", "index"):
        return {"item": 0}
    is_ids = first.is_unique and not first.hasnans and len(frame) > 2
    if is_ids and options.workers is None and len(free) > 1:
        is_ids = len(frame) > len(set().union(*(_answers(frame, p, options) for p in free[1:])))
        is_ids = is_ids or 0 in _strangers(frame, free, options)
    return {"item": 0} if is_ids else {}


def _worker_columns(
    frame: pd.DataFrame, free: list[int], options: Options, unsure: bool
) -> list[int]:
    """The columns of votes. Anything else that is left, such as text or a count, is refused."""
    names = frame.columns
    is_truth = [bool(candidates([n], "truth")) and not candidates([n], "label") for n in names]
    is_row_number = [p == 0 and bare(n) in ("", "unnamed0") for p, n in enumerate(names)]
    free = [p for p in free if not is_truth[p] and not (is_row_number[p] and options.header)]
    refuse(
        f"Column {names[p]!r} looks like a count of identical rows. Read it so with "
        f"{option('count')}, or list the workers' columns in {option('workers')}."
        for p in free
        if bare(names[p]) in COUNTS and options.count is None and p == len(names) - 1
    )
    if len(free) < (2 if unsure else 1):
        raise ValueError(f"There are too few columns. {_choices(frame)}")
    strangers = _strangers(frame, free, options) if len(free) > 1 else {}
    if odd := [names[p] for p, n_answers in strangers.items() if unsure or n_answers > 2]:
        raise ValueError(
            f"It is not clear where the votes are: the values in {listed(odd)} are unlike those "
            f"of the other columns. {_choices(frame)}"
        )
    return free


def _answers(frame: pd.DataFrame, position: int, options: Options) -> Counter[str]:
    label, _ = tidy_answers(factorize(written(frame.iloc[:, position])), options)
    answers: Counter[str] = Counter()
    for text, n in zip(as_text(label.values).tolist(), label.uses().tolist(), strict=True):
        answers[spelling(text)] += n
    return answers


def _strangers(frame: pd.DataFrame, free: list[int], options: Options) -> dict[int, int]:
    """The columns that mostly hold what no other does, and how many such values each has."""
    answers = {position: _answers(frame.head(10_000), position, options) for position in free}
    n_columns = Counter(answer for given in answers.values() for answer in given)
    own = {p: [n for a, n in given.items() if n_columns[a] == 1] for p, given in answers.items()}
    return {p: len(own[p]) for p in free if sum(own[p]) > max(1, answers[p].total() / 2)}


def _choices(frame: pd.DataFrame) -> str:
    return (
        f"If a row is one vote, name its columns with {option('item')}, {option('worker')} and "
        f"{option('label')}. If a row is an item, set {option('format')} to wide and list the "
        f"columns of votes in {option('workers')}. The columns are {listed(frame.columns, 40)}."
    )


def _expansion(counts: pd.Series, votes_per_row: int) -> np.ndarray:
    """The position of each row, as many times as it is counted."""
    n = pd.to_numeric(written(counts), errors="coerce").astype(float)
    if (bad := ~((n >= 0) & (n % 1 == 0))).any():
        where = rows(counts.index[bad])
        raise ValueError(f"The count {counts.name!r} is not a whole number from 0 up in {where}.")
    if n.sum() * votes_per_row > MAX_GROUPED:
        raise ValueError(f"The counts in {counts.name!r} pass the limit of {MAX_GROUPED:,} votes.")
    return np.repeat(np.arange(len(n)), n.to_numpy(np.int64))
