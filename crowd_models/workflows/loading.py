"""Opening a saved fit, and calibrating afresh one that an earlier release calibrated."""

import warnings
from dataclasses import replace

import numpy as np
import xarray as xr

from crowd_models._util.types import File
from crowd_models.calibration import predictor
from crowd_models.calibration.calibrated import calibrated_from
from crowd_models.data.kind import CLASSES, kind_of
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.info import FORMAT_VERSION, info_of, with_info
from crowd_models.fit.posterior import mean_point
from crowd_models.fit.storage import read_saved
from crowd_models.models.classes.sturdy_worker import USUAL_CORRELATION
from crowd_models.summaries.totals import totals_of
from crowd_models.weights.weights import Weights
from crowd_models.workflows.calibrating import calibrate

_EARLIER_GROUPS = ["correction", "forecast", "forecast_without_gold"]
_FEWEST_VOTES = 1.1  # per item, for format 2 to have recorded their correlation
_AFRESH = (
    "This fit was saved in format {}. Its votes, gold and draws are as they were, and its "
    "probabilities have been calibrated afresh, by today's method, so they can differ from those "
    "that it gave."
)


def load(path: File) -> xr.DataTree:
    """Read a fit that `save` wrote, in this release or an earlier one.

    The answers, ids, gold, draws and settings come back exactly. A calibrated fit of classes in
    format 1 or 2 is calibrated afresh, and its summary says so.

    Parameters
    ----------
    path
        The file. One that is damaged, or from a later release, raises `InputError`.

    Returns
    -------
    xarray.DataTree
        The fit, which every result function accepts.

    Examples
    --------
    >>> cm.save(fit, "fit.nc")
    >>> cm.labels(cm.load("fit.nc")).equals(cm.labels(fit))
    True
    """
    idata = read_saved(path)
    version = idata.attrs["format_version"]
    if version == FORMAT_VERSION or kind_of(idata) != CLASSES or not info_of(idata).calibrated:
        return idata
    fit = as_fit(idata, needs_votes=False)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the notes have them
        result = calibrate(idata) if fit.info.has_votes else _without_votes(fit)
    found = info_of(result).dependence
    assert found is not None
    notes = _AFRESH.format(version), *found.notes
    result = result.drop_nodes(_EARLIER_GROUPS, errors="ignore")
    result = with_info(result, dependence=replace(found, notes=notes))
    result.attrs["calibration"] = " ".join(notes)
    if fit.info.aggregate is not None:
        result.attrs["summary"] = f"{fit.description} {result.attrs['calibration']}"
    return result


def _without_votes(fit: Fit) -> xr.DataTree:
    """A fit of a Dask frame has only its estimate, and what format 2 recorded of each worker."""
    earlier, totals = fit.idata["forecast"].to_dataset(), totals_of(fit)
    weight = earlier["weight"].to_numpy()[:-1]
    n_workers, is_constant = len(weight), weight == 0
    evidence = earlier["evidence"].to_numpy()[range(n_workers), totals.answers.argmax(axis=1)]
    weights = Weights(
        # Format 2 gave each copy a fixed share of a vote, and did not record the groups.
        voice=weight,
        exposure=np.where(is_constant[:, None], evidence, 0),
        repeat_overlap=earlier["repeat_overlap"].to_numpy()[:-1],
        copy_group=np.full(n_workers, -1),
        copy_overlap=np.zeros(n_workers),
        alone=np.ones(n_workers),
    )
    without_repeats = 1 - fit.data.account.repeats / totals.answers.sum()
    votes = weight * totals.answers.sum(axis=1) * without_repeats
    per_item = max(votes.sum() / totals.class_sizes.sum(), 1)
    correlation = _earlier_correlation(earlier, per_item)
    found = calibrated_from(mean_point(fit), weights, votes, correlation, per_item)
    result = fit.idata.copy()
    result[predictor.GROUP] = predictor.stored(found)
    return result


def _earlier_correlation(earlier: xr.Dataset, votes_per_item: float) -> float:
    """The ρ that format 2 measured. It is stored only by way of the class shares, π:

    prior_score = log(π r) / T - log r,  where r = 1 + 0.05 max π / π and T = 1 + 29.5 ρ √(n - 1)
    """
    if votes_per_item < _FEWEST_VOTES:
        return USUAL_CORRELATION
    shares, score = earlier["prevalence"].to_numpy(), earlier["prior_score"].to_numpy()
    rarest = shares.argmin()
    rarity = 1 + 0.05 * shares.max() / shares[rarest]
    temperature = np.log(shares[rarest] * rarity) / (score[rarest] + np.log(rarity))
    return float(np.clip((temperature - 1) / (29.5 * np.sqrt(votes_per_item - 1)), 0, 1))
