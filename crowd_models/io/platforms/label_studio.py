"""Label Studio's JSON export, and its flat ones: CSV, TSV and JSON-MIN."""

import json
from collections.abc import Iterator
from typing import Any

from crowd_models.io.platforms.answer import Answer, answer_columns, has, nested, records
from crowd_models.io.table import Table

BOOKKEEPING = [
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
]


def recognises(table: Table) -> bool:
    return has(table, "annotation_id", "lead_time") or _is_nested(table)


def answers(table: Table, question: Any) -> Iterator[Answer]:
    return _from_tasks(table) if _is_nested(table) else _from_rows(table, question)


def _is_nested(table: Table) -> bool:
    if not has(table, "id", "annotations"):
        return False
    cells = table.frame.rename(columns=str.casefold)["annotations"]
    first = next((cell[0] for cell in cells if isinstance(cell, list) and cell), None)
    return has(table, "data") or (isinstance(first, dict) and "result" in first)


def _from_tasks(table: Table) -> Iterator[Answer]:
    for row, task in records(table):
        item = Answer(
            row, task["id"], content=json.dumps(task["data"], sort_keys=True, default=str)
        )
        yield item
        for annotation in nested(task.get("annotations", []), row):
            who, key = annotation.get("completed_by"), annotation.get("id")
            answer = item._replace(
                worker=(who.get("id") or who.get("email")) if isinstance(who, dict) else who,
                key=None if key is None else (key, annotation.get("created_at")),
            )
            if annotation.get("was_cancelled"):
                answer = answer._replace(left_out="cancelled")
            elif annotation.get("last_action") == "rejected":
                answer = answer._replace(left_out="rejected")
            choices = _choices(annotation.get("result") or [])
            is_gold = annotation.get("ground_truth") and not answer.left_out
            for name, label in choices.items():
                yield answer._replace(question=name, label=label, gold=label if is_gold else None)
            if not choices:
                yield answer._replace(left_out=answer.left_out or "no choice or rating")
        for kind in ("drafts", "predictions"):
            yield from [item._replace(left_out=kind)] * len(nested(task.get(kind, []), row))


def _choices(results: list[dict[str, Any]]) -> dict[str, list[Any]]:
    choices: dict[str, list[Any]] = {}
    for result in results:
        value = result.get("value") or {}
        if "choices" in value or "rating" in value:
            given = value["choices"] if "choices" in value else [value["rating"]]
            choices.setdefault(result.get("from_name", "choice"), []).extend(given)
    return choices


def _from_rows(table: Table, question: Any) -> Iterator[Answer]:
    own = [name for name in table.frame.columns if name.casefold() not in BOOKKEEPING]
    questions = answer_columns(table, "id", own, question)
    for row, record in records(table):
        if record["annotator"] is None and record["annotation_id"] is None:
            yield Answer(row, record["id"], left_out="tasks that nobody has labelled")
            continue
        key = None if record["annotation_id"] is None else str(record["annotation_id"])
        content = str([record[name] for name in own if name not in questions])
        for name in questions:
            label = record[name]
            if isinstance(label, str) and label.startswith(('{"choices"', '[{"rating"', '["')):
                label = nested(label, row)
            if isinstance(label, dict):
                label = label.get("choices")
            if isinstance(label, list):
                label = [v.get("rating", v) if isinstance(v, dict) else v for v in label]
            answer = Answer(row, record["id"], record["annotator"], name, label, content=content)
            yield answer._replace(key=key and (key, record["created_at"]))
