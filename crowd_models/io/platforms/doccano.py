"""doccano's export: a zip with one file a user, each listing every example."""

import re
from collections.abc import Iterator

from crowd_models._util.errors import InputError
from crowd_models.data.frames import candidates
from crowd_models.io.options import FILE_NAME, Options
from crowd_models.io.platforms.answer import Answer, has, records
from crowd_models.io.table import Table

LOCAL_IDS = True


def allows(table: Table) -> bool:
    return has(table, "id", "label")


def recognises(table: Table) -> bool:
    """A column such as ``user`` can be an example's metadata, but not if it differs within one."""
    if not allows(table) or table.frame.empty:
        return False
    frame = table.frame.rename(columns=lambda name: str(name).casefold())
    if not frame.columns.is_unique:
        return False
    has_lists = isinstance(frame["label"].iloc[0], list)
    if not (worker := candidates(frame.columns, "worker")):
        is_csv = has(table, "text") and "Comments" in table.frame and table.owner is not None
        return has_lists or (is_csv and frame["id"].is_unique)
    is_metadata = frame["id"].is_unique and frame.iloc[:, worker[0]].astype("str").nunique() > 1
    return has_lists and has(table, "comments") and is_metadata


def answers(table: Table, options: Options) -> Iterator[Answer]:
    if table.path.stem == "all":
        raise InputError(
            "doccano writes all.jsonl for a project with shared annotations, and it does not say "
            "which worker gave which label. Export a project in which each user labels alone."
        )
    column = options.label if has(table, str(options.label)) else "label"
    for row, record in records(table):
        label = record[str(column)]
        if isinstance(label, str):  # CSV joins them with a hash, which can also end one: C#
            label = re.split(r"(?<=.)#(?=[^#\s])", label)
        shown = {name: record[name] for name in ("text", "data", "filename") if name in record}
        answer = Answer(row, record["id"], FILE_NAME, str(column), shown=shown)
        if isinstance(label, list) and any(isinstance(part, list | dict) for part in label):
            yield answer._replace(label=label, left_out="spans, which are not classes")
        elif label not in (None, []):  # a user has one for an example, so it is its own key
            yield answer._replace(label=label, key=label)
        elif options.form.cell == "set":
            yield answer._replace(left_out="no tags, which doccano also writes for unseen examples")
        else:
            yield answer
