"""The share of each class, with an interval."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from crowd_models._util.arrays import mean_shares
from crowd_models.calibration.gold import FEWEST_RANDOM, GoldSample, gold_sample
from crowd_models.calibration.posterior import Posterior
from crowd_models.calibration.predictor import ROUGH, predictor_of
from crowd_models.data.annotations import Annotations
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.data.kind import for_each_kind
from crowd_models.data.tallies import without_gold
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.summaries.group_shares import GroupShares, group_shares
from crowd_models.summaries.intervals import doubtful_interval, hull, posterior_interval, tails
from crowd_models.summaries.totals import totals_of

_UNSEEN = 0.6  # items: each bound allows for a mistake that the gold happened to miss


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
        return table_by_group(fit, groups, group_shares(fit, groups), ci_prob)
    data, predictor = fit.data, predictor_of(fit)
    draws = fit.draws.get("prevalence", predictor.prevalence[None])
    share, bounds = predictor.prevalence, posterior_interval(fit, draws, ci_prob)

    if np.count_nonzero(data.codes.gold >= 0) >= FEWEST_RANDOM:
        blind = predictor_of(fit, blind=True, most_draws=ROUGH).probabilities(without_gold(data))
        if (sample := gold_sample(blind, data)).random.any():
            share, bounds = _prediction_powered(blind, data, sample, ci_prob)
            return _table(share, bounds, data)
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


def _prediction_powered(
    blind: np.ndarray, data: Annotations, sample: GoldSample, ci_prob: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the probabilities, corrected by their mean error on the random gold.

    This is prediction-powered inference, with a slope that keeps poor probabilities from doing
    harm. Items that were reviewed for being unsure are a stratum that is known exactly.
    """
    gold, n_classes = data.codes.gold, len(data.classes)
    voted = data.codes.sizes > 0
    rest, n = voted & ~sample.reviewed, sample.random.sum()
    truth, guess = np.eye(n_classes)[gold[sample.random]], blind[sample.random]
    centred = guess - guess.mean(axis=0)
    slope = np.clip(((centred * truth).sum(axis=0) + 1) / ((centred**2).sum(axis=0) + 1), 0, 2)
    errors = truth - slope * guess
    mean_error, weight = errors.mean(axis=0), rest.sum() / voted.sum()
    known = np.bincount(gold[sample.reviewed], minlength=n_classes) / voted.sum()
    share = known + weight * (slope * blind[rest].mean(axis=0) + mean_error)
    inside = mean_shares(np.maximum(share, 0.5 / voted.sum()))

    # One more item could have been wholly wrong, in the direction of each bound.
    surprise = np.array([-slope * blind[rest].max(axis=0), 1 - slope * blind[rest].min(axis=0)])
    surprise, unsampled = surprise - mean_error, 1 - n / rest.sum()
    spread = (n * errors.var(axis=0) + _UNSEEN * surprise**2) / (n - 1)
    variance = weight**2 * unsampled * spread / n + inside * (1 - inside) / voted.sum()
    shift = weight * unsampled * _UNSEEN * surprise / (n + _UNSEEN)
    bounds = share + shift + ndtri(tails(ci_prob))[:, None] * np.sqrt(variance)
    return inside, hull(bounds.clip(0, 1), inside)
