"""Amazon Mechanical Turk's batch results."""

from collections.abc import Iterator
from typing import Any

from crowd_models.io.platforms.answer import Answer, has, prefixed, records
from crowd_models.io.table import Table


def recognises(table: Table) -> bool:
    return has(table, "HITId", "WorkerId") and bool(prefixed(table, "Answer."))


def answers(table: Table, question: Any) -> Iterator[Answer]:
    questions = prefixed(table, "Answer.")
    for row, record in records(table):
        left_out = "rejected" if record.word("AssignmentStatus") == "rejected" else None
        for name in questions:
            yield Answer(
                row,
                record["HITId"],
                record["WorkerId"],
                name,
                record[name],
                left_out=left_out,
                key=record["AssignmentId"],
            )
