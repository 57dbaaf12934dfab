"""From the answers in platforms' exports to the votes on one question."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import bare, named
from crowd_models.data.votes import RawVotes, long_votes
from crowd_models.io.cells import written
from crowd_models.io.columns import about_items, cells_of
from crowd_models.io.fields import chosen_fields, short, sides_of, together
from crowd_models.io.identity import check_ids
from crowd_models.io.options import EVERY, EVERY_QUESTION, FILE_NAME, Options, QuestionError
from crowd_models.io.parts import Part
from crowd_models.io.platforms import PLATFORMS
from crowd_models.io.platforms.answer import Answer
from crowd_models.io.table import Table


class Export(NamedTuple):
    platform: str
    table: Table
    label: Any
    """The question that the user asked for, by name."""
    answers: list[Answer]


def export_of(table: Table, platform: str, options: Options) -> Export:
    """Every answer in a file, with the ids and the gold from the fields that the user chose."""
    if options.workers is not None or options.count is not None:
        raise InputError(f"{option('workers')} and {option('count')} are for plain tables.")
    reader = PLATFORMS[platform]
    if not getattr(reader, "allows", reader.recognises)(table):
        columns = listed(table.frame.columns, 40)
        raise InputError(f"This is not an export of {platform}: the columns are {columns}.")
    label = _asked(table, options.label)
    options = replace(options, label=None if label == EVERY else label)
    answers: list[Answer] = []
    try:
        if hasattr(reader, "reshaped"):
            table = reader.reshaped(table, options)
        for answer in reader.answers(table, options):
            answers.append(answer)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # JSON can hold anything anywhere. The cause stays attached, in case the fault is ours.
        where = f"In or just after row {answers[-1].row}" if answers else "In the first row"
        raise InputError(f"{where}, a field is missing or not as {platform} writes it.") from error
    roles = ("worker",) if options.form.is_pair else ("item", "worker", "gold")
    for role in roles:
        if (name := getattr(options, role)) is not None and (role, name) != ("worker", FILE_NAME):
            cells = together(chosen_fields(table, name, role)).to_dict()
            answers = [a._replace(**{role: cells[a.row]}) for a in answers]
    owner = table.owner or table.path.stem
    answers = [
        a._replace(worker=owner) if a.question and FILE_NAME in (a.worker, options.worker) else a
        for a in answers
    ]
    return Export(platform, table, label, answers)


def _asked(table: Table, label: str | int | None) -> Any:
    columns = list(table.frame.columns)
    is_position = str(label).isdecimal() and (found := named(columns, label))
    return columns[found[0]] if is_position else label


def read_exports(exports: list[Export], options: Options) -> list[Part]:
    """Each export's votes on the question that the user asked for, or on the only one."""
    exports = _by_wording(exports)
    question = _choose_question(exports)
    notes = list(_check_wording(exports, question))
    if options.item is None and not options.form.is_pair:
        notes += _check_items(exports, question)
    parts = []
    for export, answers in zip(exports, _without_copies(exports), strict=True):
        votes, items = _votes(export.table, answers, question)
        said = [f"Read the answers to {question!r} in an export of {export.platform}."]
        said = said * bool(question) + [
            a.note for a in answers if a.note and a.question == question
        ]
        votes = replace(votes, account=votes.account + Account(notes=(*said, *notes)))
        if options.form.is_pair:
            sides_of(export.table, options.item)  # so that a fault is told with the file's name
        table = export.table if options.form.is_pair else export.table.only([])
        asked = [a for a in answers if _is_vote(a, question)]
        time = _times(export, asked, votes.rows, options)
        about = about_items(export.table, items, options)
        parts.append(Part(table, votes, time=time, about=about))
    return parts


def _times(
    export: Export, answers: list[Answer], rows: pd.Index, options: Options
) -> pd.Series | None:
    """When each of these answers was submitted, unless the user chose another column."""
    usual = getattr(PLATFORMS[export.platform], "TIME", None)
    if options.time not in (None, usual):
        return cells_of(export.table, options.time, "time", rows)
    if any(a.time is not None for a in answers):
        return pd.Series([a.time for a in answers], dtype="str", name=usual)
    found = named(list(export.table.frame.columns), usual) if usual else []
    if len(found) == 1:
        return export.table.frame.iloc[:, found[0]].loc[rows]
    return None if options.time is None else cells_of(export.table, usual, "time", rows)


def _by_wording(exports: list[Export]) -> list[Export]:
    """If the user named a question by its wording, the answers to those words become one."""
    label = exports[0].label
    if label in (None, EVERY) or not any(a.wording == label for e in exports for a in e.answers):
        return exports
    return [
        export._replace(
            answers=[
                a._replace(question=label) if a.wording == label else a for a in export.answers
            ]
        )
        for export in exports
    ]


def _choose_question(exports: list[Export]) -> str | None:
    given = [a for export in exports for a in export.answers if a.question and a.label is not None]
    questions = list({a.question: None for a in given if a.question})
    wanted = exports[0].label
    found = list({a.question: None for a in given if a.question and not a.secondary}) or questions
    if wanted == EVERY:
        found = questions
    elif wanted is not None:
        alike = [q for q in questions if bare(wanted) in (bare(q), bare(short(q)))]
        found = [wanted] if wanted in questions else alike
    if len(found) == 1 or not questions:
        return found[0] if found else None
    cause = "There are several questions" if found else f"No one answered a question {wanted!r}"
    raise QuestionError(
        f"{cause}. Choose with {option('label')} one of {listed(questions, 40)}. {EVERY_QUESTION}",
        {question: {"label": question} for question in found},
    )


def _check_wording(exports: list[Export], question: str | None) -> Iterator[str]:
    """A project can reuse a question's name for another question."""
    given = [a for e in exports for a in e.answers if a.question == question and a.wording]
    keys = {wording: bare(wording) for wording in dict.fromkeys(a.wording for a in given)}
    wordings = list({key: str(wording) for wording, key in keys.items()}.values())
    if len(wordings) < 2:
        return
    fact = f"The question {question!r} was put in different words: {listed(wordings)}."
    first, *rest = map(bare, wordings)
    is_edit = all(SequenceMatcher(None, first, other).ratio() > 0.9 for other in rest)
    asked = {(str(a.item), keys[a.wording]) for a in given}
    is_mixed = len(asked) > len({item for item, _ in asked})  # on one item
    if exports[0].label in (None, EVERY) and is_mixed and not is_edit:
        raise QuestionError(
            f"{fact} Give one of them to {option('label')}, or {question!r} to pool them. "
            f"{EVERY_QUESTION}",
            {wording: {"label": wording} for wording in wordings},
        )
    yield f"{fact} Their answers are pooled. To read one alone, give it to {option('label')}."


def _check_items(exports: list[Export], question: str | None) -> Iterator[str]:
    shown = []
    fields: dict[str, None] = {}
    for export in exports:
        path, last = export.table.path, None
        project = str(path.parent if path.parent.suffix == ".zip" else path)
        for a in export.answers:
            if (
                a.shown
                and a.question in (question, None)
                and (this := str((a.item, a.shown))) != last
            ):
                last = this  # an item's answers mostly follow each other
                fields |= dict.fromkeys(a.shown)
                content = json.dumps(a.shown, sort_keys=True, default=str)
                shown.append((project, str(a.item), content))
    is_local = any(getattr(PLATFORMS[e.platform], "LOCAL_IDS", False) for e in exports)
    table = pd.DataFrame(shown, columns=["file", "item", "content"])
    return check_ids(table, list(fields), is_local)


def _without_copies(exports: list[Export]) -> list[list[Answer]]:
    """Each file's answers, with every copy but one marked as left out.

    One that a later download shows as rejected is rejected, whichever file comes first.
    """

    def key(a: Answer) -> tuple[str, ...]:
        return str(a.key), str(a.item), str(a.worker), str(a.question)

    reasons = {key(a): a.left_out for export in exports for a in export.answers if a.left_out}

    def marked(a: Answer) -> Answer:
        if a.key is None:
            return a
        reason = reasons.get(own := key(a))
        reasons[own] = "exported twice"
        return a._replace(left_out=reason) if reason else a

    return [[marked(a) for a in export.answers] for export in exports]


def _is_vote(a: Answer, question: str | None) -> bool:
    return a.question is not None and a.question == question and not a.left_out


def _votes(table: Table, answers: list[Answer], question: str | None) -> tuple[RawVotes, pd.Series]:
    """The votes, and the item in the row of every answer."""
    left_out: Counter[str] = Counter()
    kept = []
    for a in answers:
        is_asked = a.question in (question, None)
        reason = a.left_out if is_asked else "answers to other questions"
        if reason and (is_asked or a.label is not None):
            left_out[reason] += 1
        if _is_vote(a, question):
            kept.append((a.row, a.item, a.worker, a.label, a.gold, True))
        else:
            kept.append((a.row, a.item, None, None, a.gold if is_asked else None, False))
    roles = ["item", "worker", "label", "gold"]
    frame = pd.DataFrame(kept, columns=["row", *roles, "asked"], dtype=object)
    cells = pd.DataFrame({role: written(frame[role]) for role in roles})
    votes = long_votes(cells := cells.set_axis(list(frame["row"])), *roles)
    labels = votes.label.values.astype("str")
    if len(structures := labels[labels.str.match(r'\[?\{\s*"')]):
        raise InputError(
            f"The answers to {question!r} are structures, such as {listed(structures[:1])}, and "
            "not classes. Drawings, spans and rankings cannot be fitted."
        )
    asked = frame["asked"].to_numpy(bool)  # the rest were there only to name their items
    return RawVotes(
        item=votes.item.only(asked),
        worker=votes.worker.only(asked),
        label=votes.label.only(asked),
        rows=votes.rows[asked],
        source=f"the answers to {question!r}" if question else "the export",
        account=Account(len(set(table.row_numbers(table.frame.index))), left_out=dict(left_out)),
        gold=votes.gold,
    ), cells["item"]
