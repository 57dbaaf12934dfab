"""Wide tables, with one row per item. Most of this tells workers' columns from the others."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import bare, candidates, find_columns, is_truth, named
from crowd_models.data.ids import Column, as_text, spelling
from crowd_models.data.labels import as_numbers
from crowd_models.data.votes import wide_votes
from crowd_models.io.cells import written
from crowd_models.io.columns import about_items, cells_of, positions_asked
from crowd_models.io.counts import expansion, refuse_counts
from crowd_models.io.fields import with_one_item_column
from crowd_models.io.layouts import either_way, names_workers
from crowd_models.io.options import EVERY, Options
from crowd_models.io.parts import Part
from crowd_models.io.spread import first_holds_ids, sample_of, strangers
from crowd_models.io.surveys import is_qualtrics
from crowd_models.io.table import HEAD, Table

COUNTS = ("n", "count", "freq", "frequency")
UNNAMED = ("", "unnamed0", "index")


def read_wide(table: Table, options: Options) -> Part:
    whole, described = table, positions_asked(list(table.frame.columns), options)
    table, options = with_one_item_column(table, options)
    frame, guessed = table.frame, options.format is None
    if is_qualtrics(table):
        raise InputError(f"Qualtrics has a row per worker. Set {option('format')} to by_worker.")
    if options.worker is not None or options.label not in (None, EVERY):
        raise InputError(f"In a wide table, choose the columns of votes with {option('workers')}.")
    asked = {role: getattr(options, role) for role in ("item", "gold", "count")}
    at = find_columns(frame.columns, **{r: c for r, c in asked.items() if c is not None})
    used = {*at.values(), *table.in_item, *described}
    free = [position for position in range(frame.shape[1]) if position not in used]
    chosen = [] if options.workers is None else _chosen(frame.columns, options)
    sample = sample_of(frame, options)
    if "item" not in at and options.header:
        at |= _item_column(frame, sample, sorted(set(free) - set(chosen)), options)
        if "item" in at and names_workers(frame.columns[at["item"]]):
            raise either_way(frame.columns)
    if "item" not in at and table.owner is not None:
        raise InputError(f"To join several files, each needs item ids: use {option('item')}.")
    if not chosen:
        chosen = _worker_columns(frame, [p for p in free if p != at.get("item")], options)
        refuse_counts(frame.iloc[:, chosen])
        _check_workers(frame, sample, chosen, options, unsure=guessed and "item" not in at)

    # Blank rows keep their numbers, since gold for a table without ids goes by position.
    ids = written(frame.iloc[:, at["item"]]) if "item" in at else frame.index - table.first_row
    if guessed and options.workers is None and len(twice := ids[ids.duplicated()].dropna()):
        raise InputError(f"Item {listed(list(twice[:1]))} has several rows. {_choices(frame)}")
    if "count" in at:
        copies = expansion(frame.iloc[:, at["count"]], len(chosen))
        frame, ids = frame.iloc[copies], as_text(pd.Index(ids))[copies]
        nth = as_text(pd.Index(pd.Series(copies).groupby(copies).cumcount() + 1))
        ids = ids + "-" + nth if "item" in at else pd.RangeIndex(len(frame))
    cells = frame.iloc[:, chosen]
    if (cells.dtypes == "object").any():
        cells = cells.apply(written)
    votes = wide_votes(cells.set_axis(pd.Index(ids)), frame.index)
    gold = [frame.iloc[:, at["gold"]].set_axis(pd.Index(ids))] if "gold" in at else []
    spare = sorted(set(range(frame.shape[1])) - {*at.values(), *used, *chosen})
    notes = _notes(frame.columns, at, chosen, spare)
    if options.form.cell == "set" and cells.isna().any(axis=None):
        notes += ("Took an empty cell for no answer. For an answer with no tags, write [].",)
    votes = replace(votes, gold=gold, account=Account(len(table.frame), notes=notes))
    time = None if options.time is None else cells_of(whole, options.time, "time", votes.rows)
    about = about_items(whole, pd.Series(pd.Index(ids), frame.index), options)
    name = str(frame.columns[at.get("item", 0)])
    return Part(table.only(spare), votes, name, time=time, about=about)


def _notes(
    columns: pd.Index, at: dict[str, int], chosen: list[int], spare: list[int]
) -> tuple[str, ...]:
    items = f"named in column {columns[at['item']] or at['item']!r}" if "item" in at else ""
    layout = (
        f"Read a wide table, with items {items or 'numbered from 0'} and a column for each worker: "
        f"{listed(columns[chosen], 20)}."
    )
    unused = [name for name in columns[spare] if name != ""]
    return (layout, f"Did not use the columns {listed(unused)}.") if unused else (layout,)


def _chosen(columns: pd.Index, options: Options) -> list[int]:
    found = {name: named(list(columns), name) for name in options.workers or []}
    absent = [name for name, positions in found.items() if not positions]
    if absent or not found:
        raise InputError(
            f"{option('workers')} must list some of the columns {listed(columns, 40)}, "
            f"not {listed(absent) or 'none'}."
        )
    return sorted({position for positions in found.values() for position in positions})


def _item_column(
    frame: pd.DataFrame, sample: Column, free: list[int], options: Options
) -> dict[str, int]:
    """The column with a usual name; or the first, if it is unnamed or unlike the votes."""
    names = frame.columns.where(np.isin(np.arange(frame.shape[1]), free), "")
    if candidates(names, "item"):
        return find_columns(names, item=None)
    if not free or free[0] != 0:
        return {}
    if bare(names[0]) in UNNAMED:
        return {"item": 0}
    is_ids = first_holds_ids(sample, free if options.workers is None else free[:1])
    is_ids = is_ids or (options.form.cell == "number" and _counts_up(frame.iloc[:, 0]))
    return {"item": 0} if is_ids else {}


def _counts_up(cells: pd.Series) -> bool:
    """Among ratings, where any number may be a vote, ids show by rising from row to row."""
    numbers = as_numbers(pd.Index(written(cells.head(HEAD).dropna())).astype("str"))
    return len(numbers) > 4 and bool(
        (numbers == numbers.round()).all() and (np.diff(numbers) > 0).all()
    )


def _worker_columns(frame: pd.DataFrame, free: list[int], options: Options) -> list[int]:
    """All but row numbers and the truth."""
    names = frame.columns.tolist()
    if free and free[-1] == len(names) - 1 and bare(names[-1]) in COUNTS and options.count is None:
        raise InputError(
            f"Column {names[-1]!r} looks like a count of identical rows. Read it so with "
            f"{option('count')}, or list the workers' columns in {option('workers')}."
        )
    return [
        position
        for position in free
        if not (position == 0 and bare(names[0]) in UNNAMED) and not is_truth(names[position])
    ]


def _check_workers(
    frame: pd.DataFrame, sample: Column, chosen: list[int], options: Options, unsure: bool
) -> None:
    """Workers' columns share their answers, and are not named by them."""
    if len(chosen) < (2 if unsure else 1):
        raise InputError(f"There are too few columns. {_choices(frame)}")
    names = [spelling(str(name)) for name in frame.columns[chosen]]
    is_numbered = names in ([str(start + n) for n in range(len(names))] for start in (0, 1))
    answers = sample.values[np.setdiff1d(sample.codes[:, chosen], -1)]
    if options.header and not is_numbered and set(names) <= {"", "na", *answers}:
        raise InputError(
            f"The first row, {listed(frame.columns)}, looks like votes, not names. If so, set "
            f"header=False (--no-header); if not, list the columns in {option('workers')}."
        )
    unlike = strangers(sample, chosen, strict=unsure) if len(chosen) > 1 else []
    if options.form.cell == "number":
        unlike += [position for position in chosen if _counts_up(frame.iloc[:, position])]
    if len(odd := frame.columns[unlike]):
        raise InputError(
            f"It is not clear where the votes are: the values in {listed(odd)} are unlike those "
            f"of the other columns. {_choices(frame)}"
        )


def _choices(frame: pd.DataFrame) -> str:
    return (
        f"If a row is one vote, name its columns with {option('item')}, {option('worker')} and "
        f"{option('label')}. If a row is an item, set {option('format')} to wide and list the "
        f"columns of votes in {option('workers')}. If a row is a worker, set it to by_worker. "
        f"The columns are {listed(frame.columns, 40)}."
    )
