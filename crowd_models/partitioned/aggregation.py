"""The recommended fit of a Dask frame. The result holds sums over the votes in place of them."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import Problem
from crowd_models._util.progress import report_progress
from crowd_models._util.wording import counted
from crowd_models.calibration import forecast
from crowd_models.calibration.calibration import POOLED, with_forecast
from crowd_models.calibration.forecast import Constants, Forecast, forecast_from
from crowd_models.calibration.screening import Screening, applied_to
from crowd_models.checks.design import design_problems
from crowd_models.checks.diagnosis import dependence_of
from crowd_models.checks.modes import mode_problems, overruling_problems
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.fit.fit import Fit, as_fit
from crowd_models.fit.info import Dependence, FitInfo
from crowd_models.fit.layout import known_posterior, lay_out
from crowd_models.models.classes.pooled_worker import specify
from crowd_models.partitioned.assessment import assess_shards, for_tasks
from crowd_models.partitioned.census import take_census
from crowd_models.partitioned.em import fit_components
from crowd_models.partitioned.shards import (
    Shard,
    blocks,
    fetch_sample,
    pack,
    persist_shards,
    summed,
    unpack,
)
from crowd_models.partitioned.tree import mapped
from crowd_models.summaries import totals


def aggregate_frame(
    votes: dd.DataFrame, priors: dict[str, Any], classes: Iterable[Hashable] | None = None
) -> xr.DataTree:
    """`aggregate` for the result of `vote_columns`, without its warnings."""
    report_progress("Finding the workers and classes")
    vocabulary, account = take_census(votes, classes)
    nothing = Annotations(pd.Index([], int), *vocabulary, Codes(np.zeros(1), *np.empty((3, 0))))
    pooled = specify(nothing, **priors)

    report_progress("Sorting the votes by item")
    shards = persist_shards(votes, vocabulary, account.votes_kept)
    sample, repeats = fetch_sample(shards, vocabulary)
    found = assess_shards(shards, sample, pooled)

    report_progress("Calibrating and checking")
    calibrated, solution = forecast_from(found, Constants()), found.solution
    sums = summed(partial(totals.add_up, calibrated), shards)
    if found.screening.one_sided.any():  # who need matrices too
        # No model of answers can learn classes from rules that each have one. It is told them.
        teacher = calibrated if found.screening.rules.any() else None
        fresh = mapped(partial(_fresh, for_tasks(found.screening), teacher), shards)
        solution = fit_components(pooled, list(dask.persist(*fresh)), ["model"])[0]
    posterior = known_posterior(solution.estimate.as_draws())
    options = {"converged": int(solution.converged), "prior": 1}
    info, stats = FitInfo(POOLED, pooled.settings, "em", options), solution.sample_stats()
    of_sample = as_fit(with_forecast(lay_out(sample, info, posterior, stats), sample, found))
    dependence = _checked(of_sample, round(sums.class_sizes.sum()))

    given = {name: pooled.settings[name] for name, value in priors.items() if value is not None}
    info = replace(
        of_sample.info, aggregate={"method": "em"} | given, dependence=dependence, has_votes=False
    )
    idata = lay_out(
        replace(nothing, account=account + Account(repeats=repeats)), info, posterior, stats
    )
    idata[forecast.GROUP], idata[totals.GROUP] = calibrated.to_dataset(), sums.to_dataset()
    idata.attrs["calibration"] = " ".join(dependence.notes)
    idata.attrs["summary"] = f"{of_sample.description} {idata.attrs['calibration']}"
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


def _fresh(screening: Screening, teacher: Forecast | None, shard: Shard) -> Shard:
    """The heard votes and the one-sided workers', with any ``teacher``'s labels as gold."""
    kept, gold = [], []
    for block in blocks(shard):
        kept.append(applied_to(screening, block).heard | screening.one_sided[block.codes.worker])
        if teacher is not None:
            labels = teacher.probabilities(block).argmax(axis=1)
            gold.append(np.where(block.codes.sizes, labels, -1).astype(np.int32))
    votes = pack(unpack(shard).select(votes=np.concatenate(kept)))
    return shard._replace(votes=votes._replace(gold=np.concatenate(gold) if gold else None))
