"""What the votes alone say of each item, for decisions that gold then checks."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from crowd_models._util.arrays import tied_for_best
from crowd_models.data.ids import Column, as_text
from crowd_models.kinds.classes.calibration.calibrated import ROUGH, predictor_of
from crowd_models.kinds.classes.calibration.gold import gold_sample
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.posterior import ClassFit
from crowd_models.kinds.classes.results.groups import class_position
from crowd_models.kinds.classes.results.labels import label_probabilities
from crowd_models.kinds.classes.tallies import without_gold
from crowd_models.stats.gap import Opinions

_BAD_AND_GOOD = (("fail", "pass"), ("false", "true"), ("0", "1"), ("i", "c"))


def own_groups(fit: ClassFit) -> Column | None:
    known = fit.data.covariates
    return Column(known["groups"], known.group_names) if "groups" in known else None


def beliefs(fit: ClassFit) -> np.ndarray:
    return label_probabilities(fit).to_numpy()


def opinions(fit: ClassFit, groups: Column, label: Hashable) -> Opinions:
    """Of whether each item has this label."""
    data = fit.data
    k = class_position(_good_class(data.classes) if label is None else label, data.classes)
    predictor = predictor_of(fit, unsupervised=True, most_draws=ROUGH)
    probabilities = predictor.probabilities(without_gold(data))
    best = tied_for_best(probabilities)
    chance = probabilities[:, k]

    def random_among(items: np.ndarray) -> np.ndarray:
        return gold_sample(probabilities[items], data.select(items=items)).random

    return Opinions(
        verdict=np.where(data.codes.sizes > 0, best[:, k] / best.sum(axis=1), np.nan),
        expected=chance,
        variance=chance * (1 - chance),
        known=np.where(data.is_gold, data.codes.gold == k, np.nan),
        random_among=random_among,
        bias=CONSTANTS.system_bias,
        surprise=1,
        extent=1,
        measure=f"rate of {str(data.classes[k])!r}",
    )


def _good_class(classes: pd.Index) -> Hashable:
    """None unless the names leave no doubt."""
    names = dict(zip(as_text(classes).str.casefold(), classes, strict=True))
    return next((names[good] for bad, good in _BAD_AND_GOOD if {bad, good} == set(names)), None)
