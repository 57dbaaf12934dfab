"""What a fit needs to know of items that it has not seen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from crowd_models.calibration.classifier import with_new_predicted
from crowd_models.data.annotations import Annotations
from crowd_models.data.item_tables import extended
from crowd_models.fit.fit import Fit


def as_the_fit_knows(
    fit: Fit, data: Annotations, frames: Mapping[str, pd.DataFrame], classifier: Any
) -> Annotations:
    """``data``, which begins with the fit's items, with the covariates that its predictor uses."""
    data = extended(data, fit.data.covariates, frames)
    return replace(data, covariates=with_new_predicted(data.covariates, classifier))
