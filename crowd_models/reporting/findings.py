"""What a fit shows, in the terms of the report."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models.calibration.agreement import Agreement, check_agreement
from crowd_models.checks.diagnosis import Diagnosis, diagnose, mirror_problems, overlap_problems
from crowd_models.fit.fit import as_fit
from crowd_models.inference.convergence import Mixing
from crowd_models.summaries.labels import label_probabilities, label_table
from crowd_models.summaries.prevalence import prevalence
from crowd_models.summaries.workers import workers

_GRAVE_R_HAT = 1.05
_GRAVE_ESS = 100
_METHODS = {"nuts": "NUTS", "gibbs": "Gibbs sampling", "em": "EM"}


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
    def diagnosis(self) -> Diagnosis | None:
        """None for a point estimate."""
        return None if self.fit.is_point else diagnose(self.idata)

    @property
    def calibrated(self) -> bool:
        return self.fit.info.calibrated

    @property
    def unsettled(self) -> list[str]:
        """The problems that a longer run would mend."""
        if found := self.diagnosis:
            return [
                p.message
                for p in Mixing(found.max_r_hat, found.min_ess, 0, 0).problems(found.divergences)
            ]
        stopped = ["EM stopped before it had converged. Raise max_iter."]
        return [] if self.fit.info.options.get("converged", 1) else stopped

    @cached_property
    def problems(self) -> list[str]:
        if self.diagnosis:
            return self.diagnosis.problems
        found = mirror_problems(self.fit) + self.unsettled + overlap_problems(self.data)
        # The first notes name the groups that copy, which only calibration discounts.
        agreement = self._agreement
        return found + (agreement.notes[: len(agreement.copies)] if agreement else [])

    @property
    def grave(self) -> bool:
        """Whether the labels are in doubt, and not only the last digit of the figures."""
        found = self.diagnosis
        if found and (found.max_r_hat > _GRAVE_R_HAT or not found.min_ess >= _GRAVE_ESS):
            return True
        return self.problems != self.unsettled

    @property
    def notes(self) -> list[str]:
        """What was checked, unless `description` or `problems` already says it."""
        if self.diagnosis:
            notes = self.diagnosis.notes
        else:
            notes = ["This is a point estimate, so there are no chains to check."]
            notes += self._agreement.notes if self._agreement else []
        said = " ".join([self.description, *self.problems])
        return [note for note in notes if note not in said]

    @cached_property
    def _agreement(self) -> Agreement | None:
        """None where calibration has looked already."""
        return None if self.calibrated else check_agreement(self.fit)

    @property
    def description(self) -> str:
        """The model, how it was fitted, and what calibration found."""
        attrs = self.idata.attrs
        if "summary" in attrs:
            return attrs["summary"]
        model, method = attrs.get("model", "PyMC"), _METHODS.get(attrs.get("method", ""), "MCMC")
        return f"A fit of the {model} model, by {method}. {attrs.get('calibration', '')}".strip()
