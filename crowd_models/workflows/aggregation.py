"""The recommended fit, in one call."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from crowd_models._util.arguments import integer
from crowd_models._util.budget import Budget
from crowd_models._util.errors import ConvergenceWarning, InputError, ProblemWarning, warn
from crowd_models._util.types import Seed
from crowd_models.calibration.assessment import Assessment, assess
from crowd_models.calibration.calibration import with_forecast
from crowd_models.calibration.components import tolerance
from crowd_models.calibration.forecast import Constants, forecast_from
from crowd_models.checks.diagnosis import UNSETTLED, diagnose
from crowd_models.data.annotations import Annotations, VotesLike, as_annotations
from crowd_models.fit.fit import as_fit
from crowd_models.fit.info import info_of, with_info
from crowd_models.fit.layout import assemble
from crowd_models.inference.em import fit_em
from crowd_models.inference.runner import sample
from crowd_models.models.class_prior import Shares
from crowd_models.models.classes.pooled_worker import pooled_worker, specify

METHODS = ("gibbs", "nuts", "em")
_CHAINS = 4
_MOST_DRAWS = 1000
_FEWEST_DRAWS = 250


def aggregate(
    data: VotesLike,
    *,
    method: str | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = False,
    **priors: Shares | None,
) -> xr.DataTree:
    """Fit `pooled_worker`, `calibrate` it, and warn of each problem that `diagnose` finds.

    Labels and their probabilities come from the forecast, which is the same for every method and
    seed. The draws of ``prevalence`` and ``confusion`` serve the intervals, the checks and ArviZ.
    They are fitted to the votes that are fresh evidence, so a group of copies speaks once per item.

    Parameters
    ----------
    data
        `Annotations`, or a table with one row per vote.
    method
        "gibbs", "nuts" or "em". By default Gibbs sampling, or EM past two million votes × classes
        or 62,500 workers × classes².
    draws, tune, chains
        As in `sample`. By default four chains of up to 1,000 draws.
    random_seed
        Makes the draws repeatable.
    progressbar
        Show one while sampling.
    **priors
        Those of `pooled_worker`, such as ``prevalence_prior`` or ``prevalence="uniform"``.

    Returns
    -------
    xarray.DataTree
        The fit. ``attrs["summary"]`` says how it was made, and what calibration found.

    Examples
    --------
    >>> idata = cm.aggregate(votes, random_seed=0)
    >>> cm.evaluate(idata, truth).accuracy > 0.9
    True
    """
    data = as_annotations(data)
    sampling = {"draws": draws, "tune": tune, "chains": chains}
    sampling = {
        name: integer(name, n, int(name != "tune")) for name, n in sampling.items() if n is not None
    }
    if method not in (None, *METHODS):
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    if method == "em" and sampling:
        raise InputError(f'{" and ".join(sampling)} cannot be used with method="em".')
    specification = specify(data, **priors)
    found = assess(data, specification, Budget())

    model = pooled_worker(_fresh_votes(data, found), **priors)
    run = {"random_seed": random_seed, "progressbar": progressbar}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the diagnosis has them
        idata = with_forecast(_posterior(model, data, method, sampling, run), data, found)
    given = {
        name: specification.settings[name] for name, value in priors.items() if value is not None
    }
    idata = with_info(idata, aggregate={"method": method} | sampling | given)
    idata.attrs["summary"] = f"{as_fit(idata).description} {idata.attrs['calibration']}"

    diagnosis = diagnose(idata)
    for code, message in zip(diagnosis.codes, diagnosis.problems, strict=True):
        warn(message, ConvergenceWarning if code in UNSETTLED else ProblemWarning)
    return idata


def _fresh_votes(data: Annotations, found: Assessment) -> Annotations:
    screening = found.screening
    fresh = data.select(votes=screening.heard | screening.one_sided[data.codes.worker])
    if not screening.mostly_one_sided(data):
        return fresh
    # No model of answers can learn classes from rules that each have one. It is told the labels.
    labels = forecast_from(found, Constants()).probabilities(data).argmax(axis=1)
    return replace(
        fresh, codes=fresh.codes._replace(gold=np.where(data.codes.sizes, labels, data.codes.gold))
    )


def _posterior(
    model: pm.Model,
    data: Annotations,
    method: str | None,
    plan: dict[str, Any],
    run: dict[str, Any],
) -> xr.DataTree:
    """A fit of ``model`` that holds all of ``data``."""
    n_classes = len(data.classes)
    draws = min(Budget.default_values // (_CHAINS * len(data.workers) * n_classes**2), _MOST_DRAWS)
    is_large = draws < _FEWEST_DRAWS or data.n_votes * n_classes > Budget.default_sweep
    if method == "em" or (method is None and is_large and not plan):
        idata = fit_em(model, tol=tolerance(data))
    else:
        plan = {"draws": max(draws, _FEWEST_DRAWS), "chains": _CHAINS} | plan
        idata = sample(model, method=method or "gibbs", var_names=["confusion"], **plan | run)
    posterior, stats = (idata[name].to_dataset() for name in ("posterior", "sample_stats"))
    info = info_of(idata)
    return assemble(model, data, posterior, stats, method=str(info.method), **info.options)
