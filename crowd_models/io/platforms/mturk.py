"""Amazon Mechanical Turk's batch results."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from crowd_models.data.frames import bare
from crowd_models.io.fields import several, short
from crowd_models.io.options import Options
from crowd_models.io.platforms.answer import Answer, has, nested, prefixed, records
from crowd_models.io.platforms.numbered import ITEM, PLACE, unstacked
from crowd_models.io.table import Table
from crowd_models.io.ticks import is_ticked, ticked

TIME = "SubmitTime"
ANSWER = "Answer."


def recognises(table: Table) -> bool:
    return has(table, "HITId", "WorkerId") and bool(prefixed(table, ANSWER))


def reshaped(table: Table, options: Options) -> Table:
    """The table with one column per question, and one row per item."""
    frame = table.frame.drop(columns=(columns := prefixed(table, ANSWER)))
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


def answers(table: Table, options: Options) -> Iterator[Answer]:
    questions, inputs = prefixed(table, ANSWER), prefixed(table, "Input.")
    is_paged = has(table, ITEM)
    note = None
    if not has(table, "AssignmentStatus"):
        note = "The file has no AssignmentStatus, so any rejected work is counted."
    for row, record in records(table):
        # A requester can also reject work by filling this column in, for upload.
        is_rejected = record.word("AssignmentStatus") == "rejected" or (
            record.word("AssignmentStatus") != "approved" and record.word("Reject")
        )
        key, worker, title = record["AssignmentId"], record["WorkerId"], record["Title"]
        key = None if key is None else (key, record[PLACE])
        item, left_out = record.get(ITEM, record["HITId"]), "rejected" if is_rejected else None
        shown = None if is_paged else {name: record[name] for name in inputs if name in record}
        for name in questions:
            details = {"left_out": left_out, "key": key, "shown": shown, "wording": title}
            yield Answer(row, item, worker, name, record[name], note=note, **details)


def _flattened(form: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The fields of ``taskAnswers``, under the names that they have as columns."""
    if isinstance(form, list) and len(form) == 1 and name == ANSWER[:-1]:
        form = form[0]
    if isinstance(form, dict):
        for key, value in form.items():
            yield from _flattened(value, f"{name}.{key}")
    elif isinstance(form, list) and any(isinstance(part, dict) for part in form):
        yield name, '[{"' + '", "'.join(form[0]) + '"}]'  # drawings, which are refused by name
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
    listed = [bare(name) for name in several(options.label, [])]
    if len(chosen := {c: name for c, name in lone.items() if bare(name) in listed}) > 1:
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
    is_tags = options.form.cell == "set" or options.tag is not None
    for groups in by_place, {"choice": lone}:
        boxes = [given[list(group)] for group in groups.values() if len(group) > 1]
        is_radio = all(is_ticked(each).sum(axis=1).max() <= 1 for each in boxes)
        if boxes and len(boxes) == len(groups) and (is_tags or is_radio):
            return dict(groups)
    return {}
