"""A fit: its record, its answers and its draws."""

import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache, wraps
from importlib.metadata import version
from typing import Any, Concatenate

import numpy as np
import xarray as xr
from pydantic import TypeAdapter

from crowd_models._util.arguments import Settings
from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import InputError, Problem, counted, warn
from crowd_models._util.work import Budget
from crowd_models.data.answers import Answers

FORMAT_VERSION = 3
CUSTOM = "custom"
LAPLACE = "laplace"
_VERSION = version("crowd-models")
_KEY = "fit_info"
_METHODS = {
    "nuts": "NUTS",
    "gibbs": "Gibbs sampling",
    "em": "EM, a point estimate",
    LAPLACE: "Laplace's approximation",
}
_FEWEST_DRAWS = 20
_MOST_PAIRS = 500
# Format 1 did not name the model of a fit made by `pm.sample`; these variables give it away.
_MARKERS = {
    "pooling": "pooled_worker",
    "community_gaps": "community",
    "confusion": "biased_worker",
    "capacity": "honest_worker",
    "competence": "mace",
    "easiness": "glad",
}


type Draws = dict[str, np.ndarray]
"""Arrays by the name of their variable."""


@dataclass(frozen=True)
class Dependence:
    """What the votes and the gold show about mistakes that workers share."""

    correlated: bool
    independent_votes: float
    """How many independent votes the average item's votes are worth."""
    notes: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    gold_note: str = ""

    def __str__(self) -> str:
        return " ".join([*self.notes, self.gold_note]).strip()


@dataclass(frozen=True)
class FitInfo:
    model: str = CUSTOM
    """The name of a built-in model, or "custom"."""
    settings: Settings | None = None
    """The factory's arguments; None unless the model is built in and unchanged."""
    method: str | None = None
    """"nuts", "gibbs", "em" or "laplace"; None for a result of `pm.sample`."""
    options: dict[str, int] = field(default_factory=dict)
    """How the method ran: ``tune``, ``sweeps`` and ``thin``, or ``prior`` and ``converged``."""
    aggregate: Settings | None = None
    """The arguments of `aggregate`, if that made the fit."""
    calibrated: bool = False
    dependence: Dependence | None = None
    """As `calibrate` found it. Fits of format 1 did not record it."""
    has_votes: bool = True
    """False for a fit of a Dask frame, which holds no votes and no item ids."""
    earlier_format: int | None = None
    """The format that the fit was first saved in, if that is not today's."""

    @property
    def has_chains(self) -> bool:
        return self.method not in ("em", LAPLACE)

    def to_attrs(self) -> dict[str, object]:
        """The record, and copies of its main entries for people to read."""
        attrs: dict[str, object] = {
            "format_version": FORMAT_VERSION,
            "crowd_models_version": _VERSION,
        }
        attrs |= {_KEY: json.dumps(asdict(self)), "model": self.model}
        attrs |= {"settings": json.dumps(self.settings)}
        return attrs | ({"method": self.method} if self.method else {}) | self.options


_RECORD = TypeAdapter(FitInfo)


@dataclass(frozen=True, eq=False)
class Fit[D: Answers]:
    """A result, read into plain arrays."""

    idata: xr.DataTree
    info: FitInfo
    data: D
    draws: Draws
    """The posterior, with its chains end to end."""
    constants: Draws
    """The rest of the model's data, such as a variable that `pm.do` has fixed."""
    memory: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    """The results of the functions that are `remembered`."""

    @property
    def n_chains(self) -> int:
        return self.idata["posterior"].sizes["chain"]

    @property
    def n_draws(self) -> int:
        """In all the chains."""
        return self.n_chains * self.idata["posterior"].sizes["draw"]

    @property
    def is_point(self) -> bool:
        return self.info.method == "em"

    @property
    def is_short(self) -> bool:
        """Whether the draws are `aggregate`'s few. Format 2 had another name for that."""
        return bool(self.info.options.keys() & {"short", "empirical_bayes"})

    @cached_property
    def means(self) -> Draws:
        return self.constants | {name: values.mean(axis=0) for name, values in self.draws.items()}

    @property
    def description(self) -> str:
        """The model, and how it was fitted."""
        how = _METHODS.get(str(self.info.method), "MCMC")
        if "by_gradient" in self.info.options:
            how = "L-BFGS, a point estimate"
        if self.info.has_chains:
            draws = counted(self.n_draws // self.n_chains, "draw")
            how += f", {counted(self.n_chains, 'chain')} of {draws}"
        if self.is_short:
            how = f"EM, then {how}"
        if self.info.dependence and self.info.calibrated:
            how += ", and calibrated"
        return f"The {self.info.model} model, fitted by {how}."

    def need_draws(self, what: str) -> None:
        if self.is_point:
            raise InputError(
                f"{what} needs draws, and this is a point estimate from EM. "
                'Use sample(model, method="gibbs").'
            )

    def need_chains(self, what: str) -> None:
        self.need_draws(what)
        if not self.info.has_chains:
            raise InputError(f'{what} needs chains, and this fit has none. Use method="nuts".')

    def thinned(self, n: int) -> np.ndarray:
        """The positions of ``n`` evenly spaced draws, or of all if there are fewer."""
        return evenly_spaced(n, self.n_draws)

    def affordable(self, work: int) -> np.ndarray:
        """The draws that the budget allows, if each takes ``work`` multiplications."""
        return self.thinned(_n_affordable(work))

    def paired_draws(self, work: int) -> Iterator[Draws]:
        """About as many draws, one by one. Laplace's come in pairs, which stay together."""
        n_pairs = min(_n_affordable(work) // 2, _MOST_PAIRS)
        firsts = 2 * evenly_spaced(n_pairs, (self.n_draws + 1) // 2)
        positions = np.add.outer(firsts, [0, 1]).ravel()[: self.n_draws]
        for at in np.minimum(positions, self.n_draws - 1):
            yield {name: values[at] for name, values in self.draws.items()}


def _n_affordable(work: int) -> int:
    return max(Budget.summary // max(work, 1), _FEWEST_DRAWS)


def remembered[D: Answers, **P, T](
    function: Callable[Concatenate[Fit[D], P], T],
) -> Callable[Concatenate[Fit[D], P], T]:
    """Compute once for each `Fit`, so that a report, its files and its printout share the work."""

    @wraps(function)
    def recalled(fit: Fit[D], /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = function, args, *kwargs.items()
        if key not in fit.memory:
            fit.memory[key] = function(fit, *args, **kwargs)
        return fit.memory[key]

    return recalled


def info_of(idata: xr.DataTree) -> FitInfo:
    """The record of a fit in any format, or of a result of `pm.sample`."""
    info = _recorded(idata)
    saved_as = int(idata.attrs.get("format_version", FORMAT_VERSION))
    return replace(info, earlier_format=saved_as) if saved_as < FORMAT_VERSION else info


def _recorded(idata: xr.DataTree) -> FitInfo:
    if _KEY in idata.attrs:
        return _from_json(idata.attrs[_KEY])
    named = idata["constant_data"].coords.get("worker_model")
    if named is not None:
        return FitInfo(model=str(named.item()))
    if "format_version" not in idata.attrs and "confusion" in idata["posterior"]:
        return FitInfo()
    return _of_format_1(idata)


def with_info(idata: xr.DataTree, **changes: Any) -> xr.DataTree:
    """A result that shares its arrays with ``idata``, and has these changes in its record."""
    result = idata.copy()
    result.attrs.update(replace(info_of(idata), **changes).to_attrs())
    return result


@lru_cache(maxsize=4)  # each summary of a fit reads it again
def _from_json(text: str) -> FitInfo:
    try:
        return _RECORD.validate_python(json.loads(text))
    except ValueError as error:
        raise InputError(f'This fit\'s record, attrs["{_KEY}"], cannot be read: {error}') from None


def _of_format_1(idata: xr.DataTree) -> FitInfo:
    """From the separate attributes that format 1 had."""
    attrs = idata.attrs
    variables = {name for group in idata.children.values() for name in group.data_vars}
    guess = next((model for marker, model in _MARKERS.items() if marker in variables), "custom")
    options = ("tune", "sweeps", "thin", "prior", "converged")
    # `aggregate` left a summary, but a user may have written one on any other fit.
    aggregated = attrs.get("model") == "pooled_worker" and {"summary", "calibration"} <= set(attrs)
    return FitInfo(
        model=attrs.get("model", guess),
        settings=json.loads(attrs.get("settings", "null")),
        method=attrs.get("method"),
        options={name: int(attrs[name]) for name in options if name in attrs},
        aggregate={} if aggregated else None,
        calibrated="calibration" in attrs,
    )


def some_units(positions: np.ndarray, noun: str) -> np.ndarray:
    """Those that cross-validation uses: all, or the same random ones for every fit of a study."""
    if len(positions) > Budget.loo_items:
        warn(f"Used a random {Budget.loo_items:,} of the {counted(len(positions), noun)}.")
    return np.sort(np.random.default_rng(0).permutation(positions)[: Budget.loo_items])
