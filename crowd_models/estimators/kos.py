"""The message passing of Karger, Oh and Shah (2011), for two classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike
from crowd_models._util.wording import listed
from crowd_models.estimators.votes import vote_table


@dataclass(eq=False)
class KOS:
    """Karger, Oh and Shah's (2011) iterative algorithm, for two classes. It gives no probabilities.

    With votes A = ±1, a task tells each of its workers what the *other* workers think,
    x[i→j] = Σ A[i,j'] y[j'→i], and a worker tells each task how well they did on the *other* tasks,
    y[j→i] = Σ A[i',j] x[i'→j]. The label is the sign of Σ A[i,j] y[j→i].

    Parameters
    ----------
    n_iter
        The number of rounds of messages.
    random_state
        Seeds the workers' first messages, which are Normal(1, 1).

    Attributes
    ----------
    labels_
        The label of each task. Where the messages cancel out, it is the majority's.

    Examples
    --------
    >>> table = votes.to_frame().rename(columns={"item": "task"})
    >>> len(cm.estimators.KOS().fit_predict(table))
    100
    """

    n_iter: int = 100
    random_state: int = 0

    def fit(self, data: TableLike) -> Self:
        """Fit to the votes, and set ``labels_``.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``.

        Returns
        -------
        Self
        """
        frame = vote_table(data)
        label, labels = pd.factorize(frame["label"])
        if len(labels) != 2:
            raise InputError(f"KOS needs exactly two labels, and there are {listed(labels) or 0}.")
        task, tasks = pd.factorize(frame["task"], sort=True)
        worker, _ = pd.factorize(frame["worker"])
        vote = 1.0 - 2 * label
        # The legacy generator gives crowd-kit's start, and so its labels.
        trust = np.random.RandomState(self.random_state).normal(1, 1, len(vote))
        for _ in range(self.n_iter):
            belief = _sum_of_others(vote * trust, task)
            trust = _sum_of_others(vote * belief, worker)
            trust /= np.abs(trust).max() or 1  # only the signs matter, and the sizes overflow
        score = np.bincount(task, vote * trust)
        score = np.where(score == 0, np.bincount(task, vote), score)
        chosen = labels[(score < 0).astype(int)]
        self.labels_ = pd.Series(chosen, tasks.rename("task"), name="agg_label")
        return self

    def fit_predict(self, data: TableLike) -> pd.Series:
        """Fit, and return the label of each task.

        Parameters
        ----------
        data
            As in `fit`.

        Returns
        -------
        pandas.Series
        """
        return self.fit(data).labels_


def _sum_of_others(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    return np.bincount(group, values)[group] - values
