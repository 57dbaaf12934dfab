"""Spans and boxes in the exports of Label Studio, Prodigy, Argilla and doccano."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.frames import bare, candidates, find_columns
from crowd_models.data.names import CONTENT
from crowd_models.data.sheets import Shape
from crowd_models.io import tools
from crowd_models.io.exports import Answer, Json, Platform, Record, has, nested, records
from crowd_models.io.marks.drawings import Drawing, Mark
from crowd_models.io.options import FILE_NAME, Options
from crowd_models.io.tables import Table

_USUAL = {platform.name: platform for platform in tools.PLATFORMS}
_PRODIGY_SUGGESTIONS = ("ner", "spans", "image", "pos")
_DOCCANO_MARKS = ("entities", "bbox", "label")
_ENCLOSED = "Took each turned box or other shape to be the upright box around it."
_NO_TEXT = (
    "No field is clearly the text that was marked, so the offsets were not checked. Name it with "
    "--text."
)
_UNITS = (
    "Took the offsets to count UTF-16 units, as this tool's page does, and made them characters."
)
_UNSEEN = "examples without marks, which doccano also lists if the user never saw them"
_IF_SEEN = (
    "If every user saw every example in their file, as in an export of approved ones, give "
    'missing=[] (--missing "") so that the empty ones count.'
)


def platforms(shape: Shape) -> dict[str, Platform]:
    known = [
        _USUAL["label_studio"]._replace(answers=partial(_label_studio, shape)),
        _USUAL["prodigy"]._replace(answers=partial(_prodigy, shape)),
        _USUAL["argilla"]._replace(answers=partial(_argilla, shape)),
        Platform("doccano", _is_doccano, partial(_doccano, shape), has_local_ids=True),
        Platform("offsets", _has_offsets, partial(_offsets, shape)),
    ]
    return {platform.name: platform for platform in known}


def _listed(cell: Json, row: int) -> list[Json]:
    return [] if cell is None else list(nested(cell, row))


def _span(given: Json) -> Mark:
    return Mark((float(given["start"]), float(given["end"])), given.get("label"), given.get("text"))


def _around(points: Iterable[Sequence[float]]) -> tuple[float, ...]:
    corners = np.array(list(points), float)
    return (*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())


def _sized(given: Json) -> tuple[float, ...]:
    """A box that was dragged up or to the left has a negative size."""
    x, y = given["x"], given["y"]
    return _around([(x, y), (x + given["width"], y + given["height"])])


def _with_texts(answers: list[Answer], options: Options, counts_units: bool) -> Iterator[Answer]:
    """Give each span's answer its text, from whichever field its question was about."""
    drawn = [(a, a.label) for a in answers if isinstance(a.label, Drawing)]
    fields = {
        question: _text_field([each for each in drawn if each[0].question == question], options)
        for question in {a.question for a, _ in drawn}
    }
    for a in answers:
        if not isinstance(a.label, Drawing):
            yield a
        elif isinstance(text := (a.shown or {}).get(fields[a.question] or ""), str):
            drawing = replace(a.label, text=text).in_characters(counts_units)
            is_moved = counts_units and drawing.marks != a.label.marks
            yield a._replace(label=drawing, note=_UNITS if is_moved else a.note)
        else:
            yield a._replace(note=_NO_TEXT)


def _text_field(drawn: list[tuple[Answer, Drawing]], options: Options) -> str | None:
    """The one that holds most of the quotes; or, without quotes, the one with a usual name."""
    texts = [{k: v for k, v in (a.shown or {}).items() if isinstance(v, str)} for a, _ in drawn]
    names = list({name: None for fields in texts for name in fields})
    if asked := options.about.get("text"):
        found = [name for name in names if asked in (name, f"data.{name}", f"fields.{name}")]
        if not found:
            raise InputError(f"--text must be one of {listed(names)}, not {asked!r}.")
        return found[0]
    names.sort(key=lambda name: not CONTENT.fullmatch(bare(name)))
    quotes = [
        (fields, word)
        for fields, (_, drawing) in zip(texts, drawn, strict=True)
        for mark in drawing.marks
        for word in (mark.quote or "").split()
    ]
    if quotes:
        held = {
            name: sum(word in fields.get(name, "") for fields, word in quotes) for name in names
        }
        names = [name for name in names if held[name] == max(held.values())]
        return next((name for name in names if held[name] or name == "text"), None)
    return names[0] if names and (len(names) == 1 or CONTENT.fullmatch(bare(names[0]))) else None


def _label_studio(shape: Shape, table: Table, options: Options) -> Iterator[Answer]:
    read = _annotations if tools.is_nested(table) else _flat_annotations
    annotations = list(read(table, options))
    is_wanted = _is_span if shape.is_text else _is_box
    questions = {name: None for _, given in annotations for name, v in given if is_wanted(v)}
    answers = []
    for answer, given in annotations:
        if answer.left_out or not questions:
            answers.append(answer)
            continue
        for question in questions:  # one with nothing marked is not in the result
            values = [value for name, value in given if name == question]
            wanted = list(filter(is_wanted, values))
            drawing = _spans_in(wanted) if shape.is_text else _boxes_in(wanted)
            note = _ENCLOSED if any(value.get("rotation") for value in wanted) else answer.note
            answers.append(answer._replace(question=question, label=drawing, note=note))
            other = answer._replace(question=question, key=None, left_out="marks of another shape")
            answers += [other] * (len(values) - len(wanted))
    return _with_texts(answers, options, counts_units=False) if shape.is_text else iter(answers)


type _Annotation = tuple[Answer, list[tuple[str, Json]]]


def _annotations(table: Table, options: Options) -> Iterator[_Annotation]:
    """Each with its values, and their questions."""
    for row, task in records(table):
        item = Answer(row, task["id"], shown=task["data"] if isinstance(task["data"], dict) else {})
        for annotation in _listed(task["annotations"], row):
            results = annotation.get("result") or []
            # Where the shape and the label are separate controls, their results share an id.
            labelled = {r.get("id") for r in results if _labels_in(r.get("value") or {})} - {None}
            given = [
                (result.get("from_name", "label"), result | value)
                for result in results
                if (value := result.get("value"))
                and (_labels_in(value) or result.get("id") not in labelled)
                and result.get("type") not in ("choices", "textarea", "rating", "number")
            ]
            yield tools.annotated(item, annotation, trusts_marks=options.gold is not None), given
        for kind in "drafts", "predictions":
            yield from [(item._replace(left_out=kind), [])] * len(_listed(task[kind], row))


def _flat_annotations(table: Table, options: Options) -> Iterator[_Annotation]:
    for row, record in records(table):
        if record["annotator"] is None and record["annotation_id"] is None:
            yield Answer(row, record["id"], left_out="tasks that nobody has labelled"), []
            continue
        given = []
        shown = {}
        for name, cell in record.items():
            if isinstance(cell, list) or str(cell).startswith('[{"'):
                given += [(str(name), v) for v in _listed(cell, row) if isinstance(v, dict)]
            elif CONTENT.fullmatch(bare(name)) or name == options.about.get("text"):
                shown[str(name)] = cell
        answer = Answer(row, record["id"], record["annotator"], shown=shown)
        yield (
            answer._replace(key=record["annotation_id"], updated=record["updated_at"] or ""),
            given,
        )


def _labels_in(value: Json) -> list[Json]:
    return next((names for key, names in value.items() if key.endswith("labels")), None) or []


def _is_span(value: Json) -> bool:
    return "start" in value and "end" in value


def _is_box(value: Json) -> bool:
    return {"x", "y", "width", "height"} <= value.keys()


def _spans_in(values: list[Json]) -> Drawing:
    marks = []
    for value in values:
        if isinstance(value["start"], str):
            raise InputError(
                "These spans are in HTML or in paragraphs, so their offsets do not count the "
                "characters of one text. Only spans in plain text can be read."
            )
        span = _span(value)
        if span.quote and len(span.quote) > span.edges[1] - span.edges[0]:
            span = span._replace(quote=span.quote.replace("\\n", "\n"))  # as the page writes it
        marks += [span._replace(label=label) for label in _labels_in(value) or [None]]
    return Drawing(tuple(marks))


def _boxes_in(values: list[Json]) -> Drawing:
    """They are in percent, and turn clockwise about their first corner."""
    marks = []
    size = None, None
    for value in values:
        size = value["original_width"], value["original_height"]
        scale = np.array(size, float) / 100
        width, height = scale * [value["width"], value["height"]]
        angle = math.radians(value.get("rotation") or 0)
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ turn
        corners += scale * [value["x"], value["y"]]
        edges = _around(corners.clip(0, 100 * scale) if angle else corners.round(6))
        marks += [Mark(edges, label) for label in _labels_in(value) or [None]]
    return Drawing(tuple(marks), size=size)


def _prodigy(shape: Shape, table: Table, options: Options) -> Iterator[Answer]:
    """A task's hash covers any suggested spans, so items are joined by the input's hash."""
    usual = _USUAL["prodigy"].answers(table, options)
    for answer, (row, record) in zip(usual, records(table), strict=True):
        given = [span for span in _listed(record["spans"], row) if _is_span(span) == shape.is_text]
        if shape.is_text:
            drawing = Drawing(tuple(map(_span, given)), record["text"]).in_characters(False)
        else:
            edges = (_around(box["points"]) if "points" in box else _sized(box) for box in given)
            marks = map(Mark, edges, (box.get("label") for box in given))
            drawing = Drawing(tuple(marks), size=(record["width"], record["height"]))
        is_enclosed = any(box.get("type") in ("polygon", "freehand") for box in given)
        yield Answer(
            row,
            record.get("_input_hash", record["_task_hash"]),
            answer.worker,
            "spans",
            drawing,
            left_out=_prodigy_verdict(record),
            updated=f"{record['_timestamp'] or 0:>020}",
            note=_ENCLOSED if is_enclosed else answer.note,
        )


def _prodigy_verdict(record: Record) -> str | None:
    if (record.word("_view_id") or record.word("view_id")) in _PRODIGY_SUGGESTIONS:
        return "tasks that accept or reject one suggestion, and do not mark the whole item"
    return {"ignore": "ignored", "reject": "rejected"}.get(record.word("answer"))


def _argilla(shape: Shape, table: Table, options: Options) -> Iterator[Answer]:
    if not shape.is_text:
        raise InputError(f"Argilla has no boxes. Check {option('answers')}.")
    responses = [each for each in tools.argilla_responses(table) if each[0].question]
    lists = [(a, list(v)) for a, v in responses if isinstance(v, list | np.ndarray)]
    questions = {a.question for a, spans in lists if spans and isinstance(spans[0], dict)}
    answers = [
        a._replace(label=Drawing(tuple(map(_span, spans))))
        for a, spans in lists
        if a.question in questions
    ]
    return _with_texts(answers, options, counts_units=True)


def _is_doccano(table: Table) -> bool:
    names = [name for name in _DOCCANO_MARKS if name in table.frame]
    is_listed = any(isinstance(cell, list) for name in names for cell in table.frame[name])
    return has(table, "id") and is_listed and not has(table, "start") and not has(table, "left")


def _doccano(shape: Shape, table: Table, options: Options) -> Iterator[Answer]:
    tools.refuse_shared_doccano(table)
    column = next(name for name in _DOCCANO_MARKS if name in table.frame)
    worker = next((table.frame.columns[at] for at in candidates(table.frame.columns, "worker")), "")
    answers = []
    for row, record in records(table):
        marks = [_doccano_mark(each) for each in _listed(record[column], row)]
        drawing = Drawing(tuple(mark for mark in marks if len(mark.edges) == len(shape.edges)))
        shown = {name: record[name] for name in ("text", "data", "filename") if name in record}
        who = FILE_NAME if table.owner or not worker else record[worker]
        answer = Answer(row, record["id"], who, column, drawing, shown=shown)
        if not marks and options.missing is None and who == FILE_NAME and table.owner:
            answer = answer._replace(left_out=_UNSEEN, note=_IF_SEEN)
        answers.append(answer)
    return _with_texts(answers, options, counts_units=True) if shape.is_text else iter(answers)


def _doccano_mark(given: Json) -> Mark:
    if not isinstance(given, dict):
        start, end, label = given
        return Mark((float(start), float(end)), label)
    if "start_offset" in given:
        return Mark((float(given["start_offset"]), float(given["end_offset"])), given["label"])
    return Mark(_sized(given), given["label"])


def _has_offsets(table: Table) -> bool:
    return "spans" in table.frame and table.frame["spans"].dtype == object


def _offsets(shape: Shape, table: Table, options: Options) -> Iterator[Answer]:
    """A record for each answer, with a list of ``spans``, as `write` makes them."""
    if not shape.is_text:
        raise InputError(f"This file holds spans. Check {option('answers')}.")
    names = list(table.frame.columns)
    item = names[find_columns(names, item=options.item)["item"]]
    worker = next((names[at] for at in candidates(names, "worker")), None)
    for row, record in records(table):
        drawing = Drawing(tuple(map(_span, _listed(record["spans"], row))), record["text"])
        yield Answer(row, record[item], record[worker] if worker else FILE_NAME, "spans", drawing)
