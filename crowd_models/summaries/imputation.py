"""Joint draws of the true classes, for an analysis that should carry their uncertainty."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from crowd_models._util.arguments import integer
from crowd_models._util.arrays import drawn_classes
from crowd_models._util.errors import InputError
from crowd_models._util.types import Seed
from crowd_models.calibration.predictor import predictor_of
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.posterior import posterior_classes
from crowd_models.summaries.differences import warn_of_unsampled
from crowd_models.summaries.gold_draws import gold_draws
from crowd_models.summaries.prevalence import prevalence

_MOST_VALUES = 250_000_000
_MOST_SHARED = 0.9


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


def _shared_luck(fit: Fit, probabilities: np.ndarray) -> float:
    """The correlation of a Gaussian copula under which the shares of the items at hand have the
    variance that `prevalence` gives them, less that of drawing these items from a population."""
    table, n_items = prevalence(fit.idata), len(probabilities)
    wanted = ((table["high"] - table["low"]) / (2 * ndtri(0.95))) ** 2
    wanted -= table["share"] * (1 - table["share"]) / n_items
    wanted -= (probabilities * (1 - probabilities)).mean(axis=0) / n_items
    slope = np.exp(-(ndtri(probabilities) ** 2) / 2).mean(axis=0) / np.sqrt(2 * np.pi)
    return float(np.clip(wanted.sum() / max(slope @ slope, 1e-12), 0, _MOST_SHARED))
