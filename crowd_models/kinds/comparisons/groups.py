"""The differences between items, and the further tables that the command line writes."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import ByGroup
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.comparisons.categories import rankings_by
from crowd_models.kinds.comparisons.data import Comparisons
from crowd_models.kinds.comparisons.gold import Ranking, ranking_of
from crowd_models.kinds.comparisons.results import scores
from crowd_models.reporting.tables import CI_PROB, CONTRASTS, GROUPS, JUDGES, MOST_LINES, aligned
from crowd_models.stats.intervals import interval

MOST_ITEMS = 500


def contrast(
    fit: Fit[Comparisons], by: Groups | None, label: Hashable, pairs: Groups | None, ci_prob: float
) -> pd.DataFrame:
    items = fit.data.items
    if label is not None or pairs is not None:
        raise InputError(
            "Comparisons hold their own prompts and winners, so give no label or pairs."
        )
    if len(items) > MOST_ITEMS:
        raise InputError(f"contrast takes up to {MOST_ITEMS} items, not {len(items):,}.")
    if by is None:
        return differences(ranking_of(fit), items, ci_prob)
    category = fit.data.categories(by)
    tables = [differences(ranking, items, ci_prob) for ranking in rankings_by(fit, category)]
    return pd.concat(tables, keys=category.values, names=["category"])


def by_group(fit: Fit[Comparisons]) -> ByGroup:
    tables, lines = {}, []
    if len(fit.data.items) <= MOST_ITEMS:
        tables[CONTRASTS] = contrast(fit, None, None, None, CI_PROB).reset_index()
    if len(judges := scores(fit, "worker", CI_PROB)):
        tables[JUDGES] = judges.reset_index()
    if (table := category_scores(fit)) is not None:
        tables[GROUPS] = table.reset_index()
        first = table.query("rank == 1 and component == 0").reset_index()[:MOST_LINES]
        lines = [
            "",
            "First in each category:",
            *aligned(first["category"].tolist(), list(map(repr, first["item"]))),
        ]
    return ByGroup(tables, lines)


@remembered
def category_scores(fit: Fit[Comparisons]) -> pd.DataFrame | None:
    """For the categories that the fit was given."""
    return None if fit.data.groups is None else scores(fit, fit.data.groups, CI_PROB)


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
