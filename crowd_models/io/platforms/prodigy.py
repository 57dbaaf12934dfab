"""Prodigy's ``db-out``, from a choice or a binary recipe."""

from collections.abc import Iterator
from typing import Any

from crowd_models.io.options import FILE_NAME
from crowd_models.io.platforms.answer import Answer, has, records
from crowd_models.io.table import Table


def recognises(table: Table) -> bool:
    return has(table, "_task_hash", "answer")


def answers(table: Table, question: Any) -> Iterator[Answer]:
    for row, record in records(table):
        worker = record.get("_annotator_id", FILE_NAME)
        answer = Answer(row, record["_task_hash"], worker, key=record["_timestamp"])
        verdict = record.word("answer")
        if "accept" in record or "options" in record:
            answer = answer._replace(question="accept", label=record["accept"])
            if verdict == "reject":
                answer = answer._replace(left_out="rejected")
        else:
            answer = answer._replace(question=str(record.get("label", "answer")), label=verdict)
        yield answer._replace(left_out="ignored") if verdict == "ignore" else answer
