"""From files to the answers in them all, with every problem noted on the way."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Truth
from crowd_models._util.errors import InputError, listed, option, refuse
from crowd_models.data.answers import Account
from crowd_models.data.frames import QuestionError
from crowd_models.data.ids import Column, as_text, factorize, spelling, stacked
from crowd_models.data.votes import RawVotes, dated, orphans, with_notes_on_ids
from crowd_models.io import crowds, evals, tools
from crowd_models.io.cells import numbered, tidy, with_decimal_points, written
from crowd_models.io.columns import Part, chosen_fields, fields_of, several, together
from crowd_models.io.exports import Export, export_of, read_exports
from crowd_models.io.files import load
from crowd_models.io.layouts import layout_of, read_long, read_wide
from crowd_models.io.options import Options
from crowd_models.io.pooling import check_pooling
from crowd_models.io.surveys import read_by_worker, without_extra_headers
from crowd_models.io.tables import Table

PLATFORMS = {
    platform.name: platform for platform in (*crowds.PLATFORMS, *evals.PLATFORMS, *tools.PLATFORMS)
}
LAYOUTS = {"long": read_long, "wide": read_wide, "by_worker": read_by_worker}


class Rows(NamedTuple):
    """All that was read, before a kind says what the answers mean."""

    parts: list[Part]
    gold: Truth | None
    """Gold that was given apart from the answers."""
    account: Account

    def votes(self, options: Options) -> RawVotes:
        """The answers of all the files, checked for any that should not be pooled.

        The ids are sorted, and the labels are as the kind's `Form` asks.
        """
        votes = with_notes_on_ids(_joined(self.parts, self.account))
        votes = votes.noting(*check_pooling(self.parts, votes, options))
        self.parts.clear()  # frees the tables before the votes are sorted
        return dated(votes, asked=options.time is not None)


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
        filled = _only_rows(filled, options.where)
    account = sum((t.account for t in filled if not len(t.frame)), account)
    return [table for table in filled if len(table.frame) or table.problems], account


def parts_of(
    tables: list[Table], options: Options, source: str, problems: list[str], are_named: bool
) -> list[Part]:
    """The checked votes of each table, in order. ``are_named`` if the user named every file."""
    parts: dict[int, Part] = {}
    exports: dict[int, Export] = {}
    for n, table in enumerate(tables):
        problems += [f"{table.path}: {problem}" for problem in table.problems]
        with noting(table.path, problems):
            format = options.format or _recognise(table, options)
            if format in PLATFORMS:
                exports[n] = export_of(table, PLATFORMS[format], options)
            elif options.form.is_pair and format != "long":
                raise InputError("Comparisons need a table with one row for each.")
            else:
                parts[n] = LAYOUTS[format](table, options)
    if not are_named and len({part.by_file for part in parts.values()}) > 1:
        odd = [part.table.path.name for part in parts.values() if part.by_file]
        problems.append(
            f"{listed(odd)} has no column of workers, unlike the other files, so it may not hold "
            f"votes. List the files to read, or set {option('worker')} to filename."
        )
    if exports:
        with noting(source, problems):
            parts |= zip(exports, read_exports(list(exports.values()), options), strict=True)
    unused = _unused_marks(list(parts.values()), options)
    for n, part in parts.items():
        with noting(part.table.path, problems):
            votes = replace(part.votes, account=part.table.account + part.votes.account)
            votes = tidy(votes.noting(*unused), options)
            parts[n] = replace(part, votes=votes)
            refuse(orphans(replace(votes, rows=part.table.row_numbers(votes.rows))))
    return [parts[n] for n in sorted(parts)]


def _unused_marks(parts: list[Part], options: Options) -> tuple[str, ...]:
    labels = [part.votes.label for part in parts]
    if options.cell == "number" and options.missing is not None:
        labels = [label.renamed(with_decimal_points(as_text(label.values))) for label in labels]
    return options.marks.unused(labels)


def _recognise(table: Table, options: Options) -> str:
    evals.refuse_battles(table, options)
    platforms = (name for name, reader in PLATFORMS.items() if reader.recognises(table))
    return next(platforms, None) or layout_of(table, options)


def _only_rows(tables: list[Table], where: Mapping[str, object]) -> list[Table]:
    """The tables with only the rows that hold these values, in any spelling.

    A name that ends in ``!``, as the command line gives ``name!=value``, keeps the other rows.
    """
    for key, value in where.items():
        name, is_negated = _condition(key, tables)
        columns = [factorize(written(together(chosen_fields(t, [name], "where")))) for t in tables]
        known = {spelling(text): text for cells in columns for text in as_text(cells.values)}
        if isinstance(value, list | tuple | set):
            values = list(value)
        else:
            values = [value] if spelling(str(value)) in known else several(str(value), [])
        wanted = {spelling(str(each)) for each in values}
        if not is_negated and not wanted & {*known, ""}:  # a batch can lack what is to be left out
            also = "" if key == next(iter(where)) else ", given the other conditions"
            raise InputError(
                f"No row's {name!r} is {value!r}{also}: they are {listed([*known.values()])}."
            )
        reason = f"rows whose {name!r} {'is' if is_negated else 'is not'} {value!r}"
        for n, (table, cells) in enumerate(zip(tables, columns, strict=True)):
            is_wanted = as_text(cells.values).map(spelling).isin(wanted)
            kept = np.append(is_wanted, "" in wanted)[cells.codes] != is_negated
            kept[: len(kept) - len(without_extra_headers(table)[0].frame)] = True
            n_left = len(kept) - int(kept.sum())
            account = table.account + Account(n_left, left_out={reason: n_left})
            tables[n] = replace(table, frame=table.frame[kept], account=account)
        if is_negated and tables and (absent := sorted(wanted - {*known, ""})):
            note = Account(
                notes=(f"No row's {name!r} is {listed(absent)}, so none was left out for that.",)
            )
            tables[0] = replace(tables[0], account=tables[0].account + note)
    if not any(len(table.frame) for table in tables):
        raise InputError(f"No row has all of the values in {dict(where)}.")
    return tables


def _condition(key: str, tables: list[Table]) -> tuple[str, bool]:
    """A condition's column, and whether it is negated. Names are matched without punctuation."""
    if not isinstance(key, str) or not key.endswith(("!", "<", ">")):
        return key, False
    if any(key in fields_of(table) for table in tables):
        return key, False
    if not key.endswith("!"):
        raise InputError(f"{option('where')} compares by = or !=, and not by {key[-1]}=.")
    return key.removesuffix("!").strip(), True


def _joined(parts: list[Part], account: Account) -> RawVotes:
    """The votes of all the parts, in their order, with the ids sorted."""
    each = [part.votes for part in parts]
    first = each[0]
    if len({bool(votes.sides) for votes in each}) > 1:
        raise InputError("Only some of the files say which item was shown first.")
    times = [votes.time for votes in each if votes.time is not None]
    is_ordered = all(v.order is not None and v.order.equals(first.order) for v in each)
    return RawVotes(
        item=_ids([votes.item for votes in each]),
        worker=_ids([votes.worker for votes in each]),
        label=stacked([votes.label for votes in each]),
        rows=_rows(parts),
        source=first.source,
        account=sum((votes.account for votes in each), account),
        gold=[known for votes in each for known in votes.gold],
        time=pd.concat(times).rename(times[0].name) if len(times) == len(each) else None,
        order=first.order if is_ordered else None,
        right=first.right and _ids([votes.right or _gaps(votes) for votes in each]),
        prompt=_ids([v.prompt or _gaps(v) for v in each]) if any(v.prompt for v in each) else None,
        sides=first.sides,
    )


def _ids(columns: list[Column]) -> Column:
    codes, values = stacked(columns)
    return Column(codes, numbered(values)).sorted()


def _gaps(votes: RawVotes) -> Column:
    return Column(np.full(len(votes.rows), -1, np.int32), pd.RangeIndex(0))


def _rows(parts: list[Part]) -> pd.Index:
    """Each vote's row, and its file too if there are several."""
    rows = [part.table.row_numbers(part.votes.rows) for part in parts]
    if len(parts) == 1:
        return rows[0]
    file, names = pd.factorize(pd.Index([part.table.path.name for part in parts]))
    numbers = np.concatenate(rows).astype(np.int32)
    codes = [np.repeat(file.astype(np.int32), [len(each) for each in rows]), numbers]
    levels = [names, pd.RangeIndex(numbers.max(initial=0) + 1)]
    return pd.MultiIndex(levels, codes, verify_integrity=False)
