"""How good each worker is."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import mean_shares
from crowd_models._util.errors import InputError, listed
from crowd_models.core.fit import remembered
from crowd_models.data.gold import Chosen
from crowd_models.data.ids import match
from crowd_models.kinds.classes.calibration.calibrated import (
    ROUGH,
    Calibrated,
    Predictor,
    predictor_of,
    widened_interval,
)
from crowd_models.kinds.classes.calibration.gold import gold_sample
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import CONFUSION_DIMS, Annotations
from crowd_models.kinds.classes.emissions import Dense, information
from crowd_models.kinds.classes.posterior import (
    ClassFit,
    as_fit,
    chunks,
    class_mix,
    confusion_draws,
    emission_of,
    factored_of,
    mean_confusion,
    posterior_interval,
    weights_of,
    worker_model_of,
)
from crowd_models.kinds.classes.results.prevalence import answers_of, totals_of
from crowd_models.kinds.classes.results.suspects import Reason, suspects
from crowd_models.kinds.classes.tallies import without_gold
from crowd_models.kinds.classes.weights import Weights
from crowd_models.stats.intervals import hull

REVISED = "revised_workers"
"""A group with each worker's chance of a right vote by class, if calibration corrected it."""
RECORDS = "worker_records"
"""The group in which a fit without votes keeps its `records`."""
_TEXTS = ["flag", "reason"]


@remembered
def workers(fit: ClassFit, ci_prob: float, positive: Hashable = None) -> pd.DataFrame:
    data = fit.data
    predictor = predictor_of(fit)
    votes = answers_of(fit).sum(axis=1)
    right, shares = _right_draws(fit)
    if isinstance(predictor, Calibrated):
        weights: Weights | None = Weights._make(each[:-1] for each in predictor.weights)
    else:
        weights = weights_of(fit)
    mix = class_mix(shares, weights)
    matrices = factored_of(fit) or Dense(reported_confusion(fit))
    bits = information(matrices, shares.mean(axis=0))
    columns = {
        "votes": votes,
        **_rate(fit, predictor, "accuracy", (right * mix).sum(axis=2), votes, ci_prob),
        "information": np.where(gives_one_answer(fit), 0.0, bits),
    }
    if model := worker_model_of(fit):
        columns |= model.columns(fit.means)
    record = _record_of(fit)
    gold_votes = record["gold_votes"].to_numpy()
    columns |= {
        "gold_votes": gold_votes,
        "gold_accuracy": record["gold_right"].to_numpy() / np.where(gold_votes, gold_votes, np.nan),
    }
    if len(data.classes) == 2 or positive is not None:
        k = _positive_class(positive, data.classes)
        for name, true in ("sensitivity", k), ("specificity", 1 - k):
            n = votes * mix[..., true].mean(axis=0)
            columns |= _rate(fit, predictor, name, right[..., true], n, ci_prob)
    texts = {name: pd.array(record[name].to_numpy(), "str") for name in _TEXTS if name in record}
    return pd.DataFrame(columns | texts, data.workers)


def records(data: Annotations, found: dict[int, Reason]) -> xr.Dataset:
    """By worker: their votes on the fair gold of ``data``, and the flags that were ``found``."""
    n_workers = len(data.workers)
    worker = data.codes.worker
    gold = np.where(data.is_fair_test, data.codes.gold, -1)[data.codes.item]
    texts = np.full((n_workers, len(_TEXTS)), "", object)
    for j, reason in found.items():
        texts[j] = reason
    columns = {
        "gold_votes": np.bincount(worker[gold >= 0], minlength=n_workers),
        "gold_right": np.bincount(worker[gold == data.codes.label], minlength=n_workers),
        **dict(zip(_TEXTS, texts.T, strict=True)),
    }
    return xr.Dataset({name: ("worker", values) for name, values in columns.items()})


def _record_of(fit: ClassFit) -> xr.Dataset:
    if fit.info.has_votes:
        return records(_as_chosen(fit), suspects(fit))
    if RECORDS in fit.idata.children:
        return fit.idata[RECORDS].to_dataset()
    # Format 2 kept none, and empty flags would say that nobody stands out.
    return records(fit.data, {}).drop_vars(_TEXTS)


def _as_chosen(fit: ClassFit) -> Annotations:
    """The votes, with gold that is plainly the least sure items declared as that."""
    data = fit.data
    if not (data.is_gold & (data.chosen == Chosen.UNDECLARED)).any():
        return data
    predictor = predictor_of(fit, unsupervised=True, most_draws=ROUGH)
    sample = gold_sample(predictor.probabilities(without_gold(data)), data)
    # Ties in how sure the items were blur the edge of a review, so all that is not fair goes.
    doubtful = (
        ~(sample.random | sample.by_class) & sample.doubtful[data.chosen == Chosen.UNDECLARED].any()
    )
    return replace(data, chosen=np.where(doubtful, Chosen.DOUBTFUL, data.chosen))


def _positive_class(positive: Hashable | None, classes: pd.Index) -> int:
    k = 1 if positive is None else match([positive], classes)[0]
    if k < 0 or len(classes) != 2:
        raise InputError(
            f"positive must be one of two classes, but is {positive!r}, and the classes are "
            f"{listed(classes)}."
        )
    return int(k)


def _right_draws(fit: ClassFit) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the chance of a right vote, by worker and class; and of the class shares."""
    if factored := factored_of(fit):
        right = factored.diagonal[None]
        shares = fit.means["prevalence"][None]
    else:
        parts = [
            (
                np.einsum("djkk->djk", emission_of(fit).confusion(each)).astype(float),
                each["prevalence"],
            )
            for each in chunks(fit, confusion_draws(fit))
        ]
        right, shares = map(np.concatenate, zip(*parts, strict=True))
    if REVISED in fit.idata.children:
        right = right + fit.idata[REVISED]["right"].to_numpy() - right.mean(axis=0)
        shares = shares + predictor_of(fit).prevalence - shares.mean(axis=0)
    return right, shares


def _rate(
    fit: ClassFit, predictor: Predictor, name: str, draws: np.ndarray, n: np.ndarray, ci_prob: float
) -> dict[str, np.ndarray]:
    """The columns of a rate that rests on ``n`` votes of each worker."""
    rate = draws.mean(axis=0)
    bounds = posterior_interval(fit, draws, ci_prob).clip(0, 1)
    if isinstance(predictor, Calibrated):
        n_gold = int(fit.data.is_gold.sum())
        widened = widened_interval(
            rate, n + CONSTANTS.prior_votes, predictor.misspecification, n_gold, ci_prob
        )
        bounds = hull(widened, bounds)
    return {name: rate, f"{name}_low": bounds[0], f"{name}_high": bounds[1]}


def gives_one_answer(fit: ClassFit) -> np.ndarray:
    """Who always gave the same answer, though at least two of their items were of other classes.

    A prior that favours right answers would otherwise credit them with some information.
    """
    answers = answers_of(fit)
    constant = np.count_nonzero(answers, axis=1) == 1
    if not constant.any():
        return constant
    return constant & (answers.sum(axis=1) - totals_of(fit).right >= 2)


def confusion(idata: xr.DataTree) -> xr.DataArray:
    """Each worker's probability of each answer, for each true class.

    Parameters
    ----------
    idata
        A fit.

    Returns
    -------
    xarray.DataArray
        The model's posterior mean, by ``worker``, ``true_class`` and ``given_class``. A calibrated
        fit's is corrected by random gold, and for copies that its model did not allow for.

    Examples
    --------
    >>> cm.confusion(fit).sel(worker=0).sum("given_class").round(6).values
    array([1., 1.])
    """
    fit = as_fit(idata, needs_votes=False)
    ids = fit.data.ids()
    coords = {dim: ids[dim].to_numpy() for dim in CONFUSION_DIMS}
    return xr.DataArray(
        reported_confusion(fit)[..., : len(ids["given_class"])],
        coords,
        CONFUSION_DIMS,
        name="confusion",
    )


def reported_confusion(fit: ClassFit) -> np.ndarray:
    """A correction keeps the proportions of a row's mistakes."""
    matrices = mean_confusion(fit)
    if REVISED not in fit.idata.children:
        return matrices
    right = fit.idata[REVISED]["right"].to_numpy()
    is_right = np.eye(matrices.shape[-1], dtype=bool)
    mistakes = mean_shares(np.where(is_right, 0, matrices + 1e-100))
    return np.where(is_right, right[..., None], (1 - right[..., None]) * mistakes)
