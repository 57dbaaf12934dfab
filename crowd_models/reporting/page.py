"""One self-contained HTML page. Its charts are CSS and SVG, which cost nothing to draw."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np
import xarray as xr

from crowd_models._util.arguments import File
from crowd_models._util.errors import InputError, Problem, counted, short
from crowd_models._util.writing import writing_file
from crowd_models.core.diagnosis import UNSETTLED, Diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import kind_of
from crowd_models.core.layout import item_notes
from crowd_models.reporting.outlook import outlook_values
from crowd_models.reporting.trend import trend_values
from crowd_models.stats.agreement import Agreement, agreement_in

TITLE = "title"
"""The attribute of a fit that holds the title of its report."""
_NAME_WIDTH = 160
_TEXT_WIDTH = 300
_GRAVE_R_HAT = 1.05
_GRAVE_ESS = 100


@dataclass(frozen=True)
class Findings:
    """What the frame of the page asks of a fit, whatever its kind of answer."""

    fit: Fit
    diagnosis: Diagnosis
    agreement: Agreement | None
    excused: Collection[str]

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
        """Whether the results are in doubt, and not only the last digit of the figures."""
        if any(problem.code not in self.excused for problem in self.other_problems):
            return True
        if "r_hat" in self.excused or not self.fit.info.has_chains or self.fit.is_short:
            return False
        return self.diagnosis.max_r_hat > _GRAVE_R_HAT or not self.diagnosis.min_ess >= _GRAVE_ESS


@remembered
def agreement_of(fit: Fit) -> Agreement | None:
    """None if it cannot be computed, as when no two workers met."""
    try:
        found = agreement_in(kind_of(fit.data).units(fit.data))
    except InputError:
        return None
    return found if np.isfinite(found.alpha_low) else None


def with_title(idata: xr.DataTree, title: str | None) -> xr.DataTree:
    """A fit that shares its arrays with ``idata``, and whose report has this title."""
    result = idata.copy()
    if title:
        result.attrs[TITLE] = str(title)
    return result


def write_page(fit: Fit, path: File) -> None:
    kind = kind_of(fit.data)
    own = kind.page(fit)
    texts = item_notes(fit).get("text", {})
    page = _template(own.template).render(
        text_of=lambda item: short(texts.get(item, ""), _TEXT_WIDTH),
        found=Findings(fit, kind.diagnose(fit), agreement_of(fit), own.excused),
        data=fit.data,
        own_title=fit.idata.attrs.get(TITLE),
        today=date.today(),
        is_set=kind.form.cell == "set",
        trend=trend_values(fit),
        outlook=outlook_values(fit),
        version=version("crowd-models"),
        n_items=len(fit.data.items),
        **own.values,
    )
    with writing_file(path) as draft:
        draft.write_text(page, "utf-8")


@cache
def _template(source: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "flag": lambda code: code.replace("_", " ").capitalize(),
        "number": "{:,.0f}".format,
        "percent": _percent,
        "position": lambda share: f"{100 * share:.2f}%",
        "short": lambda name: short(name, _NAME_WIDTH),
    }
    return environment.from_string(source)


def _percent(share: float, digits: int = 0) -> str:
    """Rounding never makes all or nothing out of something else."""
    step = 10.0 ** (-digits - 2)
    if 0 < share < step / 2:
        return f"<{step:.{digits}%}"
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{digits}%}"
    return f"{share:.{digits}%}"
