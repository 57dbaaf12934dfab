"""The recommended fit, in one call."""

import warnings
from contextlib import nullcontext
from typing import Any

import xarray as xr

from crowd_models._util.arguments import integer
from crowd_models._util.budget import Budget
from crowd_models._util.errors import ConvergenceWarning, InputError, ProblemWarning, warn
from crowd_models._util.progress import report_progress, showing_progress
from crowd_models._util.types import Seed, TableLike
from crowd_models._util.wording import listed
from crowd_models.calibration.assessment import (
    Assessment,
    InMemory,
    assess,
    point_estimate,
    with_gold,
)
from crowd_models.calibration.informing import informed
from crowd_models.checks.diagnosis import UNSETTLED, Diagnosis, diagnose
from crowd_models.data.annotations import Annotations, VotesLike
from crowd_models.data.answers import Answers
from crowd_models.data.item_tables import Groups, ItemTables, described
from crowd_models.data.kind import for_each_kind
from crowd_models.data.tallies import without_gold
from crowd_models.fit.fit import as_fit
from crowd_models.fit.info import FitInfo, with_info
from crowd_models.fit.layout import lay_out, with_covariates
from crowd_models.inference.gibbs import no_divergences
from crowd_models.inference.short_run import short_run
from crowd_models.kernels.compilation import announce_compilation
from crowd_models.models.class_prior import Shares, read_class_prior
from crowd_models.models.classes.sturdy_worker import PRIORS, sturdy_worker
from crowd_models.partitioned import is_dask_frame, refuse_on_dask
from crowd_models.workflows.calibrating import with_calibration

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
    """Fit `sturdy_worker`, `calibrate` it, and warn of each problem that `diagnose` finds.

    Labels and their probabilities come from EM's estimate, so they are the same for every method
    and seed. The draws of ``prevalence`` and ``confusion`` are from the same model and the same
    votes, and serve the intervals, the checks and ArviZ.

    That is for classes. `Ratings` get `gaussian_worker`, `Comparisons` get `bradley_terry`, and
    `Tags` get `tag_worker`, by Laplace's approximation; or by NUTS, with ``method="nuts"``,
    ``draws``, ``tune`` or ``chains``. They take no priors, and only ratings take ``groups``.

    Parameters
    ----------
    data
        `Annotations`, or a table with one row per vote. A Dask frame is fitted by EM on the current
        cluster. That fit holds no votes, so its items' probabilities come from `predict`.
    method
        By default, EM and then a short Gibbs run from its estimate. There are no draws past two
        million votes × classes or 62,500 workers × classes², with ``item_prior`` or ``features``,
        or with "em". "gibbs" and "nuts" make a full run, from dispersed starts.
    draws, tune, chains
        As in `sample`. Giving any of them makes a full run, by default with Gibbs.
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
        Those of `sturdy_worker`, such as ``prevalence_prior`` or ``prevalence="uniform"``.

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
    if unknown := [name for name in priors if name not in PRIORS]:
        names = ", ".join(PRIORS)
        raise InputError(f"aggregate has no argument {listed(unknown)}. Its priors are {names}.")
    priors = {name: value for name, value in priors.items() if value is not None}
    tables = ItemTables(groups, item_prior, features)
    if is_dask_frame(data):
        refuse_on_dask(any(table is not None for table in tables))
        return _on_dask(data, method, sampling, priors, progressbar)
    data = described(data, *tables)
    if classifier is not None and "features" not in data.covariates:
        raise InputError("classifier needs features. For a classifier's output, use item_prior.")
    _refuse_too_many_probabilities(data)
    read_class_prior(data, priors.get("prevalence"), priors.get("prevalence_prior"))  # to check it

    with showing_progress(progressbar), announce_compilation() if progressbar else nullcontext():
        known = informed(data, classifier)
        data = known.modelled
        blind = assess(InMemory(without_gold(data)), priors, known.most_trust)
        found = with_gold(blind, data, priors, known.most_trust)
        if sampling or method in ("gibbs", "nuts"):
            run = {"method": method or "gibbs", "random_seed": random_seed}
            idata = _sampled(data, found, sampling | run | {"progressbar": progressbar})
        elif method is None and _is_small(data):
            idata = _with_short_run(data, found, random_seed)
        else:
            idata = point_estimate(data, found)
        report_progress("Calibrating and checking")
        given = {name: found.specification.settings[name] for name in priors}
        arguments = {"method": method} | sampling | given
        idata = with_info(with_covariates(idata, known.whole), aggregate=arguments)
        idata = with_calibration(
            as_fit(idata), blind, blind.point, found.point, is_own=True, notes=known.notes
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


def _sampled(data: Annotations, found: Assessment, options: dict[str, Any]) -> xr.DataTree:
    from crowd_models.inference.runner import sample  # it imports PyMC, which is slow

    model = sturdy_worker(data, **found.specification.settings)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the diagnosis has them
        return sample(model, var_names=["confusion"], **options)
