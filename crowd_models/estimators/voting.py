"""Weighted votes, with weights that are given or learned."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, listed, rows
from crowd_models.data.frames import as_truth
from crowd_models.estimators.base import Estimator, coded_votes, vote_table
from crowd_models.kinds.classes.results.labels import majority_vote


@dataclass(eq=False)
class MajorityVote(Estimator):
    """The label with the most votes, which can be weighted by worker.

    Parameters
    ----------
    default_skill
        The weight of a worker who is not in ``skills``, with ``on_missing_skill="value"``.
    on_missing_skill
        For such a worker: raise an "error", "ignore" their votes, or use that "value".

    Attributes
    ----------
    labels_, probas_
        The most probable label of each task, and the probabilities, tasks by labels.
    skills_
        How often each worker agrees with ``labels_``.

    Examples
    --------
    >>> table = votes.to_frame().rename(columns={"item": "task"})
    >>> len(cm.estimators.MajorityVote().fit_predict(table))
    100
    """

    default_skill: float | None = None
    on_missing_skill: str = "error"

    def __post_init__(self) -> None:
        if self.on_missing_skill not in ("error", "ignore", "value"):
            raise InputError("on_missing_skill must be 'error', 'ignore' or 'value'.")
        if (self.on_missing_skill == "value") != (self.default_skill is not None):
            raise InputError("default_skill and on_missing_skill='value' must be given together.")

    def fit(self, data: TableLike, skills: pd.Series | None = None) -> Self:
        """Fit to a table of ``task``, ``worker`` and ``label``. ``skills`` weigh the workers."""
        # The order of the labels settles ties, and in crowd-kit it depends on the skills.
        sort = ("worker",) if skills is None else ("task", "worker", "label")
        votes, weights = coded_votes(data, sort=sort), None
        if skills is not None:
            weights = pd.Series(skills, dtype=float).reindex(votes.workers)
            if len(unknown := votes.workers[weights.isna()]):
                if self.on_missing_skill == "error":
                    raise InputError(f"skills lacks the worker {listed(unknown)}.")
                if self.on_missing_skill == "ignore":
                    frame = vote_table(data)
                    kept = frame[~frame["worker"].isin(unknown)]
                    if len(lost := votes.tasks[~votes.tasks.isin(kept["task"])]):
                        raise InputError(f"No worker on the task {listed(lost)} is in skills.")
                    return self.fit(kept, skills)
                weights = weights.fillna(self.default_skill)
            weights = weights.to_numpy()
        self._set_labels(majority_vote(votes.data, weights=weights), votes)
        distinct = votes.data.to_frame().drop_duplicates()
        agrees = distinct["label"] == self.probas_.to_numpy().argmax(axis=1)[distinct["item"]]
        agreement = agrees.groupby(distinct["worker"]).mean()
        self.skills_ = agreement.set_axis(votes.workers).rename("skill")
        return self


class _BySkill(Estimator):
    skills_: pd.Series

    def predict(self, data: TableLike) -> pd.Series:
        """Label the tasks by a vote that is weighted by ``skills_``. Every worker needs a skill."""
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
        """`predict`, and return each label's share of the weighted votes, tasks by labels."""
        self.predict(data)
        return self.probas_

    def fit_predict(
        self, data: TableLike, *args: Truth | None, **kwargs: Truth | None
    ) -> pd.Series:
        return self.fit(data, *args, **kwargs).predict(data)

    def fit_predict_proba(
        self, data: TableLike, *args: Truth | None, **kwargs: Truth | None
    ) -> pd.DataFrame:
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
        """Learn the skills from the known labels of some tasks. Those do not override the votes."""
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
        """Learn the skills from a table of ``task``, ``worker`` and ``label``."""
        self.skills_ = MajorityVote().fit(data).skills_
        return self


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
        """Fit to a table of ``task``, ``worker`` and ``label``, and set the attributes."""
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
        """`fit`, and return the label of each task."""
        return self.fit(data).labels_


def _sum_of_others(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    return np.bincount(group, values)[group] - values


@dataclass(eq=False)
class BinaryRelevance:
    """Decide each tag by itself. `crowd_models.aggregate` on `Tags` pools the workers across them.

    Parameters
    ----------
    base_aggregator
        An estimator for classes, which is copied for each tag.

    Attributes
    ----------
    labels_
        The list of tags of each task.
    aggregators_
        The fitted copy for each tag.

    Examples
    --------
    >>> table = {"task": [1, 1, 1], "worker": [1, 2, 3], "label": [["a", "b"], ["a"], []]}
    >>> cm.estimators.BinaryRelevance().fit_predict(table).to_dict()
    {1: ['a']}
    """

    base_aggregator: Estimator = field(default_factory=MajorityVote)

    def fit(self, data: TableLike) -> Self:
        """Fit to a table of ``task``, ``worker`` and ``label``, which is a list of tags."""
        if (frame := vote_table(data)).empty:
            raise InputError("There are no answers.")
        is_list = frame["label"].map(lambda cell: isinstance(cell, list | tuple | set | np.ndarray))
        if not is_list.all():
            raise InputError(f"The label is not a list of tags in {rows(frame.index[~is_list])}.")
        answers = [set(cell) for cell in frame["label"]]
        self.aggregators_ = {
            tag: deepcopy(self.base_aggregator) for tag in sorted(set().union(*answers))
        }
        by_tag = {
            tag: aggregator.fit_predict(frame.assign(label=[int(tag in each) for each in answers]))
            for tag, aggregator in self.aggregators_.items()
        }
        given = pd.DataFrame(by_tag)
        tasks = given.index if self.aggregators_ else pd.Index(frame["task"].unique(), name="task")
        lists = [given.columns[row == 1].tolist() for row in given.reindex(tasks).to_numpy()]
        self.labels_ = pd.Series(lists, tasks, name="agg_label")
        return self

    def fit_predict(self, data: TableLike) -> pd.Series:
        """`fit`, and return the list of tags of each task."""
        return self.fit(data).labels_
