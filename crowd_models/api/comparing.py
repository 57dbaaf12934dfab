"""Comparing models by leave-one-out cross-validation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import InputError
from crowd_models._util.work import Budget
from crowd_models.core.fit import Fit
from crowd_models.core.kind import HasLikelihood, HasReplicates, able_to
from crowd_models.core.layout import read_fit
from crowd_models.data.answers import LABEL, Answers, storable

_ESS_ITEMS = 100


def log_likelihood(idata: xr.DataTree) -> xr.DataTree:
    """A fit with the ``log_likelihood`` group that `arviz.loo` needs, with one value per item.

    Votes on one item share its unknown class, so it is items that are left out, not single votes.
    An item's own parameters, such as its easiness, are averaged out. Calibration plays no part.
    For comparisons there is one value per comparison, along the dimension ``vote``.

    For `arviz.loo_pit`, classes and ratings get a ``posterior_predictive`` group too. It and
    ``observed_data`` then hold one number per item: the votes for its commonest class, or its mean
    rating. The answers themselves move to ``constant_data``.

    Items with no votes are left out. Past 20,000 items, a random 20,000 are used, with a warning.
    Past 20 million items × draws, the result keeps evenly spaced draws.

    Parameters
    ----------
    idata
        A fit with draws, from `aggregate`, `sample` or `pm.sample`. It is not changed.

    Returns
    -------
    xarray.DataTree
        The fit, and ``log_likelihood["votes"]`` by ``chain``, ``draw`` and ``item``.

    Examples
    --------
    >>> import arviz as az
    >>> print(az.loo(cm.log_likelihood(fit)).n_data_points)
    100
    """
    return _with_log_likelihood(read_fit(idata), "log_likelihood", predictive=True)


def compare(fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Rank fits of the same votes by leave-one-item-out cross-validation.

    Every fit is scored on the same items, chosen as in `log_likelihood`.

    Parameters
    ----------
    fits
        Two or more fits with draws, by name.

    Returns
    -------
    pandas.DataFrame
        The table of `arviz.compare`, with the best fit first.

    Examples
    --------
    >>> model = cm.honest_worker(votes)
    >>> honest = cm.sample(model, method="gibbs", random_seed=0, progressbar=False)
    >>> sorted(cm.compare({"pooled": fit, "honest": honest}).index)
    ['honest', 'pooled']
    """
    import arviz as az

    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("compare needs a mapping from names to two or more fits.")
    read = {name: read_fit(idata) for name, idata in fits.items()}
    first = next(iter(read))
    for name, fit in read.items():
        able_to("compare", HasLikelihood, fit.idata)
        if not _are_alike(fit.data, read[first].data):
            raise InputError(f"{name!r} and {first!r} were fitted to different votes or gold.")
    scores = {}
    for name, fit in read.items():
        idata = _with_log_likelihood(fit, f"compare, for {name!r},")
        reff = relative_ess(idata["log_likelihood"]["votes"].to_numpy())
        scores[name] = az.loo(idata, pointwise=True, reff=reff)
    return az.compare(scores, round_to="none")


def relative_ess(values: np.ndarray) -> float:
    """The ESS per draw of the likelihood, averaged over some items, from (chain, draw, item) logs.

    ArviZ's default, the mean ESS of every parameter, can take longer than the fit did.
    """
    logs = np.moveaxis(values[..., evenly_spaced(_ESS_ITEMS, values.shape[-1])], -1, 0)
    ess = array_stats.ess(np.exp(logs - logs.max(axis=(1, 2), keepdims=True)), method="mean")
    return float(np.nan_to_num(ess / logs[0].size, nan=1).mean())


def _are_alike(first: Answers, second: Answers) -> bool:
    ours, theirs = first.arrays(), second.arrays()
    return first.kind == second.kind and all(
        np.array_equal(values, theirs[name][1])
        for name, (dims, values) in ours.items()
        if name == "gold" or "vote" in dims
    )


def _with_log_likelihood(fit: Fit, what: str, *, predictive: bool = False) -> xr.DataTree:
    kind = able_to(what, HasLikelihood, fit.idata)
    fit.need_draws(what)
    length = fit.n_draws // fit.n_chains

    def kept(n_units: int) -> np.ndarray:
        return evenly_spaced(max(Budget.loo_values // (n_units * fit.n_chains), 1), length)

    starts = length * np.arange(fit.n_chains)[:, None]
    units, values = kind.log_likelihoods(fit, lambda n_units: (starts + kept(n_units)).ravel())
    idata = fit.idata.copy()
    for name, group in fit.idata.children.items():
        if group.sizes.get("draw") == length > len(kept(len(units))):
            idata[name] = group.isel(draw=kept(len(units)))
    coords = {dim: idata["posterior"][dim].to_numpy() for dim in ("chain", "draw")}
    coords[str(units.name)] = storable(units)
    votes = tuple(coords), values.reshape(fit.n_chains, -1, len(units))
    idata["log_likelihood"] = xr.DataTree(xr.Dataset({"votes": votes}, coords))
    if predictive and isinstance(kind, HasReplicates):
        found = kind.replicates(fit, units, (starts + kept(len(units))).ravel())
        if found:
            _add_predictive(idata, *found)
    return idata


def _add_predictive(idata: xr.DataTree, seen: np.ndarray, simulated: np.ndarray) -> None:
    """ArviZ needs the three groups to have the same dimensions."""
    like = idata["log_likelihood"].dataset["votes"]
    answers = idata["constant_data"].get(LABEL, idata["observed_data"]["votes"])
    idata["constant_data"] = idata["constant_data"].to_dataset().assign({LABEL: answers})
    others = idata["observed_data"].to_dataset().drop_vars(["votes", "item"], errors="ignore")
    observed = like.isel(chain=0, draw=0, drop=True).copy(data=seen)
    idata["observed_data"] = others.assign(votes=observed)
    idata["posterior_predictive"] = like.copy(data=simulated.reshape(like.shape)).to_dataset()
