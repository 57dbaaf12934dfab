"""The recommended fit, in one call."""

import xarray as xr

from crowd_models._util.budget import Budget
from crowd_models._util.types import Seed
from crowd_models.calibration.calibration import calibrate
from crowd_models.data.annotations import VotesLike, as_annotations
from crowd_models.fit.info import with_info
from crowd_models.inference.em import fit_em
from crowd_models.inference.runner import sample
from crowd_models.models.classes.pooled_worker import pooled_worker

_CHAINS = 4
_MOST_DRAWS = 1000
_FEWEST_DRAWS = 250


def aggregate(
    data: VotesLike, *, random_seed: Seed = None, progressbar: bool = False
) -> xr.DataTree:
    """Fit `pooled_worker` and `calibrate` it. ``attrs["summary"]`` says which method was used.

    The method is Gibbs sampling, keeping the draws of ``prevalence`` and ``confusion``. Past two
    million votes × classes, or 62,500 workers × classes², it is EM, which gives no intervals for
    workers. Neither compiles a PyTensor graph.

    Parameters
    ----------
    data
        `Annotations`, or a table with one row a vote.
    """
    data = as_annotations(data)
    model, n_classes = pooled_worker(data), len(data.classes)
    cells = len(data.workers) * n_classes**2
    draws = min(Budget.default_values // (_CHAINS * cells), _MOST_DRAWS)
    if draws >= _FEWEST_DRAWS and data.n_votes * n_classes <= Budget.default_sweep:
        idata = sample(
            model,
            method="gibbs",
            draws=draws,
            chains=_CHAINS,
            random_seed=random_seed,
            progressbar=progressbar,
            var_names=["confusion"],
        )
        method = f"Gibbs sampling, {_CHAINS} chains of {draws:,} draws"
    else:
        # With many cells the objective creeps on long after the labels have settled.
        idata = fit_em(model, tol=max(1e-6, 5e-5 * cells / data.n_votes))
        method = "EM, a point estimate, since the data are too large to sample quickly"
    idata = with_info(calibrate(idata), aggregate={})
    idata.attrs["summary"] = f"Pooled Worker, fitted by {method}. {idata.attrs['calibration']}"
    return idata
