"""The share of each class, with an interval."""

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import mean_shares
from crowd_models.calibration.posterior import Posterior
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

    if gold := random_gold(fit):
        return _table(*prediction_powered(gold[0], data, gold[1], ci_prob), data)
    if not isinstance(predictor, Posterior):
        totals, doubt = totals_of(fit), predictor.doubt
        sizes = totals.class_sizes
        share = doubt * mean_shares(sizes) + (1 - doubt) * share
        # A point estimate has no posterior to say how well the votes pin the shares down.
        widened = doubtful_interval(share, sizes.sum(), 1 if fit.is_point else doubt, 0, ci_prob)
        # A rare class's share can be mostly small doubts about other items, which may all be idle.
        counted = doubtful_interval(mean_shares(totals.labelled), sizes.sum(), 0, 0, ci_prob)
        bounds = hull(hull(widened, counted), bounds)
    return _table(share, bounds, data)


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
