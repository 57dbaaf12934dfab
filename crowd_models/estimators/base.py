"""What the estimators share: crowd-kit's layout of votes, and its methods."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from crowd_models._util.arguments import TableLike, Truth, integer
from crowd_models._util.errors import InputError, listed, warn
from crowd_models._util.work import showing_progress
from crowd_models.api.results import label_probabilities
from crowd_models.data.frames import as_frame, as_truth
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.em import fit_from, warn_if_workers_never_meet
from crowd_models.kinds.classes.tallies import first_guess


class Votes(NamedTuple):
    """Votes on positions, and the ids at those positions in the order that crowd-kit lists them."""

    data: Annotations
    tasks: pd.Index
    workers: pd.Index
    labels: pd.Index


def columns_of(table: TableLike, *names: str) -> pd.DataFrame:
    frame = as_frame(table)
    if absent := [name for name in names if name not in frame]:
        raise InputError(f"The table lacks the column {listed(absent)}.")
    return frame[list(names)]


def vote_table(
    table: TableLike, ids: tuple[str, ...] = ("task", "worker"), answer: str = "label"
) -> pd.DataFrame:
    """These columns, without the rows that have no answer."""
    frame = columns_of(table, *ids, answer).dropna(subset=answer)
    for name in ids:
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


def shares_of(values: ArrayLike, votes: Votes) -> np.ndarray:
    """Probabilities over the labels that occur."""
    used = np.asarray(values)[..., : len(votes.labels)]
    return used / used.sum(axis=-1, keepdims=True)


def point(idata: xr.DataTree, name: str) -> np.ndarray:
    return idata["posterior"][name].to_numpy()[0, 0]


@dataclass(eq=False)
class Estimator:
    """`fit` sets ``labels_``, ``probas_`` and, after EM, ``loss_history_``."""

    def fit(self, data: TableLike) -> Self:
        raise NotImplementedError

    def fit_predict(
        self, data: TableLike, *args: Truth | None, **kwargs: Truth | None
    ) -> pd.Series:
        """`fit`, and return the most probable label of each task."""
        return self.fit(data, *args, **kwargs).labels_

    def fit_predict_proba(
        self, data: TableLike, *args: Truth | None, **kwargs: Truth | None
    ) -> pd.DataFrame:
        """`fit`, and return the probabilities, tasks by labels."""
        return self.fit(data, *args, **kwargs).probas_

    def _set_labels(self, probabilities: ArrayLike, votes: Votes) -> None:
        values = shares_of(probabilities, votes)
        self.probas_ = pd.DataFrame(values, votes.tasks, votes.labels)
        self.labels_ = pd.Series(votes.labels[values.argmax(axis=1)], votes.tasks, name="agg_label")

    def _fit_em(
        self,
        model: pm.Model,
        votes: Votes,
        n_iter: int,
        tol: float,
        guess: np.ndarray | None = None,
    ) -> xr.DataTree:
        """With no iterations, the labels are the majority's, and the workers are judged by them.

        A ``guess`` at the tasks' probabilities takes the place of the first iteration.
        """
        n_iter = integer("n_iter", n_iter, 0)
        if guess is not None and n_iter:
            n_iter -= 1
        else:
            guess = first_guess(votes.data)
        warn_if_workers_never_meet(votes.data)
        with showing_progress(False):
            idata = fit_from(model, guess, max_iter=max(n_iter, 1), tol=max(tol, 0))
        self._set_labels(label_probabilities(idata) if n_iter else guess, votes)
        objective = idata["sample_stats"]["objective"].to_numpy()[:n_iter]
        self.loss_history_ = (objective / votes.data.n_votes).tolist()
        return idata

    def _refuse_changed(self, *names: str, why: str) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_default = value is None if field.default is None else value == field.default
            if field.name in names and not is_default:
                raise InputError(f"{type(self).__name__} cannot honour {field.name}: {why}.")

    def _announce(self) -> None:
        if history := self.loss_history_:
            name = type(self).__name__
            print(f"{name}: objective {history[-1]:.5f} per vote after {len(history)} iterations")
