"""Give a fit probabilities that allow for the mistakes that workers share."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import logit

from crowd_models._util.arguments import Settings
from crowd_models._util.work import Budget
from crowd_models.core.diagnosis import afresh_notes
from crowd_models.core.fit import info_of, with_info
from crowd_models.kinds.classes.calibration.assessment import (
    MOST_ITERATIONS,
    TOLERANCE,
    Assessment,
    InMemory,
    Study,
    assess_votes,
    with_gold,
)
from crowd_models.kinds.classes.calibration.calibrated import (
    CALIBRATED_WITHOUT_GOLD,
    Calibrated,
    Drift,
    calibrated_from,
    stored_calibration,
)
from crowd_models.kinds.classes.calibration.classifier import Screened, screen_covariates
from crowd_models.kinds.classes.calibration.dependence import describe
from crowd_models.kinds.classes.calibration.gold import GoldReview, regress_on_gold, review_gold
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.em import run_em
from crowd_models.kinds.classes.emissions import ByWorker, Dense, Margins, margins_of
from crowd_models.kinds.classes.models.sturdy_worker import weighted_guess
from crowd_models.kinds.classes.posterior import (
    CALIBRATED,
    ClassFit,
    Point,
    as_fit,
    as_fitted,
    mean_point,
    weighs_votes,
    worker_model_of,
)
from crowd_models.kinds.classes.results.prevalence import totals_of
from crowd_models.kinds.classes.results.suspects import changes, check_votes
from crowd_models.kinds.classes.results.workers import REVISED
from crowd_models.kinds.classes.specification import unchanged
from crowd_models.kinds.classes.tallies import (
    smoothed_rate,
    some_items,
    votes_by_worker,
    without_covariates,
    without_gold,
)
from crowd_models.kinds.classes.weights import Weights
from crowd_models.stats.design import ENOUGH_GOLD

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


_SAMPLING = ("method", "draws", "tune", "chains")
_EARLIER_GROUPS = ["correction", "forecast", "forecast_without_gold"]
_FORMAT_2_FEWEST_VOTES = 1.1  # per item, for it to have recorded their correlation
_FORMAT_2_RARITY = 0.05
_FORMAT_2_TEMPERING = 29.5
_GOLD_COST = 10  # passes over a vote, as a check counts them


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
        return with_default_calibration(fit, fit_default(fit.data, priors))

    assessment = assess_votes(without_covariates(fit.data))
    is_own = assessment.survey.weights.are_plain or weighs_votes(fit)
    point = mean_point(fit) if is_own else _refitted(fit, fit.data, assessment)
    has_gold = fit.data.is_gold.any()
    unsupervised_point = _refitted(fit, without_gold(fit.data), assessment) if has_gold else point
    return _with_calibration(fit, InMemory(fit.data), assessment, unsupervised_point, point, is_own)


class DefaultFit(NamedTuple):
    """Sturdy Worker's estimates by EM, without the gold and with it."""

    screened: Screened
    unsupervised: Assessment
    final: Assessment


def fit_default(
    data: Annotations, priors: Settings, classifier: BaseEstimator | None = None
) -> DefaultFit:
    screened = screen_covariates(data, classifier)
    unsupervised = assess_votes(screened.modelled, priors, screened.most_trust)
    final = with_gold(unsupervised, InMemory(screened.modelled), priors, screened.most_trust)
    return DefaultFit(screened, unsupervised, final)


def with_default_calibration(fit: ClassFit, default: DefaultFit) -> xr.DataTree:
    """The draws can be of another model, if an earlier release's `aggregate` made them."""
    screened, unsupervised, final = default
    return calibrated_default(fit, unsupervised, final, InMemory(fit.data), screened.notes)


def calibrated_default(
    fit: ClassFit,
    unsupervised: Assessment,
    final: Assessment,
    study: Study,
    notes: Sequence[str] = (),
) -> xr.DataTree:
    """``fit`` is of the study's sample."""
    points = unsupervised.point, final.point
    return _with_calibration(fit, study, unsupervised, *points, weighs_votes(fit), notes)


def _with_calibration(
    fit: ClassFit,
    study: Study,
    assessment: Assessment,
    unsupervised_point: Point,
    point: Point,
    is_own: bool,
    notes: Sequence[str] = (),
) -> xr.DataTree:
    """``point`` is the estimate to calibrate, and ``unsupervised_point`` the same without the gold.
    ``is_own`` says that the fit's own draws describe it."""
    data = fit.data
    drift = _drift(fit.data, point, assessment.survey.weights)
    unsupervised = replace(
        assessment.calibrated(unsupervised_point), drift=drift, n_items=study.n_items
    )
    final = replace(assessment.calibrated(point), drift=drift, n_items=study.n_items)
    probabilities = unsupervised.probabilities(without_gold(data))
    gold = review_gold(probabilities, data)
    if gold.usable.any():
        items = some_items(data, gold.usable, Budget.check // (_GOLD_COST * len(data.classes)))
        known = as_fitted(data.select(items=items), len(data.workers) + 1)
        final = replace(final, gold=regress_on_gold(unsupervised, known, gold.sample.random[items]))

    dependence = describe(data, assessment, probabilities, gold, allowed_for=True)
    dependence = replace(dependence, notes=(*notes, *dependence.notes))
    groups = {CALIBRATED: stored_calibration(final)}
    if gold.sample.known.any():
        groups[CALIBRATED_WITHOUT_GOLD] = stored_calibration(unsupervised)
    if gold.sample.random.any() or not is_own:
        right = _revised(unsupervised, final, study, gold)
        groups[REVISED] = xr.Dataset({"right": (("worker", "true_class"), right)})
    result = with_info(fit.idata, calibrated=True, dependence=dependence)
    for earlier in {CALIBRATED_WITHOUT_GOLD, REVISED} & set(result.children):
        del result[earlier]
    for name, group in groups.items():
        result[name] = group
    result.attrs["calibration"] = str(dependence)
    return result


def _drift(data: Annotations, point: Point, weights: Weights) -> Drift:
    """For workers who changed: their log-odds of a right vote at the time, less their mean's."""
    drift = Drift.none(len(data.workers) + 1)
    if data.periods is None:
        return drift
    checks = check_votes(data, point, weights)
    for worker, change in changes(checks, data.periods.codes[checks.checked]).items():
        right = np.array(change.right)
        n = np.array(change.checks)
        mean = smoothed_rate(right.sum(), n.sum())
        at_the_time = (right + CONSTANTS.prior_votes * mean) / (n + CONSTANTS.prior_votes)
        drift.period[worker] = change.period
        drift.before[worker], drift.after[worker] = logit(at_the_time) - logit(mean)
    return drift


def _revised(
    unsupervised: Calibrated, final: Calibrated, study: Study, gold: GoldReview
) -> np.ndarray:
    """Each worker's chance of a right vote by class. No model of the votes can see that the whole
    crowd is wrong, so with random gold they are judged by the probabilities that it corrected."""
    prior_votes = CONSTANTS.prior_votes / len(study.sample.classes)

    def judged_by(calibrated: Calibrated, hides_gold: bool) -> np.ndarray:
        votes = study.total(partial(_margins_under, calibrated, hides_gold))
        crowd = smoothed_rate(votes.diagonal.sum(axis=0), votes.by_true.sum(axis=0))
        return (votes.diagonal + prior_votes * crowd) / (votes.by_true + prior_votes)

    # Calibration's caution makes workers look worse than they are, if the model can be believed.
    caution = unsupervised.point.matrices.diagonal[:-1] - judged_by(unsupervised, hides_gold=True)
    caution = np.average(caution, axis=0, weights=study.total(votes_by_worker))
    judged = judged_by(final, hides_gold=False) + (1 - final.misspecification) * caution
    share = min(gold.sample.random.sum() / ENOUGH_GOLD, 1)
    return share * judged.clip(1e-6, 1 - 1e-6) + (1 - share) * final.point.matrices.diagonal[:-1]


def _margins_under(calibrated: Calibrated, hides_gold: bool, data: Annotations) -> Margins:
    classes = calibrated.probabilities(without_gold(data) if hides_gold else data)
    of_votes = calibrated.weights.of_votes(data.codes)
    return margins_of(data.codes, len(data.workers), of_votes, classes)


def _refitted(fit: ClassFit, data: Annotations, assessment: Assessment) -> Point:
    """The fit's model under its own priors, on the weighted votes of ``data``."""
    model = worker_model_of(fit)
    weights = assessment.survey.weights
    if not (
        model
        and model.update
        and fit.info.settings is not None
        and isinstance(model.emission, ByWorker)
    ):
        # This model cannot be fitted again here, and copies would have misled its workers.
        own = mean_point(fit)
        return (
            own._replace(matrices=assessment.point.matrices) if weights.copy_overlap.any() else own
        )
    specification = unchanged(model.factory(data, **fit.info.settings), "calibrate")[1]
    if specification.weights is None:
        specification = specification._replace(
            weights=weights._replace(alone=np.ones_like(weights.alone))
        )
    guess = weighted_guess(data, weights, assessment.point.prevalence * CONSTANTS.refit_smoothing)
    solution = run_em(specification, data, max_iter=MOST_ITERATIONS, tol=TOLERANCE, guess=guess)
    draws = {name: value[0] for name, value in solution.estimate.as_draws().items() if value.size}
    return Point(solution.estimate.classes.terms, Dense(model.emission.confusion(draws)[0]))


def upgraded(fit: ClassFit) -> xr.DataTree:
    """Calibrate afresh a fit that an earlier release calibrated."""
    if not fit.info.calibrated:
        return fit.idata
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the notes have them
        result = calibrate(fit.idata) if fit.info.has_votes else _without_votes(fit)
    result = with_info(result.drop_nodes(_EARLIER_GROUPS, errors="ignore"))
    result.attrs["calibration"] = " ".join([*afresh_notes(fit), str(info_of(result).dependence)])
    if fit.info.aggregate is not None:
        description = as_fit(result, needs_votes=False).description
        result.attrs["summary"] = f"{description} {result.attrs['calibration']}"
    return result


def _without_votes(fit: ClassFit) -> xr.DataTree:
    """A fit of a Dask frame has only its estimate, and what format 2 recorded of each worker."""
    earlier = fit.idata["forecast"].to_dataset()
    totals = totals_of(fit)
    weight = earlier["weight"].to_numpy()[:-1]
    n_workers = len(weight)
    is_constant = weight == 0
    evidence = earlier["evidence"].to_numpy()[range(n_workers), totals.answers.argmax(axis=1)]
    weights = Weights(
        # Format 2 gave each copy a fixed share of a vote, and did not record the groups.
        answer_weight=weight,
        exposure=np.where(is_constant[:, None], evidence, 0),
        repeat_overlap=earlier["repeat_overlap"].to_numpy()[:-1],
        copy_group=np.full(n_workers, -1),
        copy_overlap=np.zeros(n_workers),
        alone=np.ones(n_workers),
    )
    without_repeats = 1 - fit.data.account.repeats / totals.answers.sum()
    votes = weight * totals.answers.sum(axis=1) * without_repeats
    per_item = max(votes.sum() / totals.class_sizes.sum(), 1)
    correlation = _earlier_correlation(earlier, per_item)
    calibrated = calibrated_from(mean_point(fit), weights, votes, correlation, per_item)
    result = fit.idata.copy()
    result[CALIBRATED] = stored_calibration(calibrated)
    return result


def _earlier_correlation(earlier: xr.Dataset, votes_per_item: float) -> float:
    """The ρ that format 2 measured. It is stored only by way of the class shares, π:

    prior_score = log(π r) / T - log r,  where r = 1 + 0.05 max π / π and T = 1 + 29.5 ρ √(n - 1)
    """
    if votes_per_item < _FORMAT_2_FEWEST_VOTES:
        return CONSTANTS.usual_correlation
    shares = earlier["prevalence"].to_numpy()
    score = earlier["prior_score"].to_numpy()
    rarest = shares.argmin()
    rarity = 1 + _FORMAT_2_RARITY * shares.max() / shares[rarest]
    temperature = np.log(shares[rarest] * rarity) / (score[rarest] + np.log(rarity))
    correlation = (temperature - 1) / (_FORMAT_2_TEMPERING * np.sqrt(votes_per_item - 1))
    return float(np.clip(correlation, 0, 1))
