"""Zooniverse's classification export. There, a "task" is a question and a "subject" an item."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from crowd_models.io.options import Options
from crowd_models.io.platforms.answer import Answer, Record, has, nested, records
from crowd_models.io.table import Table

TIME = "created_at"
_UNKNOWN = "unknown answer label"  # written when an answer is no longer among the workflow's


def recognises(table: Table) -> bool:
    return has(table, "subject_ids", "user_name", "annotations")


def answers(table: Table, options: Options) -> Iterator[Answer]:
    # In time order, so that a worker's first and last vote on an item are what they say.
    rows = sorted(records(table), key=lambda pair: pair[1].word("created_at"))
    gold = defaultdict(set)
    for row, record in rows:
        for answer in _answers(row, record) if record.flag("gold_standard") else ():
            if not answer.left_out:
                gold[answer.item, answer.question].add(str(answer.label))
    for row, record in rows:
        for answer in _answers(row, record):
            if not record.flag("gold_standard") or answer.left_out:
                yield answer
            elif len(gold[answer.item, answer.question]) == 1:
                yield answer._replace(gold=None if answer.label == [] else answer.label)
            else:
                yield answer._replace(note="Gold-standard answers that disagree are only votes.")


def _answers(row: int, record: Record) -> Iterator[Answer]:
    workflow = record["workflow_id"]  # each has its own T0
    prefix = "" if workflow is None else f"{workflow}/"
    item = Answer(row, record["subject_ids"], key=record["classification_id"])
    tasks = list(_tasks(nested(record["annotations"] or [], row)))
    for name, value, wording, secondary in tasks:
        is_unknown = _UNKNOWN in (value if isinstance(value, list) else [value])
        yield item._replace(
            worker=record["user_name"],
            question=prefix + name,
            label=value,
            left_out=f"answers that the export calls {_UNKNOWN!r}" if is_unknown else None,
            wording=wording,
            secondary=secondary,
        )
    if not tasks:
        yield item._replace(left_out="classifications that answer no question task")


def _tasks(annotations: list[dict[str, Any]]) -> Iterator[tuple[str, Any, str | None, bool]]:
    """Each question's name, answer and wording, and whether it is a survey or a dropdown.

    Those inside combined tasks are found too. Drawings are not questions.
    """
    for annotation in annotations:
        name, value = annotation["task"], annotation.get("value")
        parts = [p for p in (value if isinstance(value, list) else [value]) if isinstance(p, dict)]
        menus = [part for part in parts if "select_label" in part]
        if not parts:
            yield name, value, annotation.get("task_label"), False
        elif all("choice" in part for part in parts):
            yield name, list({part["choice"]: None for part in parts}), None, True
        for menu in menus:
            own = f"{name} {menu['select_label']}" if len(menus) > 1 else name
            yield own, menu.get("label") or menu.get("value"), menu["select_label"], True
        yield from _tasks([part for part in parts if "task" in part])
