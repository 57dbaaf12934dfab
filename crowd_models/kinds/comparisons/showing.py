"""The report and the terminal's lines: who won, the leaderboard, win rates and the judges."""

import numpy as np
import pandas as pd
from scipy.special import expit

from crowd_models._util.errors import short
from crowd_models.core.fit import Fit
from crowd_models.core.kind import Page
from crowd_models.kinds.comparisons.data import LEFT, TIE, Comparisons
from crowd_models.kinds.comparisons.favours import favours
from crowd_models.kinds.comparisons.gold import ranking_of
from crowd_models.kinds.comparisons.groups import category_scores
from crowd_models.kinds.comparisons.results import item_scores, workers
from crowd_models.reporting.tables import (
    CI_PROB,
    MOST_ROWS,
    Row,
    charted,
    crowd_values,
    score_lines,
    template_beside,
)
from crowd_models.stats.intervals import interval

_SHOWN = "{:z.2f}".format
_SIGNED = "{:+z.2f}".format
_MOST_SETS = 12
_MATRIX_ROWS = 12
_MATRIX_COLUMNS = 8
_NAME_WIDTH = 30
# With these the results stand, though they may be too sure.
_EXCUSED = (
    "disconnected",
    "unidentified",
    "control_unidentified",
    "one_side_wins",
    "gold_not_random",
    "judges_disagree",
    "not_in_reference",
)
_HABITS = {
    "reliability": ("Reliability", "{:.2f}".format),
    "position_bias": ("Left bias", _SIGNED),
    "tie_rate": ("Tie rate", "{:.0%}".format),
}


def lines(fit: Fit[Comparisons]) -> list[str]:
    table = item_scores(fit, CI_PROB)
    largest = table[table["component"] == 0]
    scope = " in the largest set of linked items" if len(largest) < len(table) else ""
    return score_lines(largest, f"The highest scores{scope}", _SHOWN)


def page(fit: Fit[Comparisons]) -> Page:
    data = fit.data
    table = item_scores(fit, CI_PROB).assign(at=np.arange(len(data.items)))
    table = table.sort_values("rank", kind="stable")
    n_sets = table["component"].nunique()
    ends = table["low"].min(), table["high"].max()
    sets = [table[table["component"] == each] for each in range(min(n_sets, _MOST_SETS))]
    effects = {
        f"effect_{name}": (f"Taste for {short(name, _NAME_WIDTH)}", _SIGNED)
        for name in data.control_names
    }
    values = crowd_values(data, workers(fit, CI_PROB), _HABITS | effects) | {
        "votes": table["votes"],
        "shown": _SHOWN,
        "signed": _SIGNED,
        "effects": effects,
        "sets": [(len(each), charted(each[:MOST_ROWS], ends)) for each in sets],
        "n_sets": n_sets,
        "contenders": int((sets[0]["rank_low"] == 1).sum()),
        "has_sides": data.has_sides,
        "left_share": (data.outcome == LEFT).sum() / max((data.outcome != TIE).sum(), 1),
        "winner": _winner(fit, sets[0]),
        "matches": _matches(fit, sets[0][:_MATRIX_ROWS]),
        **_judges(fit, table),
        **_categories(fit, sets[0][:_MATRIX_ROWS]),
    }
    return Page(template_beside(__file__), values, _EXCUSED)


def _winner(fit: Fit[Comparisons], ranked: pd.DataFrame) -> Row:
    draws = ranking_of(fit).draws[:, ranked["at"]]
    gap = draws[:, 0] - draws[:, 1]
    low, high = interval(gap, CI_PROB)
    return {
        "first": ranked.index[0],
        "second": ranked.index[1],
        "gaps": (gap.mean(), low, high),
        "rates": expit([gap.mean(), low, high]),
        "chance": (np.sum(draws.argmax(axis=1) == 0) + 0.5) / (len(draws) + 1),
        "is_clear": ranked["rank_high"].iloc[0] == 1,
    }


def _matches(fit: Fit[Comparisons], best: pd.DataFrame) -> list[Row]:
    """For each item: its win rate against each, and whether the interval leaves out a half."""
    draws = ranking_of(fit).draws[:, best["at"]]
    gaps = draws[:, :, None] - draws[:, None, :]
    low, high = interval(gaps, CI_PROB)
    rows = zip(best.index, expit(gaps.mean(axis=0)), (low > 0) | (high < 0), strict=True)
    return [{"name": name, "cells": list(zip(*cells, strict=True))} for name, *cells in rows]


def _judges(fit: Fit[Comparisons], ranked: pd.DataFrame) -> Row:
    """The busiest judges, and their favours for the items on which those are largest."""
    ours = ranked[["rank"]].assign(score_fit=ranked["score"])
    table = favours(fit, CI_PROB).reset_index().join(ours, "item")
    habits = workers(fit, CI_PROB)
    habits = habits[habits.index.isin(table["worker"])].assign(name=lambda x: x.index)
    judges = habits.sort_values("votes", ascending=False, kind="stable").to_dict("records")
    for judge in judges:
        own = table[table["worker"] == judge["name"]]
        is_flat = own[["score", "score_fit"]].std().min() == 0
        judge["agreement"] = 0 if is_flat else own["score"].corr(own["score_fit"])
    names = [judge["name"] for judge in judges[:_MATRIX_COLUMNS]]
    table = table[table["worker"].isin(names)].assign(size=table["favour"].abs())
    table = table.sort_values(["is_clear", "size"], ascending=False)
    cells = {(row["worker"], row["item"]): row for row in table.to_dict("records")}
    items = table.drop_duplicates("item")[:_MATRIX_ROWS].sort_values("rank").to_dict("records")
    favoured = [row | {"cells": [cells.get((x, row["item"])) for x in names]} for row in items]
    return {"judges": judges, "judge_names": names, "favoured": favoured}


def _categories(fit: Fit[Comparisons], best: pd.DataFrame) -> Row:
    """The best items' scores in the largest categories."""
    table = category_scores(fit)
    if table is None:
        return {"categories": []}
    sizes = table["votes"].groupby("category", sort=False).sum()
    names = sizes.nlargest(_MATRIX_COLUMNS).index
    cells = table.to_dict("index")
    rows = [{"name": item, "cells": [cells[x, item] for x in names]} for item in best.index]
    return {"categories": list(names), "n_categories": len(sizes), "by_category": rows}
