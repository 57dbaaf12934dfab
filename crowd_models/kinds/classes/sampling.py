"""Drawing from a model of classes: its posterior by Gibbs or NUTS, or a simulated study.

Gibbs draws each item's class, and then the parameters given those classes.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from joblib import cpu_count
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from crowd_models._util.arguments import Seed, Settings, integer, shaped_like
from crowd_models._util.arrays import drawn_classes
from crowd_models._util.errors import InputError, warn
from crowd_models._util.work import Budget, in_threads, report_progress, showing_progress
from crowd_models.core.diagnosis import QUICK_CHECK, Mixing, check_mixing
from crowd_models.core.fit import Draws
from crowd_models.core.kind import Plan, Run, Simulation, StudyDesign
from crowd_models.inference.labelling import posterior_of, shape_of
from crowd_models.inference.runner import run_nuts, stored_names, too_large
from crowd_models.kinds.classes.class_prior import TERM_DIMS, ConditionalPrior, Terms
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.em import warn_if_workers_never_meet
from crowd_models.kinds.classes.identification import facts_of
from crowd_models.kinds.classes.kernels.conditionals import State, gibbs_loop
from crowd_models.kinds.classes.models import model_named
from crowd_models.kinds.classes.models.sturdy_worker import known_posterior
from crowd_models.kinds.classes.specification import (
    Specification,
    read_class_prior,
    specification_of,
    unchanged,
    votes_of,
)
from crowd_models.kinds.classes.starting import majority_start, starting_state
from crowd_models.kinds.classes.tallies import (
    answers_by_worker,
    first_guess,
    votes_by_worker,
)
from crowd_models.kinds.classes.weights import Voters, voters_of

if TYPE_CHECKING:
    import pymc as pm

_TUNE = 300
_CAREFUL_ACCEPT = 0.95
_FEWEST_DRAWS = 50
_MOST_SWEEPS = 32
_BETWEEN_UPDATES = 16
_POWER_STEPS = 12
# The costs of a sweep, in multiplications.
_TABLE_COST = 8  # for each cell
_PRIOR_COST = 100  # for each item and class with a prior of its own, which takes exponentials
_FEATURE_COST = 10  # and for each of its features
_PYTHON_COST = 500_000  # of leaving the compiled loop
_WORK_PER_CALL = 100_000_000  # a fraction of a second, so that Ctrl-C is answered
_SHORT_CHAINS = 4
_SHORT_TUNE = 25  # the chains start where EM ended
_SHORT_MOST_DRAWS = 500
_SHORT_TO_THIN = 200  # from this many sweeps on, a draw takes two, and the first over-relaxes
_FACTORS_COST = 40  # for each cell of Sturdy Worker's, whose factors each take a gamma draw
_NO_LIMIT = 1e12  # bytes. The short run has its own budget.


class Mode(NamedTuple):
    """Where EM ended."""

    parameters: NamedTuple
    classes: np.ndarray
    """Each item's probabilities."""


class Starts(NamedTuple):
    guesses: list[np.ndarray]
    """The items' classes, for each chain."""
    parameters: NamedTuple | None = None
    """For all the chains. Otherwise each gets those that go with its guess."""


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
    import pymc as pm

    data, specification = unchanged(model, "Gibbs sampling")
    warn_if_workers_never_meet(data)
    wanted = stored_names(model, with_class_prior(model, var_names))
    if sweeps is None:
        limits = 1, min(Budget.gibbs_draw // sweep_work(data, specification), _MOST_SWEEPS)
    else:
        limits = integer("sweeps", sweeps, 1), 0
    starts = Starts(list(dispersed_guesses(data, plan.chains, np.random.default_rng(plan.seed))))
    with showing_progress(plan.progressbar):
        draws, attrs, mixing = run_chains(data, specification, plan, wanted, *limits, starts)
    mixing = mixing or check_mixing(draws.values(), QUICK_CHECK)
    posterior = posterior_of(model, draws)
    if extras := [name for name in wanted if name not in draws]:
        added = pm.compute_deterministics(
            posterior, var_names=extras, model=model, progressbar=False
        )
        posterior = posterior.assign({name: added[name].variable for name in extras})
    return Run(posterior, no_divergences(posterior), mixing, attrs | facts_of(model))


def short_run(
    data: Annotations, specification: Specification, mode: Mode, seed: Seed
) -> tuple[xr.Dataset, dict[str, int]]:
    """The posterior, and how it was sampled. Each chain starts at a draw of the items' classes."""
    rng = np.random.default_rng(seed)
    cells = len(data.workers) * len(data.classes) ** 2
    work = _SHORT_CHAINS * (sweep_work(data, specification) + _FACTORS_COST * cells)
    length = max(Budget.default_run // work, _FEWEST_DRAWS)
    sweeps = 2 if length >= _SHORT_TO_THIN else 1
    draws = min(length // sweeps, _SHORT_MOST_DRAWS)
    chain_seed = int(rng.integers(2**63))
    plan = Plan(draws, _SHORT_TUNE, _SHORT_CHAINS, cpu_count(), chain_seed, False, _NO_LIMIT)
    guesses = [
        drawn_classes(mode.classes, each) for each in rng.random((plan.chains, len(data.items)))
    ]
    starts = Starts(guesses, mode.parameters)
    found, options, _ = run_chains(data, specification, plan, ["confusion"], sweeps, sweeps, starts)
    found = {**found, "confusion": found["confusion"].astype(np.float32)}
    return known_posterior(found), options | {"short": 1}


def reported(draws: Draws) -> list[np.ndarray]:
    """Draws of the class shares, and of each worker's accuracy."""
    accuracy = np.einsum("...jkk,...k->...j", draws["confusion"], draws["prevalence"])
    return [draws["prevalence"], accuracy]


def with_class_prior(model: pm.Model, var_names: Collection[str]) -> list[str]:
    """The results need the class prior's variables, so they join any that were asked for."""
    own = [each.name for each in model.unobserved_RVs if each.name in TERM_DIMS]
    return [*var_names, *own] if var_names else []


def no_divergences(posterior: xr.Dataset) -> xr.Dataset:
    """The ``sample_stats`` that ArviZ expects."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    return xr.Dataset({"diverging": (("chain", "draw"), np.zeros(shape, bool))})


def sweep_work(data: Annotations, specification: Specification) -> int:
    """In multiplications."""
    known = data.covariates
    cells = math.prod(specification.worker_model.emission.shape(data))
    work = data.n_votes * len(data.classes) + _TABLE_COST * cells
    if known.by_item:
        n_features = len(known.feature_names) if "features" in known else 0
        work += len(data.items) * len(data.classes) * (_PRIOR_COST + _FEATURE_COST * n_features)
        work += _PYTHON_COST
    return work


def run_chains(
    data: Annotations,
    specification: Specification,
    plan: Plan,
    wanted: Collection[str],
    sweeps: int,
    most_sweeps: int,
    starts: Starts,
) -> tuple[Draws, dict[str, int], Mixing | None]:
    """Draws of the ``wanted`` variables, how the chains were run, and their mixing, if judged.

    While they mix poorly, the sweeps per draw double, up to ``most_sweeps``: every other draw so
    far is kept, and the chains run on to replace the rest.
    """
    workers = specification.worker_model
    one_hot = np.eye(len(data.classes))
    guesses, parameters = starts
    states = [starting_state(data, specification, one_hot[each], parameters) for each in guesses]
    class_prior = specification.class_prior
    terms, state = states[0]
    stored = {**terms, **{k: v for k, v in state.parameters._asdict().items() if k in wanted}}
    bounds = np.cumsum([0, *(array.size for array in stored.values())])
    places = {name: slice(*bounds[i : i + 2]) for i, name in enumerate(stored)}

    thin = _thinning(plan, bounds[-1])
    n_draws = plan.draws // thin
    tune = _TUNE if plan.tune is None else plan.tune
    flat = np.empty((plan.chains, n_draws, bounds[-1]))
    sweeps = thin * sweeps
    draws = {
        name: flat[..., at].reshape(*flat.shape[:2], *stored[name].shape)
        for name, at in places.items()
    }

    seeds = np.random.SeedSequence(plan.seed).spawn(plan.chains)
    chains = [_chain(*each, places) for each in zip(seeds, states, guesses, strict=True)]
    assert workers.update
    loop = gibbs_loop(workers.update, workers.overrelax or workers.update)
    votes = workers.emission.votes(data, class_prior.row)
    design: tuple | None = workers.emission.design(data)
    if specification.weights is not None:
        voters = voters_of(data, specification.weights, class_prior.row)
        votes = voters.votes
        design = (voters.worker, voters.weight, np.exp(voters.exposure))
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
                state.class_prior[:] = drawn.table
                state.concentration[:] = drawn.concentration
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
        is_last = 2 * sweeps > most_sweeps
        mixing = None if is_last else check_mixing(draws.values(), QUICK_CHECK)
        if mixing is None or not mixing.is_poor(plan.chains, n_draws):
            return draws, {"tune": tune, "sweeps": sweeps, "thin": thin}, mixing
        kept = n_draws // 2
        sweeps = 2 * sweeps
        calls = []
        for row in range(kept):
            flat[:, row] = flat[:, 2 * row + 1]


def dispersed_guesses(data: Annotations, n: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each item's class under ``n`` different majorities, so that r_hat can see a second mode.

    The first is the plain majority. The next two each favour one side of the main split among the
    workers: the leading singular vector of who departs from the majority where. The rest weigh the
    workers at random.
    """
    codes = data.codes
    plain = first_guess(data).argmax(axis=1)
    yield plain
    votes = np.maximum(votes_by_worker(data), 1)
    majority = plain[codes.item]
    agrees = codes.label == majority
    agreement = np.bincount(codes.worker, agrees, len(votes)) / votes
    by_chance = answers_by_worker(data) @ np.bincount(majority, minlength=len(data.classes))
    # Favouring liars, or workers with one answer, would only lead to the mirror mode.
    is_sane = agreement > by_chance / votes / max(data.n_votes, 1) + CONSTANTS.above_chance

    residuals = (agrees - agreement[codes.worker]) * is_sane[codes.worker]
    matrix = csr_array((residuals, codes.worker, codes.offsets), (len(data.items), len(votes)))
    split = rng.standard_normal(len(votes))
    for _ in range(_POWER_STEPS):
        split = matrix.T @ (matrix @ split)
        split /= max(np.abs(split).max(), 1e-300)
    for chain in range(1, n):
        side = (split if chain == 1 else -split) > CONSTANTS.camp_loading
        weights = (
            np.where(side, 1, CONSTANTS.other_camp_weight)
            if chain < 3
            else rng.exponential(size=len(votes))
        )
        yield first_guess(data, np.where(is_sane, weights, CONSTANTS.below_chance_weight)).argmax(
            axis=1
        )


def _by_voter(chain: Chain, voters: Voters) -> Chain:
    """With its counts and its table by voter, and not by worker."""
    offsets, rows, _, _ = voters.votes
    n_classes = chain.state.class_sizes.shape[1]
    shape = len(voters.worker), n_classes, n_classes
    cells = rows.astype(np.int64) * n_classes + np.repeat(chain.labels, np.diff(offsets))
    counts = np.bincount(cells, minlength=math.prod(shape)).astype(float).reshape(shape)
    return chain._replace(state=chain.state._replace(counts=counts, table=np.empty(shape)))


def _thinning(plan: Plan, n_values: int) -> int:
    """Keep one draw in how many, to stay within the memory budget?"""
    bytes_per_draw = 8 * plan.chains * n_values
    room = int(plan.max_bytes // bytes_per_draw)
    fewest = min(_FEWEST_DRAWS, plan.draws)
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


def nuts_from_majority(
    model: pm.Model, plan: Plan, *, var_names: Collection[str] = (), **options: Any
) -> Run:
    data = votes_of(model)
    warn_if_workers_never_meet(data)
    step_work = data.n_votes * len(data.classes)
    wanted = with_class_prior(model, var_names)
    # The scales of a user's variables are unknown, and a wide jitter could undo the start.
    is_own = specification_of(model) is None
    starts = majority_start(model)
    if "worker_loading" in model:  # its posterior is a curved ridge, which needs shorter steps
        options = {"target_accept": _CAREFUL_ACCEPT} | options
    run = run_nuts(model, plan, starts, step_work, stay_near=is_own, var_names=wanted, **options)
    return run._replace(options=run.options | facts_of(model))


def simulate(
    name: str, design: StudyDesign, given: Settings, rng: np.random.Generator
) -> Simulation:
    """The workers come from the model's prior."""
    import pymc as pm

    n_items = len(design.items)
    classes = pd.Index(np.arange(design.n_classes or 2))
    offsets = design.item.searchsorted(np.arange(n_items + 1))
    codes = Codes(offsets, design.worker, np.zeros_like(design.worker), np.full(n_items, -1))
    blank = Annotations(design.items, design.workers, classes, codes)
    shares = read_class_prior(blank, given.pop("prevalence", "uniform"), None).shares
    truth = rng.choice(len(classes), n_items, p=shares)

    factory = model_named(name).factory
    arguments = inspect.signature(factory).parameters
    settings = {key: given.pop(key) for key in list(given) if key in arguments}
    # With the truth as gold, the model draws the votes that go with it.
    all_gold = replace(blank, codes=blank.codes._replace(gold=truth))
    model = factory(all_gold, prevalence=shares, **settings)
    names = [variable.name for variable in model.unobserved_RVs]
    if given:
        model = pm.do(model, {name: _fixed(model, name, given[name], names) for name in given})
    variables = [model[name] for name in ["votes", *names]]
    confusion = model["votes"].owner.op.dist_params(model["votes"].owner)[1]
    matrices, labels, *values = pm.draw(
        [confusion, *variables], random_seed=rng, mode="FAST_COMPILE"
    )
    if matrices.min() < 0 or np.abs(matrices.sum(axis=-1) - 1).max() > 1e-6:
        raise InputError(f"{', '.join(given)} must give probabilities, with rows that sum to 1.")

    data = replace(blank, codes=blank.codes._replace(label=labels))
    parameters = dict(zip(names, values, strict=True))
    return Simulation(data, pd.Series(truth, data.items, name="truth"), parameters)


def _fixed(model: pm.Model, name: str, value: ArrayLike, names: list[str]) -> np.ndarray:
    if name not in names:
        raise InputError(f"{name} is no argument of this model, nor one of {', '.join(names)}.")
    return shaped_like(name, value, shape_of(model, name))
