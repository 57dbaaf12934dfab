"""Counts: of identical rows, which are read; and of votes by class, which name no workers."""

import re

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, option, rows
from crowd_models.data.frames import bare
from crowd_models.io.cells import written
from crowd_models.io.names import name_workers, says

MAX_GROUPED = 50_000_000
_COUNTED = re.compile("n|num|counts?|share|pct|percent")
_TOTALS = ("total", "sum", "n", "votes", "nvotes", "totalvotes")


def refuse_counts(cells: pd.DataFrame) -> None:
    """Refuse columns that hold each class's number or share of the votes.

    Workers tend to agree, so their columns rise and fall together. Classes compete for an item's
    votes, so the sum of a row varies much less than its parts do.
    """
    cells = cells.head(2000).dropna(how="all")
    if len(cells) < 3 or cells.shape[1] < 2 or name_workers(list(cells.columns)):
        return
    numbers = cells.apply(lambda c: pd.to_numeric(written(c), errors="coerce")).astype(float)
    numbers = numbers.where(np.isfinite(numbers))
    numbers = numbers.loc[:, numbers.count().to_numpy() >= 0.8 * cells.count().to_numpy()]
    is_total = np.array([bare(name) in _TOTALS for name in numbers.columns], bool)
    values = numbers.loc[:, ~is_total].fillna(0).to_numpy()
    if values.shape[1] < 2 or values.min() < 0 or not (spread := values.var(axis=0).sum()):
        return
    n, sums = len(values), values.sum(axis=1)
    has_gaps = numbers.isna().any(axis=None)  # a sparse table of votes has steady sums too
    # Shares are rounded. A few rows of votes can have equal sums by chance.
    is_steady = np.ptp(sums) <= 0.021 * sums.max()
    is_steady &= n * (values.shape[1] - 1) >= (8 if values.all() or sums[0] <= 1 else 4)
    if n > 7 and numbers.isna().mean(axis=None) < 0.1:  # a slip must not hide the rest
        usual = values[sums == np.median(sums)]
        commonest = np.unique(usual, axis=0, return_counts=True)[1].max(initial=0)
        is_steady |= len(usual) > 0.85 * n and commonest < n / 2 and np.median(sums) > 1
    is_opposed = sums.var() / spread < max(0.2 * (n > 5), min(0.8, 1 - 3 * (2 / n) ** 0.5))
    is_named = all(says(name, _COUNTED) for name in numbers.columns)
    adds_up = any(np.allclose(total, sums) for total in numbers.to_numpy().T[is_total])
    is_counts = is_steady or (is_opposed and values.max() > 1 and not (has_gaps or values.all()))
    if is_counts or is_named or (adds_up and values.max() > 1 and not values.all()):
        same = f": every row sums to {sums[0]:g}" if np.ptp(sums) < 1e-9 else ""
        raise InputError(
            f"This looks like a table of counts, with a column for each class{same}. The models "
            "need to know who gave each vote, so export one row per vote. If "
            f"{listed(numbers.columns[~is_total])} are workers, list them in {option('workers')}."
        )


def expansion(counts: pd.Series, votes_per_row: int) -> np.ndarray:
    """The position of each row, as many times as it is counted."""
    n = pd.to_numeric(written(counts), errors="coerce").astype(float)
    if (bad := ~((n >= 0) & (n % 1 == 0))).any():
        where = rows(counts.index[bad])
        raise InputError(f"The count {counts.name!r} is not a whole number from 0 up in {where}.")
    if n.sum() * votes_per_row > MAX_GROUPED:
        raise InputError(f"The counts in {counts.name!r} pass the limit of {MAX_GROUPED:,} votes.")
    return np.repeat(np.arange(len(n)), n.to_numpy(np.int64))
