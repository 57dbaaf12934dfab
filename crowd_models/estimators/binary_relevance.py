"""Several tags per answer, as one yes-or-no fit per tag."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike
from crowd_models._util.wording import rows
from crowd_models.estimators.base import Estimator
from crowd_models.estimators.majority import MajorityVote
from crowd_models.estimators.votes import vote_table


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
        """Fit to the answers, and set the attributes.

        Parameters
        ----------
        data
            A table with the columns ``task``, ``worker`` and ``label``, which is a list of tags.

        Returns
        -------
        Self
        """
        if (frame := vote_table(data)).empty:
            raise InputError("There are no answers.")
        is_list = frame["label"].map(lambda cell: isinstance(cell, list | tuple | set | np.ndarray))
        if not is_list.all():
            raise InputError(f"The label is not a list of tags in {rows(frame.index[~is_list])}.")
        answers = [set(cell) for cell in frame["label"]]
        self.aggregators_ = {
            tag: deepcopy(self.base_aggregator).fit(
                frame.assign(label=[int(tag in each) for each in answers])
            )
            for tag in sorted(set().union(*answers))
        }
        given = pd.DataFrame({tag: fitted.labels_ for tag, fitted in self.aggregators_.items()})
        tasks = given.index if self.aggregators_ else pd.Index(frame["task"].unique(), name="task")
        lists = [given.columns[row == 1].tolist() for row in given.reindex(tasks).to_numpy()]
        self.labels_ = pd.Series(lists, tasks, name="agg_label")
        return self

    def fit_predict(self, data: TableLike) -> pd.Series:
        """Fit, and return the list of tags of each task.

        Parameters
        ----------
        data
            As in `fit`.

        Returns
        -------
        pandas.Series
        """
        return self.fit(data).labels_
