"""Argilla 2's records, nested or flattened."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from crowd_models._util.errors import InputError
from crowd_models.data.ids import spelling
from crowd_models.io.options import Options
from crowd_models.io.platforms.answer import Answer, Record, has, nested, records
from crowd_models.io.table import Table

_NO_STATUS = (
    "The responses have no status, so drafts and discarded ones cannot be told apart from "
    "submitted ones, and all are counted. Export with to_list(flatten=True) to keep the status."
)


def recognises(table: Table) -> bool:
    if (
        has(table, "id", "responses")
        and table.frame.rename(columns=str.casefold)["responses"]
        .map(lambda cell: isinstance(cell, dict))
        .any()
    ):
        return True
    return bool(_flat_questions(table))


def answers(table: Table, options: Options) -> Iterator[Answer]:
    flat = _flat_questions(table)
    for row, record in records(table):
        fields = record["fields"]
        yield Answer(row, record["id"], shown=fields if isinstance(fields, dict) else None)
        responses = {name: _unflattened(record, name, row) for name in flat}
        for name, given in (responses or record.get("responses", {})).items():
            for response in [] if given is None else given:
                status, value = (
                    spelling(response.get("status") or "submitted"),
                    response.get("value"),
                )
                left_out = None if status == "submitted" else f"not submitted ({status})"
                parts = value if isinstance(value, list | np.ndarray) else [value]
                if is_structure := any(isinstance(part, dict) for part in parts):
                    left_out = "spans and rankings, which are not classes"
                yield Answer(
                    row,
                    record["id"],
                    response.get("user_id"),
                    name,
                    value,
                    left_out=left_out,
                    key=(status, value),  # a user has one response to a record
                    secondary=is_structure,
                    note=None if response.get("status") else _NO_STATUS,
                )


def _flat_questions(table: Table) -> list[str]:
    names = map(str, table.frame.columns)
    return [n.removesuffix(".responses.users") for n in names if n.endswith(".responses.users")]


def _unflattened(record: Record, question: str, row: int) -> list[dict[str, Any]]:
    if isinstance(who := record[f"{question}.responses.users"], str) and re.match(r"\[['U]", who):
        raise InputError(
            "This CSV holds lists as Python prints them, which can lose some of their entries. "
            "Export Argilla's records as JSON or Parquet."
        )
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
