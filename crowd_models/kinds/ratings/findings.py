"""What a fit of ratings shows, in the terms of the report and the command line."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from crowd_models.kinds.ratings.anchoring import gold_sample
from crowd_models.kinds.ratings.groups import group_means, groups_of, scores_by_group
from crowd_models.kinds.ratings.summaries import scores
from crowd_models.kinds.shared.findings import (
    MOST_ROWS,
    AnswerFindings,
    Habits,
    charted,
    formatter,
    score_lines,
)

_BINS = 10
_ENDS = 10
_TO_REVIEW = 15
_MOST_RATINGS_SHOWN = 12


class RatingFindings(AnswerFindings):
    results_file = "scores.csv"

    @property
    def habits(self) -> Habits:
        shown = formatter(self.data.bounds)
        return {
            "offset": ("Offset", shown),
            "slope": ("Slope", "{:z.2f}".format),
            "noise": ("Noise", shown),
        }

    @cached_property
    def scores(self) -> pd.DataFrame:
        return scores(self.idata)

    @cached_property
    def groups(self) -> pd.DataFrame | None:
        return scores_by_group(self.fit, known, 0.9) if (known := groups_of(self.fit)) else None

    @property
    def is_anchored(self) -> bool:
        """Whether the scores are on the gold's standard."""
        return bool(gold_sample(self.data).mask.any())

    def results(self) -> pd.DataFrame:
        return self.scores

    def lines(self) -> list[str]:
        shown = formatter(self.data.bounds)
        if self.groups is not None:
            return score_lines(self.groups, "Mean scores by group", shown)
        return score_lines(self.scores, "The highest scores", shown)

    def sections(self) -> dict[str, Any]:
        ends, table = self.data.bounds, self.scores
        ordered = table[table["votes"] > 0].sort_values("score", ascending=False, kind="stable")
        few = len(ordered) <= MOST_ROWS
        known = groups_of(self.fit)
        counts, edges = np.histogram(table["score"], _BINS, ends)
        groups = table[:0] if self.groups is None else self.groups.nlargest(MOST_ROWS, "score")
        return super().sections() | {
            "votes": table["votes"],
            "shown": formatter(ends),
            "mean": table["score"].mean(),
            "margin": (table["high"] - table["low"])[np.isnan(self.data.known)].mean() / 2,
            "bins": list(zip(edges[:-1], edges[1:], counts, strict=True))[::-1],
            "groups": charted(groups, ends),
            "below": known and self.ranked_below(group_means(self.fit, known), known),
            "highest": charted(ordered if few else ordered[:_ENDS], ends),
            "lowest": [] if few else charted(ordered[-_ENDS:], ends),
            "disputed": self._disputed(),
        }

    def _disputed(self) -> list[dict[str, Any]]:
        """The items whose ratings differ most, once each worker's offset is taken off."""
        data = self.data
        levelled = pd.Series(data.value - self.workers["offset"].to_numpy()[data.worker])
        spread = levelled.groupby(data.item).std()
        rows = []
        for i in spread[np.isnan(data.known[spread.index])].dropna().nlargest(_TO_REVIEW).index:
            given = np.sort(data.value[data.item == i])
            some = given[
                np.linspace(0, len(given) - 1, min(len(given), _MOST_RATINGS_SHOWN)).astype(int)
            ]
            row = {"name": data.items[i], "score": self.scores["score"].iloc[i]}
            rows.append(row | {"ratings": some, "more": len(given) - len(some)})
        return rows


FINDINGS = RatingFindings
