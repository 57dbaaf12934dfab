"""Files with a row per item: its group, prompt or text; a classifier's probabilities; features."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from crowd_models._util.errors import InputError, listed, rows
from crowd_models.data.frames import bare, candidates, named
from crowd_models.data.ids import factorize, match
from crowd_models.io.cells import numbered, tidy_ids, with_decimal_points, written
from crowd_models.io.columns import distinct_pairs, one_each
from crowd_models.io.fields import item_columns, together
from crowd_models.io.files import SUFFIXES
from crowd_models.io.options import Options
from crowd_models.io.truth import read_table
from crowd_models.io.wide import UNNAMED
from crowd_models.io.writing import PROBABILITY


def file_and_column(value: str) -> tuple[Path, str | None] | None:
    """``items.csv``, or ``items.csv:system``. None for what must be a column of the votes."""
    for path, column in (value, None), value.rpartition(":")[::2]:
        if Path(path).is_file() or (Path(path).suffix.lower() in SUFFIXES and "." in path):
            return Path(path), column
    return None


def read_item_column(path: Path, column: str | None, role: str, options: Options) -> pd.Series:
    """By item, the ``column`` of a file, or the only one beside the ids."""
    with _naming(path):
        frame = _by_item(path, options, column, ids_first=True)
        found = list(range(frame.shape[1])) if column is None else named(frame.columns, column)
        if len(found) != 1:
            raise InputError(
                f"Choose one of the columns {listed(frame.columns, 20)}, as in "
                f"--{role} {path}:COLUMN."
            )
        cells = frame.iloc[:, found[0]]
        return one_each(role, [distinct_pairs(frame.index.to_series(), cells, role)])


def read_features(path: Path, options: Options) -> pd.DataFrame:
    with _naming(path):
        return _with_numbers(_by_item(path, options))


def read_item_prior(path: Path, options: Options, classes: pd.Index) -> pd.DataFrame:
    """From a column for each class, or from a labels.csv."""
    with _naming(path):
        frame = _by_item(path, options)
    ours = frame.columns.astype("str").str.startswith(PROBABILITY)
    if ours.any() and (match(frame.columns[ours], classes) < 0).any():
        frame = frame.loc[:, ours].rename(columns=lambda name: name.removeprefix(PROBABILITY))
    return _with_numbers(frame)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _by_item(
    path: Path, options: Options, other: str | None = None, ids_first: bool = False
) -> pd.DataFrame:
    """The table by its ids: the votes' own columns of items, or else one with a usual name."""
    frame = read_table(path, Options(encoding=options.encoding)).frame
    names = list(frame.columns)
    wanted = item_columns(names, options.item)
    at = wanted
    unnamed = [0] if bare(names[0]) in UNNAMED else []
    if not at and ids_first and len(names) == 2:  # the second may be called "prompt"
        at = [int(bare(names[1]) in ("item", "task", "id", "itemid", "taskid"))]
    at = at or candidates(["" if name == other else name for name in names], "item") or unnamed
    if not at or (len(at) > 1 and len(at) != len(wanted)):
        raise InputError(f"One column must be 'item'; they are {listed(names, 20)}.")
    ids = tidy_ids(factorize(written(together([frame.iloc[:, position] for position in at]))))
    if (ids.codes < 0).any():
        raise InputError(f"There is no item in {rows(frame.index[ids.codes < 0])}.")
    unused = {*unnamed, *at} - set(named(names, other))
    frame = frame.iloc[:, [position for position in range(len(names)) if position not in unused]]
    if not any(frame.iloc[:, position].notna().any() for position in range(frame.shape[1])):
        raise InputError("The file says nothing of any item: it needs ids, and a filled column.")
    return frame.set_axis(numbered(ids.values)[ids.codes].rename("item"))


def _with_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """A text file's cells are all text, until a whole column proves to be numbers."""
    columns = {position: _numbers(frame.iloc[:, position]) for position in range(frame.shape[1])}
    return pd.DataFrame(columns, frame.index, copy=False).set_axis(frame.columns, axis=1)


def _numbers(cells: pd.Series) -> object:
    if not isinstance(cells.dtype, pd.StringDtype):
        return cells.array
    with suppress(pa.ArrowInvalid):
        return pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    texts = pc.utf8_trim_whitespace(pa.array(with_decimal_points(pd.Index(cells))))
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return cells.str.strip().array
