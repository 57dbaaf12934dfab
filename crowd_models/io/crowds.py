"""The exports of platforms that bring their own crowd: MTurk, Toloka, Appen and Zooniverse."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import bare
from crowd_models.data.names import OCCASION, says, words
from crowd_models.data.ticks import is_ticked, ticked
from crowd_models.data.values import value_of
from crowd_models.io.columns import several, short
from crowd_models.io.exports import (
    Answer,
    Json,
    Platform,
    Record,
    flat_columns,
    has,
    nested,
    prefixed,
    records,
)
from crowd_models.io.options import Options
from crowd_models.io.tables import Table

ANSWER = "Answer."
_UNCOUNTED = ("rejected", "skipped", "expired", "active")
_NO_STATUS = "The file has no ASSIGNMENT:status, so any rejected work is counted."
ITEM = "(item)"
PLACE = "(place)"
"""The columns that `unstacked` adds: each row's item, and its place on the page."""
_KNOWN = re.compile("gold|golden|truth|true|correct|label|answer|class|category|type|is")
type Series = dict[str, list[str]]
"""From a name without its number, to the columns that have one, in order."""
_UNKNOWN = "unknown answer label"  # written when an answer is no longer among the workflow's
_EMPTY_SURVEY = "nothing"


def _is_mturk(table: Table) -> bool:
    return has(table, "HITId", "WorkerId") and bool(prefixed(table, ANSWER))


def _mturk_reshaped(table: Table, options: Options) -> Table:
    """The table with one column per question, and one row per item."""
    columns = prefixed(table, ANSWER)
    frame = table.frame.drop(columns=columns)
    given = table.frame[columns].mask(table.frame[columns].astype("str") == "{}")  # an empty box
    if packed := [name for name in columns if bare(name) == "answertaskanswers"]:
        forms = {row: nested(cell, row) for row, cell in given.pop(packed[0]).dropna().items()}
        fields = [dict(_flattened(form, ANSWER[:-1])) for form in forms.values()]
        given = pd.DataFrame(fields, list(forms), dtype=object).combine_first(given)
    if not any(bare(options.label) in (bare(name), bare(short(name))) for name in given):
        given = _with_options_joined(given, options)
        given = given.rename(
            columns=lambda name: re.sub(r"(?<=\w)(?<!^Answer)\.labels?$", "", name)
        )
    return unstacked(replace(table, frame=frame.join(given)), options, "Input.", ANSWER)


def _mturk_answers(table: Table, options: Options) -> Iterator[Answer]:
    questions = prefixed(table, ANSWER)
    inputs = prefixed(table, "Input.")
    is_paged = has(table, ITEM)
    note = None
    if not has(table, "AssignmentStatus"):
        note = "The file has no AssignmentStatus, so any rejected work is counted."
    for row, record in records(table):
        # A requester can also reject work by filling this column in, for upload.
        is_rejected = record.word("AssignmentStatus") == "rejected" or (
            record.word("AssignmentStatus") != "approved" and record.word("Reject")
        )
        key = None if record["AssignmentId"] is None else (record["AssignmentId"], record[PLACE])
        shown = None if is_paged else {name: record[name] for name in inputs if name in record}
        answer = Answer(
            row,
            record.get(ITEM, record["HITId"]),
            record["WorkerId"],
            left_out="rejected" if is_rejected else None,
            key=key,
            shown=shown,
            wording=record["Title"],
            note=note,
        )
        for name in questions:
            yield answer._replace(question=name, label=value_of(record[name]))


def _flattened(form: Json, name: str) -> Iterator[tuple[str, Json]]:
    """The fields of ``taskAnswers``, under the names that they have as columns."""
    if isinstance(form, list) and len(form) == 1 and name == ANSWER[:-1]:
        form = form[0]
    if isinstance(form, dict):
        for key, value in form.items():
            yield from _flattened(value, f"{name}.{key}")
    else:
        yield name, form


def _with_options_joined(given: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Radio buttons and check boxes have a column each: ``pet.cat``, or else ``cat.on``."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for column in given:
        question, _, choice = short(column).partition(".")
        words = given[column].dropna().astype("str").str.strip().str.lower()
        if choice and len(words) and words.isin(["true", "false"]).all():
            groups[question][column] = choice
    lone = {c: name for name, group in groups.items() if len(group) == 1 for c in group}
    groups = {name: group for name, group in groups.items() if len(group) > 1}
    wanted = [bare(name) for name in several(options.label, [])]
    if len(chosen := {c: name for c, name in lone.items() if bare(name) in wanted}) > 1:
        groups[str(options.label)] = chosen
    else:
        groups |= _unnamed_groups(given, lone, options)
    for question, group in groups.items():
        boxes = given[list(group)]
        answer = ticked(boxes.rename(columns=group)).where(boxes.notna().any(axis=1))
        given = given.drop(columns=list(group)).assign(**{ANSWER + question: answer})
    return given


def _unnamed_groups(
    given: pd.DataFrame, lone: dict[str, str], options: Options
) -> dict[str, dict[str, str]]:
    """Boxes with names of their own are one question, for each item, if nobody ticked two."""
    by_place: dict[str, dict[str, str]] = defaultdict(dict)
    for column, name in lone.items():
        choice, place = re.findall(r"^(.*?)[\W_]*([0-9]*)$", name)[0]
        by_place[f"choice{place}"][column] = choice
    is_tags = options.cell == "set"
    for groups in by_place, {"choice": lone}:
        boxes = [given[list(group)] for group in groups.values() if len(group) > 1]
        is_radio = all(is_ticked(each).sum(axis=1).max() <= 1 for each in boxes)
        if boxes and len(boxes) == len(groups) and (is_tags or is_radio):
            return dict(groups)
    return {}


def _is_toloka(table: Table) -> bool:
    return has(table, "ASSIGNMENT:worker_id") and bool(prefixed(table, "OUTPUT:"))


def _toloka_reshaped(table: Table, options: Options) -> Table:
    return unstacked(table, options, "INPUT:", "OUTPUT:", "GOLDEN:")


def _toloka_answers(table: Table, options: Options) -> Iterator[Answer]:
    questions = prefixed(table, "OUTPUT:")
    inputs = sorted(prefixed(table, "INPUT:"))
    is_paged = has(table, ITEM)
    has_status = has(table, "ASSIGNMENT:status")
    for row, record in records(table):
        item = record.get(ITEM, record["ASSIGNMENT:task_id"])
        key = record["ASSIGNMENT:assignment_id"]
        shown = {name: record[name] for name in inputs if name in record}
        if item is None and shown:
            item = " | ".join(str(record.get(name, "")).strip() for name in inputs)
        status = record.word("ASSIGNMENT:status")
        for name in questions:
            yield Answer(
                row,
                item,
                record["ASSIGNMENT:worker_id"],
                name,
                value_of(record[name]),
                gold=value_of(record["GOLDEN:" + name.partition(":")[2]]),
                left_out=status if status in _UNCOUNTED else None,
                key=None if key is None else (key, record[PLACE]),
                shown=None if is_paged else shown,
                note=None if has_status else _NO_STATUS,
            )


def unstacked(table: Table, options: Options, asks: str, answers: str, gold: str = "") -> Table:
    """A row for each item on a page, from ``Input.image1`` and ``Answer.pet1``, then 2, and so on.

    The last three arguments are prefixes of columns.
    """
    frame = table.frame
    questions, inputs = _series(frame.columns, answers), _series(frame.columns, asks)
    if options.label is not None:
        wanted = bare(options.label)
        questions = {q: at for q, at in questions.items() if wanted in (bare(q), bare(short(q)))}
    sizes = {len(at) for at in inputs.values()}
    questions = {name: at for name, at in questions.items() if len(at) in sizes}
    if not questions:
        return table
    size = max(map(len, questions.values()))
    questions, inputs, known = (
        {name: at for name, at in each.items() if len(at) == size}
        for each in (questions, inputs, _series(frame.columns, gold) if gold else {})
    )
    stems = [bare(short(name)) for name in questions]
    by_name = options.item is not None or options.label is not None
    if size == 2 and set(stems) <= {"q", "question"} and not by_name:
        return table  # as likely to be two questions about a pair
    item = min(
        inputs, key=lambda n: (says(n, _KNOWN), bare(short(n)) not in stems, "id" not in words(n))
    )

    series = inputs | questions | known
    in_series = {column for at in series.values() for column in at}
    others = [c for c in frame.columns if c not in in_series and _starts(c, answers)]
    shared = frame.drop(columns=[*in_series, *others, *(c for c in series if c in frame)])
    pages = [
        shared.assign(**{name: frame[at[n]] for name, at in series.items()}, **{PLACE: n})
        for n in range(size)
    ]
    rows = pd.concat(pages).sort_index(kind="stable")
    rows[ITEM] = rows[item]
    unused = rows[list(inputs)].isna().all(axis=1)  # the last page of a batch is seldom full
    n_unused = int(rows.loc[unused, list(questions)].notna().any(axis=1).sum())
    rows = rows[~unused]
    if not options.form.is_pair:
        _refuse_ambiguous(rows, item, asks, options)
    if options.label is None and others:  # about the whole page, so that the user must choose
        rows = pd.concat([rows, shared.join(frame[others]).dropna(subset=others, how="all")])
    note = f"Each row holds {size} items, named by {item!r} and a number."
    account = Account(
        left_out={"answers in a place that shows no item": n_unused},
        notes=(note,) if options.item is None else (),
    )
    return replace(table.split(rows), account=table.account + account)


def _starts(column: object, prefix: str) -> bool:
    return str(column).casefold().startswith(prefix.casefold())


def _series(columns: pd.Index, prefix: str) -> Series:
    """Columns whose names differ only by a number that counts up from 0 or 1.

    A name with two numbers, such as ``q2_5``, is in the longer of its two series.
    """
    found: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for column in (str(c) for c in columns if _starts(c, prefix)):
        for number in re.finditer("[0-9]+", column):
            found[column[: number.start()], column[number.end() :]][int(number[0])] = column
    series: Series = {}
    taken: set[str] = set()
    for (before, after), at in sorted(found.items(), key=lambda pair: -len(pair[1])):
        counts_up = min(at) < 2 and max(at) - min(at) + 1 == len(at) > 1
        if counts_up and taken.isdisjoint(at.values()):
            name = f"{before[len(prefix) :].rstrip('_-. ')}{after}".strip("_-. ") or "answer"
            series[before[: len(prefix)] + name] = [at[n] for n in sorted(at)]
            taken |= set(at.values())
    return dict(sorted(series.items(), key=lambda pair: columns.get_loc(pair[1][0])))


def _refuse_ambiguous(rows: pd.DataFrame, item: str, asks: str, options: Options) -> None:
    """One document under two queries is two items."""
    if options.item is not None:
        return
    inputs = [c for c in rows.columns if _starts(c, asks) and c != item]
    inputs = [c for c in inputs if not says(short(c), OCCASION) and bare(short(c)) != "id"]
    if varied := [c for c in inputs if rows.groupby(item)[c].nunique().max() > 1]:
        raise InputError(
            f"The same {item!r} comes with different {listed(varied)}. Say what makes an item with "
            f"{option('item')}: {item!r} alone, or {','.join([item, *varied])!r}."
        )


def _is_appen(table: Table) -> bool:
    return has(table, "_unit_id", "_worker_id")


def _appen_answers(table: Table, options: Options) -> Iterator[Answer]:
    own = [
        name
        for name in table.frame.columns
        if not name.startswith(("_", "orig__"))
        and not name.casefold().endswith(("_gold", "_gold_reason"))
    ]
    columns = flat_columns(table, "_unit_id", "_worker_id", own, options.label)
    questions = columns.questions
    if options.label is None and questions == own:
        questions = [name for name in own if has(table, f"{name}_gold")] or own
    # Only a question has gold, even if everyone agrees on it.
    questions += [
        c for c in columns.unanimous if table.frame.filter([f"{c}_gold"]).notna().any(axis=None)
    ]
    for row, record in records(table):
        for name in questions:
            label = record[name]
            gold = record[f"{name}_gold"]
            yield Answer(
                row,
                record["_unit_id"],
                record["_worker_id"],
                name,
                value_of(label.splitlines() if "\n" in str(label) else label),
                # A test question that accepts several answers, one per line, has no one true class.
                gold=None if "\n" in str(gold).strip() else gold,
                left_out="tainted" if record.flag("_tainted") else None,
                key=record["_id"],
                shown=columns.shown(record),
                note=columns.note,
            )


class _Task(NamedTuple):
    """An answer in Zooniverse, where a "task" is a question and a "subject" is an item."""

    name: str
    value: Json
    wording: str | None = None
    sort: str = "question"
    """Or else "survey", "dropdown" or "mark", which is a question about something drawn."""


def _is_zooniverse(table: Table) -> bool:
    return has(table, "subject_ids", "user_name", "annotations")


def _zooniverse_answers(table: Table, options: Options) -> Iterator[Answer]:
    # In time order, so that a worker's first and last vote on an item are what they say.
    rows = sorted(records(table), key=lambda pair: pair[1].word("created_at"))
    tasks = {row: _workflow_tasks(row, record) for row, record in rows}
    sorts = {t.name: t.sort for each in tasks.values() for t in each if t.sort != "question"}
    for row, record in rows:
        item = Answer(row, record["subject_ids"], key=record["classification_id"])
        for task in tasks[row]:
            sort = sorts.get(task.name, task.sort)  # an empty answer does not show it
            answer = item._replace(
                worker=record["user_name"],
                question=task.name,
                label=value_of(task.value),
                is_marked=record.flag("gold_standard"),
                wording=task.wording,
                secondary=sort != "question",
            )
            if sort == "mark":
                reason = "answers about a mark, and not about the subject"
                yield answer._replace(left_out=reason, key=None)
            elif _UNKNOWN in (task.value if isinstance(task.value, list) else [task.value]):
                yield answer._replace(left_out=f"answers that the export calls {_UNKNOWN!r}")
            elif sort == "survey" and task.value == [] and options.cell != "set":
                note = f"Counted a survey in which no species was chosen as {_EMPTY_SURVEY!r}."
                yield answer._replace(label=_EMPTY_SURVEY, note=note)
            else:
                yield answer
        if not tasks[row]:
            yield item._replace(left_out="classifications that answer no question task")


def _workflow_tasks(row: int, record: Record) -> list[_Task]:
    """Each workflow has its own T0."""
    prefix = "" if record["workflow_id"] is None else f"{record['workflow_id']}/"
    tasks = _tasks(nested(record["annotations"] or [], row))
    return [task._replace(name=prefix + task.name) for task in tasks]


def _tasks(annotations: list[Json]) -> Iterator[_Task]:
    """Those inside combined tasks are found too. Drawings are not questions."""
    for annotation in annotations:
        name = annotation["task"]
        value = annotation.get("value")
        parts = [p for p in (value if isinstance(value, list) else [value]) if isinstance(p, dict)]
        menus = [part for part in parts if "select_label" in part]
        if "markIndex" in annotation:
            yield _Task(name, value, sort="mark")
            continue
        if not parts:
            yield _Task(name, value, annotation.get("task_label"))
        elif all("choice" in part for part in parts):
            yield _Task(name, list({part["choice"]: None for part in parts}), sort="survey")
        for menu in menus:
            own = f"{name} {menu['select_label']}" if len(menus) > 1 else name
            yield _Task(
                own, menu.get("label") or menu.get("value"), menu["select_label"], "dropdown"
            )
        yield from _tasks([part for part in parts if "task" in part])


PLATFORMS = (
    Platform("mturk", _is_mturk, _mturk_answers, reshaped=_mturk_reshaped, time="SubmitTime"),
    Platform(
        "toloka",
        _is_toloka,
        _toloka_answers,
        reshaped=_toloka_reshaped,
        time="ASSIGNMENT:submitted",
    ),
    Platform("appen", _is_appen, _appen_answers, time="_created_at"),
    Platform(
        "zooniverse",
        _is_zooniverse,
        _zooniverse_answers,
        time="created_at",
        mark="gold_standard",
        renames_workers=True,
    ),
)
