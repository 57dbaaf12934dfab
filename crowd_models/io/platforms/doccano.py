"""doccano's export: a zip with one file a user, each listing every example."""

from collections.abc import Iterator
from typing import Any

from crowd_models._util.errors import InputError
from crowd_models.data.frames import candidates
from crowd_models.io.options import FILE_NAME
from crowd_models.io.platforms.answer import Answer, has, records
from crowd_models.io.table import Table


def recognises(table: Table) -> bool:
    if not has(table, "id", "label") or candidates(table.frame.columns, "worker"):
        return False
    labels = table.frame.rename(columns=str.casefold)["label"]
    return len(labels) > 0 and isinstance(labels.iloc[0], list)


def answers(table: Table, question: Any) -> Iterator[Answer]:
    if table.path.stem == "all":
        raise InputError(
            "doccano writes all.jsonl for a project with shared annotations, and it does not say "
            "which worker gave which label. Export a project in which each user labels alone."
        )
    for row, record in records(table):
        label = record["label"] or None  # a user has one for an example, so it is its own key
        yield Answer(row, record["id"], FILE_NAME, "label", label, key=label)
