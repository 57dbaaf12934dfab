"""Reading one or more files into one set of votes."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast, overload

import pandas as pd

from crowd_models._util.arguments import File, Settings, Truth
from crowd_models._util.errors import InputError, listed, option, refuse
from crowd_models.core.kind import DEFAULT_KIND, Kind, ReadsFiles, kind_named, kind_names
from crowd_models.data.answers import Account, Answers
from crowd_models.data.frames import bare, named
from crowd_models.data.labels import MAX_CLASSES
from crowd_models.data.values import Missing
from crowd_models.io.columns import one_each, without_absent
from crowd_models.io.files import find_files
from crowd_models.io.item_files import read_known
from crowd_models.io.options import Options
from crowd_models.io.rows import LAYOUTS, PLATFORMS, Rows, noting, parts_of, tables_of
from crowd_models.io.tables import Table

if TYPE_CHECKING:
    from crowd_models.kinds.boxes.data import Boxes
    from crowd_models.kinds.classes.data import Annotations
    from crowd_models.kinds.comparisons.data import Comparisons
    from crowd_models.kinds.ratings.data import Ratings
    from crowd_models.kinds.spans.data import Spans
    from crowd_models.kinds.tags.data import Tags
    from crowd_models.kinds.texts.data import Texts

FORMATS = (*LAYOUTS, *PLATFORMS)
_DECLARED = ("classes", "scale", "tags", "winners")
_FOR_SOME_KINDS = (*_DECLARED, "tag", "separator", "prompt", "style")

type Files = File | Iterable[File]


@overload
def read(
    path_or_paths: Files, *, answers: Literal["classes"] = ..., **options: object
) -> Annotations: ...
@overload
def read(path_or_paths: Files, *, answers: Literal["ratings"], **options: object) -> Ratings: ...
@overload
def read(
    path_or_paths: Files, *, answers: Literal["comparisons"], **options: object
) -> Comparisons: ...
@overload
def read(path_or_paths: Files, *, answers: Literal["tags"], **options: object) -> Tags: ...
@overload
def read(path_or_paths: Files, *, answers: Literal["spans"], **options: object) -> Spans: ...
@overload
def read(path_or_paths: Files, *, answers: Literal["boxes"], **options: object) -> Boxes: ...
@overload
def read(path_or_paths: Files, *, answers: Literal["texts"], **options: object) -> Texts: ...
def read(  # type: ignore[misc]  # the overloads only tell the result's type
    path_or_paths: Files,
    *,
    format: str | None = None,
    answers: str = "classes",
    item: str | int | Sequence[str | int] | None = None,
    worker: str | int | None = None,
    label: str | int | None = None,
    time: str | int | None = None,
    prompt: str | int | None = None,
    where: Mapping[str, object] | None = None,
    header: bool = True,
    gold: Truth | File | int | None = None,
    gold_chosen: str | None = None,
    classes: Iterable[Hashable] | None = None,
    repeats: str | None = None,
    workers: Sequence[str | int] | None = None,
    count: str | int | None = None,
    tag: str | None = None,
    scale: Iterable[Hashable] | None = None,
    tags: Iterable[Hashable] | None = None,
    separator: str | None = None,
    winners: Sequence[Hashable] | None = None,
    style: str | None = None,
    missing: Missing | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
) -> Answers:
    """Read votes from CSV, TSV, Parquet, JSON, JSON Lines, Excel or packed files.

    The result's ``account`` says what was read and what was left out. A file that is faulty or
    ambiguous raises an `InputError` that lists its problems.

    Parameters
    ----------
    path_or_paths
        A file, a folder or a pattern such as ``"*.csv"``; or several, whose votes are put together.
    format
        "long" (a row per vote), "wide" (a row per item), "by_worker" (a row per worker), "mturk",
        "label_studio", "toloka", "appen", "prodigy", "argilla", "zooniverse", "doccano",
        "promptfoo" or "inspect". Recognised when left out.
        Spans can also be in "brat" or "conll", and boxes in "coco".
    answers
        What an answer is: one of some "classes", "ratings" on a scale, "comparisons" of two items,
        any number of "tags", "spans" or "boxes", or free "texts".
    item
        A column, by name or by position from 0, or a field of an exported task's data. Several name
        an item together. For comparisons, the left and the right one. With a row per worker, the
        columns that are items, or a pattern such as ``"Q*"``.
    worker
        A column. ``"filename"`` names workers after their files.
    label
        The column of answers, or the question in an export.
    time
        A column of dates, times or batches, as in `Annotations.from_long`. By default, an export's
        time of submission is used.
    prompt, winners
        For comparisons, as in `Comparisons.from_long`.
    where
        Read only the rows with these values in these columns: ``{"criterion": "fluency"}``. A list
        allows several values. With ``!`` after the name, as in ``{"worker!": 13}``, read all
        other rows.
    header
        False if the first row holds votes, not names.
    gold
        Known answers: a column, a file of item and answer, or a mapping.
    gold_chosen
        How the gold items were chosen: "random", "doubtful" or "by_class", as in
        `Annotations.from_long`. A file of gold can have a column ``chosen`` instead.
    classes
        Every class, in order.
    repeats
        When a worker votes again on an item: "keep" all, the "first", the "last", or "error". By
        default all are kept, unless a column shows that they are about different things.
    workers
        The columns of votes in a wide table.
    count
        A column that says how many identical rows a row stands for.
    tag
        Where an answer holds several tags, read each as True or False for this one.
    scale
        For ratings, as in `Ratings.from_long`.
    tags, separator
        For tags, as in `Tags.from_long`.
    style
        For texts, as in `Texts.from_long`.
    missing
        The labels that mean no vote, besides an empty cell. They match by value, so -1 is also
        -1.0. By default they are NA, NaN, NULL and spreadsheets' errors, such as #N/A.
    sheet
        The sheet of a workbook.
    encoding
        The encoding of text files.

    Returns
    -------
    Annotations, Ratings, Comparisons, Tags, Spans, Boxes or Texts

    Examples
    --------
    >>> votes.to_frame().to_csv("votes.csv", index=False)
    >>> print(cm.read("votes.csv").account)
    Read 500 rows and kept 500 votes.
    """
    return cast("Annotations", read_with_columns(**locals())[0])


def read_with_columns(
    path_or_paths: Files,
    *,
    gold: Truth | File | int | None = None,
    apart: Iterable[File] = (),
    **given: object,
) -> tuple[Answers, dict[str, pd.Series]]:
    """`read`, and each item's value in the columns that ``about`` names.

    The files ``apart`` are not taken from a folder or a pattern.
    """
    files = find_files(path_or_paths, gold, *apart)
    kind = _kind_asked_for(str(given.pop("answers", None) or DEFAULT_KIND))
    options = _options(kind, given)
    if isinstance(kind, ReadsFiles):
        return kind.read(files, gold, options)
    names = options.declared if isinstance(options.declared, list) else []
    problems: list[str] = []
    tables, account = tables_of(files.paths, options, problems)
    options = without_absent(options, tables)
    if isinstance(gold, str | int) and _is_column(gold, tables):
        options = replace(options, gold=gold)
        gold = None
    first, *more = files.paths
    source = f"{first} and {len(more)} more" if more else str(first)
    parts = parts_of(tables, options, source, problems, are_named=not files.notes)
    del tables
    known = None if isinstance(gold, str | int | PathLike) else gold
    if isinstance(gold, str | PathLike):
        voted = chain(names, *(part.votes.label.values[:MAX_CLASSES] for part in parts))
        with noting(None, problems):
            known = read_known(gold, options, voted)
    refuse(problems)
    found = {role: [part.about[role] for part in parts] for role in options.about}
    with noting(source, problems):
        data = kind.parse(Rows(parts, known, Account(notes=files.notes) + account), options)
        about = {role: one_each(role, each, data.items) for role, each in found.items()}
    refuse(problems)
    return data, about


def _options(kind: Kind, given: Settings) -> Options:
    """The arguments of `read`, checked. None stands for the default."""
    given = {name: value for name, value in given.items() if value is not None}
    _check_arguments(kind, given)
    if not isinstance(where := given.get("where", {}), Mapping):
        raise InputError(
            f"where must map columns to values, as in {{'model': 'a'}}, not {where!r}."
        )
    declared = next((given.pop(n) for n in _DECLARED if n in given), None)
    if isinstance(declared, Iterable) and not isinstance(declared, str):
        declared = list(declared)
    given["format"] = _format(given.get("format"), (*FORMATS, *kind.form.formats))
    return Options(**given, form=kind.form, declared=declared)


def _kind_asked_for(answers: str) -> Kind:
    if answers not in kind_names():
        choices = listed(kind_names())
        raise InputError(f"{option('answers')} must be one of {choices}, not {answers!r}.")
    return kind_named(answers)


def _check_arguments(kind: Kind, given: Collection[str]) -> None:
    problems = []
    for name in _FOR_SOME_KINDS:
        if name in given and name not in kind.form.arguments:
            takers = [each for each in kind_names() if name in kind_named(each).form.arguments]
            problems.append(
                f"{option(name)} is for {' and '.join(takers)}, and {option('answers')} is "
                f"{kind.name}."
            )
    refuse(problems)


def _format(name: str | None, formats: Sequence[str]) -> str | None:
    known = {bare(format): format for format in formats} | {"crowdflower": "appen"}
    if name is not None and bare(name) not in known:
        raise InputError(f"{option('format')} must be one of {listed(formats, 20)}, not {name!r}.")
    return name and known[bare(name)]


def _is_column(gold: str | int, tables: list[Table]) -> bool:
    """Whatever is neither a file nor named like one is looked for among the columns."""
    if isinstance(gold, int) or any(named(list(t.frame.columns), gold) for t in tables):
        return True
    is_field = gold.startswith(("Input.", "data."))  # of an export
    return not Path(gold).exists() and (is_field or not Path(gold).suffix)
