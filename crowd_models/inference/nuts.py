"""NUTS, by nutpie."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from crowd_models.data.annotations import Annotations
from crowd_models.inference.convergence import check_mixing
from crowd_models.inference.layout import shape_of
from crowd_models.inference.run import QUICK_CHECK, Plan, Run, stored_names, too_large
from crowd_models.inference.start import count_votes, first_guess, starting_state
from crowd_models.likelihood.votes import CONFUSION_DIMS, votes_of
from crowd_models.models.family import Form, blueprint_of
from crowd_models.models.priors import mean_shares

_TUNE = 600
# nutpie holds warm-up and unconstrained draws as well, and copies them all once.
_COPIES = 4


def run_nuts(
    model: pm.Model,
    plan: Plan,
    *,
    target_accept: float = 0.85,
    initvals: dict[str, Any] | None = None,
    var_names: Collection[str] = (),
    **nutpie_options: Any,
) -> Run:
    import nutpie  # slow to import, and Gibbs has no use for it

    if not 0 < target_accept < 1:
        raise ValueError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise ValueError(f"NUTS cannot sample the discrete {', '.join(discrete)}. Sum them out.")
    tune = _TUNE if plan.tune is None else max(plan.tune, 1)
    _check_size(model, plan, tune)
    starts = _majority_start(model, votes_of(model)) | (initvals or {})
    wanted = stored_names(model, var_names)
    compiled = nutpie.compile_pymc_model(model, initial_points=starts)
    # A blocking call would answer Ctrl-C with a trace padded with NaN.
    sampler = nutpie.sample(
        compiled,
        draws=plan.draws,
        tune=tune,
        chains=plan.chains,
        cores=plan.cores,
        seed=plan.seed,
        progress_bar=plan.progressbar,
        target_accept=target_accept,
        save_warmup=False,
        blocking=False,
        **nutpie_options,
    )
    try:
        trace = sampler.wait()
    except BaseException:
        sampler.cancel()
        raise

    posterior, stats = (_bare(trace[group]) for group in ("posterior", "sample_stats"))
    posterior = posterior[wanted]
    # Its messages are None where there was no divergence, which netCDF cannot hold.
    stats = stats.map(lambda array: array.fillna("") if array.dtype == object else array)
    mixing = check_mixing([array.to_numpy() for array in posterior.values()], QUICK_CHECK)
    return Run(posterior, stats, mixing, {"tune": tune})


def _bare(group: xr.DataTree) -> xr.Dataset:
    dataset = group.to_dataset()
    return dataset.drop_vars(list(dataset.coords))


def _check_size(model: pm.Model, plan: Plan, tune: int) -> None:
    """Count what has named dimensions. nutpie cannot thin, so too much is refused."""
    size = sum(np.prod(shape_of(model, variable.name)) for variable in model.unobserved_RVs)
    n_bytes = 8.0 * size * _COPIES * plan.chains * (tune + plan.draws)
    if n_bytes > _COPIES * plan.max_bytes:
        limit = f"{_COPIES} times max_bytes, {_COPIES * plan.max_bytes / 1e9:.3g} GB"
        what = f"NUTS on {size:,.0f} parameters"
        raise too_large(what, n_bytes, limit, 'fewer draws, method="gibbs", which thins, ')


def _majority_start(model: pm.Model, data: Annotations) -> dict[str, np.ndarray]:
    """Values for the free variables that we know. nutpie jitters them for each chain."""
    if blueprint := blueprint_of(model):
        values = starting_state(data, blueprint, first_guess(data)).variables()
    else:
        counts = count_votes(data, Form(), first_guess(data))
        named = model.named_vars_to_dims.get("confusion") == CONFUSION_DIMS
        values = {"confusion": mean_shares(counts.mT + 1)} if named else {}
    free = [variable.name for variable in model.free_RVs if variable.name in values]
    return {name: values[name].reshape(shape_of(model, name)) for name in free}
