"""Scores, workers and `evaluate`, for ratings."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from crowd_models._util.arguments import Truth
from crowd_models.core.fit import Fit, remembered
from crowd_models.data.frames import as_truth
from crowd_models.data.item_tables import Groups
from crowd_models.data.labels import true_numbers
from crowd_models.kinds.ratings.consensus import (
    anchor,
    cautious_weights,
    consensus_of,
    gold_sample,
    model_file,
)
from crowd_models.kinds.ratings.data import Ratings, checked_groups
from crowd_models.kinds.ratings.groups import scores_by_group, within_groups
from crowd_models.reporting.tables import CI_PROB
from crowd_models.stats.intervals import flagged, mean_by, tails, with_intervals
from crowd_models.stats.scores import Scores, correlation, positions_in


def scores(fit: Fit[Ratings], by: Groups | None, ci_prob: float) -> pd.DataFrame:
    if by is not None:
        return scores_by_group(fit, checked_groups("by", by, fit.data.items), ci_prob)
    return item_scores(fit, ci_prob)


@remembered
def item_scores(fit: Fit[Ratings], ci_prob: float) -> pd.DataFrame:
    data, reach, found = fit.data, ndtri(tails(ci_prob)), consensus_of(fit)
    group, doubt = None, np.zeros(len(data.items))
    if groups := data.groups:
        found, of_groups = within_groups(found, group := groups.codes)
        doubt = of_groups[group]
    mean, variance = found.mean, found.own_variance + found.means.var(axis=0) + doubt
    is_random = gold_sample(data).mask
    if is_random.any():
        anchored = anchor(data, is_random, found, np.random.default_rng(0), group)
        mean, variance = anchored.scores(mean, group)
    is_gold = np.isfinite(data.known)
    mean, variance = np.where(is_gold, data.known, mean), np.where(is_gold, 0, variance)
    low, high = mean + reach[:, None] * np.sqrt(variance)
    table = pd.DataFrame({"score": mean, "low": low, "high": high}, data.items).clip(*data.bounds)
    return table.assign(votes=np.bincount(data.item, minlength=len(data.items)))


@remembered
def workers(fit: Fit[Ratings], ci_prob: float) -> pd.DataFrame:
    data, n_workers = fit.data, len(fit.data.workers)
    lines = [
        model_file(fit).worker_lines(draw, data) for draw in fit.paired_draws(2000 * n_workers)
    ]
    draws = {name: np.array([line[name] for line in lines]) for name in lines[0]}
    columns = {"votes": np.bincount(data.worker, minlength=n_workers)}
    columns |= with_intervals(draws, ci_prob)
    weight = (
        cautious_weights(fit) if fit.info.calibrated else columns["slope"] / columns["noise"] ** 2
    )
    columns["weight"] = weight / np.abs(weight[data.worker]).mean()
    error = data.value - data.known[data.item]
    worker, error = data.worker[np.isfinite(error)], error[np.isfinite(error)]
    columns["gold_votes"] = np.bincount(worker, minlength=n_workers)
    columns["gold_error"] = np.sqrt(mean_by(worker, error**2, n_workers))
    table = pd.DataFrame(columns, data.workers)

    # Flags do not depend on the interval that was asked for.
    sure, sd = pd.DataFrame(with_intervals(draws, 0.98), data.workers), data.value.std()
    rules = {
        "reversed": (sure["slope_high"] < -0.2, "Rates the better items lower: slope {slope:.2f}."),
        "random": (
            sure["slope_high"] < 0.35,
            "Their ratings hardly follow the items: slope {slope:.2f}, where 1 is typical.",
        ),
        "noisy": (
            sure["noise_low"] > 2 * table["noise"].median(),
            "Their noise, {noise:.3g}, is over twice the typical worker's.",
        ),
        "harsh": (sure["offset_high"] < -0.75 * sd, "Their offset is {offset:+.3g}."),
        "lenient": (sure["offset_low"] > 0.75 * sd, "Their offset is {offset:+.3g}."),
    }
    return flagged(table, rules)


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
