"""Reading one or more files into one set of votes."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.types import File, Truth
from crowd_models._util.wording import listed, option, refuse
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations, build_annotations
from crowd_models.data.classes import MAX_CLASSES, typed
from crowd_models.data.frames import bare, named
from crowd_models.data.ids import Column, as_text
from crowd_models.data.votes import RawVotes, orphans
from crowd_models.io.cells import numbered, tidy
from crowd_models.io.exports import (
    choose_question,
    export_answers,
    export_votes,
    refuse_unjoined,
    without_copies,
)
from crowd_models.io.files import load
from crowd_models.io.layouts import layout_of, read_long
from crowd_models.io.options import Options, usual_missing
from crowd_models.io.paths import find_files
from crowd_models.io.platforms import PLATFORMS
from crowd_models.io.questions import QuestionError, only_rows
from crowd_models.io.table import Table
from crowd_models.io.truth import read_truth
from crowd_models.io.wide import read_wide

FORMATS = ("long", "wide", *PLATFORMS)


def read(
    path_or_paths: File | Iterable[File],
    *,
    format: str | None = None,
    item: str | int | None = None,
    worker: str | int | None = None,
    label: str | int | None = None,
    header: bool = True,
    gold: Truth | File | int | None = None,
    classes: Iterable[Hashable] | None = None,
    repeats: str | None = None,
    workers: Sequence[str | int] | None = None,
    count: str | int | None = None,
    tag: str | None = None,
    missing: Collection[str] | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    where: Mapping[str, Any] | None = None,
) -> Annotations:
    """Read votes from CSV, TSV, Parquet, JSON, JSON Lines, Excel or zip files.

    The result's ``account`` says what was read and what was left out. A file that is faulty or
    ambiguous raises an `InputError` that lists its problems.

    Parameters
    ----------
    path_or_paths
        One file, or several whose votes are put together.
    format
        "long", "wide", "mturk", "label_studio", "toloka", "appen", "prodigy", "argilla",
        "zooniverse" or "doccano". Recognised when left out.
    item, worker, label
        Columns, by name or by position from 0. In an export, ``label`` is the question, and
        ``item`` can be a field of the task's data. ``worker="filename"`` names workers after files.
    header
        False if the first row holds votes, not names.
    gold
        Known classes: a column, a file of item and class, or a mapping.
    classes, repeats
        As in `Annotations.from_long`.
    workers
        The columns of votes in a wide table.
    count
        A column that says how many identical rows a row stands for.
    tag
        Where an answer holds several tags, read each as True or False for this one.
    missing
        The labels that mean no vote, besides an empty cell. By default NA, NaN, NULL and
        spreadsheets' errors, such as #N/A.
    sheet
        The sheet of a workbook.
    encoding
        The encoding of text files.
    where
        Read only the rows with these values in these columns: ``{"criterion": "fluency"}``.

    Returns
    -------
    Annotations

    Examples
    --------
    >>> votes.to_frame().to_csv("votes.csv", index=False)
    >>> print(cm.read("votes.csv").account)
    Read 500 rows and kept 500 votes.
    """
    paths, notes = find_files(path_or_paths, gold)
    format = _format(format)
    classes = classes if classes is None or isinstance(classes, str) else list(classes)
    if missing is None:
        missing = usual_missing(classes or [])
    options = Options(
        item=item,
        worker=worker,
        label=label,
        workers=[workers] if isinstance(workers, str) else workers,
        count=count,
        tag=tag,
        missing=[missing] if isinstance(missing, str) else missing,
        header=header,
        sheet=sheet,
        encoding=encoding,
    )
    problems: list[str] = []
    tables = []
    for path in paths:
        with _noting(path, problems):
            tables += [only_rows(table, where or {}) for table in load(path, options)]
    if isinstance(gold, str | int) and _is_column(gold, tables):
        options, gold = replace(options, gold=gold), None
    source = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    parts = _votes(tables, format, options, source, problems)
    del tables
    if isinstance(gold, str | PathLike):
        voted = chain(classes or [], *(votes.label.values[:MAX_CLASSES] for votes in parts))
        with _noting(None, problems):
            gold = read_truth(gold, options, voted)
    refuse(problems)
    with _noting(source, problems):
        votes = _joined(parts)
        votes = replace(votes, account=Account(notes=notes) + votes.account)
        if tag is not None and "True" not in votes.label.values:
            absent = f"No answer in {votes.source} holds the tag {tag!r}."
            if classes is None:  # with them, as in a later batch, every vote can be a no
                raise InputError(absent)
            votes = replace(votes, account=votes.account + Account(notes=(absent,)))
        data = build_annotations(votes, gold, classes, repeats or "keep")
    refuse(problems)
    return data if classes is not None else replace(data, classes=typed(data.classes))


def _format(name: str | None) -> str | None:
    known = {bare(format): format for format in FORMATS} | {"crowdflower": "appen"}
    if name is not None and bare(name) not in known:
        raise InputError(f"{option('format')} must be one of {listed(FORMATS, 20)}, not {name!r}.")
    return name and known[bare(name)]


def _is_column(gold: str | int, tables: list[Table]) -> bool:
    """Whatever is neither a file nor named like one is looked for among the columns."""
    if isinstance(gold, int) or any(named(list(t.frame.columns), gold) for t in tables):
        return True
    return not Path(gold).exists() and not Path(gold).suffix


@contextmanager
def _noting(where: object, problems: list[str]) -> Iterator[None]:
    """Add a failure to the problems, under its file's name, and go on."""
    try:
        yield
    except QuestionError as error:
        raise QuestionError("\n".join([*problems, f"{where}: {error}"]), error.choices) from None
    except (InputError, UnicodeError) as error:
        problems.append(f"{where}: {error}" if where else str(error))
    except RecursionError:
        problems.append(f"{where}: The JSON is nested too deeply: keep it under 500 levels.")


def _votes(
    tables: list[Table], format: str | None, options: Options, where: str, problems: list[str]
) -> list[RawVotes]:
    """The checked votes of each table, in the tables' order."""
    several = len(tables) > 1
    same_name = several and len({table.path.stem for table in tables}) == 1
    parts, exports, formats = {}, {}, {}
    for n, table in enumerate(tables):
        problems += [f"{table.path}: {problem}" for problem in table.problems]
        owner = table.path.parent.name if same_name else table.path.stem
        with _noting(table.path, problems):
            formats[n] = format or _recognise(table, options)
            if formats[n] == "long":
                parts[n] = read_long(table, options, owner, several)
            elif formats[n] == "wide":
                parts[n] = read_wide(table, options, format is None, several)
            else:
                exports[n] = table, export_answers(table, formats[n], options, owner)
    if exports:
        with _noting(where, problems):
            question = choose_question(list(exports.values()), options)
            if options.item is None:
                refuse_unjoined(list(exports.values()))
            for n, answers in zip(exports, without_copies(list(exports.values())), strict=True):
                votes = export_votes(tables[n], answers, question)
                note = f"Read the answers to {question!r} in an export of {formats[n]}."
                account = votes.account + Account(notes=(note,) if question else ())
                parts[n] = replace(votes, account=account)
    for n, votes in parts.items():
        with _noting(tables[n].path, problems):
            parts[n] = tidy(replace(votes, account=tables[n].account + votes.account), options)
            refuse(orphans(parts[n]))
    return [parts[n] for n in sorted(parts)]


def _recognise(table: Table, options: Options) -> str:
    platforms = (name for name, reader in PLATFORMS.items() if reader.recognises(table))
    return next(platforms, None) or layout_of(table, options)


def _joined(parts: list[RawVotes]) -> RawVotes:
    item, worker, label = (
        _stacked([getattr(votes, role) for votes in parts]) for role in ("item", "worker", "label")
    )
    return RawVotes(
        item._replace(values=numbered(item.values)).sorted(),
        worker._replace(values=numbered(worker.values)).sorted(),
        label,
        pd.RangeIndex(len(label.codes)),
        parts[0].source,
        sum((votes.account for votes in parts), Account()),
        [known for votes in parts for known in votes.gold],
    )


def _stacked(columns: list[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    values = [column.values for column in columns]
    if len({v.dtype for v in values}) > 1:
        values = [as_text(v) for v in values]
    starts = np.cumsum([0, *map(len, values)], dtype=np.int32)
    codes = [np.where(c.codes < 0, -1, c.codes + n) for c, n in zip(columns, starts, strict=False)]
    stack = Column(np.concatenate(codes), values[0].append(values[1:]))
    return stack.renamed(stack.values)
