"""Which model best predicts the votes on an item that it has not seen?"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.budget import Budget
from crowd_models._util.errors import InputError, warn
from crowd_models.data.annotations import Annotations
from crowd_models.data.coordinates import stored_coordinates
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.kernels.marginal import item_log_likelihood
from crowd_models.models.emissions import ByWorker, as_table
from crowd_models.models.item_priors import draws_of_rows

_ESS_ITEMS = 100


def log_likelihood(idata: xr.DataTree) -> xr.DataTree:
    """A fit with the ``log_likelihood`` group that `arviz.loo` needs, with one value per item.

    Votes on one item share its unknown class, so it is items that are left out, not single votes.
    An item's own parameters, such as its easiness, are averaged out. Calibration plays no part.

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
    fit = as_fit(idata)
    fit.need_draws("log_likelihood")
    data = _some_items(fit, fit.info.budget)
    if len(data.items) < (voted := np.count_nonzero(fit.data.codes.sizes)):
        warn(f"Used a random {len(data.items):,} of the {voted:,} items.")
    return _with_log_likelihood(fit, data)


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
    import arviz as az  # slow to import

    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("compare needs a mapping from names to two or more fits.")
    read = {name: as_fit(idata) for name, idata in fits.items()}
    (first_name, first), *_ = read.items()
    for name, fit in read.items():
        fit.need_draws(f"compare, for {name!r},")
        if not all(map(np.array_equal, fit.data.codes, first.data.codes)):
            raise InputError(f"{name!r} and {first_name!r} were fitted to different votes or gold.")
    scores = {}
    for name, fit in read.items():
        idata = _with_log_likelihood(fit, _some_items(fit, first.info.budget))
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


def _some_items(fit: Fit, budget: Budget) -> Annotations:
    voted = np.flatnonzero(fit.data.codes.sizes)
    chosen = np.random.default_rng(0).permutation(voted)[: budget.loo_items]
    return fit.data.select(items=np.sort(chosen))


def _with_log_likelihood(fit: Fit, data: Annotations) -> xr.DataTree:
    length = fit.n_draws // fit.n_chains
    room = max(fit.info.budget.loo_values // (len(data.items) * fit.n_chains), 1)
    kept = evenly_spaced(room, length)
    values = log_likelihoods(fit, data, (length * np.arange(fit.n_chains)[:, None] + kept).ravel())
    idata = fit.idata.copy()
    if len(kept) < length:
        for name, group in fit.idata.children.items():
            if group.sizes.get("draw") == length:
                idata[name] = group.isel(draw=kept)
    coords = {dim: idata["posterior"][dim].to_numpy() for dim in ("chain", "draw")}
    coords["item"] = stored_coordinates(data)["item"].to_numpy()
    votes = (tuple(coords), values.reshape(fit.n_chains, len(kept), -1))
    idata["log_likelihood"] = xr.DataTree(xr.Dataset({"votes": votes}, coords))
    return idata


def log_likelihoods(fit: Fit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """log p(votes on item), draws by items. An item's own parameters are averaged out."""
    votes, out = ByWorker().votes(data)[:3], np.empty((len(positions), len(data.items)))
    rows = iter(out)
    for draws in fit.chunks(positions):
        tables = [as_table(confusion) for confusion in fit.emission.kinds(draws)]
        by_kind = np.empty((len(tables), len(data.items)))
        priors, row = draws_of_rows(draws, data.covariates)
        for draw, prior in enumerate(priors):
            for table, result in zip(tables, by_kind, strict=True):
                item_log_likelihood(prior, table[draw], (*votes, row), result)
            next(rows)[:] = (
                logsumexp(by_kind, axis=0, b=1 / len(tables)) if len(tables) > 1 else by_kind[0]
            )
    return out
