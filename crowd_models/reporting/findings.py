"""What a fit shows, in the terms of the report."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import Problem
from crowd_models.calibration.forecast import Forecast
from crowd_models.calibration.predictor import predictor_of
from crowd_models.checks.diagnosis import UNSETTLED, Diagnosis, dependence_of, diagnose
from crowd_models.fit.fit import as_fit
from crowd_models.summaries.labels import label_probabilities, label_table
from crowd_models.summaries.prevalence import prevalence
from crowd_models.summaries.workers import workers

_GRAVE_R_HAT = 1.05
_GRAVE_ESS = 100
_ALLOWED_FOR = ("copies", "contradicted_gold", "gold_disagrees")  # by calibration


class Findings:
    """Each table is computed once, on first use, so that files and the report can share it."""

    def __init__(self, idata: xr.DataTree) -> None:
        self.idata, self.fit = idata, as_fit(idata)
        self.data = self.fit.data

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        return label_probabilities(self.idata)

    @cached_property
    def labels(self) -> pd.DataFrame:
        return label_table(self.probabilities, self.data)

    @cached_property
    def workers(self) -> pd.DataFrame:
        return workers(self.idata)

    @cached_property
    def shares(self) -> pd.DataFrame:
        return prevalence(self.idata)

    def largest_classes(self, n: int) -> pd.DataFrame:
        """At most ``n`` rows of `shares`, with each class's share of the votes as ``voted``."""
        votes = np.bincount(self.data.codes.label, minlength=len(self.data.classes))
        table = self.shares.assign(voted=votes / votes.sum())
        return table if len(table) <= n else table.nlargest(n, "share")

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.idata)

    @property
    def calibrated(self) -> bool:
        return self.fit.info.calibrated

    @property
    def problems(self) -> list[Problem]:
        return list(map(Problem, self.diagnosis.codes, self.diagnosis.problems))

    @property
    def unsettled(self) -> bool:
        """Whether there is a problem that a longer run would mend."""
        return any(code in UNSETTLED for code in self.diagnosis.codes)

    @property
    def other_problems(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.code not in UNSETTLED]

    @property
    def grave(self) -> bool:
        """Whether the labels are in doubt, and not only the last digit of the figures."""
        allowed_for = _ALLOWED_FOR if self.calibrated else ()
        if any(problem.code not in allowed_for for problem in self.other_problems):
            return True
        found, by_forecast = self.diagnosis, isinstance(predictor_of(self.fit), Forecast)
        unmixed = found.max_r_hat > _GRAVE_R_HAT or not found.min_ess >= _GRAVE_ESS
        return unmixed and not self.fit.is_point and not by_forecast

    @cached_property
    def crowd_notes(self) -> Sequence[str]:
        """What the votes and the gold show, and cannot show, about shared mistakes."""
        return dependence_of(self.fit).notes

    @property
    def description(self) -> str:
        """The model, and how it was fitted."""
        return self.fit.description
