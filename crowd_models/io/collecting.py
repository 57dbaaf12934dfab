"""From files to the votes in each, with every problem noted on the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from crowd_models._util.errors import InputError, listed, option, refuse
from crowd_models.data.answers import Account
from crowd_models.data.votes import orphans
from crowd_models.io.by_worker import read_by_worker
from crowd_models.io.cells import tidy
from crowd_models.io.exports import Export, export_of, read_exports
from crowd_models.io.files import load
from crowd_models.io.layouts import layout_of
from crowd_models.io.long import read_long
from crowd_models.io.options import Options, QuestionError
from crowd_models.io.parts import Part
from crowd_models.io.platforms import PLATFORMS
from crowd_models.io.questions import only_rows
from crowd_models.io.table import Table
from crowd_models.io.wide import read_wide

_LAYOUTS = {"long": read_long, "wide": read_wide, "by_worker": read_by_worker}


@contextmanager
def noting(where: object, problems: list[str]) -> Iterator[None]:
    """Add a failure to the problems, under its file's name, and go on."""
    try:
        yield
    except QuestionError as error:
        raise QuestionError("\n".join([*problems, f"{where}: {error}"]), error.choices) from None
    except (InputError, UnicodeError) as error:
        problems.append(f"{where}: {error}" if where else str(error))
    except RecursionError:
        problems.append(f"{where}: The JSON is nested too deeply: keep it under 500 levels.")


def tables_of(
    paths: list[Path], options: Options, problems: list[str]
) -> tuple[list[Table], Account]:
    """The tables that have rows to read, and an account of the others."""
    tables = []
    for path in paths:
        with noting(path, problems):
            tables += load(path, options)
    filled = [table for table in tables if len(table.frame) or table.problems]
    if not filled:
        for table in tables:
            has_header = not table.frame.columns.empty
            fault = "There are no votes below the header." if has_header else "The file is empty."
            problems.append(f"{table.path}: {fault}")
        return [], Account()
    empty = [table.path.name for table in tables if not len(table.frame)]
    account = Account(notes=(f"There are no rows in {listed(empty)}.",) if empty else ())
    if len(tables) > 1:
        same_name = len({table.path.stem for table in tables}) == 1
        filled = [
            replace(t, owner=t.path.parent.name if same_name else t.path.stem) for t in filled
        ]
    with noting(paths[0], problems):
        filled = only_rows(filled, options.where)
    account = sum((t.account for t in filled if not len(t.frame)), account)
    return [table for table in filled if len(table.frame) or table.problems], account


def parts_of(
    tables: list[Table], options: Options, source: str, problems: list[str], named: bool
) -> list[Part]:
    """The checked votes of each table, in order. ``named`` if the user named every file."""
    parts: dict[int, Part] = {}
    exports: dict[int, Export] = {}
    for n, table in enumerate(tables):
        problems += [f"{table.path}: {problem}" for problem in table.problems]
        with noting(table.path, problems):
            format = options.format or _recognise(table, options)
            if format in PLATFORMS:
                exports[n] = export_of(table, format, options)
            elif options.form.is_pair and format != "long":
                raise InputError("Comparisons need a table with one row for each.")
            else:
                parts[n] = _LAYOUTS[format](table, options)
    if not named and len({part.by_file for part in parts.values()}) > 1:
        odd = [part.table.path.name for part in parts.values() if part.by_file]
        problems.append(
            f"{listed(odd)} has no column of workers, unlike the other files, so it may not hold "
            f"votes. List the files to read, or set {option('worker')} to filename."
        )
    if exports:
        with noting(source, problems):
            parts |= zip(exports, read_exports(list(exports.values()), options), strict=True)
    for n, part in parts.items():
        with noting(part.table.path, problems):
            votes = replace(part.votes, account=part.table.account + part.votes.account)
            parts[n] = replace(part, votes=(votes := tidy(votes, options)))
            refuse(orphans(replace(votes, rows=part.table.row_numbers(votes.rows))))
    return [parts[n] for n in sorted(parts)]


def _recognise(table: Table, options: Options) -> str:
    platforms = (name for name, reader in PLATFORMS.items() if reader.recognises(table))
    return next(platforms, None) or layout_of(table, options)
