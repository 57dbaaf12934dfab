"""What the report and the command line ask of a fit, whatever its kind of answer."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError, Problem
from crowd_models.checks.agreement import Agreement, agreement
from crowd_models.checks.diagnosis import UNSETTLED, Diagnosis, diagnose
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import grouping
from crowd_models.data.kind import kind_of
from crowd_models.fit.notes import item_notes
from crowd_models.summaries.differences import MOST_GROUPS, GroupMeans, clearly_above, differences
from crowd_models.summaries.workers import workers

MOST_LINES = 20
_GRAVE_R_HAT = 1.05
_GRAVE_ESS = 100


class Findings(ABC):
    """Each table is computed once, on first use, so that files and the report can share it."""

    results_file: ClassVar[str]

    def __init__(self, idata: xr.DataTree) -> None:
        self.idata, self.fit = idata, kind_of(idata).read_fit(idata)
        self.data = self.fit.data

    @abstractmethod
    def results(self) -> pd.DataFrame:
        """By item, for `results_file`."""

    @abstractmethod
    def sections(self) -> dict[str, Any]:
        """What the kind's ``page.html`` needs."""

    @abstractmethod
    def lines(self) -> list[str]:
        """The main results, for the terminal."""

    def counts(self) -> dict[str, int]:
        """For one row of a summary of several fits."""
        data = self.data
        return {"votes": data.n_votes, "items": len(data.items), "workers": len(data.workers)}

    @property
    @abstractmethod
    def grave(self) -> bool:
        """Whether the results are in doubt, and not only the last digit of the figures."""

    @cached_property
    def workers(self) -> pd.DataFrame:
        return workers(self.idata)

    @cached_property
    def agreement(self) -> Agreement | None:
        """None if it cannot be computed, as when no two workers met."""
        with suppress(InputError):
            return found if np.isfinite((found := agreement(self.data)).alpha_low) else None
        return None

    @cached_property
    def notes(self) -> dict[str, pd.Series]:
        """The items' ``text``, and the ``pairs`` that they fall in, if the fit has those."""
        return item_notes(self.idata)

    def text_of(self, item: Hashable) -> str:
        return self.notes.get("text", {}).get(item, "")

    def ranked_below(self, means: GroupMeans, groups: Column) -> dict[Any, list[Any]] | None:
        """The groups that each group clearly beats; None if there are too many to compare."""
        if not 2 <= len(groups.values) <= MOST_GROUPS:
            return None
        pairs, items = self.notes.get("pairs", ()), self.data.items
        prompts = grouping("pairs", pairs, items) if len(pairs) == len(items) else None
        return clearly_above(differences(means, groups, prompts, 0.9))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.idata)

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
    def has_chains(self) -> bool:
        return self.fit.info.has_chains

    @property
    def unmixed(self) -> bool:
        found = self.diagnosis
        return self.has_chains and (
            found.max_r_hat > _GRAVE_R_HAT or not found.min_ess >= _GRAVE_ESS
        )

    @property
    def description(self) -> str:
        """The model, and how it was fitted."""
        return self.fit.description


def aligned(names: Sequence[Any], figures: Sequence[str]) -> list[str]:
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
