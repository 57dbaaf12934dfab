"""`sample`, and NUTS by nutpie."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from joblib import cpu_count

from crowd_models._util.arguments import Seed, Settings, integer, positive
from crowd_models._util.errors import ConvergenceWarning, InputError, listed, warn
from crowd_models._util.work import Budget
from crowd_models.core.diagnosis import QUICK_CHECK, check_mixing
from crowd_models.core.fit import Draws
from crowd_models.core.kind import Plan, Run, RunOptions, kind_of, refusal
from crowd_models.inference.labelling import answers_in, assemble, shape_of
from crowd_models.kernels.compilation import announce_compilation

if TYPE_CHECKING:
    import pymc as pm


_METHODS = ("nuts", "gibbs")
_TUNE = 600
_MOST_SWEEPS = 8
_JITTER = 0.1
_WIDE_JITTER = 1.0
_DRAWS_PER_ESS = 3  # what a second run aims at
# nutpie holds warm-up and unconstrained draws as well, and copies them all once.
_COPIES = 4


def sample(
    model: pm.Model,
    *,
    method: str = "nuts",
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    max_bytes: float = 1e9,
    **options: Any,
) -> xr.DataTree:
    """Draw from a model's posterior, with chains that start near the majority vote.

    A `ConvergenceWarning` says so if the chains have not converged.

    Parameters
    ----------
    model
        From a factory such as `biased_worker`, or your own with `observe_votes`.
    method
        "nuts" works for any model with votes. "gibbs" draws from the same posterior many times
        faster, for built-in models of classes that have not been changed.
    draws, tune, chains
        The draws kept and the warm-up steps per chain, and the number of chains. By default
        ``tune`` is 600 for NUTS and 300 for Gibbs.
    cores
        All, by default. The draws do not depend on it.
    random_seed
        An integer or a NumPy generator.
    progressbar
        Show progress on standard error.
    max_bytes
        The memory allowed for stored draws. Past it, Gibbs keeps fewer draws and warns. NUTS cannot
        do that, and needs about four times as much while it runs, so it refuses.
    **options
        ``sweeps``: the sampler's steps per stored draw. By default it starts at 1, and grows
        if the slowest parameters mix poorly and the data are not large. ``var_names``: the
        variables to store; the result functions need the model's main ones. For NUTS also
        ``target_accept`` (0.85, or 0.95 for `correlated_worker`), ``initvals``, and other arguments
        of `nutpie.sample`.

    Returns
    -------
    xarray.DataTree
        The fit: ArviZ's groups ``posterior``, ``sample_stats``, ``observed_data`` and
        ``constant_data``.

    Examples
    --------
    >>> model = cm.honest_worker(votes)
    >>> idata = cm.sample(model, method="gibbs", random_seed=0, progressbar=False)
    >>> idata.posterior["capacity"].shape
    (4, 1000, 5)
    """
    if method not in _METHODS:
        raise InputError(f"method must be one of {', '.join(_METHODS)}, not {method!r}.")
    kind = kind_of(answers_in(model))
    if method not in kind.samplers:
        raise refusal(kind.name, f"method={method!r}")
    plan = Plan(
        draws=integer("draws", draws, 1),
        tune=None if tune is None else integer("tune", tune, 0),
        chains=integer("chains", chains, 1),
        cores=cpu_count() if cores is None else integer("cores", cores, 1),
        seed=int(np.random.default_rng(random_seed).integers(2**63)),
        progressbar=bool(progressbar),
        max_bytes=float(positive("max_bytes", max_bytes, ())),
    )
    with announce_compilation() if progressbar else nullcontext():
        run = kind.samplers[method](model, plan, **options)
    if problems := run.mixing.problems(int(run.sample_stats["diverging"].sum())):
        warn(" ".join(problem.message for problem in problems), ConvergenceWarning)
    idata = assemble(model, run.posterior, run.sample_stats, method, run.options)
    return idata if options.get("var_names") else kind.completed(idata)


def run_nuts(
    model: pm.Model,
    plan: Plan,
    starts: Draws,
    step_work: int,
    *,
    stay_near: bool = False,
    sweeps: int | None = None,
    target_accept: float = 0.85,
    initvals: Draws | None = None,
    var_names: Collection[str] = (),
    **nutpie_options: object,
) -> Run:
    """Sample with ``sweeps`` trajectories for each stored draw.

    By default that is 1. If the chains then mix poorly, and time and memory allow, they are run
    once more with as many as they seem to need. ``starts`` are the values of free variables that
    the answers suggest, and ``step_work`` counts the multiplications in one gradient. Chains
    begin within 1 of the starts on the unconstrained scale, or much closer with ``stay_near``.
    """
    import nutpie

    from crowd_models.inference.compiling import compile_model

    if not 0 < target_accept < 1:
        raise InputError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise InputError(f"NUTS cannot sample the discrete {', '.join(discrete)}. Sum them out.")
    wanted = stored_names(model, var_names)
    tune = _TUNE if plan.tune is None else max(plan.tune, 1)
    first = 1 if sweeps is None else integer("sweeps", sweeps, 1)
    room = _room(model, plan, tune, first)
    starts = starts | (initvals or {})
    # With no start from the votes, a wide jitter sends some chains to the mirror mode.
    compiled = compile_model(model, starts, _WIDE_JITTER if starts and not stay_near else _JITTER)
    options: Settings = {"tune": tune, "chains": plan.chains, "cores": plan.cores}
    options |= {"seed": plan.seed, "progress_bar": plan.progressbar, "save_warmup": False}
    options |= {"target_accept": target_accept, **nutpie_options}

    def run(each: int) -> Run:
        # A blocking call would answer Ctrl-C with a trace padded with NaN.
        sampler = nutpie.sample(compiled, draws=plan.draws * each, blocking=False, **options)
        try:
            trace = sampler.wait()
        except BaseException:
            sampler.cancel()
            raise
        posterior, stats = _thinned(trace, wanted, each)
        mixing = check_mixing([array.to_numpy() for array in posterior.values()], QUICK_CHECK)
        return Run(posterior, stats, mixing, {"tune": tune, "sweeps": each})

    result = run(first)
    if sweeps is None and result.mixing.is_poor(plan.chains, plan.draws):
        work = int(result.sample_stats["n_steps"].sum()) * step_work
        needed = max(
            math.ceil(plan.chains * plan.draws / _DRAWS_PER_ESS / result.mixing.min_ess), 2
        )
        more = min(needed, _MOST_SWEEPS, room, Budget.nuts_rerun // work)
        if more > 1:
            return run(more)
    return result


def _thinned(trace: xr.DataTree, names: list[str], each: int) -> tuple[xr.Dataset, xr.Dataset]:
    """Every ``each``-th draw and its statistics, without coordinates. No divergence is lost."""
    groups = trace["posterior"].to_dataset()[names], trace["sample_stats"].to_dataset()
    posterior, stats = (group.drop_vars(list(group.coords)) for group in groups)
    diverging = stats["diverging"].coarsen(draw=each).any()
    kept = {"draw": np.arange(each - 1, posterior.sizes["draw"], each)}
    if each > 1:
        posterior = posterior.isel(kept)
        stats = stats.isel(kept).assign(diverging=diverging)
    # The messages are None where there was no divergence, which netCDF cannot hold.
    return posterior, stats.map(lambda array: array.fillna("") if array.dtype == object else array)


def _room(model: pm.Model, plan: Plan, tune: int, least: int) -> int:
    """The most sweeps per draw that memory allows. Only named dimensions count towards it."""
    size = sum(math.prod(shape_of(model, variable.name)) for variable in model.unobserved_RVs)
    bytes_per_draw = 8 * size * plan.chains
    room = int(plan.max_bytes // bytes_per_draw - tune) // plan.draws
    if room < least:
        n_bytes = _COPIES * bytes_per_draw * (tune + least * plan.draws)
        limit = f"{_COPIES} times max_bytes, {_COPIES * plan.max_bytes / 1e9:.3g} GB"
        what = f"NUTS on {size:,} parameters"
        raise too_large(what, n_bytes, limit, 'fewer draws, method="gibbs", which thins, ')
    return room


def stored_names(model: pm.Model, var_names: Collection[str]) -> list[str]:
    """The variables asked for; by default all."""
    names = [variable.name for variable in model.unobserved_RVs]
    if unknown := sorted(set(var_names) - set(names)):
        raise InputError(f"var_names has {listed(unknown)}, but the model has {listed(names)}.")
    return [name for name in names if not var_names or name in var_names]


def too_large(what: str, n_bytes: float, limit: str, way_out: str) -> InputError:
    return InputError(
        f"{what} would take {n_bytes / 1e9:.3g} GB, over {limit}. Use {way_out}fit_em, or a model "
        "with fewer parameters, such as honest_worker; or raise max_bytes."
    )


def sample_quietly(model: pm.Model, method: str, run: RunOptions, **options: Any) -> xr.DataTree:
    """`sample` for `aggregate`, whose diagnosis has all that it would warn of."""
    options |= run.sampling | {"random_seed": run.random_seed, "progressbar": run.progressbar}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return sample(model, method=method, **options)
