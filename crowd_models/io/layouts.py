"""Whether a table has a row per vote, per item or per worker; and the readers of the first two."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import (
    QuestionError,
    Roles,
    bare,
    candidates,
    find_columns,
    is_truth,
    named,
)
from crowd_models.data.grids import (
    check_workers,
    first_cells,
    grid_votes,
    listed_columns,
    refuse_summary_rows,
    told_apart,
)
from crowd_models.data.ids import Column, as_numbers, as_text
from crowd_models.data.long import expansion, locate, tag_columns, usual_labels, votes_in
from crowd_models.data.names import OCCASION, is_time, name_items, name_workers, says
from crowd_models.data.ticks import is_ticks, ticked
from crowd_models.data.values import saved_list
from crowd_models.io.cells import written
from crowd_models.io.columns import (
    Part,
    about_items,
    cells_of,
    positions_asked,
    several,
    with_one_item_column,
)
from crowd_models.io.options import EVERY_QUESTION, FILE_NAME, Options
from crowd_models.io.surveys import (
    FORMS_TIME,
    first_holds_ids,
    is_about_respondent,
    is_qualtrics,
    only_work,
    refuse_answers_as_names,
    sample_of,
    strangers,
)
from crowd_models.io.tables import HEAD, UNNAMED, Table

_RESPONDENT = re.compile(
    "(participant|respondent|prolificp?|user|reviewer|grader)(id|name)?|responseid|emailaddress"
)
_HINT = (
    f" If each column is a worker, set {option('format')} to wide; if each column is an item, to "
    "by_worker."
)
_FEWEST_IDS = 10
_FEWEST_RISING = 5
_SHARE_REPEATED = 0.25
"""With more repeats than this, a table's questions are in its rows, and not in its columns."""


def layout_of(table: Table, options: Options) -> str:
    """Long, wide or by_worker, as the options and the header suggest."""
    columns = table.frame.columns
    if options.form.is_pair:
        return "long"
    if is_qualtrics(table):  # in which one response can also be one vote
        return "long" if options.item is not None and options.label is not None else "by_worker"
    if options.workers is not None:
        return "wide"
    asked = options.worker is not None or options.question is not None
    if not options.header and not asked:
        raise InputError(
            f"Without a header, give the positions from 0 of {option('item')}, {option('worker')} "
            f"and {option('label')}, or set {option('format')} to wide if each column is a worker."
        )
    is_pairs = all(candidates(columns, role) for role in ("worker", "left", "right", "winner"))
    if is_pairs and options.item is None and not candidates(columns, "item"):
        raise InputError(f"These look like pairs of items. Set {option('answers')} to comparisons.")
    names = [name for name in columns if bare(name) != "responseid"]
    has_labels = usual_labels(names, "choice" if options.cell == "number" else options.cell)
    if not has_labels and _has_a_row_per_worker(table, options):
        return "by_worker"
    is_per_worker = table.owner is not None and list(map(bare, columns[1:])) == ["score"]
    return (
        "long" if asked or has_labels or is_per_worker or candidates(columns, "worker") else "wide"
    )


def _names_workers(column: object) -> bool:
    """Whether this name surely means workers, as ``rater`` does and ``user`` does not."""
    return bool(candidates([column], "worker")) and not _RESPONDENT.fullmatch(bare(column))


def _has_a_row_per_worker(table: Table, options: Options) -> bool:
    """True if that is clear. If the table may be either way round, it is refused."""
    frame = table.frame.head(10 * HEAD)
    names = list(frame.columns)
    rest = [name for name in names if not is_about_respondent(name)]
    item = candidates(names, "item")
    if (
        len(rest) < 2
        or name_workers(rest)
        or any(bare(names[p])[:4] in ("item", "task") for p in item)
    ):
        return False
    who = [p for p, n in enumerate(names) if _names_workers(n) or _RESPONDENT.fullmatch(bare(n))]
    who = [p for p in who if frame.iloc[:, p].nunique() > len(frame) / 2]
    first = frame.iloc[:, 0]
    is_form = bare(names[0]) in FORMS_TIME and is_time(first)
    by_name = name_items(rest)
    if options.question is not None and options.label in names:
        return False
    if by_name and (who or is_form):
        return options.item is None or options.item not in names
    if options.item is not None or options.question is not None:
        return False
    if who and not item and _names_workers(names[who[0]]) and frame.iloc[:, who[0]].is_unique:
        return True
    if options.worker is not None:
        return False
    # Google Forms writes no ISO times to CSV, so those are more likely to name items.
    is_form &= table.path.suffix == ".xlsx" or not re.match("[0-9]{4}-", str(first.iloc[0]))
    ids = first.dropna().astype("str").tolist()
    by_id = name_workers(ids) and (len(ids) < len(rest) or len(ids[0]) > 4)  # r1 may be a review
    if by_name or is_form or (who and not item) or by_id:
        raise _either_way(frame.columns)
    return False


def _either_way(columns: pd.Index) -> InputError:
    return InputError(
        f"It is not clear which way round the table is. If each row is a worker, set "
        f"{option('format')} to by_worker. If each row is an item, set it to wide, and name the "
        f"column of items with {option('item')}. The columns are {listed(columns, 20)}."
    )


def read_long(table: Table, options: Options) -> Part:
    """The file's name is the worker if asked for, or if one of several has no such column."""
    if options.workers is not None:
        raise InputError(f"{option('workers')} is for wide tables; use {option('worker')}.")
    if is_qualtrics(table):
        table = only_work(table)
    n_rows = len(table.frame)
    table = whole = _with_lists_unpacked(table, options)
    item = None
    sides = []
    if options.form.is_pair:
        sides = several(options.item, list(table.frame.columns))
    else:
        table, item = with_one_item_column(table, options)
    frame = _with_boxes_joined(table.frame, options)
    names = list(frame.columns)
    if item is None and table.origin is not None and not candidates(names, "item"):
        item = 0 if bare(names[0]) in UNNAMED else None
    worker = options.worker
    is_unnamed = table.owner is not None and worker is None and not candidates(names, "worker")
    by_file = is_unnamed or (worker == FILE_NAME and not named(names, worker))
    if by_file:
        worker = FILE_NAME
        frame = frame.assign(**{FILE_NAME: table.owner or table.path.stem})

    roles = Roles(
        item, worker, options.question, None, options.gold, options.count, sides, options.prompt
    )
    reserved = positions_asked(names, options) | set(table.in_item)
    if roles.label is None and not options.form.is_pair:
        _refuse_several_questions(frame, roles, reserved, options)
    form = options.form._replace(cell=options.cell)
    found = locate(frame, form, roles, options.declared, reserved, _HINT)
    columns = {role: cells.name for role, cells in found.cells.items()}
    if roles.label is None:
        _refuse_ids(found.cells["label"], names)
    cells = {r: c if r in ("label", "gold", "time") else written(c) for r, c in found.cells.items()}
    if options.time is not None:
        cells["time"] = cells_of(whole, options.time, "time", cells["item"].index)
    votes = votes_in(found._replace(cells=cells), options.cell, n_rows)
    if by_file:
        votes = votes.noting("Took each file's name as its worker.")
    if found.spare:
        shown = (
            ("worker", "label", "prompt") if form.is_pair else ("item", "worker", "label", "gold")
        )
        used = [f"{role} is {columns[role]!r}" for role in shown if role in columns]
        votes = votes.noting(f"Columns: {', '.join(used)}.")
    spare = replace(table, frame=frame).only(sorted(set(found.spare) - set(table.in_item)))
    about = about_items(whole, cells["item"], options)
    return Part(spare, votes, str(columns["item"]), by_file, about)


def _with_lists_unpacked(table: Table, options: Options) -> Table:
    """A row can list an item's workers in one cell, and their answers in another."""
    frame = table.frame
    names = list(frame.columns)
    workers = (
        candidates(names, "worker") if options.worker is None else named(names, options.worker)
    )
    labels = candidates(names, "label") if options.question is None else named(names, options.label)
    if len(workers) != 1 or len(labels) != 1 or workers == labels:
        return table
    at = [*workers, *labels]
    head = frame.iloc[:HEAD].iloc[:, at]
    sizes = head.map(_entries).map(len)
    has_lists = any(isinstance(cell, list | np.ndarray) for cell in head.iloc[:, 0])
    # A name and a class can each hold a comma, so text is split only in columns that were named.
    are_named = options.worker is not None and options.question is not None
    is_parallel = sizes.iloc[:, 0].equals(sizes.iloc[:, 1]) and sizes.iloc[:, 0].median() > 1
    if not (has_lists or (are_named and is_parallel)):
        return table
    lists = frame.iloc[:, at].map(_entries)
    differ = lists.iloc[:, 0].map(len) != lists.iloc[:, 1].map(len)
    if differ.any():
        raise InputError(
            f"The lists in {listed(lists.columns)} differ in length in "
            f"{errors.rows(frame.index[differ])}."
        )
    frame = frame.set_axis(range(len(names)), axis=1).astype(dict.fromkeys(at, object))
    frame[at] = lists.to_numpy()
    return table.split(frame.explode(at).set_axis(names, axis=1))


def _entries(cell: object) -> list[object]:
    if isinstance(cell, list | np.ndarray):
        return list(cell)
    if isinstance(cell, str):
        return list(saved_list(cell) or cell.split(","))
    return [] if pd.isna(cell) else [cell]


def _with_boxes_joined(frame: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Potato gives each option a column, such as ``pet:::cat``."""
    groups = defaultdict(list)
    for name in frame.columns.drop_duplicates(keep=False):
        if ":::" in str(name) and options.label != name and is_ticks(frame[name]):
            groups[name.partition(":::")[0]].append(name)
    for question, names in groups.items():
        answers = ticked(frame[names].rename(columns=lambda name: name.partition(":::")[2]))
        frame = frame.drop(columns=names)
        is_only = len(groups) == 1 and options.label is None and "label" not in frame
        frame["label" if is_only else question] = answers
    return frame


def _refuse_several_questions(
    frame: pd.DataFrame, roles: Roles, reserved: set[int], options: Options
) -> None:
    """Without a usual name for the answers, any column that varies within an item may hold them."""
    names = list(frame.columns)
    usual = usual_labels(names, options.cell)
    if usual and options.label is None:
        return
    wanted = {"item": roles.item, "worker": roles.worker}
    wanted |= {r: getattr(roles, r) for r in ("gold", "count") if getattr(roles, r) is not None}
    try:
        at = find_columns(names, **wanted)
    except InputError:  # `locate` raises it again, with what else is lacking
        return
    if options.cell == "set" and (usual or tag_columns(frame, wanted, options.declared, reserved)):
        return
    rest = [
        p for p, n in enumerate(names) if p not in (*at.values(), *reserved) and not is_truth(n)
    ]
    head = frame.head(100 * HEAD).astype("str").set_axis(range(len(names)), axis=1)
    by_item = head.groupby(at["item"])
    varied = [p for p in rest if p in usual or by_item[p].nunique().max() > 1]
    varied = [p for p in varied if not (says(names[p], OCCASION) or is_time(frame.iloc[:, p]))]
    has_repeats = head.duplicated([at["item"], at["worker"]]).mean() > _SHARE_REPEATED
    if len(varied) > 1 and not (usual and has_repeats):
        questions = [str(names[p]) for p in varied]
        raise QuestionError(
            f"No column is clearly the label. Choose with {option('label')} one of "
            f"{listed(questions, 40)}. {EVERY_QUESTION}{_HINT}",
            {name: {"label": name} for name in questions},
        )


def _refuse_ids(label: pd.Series, names: list[Hashable]) -> None:
    first = label.head(HEAD).astype("str")
    if bare(label.name).endswith("id") and first.is_unique and len(first) >= _FEWEST_IDS:
        raise InputError(
            f"Column {label.name!r} differs in every row, so it holds ids and not labels. Choose "
            f"with {option('label')} one of {listed(names, 40)}."
        )


def read_wide(table: Table, options: Options) -> Part:
    if is_qualtrics(table):
        raise InputError(f"Qualtrics has a row per worker. Set {option('format')} to by_worker.")
    if options.worker is not None or options.question is not None:
        raise InputError(f"In a wide table, choose the columns of votes with {option('workers')}.")
    whole = table
    table, item = with_one_item_column(table, options)
    frame = table.frame
    asked = {"item": item, "gold": options.gold, "count": options.count}
    at = find_columns(frame.columns, **{r: c for r, c in asked.items() if c is not None})
    used = {*at.values(), *table.in_item, *positions_asked(list(whole.frame.columns), options)}
    chosen = [] if options.workers is None else listed_columns(frame.columns, options.workers)
    free = [position for position in range(frame.shape[1]) if position not in (*used, *chosen)]
    sample = sample_of(frame, options)
    if "item" not in at and options.header:
        at |= _item_column(frame, sample, free, options)
        if "item" in at and _names_workers(frame.columns[at["item"]]):
            raise _either_way(frame.columns)
    if "item" not in at and table.owner is not None:
        raise InputError(f"To join several files, each needs item ids: use {option('item')}.")

    # Blank rows keep their numbers, since gold for a table without ids goes by position.
    ids = pd.Index(
        written(frame.iloc[:, at["item"]]) if "item" in at else frame.index - table.first_row
    )
    is_guessed = options.format is None and options.workers is None
    chosen = chosen or [
        p for p in free if p != at.get("item") and _may_be_worker(frame.columns[p], p)
    ]
    refuse_summary_rows(frame.iloc[:, chosen], ids)
    if options.workers is None:
        _check_workers(frame, sample, chosen, options, unsure=is_guessed and "item" not in at)
    if is_guessed and len(twice := ids[ids.duplicated()].dropna()):
        raise InputError(f"Item {listed(twice[:1])} has several rows. {_choices(frame)}")
    if "count" in at:
        copies = expansion(frame.iloc[:, at["count"]], len(chosen))
        frame = frame.iloc[copies]
        nth = as_text(pd.Index(pd.Series(copies).groupby(copies).cumcount() + 1))
        ids = as_text(ids)[copies] + "-" + nth if "item" in at else pd.RangeIndex(len(frame))

    cells = _with_mappings_unpacked(frame.iloc[:, chosen])
    votes = grid_votes(cells.set_axis(ids), frame.index)
    votes = replace(
        votes,
        gold=[frame.iloc[:, at["gold"]].set_axis(ids)] if "gold" in at else [],
        time=None if options.time is None else cells_of(whole, options.time, "time", votes.rows),
        account=Account(len(table.frame)),
    )
    name = frame.columns[at.get("item", 0)]
    items = f"named in column {name or at['item']!r}" if "item" in at else "numbered from 0"
    votes = votes.noting(
        f"Read a wide table, with items {items} and a column for each worker: "
        f"{listed(cells.columns, 20)}."
    )
    spare = [position for position in free if position not in (*at.values(), *chosen)]
    if unused := [name for name in frame.columns[spare] if name != ""]:
        votes = votes.noting(f"Did not use the columns {listed(unused)}.")
    if options.cell == "set" and cells.isna().any(axis=None):
        votes = votes.noting(
            "Took an empty cell for no answer. For an answer with no tags, write []."
        )
    about = about_items(whole, pd.Series(ids, frame.index), options)
    return Part(table.only(spare), votes, str(name), about=about)


def _with_mappings_unpacked(cells: pd.DataFrame) -> pd.DataFrame:
    """A column for each worker. A single one of ``{worker: answer}`` holds them all."""
    if cells.shape[1] == 1 and all(isinstance(cell, dict) for cell in cells.iloc[:, 0].dropna()):
        answers = [cell if isinstance(cell, dict) else {} for cell in cells.iloc[:, 0]]
        return pd.DataFrame(answers, cells.index, dtype=object)
    return cells.set_axis(told_apart(cells.columns), axis=1)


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
    is_ids = is_ids or (options.cell == "number" and _counts_up(frame.iloc[:, 0]))
    return {"item": 0} if is_ids else {}


def _counts_up(cells: pd.Series) -> bool:
    """Among ratings, where any number may be a vote, ids show by rising from row to row."""
    values = as_numbers(pd.Index(written(cells.head(HEAD).dropna())).astype("str"))
    are_whole = (values == values.round()).all()
    return bool(len(values) >= _FEWEST_RISING and are_whole and (np.diff(values) > 0).all())


def _may_be_worker(name: Hashable, position: int) -> bool:
    """All but row numbers and the truth."""
    return not (position == 0 and bare(name) in UNNAMED) and not is_truth(name)


def _check_workers(
    frame: pd.DataFrame, sample: Column, chosen: list[int], options: Options, unsure: bool
) -> None:
    """Workers' columns share their answers, and are not named by them."""
    if len(chosen) < (2 if unsure else 1):
        raise InputError(f"There are too few columns. {_choices(frame)}")
    refuse_answers_as_names(frame.iloc[:, chosen], options, "workers")
    unlike = strangers(sample, chosen, strict=unsure) if len(chosen) > 1 else []
    if options.cell == "number":
        unlike += [position for position in chosen if _counts_up(frame.iloc[:, position])]
    # Beside columns of text, the layout itself is in doubt. Among numbers, more can be said.
    if (
        not unlike
        or np.isfinite(as_numbers(first_cells(frame.iloc[:, unlike]).values)).mean() > 0.5
    ):
        check_workers(frame.iloc[:, chosen], options.marks)
    if unlike:
        raise InputError(
            f"It is not clear where the votes are: the values in {listed(frame.columns[unlike])} "
            f"are unlike those of the other columns. {_choices(frame)}"
        )


def _choices(frame: pd.DataFrame) -> str:
    return (
        f"If a row is one vote, name its columns with {option('item')}, {option('worker')} and "
        f"{option('label')}. If a row is an item, set {option('format')} to wide and list the "
        f"columns of votes in {option('workers')}. If a row is a worker, set it to by_worker. "
        f"The columns are {listed(frame.columns, 40)}."
    )
