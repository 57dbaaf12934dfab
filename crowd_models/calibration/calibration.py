"""Give a fit a forecast that allows for the mistakes that workers share."""

from typing import Any

import xarray as xr

from crowd_models.calibration import correction
from crowd_models.calibration.assessment import (
    AnyAssessment,
    Assessment,
    assess_any,
    heard_and_judged,
)
from crowd_models.calibration.components import Component, anchored, fit_model, model_component
from crowd_models.calibration.dependence import describe
from crowd_models.calibration.forecast import BLIND_GROUP, GROUP, Constants, forecast_from
from crowd_models.calibration.gold import review_gold
from crowd_models.calibration.informing import informed
from crowd_models.calibration.posterior import mean_confusion
from crowd_models.calibration.reweighing import Scales, reweigh
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import some_items, without_gold
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.info import info_of, with_info
from crowd_models.fit.layout import with_covariates
from crowd_models.models.classes.pooled_worker import specify
from crowd_models.models.emissions import ByWorker
from crowd_models.models.labelling import unchanged

POOLED = "pooled_worker"


def calibrate(idata: xr.DataTree) -> xr.DataTree:
    """Make a fit's probabilities believable, though its workers share their mistakes.

    Every model takes votes to be independent given the true class, and so is too sure on real data.
    This measures how far that fails, counts copies once, and learns from any gold labels. Labels,
    predictions, class shares, workers' accuracy and the value of a vote then follow its forecast.

    Parameters
    ----------
    idata
        A fit of any model, by any method.

    Returns
    -------
    xarray.DataTree
        A new result that shares the draws of ``idata``. ``attrs["calibration"]`` says what was
        found, and ``label_probabilities(result, calibrated=False)`` still gives the posterior.

    Examples
    --------
    >>> calibrated = cm.calibrate(cm.fit_em(cm.biased_worker(votes)))
    >>> cm.labels(calibrated)["probability"].lt(0.9999).all().item()
    True
    """
    fit = as_fit(idata)
    data, modelled = informed(fit.data)
    found = assess_fit(fit, modelled)
    if isinstance(found, Assessment) and (fit.info.model != POOLED or fit.info.settings is None):
        found = found._replace(model=_own_component(fit, modelled, found))
    return with_forecast(with_covariates(idata, data), data, found)


def assess_fit(fit: Fit, data: Annotations) -> AnyAssessment:
    """Under the fit's priors, as far as Pooled Worker has them too."""
    settings = fit.info.settings or {}
    shared: dict[str, Any] = {
        name: settings[name] for name in ("prevalence", "prevalence_prior") if name in settings
    }
    priors = settings if fit.info.model == POOLED else shared
    return assess_any(data, specify(data, **priors), fit.info.budget)


def _own_component(fit: Fit, data: Annotations, found: Assessment) -> Component:
    """The fit's model as the forecast's first component, without the gold and the copies."""
    model, screening = fit.info.worker_model, found.screening
    if screening.rules.any():
        return found.model
    if model and fit.info.settings is not None and isinstance(model.emission, ByWorker):
        heard, judged = heard_and_judged(without_gold(data), screening)
        specification = unchanged(model.factory(heard, **fit.info.settings), "calibrate")[1]
        specification = specification._replace(
            class_prior=anchored(specification.class_prior, heard)
        )
        return model_component(
            specification, fit_model(specification, heard).estimate, heard, judged
        )
    # This model cannot be fitted again here, and copies would have misled it.
    return (
        found.model if screening.copies else Component(fit.means["prevalence"], mean_confusion(fit))
    )


def with_forecast(idata: xr.DataTree, data: Annotations, found: AnyAssessment) -> xr.DataTree:
    blind = forecast_from(found, Constants())
    probabilities = blind.probabilities(without_gold(data))
    gold, groups = review_gold(probabilities, data), {GROUP: blind}
    if gold.is_set_aside:
        groups = {GROUP: blind._replace(doubt=1.0)}
    elif gold.usable.any() and isinstance(found, Assessment):
        most_votes = info_of(idata).budget.check // (10 * len(data.classes))
        known = data.select(items=some_items(data, gold.usable, most_votes))
        reweighed = reweigh(blind, found, known, bool(gold.sample.random.any()), Scales())
        groups = {
            GROUP: reweighed._replace(doubt=1.0) if gold.is_suspect else reweighed,
            BLIND_GROUP: blind,
        }

    dependence = describe(data, found, probabilities, gold, calibrated=True)
    earlier = [GROUP, BLIND_GROUP, correction.GROUP]
    result = with_info(
        idata.drop_nodes(earlier, errors="ignore"), calibrated=True, dependence=dependence
    )
    for name, forecast in groups.items():
        result[name] = forecast.to_dataset()
    result.attrs["calibration"] = " ".join(dependence.notes)
    return result
