"""What the estimators share."""

from dataclasses import fields
from typing import Any, Self

import pandas as pd
import pymc as pm
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models._util.types import TableLike
from crowd_models.estimators.votes import Votes, shares_of
from crowd_models.inference.em import fit_em
from crowd_models.summaries.labels import label_probabilities


class Estimator:
    labels_: pd.Series
    probas_: pd.DataFrame
    loss_history_: list[float]

    def fit(self, data: TableLike) -> Self:
        raise NotImplementedError

    def fit_predict(self, data: TableLike, *args: Any, **kwargs: Any) -> pd.Series:
        """Fit, and return the most probable label of each task.

        Parameters
        ----------
        data, *args, **kwargs
            As in `fit`.

        Returns
        -------
        pandas.Series
        """
        return self.fit(data, *args, **kwargs).labels_

    def fit_predict_proba(self, data: TableLike, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Fit, and return the probabilities, tasks by labels.

        Parameters
        ----------
        data, *args, **kwargs
            As in `fit`.

        Returns
        -------
        pandas.DataFrame
        """
        return self.fit(data, *args, **kwargs).probas_

    def _set_labels(self, probabilities: pd.DataFrame, votes: Votes) -> None:
        values = shares_of(probabilities, votes)
        self.probas_ = pd.DataFrame(values, votes.tasks, votes.labels)
        self.labels_ = pd.Series(votes.labels[values.argmax(axis=1)], votes.tasks, name="agg_label")

    def _fit_em(self, model: pm.Model, votes: Votes, n_iter: int, tol: float) -> xr.DataTree:
        idata = fit_em(model, max_iter=n_iter, tol=max(tol, 0), progressbar=False)
        self._set_labels(label_probabilities(idata), votes)
        objective = idata["sample_stats"]["objective"].to_numpy()
        self.loss_history_ = (objective / votes.data.n_votes).tolist()
        return idata

    def _refuse_changed(self: Any, *names: str, why: str) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_default = value is None if field.default is None else value == field.default
            if field.name in names and not is_default:
                raise InputError(f"{type(self).__name__} cannot honour {field.name}: {why}.")

    def _announce(self) -> None:
        n, last = len(self.loss_history_), self.loss_history_[-1]
        print(f"{type(self).__name__}: objective {last:.5f} per vote after {n} iterations")
