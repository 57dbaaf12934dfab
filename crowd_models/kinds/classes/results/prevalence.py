"""The share of each class, and draws of the labels that vary as much as it does.

The shares rest on `Totals`, which add up over items, so a Dask fit stores them in place of votes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from crowd_models._util.arguments import Seed, TableLike, integer
from crowd_models._util.arrays import drawn_classes, mean_shares
from crowd_models._util.errors import InputError
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.kinds.classes.calibration.calibrated import (
    ROUGH,
    Calibrated,
    Predictor,
    predictor_of,
    widened_interval,
)
from crowd_models.kinds.classes.calibration.gold import shares_by_gold
from crowd_models.kinds.classes.constants import CONSTANTS, MOST_VALUES
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.posterior import (
    ClassFit,
    as_fit,
    posterior_classes,
    posterior_interval,
)
from crowd_models.kinds.classes.results.groups import GroupShares, gold_draws, group_shares
from crowd_models.kinds.classes.results.imputation import design_of, probabilities_given
from crowd_models.kinds.classes.tallies import answers_by_worker
from crowd_models.reporting.tables import CI_PROB
from crowd_models.stats.design import ENOUGH_GOLD
from crowd_models.stats.differences import warn_of_unsampled
from crowd_models.stats.intervals import hull, tails

TOTALS = "totals"
_DIMS = {
    "answers": ("worker", "given_class"),
    "right": ("worker",),
    "class_sizes": ("true_class",),
    "labelled": ("true_class",),
    "doubt": ("true_class",),
}


class Totals(NamedTuple):
    answers: np.ndarray
    """The number of votes by worker and class."""
    right: np.ndarray
    """By worker: the expected number of right votes."""
    class_sizes: np.ndarray
    """The expected number of items of each class, among those that have votes."""
    labelled: np.ndarray
    """The number of those items that get each label."""
    doubt: np.ndarray
    """By class: the sum of p (1 - p) over those items."""

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset({name: (_DIMS[name], value) for name, value in self._asdict().items()})


def add_up(predictor: Predictor, data: Annotations) -> Totals:
    codes = data.codes
    classes = predictor.probabilities(data)
    right = np.bincount(codes.worker, classes[codes.item, codes.label], len(data.workers))
    voted = codes.sizes > 0
    labelled = np.bincount(classes.argmax(axis=1)[voted], minlength=len(data.classes))
    doubt = voted @ (classes * (1 - classes))
    return Totals(answers_by_worker(data), right, voted @ classes, labelled, doubt)


def totals_of(fit: ClassFit) -> Totals:
    if fit.info.has_votes:
        return add_up(predictor_of(fit, most_draws=ROUGH), fit.data)
    stored = fit.idata[TOTALS].dataset if TOTALS in fit.idata.children else xr.Dataset()
    shape = len(fit.data.workers), len(fit.data.classes)
    if "doubt" not in stored:  # format 2 did not record it
        stored = stored.assign(doubt=("true_class", np.zeros(shape[1])))
    if not set(_DIMS) <= set(stored) or stored["answers"].shape != shape:
        raise InputError("This is not a whole fit of a crowd model: it lacks its votes' totals.")
    return Totals._make(stored[name].to_numpy() for name in Totals._fields)


def answers_of(fit: ClassFit) -> np.ndarray:
    """``totals_of(fit).answers``, without the cost of the probabilities."""
    return answers_by_worker(fit.data) if fit.info.has_votes else totals_of(fit).answers


def prevalence(fit: ClassFit, by: Groups | None, ci_prob: float) -> pd.DataFrame:
    if by is not None:
        groups = grouping("by", by, fit.data.items)
        shares = group_shares(fit, groups)
        warn_of_unsampled(groups, shares.unsampled)
        return table_by_group(fit, groups, shares, ci_prob)
    data = fit.data
    predictor = predictor_of(fit)
    draws = fit.draws.get("prevalence", predictor.prevalence[None])
    share = predictor.prevalence
    bounds = posterior_interval(fit, draws, ci_prob)

    if isinstance(predictor, Calibrated):
        bounds = hull(_widened(fit, predictor, ci_prob), bounds)
    if by_gold := shares_by_gold(fit):
        its_bounds = by_gold.bounds(ci_prob)
        # A few items, declared random, are too noisy to stand alone.
        weight = min(by_gold.n_gold.item() / ENOUGH_GOLD, 1)
        share = weight * by_gold.share + (1 - weight) * share
        bounds = np.where(np.isnan(bounds), its_bounds, weight * its_bounds + (1 - weight) * bounds)
    return pd.DataFrame({"share": share, "low": bounds[0], "high": bounds[1]}, data.classes)


def _widened(fit: ClassFit, calibrated: Calibrated, ci_prob: float) -> np.ndarray:
    """The interval that allows for a lean of the whole crowd, which is as large as its errors."""
    share = calibrated.prevalence
    skill = calibrated.skill
    totals = totals_of(fit)
    n_items = totals.class_sizes.sum()
    lean = min(
        calibrated.misspecification * ((1 - skill) / CONSTANTS.usual_error) ** 2,
        CONSTANTS.most_lean,
    )
    # A point estimate has no posterior to say how well the votes pin the shares down.
    worth = n_items * max(skill**2, CONSTANTS.least_worth) if fit.is_point else n_items
    bounds = widened_interval(share, worth, lean, 0, ci_prob)
    # Workers may err evenly, and not in proportion to the shares as the prior has it.
    voted = mean_shares(totals.answers.sum(axis=0))
    even = mean_shares(np.maximum(voted - (1 - skill) / len(share), 1e-9))
    shifted = share + calibrated.misspecification * (even - share)
    bounds = hull(bounds, widened_interval(shifted, worth, lean / 2, 0, ci_prob))
    # Even the right model cannot show which, as far as the votes leave the items' classes open
    # (EM's missing information). A rare class that is plain then looks like a commoner, faint one.
    sizes = totals.class_sizes
    missing = np.minimum(totals.doubt / np.maximum(sizes * (1 - sizes / n_items), 1e-9), 1)
    shifted = share + missing * (even - share)
    reach = widened_interval(shifted, 1 + n_items * (1 - missing) ** 2, lean / 2, 0, ci_prob)
    bounds = hull(bounds, np.where(even < share, reach[0], reach[1]))
    return hull(bounds, widened_interval(mean_shares(totals.labelled), n_items, 0, 0, ci_prob))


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
    table = table_by_group(fit, groups, shares, CI_PROB)[k :: len(fit.data.classes)].droplevel(
        "class"
    )
    group = groups.codes[fit.data.codes.item]
    voted = pd.Series(fit.data.codes.label == k).groupby(group).mean().reindex(range(len(table)))
    return table.assign(voted=voted.to_numpy()).sort_values("share", ascending=False, kind="stable")


def draw_labels(
    idata: xr.DataTree,
    n: int,
    *,
    given: TableLike | None = None,
    by: Groups | None = None,
    random_seed: Seed = None,
) -> pd.DataFrame:
    """Plausible sets of true labels, for multiple imputation.

    Pass every other variable of your analysis as ``given``, the outcome too. Then run the analysis
    on each column, and pool the results by Rubin's rules. Labels that were drawn without a variable
    understate its association with the class, so without ``given`` they suit only counting.

    With ``given``, each draw takes the workers from the model's posterior, without calibration, and
    regresses the class on those variables. The log-odds are linear in them, so add any squares or
    interactions that the analysis has. Workers are taken to err alike at all their values.

    Without it, each item's draws follow `label_probabilities`. Within a draw the items err
    together: each draw uses one draw of the posterior, or, for a calibrated fit, shares enough luck
    between items for the class shares to vary as `prevalence` says.

    With groups and random gold, the draws come instead from the regression behind `prevalence` by
    group, which corrects for workers who favour a group. Nothing else here can see such a bias.

    Parameters
    ----------
    idata
        A fit. A point estimate leaves out the doubt about the workers, unless it is calibrated and
        nothing is ``given``.
    n
        The number of draws.
    given
        A frame of numbers or categories by item id, with no missing values.
    by
        Each item's group, as a Series by item id. By default, the groups that the fit was given.
        It cannot be used with ``given``, which can hold the groups.
    random_seed
        An integer or a NumPy generator.

    Returns
    -------
    pandas.DataFrame
        Classes, as items by draws.

    Examples
    --------
    >>> outcome = pd.DataFrame({"y": truth + np.random.default_rng(0).normal(size=100)})
    >>> cm.draw_labels(fit, 20, given=outcome, random_seed=0).shape
    (100, 20)
    """
    fit = as_fit(idata)
    rng = np.random.default_rng(random_seed)
    n = integer("n", n, 1)
    data = fit.data
    if n * len(data.items) > MOST_VALUES:
        raise InputError(
            f"{n:,} draws of {len(data.items):,} items pass the limit of {MOST_VALUES:,} labels."
        )
    drawn = np.empty((n, len(data.items)), np.int32)
    known = data.covariates
    groups = Column(known["groups"], known.group_names) if "groups" in known else None
    if by is not None:
        if given is not None:
            raise InputError("Give by or given, not both. The groups can be a column of given.")
        groups = grouping("by", by, data.items)
    by_gold = gold_draws(rng, n, fit, groups) if groups and given is None else None
    if given is not None:
        draws = probabilities_given(fit, design_of(given, data), rng)
        for labels, probabilities in zip(drawn, draws, strict=False):
            labels[:] = drawn_classes(probabilities, rng.random(len(labels)))
    elif groups and by_gold:
        warn_of_unsampled(groups, by_gold.unsampled)
        draws = by_gold.probabilities(np.arange(len(data.items)))
        for labels, probabilities in zip(drawn, draws, strict=False):
            labels[:] = drawn_classes(probabilities, rng.random(len(labels)))
    elif fit.info.calibrated:
        probabilities = predictor_of(fit).probabilities(data)
        shared = _shared_luck(fit, probabilities)
        for labels in drawn:
            common = np.sqrt(shared) * rng.normal()
            luck = common + np.sqrt(1 - shared) * rng.normal(size=len(labels))
            # Luck moves items along the classes, so each draw takes those in an order of its own.
            order = rng.permutation(len(data.classes))
            labels[:] = order[drawn_classes(probabilities[:, order], ndtr(luck))]
    else:
        for labels, position in zip(drawn, rng.integers(fit.n_draws, size=(n, 1)), strict=True):
            probabilities = posterior_classes(fit, data, position)
            labels[:] = drawn_classes(probabilities, rng.random(len(labels)))
    drawn[:, data.codes.gold >= 0] = data.codes.gold[data.codes.gold >= 0]
    return pd.DataFrame(data.classes.to_numpy()[drawn.T], data.items, pd.RangeIndex(n, name="draw"))


def _shared_luck(fit: ClassFit, probabilities: np.ndarray) -> float:
    """The correlation of a Gaussian copula under which the shares of the items at hand have the
    variance that `prevalence` gives them, less that of drawing these items from a population."""
    table = prevalence(fit, None, CI_PROB)
    n_items = len(probabilities)
    wanted = ((table["high"] - table["low"]) / np.ptp(ndtri(tails(CI_PROB)))) ** 2
    wanted -= table["share"] * (1 - table["share"]) / n_items
    wanted -= (probabilities * (1 - probabilities)).mean(axis=0) / n_items
    slope = np.exp(-(ndtri(probabilities) ** 2) / 2).mean(axis=0) / np.sqrt(2 * np.pi)
    return float(np.clip(wanted.sum() / max(slope @ slope, 1e-12), 0, CONSTANTS.most_shared_luck))
