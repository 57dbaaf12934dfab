"""What the reports on ratings, comparisons and tags share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowd_models.reporting.findings import Findings, aligned

MOST_ROWS = 60
_MOST_FLAGGED = 200
_MOST_WORKERS = 500
_SHOWN = 10
# With these the results stand, though they may be too sure.
_NOT_GRAVE = ("correlated", "lone_ticks", "disconnected", "overlap", "sparse", "gold_not_random")

type Habits = Mapping[str, tuple[str, Callable[[float], str]]]


class AnswerFindings(Findings):
    @property
    @abstractmethod
    def habits(self) -> Habits:
        """The title and format of each column of `workers` that has an interval."""

    @property
    def grave(self) -> bool:
        return self.unmixed or any(each.code not in _NOT_GRAVE for each in self.other_problems)

    def sections(self) -> dict[str, Any]:
        table = self.workers[self.workers["votes"] > 0]
        table = table.assign(name=table.index).sort_values("votes", ascending=False, kind="stable")
        flagged = table[table["flag"] != ""]
        crowd = {
            "listed": table[:_MOST_WORKERS].to_dict("records"),
            "flagged": flagged[:_MOST_FLAGGED].to_dict("records"),
            "n_flagged": len(flagged),
            "n_voters": len(table),
            "their_share": flagged["votes"].sum() / table["votes"].sum(),
        }
        return {"crowd": crowd, "n_gold": len(self.data.gold)}


def charted(table: pd.DataFrame, ends: tuple[float, float]) -> list[dict[str, Any]]:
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
