"""What a fit of comparisons shows, in the terms of the report and the command line."""

from functools import cached_property
from typing import Any

import pandas as pd

from crowd_models.data.comparisons import LEFT, TIE
from crowd_models.kinds.comparisons.summaries import scores
from crowd_models.kinds.shared.findings import (
    MOST_ROWS,
    AnswerFindings,
    Habits,
    charted,
    score_lines,
)

_SHOWN = "{:z.2f}".format
_MOST_SETS = 12


class ComparisonFindings(AnswerFindings):
    results_file = "scores.csv"

    @property
    def habits(self) -> Habits:
        return {
            "reliability": ("Reliability", "{:.2f}".format),
            "position_bias": ("Left bias", "{:+z.2f}".format),
            "tie_rate": ("Tie rate", "{:.0%}".format),
        }

    @cached_property
    def scores(self) -> pd.DataFrame:
        return scores(self.idata)

    def results(self) -> pd.DataFrame:
        return self.scores

    def lines(self) -> list[str]:
        largest = self.scores[self.scores["component"] == 0]
        scope = " in the largest set of linked items" * (len(largest) < len(self.scores))
        return score_lines(largest, f"The highest scores{scope}", _SHOWN)

    def sections(self) -> dict[str, Any]:
        table, outcome = self.scores.sort_values("rank", kind="stable"), self.data.outcome
        n_sets, ends = table["component"].nunique(), (table["low"].min(), table["high"].max())
        sets = [table[table["component"] == each] for each in range(min(n_sets, _MOST_SETS))]
        return super().sections() | {
            "votes": table["votes"],
            "shown": _SHOWN,
            "sets": [(len(each), charted(each[:MOST_ROWS], ends)) for each in sets],
            "n_sets": n_sets,
            "contenders": int((sets[0]["rank_low"] == 1).sum()),
            "left_share": (outcome == LEFT).sum() / max((outcome != TIE).sum(), 1),
        }


FINDINGS = ComparisonFindings
