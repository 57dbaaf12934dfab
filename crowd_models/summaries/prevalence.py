"""The share of each class, with an interval."""

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import mean_shares
from crowd_models.calibration.calibrated import Calibrated
from crowd_models.calibration.gold import FEWEST_RANDOM
from crowd_models.calibration.predictor import predictor_of
from crowd_models.data.annotations import Annotations
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.data.kind import for_each_kind
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.summaries.differences import warn_of_unsampled
from crowd_models.summaries.group_shares import GroupShares, group_shares
from crowd_models.summaries.intervals import doubtful_interval, hull, posterior_interval, tails
from crowd_models.summaries.powered import prediction_powered, random_gold
from crowd_models.summaries.totals import totals_of

_USUAL_ERROR = 0.45  # 1 - skill, in a crowd that is worth `WORTH_WITHOUT_GOLD` items
_MOST_DOUBT = 1.5


@for_each_kind
def prevalence(
    idata: xr.DataTree, by: Groups | None = None, *, ci_prob: float = 0.9
) -> pd.DataFrame:
    """Each class's share of the population that the items come from.

    With 20 or more gold labels on items drawn at random, the interval rests on that gold, and holds
    however the workers err. Otherwise it is the posterior's, which a calibrated fit widens as far
    as workers share their mistakes. No such interval can allow for a bias of the whole crowd.

    Parameters
    ----------
    idata
        A fit.
    by
        Each item's group, as a Series by item id, for up to 2,000 groups. The shares are then those
        of each group's items at hand. With random gold, the workers' errors may differ by group.
    ci_prob
        The probability that the interval should hold.

    Returns
    -------
    pandas.DataFrame
        By class, or by group and class: ``share``, ``low`` and ``high``. The bounds are NaN for a
        point estimate that has neither calibration nor random gold.

    Examples
    --------
    >>> shares = cm.prevalence(fit)
    >>> shares["share"].between(shares["low"], shares["high"]).tolist()
    [True, True]
    """
    fit = as_fit(idata, needs_votes=by is not None)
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
        weight = min(gold[1].random.sum() / FEWEST_RANDOM, 1)
        share = weight * by_gold + (1 - weight) * share
        bounds = np.where(np.isnan(bounds), its_bounds, weight * its_bounds + (1 - weight) * bounds)
    return _table(share, bounds, data)


def _widened(fit: Fit, calibrated: Calibrated, ci_prob: float) -> np.ndarray:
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


def table_by_group(fit: Fit, groups: Column, shares: GroupShares, ci_prob: float) -> pd.DataFrame:
    bounds = hull(np.quantile(shares.draws, tails(ci_prob), axis=0), shares.share)
    if fit.is_point and not (shares.on_gold or fit.info.calibrated):
        bounds[:] = np.nan
    index = pd.MultiIndex.from_product([groups.values, fit.data.classes], names=["group", "class"])
    columns = {"share": shares.share, "low": bounds[0], "high": bounds[1]}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def class_by_group(fit: Fit, groups: Column, shares: GroupShares, k: int) -> pd.DataFrame:
    """One class's rows of that table, the highest first, with its share of the votes."""
    table = table_by_group(fit, groups, shares, 0.9)[k :: len(fit.data.classes)].droplevel("class")
    group = groups.codes[fit.data.codes.item]
    voted = pd.Series(fit.data.codes.label == k).groupby(group).mean().reindex(range(len(table)))
    return table.assign(voted=voted.to_numpy()).sort_values("share", ascending=False, kind="stable")


def _table(share: np.ndarray, bounds: np.ndarray, data: Annotations) -> pd.DataFrame:
    return pd.DataFrame({"share": share, "low": bounds[0], "high": bounds[1]}, data.classes)
