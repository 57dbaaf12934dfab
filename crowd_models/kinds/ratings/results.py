"""Scores, workers and `evaluate`, for ratings."""

import numpy as np
import pandas as pd
from scipy.special import erf, ndtri

from crowd_models._util.arguments import Truth
from crowd_models.core.fit import Draws, Fit, remembered
from crowd_models.data.frames import as_truth
from crowd_models.data.item_tables import Groups
from crowd_models.data.labels import true_numbers
from crowd_models.inference.choosing import Doubts
from crowd_models.kinds.ratings.consensus import (
    Consensus,
    consensus_of,
    rating_weights,
    shared_error,
    worker_draws,
)
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.data import Ratings, checked_groups
from crowd_models.kinds.ratings.gold import anchor
from crowd_models.kinds.ratings.groups import scores_by_group
from crowd_models.kinds.ratings.reference import checks_of
from crowd_models.kinds.ratings.weights import weights_of
from crowd_models.reporting.tables import CI_PROB
from crowd_models.stats.intervals import flagged, mean_by, tails, with_intervals
from crowd_models.stats.scores import Scores, correlation, positions_in


def scores(fit: Fit[Ratings], by: Groups | None, ci_prob: float) -> pd.DataFrame:
    if by is not None:
        return scores_by_group(fit, checked_groups("by", by, fit.data.items), ci_prob)
    return item_scores(fit, ci_prob)


@remembered
def consensus(fit: Fit[Ratings]) -> Consensus:
    """Within the groups that the fit was given."""
    return consensus_of(fit, fit.data.groups and fit.data.groups.codes)


@remembered
def score_moments(fit: Fit[Ratings]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each true score."""
    data = fit.data
    group = data.groups and data.groups.codes
    found = consensus(fit)
    checks = checks_of(fit)
    if checks.teaches.any():
        anchored = anchor(data, checks, found, np.random.default_rng(0), group)
        mean, variance = anchored.scores(found.mean, group)
    else:
        mean = found.mean
        variance = found.own_variance + found.means.var(axis=0) + shared_error(fit) ** 2
        variance += found.group_variance[0 if group is None else group]
    return checks.combined(mean, variance)


def item_scores(fit: Fit[Ratings], ci_prob: float) -> pd.DataFrame:
    data = fit.data
    mean, variance = score_moments(fit)
    low, high = mean + ndtri(tails(ci_prob))[:, None] * np.sqrt(variance)
    table = pd.DataFrame({"score": mean, "low": low, "high": high}, data.items).clip(*data.bounds)
    return table.assign(votes=np.bincount(data.item, minlength=len(data.items)))


@remembered
def workers(fit: Fit[Ratings], ci_prob: float) -> pd.DataFrame:
    data = fit.data
    n_workers = len(data.workers)
    draws = _worker_lines(fit)
    columns = {"votes": np.bincount(data.worker, minlength=n_workers)}
    columns |= with_intervals(draws, ci_prob)
    weight = rating_weights(fit)
    columns["weight"] = weight / np.abs(weight[data.worker]).mean()
    on_gold = data.is_fair_test[data.item]
    error = (data.value - data.known[data.item])[on_gold]
    columns["gold_votes"] = np.bincount(data.worker[on_gold], minlength=n_workers)
    columns["gold_error"] = np.sqrt(mean_by(data.worker[on_gold], error**2, n_workers))
    table = pd.DataFrame(columns, data.workers)
    declined = weights_of(data).declines
    periods = pd.Index([""]) if data.periods is None else data.periods.values
    change = {
        "since": periods[declined.since],
        "before": -declined.before,
        "after": -declined.after,
    }
    return flagged(table.assign(**change), _flags(fit, table)).drop(columns=list(change))


def _worker_lines(fit: Fit[Ratings]) -> Draws:
    """Offsets are from the reference, if there is one."""
    draws = worker_draws(fit)
    data = fit.data
    if not data.has_judges:
        return draws
    counts = np.bincount(data.worker, minlength=len(data.workers)) * data.is_reference
    standard = np.average(draws["offset"], axis=1, weights=counts, keepdims=True)
    return draws | {"offset": draws["offset"] - standard}


def _flags(fit: Fit[Ratings], table: pd.DataFrame) -> dict[str, tuple[pd.Series, str]]:
    """They do not depend on the interval that was asked for."""
    sure = pd.DataFrame(with_intervals(_worker_lines(fit), CONSTANTS.flag_probability), table.index)
    far = CONSTANTS.flag_offset * fit.data.value.std()
    reversed_slope, flat_slope = CONSTANTS.flag_slopes
    return {
        "got_worse": (
            pd.Series(weights_of(fit.data).declines.since >= 0),
            "From “{since}” on, their ratings are {after:.3g} from the others' on average, where "
            "they had been {before:.3g}.",
        ),
        "reversed": (
            sure["slope_high"] < reversed_slope,
            "Rates the better items lower: slope {slope:.2f}.",
        ),
        "random": (
            sure["slope_high"] < flat_slope,
            "Their ratings hardly follow the items: slope {slope:.2f}, where 1 is typical.",
        ),
        "noisy": (
            sure["noise_low"] > 2 * table["noise"].median(),
            "Their noise, {noise:.3g}, is over twice the typical worker's.",
        ),
        "harsh": (sure["offset_high"] < -far, "Their offset is {offset:+.3g}."),
        "lenient": (sure["offset_low"] > far, "Their offset is {offset:+.3g}."),
    }


def doubts(fit: Fit[Ratings]) -> Doubts:
    """Of the crowd's own score, since further ratings cannot remove an error that they share."""
    data = fit.data
    found = consensus(fit)
    variance = np.where(data.is_gold, 0, found.own_variance)
    tolerance = CONSTANTS.close_enough * np.ptp(data.bounds)
    probability = erf(tolerance / np.sqrt(2 * variance + 1e-300))
    lines = workers(fit, CI_PROB)
    return Doubts(
        table=item_scores(fit, CI_PROB).assign(probability=probability),
        variance=np.append(variance, found.mean.var() + found.own_variance.mean()),
        precision=np.square(lines["slope"] / lines["noise"].clip(lower=1e-9)).to_numpy(),
    )


def verdicts(fit: Fit[Ratings]) -> pd.DataFrame:
    """The probability is that the true score is close, allowing for the crowd's shared error."""
    variance = score_moments(fit)[1]
    tolerance = CONSTANTS.close_enough * np.ptp(fit.data.bounds)
    table = item_scores(fit, CI_PROB)["score"].to_frame("label")
    probability = erf(tolerance / np.sqrt(2 * variance + 1e-300))
    return table.assign(probability=probability, is_gold=fit.data.is_gold)


def evaluate(fit: Fit[Ratings], truth: Truth) -> Scores:
    data = fit.data
    table = item_scores(fit, CI_PROB)
    truth = true_numbers(as_truth(truth), "The truth", data.named_steps)
    at = positions_in(truth.index, data.items)
    true, found = truth.to_numpy()[at >= 0], table.iloc[at[at >= 0]]
    error = found["score"].to_numpy() - true
    return Scores(
        "item",
        len(true),
        n_unmatched=int(np.sum(at < 0)),
        n_gold=np.isfinite(data.known[at[at >= 0]]).sum(),
        correlation=correlation(found["score"].to_numpy(), true),
        rmse=np.sqrt(np.mean(error**2)),
        mae=np.abs(error).mean(),
        coverage=np.mean((found["low"] <= true) & (true <= found["high"])),
    )
