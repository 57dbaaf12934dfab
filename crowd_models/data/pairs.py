"""Tables in which an answer is about two items, or puts several in order."""

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, listed, refuse
from crowd_models.data.ids import as_text, distinct_ids, factorize
from crowd_models.data.labels import as_numbers

MAX_PAIRS = 50_000_000
_RANK_WORDS = {"best": -np.inf, "worst": np.inf}


def ranked_pairs(
    worker: pd.Series, ranking: pd.Series, item: pd.Series, rank: pd.Series
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair whose order is known: the better row, the other row, and whether they tie."""
    ids = {"worker": worker, "ranking": ranking, "item": item}
    table = pd.DataFrame({role: distinct_ids(cells, role).codes for role, cells in ids.items()})
    faults = {f"A rank has no {role}": table[role] < 0 for role in ids}
    faults["An item comes twice in one ranking"] = table.duplicated()
    refuse(
        f"{fault} in {errors.rows(rank.index[bad].unique())}."
        for fault, bad in faults.items()
        if bad.any()
    )
    table["group"] = table.groupby(["worker", "ranking"]).ngroup()
    sizes = np.bincount(table["group"])
    n_pairs = int(sizes @ (sizes - 1)) // 2
    if n_pairs > MAX_PAIRS:
        raise InputError(f"The rankings hold {n_pairs:,} pairs; the limit is {MAX_PAIRS:,}.")

    ranks = _ranks(rank)
    best, worst = _places(table["group"], ranks)
    rows = table[["group"]].reset_index(names="row")
    pairs = rows.merge(rows, on="group")
    first = pairs["row_x"].to_numpy()
    second = pairs["row_y"].to_numpy()
    is_tie = (ranks[first] == ranks[second]) & (first < second)
    is_known = is_tie | (worst[first] < best[second])
    return first[is_known], second[is_known], is_tie[is_known]


def _ranks(cells: pd.Series) -> np.ndarray:
    """Numbers, with NaN for an item that was shown and not ranked."""
    column = factorize(cells)
    words = as_text(column.values).str.strip().str.lower()
    numbers = np.where(words.isin(_RANK_WORDS), words.map(_RANK_WORDS), as_numbers(column.values))
    odd = np.isnan(numbers) & (words != "")
    if odd.any():
        raise InputError(f"A rank is a number, 'best' or 'worst', not {listed(words[odd])}.")
    return np.append(numbers, np.nan)[column.codes]


def _places(group: pd.Series, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best and the worst place that each item may have. Unranked items share those left."""
    top = 0 if (ranks == 0).any() else 1
    places = group.groupby(group).cumcount() + top
    tied = pd.DataFrame({"group": group, "rank": ranks})
    taken = ranks + tied.groupby(["group", "rank"]).cumcount()
    is_taken = pd.MultiIndex.from_arrays([group, places.astype(float)]).isin(
        pd.MultiIndex.from_arrays([group, taken])
    )
    free = places.mask(is_taken).groupby(group)
    is_ranked = ~np.isnan(ranks)
    best = np.where(is_ranked, ranks, free.transform("min"))
    worst = np.where(is_ranked, ranks, free.transform("max"))
    return best, worst
