"""Gibbs sampling: draw each item's class, then the parameters given those classes."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr
from joblib import cpu_count

from crowd_models._util.arguments import Seed, integer
from crowd_models._util.arrays import drawn_classes
from crowd_models._util.errors import warn
from crowd_models._util.work import Budget, in_threads, report_progress, showing_progress
from crowd_models.core.diagnosis import QUICK_CHECK, Mixing, check_mixing
from crowd_models.core.fit import Draws
from crowd_models.core.kind import Plan, Run
from crowd_models.inference.labelling import posterior_of
from crowd_models.inference.runner import stored_names, too_large
from crowd_models.kinds.classes.class_prior import TERM_DIMS, ConditionalPrior, Terms
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.em import (
    dispersed_guesses,
    starting_state,
    warn_if_workers_never_meet,
)
from crowd_models.kinds.classes.kernels.conditionals import State, gibbs_loop
from crowd_models.kinds.classes.models.sturdy_worker import known_posterior
from crowd_models.kinds.classes.specification import Specification, unchanged
from crowd_models.kinds.classes.weights import Voters, voters_of

if TYPE_CHECKING:
    import pymc as pm

_TUNE = 300
_FEWEST_DRAWS = 50
_MOST_SWEEPS = 32
_BETWEEN_UPDATES = 16
_PYTHON_STEP = 500_000
_WORK_PER_CALL = 100_000_000  # a fraction of a second, so that Ctrl-C is heard
_SHORT_CHAINS = 4
_SHORT_TUNE, _SHORT_SWEEPS, _SHORT_MOST_SWEEPS = 50, 2, 16
_SHORT_FEWEST_DRAWS, _SHORT_USUAL_DRAWS, _SHORT_MOST_DRAWS = 50, 100, 500
_LONGEST = 10  # times the budget of a run, if it mixes poorly


class Chain(NamedTuple):
    rng: np.random.Generator
    terms: Terms
    state: State
    labels: np.ndarray
    values: np.ndarray
    """The variables to store, end to end. The terms and parameters are views of it."""


def run_gibbs(
    model: pm.Model, plan: Plan, *, sweeps: int | None = None, var_names: Collection[str] = ()
) -> Run:
    """Sample with ``sweeps`` passes over the votes for each stored draw.

    By default that starts at 1, and doubles while the slowest parameters mix poorly.
    """
    import pymc as pm  # slow, and `aggregate` uses this file without it

    data, specification = unchanged(model, "Gibbs sampling")
    warn_if_workers_never_meet(data)
    wanted = stored_names(model, with_class_prior(model, var_names))
    if sweeps is None:
        limits = 1, min(Budget.gibbs_draw // sweep_work(data, specification), _MOST_SWEEPS)
    else:
        limits = integer("sweeps", sweeps, 1), 0
    with showing_progress(plan.progressbar):
        draws, mixing, attrs = run_chains(data, specification, plan, wanted, *limits)
    posterior = posterior_of(model, draws)
    if extras := [name for name in wanted if name not in draws]:
        added = pm.compute_deterministics(
            posterior, var_names=extras, model=model, progressbar=False
        )
        posterior = posterior.assign({name: added[name].variable for name in extras})
    return Run(posterior, no_divergences(posterior), mixing, attrs)


def no_divergences(posterior: xr.Dataset) -> xr.Dataset:
    """The ``sample_stats`` that ArviZ expects."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    return xr.Dataset({"diverging": (("chain", "draw"), np.zeros(shape, bool))})


def sweep_work(data: Annotations, specification: Specification) -> int:
    """In multiplications: one per vote and class, and about eight per cell of the table."""
    cells = math.prod(specification.worker_model.emission.shape(data))
    known = data.covariates
    # An exponential takes about 30, and a sweep needs several for each item and class.
    of_prior = (
        len(data.items)
        * len(data.classes)
        * (100 + 10 * len(known.feature_names) * ("features" in known))
    )
    return data.n_votes * len(data.classes) + 8 * cells + known.by_item * (of_prior + _PYTHON_STEP)


def run_chains(
    data: Annotations,
    specification: Specification,
    plan: Plan,
    wanted: Collection[str],
    sweeps: int,
    most_sweeps: int,
    watched: Callable[[Draws], Iterable[np.ndarray]] = lambda draws: draws.values(),
    guesses: list[np.ndarray] | None = None,
) -> tuple[Draws, Mixing, dict[str, int]]:
    """Draws of the ``wanted`` variables, how well they mixed, and how the chains were run.

    While what is ``watched`` mixes poorly, the sweeps per draw double, up to ``most_sweeps``: every
    other draw so far is kept, and the chains run on to replace the rest. ``guesses`` are the items'
    classes at the start of each chain.
    """
    workers, one_hot = specification.worker_model, np.eye(len(data.classes))
    if guesses is None:
        guesses = list(dispersed_guesses(data, plan.chains, np.random.default_rng(plan.seed)))
    starts = [starting_state(data, specification, one_hot[each]) for each in guesses]
    class_prior, (terms, state) = specification.class_prior, starts[0]
    stored = {**terms, **{k: v for k, v in state.parameters._asdict().items() if k in wanted}}
    bounds = np.cumsum([0, *(array.size for array in stored.values())])
    places = {name: slice(*bounds[i : i + 2]) for i, name in enumerate(stored)}

    thin = _thinning(plan, bounds[-1])
    n_draws, tune = plan.draws // thin, _TUNE if plan.tune is None else plan.tune
    flat, sweeps = np.empty((plan.chains, n_draws, bounds[-1])), thin * sweeps
    draws = {
        name: flat[..., at].reshape(*flat.shape[:2], *stored[name].shape)
        for name, at in places.items()
    }

    seeds = np.random.SeedSequence(plan.seed).spawn(plan.chains)
    chains = [_chain(*each, places) for each in zip(seeds, starts, guesses, strict=True)]
    loop = gibbs_loop(workers.update, workers.overrelax or workers.update)
    votes = workers.emission.votes(data, class_prior.row)
    design: Any = workers.emission.design(data)
    if specification.weights is not None:
        voters = voters_of(data, specification.weights, class_prior.row)
        votes, design = voters.votes, (voters.worker, voters.weight, np.exp(voters.exposure))
        chains = [_by_voter(chain, voters) for chain in chains]
    constants = specification.prior, design, votes
    sweeps_per_call = max(_WORK_PER_CALL // sweep_work(data, specification), 1)

    def run_chain(each: int, part: slice, c: int) -> None:
        rng, terms, state, labels, values = chains[c]
        if not isinstance(class_prior, ConditionalPrior):
            loop(rng, state, *constants, labels, values, each, flat[c, part])
            return
        # The compiled loop can draw a group's shares, but not what is above or beside them.
        together = _BETWEEN_UPDATES if len(state.concentration) else 1
        for draw in flat[c, part]:
            for left in range(each, 0, -together):
                loop(rng, state, *constants, labels, values, min(left, together), draw[None])
                drawn = class_prior.update(rng, state.class_sizes, terms)
                state.class_prior[:], state.concentration[:] = drawn.table, drawn.concentration
                for name, value in drawn.terms.items():
                    terms[name][...] = value
            draw[:] = values

    # Warm-up draws all land on the first slot, which is then overwritten.
    calls = [(min(n, sweeps_per_call), slice(1)) for n in range(tune, 0, -sweeps_per_call)]
    kept = 0
    while True:
        block = max(sweeps_per_call // sweeps, 1)
        calls += [(sweeps, slice(first, first + block)) for first in range(kept, n_draws, block)]
        for done, (each, part) in enumerate(calls):
            report_progress("Sampling longer" if kept else "Sampling", done / len(calls))
            in_threads(partial(run_chain, each, part), range(plan.chains), plan.cores)
        mixing = check_mixing(watched(draws), QUICK_CHECK)
        if 2 * sweeps > most_sweeps or not mixing.is_poor(plan.chains, n_draws):
            return draws, mixing, {"tune": tune, "sweeps": sweeps, "thin": thin}
        kept, sweeps, calls = n_draws // 2, 2 * sweeps, []
        for row in range(kept):
            flat[:, row] = flat[:, 2 * row + 1]


def _by_voter(chain: Chain, voters: Voters) -> Chain:
    """With its counts and its table by voter, and not by worker."""
    (offsets, rows, _, _), n_classes = voters.votes, chain.state.class_sizes.shape[1]
    shape = len(voters.worker), n_classes, n_classes
    cells = rows.astype(np.int64) * n_classes + np.repeat(chain.labels, np.diff(offsets))
    counts = np.bincount(cells, minlength=math.prod(shape)).astype(float).reshape(shape)
    return chain._replace(state=chain.state._replace(counts=counts, table=np.empty(shape)))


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
    seed: np.random.SeedSequence,
    start: tuple[Terms, State],
    labels: np.ndarray,
    places: dict[str, slice],
) -> Chain:
    terms, state = start
    variables = {**terms, **state.parameters._asdict()}
    values = np.concatenate([variables[name].ravel() for name in places])
    views = {name: values[place].reshape(variables[name].shape) for name, place in places.items()}
    terms = {name: views.pop(name) for name in terms}
    state = state._replace(parameters=state.parameters._replace(**views))
    if len(terms) == 1:
        state = state._replace(class_prior=terms["prevalence"][None])
    rng = np.random.Generator(np.random.SFC64(seed))
    return Chain(rng, terms, state, labels.astype(np.int32), values)


def short_run(
    data: Annotations, specification: Specification, classes: np.ndarray, seed: Seed
) -> tuple[xr.Dataset, dict[str, int]]:
    """The posterior, and how it was sampled. Chains start at draws from the items' ``classes``, and
    run longer only if the `reported` quantities have not mixed."""
    rng = np.random.default_rng(seed)
    work = _SHORT_CHAINS * sweep_work(data, specification)
    draws = int(np.clip(Budget.default_run // (8 * work), _SHORT_USUAL_DRAWS, _SHORT_MOST_DRAWS))
    room = Budget.default_values // (_SHORT_CHAINS * len(data.workers) * len(data.classes) ** 2)
    draws = min(draws, max(room, _SHORT_FEWEST_DRAWS))
    plan = Plan(
        draws, _SHORT_TUNE, _SHORT_CHAINS, cpu_count(), int(rng.integers(2**63)), False, 1e12
    )
    most_sweeps = min(_LONGEST * Budget.default_run // (draws * work), _SHORT_MOST_SWEEPS)
    starts = [drawn_classes(classes, rng.random(len(classes))) for _ in range(_SHORT_CHAINS)]
    found, _, options = run_chains(
        data, specification, plan, ["confusion"], _SHORT_SWEEPS, most_sweeps, reported, starts
    )
    found = {**found, "confusion": found["confusion"].astype(np.float32)}
    return known_posterior(found), options | {"short": 1}


def reported(draws: Draws) -> list[np.ndarray]:
    """Draws of the class shares, and of each worker's accuracy."""
    return [
        draws["prevalence"],
        np.einsum("...jkk,...k->...j", draws["confusion"], draws["prevalence"]),
    ]


def with_class_prior(model: pm.Model, var_names: Collection[str]) -> list[str]:
    """The results need the class prior's variables, so they join any that were asked for."""
    own = [each.name for each in model.unobserved_RVs if each.name in TERM_DIMS]
    return [*var_names, *own] if var_names else []
