"""The differences between items."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Fit
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.comparisons.data import Comparisons
from crowd_models.kinds.comparisons.gold import Ranking
from crowd_models.kinds.comparisons.results import ranking_of
from crowd_models.stats.intervals import interval

MOST_ITEMS = 500


def contrast(
    fit: Fit[Comparisons], by: Groups | None, label: Hashable, pairs: Groups | None, ci_prob: float
) -> pd.DataFrame:
    items = fit.data.items
    if label is not None or pairs is not None or by is not None:
        raise InputError(
            "Comparisons hold their own prompts and winners, so give no label or pairs."
        )
    if len(items) > MOST_ITEMS:
        raise InputError(f"contrast takes up to {MOST_ITEMS} items, not {len(items):,}.")
    return differences(ranking_of(fit), items, ci_prob)


def differences(ranking: Ranking, items: pd.Index, ci_prob: float) -> pd.DataFrame:
    """For each two items. Nothing is known of those in different components."""
    rows = []
    for at, draws in enumerate(ranking.draws.T[:-1]):
        gaps = draws[:, None] - ranking.draws[:, at + 1 :]
        above = (np.sum(gaps > 0, axis=0) + 0.5) / (len(gaps) + 1)
        rows.append(np.column_stack([gaps.mean(axis=0), *interval(gaps, ci_prob), above]))
    values = np.vstack(rows)
    first, second = np.triu_indices(len(items), 1)
    values[ranking.component[first] != ranking.component[second]] = np.nan
    index = pd.MultiIndex.from_arrays([items[first], items[second]], names=["group", "other"])
    return pd.DataFrame(values, index, ["difference", "low", "high", "probability"])
