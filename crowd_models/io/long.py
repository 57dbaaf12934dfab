"""Long tables, with one row per vote."""

from collections import defaultdict
from dataclasses import replace

import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import bare, candidates, find_columns, is_truth, named
from crowd_models.data.periods import usual_time_column
from crowd_models.data.votes import long_votes
from crowd_models.io.cells import written
from crowd_models.io.columns import about_items, cells_of, positions_asked
from crowd_models.io.counts import expansion
from crowd_models.io.fields import sides_of, with_one_item_column
from crowd_models.io.names import OCCASION, is_time, says
from crowd_models.io.options import EVERY, EVERY_QUESTION, FILE_NAME, Options, QuestionError
from crowd_models.io.parts import Part
from crowd_models.io.surveys import is_qualtrics, not_work, without_extra_headers
from crowd_models.io.table import HEAD, Table
from crowd_models.io.ticks import is_ticks, ticked

_HINT = (
    f" If each column is a worker, set {option('format')} to wide; if each column is an item, to "
    "by_worker."
)


def read_long(table: Table, options: Options) -> Part:
    """The file's name is the worker if asked for, or if one of several has no such column."""
    if options.workers is not None:
        raise InputError(f"{option('workers')} is for wide tables; use {option('worker')}.")
    if is_qualtrics(table):
        table = without_extra_headers(table)[0]
        left_out = (reasons := not_work(table)).value_counts().to_dict()
        account = table.account + Account(sum(left_out.values()), left_out=left_out)
        table = replace(table, frame=table.frame[reasons.isna()], account=account)
    is_pairs, whole = options.form.is_pair, table
    if is_pairs:
        item = sides_of(table, options.item)[0].name
    else:
        table, options = with_one_item_column(table, options)
        item = options.item
    frame, worker, notes = _with_boxes_joined(table.frame, options), options.worker, []
    unnamed = table.owner is not None and worker is None and not candidates(frame.columns, "worker")
    if by_file := unnamed or (worker == FILE_NAME and not named(frame.columns, worker)):
        frame, worker = frame.assign(**{FILE_NAME: table.owner or table.path.stem}), FILE_NAME
        notes.append("Took each file's name as its worker.")
    wanted = {"item": item, "worker": worker}
    wanted |= {role: c for role in ("gold", "count") if (c := getattr(options, role)) is not None}
    frame, label = _with_answers(frame, wanted, options)
    at = find_columns(frame.columns, _HINT, **wanted, label=label)
    names = {role: frame.columns[position] for role, position in at.items()}
    first = frame.iloc[:HEAD, at["label"]]
    if (
        label is None
        and bare(first.name).endswith("id")
        and first.astype("str").nunique() == len(first) > 9
    ):
        raise InputError(
            f"Column {first.name!r} differs in every row, so it holds ids and not labels. Choose "
            f"with {option('label')} one of {listed(frame.columns, 40)}."
        )
    if frame.shape[1] > len(at):
        shown = {role: c for role, c in names.items() if not (is_pairs and role == "item")}
        notes.append("Columns: " + ", ".join(f"{r} is {c!r}" for r, c in shown.items()) + ".")
    cells = pd.DataFrame({r: written(frame.iloc[:, p]) for r, p in at.items()}, copy=False)
    if "count" in at:
        cells = cells.iloc[expansion(frame.iloc[:, at["count"]], 1)]
    votes = long_votes(cells, "item", "worker", "label", "gold" if "gold" in at else None)
    account = Account(len(frame), notes=tuple(notes))
    votes = replace(votes, source=f"column {names['label']!r}", account=account)
    spare = sorted(set(range(frame.shape[1])) - {*at.values(), *table.in_item})
    table = table if is_pairs else replace(table, frame=frame).only(spare)
    time = None
    if options.time is not None:
        time = cells_of(whole, options.time, "time", cells.index)
    elif (usual := usual_time_column(frame.columns[spare])) is not None:
        time = frame.iloc[:, spare[usual]]
        time = time.loc[cells.index] if "count" in at else time
    about = about_items(whole, cells["item"], options)
    return Part(table, votes, str(names["item"]), by_file, time, about)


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


def _with_answers(
    frame: pd.DataFrame, wanted: dict[str, object], options: Options
) -> tuple[pd.DataFrame, object]:
    """The column of answers, if it takes more than its usual names to find it."""
    columns = list(frame.columns)
    if options.label not in (None, EVERY):
        return frame, options.label
    special = options.form.role
    usual = candidates(columns, special) or candidates(columns, "label")
    if not usual and options.form.cell == "number":
        usual = [p for p, name in enumerate(columns) if bare(name) in ("score", "value", "stars")]
    found = columns[usual[0]] if len(usual) == 1 and usual != candidates(columns, "label") else None
    if usual and (options.label is None or special != "label"):
        return frame, found
    try:
        at = find_columns(columns, **wanted)
    except InputError:  # it is raised again, with what else is lacking
        return frame, None
    rest = [p for p, name in enumerate(columns) if p not in at.values() and not is_truth(name)]
    rest = sorted(set(rest) - positions_asked(columns, options))
    boxes = [p for p in rest if is_ticks(frame.iloc[:, p])]
    if options.form.cell == "set" and len(boxes) > 1:
        answers = ticked(frame.iloc[:, boxes])
        frame = frame.drop(columns=frame.columns[boxes])
        return frame.assign(**{(name := "the ticked tags"): answers}), name
    head = frame.head(100 * HEAD).astype("str")
    by_item = head.iloc[:, rest].set_axis(rest, axis=1).groupby(head.iloc[:, at["item"]].array)
    varied = [p for p in rest if p in usual or by_item[p].nunique().max() > 1]
    varied = [p for p in varied if not (says(columns[p], OCCASION) or is_time(frame.iloc[:, p]))]
    if len(varied) < 2 or (usual and _has_repeats(head, at)):
        return frame, found
    names = [str(columns[p]) for p in varied]
    raise QuestionError(
        f"No column is clearly the label. Choose with {option('label')} one of "
        f"{listed(names, 40)}. {EVERY_QUESTION}{_HINT}",
        {name: {"label": name} for name in names},
    )


def _has_repeats(frame: pd.DataFrame, at: dict[str, int]) -> bool:
    """If so, the questions are more likely to be in the rows than in the columns."""
    return bool(frame.iloc[:, [at["item"], at["worker"]]].duplicated().mean() > 0.25)
