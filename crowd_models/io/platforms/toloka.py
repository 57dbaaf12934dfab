"""Toloka's results of a pool."""

from collections.abc import Iterator
from typing import Any

from crowd_models.io.platforms.answer import Answer, has, prefixed, records
from crowd_models.io.table import Table


def recognises(table: Table) -> bool:
    return has(table, "ASSIGNMENT:worker_id") and bool(prefixed(table, "OUTPUT:"))


def answers(table: Table, question: Any) -> Iterator[Answer]:
    questions, inputs = prefixed(table, "OUTPUT:"), sorted(prefixed(table, "INPUT:"))
    for row, record in records(table):
        item = record["ASSIGNMENT:task_id"]
        if item is None and any(name in record for name in inputs):
            item = " | ".join(str(record.get(name, "")).strip() for name in inputs)
        status = record.word("ASSIGNMENT:status")
        for name in questions:
            yield Answer(
                row,
                item,
                record["ASSIGNMENT:worker_id"],
                name,
                record[name],
                gold=record["GOLDEN:" + name.partition(":")[2]],
                left_out=status if status in ("rejected", "skipped", "expired") else None,
                key=record["ASSIGNMENT:assignment_id"],
            )
