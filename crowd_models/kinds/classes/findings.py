"""What a fit of classes shows, in the terms of the report and the command line."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models.data.ids import Column
from crowd_models.fit.fit import as_fit
from crowd_models.io.writing import with_probabilities
from crowd_models.kinds.classes.page import sections
from crowd_models.reporting.findings import Findings, share_lines
from crowd_models.summaries.group_shares import MOST_SHARES, GroupShares, group_shares
from crowd_models.summaries.labels import SURE, label_probabilities, label_table
from crowd_models.summaries.prevalence import prevalence

_ALLOWED_FOR = ("copies", "contradicted_gold", "gold_disagrees")  # by calibration


class ClassFindings(Findings):
    results_file = "labels.csv"

    def __init__(self, idata: xr.DataTree) -> None:
        as_fit(idata)  # it must be of classes, and hold the votes
        super().__init__(idata)

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        return label_probabilities(self.idata)

    @cached_property
    def labels(self) -> pd.DataFrame:
        return label_table(self.probabilities, self.data)

    @cached_property
    def shares(self) -> pd.DataFrame:
        return prevalence(self.idata)

    @cached_property
    def groups(self) -> tuple[Column, GroupShares] | None:
        known = self.data.covariates
        if "groups" not in known or len(known.group_names) > MOST_SHARES:
            return None
        groups = Column(known["groups"], known.group_names)
        return groups, group_shares(self.fit, groups)

    def largest_classes(self, n: int) -> pd.DataFrame:
        """At most ``n`` rows of `shares`, with each class's share of the votes as ``voted``."""
        votes = np.bincount(self.data.codes.label, minlength=len(self.data.classes))
        table = self.shares.assign(voted=votes / votes.sum())
        return table if len(table) <= n else table.nlargest(n, "share")

    @property
    def calibrated(self) -> bool:
        return self.fit.info.calibrated

    @property
    def grave(self) -> bool:
        allowed_for = _ALLOWED_FOR if self.calibrated else ()
        if any(problem.code not in allowed_for for problem in self.other_problems):
            return True
        return self.unmixed and not self.calibrated

    @property
    def gold_note(self) -> str:
        """What the gold shows, or how much of it would."""
        return self.diagnosis.notes[-1]

    def results(self) -> pd.DataFrame:
        return with_probabilities(self.labels, self.probabilities)

    def sections(self) -> dict[str, Any]:
        return sections(self)

    def lines(self) -> list[str]:
        sure = (
            f"{self.counts()['sure']:,} of {len(self.labels):,} labels have a probability of "
            f"{SURE} or more."
        )
        return [*share_lines(self.shares, "Class shares", "classes"), sure]

    def counts(self) -> dict[str, int]:
        sure = int((self.labels["probability"] >= SURE).sum())
        return super().counts() | {"classes": len(self.data.classes), "sure": sure}


FINDINGS = ClassFindings
