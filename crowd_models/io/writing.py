"""Tables that a spreadsheet opens without running anything, and that read back the same."""

from pathlib import Path
from typing import IO

import pandas as pd

from crowd_models.data.ids import as_text, is_text

PROBABILITY = "p_"
"""Starts the name of a class's column, so that a class can be called ``label`` or ``item``."""
NO_TAGS = "none"
"""Stands for an empty set in a sheet, where an empty cell is one that nobody has filled in."""

_WIDTHS = {"text": 70, "votes": 40}  # of a workbook's columns, in characters
_WIDTH = 14
# Text that already has the guard gets another, so that removing one always undoes it.
_FORMULA = r"'*[\s]*[=+\-@]|'*[\t\r]"
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


def guarded(texts: pd.Index) -> pd.Index:
    """Texts with an apostrophe before each that a spreadsheet would take for a formula."""
    risky = _is_risky(texts)
    return texts.where(~risky, "'" + texts) if risky.any() else texts


def unguarded(texts: pd.Index) -> pd.Index:
    """Undo `guarded`, unless a bare formula shows that these texts were never guarded."""
    if not texts.str.startswith("'").any():
        return texts
    inner = texts.str.removeprefix("'")
    bare = _is_risky(texts) & (inner == texts)
    return texts if bare.any() else texts.where(~_is_risky(inner), inner)


def _is_risky(texts: pd.Index) -> pd.Series:
    return texts.str.match(f"(?:{_FORMULA})") & ~texts.str.fullmatch(_NUMBER)


def with_probabilities(labels: pd.DataFrame, probabilities: pd.DataFrame) -> pd.DataFrame:
    """The table in labels.csv."""
    names = PROBABILITY + as_text(probabilities.columns)
    return pd.concat([labels, probabilities.set_axis(names, axis=1)], axis=1)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """As the name's suffix says: Excel, Parquet, JSON Lines, or else CSV. Only CSV needs guards."""
    suffix = path.suffix.lower()
    table = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    if suffix == ".xlsx":
        _write_workbook(table, path)
    elif suffix == ".parquet":
        table.to_parquet(path, index=False)
    elif suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True, force_ascii=False, date_format="iso")
    else:
        write_csv(table.apply(joined_tags), path)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    """Ids are text, since Excel would round a long number."""
    ids = frame.columns.intersection(["item", "worker", "left", "right"])
    frame = frame.assign(**{name: as_text(pd.Index(frame[name])) for name in ids})
    plain = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with pd.ExcelWriter(path, "xlsxwriter", engine_kwargs=plain) as writer:
        frame.apply(joined_tags).to_excel(writer, index=False, freeze_panes=(1, 0))
        wrapped = writer.book.add_format({"text_wrap": True, "valign": "top"})
        for at, name in enumerate(frame.columns):
            writer.book.worksheets()[0].set_column(at, at, _WIDTHS.get(name, _WIDTH), wrapped)


def write_csv(frame: pd.DataFrame, target: Path | IO[str]) -> None:
    """Write the columns of a frame, and its index if that has a name."""
    if frame.index.name is not None:
        frame = frame.reset_index(allow_duplicates=True)
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            cells = pd.Index(frame.iloc[:, position])
            safe.isetitem(position, guarded(cells if is_text(cells) else cells.astype("str")))
    safe.columns = guarded(as_text(frame.columns))
    safe.to_csv(target, index=False, lineterminator="\n", encoding="utf-8")


def joined_tags(column: pd.Series) -> pd.Series:
    """Tuples of tags as text for a file. Any other column stays as it is."""
    if column.dtype != object or column.name == "item":
        return column
    return column.map(lambda cell: "|".join(map(str, cell)) if isinstance(cell, tuple) else cell)
