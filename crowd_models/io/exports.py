"""From the answers in platforms' exports to the votes on one question."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import QuestionError, bare, named
from crowd_models.data.ids import as_text
from crowd_models.data.long import Located, votes_in
from crowd_models.data.names import COMMENT, CONTENT, says
from crowd_models.data.pairs import no_sides, usual_prompt_column, usual_sides
from crowd_models.data.votes import RawVotes
from crowd_models.io.cells import written
from crowd_models.io.columns import (
    Part,
    about_items,
    cells_of,
    chosen_fields,
    fields_of,
    short,
    together,
)
from crowd_models.io.options import EVERY, EVERY_QUESTION, FILE_NAME, Options
from crowd_models.io.pooling import check_ids
from crowd_models.io.tables import Table

type Json = Any
"""Whatever a field of an export holds. `export_of` catches the errors of a wrong guess."""

_CORRECTED = "copies that differ from the one updated last, or else from that of the last file"
_SAME_WORDING = 0.9
_MOSTLY_DISTINCT = 0.9
_MANY_REPEATS = 0.2
_FEWEST_COMMENTS = 10


class Answer(NamedTuple):
    """One worker's answer to one question about one item; or, with no question, just the item."""

    row: int
    item: Json
    worker: Json = None
    question: str | None = None
    label: Hashable = None
    """As `value_of` gives it."""
    gold: Hashable = None
    """The item's known answer, if the export has a field for it."""
    is_marked: bool = False
    """Whether this answer itself is marked as the truth."""
    left_out: str | None = None
    """Why this is no vote."""
    key: Json = None
    """With the ids and the question, this tells answers apart, so that a copy counts once."""
    updated: str = ""
    """When it was last changed, in a form that sorts."""
    shown: dict[str, Json] | None = None
    """What the item shows, by the name of the field, so that ids can be checked against it."""
    wording: str | None = None
    """The question as the worker saw it."""
    secondary: bool = False
    """Whether this question is read only if it is asked for, or if there is no other."""
    note: str | None = None
    """What the account should say if this question is read."""
    time: Json = None
    """When it was submitted, if that is not in a column."""


class Platform(NamedTuple):
    """The reader of one platform's exports."""

    name: str
    recognises: Callable[[Table], bool]
    answers: Callable[[Table, Options], Iterator[Answer]]
    """Yields everything that might be a vote, with the reason when it is not."""
    allows: Callable[[Table], bool] | None = None
    """For a platform that reads more tables when it is named than it recognises."""
    reshaped: Callable[[Table, Options], Table] | None = None
    """Comes first, and can split or join rows and columns."""
    time: str | None = None
    """The column that says when an answer was submitted."""
    mark: str | None = None
    """The field that marks an answer as the truth. As ``gold``, it trusts every such mark."""
    has_local_ids: bool = False
    """Whether each project numbers its own items."""
    renames_workers: bool = False
    """Whether two downloads can give one answer different workers."""


class Export(NamedTuple):
    platform: Platform
    table: Table
    label: Hashable
    """The question that the user asked for, by name."""
    answers: list[Answer]


class Record(dict[Hashable, Json]):
    """A row's filled cells, found whatever the case of their column's name."""

    def __init__(self, cells: dict[Hashable, Json], columns: dict[str, Hashable]) -> None:
        super().__init__(cells)
        self.columns = columns

    def __missing__(self, name: str) -> Json:
        return self.get(self.columns.get(name.casefold()))

    def word(self, name: str) -> str:
        """A status or a flag, in lower case."""
        return "" if self[name] is None else str(self[name]).strip().casefold()

    def flag(self, name: str) -> bool:
        return self.word(name) in ("true", "t", "1", "yes")


def records(table: Table) -> list[tuple[int, Record]]:
    names = table.frame.columns.tolist()
    columns = {str(name).casefold(): name for name in names}
    cells = table.frame.to_numpy(object).tolist()
    filled = table.frame.notna().to_numpy().tolist()
    return [
        (row, Record(dict(compress(zip(names, values, strict=True), kept)), columns))
        for row, values, kept in zip(table.frame.index, cells, filled, strict=True)
    ]


def has(table: Table, *names: str) -> bool:
    columns = {str(name).casefold() for name in table.frame.columns}
    return columns.issuperset(name.casefold() for name in names)


def prefixed(table: Table, prefix: str) -> list[str]:
    return [c for c in map(str, table.frame.columns) if c.casefold().startswith(prefix.casefold())]


def nested(cell: Json, row: int) -> Json:
    """A list or an object, which a CSV file holds as JSON."""
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except ValueError as error:
        raise InputError(f"Row {row} holds a cell that is not valid JSON: {error}.") from None


class Columns(NamedTuple):
    """Of a flat export, whose names do not say whether a column was shown or answered."""

    questions: list[str]
    unanimous: list[str]
    """Those that are taken for inputs, but could be answers on which everyone agrees."""
    content: str | None
    """The input that best tells the items apart."""

    @property
    def note(self) -> str | None:
        if not self.unanimous:
            return None
        return (
            f"Took {listed(self.unanimous)} for an input, since it is the same in all of an item's "
            f"rows. If it is the question, choose it with {option('label')}."
        )

    def shown(self, record: Record) -> dict[str, Json] | None:
        return (
            {self.content: record[self.content]}
            if self.content and self.content in record
            else None
        )


def flat_columns(
    table: Table, item: str, worker: str, columns: list[str], question: Hashable
) -> Columns:
    """An input is the same in all of an item's rows, so a column that varies there is an answer.

    If only comments vary, the question may be one on which everyone agrees.
    """
    texts = {c: table.frame[c].astype("str").str.normalize("NFKC").str.strip() for c in columns}
    cells = pd.DataFrame(texts, table.frame.index)
    ids = table.frame.rename(columns=str.casefold).reindex(columns=[item, worker]).astype("str")
    items = ids[item]
    varied = [c for c in columns if cells[c].groupby(items).nunique().max() > 1]
    n_values = cells.nunique()
    n_items = items.nunique()
    asked = [c for c in columns if question is not None and bare(c) == bare(question)]
    inputs = [c for c in columns if c not in (*varied, *asked) and not says(c, COMMENT)]
    usual = [c for c in inputs if CONTENT.fullmatch(bare(c))]
    distinct = [c for c in inputs if n_values[c] > _MOSTLY_DISTINCT * n_items]
    content = max(usual or distinct, key=lambda c: cells[c].str.len().mean(), default=None)
    if question is not None:
        # What tells apart many workers' repeats under one id is shown to them, not answered.
        are_repeated = ids.dropna().duplicated().mean() > _MANY_REPEATS
        for name in (c for c in varied if c not in asked and not says(c, COMMENT)):
            is_content = are_repeated or (CONTENT.fullmatch(bare(name)) and ids.duplicated().any())
            if is_content and not ids.assign(shown=cells[name]).duplicated().any():
                content = name
        return Columns(asked or columns, [], content)

    def is_comment(name: str) -> bool:
        is_prose = n_values[name] > max(_FEWEST_COMMENTS, cells[name].count() / 2)
        is_number = pd.to_numeric(cells[name].dropna(), errors="coerce").notna().all()
        is_structure = cells[name].dropna().str.startswith(("[", "{")).all()
        return says(name, COMMENT) or (is_prose and not is_number and not is_structure)

    unanimous = [c for c in inputs if c != content and 1 < n_values[c] <= max(3, n_items / 2)]
    if not varied:
        return Columns(columns, [], content)
    if all(map(is_comment, varied)):
        return Columns([c for c in columns if c in (*varied, *unanimous)], [], content)
    return Columns(varied, unanimous, content)


def export_of(table: Table, platform: Platform, options: Options) -> Export:
    """Every answer in a file, with the ids and the gold from the fields that the user chose."""
    if options.workers is not None or options.count is not None:
        raise InputError(f"{option('workers')} and {option('count')} are for plain tables.")
    if not (platform.allows or platform.recognises)(table):
        columns = listed(table.frame.columns, 40)
        raise InputError(f"This is not an export of {platform.name}: the columns are {columns}.")
    label = _asked(table, options.label)
    options = replace(options, label=None if label == EVERY else label)
    answers: list[Answer] = []
    try:
        if platform.reshaped:
            table = platform.reshaped(table, options)
        for answer in platform.answers(table, options):
            answers.append(
                answer._replace(key=None if answer.key is None else (answer.key, answer.item))
            )
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # JSON can hold anything anywhere. The cause stays attached, in case the fault is ours.
        where = f"In or just after row {answers[-1].row}" if answers else "In the first row"
        raise InputError(
            f"{where}, a field is missing or not as {platform.name} writes it."
        ) from error
    chosen = {
        "item": None if options.form.is_pair else options.item,
        "worker": None if options.worker == FILE_NAME else options.worker,
        "gold": None if options.gold == platform.mark else options.gold,
    }
    for role, name in chosen.items():
        if name is not None:
            cells = together(chosen_fields(table, name, role)).to_dict()
            answers = [a._replace(**{role: cells[a.row]}) for a in answers]
    if chosen["gold"] is not None:
        answers = [a._replace(is_marked=False) for a in answers]
    owner = table.owner or table.path.stem
    answers = [
        a._replace(worker=owner) if a.question and FILE_NAME in (a.worker, options.worker) else a
        for a in answers
    ]
    return Export(platform, table, label, answers)


def _asked(table: Table, label: str | int | None) -> str | int | None:
    columns = list(table.frame.columns)
    is_position = str(label).isdecimal() and (found := named(columns, label))
    return columns[found[0]] if is_position else label


def on_one_question(
    exports: list[Export], options: Options
) -> tuple[list[Export], str | None, list[str]]:
    """The checked exports; the question that the user asked for, or the only one; and notes."""
    exports = _by_wording(exports)
    question = _choose_question(exports)
    notes = list(_check_wording(exports, question))
    if options.item is None and not options.form.is_pair:
        notes += _check_items(exports, question)
    return _with_marked_gold(_without_copies(exports), question), question, notes


def read_exports(exports: list[Export], options: Options) -> list[Part]:
    """Each export's votes on one question."""
    exports, question, notes = on_one_question(exports, options)
    parts = []
    for export in exports:
        votes, items = _votes(export, question, options)
        if question:
            votes = votes.noting(
                f"Read the answers to {question!r} in an export of {export.platform.name}."
            )
        said = {a.note: None for a in export.answers if a.note and a.question == question}
        about = about_items(export.table, items, options)
        parts.append(Part(export.table.only([]), votes.noting(*said, *notes), about=about))
    return parts


def _times(
    export: Export, answers: list[Answer], rows: pd.Index, options: Options
) -> pd.Series | None:
    """When each of these answers was submitted, unless the user chose another column."""
    usual = export.platform.time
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
    is_edit = all(SequenceMatcher(None, first, other).ratio() > _SAME_WORDING for other in rest)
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
        path = export.table.path
        project = str(path.parent if path.parent.suffix == ".zip" else path)
        rows = {a.row: a for a in export.answers if a.shown and a.question in (question, None)}
        for answer in rows.values():
            fields |= dict.fromkeys(answer.shown or ())
            content = json.dumps(answer.shown, sort_keys=True, default=str)
            shown.append((project, str(answer.item), content))
    table = pd.DataFrame(shown, columns=["file", "item", "content"]).drop_duplicates()
    is_local = any(export.platform.has_local_ids for export in exports)
    if is_local and len(twice := table["item"][table.duplicated(["file", "item"])].unique()):
        raise InputError(
            f"Different tasks have the same id, such as {listed(twice[:3])}, as when their data "
            f"has a field called id. Name them by what they show, with {option('item')}: "
            f"{listed(list(fields), 40)}."
        )
    return check_ids(table, list(fields), is_local)


def _without_copies(exports: list[Export]) -> list[Export]:
    """Of the copies of an answer, only the one that was changed last counts.

    Where that does not tell, one that is rejected comes first, and then that of the last file.
    """
    copies = defaultdict(list)
    answers = [list(export.answers) for export in exports]
    for n, export in enumerate(exports):
        for position, a in enumerate(export.answers):
            if a.key is not None:
                worker = None if export.platform.renames_workers else a.worker
                key = str((a.key, str(a.item), str(worker), a.question))
                copies[key].append((a.updated, bool(a.left_out), n, position))
    for *earlier, (_, _, n, position) in map(sorted, copies.values()):
        kept = answers[n][position]
        for _, _, file, at in earlier:
            copy = answers[file][at]
            reason = "exported twice" if str(copy.label) == str(kept.label) else _CORRECTED
            answers[file][at] = copy._replace(left_out=reason)
    return [export._replace(answers=own) for export, own in zip(exports, answers, strict=True)]


def _with_marked_gold(exports: list[Export], question: str | None) -> list[Export]:
    """An answer that is marked as the truth is gold, unless another such answer disagrees."""
    marked = defaultdict(set)
    for export in exports:
        for a in export.answers:
            if a.is_marked and _is_vote(a, question):
                marked[str(a.item)].add(str(a.label))

    def with_gold(a: Answer, mark: str | None) -> Answer:
        if not (a.is_marked and _is_vote(a, question)):
            return a
        if len(marked[str(a.item)]) > 1:
            return a._replace(note=f"Answers that are marked {mark} and disagree are only votes.")
        return a._replace(gold=a.label, note=f"Took the answers that are marked {mark} as gold.")

    return [e._replace(answers=[with_gold(a, e.platform.mark) for a in e.answers]) for e in exports]


def _is_vote(a: Answer, question: str | None) -> bool:
    return a.question is not None and a.question == question and not a.left_out


def _votes(export: Export, question: str | None, options: Options) -> tuple[RawVotes, pd.Series]:
    """The votes, and the item in the row of every answer."""
    table = export.table
    left_out: Counter[str] = Counter()
    entries = []
    for a in export.answers:
        is_asked = a.question in (question, None)
        reason = a.left_out if is_asked else "answers to other questions"
        if reason and (is_asked or a.label is not None):
            left_out[reason] += 1
        if _is_vote(a, question):
            entries.append((a.item, a.worker, a.label, a.gold))
        else:  # this only names its item
            entries.append((a.item, None, None, a.gold if is_asked else None))
    rows = pd.Index([a.row for a in export.answers], dtype=np.int64)
    frame = pd.DataFrame(entries, rows, ["item", "worker", "label", "gold"], dtype=object)
    cells = dict(frame.items()) | {role: written(frame[role]) for role in ("item", "worker")}
    found = Located(cells, [])
    if options.form.is_pair:
        found = _with_sides(found, table, options)
    votes = votes_in(found, options.cell, len(set(table.row_numbers(table.frame.index))))
    labels = as_text(votes.label.values)
    if len(structures := labels[labels.str.match(r'\[?\{\s*"')]):
        raise InputError(
            f"The answers to {question!r} are structures, such as {listed(structures[:1])}, and "
            "not classes. For spans or boxes, say so with answers= (--answers)."
        )
    asked = np.array([_is_vote(a, question) for a in export.answers], bool)
    votes = replace(
        votes,
        item=votes.item.only(asked),
        worker=votes.worker.only(asked),
        label=votes.label.only(asked),
        right=votes.right and votes.right.only(asked),
        prompt=votes.prompt and votes.prompt.only(asked),
        rows=rows[asked],
        source=f"the answers to {question!r}" if question else "the export",
        account=votes.account + Account(left_out=dict(left_out)),
        time=_times(export, list(compress(export.answers, asked)), rows[asked], options),
    )
    return votes, found.cells["item"]


def _with_sides(found: Located, table: Table, options: Options) -> Located:
    """A comparison's two items and its prompt are fields of the task."""
    names = list(fields_of(table))
    own = [short(name) if not name.startswith(("Answer.", "OUTPUT:")) else "" for name in names]
    wanted = options.item or [names[position] for position in usual_sides(own)]
    sides = chosen_fields(table, wanted, "item") if wanted else []
    if len(sides) != 2:
        raise no_sides(names)
    fields = {"item": sides[0], "right": sides[1]}
    usual = usual_prompt_column(own)
    if options.prompt is not None:
        fields["prompt"] = together(chosen_fields(table, options.prompt, "prompt"))
    elif usual is not None:
        fields["prompt"] = fields_of(table)[names[usual]]
    rows = found.cells["item"].index
    cells = found.cells | {role: written(cells.loc[rows]) for role, cells in fields.items()}
    note = f"The left item is {sides[0].name!r}, and the right one {sides[1].name!r}."
    return Located(cells, [], tuple(str(side.name) for side in sides), (note,))
