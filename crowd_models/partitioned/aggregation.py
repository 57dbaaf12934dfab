"""The recommended fit of a Dask frame. The result holds sums over the votes in place of them."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import Problem
from crowd_models._util.progress import report_progress
from crowd_models._util.wording import counted
from crowd_models.calibration import predictor
from crowd_models.calibration.assessment import assess, point_estimate
from crowd_models.calibration.dependence import describe
from crowd_models.calibration.gold import review_gold
from crowd_models.checks.design import design_problems
from crowd_models.checks.diagnosis import dependence_of
from crowd_models.checks.modes import mode_problems, overruling_problems
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.info import Dependence, with_info
from crowd_models.models.class_prior import read_class_prior
from crowd_models.partitioned.census import take_census
from crowd_models.partitioned.shards import (
    fetch_sample,
    persist_shards,
    summed,
)
from crowd_models.partitioned.study import OnDask
from crowd_models.summaries import totals


def aggregate_frame(
    votes: dd.DataFrame, priors: dict[str, Any], classes: Iterable[Hashable] | None = None
) -> xr.DataTree:
    """`aggregate` for the result of `vote_columns`, without its warnings."""
    report_progress("Finding the workers and classes")
    vocabulary, account = take_census(votes, classes)
    nothing = Annotations(pd.Index([], int), *vocabulary, Codes(np.zeros(1), *np.empty((3, 0))))
    # To refuse a bad one before the shuffle.
    read_class_prior(nothing, priors.get("prevalence"), priors.get("prevalence_prior"))

    report_progress("Sorting the votes by item")
    shards = persist_shards(votes, vocabulary, account.votes_kept)
    sample, repeats = fetch_sample(shards, vocabulary)
    found = assess(OnDask(sample, shards), priors)

    report_progress("Calibrating and checking")
    calibrated = found.calibrated(found.point)
    sums = summed(partial(totals.add_up, calibrated), shards)
    blind = calibrated.probabilities(sample)
    dependence = describe(sample, found, blind, review_gold(blind, sample), allowed_for=True)
    of_sample = with_info(point_estimate(sample, found), calibrated=True, dependence=dependence)
    of_sample[predictor.GROUP] = predictor.stored(calibrated)
    dependence = _checked(as_fit(of_sample), found.survey.answers.n_items)

    given = {name: found.specification.settings[name] for name in priors}
    idata = with_info(
        point_estimate(replace(nothing, account=account + Account(repeats=repeats)), found),
        aggregate={"method": "em"} | given,
        calibrated=True,
        dependence=dependence,
        has_votes=False,
    )
    idata[predictor.GROUP] = predictor.stored(calibrated)
    idata[totals.GROUP] = sums.to_dataset()
    idata.attrs["calibration"] = " ".join(dependence.notes)
    idata.attrs["summary"] = f"{as_fit(of_sample).description} {idata.attrs['calibration']}"
    return idata


def _checked(sample: Fit, n_items: int) -> Dependence:
    """All that `diagnose` learns from votes, since it will have none to look at."""
    found, design = dependence_of(sample), design_problems(sample.data)
    notes = found.notes
    if (n_sampled := np.count_nonzero(sample.data.codes.sizes)) < n_items:
        scope = f"a sample of {n_sampled:,} of the {counted(n_items, 'item')}"
        notes = (*notes, f"Copies, shared mistakes and problems were looked for in {scope}.")
        caveat = f"This was found in {scope}, where workers meet less often than in all of them."
        design = [Problem(code, f"{message} {caveat}") for code, message in design]
    problems = *mode_problems(sample), *design, *found.problems, *overruling_problems(sample)
    return replace(found, notes=notes, problems=problems)
