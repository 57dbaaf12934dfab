"""NUTS, by nutpie."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from crowd_models._util.arguments import integer
from crowd_models._util.budget import Budget
from crowd_models._util.errors import InputError
from crowd_models.fit.layout import shape_of
from crowd_models.inference.convergence import check_mixing
from crowd_models.inference.nutpie_internals import with_jitter
from crowd_models.inference.run import QUICK_CHECK, Job, Plan, Run, stored_names, too_large

_TUNE = 600
_MOST_SWEEPS = 8
# nutpie holds warm-up and unconstrained draws as well, and copies them all once.
_COPIES = 4


def run_nuts(
    model: pm.Model,
    plan: Plan,
    job: Job,
    *,
    sweeps: int | None = None,
    target_accept: float = 0.85,
    initvals: dict[str, Any] | None = None,
    var_names: Collection[str] = (),
    **nutpie_options: Any,
) -> Run:
    """Sample with ``sweeps`` trajectories for each stored draw.

    By default that is 1. If the chains then mix poorly, and time and memory allow, they are run
    once more with as many as they seem to need.
    """
    import nutpie  # slow to import, and Gibbs has no use for it

    if not 0 < target_accept < 1:
        raise InputError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise InputError(f"NUTS cannot sample the discrete {', '.join(discrete)}. Sum them out.")
    wanted = stored_names(model, var_names)
    tune = _TUNE if plan.tune is None else max(plan.tune, 1)
    first = 1 if sweeps is None else integer("sweeps", sweeps, 1)
    room = _room(model, plan, tune, first)
    starts = job.start() | (initvals or {})
    if starts:
        compiled = nutpie.compile_pymc_model(model, initial_points=starts)
    else:
        # With no start from the votes, nutpie's jitter of ±1 sends some chains to the mirror mode.
        compiled = with_jitter(nutpie.compile_pymc_model(model, jitter_rvs=set()), 0.1)
    options: dict[str, Any] = {"tune": tune, "chains": plan.chains, "cores": plan.cores}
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
        work = int(result.sample_stats["n_steps"].sum()) * job.step_work
        needed = max(math.ceil(plan.chains * plan.draws / 3 / result.mixing.min_ess), 2)
        if (more := min(needed, _MOST_SWEEPS, room, Budget.nuts_rerun // work)) > 1:
            return run(more)
    return result


def _thinned(trace: xr.DataTree, names: list[str], each: int) -> tuple[xr.Dataset, xr.Dataset]:
    """Every ``each``-th draw and its statistics, without coordinates. No divergence is lost."""
    groups = trace["posterior"].to_dataset()[names], trace["sample_stats"].to_dataset()
    posterior, stats = (group.drop_vars(list(group.coords)) for group in groups)
    diverging = stats["diverging"].coarsen(draw=each).any()
    kept = {"draw": np.arange(each - 1, posterior.sizes["draw"], each)}
    if each > 1:
        posterior, stats = posterior.isel(kept), stats.isel(kept).assign(diverging=diverging)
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
