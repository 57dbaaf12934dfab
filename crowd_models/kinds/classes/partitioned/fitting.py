"""The default's own EM, and its predictions, on a Dask frame."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arguments import Settings, Truth
from crowd_models._util.errors import InputError, Problem, counted, option
from crowd_models._util.work import report_progress
from crowd_models.core.fit import Dependence, with_info
from crowd_models.data.answers import Account
from crowd_models.data.ids import as_text
from crowd_models.data.item_tables import Groups
from crowd_models.kinds.classes.calibrating import calibrated_default
from crowd_models.kinds.classes.calibration.assessment import assess, point_estimate, with_gold
from crowd_models.kinds.classes.calibration.calibrated import Predictor, predictor_of
from crowd_models.kinds.classes.calibration.gold import (
    POWERED,
    GoldSample,
    prediction_powered,
    random_gold,
)
from crowd_models.kinds.classes.class_prior import OWN
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.identification import design_problems
from crowd_models.kinds.classes.joining import join
from crowd_models.kinds.classes.partitioned import refuse_on_dask
from crowd_models.kinds.classes.partitioned.frames import (
    Vocabulary,
    annotations,
    by_item,
    shared,
    take_census,
)
from crowd_models.kinds.classes.partitioned.known import (
    Grouping,
    read_gold,
    read_groups,
    refuse_unvoted,
    with_gold_of,
)
from crowd_models.kinds.classes.partitioned.shards import (
    OnDask,
    fetch_sample,
    is_drawn,
    persist_shards,
)
from crowd_models.kinds.classes.posterior import ClassFit, as_fit
from crowd_models.kinds.classes.results.diagnosis import (
    dependence_of,
    mode_problems,
    overruling_problems,
    priors_differ,
)
from crowd_models.kinds.classes.results.prevalence import TOTALS, add_up
from crowd_models.kinds.classes.results.suspects import count_checks, flagged
from crowd_models.kinds.classes.results.workers import RECORDS, records
from crowd_models.kinds.classes.specification import read_class_prior


def aggregate_frame(
    votes: dd.DataFrame,
    priors: Settings,
    classes: Iterable[Hashable] | None = None,
    gold: Truth | None = None,
    gold_chosen: str | None = None,
    groups: Groups | None = None,
) -> xr.DataTree:
    """`aggregate` for the result of `vote_columns`, without its warnings."""
    report_progress("Finding the workers and classes")
    vocabulary, account = take_census(votes, classes)
    nothing = Annotations(pd.Index([], int), *vocabulary, Codes(np.zeros(1), *np.empty((3, 0))))
    # Bad arguments are refused before the shuffle.
    read_class_prior(nothing, priors.get("prevalence"), priors.get("prevalence_prior"))
    known = read_gold(nothing, gold, gold_chosen)
    grouping = None if groups is None else read_groups(groups, pd.Index([]))

    report_progress("Sorting the votes by item")
    shards = persist_shards(votes, known, grouping, account.votes_kept)
    sample, repeats = fetch_sample(shards, vocabulary)
    refuse_unvoted(known, sample)
    sample = with_gold_of(sample, known)
    study = OnDask(grouping.applied(sample) if grouping else sample, shards)
    unsupervised = assess(study.without_gold(), priors)
    final = with_gold(unsupervised, study, priors)

    report_progress("Calibrating and checking")
    uncalibrated = as_fit(point_estimate(study.sample, final))
    of_sample = as_fit(calibrated_default(uncalibrated, unsupervised, final, study))
    gold_items = study.sample.select(items=sample.is_gold)
    kept = gold_items.select(votes=np.zeros(gold_items.n_votes, bool))
    given = {name: final.specification.settings[name] for name in priors}
    dependence = _checked(of_sample, final.survey.answers.n_items)
    idata = with_info(
        point_estimate(replace(kept, account=account + Account(repeats=repeats)), final),
        aggregate={"method": "em"} | given,
        calibrated=True,
        dependence=dependence,
        has_votes=False,
    )
    for name in of_sample.idata.children.keys() - idata.children.keys():
        idata[name] = of_sample.idata[name].to_dataset()

    totals = study.total(partial(add_up, predictor_of(of_sample)))
    checks = study.total(partial(count_checks, final.point, final.survey.weights))
    suspects = flagged(checks.expanded(), totals.answers, vocabulary.classes)
    idata[TOTALS] = totals.to_dataset()
    idata[RECORDS] = records(sample, suspects)
    if found := random_gold(of_sample):
        # All the gold is in the sample, where gold that was picked would weigh too much.
        fair = is_drawn(sample.items, account.votes_kept, len(sample.classes)) | found.sample.random
        masks = GoldSample(*(mask[fair] for mask in found.sample))
        powered = prediction_powered(found.unsupervised[fair], sample.select(items=fair), masks)
        idata[POWERED] = powered.to_dataset()
    idata.attrs["calibration"] = " ".join(dependence.notes)
    idata.attrs["summary"] = f"{of_sample.description} {idata.attrs['calibration']}"
    return idata


def _checked(sample: ClassFit, n_items: int) -> Dependence:
    """All that `diagnose` learns from votes, since it will have none to look at."""
    found = dependence_of(sample)
    design = design_problems(sample.data, priors_differ(sample))
    notes = found.notes
    if (n_sampled := np.count_nonzero(sample.data.codes.sizes)) < n_items:
        scope = f"a sample of {n_sampled:,} of the {counted(n_items, 'item')}"
        notes = (*notes, f"Copies, shared mistakes and problems were looked for in {scope}.")
        caveat = f"This was found in {scope}, where workers meet less often than in all of them."
        design = [Problem(code, f"{message} {caveat}") for code, message in design]
    problems = *mode_problems(sample), *design, *found.problems, *overruling_problems(sample)
    return replace(found, notes=notes, problems=problems)


type Table = Callable[[pd.DataFrame, Annotations], pd.DataFrame]
"""From some items' probabilities and votes to their rows of the result."""


def predict_frame(
    fit: ClassFit,
    votes: dd.DataFrame,
    groups: Groups | None = None,
    table: Table | None = None,
    n_partitions: int | None = None,
) -> dd.DataFrame:
    """The lazy probabilities of the items of `vote_columns`, or a ``table`` made from them."""
    known = fit.data.covariates
    refuse_on_dask(OWN in fit.draws or known.by_item)
    if "groups" in known and groups is None:
        raise InputError(f"This fit uses {option('groups')}, so give that for the frame's items.")
    if "groups" not in known and groups is not None:
        raise InputError(f"This fit was made without {option('groups')}, so it cannot use that.")
    grouping = None if groups is None else read_groups(groups, known.group_names)
    vocabulary = Vocabulary(fit.data.workers, fit.data.classes)
    shuffled = by_item(votes, vocabulary, n_partitions or votes.npartitions)
    # All newcomers count alike, so they share one id, which sorts after every other.
    names = as_text(fit.data.workers)
    vocabulary = vocabulary._replace(workers=names.append(pd.Index([f"{names.max()} (new)"])))
    rows = partial(_rows, fit.data, vocabulary, predictor_of(fit), grouping, table)
    meta = rows(shuffled._meta)
    return shuffled.map_partitions(_apply, shared(rows), meta=meta, enforce_metadata=False)


def _apply(part: pd.DataFrame, rows: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    return rows(part)


def _rows(
    fitted: Annotations,
    vocabulary: Vocabulary,
    predictor: Predictor,
    grouping: Grouping | None,
    table: Table | None,
    part: pd.DataFrame,
) -> pd.DataFrame:
    data = annotations(part, vocabulary)
    if len(data.items) and len(fitted.items):
        everything, items, positions, _ = join(fitted, data)
        data = replace(everything.select(items=positions), items=items)
    data = grouping.applied(data) if grouping else data
    values = predictor.probabilities(data) if len(data.items) else None
    probabilities = pd.DataFrame(values, data.items, data.classes, float, copy=False)
    return table(probabilities, data) if table else probabilities
