"""`aggregate` for ratings, comparisons and tags: the fast fit, or NUTS if asked for."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models._util.progress import showing_progress
from crowd_models._util.types import Seed
from crowd_models._util.wording import listed
from crowd_models.checks.diagnosis import diagnose
from crowd_models.data.answers import Answers
from crowd_models.fit.info import FitInfo, with_info
from crowd_models.kinds.shared.arrays import sizes_of
from crowd_models.kinds.shared.fit import LAPLACE, lay_out, read_fit
from crowd_models.kinds.shared.laplace import Approximation, Likelihood
from crowd_models.kinds.shared.model import AnswerModel
from crowd_models.workflows.aggregation import sampling_options, warn_of

# Half as many pairs of draws as these allow, in stored numbers and in answers × draws.
_MOST_VALUES, _MOST_WORK = 5_000_000, 20_000_000
_FEWEST_PAIRS, _MOST_PAIRS = 20, 200


def recommended(
    fast: Callable[[Any, np.random.Generator], xr.DataTree],
    factory: Callable[[Any], Any],
    data: Answers,
    *,
    method: str | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    **others: Any,
) -> xr.DataTree:
    sampling = sampling_options(*(others.pop(name, None) for name in ("draws", "tune", "chains")))
    if given := [name for name, value in others.items() if value is not None]:
        raise InputError(f"{listed(given)} cannot be used with {data.kind.name}.")
    if method not in (None, "nuts"):
        raise InputError(f'For {data.kind.name}, method is "nuts" or the default, not {method!r}.')
    if method or sampling:
        from crowd_models.inference.runner import sample  # it imports PyMC, which is slow

        with warnings.catch_warnings(action="ignore", category=UserWarning):  # diagnose has them
            idata = sample(
                factory(data), random_seed=random_seed, progressbar=progressbar, **sampling
            )
    else:
        with showing_progress(progressbar):
            idata = fast(data, np.random.default_rng(0 if random_seed is None else random_seed))
    idata = with_info(idata, aggregate={"method": method, **sampling}, calibrated=True)
    idata.attrs["summary"] = read_fit(idata).description
    warn_of(diagnose(idata))
    return idata


def approximate(model: AnswerModel, data: Answers, likelihood: Likelihood) -> Approximation:
    return Approximation(model.effects(data), sizes_of(data), likelihood).fit()


def pairs_wanted(data: Answers, found: Approximation) -> int:
    affordable = min(_MOST_VALUES // len(found.mode), _MOST_WORK // data.n_votes) // 2
    return int(np.clip(affordable, _FEWEST_PAIRS, _MOST_PAIRS))


def drawn(
    model: AnswerModel, data: Answers, pairs: Mapping[Approximation, int], rng: np.random.Generator
) -> xr.DataTree:
    """A fit with that many pairs of draws from each approximation."""
    n_draws, draws = 2 * sum(pairs.values()), {}
    effects = (each for found, n in pairs.items() for each in found.draws(n, rng))
    for at, each in enumerate(effects):
        for name, value in model.variables(each, data, np).items():
            if name not in draws:
                draws[name] = np.empty((1, n_draws, *np.shape(value)))
            draws[name][0, at] = value
    posterior = {name: (("chain", "draw", *model.dims[name]), x) for name, x in draws.items()}
    converged = all(found.converged for found in pairs)
    info = FitInfo(model.name, {}, LAPLACE, {"converged": int(converged)})
    return lay_out(data, info, xr.Dataset(posterior), xr.Dataset())
