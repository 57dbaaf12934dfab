"""Continuing from a fit with the next batch of votes."""

import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models._util.types import Seed
from crowd_models.calibration.calibration import calibrate
from crowd_models.data.annotations import VotesLike
from crowd_models.data.joining import join
from crowd_models.fit.fit import as_fit
from crowd_models.inference.em import fit_em
from crowd_models.inference.runner import sample
from crowd_models.models import model_named
from crowd_models.workflows.aggregation import aggregate


def update(
    idata: xr.DataTree, new_data: VotesLike, *, random_seed: Seed = None, progressbar: bool = False
) -> xr.DataTree:
    """Fit the earlier votes and a new batch together, as ``idata`` was fitted.

    A fit holds its votes, so this is the joint fit, not an approximation to it. It has the same
    model, priors, method, chains and draws, and is calibrated if ``idata`` was; other options of
    `sample` and `fit_em` take their defaults. Where priors were given by worker, a new worker gets
    the model's default.

    Parameters
    ----------
    new_data
        `Annotations` or a table with one row a vote: the new votes, or all the votes so far. A vote
        that the fit already has counts once. Items, workers and gold can be new; classes cannot.
    """
    fit = as_fit(idata)
    if fit.info.settings is None:
        raise InputError(
            "update can build a model again only if it is built in, unchanged, and was fitted by "
            "aggregate, sample or fit_em. Build yours on all the votes, or use predict."
        )
    data = join(fit.data, new_data).data
    if fit.info.aggregate is not None:
        return aggregate(data, random_seed=random_seed, progressbar=progressbar)
    model = model_named(fit.info.model).factory(data, **fit.info.settings)
    if fit.is_point:
        result = fit_em(model, prior=bool(fit.info.options["prior"]))
    else:
        result = sample(
            model,
            method=str(fit.info.method),
            draws=fit.n_draws // fit.n_chains * int(fit.info.options.get("thin", 1)),
            tune=int(fit.info.options["tune"]),
            chains=fit.n_chains,
            random_seed=random_seed,
            progressbar=progressbar,
        )
    return calibrate(result) if fit.info.calibrated else result
