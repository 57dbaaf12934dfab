"""A table in crowd-kit's layout, as votes on positions and the ids at those positions."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError, warn
from crowd_models._util.types import TableLike, Truth
from crowd_models._util.wording import listed
from crowd_models.data.annotations import Annotations
from crowd_models.data.frames import as_frame, as_truth


class Votes(NamedTuple):
    """Votes on positions, and the ids at those positions in the order that crowd-kit lists them."""

    data: Annotations
    tasks: pd.Index
    workers: pd.Index
    labels: pd.Index


def vote_table(table: TableLike) -> pd.DataFrame:
    """The three columns, without the rows that have no label."""
    frame, columns = as_frame(table), ["task", "worker", "label"]
    if absent := [name for name in columns if name not in frame]:
        raise InputError(f"The table lacks the column {listed(absent)}.")
    frame = frame[columns].dropna(subset="label")
    for name in "task", "worker":
        if (lacking := frame[name].isna()).any():
            raise InputError(f"A vote has no {name} in row {listed(frame.index[lacking])}.")
    return frame


def coded_votes(
    table: TableLike,
    *,
    sort: tuple[str, ...],
    true_labels: Truth | None = None,
    more_labels: Iterable[Hashable] = (),
) -> Votes:
    """``sort`` names the columns whose ids are sorted; the others are in order of appearance.

    True labels and ``more_labels`` that nobody chose come after those that somebody did.
    """
    frame = vote_table(table)
    codes, ids = {}, []
    for name in frame.columns:
        positions, distinct = pd.factorize(frame[name], sort=name in sort)
        codes[name] = positions
        ids.append(distinct.rename(name))
    tasks, workers, labels = ids
    labels, gold = _with(labels, more_labels), None
    if true_labels is not None:
        truth = as_truth(true_labels)
        truth = truth[truth.index.isin(tasks)]
        if len(unchosen := truth[~truth.isin(labels)].unique()):
            warn(f"No vote is for the true label {listed(unchosen)}. Check its spelling.")
        labels = _with(labels, unchosen)
        gold = pd.Series(labels.get_indexer(truth), tasks.get_indexer(truth.index))
    # A batch in which everyone agrees is no error in crowd-kit, so it gets an unused class.
    data = Annotations.from_long(codes, gold=gold, classes=range(max(len(labels), 2)))
    return Votes(data, tasks, workers, labels)


def _with(labels: pd.Index, more: Iterable[Hashable]) -> pd.Index:
    new = [label for label in more if label not in labels]
    return pd.Index([*labels, *new], name="label", tupleize_cols=False) if new else labels


def shares_of(values: Any, votes: Votes) -> np.ndarray:
    """Probabilities over the labels that occur."""
    used = np.asarray(values)[..., : len(votes.labels)]
    return used / used.sum(axis=-1, keepdims=True)


def point(idata: xr.DataTree, name: str) -> np.ndarray:
    return idata["posterior"][name].to_numpy()[0, 0]
