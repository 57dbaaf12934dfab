"""The one way from votes to probabilities, so that no two results can tell different stories."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.calibration.calibrated import Calibrated, Constants, Drift, GoldFit
from crowd_models.data.annotations import Annotations
from crowd_models.fit.fit import Fit
from crowd_models.fit.posterior import Point, Posterior
from crowd_models.models.matrices import Dense, Factored
from crowd_models.weights.weights import Weights

GROUP = "calibrated"
BLIND_GROUP = "calibrated_without_gold"
ROUGH = 20
"""Enough draws for a check or a ranking."""
_SCALARS = ("n_items", "correlation", "votes_per_item", "skill")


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
    """The fit's calibration if it has one, or else its posterior.

    ``blind`` asks for the calibration that the votes give without the gold.
    """
    if not fit.info.calibrated:
        return Posterior(fit, most_draws)
    group = BLIND_GROUP if blind and BLIND_GROUP in fit.idata.children else GROUP
    try:
        found = _restored(fit.idata[group].to_dataset())
    except (KeyError, TypeError):
        raise InputError("This fit's calibration is missing. Run calibrate again.") from None
    shape = len(fit.data.workers) + 1, len(fit.data.classes)
    if not shape == found.weights.exposure.shape == found.point.matrices.diagonal.shape:
        raise InputError("This fit's calibration does not match its votes. Run calibrate again.")
    return found


def stored(calibrated: Calibrated) -> xr.Dataset:
    """Each array is named by its part and its field."""
    parts: dict[str, Any] = {
        "prior": calibrated.point.terms,
        "confusion": vars(calibrated.point.matrices),
        "weight": calibrated.weights._asdict(),
        "drift": calibrated.drift._asdict(),
        "constant": calibrated.constants._asdict(),
        "gold": calibrated.gold._asdict() if calibrated.gold else {},
        "crowd": {name: getattr(calibrated, name) for name in _SCALARS},
    }
    arrays = {f"{part}_{name}": v for part, fields in parts.items() for name, v in fields.items()}
    return xr.Dataset(
        {name: ([f"{name}_{axis}" for axis in range(np.ndim(v))], v) for name, v in arrays.items()}
    )


def _restored(dataset: xr.Dataset) -> Calibrated:
    parts: dict[str, dict[str, Any]] = {}
    for variable, array in dataset.items():
        part, _, name = str(variable).partition("_")
        parts.setdefault(part, {})[name] = array.to_numpy() if array.ndim else array.item()
    form = Dense if "values" in parts["confusion"] else Factored
    found = Calibrated(
        point=Point(parts["prior"], form(**parts["confusion"])),
        weights=Weights(**parts["weight"]),
        drift=Drift(**parts["drift"]),
        constants=Constants(**parts["constant"]),
        **parts["crowd"],
    )
    return replace(found, gold=GoldFit(**parts["gold"])) if "gold" in parts else found
