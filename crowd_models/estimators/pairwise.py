"""Scores from pairwise comparisons."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError, rows
from crowd_models.estimators.base import columns_of
from crowd_models.kinds.comparisons.data import Comparisons
from crowd_models.kinds.comparisons.fast_fit import FastFit


class PairwiseEstimator:
    scores_: pd.Series

    def fit(self, data: TableLike) -> Self:
        raise NotImplementedError

    def fit_predict(self, data: TableLike) -> pd.Series:
        """`fit`, and return the items' scores."""
        return self.fit(data).scores_


@dataclass(eq=False)
class BradleyTerry(PairwiseEstimator):
    """Bradley and Terry's strengths, by Hunter's (2004) iteration for their maximum likelihood.

    An item that never wins gets 0. `crowd_models.aggregate` keeps every score finite.

    Parameters
    ----------
    n_iter
        The most iterations.
    tol
        Stop when the strengths change by less than this in all.

    Attributes
    ----------
    scores_
        The strengths, which sum to 1.
    loss_history_
        Their change at each iteration.

    Examples
    --------
    >>> table = {"left": ["a", "a", "b"], "right": ["b", "b", "a"], "label": ["a", "b", "a"]}
    >>> cm.estimators.BradleyTerry(n_iter=100).fit_predict(table).round(2).to_dict()
    {'a': 0.67, 'b': 0.33}
    """

    n_iter: int
    tol: float = 1e-5

    def fit(self, data: TableLike) -> Self:
        """Fit to a table of ``left``, ``right`` and ``label``, which is the winning item."""
        (left, right, winner), items = _coded(_table(data))
        wins, both = np.bincount(winner, minlength=len(items)), np.append(left, right)
        strength, self.loss_history_ = np.full(len(items), 1 / len(items)), []
        for _ in range(self.n_iter):
            new = wins / np.bincount(both, np.tile(1 / (strength[left] + strength[right]), 2))
            self.loss_history_.append(float(np.abs(new / new.sum() - strength).sum()))
            strength = new / new.sum()
            if self.loss_history_[-1] < self.tol:
                break
        self.scores_ = pd.Series(strength, items, name="agg_score")
        return self


@dataclass(eq=False)
class NoisyBradleyTerry(PairwiseEstimator):
    """`bradley_terry`, with a reliability and a position bias per worker, at its posterior mode.

    Parameters
    ----------
    n_iter, tol, random_state
        Every value gives the same result: the fit has one start, and runs until it has converged.
    regularization_ratio
        Only the default. How far to shrink the scores is learned from the data.

    Attributes
    ----------
    scores_
        The logistic function of each item's score, so between 0 and 1.
    skills_
        Each worker's reliability, for which 0.5 is chance.
    biases_
        The probability that each worker picks the left of two equal items.

    Examples
    --------
    >>> table = {"worker": [1, 2], "left": ["a", "b"], "right": ["b", "a"], "label": ["a", "a"]}
    >>> cm.estimators.NoisyBradleyTerry().fit_predict(table).idxmax()
    'a'
    """

    n_iter: int = 100
    tol: float = 1e-5
    regularization_ratio: float = 1e-5
    random_state: int = 0

    def __post_init__(self) -> None:
        if self.regularization_ratio != NoisyBradleyTerry.regularization_ratio:
            raise InputError(
                "NoisyBradleyTerry cannot honour regularization_ratio: it learns how far to shrink."
            )

    def fit(self, data: TableLike) -> Self:
        """Fit to a table of ``worker``, ``left``, ``right`` and ``label``, the winning item."""
        frame = _table(data, "worker")
        (left, right, winner), items = _coded(frame)
        worker, workers = pd.factorize(frame["worker"], sort=True)
        codes = {"worker": worker, "left": left, "right": right, "winner": winner}
        coded = Comparisons.from_long(pd.DataFrame(codes, frame.index))
        best = FastFit(coded).settled().estimates()
        self.scores_ = pd.Series(expit(best["score"]), items.rename("label"), name="agg_score")
        self.skills_ = pd.Series(best["reliability"], workers, name="skill")
        self.biases_ = pd.Series(expit(best["position_bias"]), workers, name="bias")
        return self


def _table(data: TableLike, *more: str) -> pd.DataFrame:
    frame = columns_of(data, "left", "right", "label", *more)
    if frame.empty:
        raise InputError("There are no comparisons.")
    if (lacking := frame.isna().any(axis=1)).any():
        raise InputError(f"A comparison has an empty cell in {rows(frame.index[lacking])}.")
    return frame


def _coded(frame: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """The positions of the left items, the right ones and the winners; and the items."""
    codes, items = pd.factorize(frame[["left", "right", "label"]].to_numpy().ravel(), sort=True)
    left, right, winner = codes = codes.reshape(-1, 3).T
    for fault, bad in (
        ("The label is neither of the two items", (winner != left) & (winner != right)),
        ("An item is compared with itself", left == right),
    ):
        if bad.any():
            raise InputError(f"{fault} in {rows(frame.index[bad])}.")
    return codes, pd.Index(items, tupleize_cols=False)
