"""Files with a row per item: known answers, groups, features, and our own labels."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from crowd_models._util.arguments import File, numbers
from crowd_models._util.errors import InputError, listed, refuse, rows
from crowd_models.data.frames import (
    as_truth,
    bare,
    candidates,
    find_columns,
    named,
    split_chosen,
    truth_column,
)
from crowd_models.data.ids import as_numbers, as_text, factorize, match, spelling
from crowd_models.data.labels import typed
from crowd_models.io.cells import ids_in, tidy_truth, with_decimal_points
from crowd_models.io.columns import distinct_pairs, item_columns, one_each, together
from crowd_models.io.files import SUFFIXES, load
from crowd_models.io.options import Options
from crowd_models.io.tables import ROLES, UNNAMED, Table
from crowd_models.io.writing import PROBABILITY


def read_table(path: File, options: Options) -> Table:
    """The one table in a file."""
    tables = load(Path(path), options)
    if len(tables) > 1:
        raise InputError("The zip holds several files; give one.")
    if tables[0].frame.columns.empty:
        raise InputError("The file is empty.")
    refuse(tables[0].problems)
    return tables[0]


def read_known(
    path: File, options: Options, names: Iterable[Hashable] = ()
) -> pd.Series | pd.DataFrame:
    """Gold or truth for the kind of answer in ``options``, in a form that its data type takes.

    Tags come as a table of item, tag and truth; as a column of 0 and 1 for each tag; or as each
    item's tags in one cell, which is empty for none.
    """
    if options.form.cell == "text":
        return _read_texts(path, replace(options, sheet=None, header=True))
    if options.form.cell != "set":
        return read_truth(path, options, names)
    options = replace(options, sheet=None, header=True)
    with _naming(path):
        frame, words = split_chosen(_with_one_id(read_table(path, options).frame, options))
        item, tag, truth = (candidates(frame.columns, role) for role in ("item", "tags", "truth"))
        if len(item) != 1 or frame.shape[1] < 2:
            raise InputError(f"One column must be 'item'; they are {listed(frame.columns, 20)}.")
        frame = frame.set_axis(ids_in(frame.iloc[:, item[0]], "item"))
        if tag and truth:
            table = frame.iloc[:, [tag[0], truth[0]]].set_axis(["tag", "truth"], axis=1)
            known = table.reset_index()
        elif tag or truth or frame.shape[1] == 2:
            known = tidy_truth(frame.iloc[:, (tag or truth or [1 - item[0]])[0]], options)
        else:
            by_tag = frame.drop(columns=frame.columns[item]).rename_axis(columns="tag")
            known = by_tag.stack().rename("truth").reset_index()
        return _with_chosen(known, words, frame.index)


def _read_texts(path: File, options: Options) -> pd.Series | pd.DataFrame:
    """An item has a row for each text that is accepted."""
    with _naming(path):
        frame, words = split_chosen(_with_one_id(read_table(path, options).frame, options))
        column = truth_column(frame, "writing", "text")
        return _with_chosen(tidy_truth(column, options), words, column.index)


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
    path: File, options: Options | None = None, classes: Iterable[Hashable] = ()
) -> pd.Series | pd.DataFrame:
    """Classes by item, from a table of item and class, with or without a header.

    A file of a single column has the class of item 0, 1, 2 and so on, one per line. A first row
    that holds one of ``classes`` is no header. A file with a column ``chosen`` gives a table.
    """
    options = replace(options or Options(), sheet=None)
    with _naming(path):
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


def _has_header(frame: pd.DataFrame, expected: bool, classes: Iterable[Hashable]) -> bool:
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


def read_workers(path: Path, options: Options) -> pd.Index:
    """The column ``worker`` of a file, which can be a file of answers."""
    with _naming(path):
        return _ids(read_table(path, Options(encoding=options.encoding)).frame, "worker").unique()


def read_costs(path: Path, options: Options) -> pd.Series:
    """The columns ``worker`` and ``cost`` of a file."""
    with _naming(path):
        frame = read_table(path, options).frame
        cells = frame.iloc[:, find_columns(frame.columns, cost="cost")["cost"]]
        costs = as_numbers(with_decimal_points(as_text(pd.Index(cells))))
        if np.isnan(costs).any():
            raise InputError(f"The cost is not a number in {rows(frame.index[np.isnan(costs)])}.")
        return pd.Series(costs, _ids(frame, "worker"))


def read_controls(path: Path, options: Options) -> pd.DataFrame:
    with _naming(path):
        return read_table(path, Options(encoding=options.encoding)).frame


def read_item_prior(path: Path, options: Options, classes: pd.Index) -> pd.DataFrame:
    """From a column for each class, or from a labels.csv."""
    with _naming(path):
        frame = _by_item(path, options)
    ours = frame.columns.astype("str").str.startswith(PROBABILITY)
    if ours.any() and (match(frame.columns[ours], classes) < 0).any():
        frame = frame.loc[:, ours].rename(columns=lambda name: name.removeprefix(PROBABILITY))
    return _with_numbers(frame)


@contextmanager
def _naming(path: File) -> Iterator[None]:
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
    ids = ids_in(together([frame.iloc[:, position] for position in at]), "item")
    unused = {*unnamed, *at} - set(named(names, other))
    frame = frame.iloc[:, [position for position in range(len(names)) if position not in unused]]
    if not any(frame.iloc[:, position].notna().any() for position in range(frame.shape[1])):
        raise InputError("The file says nothing of any item: it needs ids, and a filled column.")
    return frame.set_axis(ids)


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


def read_probabilities(path: File, options: Options) -> pd.DataFrame:
    """Items by classes, from a labels.csv."""
    with _naming(path):
        frame = read_table(path, options).frame
        names = [name for name in frame.columns if str(name).startswith(PROBABILITY)]
        if not names:
            raise InputError(
                f"There is no column of probabilities, such as '{PROBABILITY}cat', as fit and "
                f"predict write them. The columns are {listed(frame.columns, 20)}."
            )
        classes = typed(pd.Index(names, dtype="str").str.removeprefix(PROBABILITY))
        items = _ids(frame, "item")
        if not items.is_unique:
            raise InputError(f"Item {listed(items[items.duplicated()][:1])} has several rows.")
        return pd.DataFrame(
            numbers("The probabilities", frame[names]), items, classes.rename("class")
        )


def read_pairs(path: File, options: Options) -> pd.DataFrame:
    """The columns ``item`` and ``worker``."""
    with _naming(path):
        frame = read_table(path, options).frame
        return pd.DataFrame({role: _ids(frame, role) for role in ("item", "worker")})


def _ids(frame: pd.DataFrame, role: str) -> pd.Index:
    if len(found := candidates(frame.columns, role)) != 1:
        raise InputError(f"One column must be {role!r}; they are {listed(frame.columns, 20)}.")
    return ids_in(frame.iloc[:, found[0]], role)
