"""What a fit is: one typed record, stored as JSON in ``attrs["fit_info"]``."""

import json
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from typing import Any

import xarray as xr

from crowd_models._util.budget import Budget
from crowd_models._util.errors import InputError, Problem
from crowd_models.fit.migrations import info_of_format_1
from crowd_models.models import model_named
from crowd_models.models.worker_model import WorkerModel

FORMAT_VERSION = 3
CUSTOM = "custom"
_KEY = "fit_info"


@dataclass(frozen=True)
class Dependence:
    """What the votes and the gold show about mistakes that workers share."""

    correlated: bool
    independent_votes: float
    """How many independent votes the average item's votes are worth."""
    notes: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class FitInfo:
    model: str = CUSTOM
    """The name of a built-in model, or "custom"."""
    settings: dict[str, Any] | None = None
    """The factory's arguments; None unless the model is built in and unchanged."""
    method: str | None = None
    """"nuts", "gibbs", "em" or "laplace"; None for a result of `pm.sample`."""
    options: dict[str, int] = field(default_factory=dict)
    """How the method ran: ``tune``, ``sweeps`` and ``thin``, or ``prior`` and ``converged``."""
    aggregate: dict[str, Any] | None = None
    """The arguments of `aggregate`, if that made the fit."""
    calibrated: bool = False
    dependence: Dependence | None = None
    """As `calibrate` found it. Fits of format 1 did not record it."""
    has_votes: bool = True
    """False for a fit of a Dask frame, which holds no votes and no item ids."""
    budget: Budget = field(default_factory=Budget)

    @property
    def worker_model(self) -> WorkerModel | None:
        return None if self.model == CUSTOM else model_named(self.model)

    @property
    def has_chains(self) -> bool:
        return self.method not in ("em", "laplace")

    def to_attrs(self) -> dict[str, Any]:
        """The record, and copies of its main entries for people to read."""
        attrs = {"format_version": FORMAT_VERSION, "crowd_models_version": version("crowd-models")}
        attrs |= {_KEY: json.dumps(asdict(self)), "model": self.model}
        attrs |= {"settings": json.dumps(self.settings)}
        return attrs | ({"method": self.method} if self.method else {}) | self.options


def info_of(idata: xr.DataTree) -> FitInfo:
    """The record of a fit in any format, or of a result of `pm.sample`."""
    if _KEY in idata.attrs:
        return _from_json(idata.attrs[_KEY])
    if (named := idata["constant_data"].coords.get("worker_model")) is not None:
        return FitInfo(model=str(named.item()))
    if "format_version" not in idata.attrs and "confusion" in idata["posterior"]:
        return FitInfo()
    return FitInfo(**info_of_format_1(idata))


def with_info(idata: xr.DataTree, **changes: Any) -> xr.DataTree:
    """A result that shares its arrays with ``idata``, and has these changes in its record."""
    result = idata.copy()
    result.attrs.update(replace(info_of(idata), **changes).to_attrs())
    return result


def _from_json(text: str) -> FitInfo:
    try:
        fields = json.loads(text)
        fields["budget"] = Budget(**fields["budget"])
        if found := fields["dependence"]:
            problems = tuple(Problem(*each) for each in found["problems"])
            fields["dependence"] = Dependence(
                **found | {"notes": tuple(found["notes"]), "problems": problems}
            )
        return FitInfo(**fields)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f'This fit\'s record, attrs["{_KEY}"], cannot be read: {error}') from None
