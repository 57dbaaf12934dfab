"""A toolkit that fits, reads and simulates the models that are made of pooled effects."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arguments import Settings, shaped_like
from crowd_models._util.errors import InputError, listed
from crowd_models.core.fit import LAPLACE, Draws, Fit, FitInfo, some_units, with_info
from crowd_models.core.kind import (
    CanUpdate,
    Kind,
    News,
    Plan,
    Run,
    RunOptions,
    Simulation,
    StudyDesign,
)
from crowd_models.core.layout import lay_out, read_fit
from crowd_models.data.answers import MISMATCH, Answers, require
from crowd_models.data.joining import FlatAnswers, joined, with_more_gold
from crowd_models.inference.effects import PooledModel, Values, typical_crowd
from crowd_models.inference.labelling import answers_in
from crowd_models.inference.runner import run_nuts, sample_quietly

if TYPE_CHECKING:
    import pymc as pm

# The fast fit keeps as many draws as these allow.
_MOST_VALUES = 5_000_000  # stored numbers
_MOST_WORK = 20_000_000  # answers × draws
_FEWEST_PAIRS = 20
_MOST_PAIRS = 200
_WORK_PER_ANSWER = 12  # multiplications, in a gradient


class FastFitted(Protocol):
    """An `Approximation`, or several that are drawn from together."""

    mode: np.ndarray
    converged: bool

    def draws(self, n_pairs: int, rng: np.random.Generator) -> Draws: ...


class PooledKind[D: FlatAnswers](Kind[D], CanUpdate[D]):
    """The part of a `Kind` that follows from its models."""

    pooled_models: Mapping[str, PooledModel[D]]
    limits: Mapping[str, tuple[float, float]]
    """Of the variables that `simulate` can be given, where they have any."""

    @abstractmethod
    def fast_fit(self, data: D, rng: np.random.Generator, /) -> xr.DataTree:
        """The first model's fit by Laplace's approximation."""

    @abstractmethod
    def blank(self, design: StudyDesign, rng: np.random.Generator, /) -> D:
        """A study of this design, with any answers in place of those to be drawn."""

    def truth_table(self, truth: np.ndarray, data: D, /) -> pd.Series | pd.DataFrame:
        return pd.Series(truth, data.items, name="truth")

    def model_for(self, name: str, data: D, /) -> PooledModel[D]:
        """A kind overrides this if a model's variables depend on the study."""
        return self.pooled_models[name]

    @property
    def models(self) -> Sequence[str]:
        return list(self.pooled_models)

    @property
    def samplers(self) -> Mapping[str, Callable[..., Run]]:
        return {"nuts": _run_nuts}

    def factory(self, model: str) -> Callable[..., pm.Model]:
        return self.pooled_models[model].factory

    def aggregate(self, data: D, run: RunOptions) -> xr.DataTree:
        unused = [*run.priors, *(["classifier"] if run.classifier is not None else [])]
        if unused:
            raise InputError(f"{listed(unused)} cannot be used with {self.name}.")
        if run.method not in (None, "nuts"):
            raise InputError(
                f'For {self.name}, method is "nuts" or the default, not {run.method!r}.'
            )
        if run.method or run.sampling:
            idata = sample_quietly(self.factory(self.models[0])(data), "nuts", run)
        else:
            seed = 0 if run.random_seed is None else run.random_seed
            idata = self.fast_fit(data, np.random.default_rng(seed))
        idata = with_info(idata, aggregate={"method": run.method, **run.sampling}, calibrated=True)
        idata.attrs["summary"] = read_fit(idata).description
        return idata

    def updated(self, fit: Fit[D], news: News) -> D:
        data = fit.data if news.answers is None else joined(fit.data, news.answers)
        if news.gold is not None:
            data = with_more_gold(data, news.gold, news.gold_chosen)
        return data.described(news.tables)

    def checked(self, fit: Fit[D]) -> Fit[D]:
        """With only the model's variables among its draws, and all of those."""
        require(fit.info.model in self.models, f"{fit.info.model!r} is no model of {self.name}")
        model = self.model_for(fit.info.model, fit.data)
        sizes = model.sizes(fit.data)
        draws = {}
        for name, dims in model.dims.items():
            if name in fit.constants:  # fixed by `pm.do`
                fixed = fit.constants[name]
                draws[name] = np.broadcast_to(fixed, (fit.n_draws, *fixed.shape))
            else:
                require(name in fit.draws, f"its posterior has no {name!r}")
                draws[name] = fit.draws[name]
            require(draws[name].shape[1:] == tuple(sizes[dim] for dim in dims), MISMATCH)
        return replace(fit, draws=draws)

    def simulate(
        self, model: str, design: StudyDesign, given: Settings, rng: np.random.Generator
    ) -> Simulation:
        """The workers come from a crowd at the middle of the priors."""
        pooled = self.pooled_models[model]
        blank = self.blank(design, rng)
        effects = typical_crowd(pooled.effects(blank), pooled.sizes(blank), rng)
        variables = pooled.variables(effects, blank, np)
        for name, value in given.items():
            if name not in variables:
                raise InputError(f"{name} is not a variable of this model: {', '.join(variables)}.")
            variables[name] = shaped_like(name, value, np.shape(variables[name]))
            low, high = self.limits.get(name, (-np.inf, np.inf))
            if variables[name].min() < low or variables[name].max() > high:
                raise InputError(f"{name} must lie between {low:g} and {high:g}.")
        with np.errstate(divide="ignore"):  # a given rate can be 0 or 1
            answers, truth = pooled.draw(variables, blank, rng)
        said: Settings = {blank.per_answer[-1]: answers}
        data = replace(blank, **said)
        return Simulation(data, self.truth_table(truth, data), variables)


def _run_nuts(model: pm.Model, plan: Plan, **options: Any) -> Run:
    """Chains start at the middle of the priors, where workers are better than chance."""
    return run_nuts(model, plan, {}, _WORK_PER_ANSWER * answers_in(model).n_votes, **options)


def drawn[D: Answers](
    model: PooledModel[D], data: D, found: FastFitted, rng: np.random.Generator
) -> xr.DataTree:
    """A fit with as many draws from the approximation as are affordable."""
    affordable = min(_MOST_VALUES // len(found.mode), _MOST_WORK // data.n_votes)
    n_draws = 2 * int(np.clip(affordable // 2, _FEWEST_PAIRS, _MOST_PAIRS))
    effects = found.draws(n_draws // 2, rng)
    draws: Draws = {}
    for at in range(n_draws):
        each = {name: values[at] for name, values in effects.items()}
        for name, value in model.variables(each, data, np).items():
            if name not in draws:
                draws[name] = np.empty((1, n_draws, *np.shape(value)))
            draws[name][0, at] = value
    posterior = {name: (("chain", "draw", *model.dims[name]), x) for name, x in draws.items()}
    info = FitInfo(model.name, {}, LAPLACE, {"converged": int(found.converged)})
    return lay_out(data, info, xr.Dataset(posterior), xr.Dataset())


def unit_log_likelihoods[D: Answers](
    fit: Fit[D],
    draws: Callable[[int], np.ndarray],
    units: pd.Index,
    of_draw: Callable[[Values, D], np.ndarray],
) -> tuple[pd.Index, np.ndarray]:
    """`HasLikelihood`, from a function that gives all the ``units``' values under one draw."""
    some = some_units(np.arange(len(units)), str(units.name))
    values = [
        of_draw({name: each[at] for name, each in fit.draws.items()}, fit.data)[some]
        for at in draws(len(some))
    ]
    return units[some], np.array(values)
