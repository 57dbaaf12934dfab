"""The default fit of classes, and what the samplers and the simulator need."""

from __future__ import annotations

import inspect
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from crowd_models._util.arguments import Seed, Settings, shaped_like
from crowd_models._util.arrays import mean_shares
from crowd_models._util.errors import InputError, listed
from crowd_models._util.work import Budget, report_progress
from crowd_models.core.fit import FitInfo, with_info
from crowd_models.core.kind import Plan, Run, RunOptions, Simulation, StudyDesign
from crowd_models.core.layout import lay_out
from crowd_models.data.item_tables import ItemTables
from crowd_models.inference.labelling import shape_of
from crowd_models.inference.runner import run_nuts, sample_quietly
from crowd_models.kinds.classes.calibrating import with_calibration
from crowd_models.kinds.classes.calibration.assessment import (
    Assessment,
    InMemory,
    assess,
    point_estimate,
    with_gold,
)
from crowd_models.kinds.classes.calibration.classifier import informed
from crowd_models.kinds.classes.class_prior import read_class_prior
from crowd_models.kinds.classes.data import CONFUSION_DIMS, Annotations, Codes
from crowd_models.kinds.classes.em import starting_state, warn_if_workers_never_meet
from crowd_models.kinds.classes.gibbs import no_divergences, short_run, with_class_prior
from crowd_models.kinds.classes.models import model_named
from crowd_models.kinds.classes.models.sturdy_worker import PRIORS, sturdy_worker
from crowd_models.kinds.classes.partitioned import refuse_on_dask
from crowd_models.kinds.classes.posterior import ClassFit, as_fit
from crowd_models.kinds.classes.specification import specification_of, votes_of
from crowd_models.kinds.classes.tallies import count_votes, first_guess, without_gold

if TYPE_CHECKING:
    import pymc as pm


METHODS = ("gibbs", "nuts", "em")
_MOST_PROBABILITIES = 250_000_000


def aggregate(data: Annotations, run: RunOptions) -> xr.DataTree:
    """Sturdy Worker by EM, then draws from it, and then the calibration."""
    _check_options(run)
    priors = run.priors
    if run.classifier is not None and "features" not in data.covariates:
        raise InputError("classifier needs features. For a classifier's output, use item_prior.")
    _refuse_too_many_probabilities(data)
    read_class_prior(data, priors.get("prevalence"), priors.get("prevalence_prior"))  # to check it

    known = informed(data, run.classifier)
    data = known.modelled
    blind = assess(InMemory(without_gold(data)), priors, known.most_trust)
    found = with_gold(blind, data, priors, known.most_trust)
    if run.sampling or run.method in ("gibbs", "nuts"):
        model = sturdy_worker(data, **found.specification.settings)
        idata = sample_quietly(model, run.method or "gibbs", run, var_names=["confusion"])
    elif run.method is None and _is_small(data):
        idata = _with_short_run(data, found, run.random_seed)
    else:
        idata = point_estimate(data, found)

    report_progress("Calibrating and checking")
    given = {name: found.specification.settings[name] for name in priors}
    arguments = {"method": run.method} | run.sampling | given
    idata = with_info(_with_covariates(idata, known.whole), aggregate=arguments)
    idata = with_calibration(
        as_fit(idata), blind, blind.point, found.point, is_own=True, notes=known.notes
    )
    idata.attrs["summary"] = f"{as_fit(idata).description} {idata.attrs['calibration']}"
    return idata


def _check_options(run: RunOptions) -> None:
    if run.method not in (None, *METHODS):
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {run.method!r}.")
    if run.method == "em" and run.sampling:
        raise InputError(f'{" and ".join(run.sampling)} cannot be used with method="em".')
    if unknown := [name for name in run.priors if name not in PRIORS]:
        names = ", ".join(PRIORS)
        raise InputError(f"aggregate has no argument {listed(unknown)}. Its priors are {names}.")


def aggregate_on_dask(frame: object, tables: ItemTables, run: RunOptions) -> xr.DataTree:
    from crowd_models.kinds.classes.partitioned.fitting import aggregate_frame
    from crowd_models.kinds.classes.partitioned.frames import vote_columns

    _check_options(run)
    refuse_on_dask(bool(tables.given()))
    unfit = list(run.sampling)
    if run.method not in (None, "em"):
        unfit.insert(0, f"method={run.method!r}")
    if unfit:
        raise InputError(
            f"{' and '.join(unfit)} cannot be used with a Dask frame, which is fitted by EM."
        )
    return aggregate_frame(vote_columns(frame), run.priors)


def predict_on_dask(fit: ClassFit, frame: object, tables: ItemTables) -> pd.DataFrame:
    """The result is a Dask frame too."""
    from crowd_models.kinds.classes.partitioned.fitting import predict_frame
    from crowd_models.kinds.classes.partitioned.frames import vote_columns

    refuse_on_dask(bool(tables.given()))
    return predict_frame(fit, vote_columns(frame))


def _refuse_too_many_probabilities(data: Annotations) -> None:
    if (n := len(data.items) * len(data.classes)) > _MOST_PROBABILITIES:
        raise InputError(
            f"The probabilities of {len(data.items):,} items in {len(data.classes):,} classes "
            f"would take {8e-9 * n:.1f} GB, over the limit of {8e-9 * _MOST_PROBABILITIES:g} GB. "
            "Fit some of the items, and predict the rest in batches."
        )


def _is_small(data: Annotations) -> bool:
    """Whether a short run is quick. With a classifier it is not, and it mixes poorly."""
    n_classes = len(data.classes)
    return (
        len(data.workers) * n_classes**2 <= Budget.default_cells
        and data.n_votes * n_classes <= Budget.default_sweep
        and not data.covariates.by_item
    )


def _with_short_run(data: Annotations, found: Assessment, seed: Seed) -> xr.DataTree:
    specification = found.specification
    classes = found.point.classes(data, specification.weights)
    posterior, options = short_run(data, specification, classes, seed)
    info = FitInfo(specification.worker_model.name, specification.settings, "gibbs", options)
    return lay_out(data, info, posterior, no_divergences(posterior))


def nuts_from_majority(
    model: pm.Model, plan: Plan, *, var_names: Collection[str] = (), **options: Any
) -> Run:
    data = votes_of(model)
    warn_if_workers_never_meet(data)
    starts = _majority_start(model, data)
    step_work = data.n_votes * len(data.classes)
    wanted = with_class_prior(model, var_names)
    return run_nuts(model, plan, starts, step_work, var_names=wanted, **options)


def _majority_start(model: pm.Model, data: Annotations) -> dict[str, np.ndarray]:
    """Values for the free variables that we know. nutpie jitters them for each chain."""
    if specification := specification_of(model):
        terms, state = starting_state(data, specification, first_guess(data))
        values = {**terms, **state.parameters._asdict()}
    else:
        counts = count_votes(data, first_guess(data))
        named = model.named_vars_to_dims.get("confusion") == CONFUSION_DIMS
        values = {"confusion": mean_shares(counts.mT + 1)} if named else {}
    free = [variable.name for variable in model.free_RVs if variable.name in values]
    return {name: values[name].reshape(shape_of(model, name)) for name in free}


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


def _with_covariates(idata: xr.DataTree, data: Annotations) -> xr.DataTree:
    """A result that shares its arrays with ``idata``, and holds all of ``data.covariates``."""
    result = idata.copy()
    result["constant_data"] = idata["constant_data"].to_dataset().assign(data.covariates.arrays())
    return result
