"""From the answers in platforms' exports to the votes on one question."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed, option
from crowd_models.data.account import Account
from crowd_models.data.frames import bare, named
from crowd_models.data.votes import RawVotes, long_votes
from crowd_models.io.cells import written
from crowd_models.io.options import FILE_NAME, Options
from crowd_models.io.platforms import PLATFORMS
from crowd_models.io.platforms.answer import Answer
from crowd_models.io.questions import EVERY_QUESTION, QuestionError
from crowd_models.io.table import Table


def export_answers(table: Table, platform: str, options: Options, owner: str) -> list[Answer]:
    """Every answer in a file, with the ids and the gold from the fields that the user chose."""
    if options.workers is not None or options.count is not None:
        raise InputError(f"{option('workers')} and {option('count')} are for plain tables.")
    reader = PLATFORMS[platform]
    if not reader.recognises(table):
        columns = listed(table.frame.columns, 40)
        raise InputError(f"This is not an export of {platform}: the columns are {columns}.")
    question = _asked(table, options.label)
    answers: list[Answer] = []
    try:
        for answer in reader.answers(table, question):
            answers.append(answer)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # JSON can hold anything anywhere. The cause stays attached, in case the fault is ours.
        where = f"In or just after row {answers[-1].row}" if answers else "In the first row"
        raise InputError(f"{where}, a field is missing or not as {platform} writes it.") from error
    for role in ("item", "worker", "gold"):
        if (name := getattr(options, role)) is not None and (role, name) != ("worker", FILE_NAME):
            cells = _field(table, name, role)
            answers = [a._replace(**{role: cells[a.row]}) for a in answers]
    return [
        a._replace(worker=owner) if a.question and FILE_NAME in (a.worker, options.worker) else a
        for a in answers
    ]


def _asked(table: Table, label: str | int | None) -> Any:
    columns = list(table.frame.columns)
    is_position = str(label).isdecimal() and (found := named(columns, label))
    return columns[found[0]] if is_position else label


def _field(table: Table, name: str | int, role: str) -> dict[int, Any]:
    """By row, a column or a field inside one: ``data.text``, or just ``text``."""
    fields = {str(column): table.frame.iloc[:, p] for p, column in enumerate(table.frame.columns)}
    for column, cells in list(fields.items()):
        keys = {key: None for cell in cells if isinstance(cell, dict) for key in cell}
        for key in keys:
            inner = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
            fields[f"{column}.{key}"] = pd.Series(inner, cells.index, dtype=object)
    names = list(fields)
    found = named(names, name) or named([_short(n) for n in names], name)
    if len(found) != 1:
        raise InputError(f"{option(role)} must be one of {listed(names, 40)}, not {name!r}.")
    return fields[names[found[0]]].to_dict()


def _short(name: str) -> str:
    """A name without its prefix: ``Answer.``, ``OUTPUT:``, ``data.`` or a workflow's ``12/``."""
    return re.split("[.:]|(?<=[0-9])/", name, maxsplit=1)[-1]


def choose_question(exports: Sequence[tuple[Table, list[Answer]]], options: Options) -> str | None:
    """The question that the user asked for, or the only one that has answers."""
    given = (a for _, answers in exports for a in answers)
    questions = list({a.question: None for a in given if a.question and a.label is not None})
    wanted = _asked(exports[0][0], options.label)
    found = questions
    if wanted is not None:
        alike = [q for q in questions if bare(wanted) in (bare(q), bare(_short(q)))]
        found = [wanted] if wanted in questions else alike
    if len(found) == 1 or not questions:
        return found[0] if found else None
    cause = "There are several questions" if found else f"No one answered a question {wanted!r}"
    raise QuestionError(
        f"{cause}. Choose with {option('label')} one of {listed(questions, 40)}. {EVERY_QUESTION}",
        {question: {"label": question} for question in found},
    )


def refuse_unjoined(exports: Sequence[tuple[Table, list[Answer]]]) -> None:
    """Refuse files from separate projects, in which one id is not one item."""
    ids: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    contents: dict[str, set[str]] = defaultdict(set)
    for file, (_, answers) in enumerate(exports):
        for a in answers:
            if a.content not in (None, "null", "{}", "[]"):
                ids[str(a.content)][file].add(str(a.item))
                contents[str(a.item)].add(str(a.content))
    renumbered = any(not set.intersection(*by_file.values()) for by_file in ids.values())
    if len(exports) > 1 and (renumbered or any(len(shown) > 1 for shown in contents.values())):
        frame = exports[0][0].frame
        data = frame["data"].iloc[0] if "data" in frame else None
        raise InputError(
            "The files number their tasks differently, as separate projects do. Join them on a "
            f"field with {option('item')}: one of "
            f"{listed(list(data if isinstance(data, dict) else frame.columns), 40)}."
        )


def without_copies(exports: Sequence[tuple[Table, list[Answer]]]) -> list[list[Answer]]:
    """Each file's answers, with every copy but one marked as left out.

    One that a later download shows as rejected is rejected, whichever file comes first.
    """

    def key(a: Answer) -> tuple[str, ...]:
        return str(a.key), str(a.item), str(a.worker), str(a.question)

    reasons = {key(a): a.left_out for _, answers in exports for a in answers if a.left_out}

    def marked(a: Answer) -> Answer:
        if a.key is None:
            return a
        reason, reasons[key(a)] = reasons.get(key(a)), "exported twice"
        return a._replace(left_out=reason) if reason else a

    return [[marked(a) for a in answers] for _, answers in exports]


def export_votes(table: Table, answers: list[Answer], question: str | None) -> RawVotes:
    """The votes on one question."""
    left_out: Counter[str] = Counter()
    kept = []
    for a in answers:
        is_asked = a.question in (question, None)
        reason = a.left_out if is_asked else "answers to other questions"
        if reason and (is_asked or a.label is not None):
            left_out[reason] += 1
        if reason or a.question is None:
            a = Answer(a.row, a.item, gold=a.gold if is_asked else None)
        kept.append(a)
    frame = pd.DataFrame(kept, columns=Answer._fields, dtype=object)
    cells = pd.DataFrame(
        {role: written(frame[role]) for role in ("item", "worker", "label", "gold")}
    )
    votes = long_votes(cells.set_axis(list(frame["row"])), "item", "worker", "label", "gold")
    asked = frame["question"].notna().to_numpy()  # the rest were there only to name their items
    return RawVotes(
        item=votes.item.only(asked),
        worker=votes.worker.only(asked),
        label=votes.label.only(asked),
        rows=votes.rows[asked],
        source=f"the answers to {question!r}" if question else "the export",
        account=Account(len(table.frame), left_out=dict(left_out)),
        gold=votes.gold,
    )
