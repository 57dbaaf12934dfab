"""Give a fit probabilities that allow for the mistakes that workers share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import logit

from crowd_models._util.budget import Budget
from crowd_models.calibration import assessment, predictor
from crowd_models.calibration.assessment import Assessment, InMemory, assess, with_gold
from crowd_models.calibration.calibrated import Calibrated, Drift
from crowd_models.calibration.dependence import describe
from crowd_models.calibration.gold import FEWEST_RANDOM, GoldReview, review_gold
from crowd_models.calibration.gold_regression import regress_on_gold
from crowd_models.calibration.informing import informed
from crowd_models.checks.change import changes
from crowd_models.checks.vote_checks import check_votes
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import some_items, votes_by_worker, without_covariates, without_gold
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.info import with_info
from crowd_models.fit.posterior import Point, as_fitted, mean_point
from crowd_models.inference.em import run_em
from crowd_models.models.classes.sturdy_worker import weighted_guess
from crowd_models.models.emissions import ByWorker
from crowd_models.models.labelling import unchanged
from crowd_models.models.matrices import Dense, margins_of
from crowd_models.summaries.workers import REVISED
from crowd_models.weights.weights import Weights

_PRIOR_VOTES = 4  # by which a worker's record is drawn to the crowd's
_SAMPLING = ("method", "draws", "tune", "chains")


def calibrate(idata: xr.DataTree) -> xr.DataTree:
    """Make a fit's probabilities believable, though its workers share their mistakes.

    Every model takes votes to be independent given the true class, and so is too sure on real data.
    This measures how far that fails, counts copies once, and learns from any gold labels. Labels,
    predictions, the value of a vote and the width of intervals then follow it. The model and its
    priors stay your own.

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
    if fit.info.aggregate is not None:
        priors = {k: v for k, v in fit.info.aggregate.items() if k not in _SAMPLING}
        known = informed(fit.data)
        blind = assess(InMemory(without_gold(known.modelled)), priors, known.most_trust)
        point = with_gold(blind, known.modelled, priors, known.most_trust).point
        is_own = fit.info.model == blind.specification.worker_model.name
        return with_calibration(fit, blind, blind.point, point, is_own=is_own, notes=known.notes)

    found = assess(InMemory(without_gold(without_covariates(fit.data))), {})
    own = mean_point(fit)
    weights = found.survey.weights
    is_own = weights.are_plain or fit.weights is not None
    point = own if is_own else _refitted(fit, fit.data, found)
    has_gold = fit.data.codes.gold.max() >= 0
    blind_point = _refitted(fit, without_gold(fit.data), found) if has_gold else point
    return with_calibration(fit, found, blind_point, point, is_own=is_own)


def _refitted(fit: Fit, data: Annotations, found: Assessment) -> Point:
    """The fit's model under its own priors, on the weighted votes of ``data``."""
    model, weights = fit.info.worker_model, found.survey.weights
    if not (model and fit.info.settings is not None and isinstance(model.emission, ByWorker)):
        # This model cannot be fitted again here, and copies would have misled its workers.
        own = mean_point(fit)
        return own._replace(matrices=found.point.matrices) if weights.copy_overlap.any() else own
    specification = unchanged(model.factory(data, **fit.info.settings), "calibrate")[1]
    solution = run_em(
        specification._replace(
            weights=specification.weights or weights._replace(alone=np.ones_like(weights.alone))
        ),
        data,
        max_iter=assessment.MOST_ITERATIONS,
        tol=assessment.TOLERANCE,
        guess=weighted_guess(data, weights, found.point.prevalence / 10),
    )
    draws = {name: value[0] for name, value in solution.estimate.as_draws().items() if value.size}
    return Point(solution.estimate.classes.terms, Dense(model.emission.confusion(draws)[0]))


def with_calibration(
    fit: Fit,
    found: Assessment,
    blind_point: Point,
    point: Point,
    *,
    is_own: bool,
    notes: Sequence[str] = (),
) -> xr.DataTree:
    """``point`` is the estimate to calibrate, and ``blind_point`` the same without the gold.
    ``is_own`` says that the fit's own draws describe it."""
    data, drift = fit.data, _drift(fit.data, point, found.survey.weights)
    blind, final = (
        replace(found.calibrated(each), drift=drift, n_items=len(data.items))
        for each in (blind_point, point)
    )
    probabilities = blind.probabilities(without_gold(data))
    gold = review_gold(probabilities, data)
    if gold.usable.any():
        items = some_items(data, gold.usable, Budget.check // (10 * len(data.classes)))
        known = as_fitted(data.select(items=items), len(data.workers) + 1)
        final = replace(final, gold=regress_on_gold(blind, known, gold.sample.random[items]))

    dependence = describe(data, found, probabilities, gold, allowed_for=True)
    dependence = replace(dependence, notes=(*notes, *dependence.notes))
    groups = {predictor.GROUP: predictor.stored(final)}
    if gold.sample.known.any():
        groups[predictor.BLIND_GROUP] = predictor.stored(blind)
    if gold.sample.random.any() or not is_own:
        right = _revised(blind, final, data, gold)
        groups[REVISED] = xr.Dataset({"right": (("worker", "true_class"), right)})
    earlier = [predictor.GROUP, predictor.BLIND_GROUP, REVISED]
    result = with_info(
        fit.idata.drop_nodes(earlier, errors="ignore"), calibrated=True, dependence=dependence
    )
    for name, group in groups.items():
        result[name] = group
    result.attrs["calibration"] = " ".join(dependence.notes)
    return result


def _drift(data: Annotations, point: Point, weights: Weights) -> Drift:
    """For workers who changed: their log-odds of a right vote at the time, less their mean's."""
    drift = Drift.none(len(data.workers) + 1)
    if data.periods is None:
        return drift
    checks = check_votes(data, point, weights)
    for worker, change in changes(checks, data.periods.codes[checks.checked]).items():
        right, n = np.array(change.right), np.array(change.checks)
        mean = (right.sum() + 0.5) / (n.sum() + 1)
        at_the_time = (right + _PRIOR_VOTES * mean) / (n + _PRIOR_VOTES)
        drift.period[worker] = change.period
        drift.before[worker], drift.after[worker] = logit(at_the_time) - logit(mean)
    return drift


def _revised(
    blind: Calibrated, final: Calibrated, data: Annotations, gold: GoldReview
) -> np.ndarray:
    """Each worker's chance of a right vote by class. No model of the votes can see that the whole
    crowd is wrong, so with random gold they are judged by the probabilities that it corrected."""
    of_votes, prior_votes = final.weights.of_votes(data.codes), _PRIOR_VOTES / len(data.classes)

    def judged_by(classes: np.ndarray) -> np.ndarray:
        votes = margins_of(data.codes, len(data.workers), of_votes, classes)
        crowd = (votes.diagonal.sum(axis=0) + 0.5) / (votes.by_true.sum(axis=0) + 1)
        return (votes.diagonal + prior_votes * crowd) / (votes.by_true + prior_votes)

    # Calibration's caution makes workers look worse than they are, if the model can be believed.
    caution = blind.point.matrices.diagonal[:-1] - judged_by(
        blind.probabilities(without_gold(data))
    )
    caution = np.average(caution, axis=0, weights=votes_by_worker(data))
    judged = judged_by(final.probabilities(data)) + (1 - final.doubt) * caution
    share = min(gold.sample.random.sum() / FEWEST_RANDOM, 1)
    return share * judged.clip(1e-6, 1 - 1e-6) + (1 - share) * final.point.matrices.diagonal[:-1]
