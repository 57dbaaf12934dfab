"""`sample`, which runs NUTS or Gibbs and lays out the result."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from joblib import cpu_count

from crowd_models._util.arguments import integer, positive
from crowd_models._util.errors import ConvergenceWarning, InputError, warn
from crowd_models._util.types import Seed
from crowd_models.data.kind import kind_of
from crowd_models.inference.gibbs import run_gibbs
from crowd_models.inference.nuts import run_nuts
from crowd_models.inference.run import Plan, Run
from crowd_models.kernels.compilation import announce_compilation

SAMPLERS: dict[str, Callable[..., Run]] = {
    "nuts": run_nuts,
    "gibbs": lambda model, plan, job, **options: run_gibbs(model, plan, **options),
}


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
        ``target_accept`` (0.85), ``initvals``, and other arguments of `nutpie.sample`.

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
    if method not in SAMPLERS:
        raise InputError(f"method must be one of {', '.join(SAMPLERS)}, not {method!r}.")
    if method not in (kind := kind_of(model)).methods:
        raise kind.refusal(f"method={method!r}")
    plan = Plan(
        draws=integer("draws", draws, 1),
        tune=None if tune is None else integer("tune", tune, 0),
        chains=integer("chains", chains, 1),
        cores=cpu_count() if cores is None else integer("cores", cores, 1),
        seed=int(np.random.default_rng(random_seed).integers(2**63)),
        progressbar=bool(progressbar),
        max_bytes=float(positive("max_bytes", max_bytes, ())),
    )
    job = kind.prepare_run(model)
    with announce_compilation() if progressbar else nullcontext():
        run = SAMPLERS[method](model, plan, job, **options)
    if problems := run.mixing.problems(int(run.sample_stats["diverging"].sum())):
        warn(" ".join(problem.message for problem in problems), ConvergenceWarning)
    return job.lay_out(run, method)
