"""`aggregate` for classes: in memory, or on a Dask frame."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd
import xarray as xr

from crowd_models._util.arguments import Seed, Truth
from crowd_models._util.errors import InputError, listed
from crowd_models._util.work import Budget, report_progress
from crowd_models.core.fit import FitInfo, info_of
from crowd_models.core.kind import RunOptions
from crowd_models.core.layout import lay_out
from crowd_models.data.item_tables import ItemTables
from crowd_models.inference.runner import sample_quietly
from crowd_models.kinds.classes.calibrating import fit_default, with_default_calibration
from crowd_models.kinds.classes.calibration.assessment import Assessment, point_estimate
from crowd_models.kinds.classes.constants import MOST_VALUES
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import over_the_limit, refuse_if_too_large
from crowd_models.kinds.classes.models.sturdy_worker import PRIORS, sturdy_worker
from crowd_models.kinds.classes.partitioned import refuse_on_dask
from crowd_models.kinds.classes.posterior import ClassFit, as_fit
from crowd_models.kinds.classes.sampling import Mode, no_divergences, short_run
from crowd_models.kinds.classes.specification import read_class_prior

METHODS = ("gibbs", "nuts", "em")


def aggregate(data: Annotations, run: RunOptions) -> xr.DataTree:
    """Sturdy Worker by EM, then draws from it, and then the calibration."""
    _check_options(run)
    priors = run.priors
    if run.classifier is not None and "features" not in data.covariates:
        raise InputError("classifier needs features. For a classifier's output, use item_prior.")
    _refuse_too_many_probabilities(data)
    is_full_run = bool(run.sampling) or run.method in ("gibbs", "nuts")
    if is_full_run:
        refuse_if_too_large(len(data.workers), len(data.classes))
    read_class_prior(data, priors.get("prevalence"), priors.get("prevalence_prior"))  # fail early

    default = fit_default(data, priors, run.classifier)
    data = default.screened.modelled
    assessment = default.final
    if is_full_run:
        model = sturdy_worker(data, **assessment.specification.settings)
        idata = sample_quietly(model, run.method or "gibbs", run, var_names=["confusion"])
    elif run.method is None and _is_small(data):
        idata = _with_short_run(data, assessment, run.random_seed)
    else:
        idata = point_estimate(data, assessment)

    report_progress("Calibrating and checking")
    given = {name: assessment.specification.settings[name] for name in priors}
    arguments = {"method": run.method} | run.sampling | given
    idata.attrs.update(replace(info_of(idata), aggregate=arguments).to_attrs())
    if covariates := default.screened.whole.covariates.arrays():
        idata["constant_data"] = idata["constant_data"].to_dataset().assign(covariates)
    fit = as_fit(idata)
    idata = with_default_calibration(fit, default)
    description = replace(fit, info=info_of(idata)).description
    idata.attrs["summary"] = f"{description} {idata.attrs['calibration']}"
    return idata


def _check_options(run: RunOptions) -> None:
    if run.method not in (None, *METHODS):
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {run.method!r}.")
    if run.method == "em" and run.sampling:
        raise InputError(f'{" and ".join(run.sampling)} cannot be used with method="em".')
    if unknown := [name for name in run.priors if name not in PRIORS]:
        names = ", ".join(PRIORS)
        raise InputError(f"aggregate has no argument {listed(unknown)}. Its priors are {names}.")


def _refuse_too_many_probabilities(data: Annotations) -> None:
    n = len(data.items) * len(data.classes)
    if n > MOST_VALUES:
        raise InputError(
            f"The probabilities of {len(data.items):,} items in {len(data.classes):,} classes "
            f"would take {over_the_limit(n)}. "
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


def _with_short_run(data: Annotations, assessment: Assessment, seed: Seed) -> xr.DataTree:
    specification = assessment.specification
    classes = assessment.point.classes(data, specification.weights)
    mode = Mode(assessment.solution.estimate.parameters, classes)
    posterior, options = short_run(data, specification, mode, seed)
    info = FitInfo(specification.worker_model.name, specification.settings, "gibbs", options)
    return lay_out(data, info, posterior, no_divergences(posterior))


def aggregate_on_dask(
    frame: object, gold: Truth | None, gold_chosen: str | None, tables: ItemTables, run: RunOptions
) -> xr.DataTree:
    from crowd_models.kinds.classes.partitioned.fitting import aggregate_frame
    from crowd_models.kinds.classes.partitioned.frames import vote_columns

    _check_options(run)
    Annotations.refuse_unused(tables)
    refuse_on_dask(bool(tables._replace(groups=None).given()))
    unfit = list(run.sampling)
    if run.method not in (None, "em"):
        unfit.insert(0, f"method={run.method!r}")
    if unfit:
        raise InputError(
            f"{' and '.join(unfit)} cannot be used with a Dask frame, which is fitted by EM."
        )
    return aggregate_frame(vote_columns(frame), run.priors, None, gold, gold_chosen, tables.groups)


def predict_on_dask(fit: ClassFit, frame: object, tables: ItemTables) -> pd.DataFrame:
    """The result is a Dask frame too."""
    from crowd_models.kinds.classes.partitioned.fitting import predict_frame
    from crowd_models.kinds.classes.partitioned.frames import vote_columns

    refuse_on_dask(bool(tables._replace(groups=None).given()))
    return predict_frame(fit, vote_columns(frame), tables.groups)
