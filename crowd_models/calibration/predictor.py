"""The one way from votes to probabilities, so that no two results can tell different stories."""

from typing import Protocol

import numpy as np

from crowd_models.calibration import correction, forecast
from crowd_models.calibration.posterior import Posterior
from crowd_models.data.annotations import Annotations
from crowd_models.fit.fit import Fit

ROUGH = 20
"""Enough draws for a check or a ranking."""


class Predictor(Protocol):
    @property
    def prevalence(self) -> np.ndarray:
        """The probabilities of an item with no votes."""

    @property
    def doubt(self) -> float:
        """From 0, where the model's posterior is taken at its word, to 1."""

    def probabilities(self, data: Annotations) -> np.ndarray:
        """Items by classes. The workers of ``data`` are the fit's, and then any new ones."""

    def vote_likelihoods(self) -> np.ndarray:
        """P(given | true) as a vote is weighed, for each of the fit's workers and one newcomer."""


def predictor_of(fit: Fit, *, blind: bool = False, most_draws: int | None = None) -> Predictor:
    """The fit's forecast if it is calibrated, or else its posterior.

    ``blind`` asks for the forecast as it was before the gold reweighed it.
    """
    groups = fit.idata.children
    if blind and forecast.BLIND_GROUP in groups:
        return forecast.stored_forecast(fit, forecast.BLIND_GROUP)
    if forecast.GROUP in groups:
        return forecast.stored_forecast(fit, forecast.GROUP)
    if correction.GROUP in groups:
        return correction.stored_correction(fit)
    return Posterior(fit, most_draws)
