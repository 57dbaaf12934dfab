"""Argilla 2's records, nested or flattened."""

from collections.abc import Iterator
from typing import Any

from crowd_models._util.errors import InputError
from crowd_models.io.platforms.answer import Answer, Record, has, nested, records
from crowd_models.io.table import Table


def recognises(table: Table) -> bool:
    if (
        has(table, "id", "responses")
        and table.frame.rename(columns=str.casefold)["responses"]
        .map(lambda cell: isinstance(cell, dict))
        .any()
    ):
        return True
    return bool(_flat_questions(table))


def answers(table: Table, question: Any) -> Iterator[Answer]:
    flat = _flat_questions(table)
    for row, record in records(table):
        yield Answer(row, record["id"])
        responses = {name: _unflattened(record, name, row) for name in flat}
        for name, given in (responses or record.get("responses", {})).items():
            for response in [] if given is None else given:
                status = response.get("status") or "submitted"
                yield Answer(
                    row,
                    record["id"],
                    response.get("user_id"),
                    name,
                    response.get("value"),
                    left_out=None if status == "submitted" else f"not submitted ({status})",
                    key=(status, response.get("value")),  # a user has one response to a record
                )


def _flat_questions(table: Table) -> list[str]:
    names = map(str, table.frame.columns)
    return [n.removesuffix(".responses.users") for n in names if n.endswith(".responses.users")]


def _unflattened(record: Record, question: str, row: int) -> list[dict[str, Any]]:
    values, users, statuses = (
        list(nested(record.get(f"{question}.responses{part}", []), row))
        for part in ("", ".users", ".status")
    )
    statuses = statuses or [None] * len(values)
    if not len(values) == len(users) == len(statuses):
        raise InputError(f"In row {row}, the lists of responses to {question!r} differ in length.")
    return [
        {"value": value, "user_id": user, "status": status}
        for value, user, status in zip(values, users, statuses, strict=True)
    ]
