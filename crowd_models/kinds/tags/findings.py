"""What a fit of tags shows, in the terms of the report and the command line."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from crowd_models.data.tag_sets import joined_tags
from crowd_models.io.writing import with_probabilities
from crowd_models.kinds.shared.findings import MOST_ROWS, AnswerFindings, Habits
from crowd_models.kinds.tags.summaries import decided, label_probabilities, label_table, prevalence
from crowd_models.kinds.tags.tag_worker import Tally
from crowd_models.reporting.findings import share_lines
from crowd_models.summaries.labels import SURE

_TO_REVIEW = 20


class TagFindings(AnswerFindings):
    results_file = "labels.csv"

    @property
    def habits(self) -> Habits:
        return {
            "miss_rate": ("Misses", "{:.0%}".format),
            "false_alarm_rate": ("False alarms", "{:.1%}".format),
        }

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        return label_probabilities(self.idata)

    @cached_property
    def labels(self) -> pd.DataFrame:
        return label_table(self.probabilities, self.data)

    @cached_property
    def shares(self) -> pd.DataFrame:
        """`prevalence`, with the share of the answers that tick each tag as ``ticked``."""
        return prevalence(self.idata).assign(ticked=self.data.ticks.mean(axis=0))

    @cached_property
    def doubt(self) -> np.ndarray:
        """How far the probability of each tag of each item is from 0 or 1."""
        return 0.5 - np.abs(self.probabilities.to_numpy() - 0.5)

    def results(self) -> pd.DataFrame:
        joined = joined_tags(self.labels["label"])
        return with_probabilities(self.labels.assign(label=joined), self.probabilities)

    def lines(self) -> list[str]:
        sure = f"Of {len(self.labels):,} items, {self.counts()['sure']:,} have every tag decided"
        return [
            *share_lines(self.shares, "Tag shares", "tags"),
            f"{sure} with a probability of {SURE} or more.",
        ]

    def counts(self) -> dict[str, int]:
        return super().counts() | {"sure": int((self.doubt.max(axis=1) <= 1 - SURE).sum())}

    def sections(self) -> dict[str, Any]:
        data, votes, n_ticks = self.data, self.labels["votes"], Tally.of(self.data).n_ticks
        given = decided(self.probabilities.to_numpy())
        tags = self.shares.assign(
            name=data.tags, labelled=given.sum(axis=0), unsure=(self.doubt > 1 - SURE).sum(axis=0)
        )
        doubt = pd.Series((self.doubt * (votes.to_numpy() > 0)[:, None]).ravel())
        cells = np.divmod(doubt[doubt > 1 - SURE].nlargest(_TO_REVIEW).index, len(data.tags))
        review = [
            {"item": data.items[i], "tag": data.tags[t], "ticks": n_ticks[i, t]}
            | {"probability": self.probabilities.iloc[i, t], "votes": votes.iloc[i]}
            for i, t in zip(*cells, strict=True)
        ]
        return super().sections() | {
            "votes": votes,
            "tags": (tags if len(tags) <= MOST_ROWS else tags.nlargest(MOST_ROWS, "share")).to_dict(
                "records"
            ),
            "review": review,
            "sure": self.counts()["sure"],
            "minority": int((given & (2 * n_ticks <= votes.to_numpy()[:, None])).sum()),
        }


FINDINGS = TagFindings
