"""The exports of labelling tools: Label Studio, Argilla, Prodigy and doccano."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.frames import candidates
from crowd_models.data.ids import spelling
from crowd_models.data.values import NOTHING, Choices, Unknown, value_of
from crowd_models.io.exports import (
    Answer,
    Json,
    Platform,
    Record,
    flat_columns,
    has,
    nested,
    records,
)
from crowd_models.io.options import FILE_NAME, Options
from crowd_models.io.tables import HEAD, Table

_TIME = "created_at"
_MARK = "ground_truth"
_UPLOAD = re.compile("^/data/upload/[0-9]+/[0-9a-f]{8}-")
_BOOKKEEPING = (
    *("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"),
    *("agreement", "history", "reviews"),
)
_CONTROLS = ("choices", "rating", "number", "selected", "taxonomy")
_PREFERRED = {
    "choice": ("choices", "rating"),
    "number": ("rating", "number"),
    "pair": ("selected",),
    "set": ("choices", "taxonomy"),
    "text": ("text",),
}
_AS_JSON = ('{"choices"', '[{"', '["', '[["')
_GEOMETRY = ("start", "end", "x", "y", "width", "height", "points", "rle", "ranges", "sequence")
_ACTIONS = {
    "prediction": "are a model's predictions, and count as that user's votes",
    "fixed_and_accepted": "were edited by a reviewer, and count as edited",
}
_REGIONS = "answers about a span or a region, and not about the task"
_NO_STATUS = (
    "The responses have no status, so drafts and discarded ones cannot be told apart from "
    "submitted ones, and all are counted. Export with to_list(flatten=True) to keep the status."
)
_NOT_FIELDS = re.compile(
    r"(external_|_server_)?id|status|metadata|.*_at|.*[.-](responses|suggestion).*"
)
_UNNAMED_SESSION = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}_[0-9-]{8}")
_EDITORS = re.compile(".*_manual|relations|text_input")


def _is_label_studio(table: Table) -> bool:
    return has(table, "annotation_id", "lead_time") or is_nested(table) or _is_stored(table)


def _is_stored(table: Table) -> bool:
    """Target storage has a file for each annotation, with its task inside."""
    return has(table, "task", "result", "completed_by")


def _label_studio_reshaped(table: Table, options: Options) -> Table:
    """A row for each task. With several files, an upload's random prefix would keep them apart."""
    if _is_stored(table):
        tasks = [record["task"] | {"annotations": [dict(record)]} for _, record in records(table)]
        return replace(table, frame=pd.DataFrame(tasks, table.frame.index, dtype=object))
    if table.owner is None:
        return table
    frame = table.frame.copy(deep=False)
    for position, (_, cells) in enumerate(frame.items()):
        texts = cells.astype("str")
        if texts.str.contains("/data/upload/").any():
            plain = cells.map(_without_prefix)
            if plain.astype("str").nunique() == texts.nunique():
                frame.isetitem(position, plain)
    return replace(table, frame=frame)


def _without_prefix(cell: Json) -> Json:
    if isinstance(cell, dict):
        return {name: _without_prefix(value) for name, value in cell.items()}
    return _UPLOAD.sub("", cell) if isinstance(cell, str) else cell


def _label_studio_answers(table: Table, options: Options) -> Iterator[Answer]:
    return _from_tasks(table, options) if is_nested(table) else _from_rows(table, options)


def is_nested(table: Table) -> bool:
    if not has(table, "id", "annotations"):
        return False
    cells = table.frame.rename(columns=str.casefold)["annotations"]
    first = next((cell[0] for cell in cells if isinstance(cell, list) and cell), None)
    return has(table, "data") or (isinstance(first, dict) and "result" in first)


def _from_tasks(table: Table, options: Options) -> Iterator[Answer]:
    preferred = _PREFERRED["pair" if options.form.is_pair else options.cell]
    controls = _controls(options)
    regions: dict[tuple[str | None, Json], set[str]] = defaultdict(set)
    submitted: list[tuple[Answer, list[Answer]]] = []
    for row, task in records(table):
        data = task["data"]
        item = Answer(row, task["id"], shown=data if isinstance(data, dict) else None)
        yield item
        for annotation in nested(task.get("annotations", []), row):
            answer = annotated(item, annotation, trusts_marks=options.gold == _MARK)
            given: dict[str, Answer] = {}
            chosen: dict[str, list[Json]] = defaultdict(list)
            for result in annotation.get("result") or []:
                value = result.get("value") or {}
                if control := next((name for name in controls if name in value), None):
                    name = result.get("from_name", "choice")
                    chosen[name] += _chosen(value, controls)
                    label = value_of(chosen[name])
                    is_other = control not in preferred
                    given[name] = answer._replace(question=name, label=label, secondary=is_other)
                    place = [value.get(key) for key in _GEOMETRY] + [result.get("item_index")]
                    regions[name, item.item].add(json.dumps(place))
            submitted.append((answer, list(given.values())))
        for kind in ("drafts", "predictions"):
            yield from [item._replace(left_out=kind)] * len(nested(task.get(kind, []), row))

    # Choices about one region that was fixed beforehand are votes on the task.
    by_region = {name for (name, _), places in regions.items() if len(places) > 1}
    questions = {a.question: a.secondary for _, given in submitted for a in given}
    lacking = "no text" if options.cell == "text" else "no choice or rating"
    for answer, answered in submitted:
        if options.cell == "set":  # a question with nothing ticked is not in the result
            blank = {q: s for q, s in questions.items() if q not in [a.question for a in answered]}
            answered += [
                answer._replace(question=q, label=NOTHING, secondary=s) for q, s in blank.items()
            ]
        for a in answered:
            is_region = a.question in by_region
            yield a._replace(left_out=_REGIONS, secondary=True) if is_region else a
        if not answered:
            yield answer._replace(left_out=answer.left_out or lacking)


def annotated(item: Answer, annotation: Json, trusts_marks: bool) -> Answer:
    """All that an annotation says, but for its answers."""
    who = annotation.get("completed_by")
    key = annotation.get("id")
    answer = item._replace(
        worker=(who.get("id") or who.get("email")) if isinstance(who, dict) else who,
        key=None if key is None else (str(key), annotation.get(_TIME)),
        updated=annotation.get("updated_at") or "",
        left_out="cancelled" if annotation.get("was_cancelled") else _verdict(annotation),
        is_marked=bool(annotation.get(_MARK)),
        time=annotation.get(_TIME, ""),  # and never that of the task
    )
    # Label Studio marks whatever is imported, which takes no time to annotate.
    is_imported = annotation.get("import_id") is not None or annotation.get("lead_time", 0) is None
    if answer.is_marked and is_imported and not trusts_marks:
        note = (
            f"Counted imported annotations as votes, though Label Studio marks them {_MARK}. If "
            f"they are known answers, set {option('gold')} to {_MARK}."
        )
        return answer._replace(is_marked=False, note=note)
    if action := _ACTIONS.get(annotation.get("last_action")):
        return answer._replace(note=f"Some annotations of user {answer.worker} {action}.")
    return answer


def _controls(options: Options) -> tuple[str, ...]:
    return ("text",) if options.cell == "text" else _CONTROLS


def _chosen(value: dict[str, Json], controls: tuple[str, ...]) -> list[Json]:
    """What one control holds. A nested choice is a path, such as ``animal > cat``."""
    given = next(value[name] for name in controls if name in value)
    if not isinstance(given, list):
        return [] if given in (None, "none") else [given]
    return [_path(choice) for choice in given]


def _path(choice: Json) -> Json:
    return " > ".join(map(str, choice)) if isinstance(choice, list) else choice


def _verdict(annotation: dict[str, Json]) -> str | None:
    """The reason to leave it out, if a rejection is the last thing that happened to it."""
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
    own = [name for name in table.frame.columns if name.casefold() not in _BOOKKEEPING]
    columns = flat_columns(table, "id", "annotator", own, options.label)
    controls = _controls(options)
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
            key=key and (key, record[_TIME]),
            updated=record["updated_at"] or "",
            shown=columns.shown(record),
            note=" ".join(notes),
        )
        for name in columns.questions:
            label = record[name]
            if isinstance(label, str) and label.startswith(_AS_JSON):
                label = nested(label, row)
            values = [label] if isinstance(label, dict) else label
            if isinstance(values, list):
                parts = [value for value in values if isinstance(value, dict)]
                if any(v.keys() & _GEOMETRY or not v.keys() & controls for v in parts):
                    yield answer._replace(question=name, label=NOTHING, left_out=_REGIONS)
                    continue
                label = [
                    c
                    for v in values
                    for c in (_chosen(v, controls) if isinstance(v, dict) else [_path(v)])
                ]
            yield answer._replace(question=name, label=value_of(label))


def _is_argilla(table: Table) -> bool:
    if has(table, "id", "responses"):
        cells = table.frame.rename(columns=str.casefold)["responses"]
        if any(isinstance(cell, dict) for cell in cells):
            return True
    return bool(_flat_questions(table) or _listed_questions(table))


def argilla_responses(table: Table) -> Iterator[tuple[Answer, Json]]:
    """Each item, and each response with its value as it was written.

    They are in nested or flattened records, or in Argilla 1's column for each question.
    """
    flat = _flat_questions(table)
    in_lists = _listed_questions(table)
    for row, record in records(table):
        fields = record["fields"]
        if not isinstance(fields, dict):
            texts = {str(name): cell for name, cell in record.items() if isinstance(cell, str)}
            fields = {name: text for name, text in texts.items() if not _NOT_FIELDS.fullmatch(name)}
        item = Answer(row, record.get("id", record.get("external_id", row)), shown=fields)
        yield item, None
        responses = {name: _unflattened(record, name, row) for name in flat}
        responses |= {name: record[name] for name in in_lists}
        for name, given in (responses or record.get("responses", {})).items():
            for each in [] if given is None else given:
                yield _response(item, name, each), each.get("value")


def _argilla_answers(table: Table, options: Options) -> Iterator[Answer]:
    answers = []
    for answer, _ in argilla_responses(table):
        if answer.question is None:
            yield answer
        else:
            answers.append(answer)
    structures = _rankings(answers) | {a.question for a in answers if isinstance(a.label, Unknown)}
    reason = "spans and rankings, which are not classes or tags"
    for a in answers:
        yield a._replace(left_out=reason, secondary=True) if a.question in structures else a


def _response(item: Answer, question: str, response: Json) -> Answer:
    status = spelling(response.get("status") or "submitted")
    return item._replace(
        worker=response.get("user_id"),
        question=question,
        label=value_of(response.get("value")),
        left_out=None if status == "submitted" else f"not submitted ({status})",
        key=status,  # a user has one response to a record
        note=None if response.get("status") else _NO_STATUS,
    )


def _rankings(answers: list[Answer]) -> set[str | None]:
    """The questions to which every answer lists the same options, in various orders."""
    orders = defaultdict(set)
    for a in answers:
        if not a.left_out:
            orders[a.question].add(a.label.names if isinstance(a.label, Choices) else ())
    return {
        q for q, each in orders.items() if len(each) > 1 and len(set(map(frozenset, each))) == 1
    }


def _listed_questions(table: Table) -> list[str]:
    def is_responses(cell: Json) -> bool:
        first = cell[0] if isinstance(cell, list | np.ndarray) and len(cell) else None
        return isinstance(first, dict) and {"user_id", "value"} <= first.keys()

    columns = table.frame.select_dtypes(object, exclude="str").items()
    return [name for name, cells in columns if any(map(is_responses, cells))]


def _flat_questions(table: Table) -> list[str]:
    names = map(str, table.frame.columns)
    return [n.removesuffix(".responses.users") for n in names if n.endswith(".responses.users")]


def _unflattened(record: Record, question: str, row: int) -> list[dict[str, Json]]:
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


def _is_prodigy(table: Table) -> bool:
    return has(table, "_task_hash", "answer")


def _prodigy_answers(table: Table, options: Options) -> Iterator[Answer]:
    rows = records(table)
    sessions = {record.word("_session_id") for _, record in rows}
    by_session = sum(bool(name) and not _UNNAMED_SESSION.fullmatch(name) for name in sessions) > 1
    spans: dict[Json, set[str]] = defaultdict(set)
    for _, record in rows:
        marked = [[s.get(key) for key in ("start", "end", "label")] for s in record["spans"] or []]
        spans[record["_task_hash"]].add(str(marked))
    are_spans_drawn = any(len(versions) > 1 for versions in spans.values())
    for row, record in rows:
        session = record["_session_id"] if by_session else None
        worker = record.get("_annotator_id", session or FILE_NAME)
        answer = Answer(row, record["_task_hash"], worker, key=record["_timestamp"])
        if "_input_hash" in record and not record["spans"]:
            answer = answer._replace(shown={"_input_hash": record["_input_hash"]})
        if _UNNAMED_SESSION.fullmatch(str(worker)) and options.worker is None:
            note = (
                "Prodigy names an unnamed session by its time, so one person may count as several "
                f"workers. With a file per person, set {option('worker')} to filename."
            )
            answer = answer._replace(note=note)
        verdict = record.word("answer")
        view = record.word("view_id") or record.word("_view_id")
        if options.cell == "text":
            question = str(options.label or _text_field(record))
            left_out = "rejected" if verdict == "reject" else None
            answer = answer._replace(question=question, label=record[question], left_out=left_out)
        elif "accept" in record or "options" in record:
            answer = answer._replace(question="accept", label=value_of(record["accept"]))
            if verdict == "reject":
                answer = answer._replace(left_out="rejected")
        else:
            answer = answer._replace(question=str(record.get("label", "answer")), label=verdict)
            is_typed = "label" not in record and (view == "blocks" or "user_input" in record)
            if (_EDITORS.fullmatch(view) or are_spans_drawn or is_typed) and options.label is None:
                reason = (
                    f"tasks whose answer is spans or free text ({view or 'spans'}); "
                    f"label={answer.question!r} reads their accept and reject"
                )
                answer = answer._replace(left_out=reason, secondary=True)
        yield answer._replace(left_out="ignored") if verdict == "ignore" else answer


def _text_field(record: Record) -> str:
    """Where Prodigy put what was typed. Its recipe for audio calls that a transcript."""
    is_audio = "transcript" in record and "user_input" not in record
    return record["field_id"] or ("transcript" if is_audio else "user_input")


def _allows_doccano(table: Table) -> bool:
    return has(table, "id", "label")


def _is_doccano(table: Table) -> bool:
    """A column such as ``user`` can be an example's metadata, but not if it differs within one."""
    if not _allows_doccano(table) or table.frame.empty:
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


def refuse_shared_doccano(table: Table) -> None:
    if table.path.stem == "all":
        raise InputError(
            "doccano writes all.jsonl for a project with shared annotations, and it does not say "
            "which worker gave which label. Export a project in which each user labels alone."
        )


def _doccano_answers(table: Table, options: Options) -> Iterator[Answer]:
    refuse_shared_doccano(table)
    column = options.label if has(table, str(options.label)) else "label"
    for row, record in records(table):
        label = record[str(column)]
        # CSV joins classes with a hash, which can also end one: C#
        if isinstance(label, str) and options.cell != "text":
            label = re.split(r"(?<=.)#(?=[^#\s])", label)
        shown = {name: record[name] for name in ("text", "data", "filename") if name in record}
        answer = Answer(row, record["id"], FILE_NAME, str(column), shown=shown)
        if isinstance(value_of(label), Unknown):
            yield answer._replace(label=value_of(label), left_out="spans, which are not classes")
        elif label not in (None, []):  # a user has one answer to an example
            yield answer._replace(label=value_of(label), key=())
        elif options.cell == "set":
            yield answer._replace(left_out="no tags, which doccano also writes for unseen examples")
        else:
            yield answer


PLATFORMS = (
    Platform(
        "label_studio",
        _is_label_studio,
        _label_studio_answers,
        reshaped=_label_studio_reshaped,
        time=_TIME,
        mark=_MARK,
        has_local_ids=True,
    ),
    Platform("prodigy", _is_prodigy, _prodigy_answers, time="_timestamp"),
    Platform("argilla", _is_argilla, _argilla_answers, has_local_ids=True),
    Platform("doccano", _is_doccano, _doccano_answers, allows=_allows_doccano, has_local_ids=True),
)
