"""The default's own EM, and its predictions, on a Dask frame."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from crowd_models._util.arguments import Settings
from crowd_models._util.errors import Problem, counted
from crowd_models._util.work import Budget, report_progress
from crowd_models.core.fit import Dependence, with_info
from crowd_models.data.answers import Account
from crowd_models.data.ids import as_text, factorize
from crowd_models.kernels.marginal import ONE_ROW
from crowd_models.kinds.classes.calibration.assessment import assess, point_estimate
from crowd_models.kinds.classes.calibration.calibrated import (
    CALIBRATED,
    Predictor,
    predictor_of,
    stored_calibration,
)
from crowd_models.kinds.classes.calibration.dependence import describe
from crowd_models.kinds.classes.calibration.gold import review_gold
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.em import EStep, Estimate, Statistics, weighted_e_step
from crowd_models.kinds.classes.joining import join
from crowd_models.kinds.classes.partitioned import refuse_on_dask
from crowd_models.kinds.classes.partitioned.frames import (
    Vocabulary,
    added,
    annotations,
    by_item,
    mapped,
    shared,
    take_census,
    total,
)
from crowd_models.kinds.classes.posterior import ClassFit, as_fit, is_conditional
from crowd_models.kinds.classes.results.diagnosis import (
    dependence_of,
    design_problems,
    mode_problems,
    overruling_problems,
)
from crowd_models.kinds.classes.results.prevalence import TOTALS, add_up
from crowd_models.kinds.classes.specification import Specification, read_class_prior
from crowd_models.kinds.classes.tallies import worker_rows
from crowd_models.kinds.classes.weights import Voters, Weights, voters_of

VOTES_PER_SHARD = 4_000_000
SAMPLE_WORK = Budget.check
"""The sample's votes × classes: as many as a check looks at in memory."""
_BLOCK_CELLS = 2_000_000  # of items × classes


class Packed(NamedTuple):
    """Item i has the votes ``rows[offsets[i]:offsets[i + 1]]``, each worker × classes + label."""

    offsets: np.ndarray
    rows: np.ndarray


class Shard(NamedTuple):
    votes: Packed
    sampled: np.ndarray
    """The positions of the items that are in the sample."""
    ids: pd.Index
    """Of those items alone."""
    repeats: int
    n_workers: int
    n_classes: int


def persist_shards(votes: dd.DataFrame, vocabulary: Vocabulary, n_votes: int) -> list[Delayed]:
    """Shuffle `vote_columns` by item. The shards depend on the votes, not on their partitions."""
    shuffled = by_item(votes, vocabulary, math.ceil(n_votes / VOTES_PER_SHARD))
    share = SAMPLE_WORK / len(vocabulary.classes) / n_votes
    return list(dask.persist(*mapped(partial(_shard, vocabulary, share), shuffled.to_delayed())))


def _shard(vocabulary: Vocabulary, share: float, part: pd.DataFrame) -> Shard:
    data = annotations(part, vocabulary)
    draw = pd.util.hash_pandas_object(data.items).to_numpy() / 2**64
    sampled = np.flatnonzero(draw <= max(share, draw.min(initial=1)))  # never empty
    return Shard(
        pack(data), sampled, data.items[sampled], data.account.repeats, *map(len, vocabulary)
    )


def pack(data: Annotations) -> Packed:
    return Packed(data.codes.offsets.copy(), worker_rows(data))


def unpack(shard: Shard, first: int = 0, last: int | None = None) -> Annotations:
    """A run of the shard's items, or all of them, with positions for ids."""
    offsets = shard.votes.offsets[first : None if last is None else last + 1]
    worker, label = np.divmod(shard.votes.rows[offsets[0] : offsets[-1]], shard.n_classes)
    ids = (pd.RangeIndex(n) for n in (len(offsets) - 1, shard.n_workers, shard.n_classes))
    codes = Codes(offsets - offsets[0], worker, label, np.full(len(offsets) - 1, -1))
    return Annotations(next(ids), next(ids), next(ids), codes)


def blocks(shard: Shard) -> Iterator[Annotations]:
    """The shard in runs of items, each short enough for arrays of items by classes."""
    n_items = len(shard.votes.offsets) - 1
    n = 1 + n_items * shard.n_classes // _BLOCK_CELLS
    return (unpack(shard, *ends) for ends in pairwise(n_items * k // n for k in range(n + 1)))


def summed[T](work: Callable[[Annotations], T], shards: list[Delayed]) -> T:
    """The sum of ``work`` over all the votes, which it sees a block at a time."""
    return total(partial(_over_blocks, work), shards)


def _over_blocks[T](work: Callable[[Annotations], T], shard: Shard) -> T:
    return reduce(added, map(work, blocks(shard)))


def fetch_sample(shards: list[Delayed], vocabulary: Vocabulary) -> tuple[Annotations, int]:
    """The sampled items, in the order that `from_long` gives them; and the repeats in all items."""
    parts, repeats = total(_sampled, shards)
    ids, codes = zip(*parts, strict=True)
    offsets = np.append(0, np.concatenate([each.sizes for each in codes]).cumsum())
    _, worker, label, gold = map(np.concatenate, zip(*codes, strict=True))
    item = factorize(ids[0].append(list(ids[1:]))).sorted()
    sample = Annotations(item.values[item.codes], *vocabulary, Codes(offsets, worker, label, gold))
    return sample.select(items=item.codes.argsort()), repeats


def _sampled(shard: Shard) -> tuple[list[tuple[pd.Index, Codes]], int]:
    return [(shard.ids, unpack(shard).select(items=shard.sampled).codes)], shard.repeats


class OnDask(NamedTuple):
    sample: Annotations
    shards: list[Delayed]

    def total[T](self, work: Callable[[Annotations], T]) -> T:
        return summed(work, self.shards)

    def e_step(self, specification: Specification) -> EStep:
        assert specification.weights is not None
        voters = mapped(partial(_voters, specification.weights), self.shards)
        held = list(dask.persist(*voters))
        return lambda estimate: e_step(estimate, held)


def e_step(estimate: Estimate, voters: list[Delayed]) -> Statistics:
    """One iteration's traffic: the tables go out, and the statistics come back."""
    return Statistics(*total(partial(_e_step, estimate._replace(parameters=None)), voters))


def _voters(weights: Weights, shard: Shard) -> Voters:
    voters = voters_of(unpack(shard), weights, ONE_ROW)
    if (voters.weight < 1).any():
        return voters
    # The shard's own arrays serve, so the votes are not held twice.
    return voters._replace(votes=(*shard.votes, *voters.votes[2:]))


def _e_step(estimate: Estimate, voters: Voters) -> tuple:
    """As a tuple, whose size in memory Dask can see."""
    return tuple(vars(weighted_e_step(estimate, voters)).values())


def aggregate_frame(
    votes: dd.DataFrame, priors: Settings, classes: Iterable[Hashable] | None = None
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
    sums = summed(partial(add_up, calibrated), shards)
    blind = calibrated.probabilities(sample)
    dependence = describe(sample, found, blind, review_gold(blind, sample), allowed_for=True)
    of_sample = with_info(point_estimate(sample, found), calibrated=True, dependence=dependence)
    of_sample[CALIBRATED] = stored_calibration(calibrated)
    dependence = _checked(as_fit(of_sample), found.survey.answers.n_items)

    given = {name: found.specification.settings[name] for name in priors}
    idata = with_info(
        point_estimate(replace(nothing, account=account + Account(repeats=repeats)), found),
        aggregate={"method": "em"} | given,
        calibrated=True,
        dependence=dependence,
        has_votes=False,
    )
    idata[CALIBRATED] = stored_calibration(calibrated)
    idata[TOTALS] = sums.to_dataset()
    idata.attrs["calibration"] = " ".join(dependence.notes)
    idata.attrs["summary"] = f"{as_fit(of_sample).description} {idata.attrs['calibration']}"
    return idata


def _checked(sample: ClassFit, n_items: int) -> Dependence:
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


type Table = Callable[[pd.DataFrame, Annotations], pd.DataFrame]
"""From some items' probabilities and votes to their rows of the result."""


def predict_frame(
    fit: ClassFit, votes: dd.DataFrame, table: Table | None = None, n_partitions: int | None = None
) -> dd.DataFrame:
    """The lazy probabilities of the items of `vote_columns`, or a ``table`` made from them."""
    refuse_on_dask(is_conditional(fit) or bool(fit.data.covariates.tables))
    vocabulary = Vocabulary(fit.data.workers, fit.data.classes)
    shuffled = by_item(votes, vocabulary, n_partitions or votes.npartitions)
    # All newcomers count alike, so they share one id, which sorts after every other.
    names = as_text(fit.data.workers)
    vocabulary = vocabulary._replace(workers=names.append(pd.Index([f"{names.max()} (new)"])))
    rows = partial(_rows, fit.data, vocabulary, predictor_of(fit), table)
    meta = rows(shuffled._meta)
    return shuffled.map_partitions(_apply, shared(rows), meta=meta, enforce_metadata=False)


def _apply(part: pd.DataFrame, rows: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    return rows(part)


def _rows(
    fitted: Annotations,
    vocabulary: Vocabulary,
    predictor: Predictor,
    table: Table | None,
    part: pd.DataFrame,
) -> pd.DataFrame:
    data = annotations(part, vocabulary)
    if len(data.items) and len(fitted.items):
        everything, items, positions, _ = join(fitted, data)
        data = replace(everything.select(items=positions), items=items)
    values = predictor.probabilities(data) if len(data.items) else None
    probabilities = pd.DataFrame(values, data.items, data.classes, float, copy=False)
    return table(probabilities, data) if table else probabilities
