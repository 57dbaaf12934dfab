"""The majority vote, plain or weighted by each worker's skill."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike
from crowd_models._util.wording import listed
from crowd_models.estimators.base import Estimator
from crowd_models.estimators.votes import coded_votes, vote_table
from crowd_models.summaries.majority import majority_vote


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
        """Fit to the votes, and set the attributes.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``.
        skills
            The weight of each worker's votes.

        Returns
        -------
        Self
        """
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
