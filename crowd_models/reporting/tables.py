"""Rows for the report, and lines for the terminal."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import counted
from crowd_models.core.fit import Fit
from crowd_models.core.kind import ByGroup
from crowd_models.core.layout import prompts_of
from crowd_models.data.answers import Answers
from crowd_models.data.ids import Column
from crowd_models.stats.differences import MOST_GROUPS, GroupMeans, clearly_above, differences

CI_PROB = 0.9
SURE = 0.95
"""The probability from which a label is called sure."""
GROUPS = "groups.csv"
CONTRASTS = "contrasts.csv"
JUDGES = "judges_by_item.csv"
MOST_ROWS = 60
_MOST_FLAGGED = 200
_MOST_WORKERS = 500
_SHOWN = 10
MOST_LINES = 20


type Habits = Mapping[str, tuple[str, Callable[[float], str]]]
"""The title and format of each column of `workers` that has an interval."""
type Row = dict[str, Any]
"""A row of a table in the report."""


def crowd_values(data: Answers, workers: pd.DataFrame, habits: Habits) -> dict[str, object]:
    """What ``crowd.html`` needs, from the table of `workers`."""
    table = workers[workers["votes"] > 0]
    table = table.assign(name=table.index).sort_values("votes", ascending=False, kind="stable")
    flagged = table[table["flag"] != ""]
    crowd = {
        "listed": table[:_MOST_WORKERS].to_dict("records"),
        "flagged": flagged[:_MOST_FLAGGED].to_dict("records"),
        "n_flagged": len(flagged),
        "n_voters": len(table),
        "their_share": flagged["votes"].sum() / table["votes"].sum(),
    }
    return {"crowd": crowd, "habits": habits, "n_gold": int(data.is_gold.sum())}


def template_beside(file: str) -> str:
    return Path(file).with_name("page.html").read_text("utf-8")


def ranked_below(fit: Fit, means: GroupMeans, groups: Column) -> dict[Hashable, list] | None:
    """The groups that each group clearly beats; None if there are too many to compare."""
    if not 2 <= len(groups.values) <= MOST_GROUPS:
        return None
    return clearly_above(differences(means, groups, prompts_of(fit), CI_PROB))


def charted(table: pd.DataFrame, ends: tuple[float, float]) -> list[Row]:
    """Rows of scores, with their places between ``ends``, from 0 to 1."""
    places = (table[["score", "low", "high"]] - ends[0]) / ((ends[1] - ends[0]) or 1)
    return table.assign(name=table.index, places=places.clip(0, 1).to_numpy().tolist()).to_dict(
        "records"
    )


def formatter(ends: tuple[float, float]) -> Callable[[float], str]:
    """Numbers to about a hundredth of the distance between ``ends``."""
    digits = max(2 - int(np.floor(np.log10((ends[1] - ends[0]) or 1))), 0)
    return f"{{:z,.{digits}f}}".format


def score_lines(table: pd.DataFrame, title: str, shown: Callable[[float], str]) -> list[str]:
    """The highest scores, for the terminal."""
    best = table.nlargest(_SHOWN, "score")
    width = max(len(shown(score)) for score in best["score"])
    figures = [
        f"{shown(row.score):>{width}}  ({shown(row.low)} to {shown(row.high)})"
        for row in best.itertuples()
    ]
    rest = [f"  and {len(table) - len(best):,} more"] * (len(best) < len(table))
    return [f"{title}, with 90% intervals:", *aligned(best.index, figures), *rest]


def aligned(names: Sequence[object], figures: Sequence[str]) -> list[str]:
    """Lines of a name and its figures, for the terminal."""
    shown = [str(name) if str(name).isprintable() else repr(name) for name in names]
    width = max(map(len, shown))
    return [f"  {name:<{width}}  {text}" for name, text in zip(shown, figures, strict=True)]


def share_lines(every: pd.DataFrame, title: str, plural: str) -> list[str]:
    """A table of `prevalence`, for the terminal."""
    shares = every if len(every) <= MOST_LINES else every.nlargest(MOST_LINES, "share")
    figures = [
        f"{row.share:6.1%}" + ("" if pd.isna(row.low) else f"  ({row.low:.1%} to {row.high:.1%})")
        for row in shares.itertuples()
    ]
    heading = f"{title}:" if every["low"].hasnans else f"{title}, with 90% intervals:"
    rest = [f"  and {len(every) - len(shares):,} rarer {plural}"] * (len(shares) < len(every))
    return [heading, *aligned(shares.index, figures), *rest]


def not_compared(tables: dict[str, pd.DataFrame], lines: list[str], why: str) -> ByGroup:
    return ByGroup(tables, [*lines, "", f"The groups were not compared. {why}"])


def clear_differences(gaps: pd.DataFrame, shown: Callable[[float], str]) -> list[str]:
    """Those whose interval leaves out 0, the largest first."""
    clear = gaps[(gaps["low"] > 0) | (gaps["high"] < 0)]
    if clear.empty:
        return ["No difference between groups is clear: every 90% interval includes 0."]
    names, figures = [], []
    largest = clear.sort_values("difference", key=abs, ascending=False)[: MOST_LINES // 2]
    for row in largest.to_dict("records"):
        sign = 1 if row["low"] > 0 else -1
        ahead, behind = (row["group"], row["other"])[::sign]
        low, high = (shown(sign * end) for end in (row["low"], row["high"])[::sign])
        names.append((f"{row['class']}: " if "class" in row else "") + f"{ahead} over {behind}")
        figures.append(f"{shown(sign * row['difference']):>6}  ({low} to {high})")
    heading = f"Clear differences, {len(clear):,} of {len(gaps):,}, with 90% intervals:"
    more = len(clear) - len(largest)
    rest = [f"  and {counted(more, 'smaller one')}, in {CONTRASTS}"] * bool(more)
    luck = ["  Of pairs that are really equal, about one in ten would be listed."] * (len(gaps) > 1)
    return [heading, *aligned(names, figures), *rest, *luck]
