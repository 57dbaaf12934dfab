"""Toloka's results of a pool."""

from collections.abc import Iterator

from crowd_models.io.options import Options
from crowd_models.io.platforms.answer import Answer, has, prefixed, records
from crowd_models.io.platforms.numbered import ITEM, PLACE, unstacked
from crowd_models.io.table import Table

TIME = "ASSIGNMENT:submitted"
_UNCOUNTED = ("rejected", "skipped", "expired", "active")
_NO_STATUS = "The file has no ASSIGNMENT:status, so any rejected work is counted."


def recognises(table: Table) -> bool:
    return has(table, "ASSIGNMENT:worker_id") and bool(prefixed(table, "OUTPUT:"))


def reshaped(table: Table, options: Options) -> Table:
    return unstacked(table, options, "INPUT:", "OUTPUT:", "GOLDEN:")


def answers(table: Table, options: Options) -> Iterator[Answer]:
    questions, inputs = prefixed(table, "OUTPUT:"), sorted(prefixed(table, "INPUT:"))
    is_paged, has_status = has(table, ITEM), has(table, "ASSIGNMENT:status")
    for row, record in records(table):
        item, key = (
            record.get(ITEM, record["ASSIGNMENT:task_id"]),
            record["ASSIGNMENT:assignment_id"],
        )
        shown = {name: record[name] for name in inputs if name in record}
        if item is None and shown:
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
                left_out=status if status in _UNCOUNTED else None,
                key=None if key is None else (key, record[PLACE]),
                shown=None if is_paged else shown,
                note=None if has_status else _NO_STATUS,
            )
