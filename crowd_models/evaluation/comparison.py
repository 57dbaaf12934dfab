"""Which model best predicts the votes on an item that it has not seen?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.kernels.marginal import item_log_likelihood
from crowd_models.models.emissions import ByWorker, as_table


def compare(fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Rank fits of the same votes by leave-one-item-out cross-validation: ArviZ's table.

    Items with no votes are left out. Past 20,000 items, the same random 20,000 are used for every
    fit; past 20 million items × draws, evenly spaced draws are.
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
    sample = _some_items(first.data, first.info.budget.loo_items)
    scores = {name: _leave_one_out(az, fit, sample) for name, fit in read.items()}
    return az.compare(scores, round_to="none")


def _some_items(data: Annotations, most: int) -> Annotations:
    voted = np.flatnonzero(data.codes.sizes)
    return data.select(items=np.sort(np.random.default_rng(0).permutation(voted)[:most]))


def _leave_one_out(az: Any, fit: Fit, data: Annotations) -> Any:
    n_draws = min(fit.n_draws, fit.info.budget.loo_values // len(data.items))
    values = log_likelihoods(fit, data, fit.thinned(n_draws))
    group = xr.Dataset(
        {"votes": (("chain", "draw", "item"), values[None])}, {"item": data.items.to_numpy()}
    )
    # Left to itself, ArviZ would first compute the ESS of every parameter.
    return az.loo(xr.DataTree.from_dict({"log_likelihood": group}), pointwise=True, reff=1.0)


def log_likelihoods(fit: Fit, data: Annotations, picks: np.ndarray) -> np.ndarray:
    """log p(votes on item), draws by items. Anything of the item's own is averaged out."""
    votes, out = ByWorker().votes(data), np.empty((len(picks), len(data.items)))
    rows = iter(out)
    for draws in fit.chunks(picks):
        tables = [as_table(confusion) for confusion in fit.emission.kinds(draws)]
        by_kind = np.empty((len(tables), len(data.items)))
        for draw, prevalence in enumerate(np.array(draws["prevalence"], float)):
            for table, result in zip(tables, by_kind, strict=True):
                item_log_likelihood(prevalence, table[draw], votes, result)
            next(rows)[:] = (
                logsumexp(by_kind, axis=0, b=1 / len(tables)) if len(tables) > 1 else by_kind[0]
            )
    return out
