"""Files of known answers: gold for a fit, or truth to score one."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, refuse, rows
from crowd_models.data.frames import as_truth, candidates, split_chosen, truth_column
from crowd_models.data.ids import factorize, spelling
from crowd_models.data.labels import as_numbers, typed
from crowd_models.io.cells import numbered, tidy_ids, tidy_truth, written
from crowd_models.io.fields import item_columns, together
from crowd_models.io.files import load
from crowd_models.io.options import Options
from crowd_models.io.table import ROLES, Table


def read_table(path: str | PathLike[str], options: Options) -> Table:
    """The one table in a file."""
    tables = load(Path(path), options)
    if len(tables) > 1:
        raise InputError("The zip holds several files; give one.")
    if tables[0].frame.columns.empty:
        raise InputError("The file is empty.")
    refuse(tables[0].problems)
    return tables[0]


def read_known(
    path: str | PathLike[str], options: Options, names: Iterable[Any] = ()
) -> pd.Series | pd.DataFrame:
    """Gold or truth for the kind of answer in ``options``, in a form that its data type takes.

    Tags come as a table of item, tag and truth; as a column of 0 and 1 for each tag; or as each
    item's tags in one cell, which is empty for none.
    """
    if options.form.cell != "set":
        return read_truth(path, options, names)
    options = replace(options, sheet=None, header=True)
    try:
        frame, words = split_chosen(_with_one_id(read_table(path, options).frame, options))
        item, tag, truth = (candidates(frame.columns, role) for role in ("item", "tags", "truth"))
        if len(item) != 1 or frame.shape[1] < 2:
            raise InputError(f"One column must be 'item'; they are {listed(frame.columns, 20)}.")
        ids = tidy_ids(factorize(written(frame.iloc[:, item[0]])))
        if (ids.codes < 0).any():
            raise InputError(f"There is no item in {rows(frame.index[ids.codes < 0])}.")
        frame = frame.set_axis(numbered(ids.values)[ids.codes].rename("item"))
        if tag and truth:
            table = frame.iloc[:, [tag[0], truth[0]]].set_axis(["tag", "truth"], axis=1)
            known = table.reset_index()
        elif tag or truth or frame.shape[1] == 2:
            known = tidy_truth(frame.iloc[:, (tag or truth or [1 - item[0]])[0]], options)
        else:
            by_tag = frame.drop(columns=frame.columns[item]).rename_axis(columns="tag")
            known = by_tag.stack().rename("truth").reset_index()
        return _with_chosen(known, words, frame.index)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _with_one_id(frame: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Where several columns name an item, as in the votes, they become one column ``item``."""
    at = item_columns(list(frame.columns), options.item)
    # The two columns of a comparison are two items.
    if not 1 < len(at) < frame.shape[1] or options.form.is_pair:
        return frame
    ids = together([frame.iloc[:, position] for position in at])
    rest = frame.drop(columns=[*frame.columns[at], "item"], errors="ignore")
    rest.insert(0, "item", ids)
    return rest


def _with_chosen(
    known: pd.Series | pd.DataFrame, words: pd.Series | None, items: pd.Index
) -> pd.Series | pd.DataFrame:
    """``known`` with a column ``chosen``, if the file has one. ``items`` are those of its rows."""
    if words is None:
        return known
    words = tidy_truth(words.set_axis(items), Options()).rename("chosen")
    table = known.rename("truth").reset_index() if isinstance(known, pd.Series) else known
    return table.merge(words.reset_index().drop_duplicates(), on="item", how="left")


def read_truth(
    path: str | PathLike[str], options: Options | None = None, classes: Iterable[Any] = ()
) -> pd.Series | pd.DataFrame:
    """Classes by item, from a table of item and class, with or without a header.

    A file of a single column has the class of item 0, 1, 2 and so on, one per line. A first row
    that holds one of ``classes`` is no header. A file with a column ``chosen`` gives a table.
    """
    options = replace(options or Options(), sheet=None)
    try:
        table = read_table(path, replace(options, header=False))
        if _has_header(table.frame, options.header, classes):
            table = read_table(path, replace(options, header=True))
        frame, words = split_chosen(_with_one_id(table.frame, options))
        if frame.shape[1] == 1:  # blank lines count
            frame = frame.set_axis(frame.index - table.first_row)
        column = truth_column(frame)
        truth = as_truth(tidy_truth(column, options))
        if truth.empty:
            raise InputError("There are no known classes in the file.")
        label = factorize(truth)
        truth = pd.Series(typed(label.values)[label.codes], truth.index, name="truth")
        return _with_chosen(truth, words, column.index)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _has_header(frame: pd.DataFrame, expected: bool, classes: Iterable[Any]) -> bool:
    """A header has usual names or an empty corner, or at least no class and no number."""
    frame = frame[frame.iloc[:, -1:].notna().all(axis=1)]  # without titles and blank lines
    if frame.empty or frame.shape[1] > 2:
        return True
    first = frame.iloc[0].tolist()
    has_corner = pd.isna(frame.iloc[0]).tolist() == [True, False]
    if has_corner or any(candidates(first, role) for role in ROLES):
        return True
    is_number = np.isfinite(as_numbers(pd.Index([str(first[-1])], dtype="str"))[0])
    if not expected or is_number or any(dtype.kind == "i" for dtype in frame.dtypes):
        return False
    known = {spelling(str(name)) for name in {*classes, *frame.iloc[1:, -1].astype("str").unique()}}
    return spelling(str(first[-1])) not in known
