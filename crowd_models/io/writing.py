"""CSV that a spreadsheet opens without running anything, and that reads back the same."""

from pathlib import Path
from typing import IO

import pandas as pd

from crowd_models.data.ids import as_text, is_text

PROBABILITY = "p_"
"""Starts the name of a class's column, so that a class can be called ``label`` or ``item``."""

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
    if column.dtype != object:
        return column
    return column.map(lambda cell: "|".join(map(str, cell)) if isinstance(cell, tuple) else cell)
