"""Majority votes that first learn each worker's skill, and can then label other tasks."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike, Truth
from crowd_models._util.wording import listed
from crowd_models.data.frames import as_truth
from crowd_models.estimators.base import Estimator
from crowd_models.estimators.majority import MajorityVote
from crowd_models.estimators.votes import vote_table


class _BySkill(Estimator):
    skills_: pd.Series

    def predict(self, data: TableLike) -> pd.Series:
        """Label tasks by a vote that is weighted by ``skills_``.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``. Every worker needs a skill.

        Returns
        -------
        pandas.Series
        """
        if not hasattr(self, "skills_"):
            raise InputError(f"Call {type(self).__name__}.fit before predict.")
        workers = vote_table(data)["worker"]
        if len(unknown := workers[~workers.isin(self.skills_.index)].unique()):
            raise InputError(
                f"The fit learned no skill for the worker {listed(unknown)}. To give them one, "
                "pass skills_ to MajorityVote(default_skill=..., on_missing_skill='value').fit."
            )
        vote = MajorityVote().fit(data, self.skills_)
        self.labels_, self.probas_ = vote.labels_, vote.probas_
        return self.labels_

    def predict_proba(self, data: TableLike) -> pd.DataFrame:
        """Each label's share of the weighted votes, tasks by labels.

        Parameters
        ----------
        data
            As in `predict`.

        Returns
        -------
        pandas.DataFrame
        """
        self.predict(data)
        return self.probas_

    def fit_predict(self, data: TableLike, *args: Any, **kwargs: Any) -> pd.Series:
        return self.fit(data, *args, **kwargs).predict(data)

    def fit_predict_proba(self, data: TableLike, *args: Any, **kwargs: Any) -> pd.DataFrame:
        return self.fit(data, *args, **kwargs).predict_proba(data)


@dataclass(eq=False)
class GoldMajorityVote(_BySkill):
    """A majority vote, weighted by each worker's accuracy on tasks whose labels are known.

    Attributes
    ----------
    skills_
        Each worker's accuracy on the known tasks, after `fit`.
    labels_, probas_
        The label of each task, and the shares of the weighted votes, after `predict`.

    Examples
    --------
    >>> table = votes.to_frame().rename(columns={"item": "task"})
    >>> len(cm.estimators.GoldMajorityVote().fit_predict(table, truth[:20]))
    100
    """

    def fit(self, data: TableLike, true_labels: Truth) -> Self:  # type: ignore[override]
        """Learn the skills.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``.
        true_labels
            The known labels of some tasks. They set the skills, and do not override the votes.

        Returns
        -------
        Self
        """
        truth, votes = as_truth(true_labels), vote_table(data).drop_duplicates()
        votes = votes[votes["task"].isin(truth.index)]
        if votes.empty:
            raise InputError("No task in true_labels has a vote.")
        known = truth.to_numpy(object)[truth.index.get_indexer(pd.Index(votes["task"]))]
        is_right = votes["label"].astype(object) == known
        self.skills_ = is_right.groupby(votes["worker"]).mean().rename("skill")
        return self


@dataclass(eq=False)
class Wawa(_BySkill):
    """A majority vote, weighted by how often each worker agrees with the plain majority.

    Attributes
    ----------
    skills_
        Each worker's agreement with the majority, after `fit`.
    labels_, probas_
        The label of each task, and the shares of the weighted votes, after `predict`.

    Examples
    --------
    >>> table = votes.to_frame().rename(columns={"item": "task"})
    >>> cm.estimators.Wawa().fit(table).skills_.shape
    (5,)
    """

    def fit(self, data: TableLike) -> Self:
        """Learn the skills.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``.

        Returns
        -------
        Self
        """
        self.skills_ = MajorityVote().fit(data).skills_
        return self
