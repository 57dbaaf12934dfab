"""Gibbs sampling: draw each item's class, then the parameters given those classes."""

import math
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from rich.console import Console
from rich.progress import Progress

from crowd_models._util.arguments import integer
from crowd_models._util.budget import Budget
from crowd_models._util.errors import warn
from crowd_models._util.threads import in_threads
from crowd_models.fit.layout import posterior_of
from crowd_models.inference.convergence import check_mixing
from crowd_models.inference.run import QUICK_CHECK, Plan, Run, stored_names, too_large
from crowd_models.inference.start import dispersed_guesses, starting_state
from crowd_models.kernels.sweeps import State, gibbs_loop
from crowd_models.models.labelling import unchanged

_TUNE = 300
_FEWEST_DRAWS = 50
_MOST_SWEEPS = 32
# Work is counted in multiplications: about one for each vote and class in a sweep.
_WORK_PER_CALL = 100_000_000  # a fraction of a second, so that Ctrl-C is heard


class Chain(NamedTuple):
    rng: np.random.Generator
    state: State
    labels: np.ndarray
    values: np.ndarray
    """The variables to store, end to end. The state's arrays are views of it."""


def run_gibbs(
    model: pm.Model, plan: Plan, *, sweeps: int | None = None, var_names: Collection[str] = ()
) -> Run:
    """Sample with ``sweeps`` passes over the votes for each stored draw.

    By default that starts at 1, and doubles while the slowest parameters mix poorly: every other
    draw so far is kept, and the chains run on to replace the rest.
    """
    data, specification = unchanged(model, "Gibbs sampling")
    workers, n_classes = specification.worker_model, len(data.classes)
    guesses = list(dispersed_guesses(data, plan.chains, np.random.default_rng(plan.seed)))
    starts = [starting_state(data, specification, np.eye(n_classes)[each]) for each in guesses]
    start = starts[0]
    wanted = stored_names(model, var_names)
    stored = {name: array for name, array in start.variables().items() if name in wanted}
    bounds = np.cumsum([0, *(array.size for array in stored.values())])
    places = {name: slice(*bounds[i : i + 2]) for i, name in enumerate(stored)}

    thin = _thinning(plan, bounds[-1])
    n_draws, tune = plan.draws // thin, _TUNE if plan.tune is None else plan.tune
    draws = np.empty((plan.chains, n_draws, bounds[-1]))
    work = data.n_votes * n_classes + 8 * start.table.size
    most_sweeps = min(Budget.gibbs_draw // work, _MOST_SWEEPS) if sweeps is None else 0
    sweeps = thin * (1 if sweeps is None else integer("sweeps", sweeps, 1))

    seeds = np.random.SeedSequence(plan.seed).spawn(plan.chains)
    chains = [_chain(*each, places) for each in zip(seeds, starts, guesses, strict=True)]
    loop = gibbs_loop(workers.update, workers.overrelax or workers.update)
    priors = specification.class_prior.concentration, specification.prior
    constants = *priors, workers.emission.design(data), workers.emission.votes(data)
    sweeps_per_call = max(_WORK_PER_CALL // work, 1)

    def run_chain(each: int, part: slice, c: int) -> None:
        rng, state, labels, values = chains[c]
        loop(rng, state, *constants, labels, values, each, draws[c, part])

    with Progress(console=Console(stderr=True), disable=not plan.progressbar) as progress:

        def advance(title: str, calls: list[tuple[int, slice]]) -> None:
            for each, part in (
                progress.track(calls, description=title) if plan.progressbar else calls
            ):
                in_threads(partial(run_chain, each, part), range(plan.chains), plan.cores)

        # Warm-up draws all land on the first slot, which is then overwritten.
        left = range(tune, 0, -sweeps_per_call)
        advance("Warming up", [(min(n, sweeps_per_call), slice(1)) for n in left])
        kept = 0
        while True:
            block = max(sweeps_per_call // sweeps, 1)
            calls = [(sweeps, slice(first, first + block)) for first in range(kept, n_draws, block)]
            advance(f"Sampling, {sweeps} sweeps per draw" if sweeps > 1 else "Sampling", calls)
            mixing = check_mixing([draws], QUICK_CHECK)
            if 2 * sweeps > most_sweeps or not mixing.is_poor(plan.chains, n_draws):
                break
            kept, sweeps = n_draws // 2, 2 * sweeps
            for row in range(kept):
                draws[:, row] = draws[:, 2 * row + 1]

    posterior = posterior_of(model, {name: draws[..., place] for name, place in places.items()})
    if extras := [name for name in wanted if name not in stored]:
        added = pm.compute_deterministics(
            posterior, var_names=extras, model=model, progressbar=False
        )
        posterior = posterior.assign({name: added[name].variable for name in extras})
    stats = xr.Dataset({"diverging": (("chain", "draw"), np.zeros(draws.shape[:2], bool))})
    return Run(posterior, stats, mixing, {"tune": tune, "sweeps": sweeps, "thin": thin})


def _thinning(plan: Plan, n_values: int) -> int:
    """Keep one draw in how many, to stay within the memory budget?"""
    bytes_per_draw = 8 * plan.chains * n_values
    room, fewest = int(plan.max_bytes // bytes_per_draw), min(_FEWEST_DRAWS, plan.draws)
    limit = f"max_bytes, {plan.max_bytes / 1e9:.3g} GB"
    if room < fewest:
        what = f"Even {fewest} draws per chain of {n_values:,} parameters"
        raise too_large(what, fewest * bytes_per_draw, limit, "")
    thin = math.ceil(plan.draws / room)
    if thin > 1:
        warn(
            f"All the draws would take {plan.draws * bytes_per_draw / 1e9:.3g} GB, over {limit}. "
            f"Thinning to one in {thin}: {plan.draws // thin} per chain."
        )
    return thin


def _chain(
    seed: np.random.SeedSequence, state: State, labels: np.ndarray, places: dict[str, slice]
) -> Chain:
    variables = state.variables()
    values = np.concatenate([variables[name].ravel() for name in places])
    views = {name: values[place].reshape(variables[name].shape) for name, place in places.items()}
    prevalence = views.pop("prevalence")
    state = state._replace(prevalence=prevalence, parameters=state.parameters._replace(**views))
    return Chain(np.random.Generator(np.random.SFC64(seed)), state, labels.astype(np.int32), values)
