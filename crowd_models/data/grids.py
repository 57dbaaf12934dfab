"""Tables with a column for each worker or item, and the rows and columns that hold no answers."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.frames import as_frame, bare, candidates, is_truth, named
from crowd_models.data.ids import Column, as_numbers, as_text, distinct_ids
from crowd_models.data.long import COUNT_NAMES
from crowd_models.data.names import name_workers, says
from crowd_models.data.summaries import FEWEST_DISAGREEMENTS, ROUNDING, SUMMARY
from crowd_models.data.values import MARKS_IN_MEMORY, Marks, Missing, answer_column
from crowd_models.data.votes import RawVotes, checked_in_memory, order_of

_SAMPLED_CELLS = 200_000
_FEWEST_SAMPLED_ROWS = 100
_ERROR_BAR = re.compile("[0-9]*ci[0-9]*(low|high|lower|upper)?|se|sem|stderr|var")
"""These can be initials too, so they are statistics only above fractions."""
_EDGE_ROWS = 8
_MOST_STEPS = 21
_COUNTED = re.compile("n|num|counts?|share|pct|percent")
_TOTALS = ("total", "sum", "n", "votes", "nvotes", "totalvotes")


def by_item(table: TableLike | ArrayLike) -> pd.DataFrame:
    """A wide table in memory, indexed by its items."""
    if isinstance(table, list | tuple | np.ndarray):
        cells = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
        if cells.ndim != 2:
            raise InputError("A wide table has two dimensions: rows of items, equally long.")
        table = pd.DataFrame(cells)
    frame = as_frame(table)
    if all(candidates(frame.columns, role) for role in ("item", "worker", "label")):
        raise InputError("This table has one row per vote: use Annotations.from_long.")
    ids = candidates(frame.columns, "item")
    return frame.set_index(frame.columns[ids[0]]) if ids and frame.index.name is None else frame


def wide_votes(
    frame: pd.DataFrame,
    workers: Sequence[Hashable] | None,
    missing: Missing | None,
    classes: Iterable[Hashable] | None,
) -> RawVotes:
    """The checked votes of a table from `by_item`."""
    rows = pd.RangeIndex(len(frame))
    if workers is None:
        chosen = [position for position, name in enumerate(frame.columns) if not is_truth(name)]
    else:
        chosen = listed_columns(frame.columns, workers)
    cells = frame.iloc[:, chosen]
    refuse_summary_rows(cells.set_axis(rows), frame.index)
    if workers is None and (classes is None or _may_hide_in(cells.columns, classes)):
        check_workers(cells, Marks.of(missing, MARKS_IN_MEMORY))
    votes = grid_votes(cells.set_axis(told_apart(cells.columns), axis=1), rows)
    if len(unused := frame.columns.delete(chosen)):
        votes = votes.noting(f"Did not use the columns {listed(unused)}.")
    return checked_in_memory(votes, "choice", missing, classes)


def _may_hide_in(columns: pd.Index, classes: Iterable[Hashable]) -> bool:
    """Cells that are all classes can still be a median, or counts with a column for each class."""
    are_numbered = columns.dtype.kind == "i" and columns.is_unique
    return not are_numbered or len(columns) == len(list(classes))


def grid_votes(table: pd.DataFrame, rows: pd.Index) -> RawVotes:
    """The votes of a frame of items by workers, with ids in the table's order."""
    items = _as_seen(distinct_ids(table.index, "item"))
    workers = _as_seen(distinct_ids(table.columns, "worker"))
    cells = table.to_numpy(object if table.dtypes.nunique() > 1 else None)
    row, position = np.nonzero(pd.notna(cells))
    label = answer_column(cells[row, position])
    given = label.codes >= 0
    return RawVotes(
        item=items.only(row[given]),
        worker=workers.only(position[given]),
        label=label.only(given),
        rows=rows[row[given]],
        source="the table",
        account=Account(len(table)),
        order=order_of(list(table.dtypes.iloc[np.flatnonzero(np.bincount(position))])),
    )


def _as_seen(column: Column) -> Column:
    order = pd.unique(column.codes[column.codes >= 0])
    return column.recoded(np.argsort(order), column.values[order])


def first_cells(frame: pd.DataFrame) -> Column:
    """The answers in the first rows, with codes in the shape of rows by columns."""
    n_rows = max(_SAMPLED_CELLS // max(frame.shape[1], 1), _FEWEST_SAMPLED_ROWS)
    cells = frame.head(n_rows).to_numpy(object)
    column = answer_column(cells.ravel())
    return Column(column.codes.reshape(cells.shape), column.values)


def listed_columns(columns: pd.Index, workers: Sequence[Hashable]) -> list[int]:
    """The positions of the columns that ``workers`` names."""
    wanted = [workers] if isinstance(workers, str) else workers
    found = {name: named(list(columns), name) for name in wanted}
    absent = [name for name, positions in found.items() if not positions]
    if absent or not found:
        raise InputError(
            f"{option('workers')} must list some of the columns {listed(columns, 40)}, "
            f"not {listed(absent) or 'none'}."
        )
    return sorted({position for positions in found.values() for position in positions})


def told_apart(names: pd.Index) -> pd.Index:
    """Equal names get a number. An empty name is that to its left, as under a merged heading."""
    if names.is_unique and "" not in names[1:]:
        return names
    filled = pd.Series(names, dtype=object).mask(names == "").ffill().fillna("")
    nth = filled.groupby(filled).cumcount() + 1
    again = zip(filled, nth, filled.duplicated(keep=False), strict=True)
    return pd.Index([f"{name} ({n})".strip() if twice else name for name, n, twice in again])


def refuse_summary_rows(cells: pd.DataFrame, ids: pd.Index) -> None:
    """A row of totals or means, at the top or near the end, would become an item or a worker.

    It shows by its name, or by its fractions where all the other rows have whole numbers or halves.
    """
    n_rows = len(cells)
    if n_rows < 3:
        return
    edge = np.unique(np.append(0, np.arange(n_rows)[-min(_EDGE_ROWS, n_rows // 2) :]))
    numbers, is_filled = _numbers(cells.iloc[edge])
    n_fractions = np.sum(2 * numbers % 1 > 0, axis=1)
    is_named = np.array([bool(SUMMARY.fullmatch(bare(name))) for name in ids[edge]])
    is_summary = is_named & ((n_fractions > 0) | (edge == n_rows - 1))
    is_fractions = (n_fractions > 1) & (n_fractions > is_filled.sum(axis=1) / 2)
    if is_fractions.any() and n_rows > _EDGE_ROWS:
        others, _ = _numbers(cells.iloc[np.delete(np.arange(n_rows), edge)])
        is_summary |= is_fractions & ~(2 * others % 1 > 0).any()
    if is_summary.any():
        at = edge[is_summary][0]
        raise InputError(f"Row {cells.index[at]}, {ids[at]!r}, sums up the table. Remove it.")


def check_workers(cells: pd.DataFrame, marks: Marks) -> None:
    """Refuse a table in which some column is not clearly one worker's."""
    names = cells.columns
    numbers, is_filled = _numbers(cells, marks)
    is_count = names.map(bare).isin(COUNT_NAMES) & ~np.isnan(numbers).all(axis=0)
    if is_count.any() and "m" not in names.map(bare):  # among workers A to Z, N is one
        raise InputError(
            f"Column {names[is_count][0]!r} looks like a count of identical rows. Give it to "
            f"read as {option('count')}, or list the workers' columns in {option('workers')}."
        )
    if names.has_duplicates or "" in names:
        raise InputError(
            f"The columns {listed(names, 20)} do not each have a name of their own. If each is a "
            f"different worker, name them, or list their positions in {option('workers')}."
        )
    if not name_workers(list(names)):
        _refuse_counts(names, numbers, is_filled)
    _refuse_columns(names, _is_summary(names, numbers) | _is_off_scale(numbers), "workers")


def check_items(cells: pd.DataFrame, marks: Marks) -> None:
    """Refuse a table in which some column is not clearly one item's."""
    numbers, _ = _numbers(cells, marks)
    is_off = _is_off_scale(numbers)
    # Without a scale of a few steps, one item can rightly be far above the others.
    rest = numbers[:, ~is_off]
    is_off &= len(np.unique(rest[~np.isnan(rest)])) <= _MOST_STEPS
    _refuse_columns(cells.columns, _is_summary(cells.columns, numbers) | is_off, "item")


def _refuse_columns(names: pd.Index, is_odd: np.ndarray, chooser: str) -> None:
    if is_odd.any():
        raise InputError(
            f"The values in {listed(names[is_odd])} are unlike answers: they look like a summary "
            f"of the other columns, or another measure. List the columns of answers in "
            f"{option(chooser)}. The others are {listed(names[~is_odd], 40)}."
        )


def _numbers(cells: pd.DataFrame, marks: Marks | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The first rows as floats, with NaN for all else; and which of their cells are filled."""
    sample = first_cells(cells)
    numbers = as_numbers(as_text(sample.values).str.replace(",", "."))
    numbers[np.isinf(numbers)] = np.nan
    if marks:
        numbers[marks.among(sample.values)] = np.nan
    return np.append(numbers, np.nan)[sample.codes], sample.codes >= 0


def _is_summary(names: pd.Index, numbers: np.ndarray) -> np.ndarray:
    """The columns that are named as a statistic, or that are the mean of those on one side."""
    keys = pd.Index(list(map(bare, names)), dtype="str")
    is_named = keys.str.fullmatch(SUMMARY.pattern)
    is_named |= keys.str.fullmatch(_ERROR_BAR.pattern) & (numbers % 1 > 0).any(axis=0)
    if {"min", "max"} <= set(keys):  # one of them alone is a person
        is_named |= keys.isin(["min", "max"])
    is_mean = _is_mean_so_far(numbers) | _is_mean_so_far(numbers[:, ::-1])[::-1]
    return (is_named & ~np.isnan(numbers).all(axis=0)) | is_mean


def _is_mean_so_far(numbers: np.ndarray) -> np.ndarray:
    is_given = ~np.isnan(numbers)
    values = np.nan_to_num(numbers)
    n_before = is_given.cumsum(axis=1) - is_given
    mean_before = (values.cumsum(axis=1) - values) / np.maximum(n_before, 1)
    is_compared = is_given & (n_before > 1)
    # Workers who agree give their mean too, so only rows in which they differ are evidence.
    spread = np.fmax.accumulate(numbers, axis=1) - np.fmin.accumulate(numbers, axis=1)
    n_telling = (is_compared & (spread > 10 * ROUNDING)).sum(axis=0)
    is_missed = (is_compared & (np.abs(values - mean_before) > ROUNDING)).any(axis=0)
    return ~is_missed & (n_telling >= FEWEST_DISAGREEMENTS)


def _is_off_scale(numbers: np.ndarray) -> np.ndarray:
    """A minority of well-filled columns whose medians are over twice the top of all the others."""
    is_off = np.zeros(numbers.shape[1], bool)
    counts = np.sum(~np.isnan(numbers), axis=0)
    used = np.flatnonzero(counts)
    if len(used) < 3:
        return is_off
    medians = np.nanmedian(numbers[:, used], axis=0)
    order = used[np.argsort(medians)]
    tops = np.maximum.accumulate(np.nanmax(np.abs(numbers[:, order]), axis=0))
    is_jump = (np.sort(medians)[1:] > 2 * tops[:-1]) & (tops[:-1] > 0)
    is_jump[: len(used) // 2] = False
    if is_jump.any():
        is_off[order[is_jump.argmax() + 1 :]] = True
    return is_off & (counts > max(2, len(numbers) / 2))


def _refuse_counts(names: pd.Index, numbers: np.ndarray, is_filled: np.ndarray) -> None:
    """Refuse columns that hold each class's number or share of the votes."""
    is_number = ~np.isnan(numbers)
    is_numeric = is_number.sum(axis=0) >= 0.8 * is_filled.sum(axis=0)
    is_total = np.array([bare(name) in _TOTALS for name in names], bool)
    numbers = numbers[is_filled.any(axis=1)]
    parts = numbers[:, is_numeric & ~is_total]
    values = np.nan_to_num(parts)
    if len(values) < 3 or values.shape[1] < 2 or values.min() < 0 or not values.var(axis=0).any():
        return
    sums = values.sum(axis=1)
    share_of_gaps = np.isnan(parts).mean()
    is_like_counts = values.max() > 1 and not values.all()
    adds_up = any(np.allclose(total, sums) for total in numbers.T[is_total])
    is_named = all(says(name, _COUNTED) for name in names[is_numeric])
    is_opposed = not share_of_gaps and _are_opposed(values)
    if (
        is_named
        or _are_steady(values, share_of_gaps)
        or (is_like_counts and (adds_up or is_opposed))
    ):
        same = f": every row sums to {sums[0]:g}" if np.allclose(sums, sums[0]) else ""
        raise InputError(
            f"This looks like a table of counts, with a column for each class{same}. The models "
            "need to know who gave each vote, so export one row per vote. If "
            f"{listed(names[is_numeric & ~is_total])} are workers, list them in "
            f"{option('workers')}."
        )


def _are_steady(values: np.ndarray, share_of_gaps: float) -> bool:
    """Whether the rows have the same sum, in too many cells for that to be chance."""
    rounding_of_shares = 0.021
    sums = values.sum(axis=1)
    n_free_cells = len(values) * (values.shape[1] - 1)
    could_be_votes = values.all() or sums[0] <= 1
    if np.ptp(sums) <= rounding_of_shares * sums.max():
        return n_free_cells >= (8 if could_be_votes else 4)
    if len(values) < 8 or share_of_gaps >= 0.1:  # a sparse table of votes has steady sums too
        return False
    # A few slips must not hide the rest. Unanimous votes have one sum too, but in one pattern.
    usual = values[sums == np.median(sums)]
    commonest = np.unique(usual, axis=0, return_counts=True)[1].max(initial=0)
    is_most = len(usual) > 0.85 * len(values)
    return bool(is_most and commonest < len(values) / 2 and np.median(sums) > 1)


def _are_opposed(values: np.ndarray) -> bool:
    """Whether the rows' sums vary much less than their parts, as when classes compete for votes.

    The ratio is over 1 for workers who agree, and 1, give or take ``error``, for guessers.
    """
    ratio = values.sum(axis=1).var() / values.var(axis=0).sum()
    error = np.sqrt(2 / len(values))
    return len(values) > 5 and bool(ratio < np.clip(1 - 3 * error, 0.2, 0.8))
