"""The full report of Appen, once CrowdFlower and Figure Eight."""

from collections.abc import Iterator

import pandas as pd

from crowd_models.io.options import Options
from crowd_models.io.platforms.answer import Answer, has, records
from crowd_models.io.platforms.flat import flat_columns
from crowd_models.io.table import Table

TIME = "_created_at"
_NONE = pd.Series()


def recognises(table: Table) -> bool:
    return has(table, "_unit_id", "_worker_id")


def answers(table: Table, options: Options) -> Iterator[Answer]:
    own = [
        name
        for name in table.frame.columns
        if not name.startswith(("_", "orig__"))
        and not name.casefold().endswith(("_gold", "_gold_reason"))
    ]
    columns = flat_columns(table, "_unit_id", own, options.label)
    questions = columns.questions
    if options.label is None and questions == own:
        questions = [name for name in own if has(table, f"{name}_gold")] or own
    # Only a question has gold, even if everyone agrees on it.
    questions += [c for c in columns.unanimous if table.frame.get(f"{c}_gold", _NONE).notna().any()]
    for row, record in records(table):
        for name in questions:
            label, gold = record[name], record[f"{name}_gold"]
            yield Answer(
                row,
                record["_unit_id"],
                record["_worker_id"],
                name,
                label.splitlines() if isinstance(label, str) else label,
                # A test question that accepts several answers, one per line, has no one true class.
                gold=None if "\n" in str(gold).strip() else gold,
                left_out="tainted" if record.flag("_tainted") else None,
                key=record["_id"],
                shown=columns.shown(record),
                note=columns.note,
            )
