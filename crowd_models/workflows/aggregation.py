"""The recommended fit, in one call."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from crowd_models._util.arguments import integer
from crowd_models._util.budget import Budget
from crowd_models._util.errors import ConvergenceWarning, InputError, ProblemWarning, warn
from crowd_models._util.progress import report_progress, showing_progress
from crowd_models._util.types import Seed, TableLike
from crowd_models._util.wording import listed
from crowd_models.calibration.assessment import (
    AnyAssessment,
    Assessment,
    OneCoinAssessment,
    assess_any,
)
from crowd_models.calibration.calibration import POOLED, with_forecast
from crowd_models.calibration.components import fit_model
from crowd_models.calibration.forecast import Constants, forecast_from
from crowd_models.calibration.informing import informed
from crowd_models.calibration.one_coin import OneCoin
from crowd_models.checks.diagnosis import UNSETTLED, Diagnosis, diagnose
from crowd_models.data.annotations import Annotations, VotesLike
from crowd_models.data.answers import Answers
from crowd_models.data.item_tables import Groups, ItemTables, described
from crowd_models.data.kind import for_each_kind
from crowd_models.fit.fit import as_fit
from crowd_models.fit.info import FitInfo, info_of, with_info
from crowd_models.fit.layout import known_posterior, lay_out, with_covariates
from crowd_models.inference.empirical_bayes import sample_given
from crowd_models.inference.gibbs import no_divergences
from crowd_models.kernels.compilation import announce_compilation
from crowd_models.models.class_prior import ClassPrior, Shares
from crowd_models.models.classes.pooled_worker import pooled_worker, specify
from crowd_models.models.worker_model import Specification
from crowd_models.partitioned import is_dask_frame, refuse_on_dask

METHODS = ("gibbs", "nuts", "em")
_MOST_PROBABILITIES = 250_000_000


@for_each_kind
def aggregate(
    data: VotesLike | Answers,
    *,
    method: str | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
    classifier: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    **priors: Shares | None,
) -> xr.DataTree:
    """Fit `pooled_worker`, `calibrate` it, and warn of each problem that `diagnose` finds.

    Labels and their probabilities come from the forecast, which is the same for every method and
    seed. The draws of ``prevalence`` and ``confusion`` serve the intervals, the checks and ArviZ.
    They are fitted to the votes that are fresh evidence, so a group of copies speaks once per item.

    That is for classes. `Ratings` get `gaussian_worker`, `Comparisons` get `bradley_terry`, and
    `Tags` get `tag_worker`, by Laplace's approximation; or by NUTS, with ``method="nuts"``,
    ``draws``, ``tune`` or ``chains``. They take no priors, and only ratings take ``groups``.

    Parameters
    ----------
    data
        `Annotations`, or a table with one row per vote. A Dask frame is fitted by EM on the current
        cluster. That fit holds no votes, so its items' probabilities come from `predict`.
    method
        By default, EM and then a short Gibbs run, in which what the workers' matrices shrink
        towards stays at EM's estimate. There are no draws past two million votes × classes or
        62,500 workers × classes², with ``item_prior`` or ``features``, or with "em". "gibbs" and
        "nuts" sample the whole model.
    draws, tune, chains
        As in `sample`. Giving any of them samples the whole model, by default with Gibbs.
    groups
        A Series of group names by item id, such as the system that wrote each answer. Each group
        gets its own class shares, partly pooled.
    item_prior
        A classifier's probabilities, by item id and class. How far to trust them is learned.
    features
        A frame of numbers or categories by item id. A classifier learns the crowd's labels from
        them, and predicts each item from folds that leave it out.
    classifier
        A scikit-learn estimator for that, with ``predict_proba``. It is given the features
        standardised, with a column for each category. By default, a ridge logistic regression.
    random_seed
        Makes the draws repeatable.
    progressbar
        Show one on standard error if the work takes more than two seconds.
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
    sampling = sampling_options(draws, tune, chains)
    if method not in (None, *METHODS):
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    if method == "em" and sampling:
        raise InputError(f'{" and ".join(sampling)} cannot be used with method="em".')
    tables = ItemTables(groups, item_prior, features)
    if is_dask_frame(data):
        refuse_on_dask(any(table is not None for table in tables))
        return _on_dask(data, method, sampling, priors, progressbar)
    data = described(data, *tables)
    if classifier is not None and "features" not in data.covariates:
        raise InputError("classifier needs features. For a classifier's output, use item_prior.")
    _refuse_too_many_probabilities(data)
    pooled = specify(data, **priors)
    given = {name: pooled.settings[name] for name, value in priors.items() if value is not None}

    with showing_progress(progressbar), announce_compilation() if progressbar else nullcontext():
        whole, data = informed(data, classifier)
        pooled = specify(data, **priors)
        found = assess_any(data, pooled, Budget())
        if sampling or method in ("gibbs", "nuts"):
            run = {
                "method": method or "gibbs",
                "random_seed": random_seed,
                "progressbar": progressbar,
            }
            idata = _sampled(data, _fresh_votes(data, found), priors, sampling | run)
        elif isinstance(found, OneCoinAssessment):
            idata = _one_coin(data, found.model, pooled.class_prior, given)
        else:
            idata = _by_em(data, found, pooled, random_seed, draws=method is None)
        report_progress("Calibrating and checking")
        idata = with_info(
            with_forecast(with_covariates(idata, whole), whole, found),
            aggregate={"method": method} | sampling | given,
        )
        idata.attrs["summary"] = f"{as_fit(idata).description} {idata.attrs['calibration']}"
        diagnosis = diagnose(idata)
    warn_of(diagnosis)
    return idata


def sampling_options(draws: int | None, tune: int | None, chains: int | None) -> dict[str, Any]:
    """Those that were given."""
    given = {"draws": draws, "tune": tune, "chains": chains}
    return {
        name: integer(name, n, int(name != "tune")) for name, n in given.items() if n is not None
    }


def _on_dask(
    frame: Any,
    method: str | None,
    sampling: dict[str, Any],
    priors: dict[str, Any],
    progressbar: bool,
) -> xr.DataTree:
    if unfit := [*([f"method={method!r}"] if method not in (None, "em") else []), *sampling]:
        raise InputError(
            f"{' and '.join(unfit)} cannot be used with a Dask frame, which is fitted by EM."
        )
    from crowd_models.partitioned.aggregation import aggregate_frame
    from crowd_models.partitioned.frames import vote_columns

    with showing_progress(progressbar), announce_compilation() if progressbar else nullcontext():
        idata = aggregate_frame(vote_columns(frame), priors)
    warn_of(diagnose(idata))
    return idata


def warn_of(diagnosis: Diagnosis) -> None:
    for code, message in zip(diagnosis.codes, diagnosis.problems, strict=True):
        warn(message, ConvergenceWarning if code in UNSETTLED else ProblemWarning)


def _refuse_too_many_probabilities(data: Annotations) -> None:
    if (n := len(data.items) * len(data.classes)) > _MOST_PROBABILITIES:
        raise InputError(
            f"The probabilities of {len(data.items):,} items in {len(data.classes):,} classes "
            f"would take {8e-9 * n:.1f} GB, over the limit of {8e-9 * _MOST_PROBABILITIES:g} GB. "
            "Fit some of the items, and predict the rest in batches."
        )


def _fresh_votes(data: Annotations, found: AnyAssessment) -> Annotations:
    screening = found.screening
    fresh = screening.heard | screening.one_sided[data.codes.worker]
    votes = data if fresh.all() else data.select(votes=fresh)
    if not screening.rules.any():
        return votes
    # No model of answers can learn classes from rules that each have one. It is told the labels.
    labels = forecast_from(found, Constants()).probabilities(data).argmax(axis=1)
    gold = np.where(data.codes.sizes, labels, data.codes.gold)
    return replace(votes, codes=votes.codes._replace(gold=gold))


def _by_em(
    data: Annotations, found: Assessment, pooled: Specification, seed: Seed, draws: bool
) -> xr.DataTree:
    """EM's estimate; or, if wanted and the data are not too large, quick draws around it."""
    fresh, solution, n_classes = _fresh_votes(data, found), found.solution, len(data.classes)
    if found.screening.one_sided.any() or fresh.codes.gold.max() >= 0:  # which `assess` left out
        solution = fit_model(pooled, fresh)
    is_small = len(data.workers) * n_classes**2 <= Budget.default_cells
    is_small &= data.n_votes * n_classes <= Budget.default_sweep
    # With a classifier, short chains are slow and mix poorly.
    if draws and is_small and not data.covariates.by_item:
        posterior, options = sample_given(fresh, pooled, solution, seed, Budget())
        info = FitInfo(POOLED, pooled.settings, "gibbs", options)
        return lay_out(data, info, posterior, no_divergences(posterior))
    info = FitInfo(
        POOLED, pooled.settings, "em", {"converged": int(solution.converged), "prior": 1}
    )
    return lay_out(
        data, info, known_posterior(solution.estimate.as_draws()), solution.sample_stats()
    )


def _one_coin(
    data: Annotations, model: OneCoin, class_prior: ClassPrior, given: dict[str, Any]
) -> xr.DataTree:
    if unused := [name for name in given if name not in class_prior.settings]:
        raise InputError(
            f"With so many classes and workers, each worker gets one accuracy and no matrix, so "
            f"{listed(unused)} cannot be used."
        )
    values = {**model.terms, "prevalence": model.prevalence, "capacity": model.accuracy}
    posterior = known_posterior({name: value[None, None] for name, value in values.items()})
    info = FitInfo("honest_worker", class_prior.settings, "em", {"converged": 1, "prior": 1})
    return lay_out(data, info, posterior, xr.Dataset())


def _sampled(
    data: Annotations, fresh: Annotations, priors: dict[str, Any], options: dict[str, Any]
) -> xr.DataTree:
    """Draws from the whole model."""
    from crowd_models.inference.runner import sample  # it imports PyMC, which is slow

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the diagnosis has them
        idata = sample(pooled_worker(fresh, **priors), var_names=["confusion"], **options)
    posterior, stats = (idata[name].to_dataset() for name in ("posterior", "sample_stats"))
    return lay_out(data, info_of(idata), posterior, stats)
