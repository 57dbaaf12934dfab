"""The share of each class, and draws of the labels that vary as much as it does."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from crowd_models._util.arguments import Seed, integer
from crowd_models._util.arrays import drawn_classes, mean_shares
from crowd_models._util.errors import InputError
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.kinds.classes.calibration.calibrated import Calibrated, predictor_of
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.posterior import ClassFit, as_fit, posterior_classes
from crowd_models.kinds.classes.results.groups import GroupShares, gold_draws, group_shares
from crowd_models.kinds.classes.results.totals import (
    doubtful_interval,
    posterior_interval,
    prediction_powered,
    random_gold,
    totals_of,
)
from crowd_models.stats.design import ENOUGH_GOLD
from crowd_models.stats.differences import warn_of_unsampled
from crowd_models.stats.intervals import hull, tails

_USUAL_ERROR = 0.45  # 1 - skill, in a crowd that is worth `WORTH_WITHOUT_GOLD` items
_MOST_DOUBT = 1.5
_MOST_VALUES = 250_000_000
_MOST_SHARED = 0.9


def prevalence(fit: ClassFit, by: Groups | None, ci_prob: float) -> pd.DataFrame:
    if by is not None:
        groups = grouping("by", by, fit.data.items)
        shares = group_shares(fit, groups)
        warn_of_unsampled(groups, shares.unsampled)
        return table_by_group(fit, groups, shares, ci_prob)
    data, predictor = fit.data, predictor_of(fit)
    draws = fit.draws.get("prevalence", predictor.prevalence[None])
    share, bounds = predictor.prevalence, posterior_interval(fit, draws, ci_prob)

    if isinstance(predictor, Calibrated):
        bounds = hull(_widened(fit, predictor, ci_prob), bounds)
    if gold := random_gold(fit):
        by_gold, its_bounds = prediction_powered(gold[0], data, gold[1], ci_prob)
        # A few items, declared random, are too noisy to stand alone.
        weight = min(gold[1].random.sum() / ENOUGH_GOLD, 1)
        share = weight * by_gold + (1 - weight) * share
        bounds = np.where(np.isnan(bounds), its_bounds, weight * its_bounds + (1 - weight) * bounds)
    return _table(share, bounds, data)


def _widened(fit: ClassFit, calibrated: Calibrated, ci_prob: float) -> np.ndarray:
    """The interval that allows for a lean of the whole crowd, which is as large as its errors."""
    share, skill, totals = calibrated.prevalence, calibrated.skill, totals_of(fit)
    n_items = totals.class_sizes.sum()
    doubt = min(calibrated.doubt * ((1 - skill) / _USUAL_ERROR) ** 2, _MOST_DOUBT)
    # A point estimate has no posterior to say how well the votes pin the shares down.
    worth = n_items * max(skill**2, 1e-3) if fit.is_point else n_items
    bounds = doubtful_interval(share, worth, doubt, 0, ci_prob)
    # Workers may err evenly, and not in proportion to the shares as the prior has it.
    voted = mean_shares(totals.answers.sum(axis=0))
    even = mean_shares(np.maximum(voted - (1 - skill) / len(share), 1e-9))
    shifted = share + calibrated.doubt * (even - share)
    bounds = hull(bounds, doubtful_interval(shifted, worth, doubt / 2, 0, ci_prob))
    return hull(bounds, doubtful_interval(mean_shares(totals.labelled), n_items, 0, 0, ci_prob))


def table_by_group(
    fit: ClassFit, groups: Column, shares: GroupShares, ci_prob: float
) -> pd.DataFrame:
    bounds = hull(np.quantile(shares.draws, tails(ci_prob), axis=0), shares.share)
    if fit.is_point and not (shares.on_gold or fit.info.calibrated):
        bounds[:] = np.nan
    index = pd.MultiIndex.from_product([groups.values, fit.data.classes], names=["group", "class"])
    columns = {"share": shares.share, "low": bounds[0], "high": bounds[1]}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def class_by_group(fit: ClassFit, groups: Column, shares: GroupShares, k: int) -> pd.DataFrame:
    """One class's rows of that table, the highest first, with its share of the votes."""
    table = table_by_group(fit, groups, shares, 0.9)[k :: len(fit.data.classes)].droplevel("class")
    group = groups.codes[fit.data.codes.item]
    voted = pd.Series(fit.data.codes.label == k).groupby(group).mean().reindex(range(len(table)))
    return table.assign(voted=voted.to_numpy()).sort_values("share", ascending=False, kind="stable")


def _table(share: np.ndarray, bounds: np.ndarray, data: Annotations) -> pd.DataFrame:
    return pd.DataFrame({"share": share, "low": bounds[0], "high": bounds[1]}, data.classes)


def draw_labels(
    idata: xr.DataTree, n: int, *, by: Groups | None = None, random_seed: Seed = None
) -> pd.DataFrame:
    """Plausible sets of true labels, for multiple imputation.

    Run your analysis on each column, and pool the results. Each item's draws follow
    `label_probabilities`. Within a draw the items err together, as they would if the workers were
    misjudged: each draw uses one draw of the posterior, or, for a calibrated fit, shares enough
    luck between items for the class shares to vary as `prevalence` says.

    With groups and random gold, the draws come instead from the regression behind `prevalence` by
    group, which corrects for workers who favour a group. Nothing else here can see such a bias.

    Parameters
    ----------
    idata
        A fit. A point estimate that is not calibrated gives independent items.
    n
        The number of draws.
    by
        Each item's group, as a Series by item id. By default, the groups that the fit was given.
    random_seed
        An integer or a NumPy generator.

    Returns
    -------
    pandas.DataFrame
        Classes, as items by draws.

    Examples
    --------
    >>> cm.draw_labels(fit, 20, random_seed=0).shape
    (100, 20)
    """
    fit, rng, n = as_fit(idata), np.random.default_rng(random_seed), integer("n", n, 1)
    data = fit.data
    if n * len(data.items) > _MOST_VALUES:
        raise InputError(
            f"{n:,} draws of {len(data.items):,} items pass the limit of {_MOST_VALUES:,} labels."
        )
    drawn = np.empty((n, len(data.items)), np.int32)
    known, groups = data.covariates, None if by is None else grouping("by", by, data.items)
    groups = groups or (Column(known["groups"], known.group_names) if "groups" in known else None)
    if groups and (by_gold := gold_draws(rng, n, fit, groups)):
        warn_of_unsampled(groups, by_gold.unsampled)
        for labels, each in zip(
            drawn, by_gold.probabilities(np.arange(len(data.items))), strict=False
        ):
            labels[:] = drawn_classes(each, rng.random(len(labels)))
    elif fit.info.calibrated:
        probabilities = predictor_of(fit).probabilities(data)
        shared = _shared_luck(fit, probabilities)
        for labels in drawn:
            luck = np.sqrt(shared) * rng.normal() + np.sqrt(1 - shared) * rng.normal(
                size=len(labels)
            )
            # Luck moves items along the classes, so each draw takes those in an order of its own.
            order = rng.permutation(len(data.classes))
            labels[:] = order[drawn_classes(probabilities[:, order], ndtr(luck))]
    else:
        for labels, position in zip(drawn, rng.integers(fit.n_draws, size=(n, 1)), strict=True):
            labels[:] = drawn_classes(
                posterior_classes(fit, data, position), rng.random(len(labels))
            )
    drawn[:, data.codes.gold >= 0] = data.codes.gold[data.codes.gold >= 0]
    return pd.DataFrame(data.classes.to_numpy()[drawn.T], data.items, pd.RangeIndex(n, name="draw"))


def _shared_luck(fit: ClassFit, probabilities: np.ndarray) -> float:
    """The correlation of a Gaussian copula under which the shares of the items at hand have the
    variance that `prevalence` gives them, less that of drawing these items from a population."""
    table, n_items = prevalence(fit, None, 0.9), len(probabilities)
    wanted = ((table["high"] - table["low"]) / (2 * ndtri(0.95))) ** 2
    wanted -= table["share"] * (1 - table["share"]) / n_items
    wanted -= (probabilities * (1 - probabilities)).mean(axis=0) / n_items
    slope = np.exp(-(ndtri(probabilities) ** 2) / 2).mean(axis=0) / np.sqrt(2 * np.pi)
    return float(np.clip(wanted.sum() / max(slope @ slope, 1e-12), 0, _MOST_SHARED))
