"""Label Studio's JSON export, and its flat ones: CSV, TSV and JSON-MIN."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from crowd_models._util.errors import listed
from crowd_models.io.options import Options
from crowd_models.io.platforms.answer import Answer, has, nested, records
from crowd_models.io.platforms.flat import flat_columns
from crowd_models.io.table import HEAD, Table

LOCAL_IDS = True
TIME = "created_at"
BOOKKEEPING = (
    *("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"),
    *("agreement", "history", "reviews"),
)
_CONTROLS = ("choices", "rating", "number", "selected", "taxonomy")
_PREFERRED = {
    "choice": ("choices", "rating"),
    "number": ("rating", "number"),
    "pair": ("selected",),
    "set": ("choices", "taxonomy"),
}
_GEOMETRY = ("start", "end", "x", "y", "width", "height", "points", "rle", "ranges", "sequence")
_REGIONS = "answers about a span or a region, and not about the task"


def recognises(table: Table) -> bool:
    return has(table, "annotation_id", "lead_time") or _is_nested(table)


def answers(table: Table, options: Options) -> Iterator[Answer]:
    return _from_tasks(table, options) if _is_nested(table) else _from_rows(table, options)


def _is_nested(table: Table) -> bool:
    if not has(table, "id", "annotations"):
        return False
    cells = table.frame.rename(columns=str.casefold)["annotations"]
    first = next((cell[0] for cell in cells if isinstance(cell, list) and cell), None)
    return has(table, "data") or (isinstance(first, dict) and "result" in first)


def _from_tasks(table: Table, options: Options) -> Iterator[Answer]:
    regions: dict[tuple[str | None, Any], set[str]] = defaultdict(set)
    submitted: list[tuple[Answer, list[Answer]]] = []
    for row, task in records(table):
        data = task["data"]
        item = Answer(row, task["id"], shown=data if isinstance(data, dict) else None)
        yield item
        for annotation in nested(task.get("annotations", []), row):
            who, key = annotation.get("completed_by"), annotation.get("id")
            answer = item._replace(
                worker=(who.get("id") or who.get("email")) if isinstance(who, dict) else who,
                key=None if key is None else (key, annotation.get("created_at")),
                left_out="cancelled" if annotation.get("was_cancelled") else _verdict(annotation),
                time=annotation.get(TIME, ""),  # and never that of the task
            )
            is_gold = annotation.get("ground_truth") and not answer.left_out
            given: dict[str, Answer] = {}
            for result in annotation.get("result") or []:
                value = result.get("value") or {}
                if control := next((name for name in _CONTROLS if name in value), None):
                    name = result.get("from_name", "choice")
                    label = (given[name].label if name in given else []) + _chosen(value)
                    given[name] = answer._replace(
                        question=name,
                        label=label,
                        gold=label if is_gold else None,
                        secondary=control
                        not in _PREFERRED["pair" if options.form.is_pair else options.form.cell],
                    )
                    place = [value.get(key) for key in _GEOMETRY] + [result.get("item_index")]
                    regions[name, item.item].add(json.dumps(place))
            submitted.append((answer, list(given.values())))
        for kind in ("drafts", "predictions"):
            yield from [item._replace(left_out=kind)] * len(nested(task.get(kind, []), row))

    # Choices about one region that was fixed beforehand are votes on the task.
    by_region = {name for (name, _), places in regions.items() if len(places) > 1}
    questions = {a.question: a.secondary for _, given in submitted for a in given}
    for answer, answered in submitted:
        if options.form.cell == "set":  # a question with nothing ticked is not in the result
            blank = {q: s for q, s in questions.items() if q not in [a.question for a in answered]}
            answered += [
                answer._replace(question=q, label=[], secondary=s) for q, s in blank.items()
            ]
        for a in answered:
            is_region = a.question in by_region
            yield a._replace(left_out=_REGIONS, gold=None, secondary=True) if is_region else a
        if not answered:
            yield answer._replace(left_out=answer.left_out or "no choice or rating")


def _chosen(value: dict[str, Any]) -> list[Any]:
    """What one control holds. A taxonomy's choice is a path, such as ``animal > cat``."""
    if "taxonomy" in value:
        return [" > ".join(map(str, path)) for path in value["taxonomy"]]
    given = next(value[name] for name in _CONTROLS if name in value)
    return list(given) if isinstance(given, list) else [] if given in (None, "none") else [given]


def _verdict(annotation: dict[str, Any]) -> str | None:
    """ "rejected", if that is the last thing that happened to an annotation."""
    action = annotation.get("last_action")
    for name in "history", "reviews":
        if action is None and (events := annotation.get(name)):
            last = max(events, key=lambda e: (e.get("created_at") or "", e.get("id") or 0))
            action = "rejected" if last.get("accepted") is False else last.get("action")
    return "rejected" if action == "rejected" else None


def _holds_regions(cells: pd.Series) -> bool:
    first = cells.dropna().head(HEAD).astype("str")
    return bool(first.str.match(r"""\[\{.*["'](?:start|x|points|rle)["']:""").any())


def _from_rows(table: Table, options: Options) -> Iterator[Answer]:
    own = [name for name in table.frame.columns if name.casefold() not in BOOKKEEPING]
    columns = flat_columns(table, "id", own, options.label)
    notes = [columns.note] if columns.note else []
    if drawn := [name for name in own if _holds_regions(table.frame[name])]:
        notes.append(
            f"Workers marked spans or regions in {listed(drawn)}. This export does not show "
            "whether a choice is about one of those or about the task; the full JSON export does."
        )
    if not has(table, "history"):
        notes.append(
            "This export does not show reviews, so any rejected annotations are counted. Label "
            "Studio's full JSON export shows them."
        )
    for row, record in records(table):
        if record["annotator"] is None and record["annotation_id"] is None:
            yield Answer(row, record["id"], left_out="tasks that nobody has labelled")
            continue
        key = None if record["annotation_id"] is None else str(record["annotation_id"])
        answer = Answer(
            row,
            record["id"],
            record["annotator"],
            left_out=_verdict({name: nested(record[name], row) for name in ("history", "reviews")}),
            key=key and (key, record["created_at"]),
            shown=columns.shown(record),
            note=" ".join(notes),
        )
        for name in columns.questions:
            label = record[name]
            if isinstance(label, str) and label.startswith(('{"choices"', '[{"', '["')):
                label = nested(label, row)
            values = [label] if isinstance(label, dict) else label
            if isinstance(values, list):
                parts = [value for value in values if isinstance(value, dict)]
                if any(v.keys() & _GEOMETRY or not v.keys() & _CONTROLS for v in parts):
                    yield answer._replace(question=name, label=[], left_out=_REGIONS)
                    continue
                label = [c for v in values for c in (_chosen(v) if isinstance(v, dict) else [v])]
            yield answer._replace(question=name, label=label)
