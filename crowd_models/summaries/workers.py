"""How good each worker is."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import information
from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed
from crowd_models.calibration.forecast import Forecast
from crowd_models.calibration.posterior import confusion_draws, mean_confusion
from crowd_models.calibration.predictor import Predictor, predictor_of
from crowd_models.checks.suspects import suspects
from crowd_models.data.coordinates import CONFUSION_DIMS, coordinates
from crowd_models.data.ids import match
from crowd_models.data.kind import for_each_kind
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.summaries.intervals import doubtful_interval, hull, posterior_interval
from crowd_models.summaries.totals import Totals, answers_of, totals_of

_PRIOR_VOTES = 4  # by which a worker's accuracy is drawn to the crowd's


def confusion(idata: xr.DataTree) -> xr.DataArray:
    """Each worker's probability of each answer, for each true class.

    Parameters
    ----------
    idata
        A fit.

    Returns
    -------
    xarray.DataArray
        The model's posterior mean, by ``worker``, ``true_class`` and ``given_class``. Calibration
        does not change it.

    Examples
    --------
    >>> cm.confusion(fit).sel(worker=0).sum("given_class").round(6).values
    array([1., 1.])
    """
    fit = as_fit(idata, needs_votes=False)
    ids = coordinates(fit.data)
    coords = {dim: ids[dim].to_numpy() for dim in CONFUSION_DIMS}
    return xr.DataArray(mean_confusion(fit), coords, CONFUSION_DIMS, name="confusion")


@for_each_kind
def workers(
    idata: xr.DataTree, *, ci_prob: float = 0.9, positive: Hashable | None = None
) -> pd.DataFrame:
    """How accurate each worker is, and how much a vote of theirs tells.

    Parameters
    ----------
    idata
        A fit. If it is calibrated, votes are judged by its forecast and its gold.
    ci_prob
        The probability that the interval should hold.
    positive
        Of two classes, the one that sensitivity is for. By default the second, such as 1 or "yes".

    Returns
    -------
    pandas.DataFrame
        By worker:

        - ``votes``.
        - ``accuracy``, the chance of a right vote, with ``accuracy_low`` and ``accuracy_high``.
          The bounds are NaN for a point estimate that is not calibrated.
        - ``information``, the bits per vote about the true class. It is high for a steady liar,
          and 0 for someone who gives one answer whatever the item.
        - The model's own columns, such as ``capacity``.
        - ``gold_votes``, their votes on gold items, and ``gold_accuracy``, the share that is right.
        - With two classes, ``sensitivity`` and ``specificity``, each with ``_low`` and ``_high``:
          the chance of a right vote on a positive item, and on a negative one.
        - ``flag``, a short code such as "near_chance" or "got_worse", and its ``reason`` in words.
          Both are empty if nothing stands out. A fit of a Dask frame lacks these two.

        For ratings, the columns with intervals are ``offset``, ``slope`` and ``noise``; for
        comparisons, ``reliability``, ``position_bias`` and ``tie_rate``; and for tags,
        ``miss_rate`` and ``false_alarm_rate``.

    Examples
    --------
    >>> cm.workers(fit)["accuracy"].between(0.7, 0.95).all().item()
    True
    """
    fit = as_fit(idata, needs_votes=False)
    data, predictor = fit.data, predictor_of(fit)
    worker, gold = data.codes.worker, data.codes.gold[data.codes.item]
    draws, totals = _accuracy_draws(fit), totals_of(fit)
    votes = totals.answers.sum(axis=1)
    accuracy, bounds = draws.mean(axis=0), posterior_interval(fit, draws, ci_prob)
    if isinstance(predictor, Forecast):
        record = totals.weighted_right, totals.weight, totals.right.sum() / totals.answers.sum()
        accuracy, bounds = _by_forecast(fit, predictor, record, accuracy, bounds, ci_prob)
        bits = predictor.information()[:-1]
    else:  # fits of format 1 too, which keep the table that they had
        bits = information(fit.means["prevalence"], mean_confusion(fit))
    columns = {
        "votes": votes,
        "accuracy": accuracy,
        "accuracy_low": bounds[0],
        "accuracy_high": bounds[1],
        "information": np.where(gives_one_answer(fit), 0.0, bits),
    }
    if model := fit.info.worker_model:
        columns |= model.columns(fit.means)
    gold_votes = np.bincount(worker[gold >= 0], minlength=len(votes))
    hits = np.bincount(worker[gold == data.codes.label], minlength=len(votes))
    columns |= {
        "gold_votes": gold_votes,
        "gold_accuracy": hits / np.where(gold_votes, gold_votes, np.nan),
    }
    if len(data.classes) == 2 or positive is not None:
        columns |= _by_class(fit, predictor, totals, positive, ci_prob)
    table, flags = pd.DataFrame(columns, data.workers), np.full((len(votes), 2), "", object)
    if not fit.info.has_votes:  # empty flags would say that nobody stands out
        return table
    for j, reason in suspects(fit).items():
        flags[j] = reason
    return table.assign(flag=pd.array(flags[:, 0], "str"), reason=pd.array(flags[:, 1], "str"))


def _by_class(
    fit: Fit, predictor: Predictor, totals: Totals, positive: Hashable | None, ci_prob: float
) -> dict[str, np.ndarray]:
    """Sensitivity and specificity, found as the accuracy is."""
    data = fit.data
    k = 1 if positive is None else match([positive], data.classes)[0]
    if k < 0 or len(data.classes) != 2:
        raise InputError(
            f"positive must be one of two classes, but is {positive!r}, and the classes are "
            f"{listed(data.classes)}."
        )
    chunks = fit.chunks(confusion_draws(fit))
    draws = np.concatenate(
        [np.einsum("djkk->kdj", fit.emission.confusion(each)) for each in chunks], axis=1
    )
    columns: dict[str, np.ndarray] = {}
    for name, true in ("sensitivity", k), ("specificity", 1 - k):
        rate, bounds = draws[true].mean(axis=0), posterior_interval(fit, draws[true], ci_prob)
        if isinstance(predictor, Forecast):
            hits, sizes = totals.right_by_class[:, true], totals.weight_by_class[:, true]
            record = hits, sizes, (hits.sum() + 0.5) / (sizes.sum() + 1)
            rate, bounds = _by_forecast(fit, predictor, record, rate, bounds, ci_prob)
        columns |= {name: rate, f"{name}_low": bounds[0], f"{name}_high": bounds[1]}
    return columns


def _accuracy_draws(fit: Fit) -> np.ndarray:
    if fit.is_point:  # which may have too many classes for `chunks`
        return fit.emission.accuracy(fit.at(fit.thinned(1)))
    return np.concatenate(
        [fit.emission.accuracy(each) for each in fit.chunks(confusion_draws(fit))]
    )


def _by_forecast(
    fit: Fit,
    forecast: Forecast,
    record: tuple[np.ndarray, np.ndarray, float],
    modelled: np.ndarray,
    bounds: np.ndarray,
    ci_prob: float,
) -> tuple[np.ndarray, np.ndarray]:
    """A rate and its interval, from each worker's expected right votes, their votes, and the
    crowd's rate."""
    right, n, crowd = record
    accuracy = (right + _PRIOR_VOTES * crowd) / (n + _PRIOR_VOTES)
    n_gold = int(np.count_nonzero(fit.data.codes.gold >= 0))
    own = doubtful_interval(accuracy, n + _PRIOR_VOTES, forecast.doubt, n_gold, ci_prob)
    # Where workers look independent, the posterior is a fair second opinion.
    return accuracy, forecast.doubt * own + (1 - forecast.doubt) * hull(hull(own, bounds), modelled)


def gives_one_answer(fit: Fit) -> np.ndarray:
    """Who always gave the same answer, though at least two of their items were of other classes.

    A prior that favours right answers would otherwise credit them with some information.
    """
    answers = answers_of(fit)
    constant = np.count_nonzero(answers, axis=1) == 1
    if not constant.any():
        return constant
    return constant & (answers.sum(axis=1) - totals_of(fit).right >= 2)
