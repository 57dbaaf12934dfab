"""`simulate` for ratings, comparisons and tags."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.arguments import numbers
from crowd_models._util.errors import InputError
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations
from crowd_models.data.answers import Answers
from crowd_models.kinds.shared.arrays import sizes_of
from crowd_models.kinds.shared.effects import Values, typical_crowd
from crowd_models.kinds.shared.model import AnswerModel


def shared_fields(design: Annotations) -> dict[str, Any]:
    """The fields of `Answers`, from who is to vote on what."""
    return {
        "items": design.items,
        "workers": design.workers,
        "worker": design.codes.worker,
        "account": Account(design.n_votes, design.n_votes),
    }


def answered[Data: Answers](
    model: AnswerModel,
    blank: Data,
    given: Mapping[str, Any],
    bounds: Mapping[str, tuple[float, float]],
    rng: np.random.Generator,
) -> tuple[Data, np.ndarray, Values]:
    """Answers from a typical crowd, the truth, and the variables, of which some are ``given``."""
    sizes = sizes_of(blank) | model.sizes(blank)
    variables = model.variables(typical_crowd(model.effects(blank), sizes, rng), blank, np)
    for name, value in given.items():
        if name not in variables:
            raise InputError(f"{name} is not a variable of this model: {', '.join(variables)}.")
        array, shape = numbers(name, value), np.shape(variables[name])
        if array.shape != shape[len(shape) - array.ndim :]:
            raise InputError(f"{name} has shape {array.shape}, but needs shape {shape}.")
        low, high = bounds.get(name, (-np.inf, np.inf))
        if array.min() < low or array.max() > high:
            raise InputError(f"{name} must lie between {low:g} and {high:g}.")
        variables[name] = np.full(shape, array)
    with np.errstate(divide="ignore"):  # a given rate can be 0 or 1
        labels, truth = model.draw(variables, blank, rng)
    said: dict[str, Any] = {blank.per_answer[-1]: labels}
    return replace(blank, **said), truth, variables


def by_item(truth: np.ndarray, data: Answers) -> pd.Series:
    return pd.Series(truth, data.items, name="truth")
