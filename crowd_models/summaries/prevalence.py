"""The share of each class, with an interval."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import mean_shares
from crowd_models.calibration.correction import GROUP, corrected
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.summaries.labels import posterior_classes
from crowd_models.summaries.workers import interval

_FEWEST_GOLD = 20
# The strata's prior, in items: what the probabilities say, and a doubt that keeps a stratum with no
# mistake in its gold from being taken for certain.
_TRUST = 17
_DOUBT = 3
_LEVELS = 3
_DRAWS = 4000
_QUICK_DRAWS = 20


def prevalence(idata: xr.DataTree, *, ci_prob: float = 0.9) -> pd.DataFrame:
    """By class: its ``share`` of the population of items, and an interval from ``low`` to ``high``.

    With 20 gold labels or more, the votes only sort the items into strata, and the gold says what
    each stratum holds. That is valid however workers err, provided that gold items were not picked
    by their class. With less gold, this is the posterior of ``prevalence`` (no interval for a point
    estimate), or, where `calibrate` made a correction, a wider interval around the corrected share.
    """
    fit = as_fit(idata)
    stratified = GROUP in idata.children or np.sum(fit.data.codes.gold >= 0) >= _FEWEST_GOLD
    draws = _stratified(idata, fit) if stratified else fit.at(np.arange(fit.n_draws))["prevalence"]
    low, high = interval(draws, ci_prob)
    if fit.is_point and not stratified:
        low = high = np.full(len(low), np.nan)
    return pd.DataFrame({"share": draws.mean(axis=0), "low": low, "high": high}, fit.data.classes)


def _stratified(idata: xr.DataTree, fit: Fit) -> np.ndarray:
    """Draws of Σ_s weight[s] · shares[s], over strata s of predicted class and confidence."""
    gold, n_classes = fit.data.codes.gold, len(fit.data.classes)
    blind = replace(fit.data, codes=fit.data.codes._replace(gold=np.full_like(gold, -1)))
    probabilities = corrected(idata, blind)
    if probabilities is None:
        picks = fit.thinned(_QUICK_DRAWS)
        probabilities = posterior_classes(replace(fit, data=blind), picks)
    confidence = probabilities.max(axis=1)
    cuts = np.quantile(confidence, np.arange(1, _LEVELS) / _LEVELS)
    stratum = probabilities.argmax(axis=1) * _LEVELS + np.searchsorted(cuts, confidence)

    rng, overall = np.random.default_rng(0), probabilities.mean(axis=0)
    # The probabilities have learned from the gold too, and it must not count twice.
    trust = _TRUST**2 / (_TRUST + np.count_nonzero(gold >= 0))
    total = np.zeros((_DRAWS, n_classes))
    for members in pd.Series(stratum).groupby(stratum).indices.values():
        expected = trust * probabilities[members].mean(axis=0) + _DOUBT * overall
        known = np.bincount(gold[members] + 1, minlength=n_classes + 1)[1:]
        shares = rng.dirichlet(len(members) / len(gold) * expected + known, _DRAWS)
        total += rng.standard_gamma(len(members), (_DRAWS, 1)) * shares
    return mean_shares(total)
