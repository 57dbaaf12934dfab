"""Prodigy's ``db-out``, from a choice or a binary recipe."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from crowd_models._util.errors import option
from crowd_models.io.options import FILE_NAME, Options
from crowd_models.io.platforms.answer import Answer, has, records
from crowd_models.io.table import Table

TIME = "_timestamp"
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}_[0-9-]{8}")  # names a session that has no name
_EDITORS = re.compile(".*_manual|relations|text_input")


def recognises(table: Table) -> bool:
    return has(table, "_task_hash", "answer")


def answers(table: Table, options: Options) -> Iterator[Answer]:
    rows = records(table)
    sessions = {record.word("_session_id") for _, record in rows}
    by_session = sum(bool(name) and not _TIME.fullmatch(name) for name in sessions) > 1
    spans: dict[Any, set[str]] = defaultdict(set)
    for _, record in rows:
        marked = [[s.get(key) for key in ("start", "end", "label")] for s in record["spans"] or []]
        spans[record["_task_hash"]].add(str(marked))
    are_spans_drawn = any(len(versions) > 1 for versions in spans.values())
    for row, record in rows:
        session = record["_session_id"] if by_session else None
        worker = record.get("_annotator_id", session or FILE_NAME)
        answer = Answer(row, record["_task_hash"], worker, key=record["_timestamp"])
        if "_input_hash" in record and not record["spans"]:
            answer = answer._replace(shown={"_input_hash": record["_input_hash"]})
        if _TIME.fullmatch(str(worker)) and options.worker is None:
            note = (
                "Prodigy names an unnamed session by its time, so one person may count as several "
                f"workers. With a file per person, set {option('worker')} to filename."
            )
            answer = answer._replace(note=note)
        verdict, view = record.word("answer"), record.word("view_id") or record.word("_view_id")
        if "accept" in record or "options" in record:
            answer = answer._replace(question="accept", label=record["accept"])
            if verdict == "reject":
                answer = answer._replace(left_out="rejected")
        else:
            answer = answer._replace(question=str(record.get("label", "answer")), label=verdict)
            if (_EDITORS.fullmatch(view) or are_spans_drawn) and options.label is None:
                reason = (
                    f"tasks whose answer is spans or text ({view or 'spans'}), and not a class; "
                    f"label={answer.question!r} reads their accept and reject"
                )
                answer = answer._replace(left_out=reason, secondary=True)
        yield answer._replace(left_out="ignored") if verdict == "ignore" else answer
