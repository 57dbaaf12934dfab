"""Zooniverse's classification export. There, a "task" is a question and a "subject" an item."""

from collections.abc import Iterator
from typing import Any

from crowd_models.io.platforms.answer import Answer, has, nested, records
from crowd_models.io.table import Table


def recognises(table: Table) -> bool:
    return has(table, "subject_ids", "user_name", "annotations")


def answers(table: Table, question: Any) -> Iterator[Answer]:
    # In time order, so that a worker's first and last vote on an item are what they say.
    rows = sorted(records(table), key=lambda pair: pair[1].word("created_at"))
    for row, record in rows:
        workflow = record["workflow_id"]  # each has its own T0
        prefix = "" if workflow is None else f"{workflow}/"
        item = Answer(row, record["subject_ids"], key=record["classification_id"])
        tasks = list(_tasks(nested(record["annotations"] or [], row)))
        for name, value in tasks:
            yield item._replace(worker=record["user_name"], question=prefix + name, label=value)
        if not tasks:
            yield item._replace(left_out="classifications that answer no question task")


def _tasks(annotations: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Questions and answers, from inside combined tasks too. Drawings are not questions."""
    for annotation in annotations:
        value = annotation.get("value")
        parts = (
            [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []
        )
        if not parts and not isinstance(value, dict):
            yield annotation["task"], value
        yield from _tasks([part for part in parts if "task" in part])
