"""Files of spans or boxes, read into one sheet. See `data.sheets`."""

from dataclasses import replace

import pandas as pd

from crowd_models._util.errors import InputError, option, refuse
from crowd_models.data.answers import Account
from crowd_models.data.sheets import Shape
from crowd_models.io.cells import ids_in
from crowd_models.io.exports import export_of, on_one_question
from crowd_models.io.files import Files
from crowd_models.io.marks import brat, coco, conll
from crowd_models.io.marks.drawings import Found, sheet_of
from crowd_models.io.marks.plain import from_plain
from crowd_models.io.marks.tools import platforms
from crowd_models.io.options import Options
from crowd_models.io.rows import noting, tables_of

FORMATS = {"brat": brat, "conll": conll, "coco": coco}
"""Those that are not tables."""
_UNUSED = ("time", "count", "workers")


def read_sheet(
    files: Files, shape: Shape, options: Options, *, is_truth: bool = False
) -> tuple[pd.DataFrame, Account]:
    """The truth needs no workers."""
    refuse(
        f"{option(name)} cannot be used with spans or boxes."
        for name in _UNUSED
        if getattr(options, name) is not None and name not in options.if_present
    )
    recognised = (name for name, reader in FORMATS.items() if reader.recognises(files.paths))
    format = options.format or next(recognised, None)
    if format in FORMATS:
        reader = FORMATS[format]
        if shape != reader.SHAPE:
            raise InputError(
                f"A file of {format} holds no {shape.noun}. Check {option('answers')}."
            )
        refuse(
            f"{option(name)} cannot be used with {format}."
            for name in ("where", "label")
            if getattr(options, name)
        )
        sheet, account = sheet_of(reader.read(files.paths, options, is_truth), shape, options)
    else:
        sheet, account = _from_tables(files, shape, options, is_truth)
    for role in ("item",) if is_truth else ("item", "worker"):
        sheet[role] = ids_in(sheet[role], role)
    return sheet, replace(account, notes=files.notes + account.notes)


def _from_tables(
    files: Files, shape: Shape, options: Options, is_truth: bool
) -> tuple[pd.DataFrame, Account]:
    known = platforms(shape)
    if options.format not in (None, "long", *known):
        choices = ", ".join(["long", *known, *FORMATS])
        raise InputError(f"For spans and boxes, {option('format')} is one of {choices}.")
    problems: list[str] = []
    tables, account = tables_of(files.paths, options, problems)
    sheets = []
    exports = []
    for table in tables:
        problems += [f"{table.path}: {problem}" for problem in table.problems]
        recognised = (name for name, platform in known.items() if platform.recognises(table))
        format = options.format or next(recognised, "long")
        with noting(table.path, problems):
            if format in known:
                exports.append(export_of(table, known[format], options))
            else:
                sheets.append(from_plain(table, shape, options, is_truth))
        account += table.account + Account(len(table.frame))
    refuse(problems)
    if exports:
        exports, question, notes = on_one_question(exports, options)
        found = [Found.of(export, question, len(files.paths) > 1) for export in exports]
        sheet, of_exports = sheet_of(found, shape, options)
        sheets.append(sheet)
        read = f"Read the answers to {question!r} in an export of {exports[0].platform.name}."
        account += of_exports + Account(notes=(read, *notes))
    return pd.concat(sheets), account
