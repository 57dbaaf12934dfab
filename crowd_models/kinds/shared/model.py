"""What a model of ratings, comparisons or tags tells the code that they share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations
from crowd_models.data.answers import Answers
from crowd_models.kinds.shared.effects import Effects, Values


class AnswerModel(NamedTuple):
    name: str
    factory: Callable[..., Any]
    dims: Mapping[str, tuple[str, ...]]
    """The variables that users see, and that the summaries read."""
    effects: Callable[[Any], Effects]
    """The priors, given the data."""
    variables: Callable[[Values, Any, Any], Values]
    """``(effects, data, xp)``: the variables, where ``xp`` is `numpy` or `pytensor.tensor`."""
    draw: Callable[..., tuple[np.ndarray, np.ndarray]]
    """``(variables, data, rng)``: new answers from the same workers, and the items' truth."""
    sizes: Callable[[Any], dict[str, int]] = lambda data: {}
    """The lengths of any dimensions of its own."""


def of_type[Data: Answers](wanted: type[Data], data: Any) -> Data:
    """What a factory is given: its own data type, or a table with one row per answer."""
    if isinstance(data, wanted):
        return data
    if isinstance(data, Answers | Annotations):
        raise InputError(
            f"This model is for {wanted.kind.name}, and these are {type(data).__name__}. Make "
            f'them with {wanted.__name__}.from_long, or read(answers="{wanted.kind.name}").'
        )
    return wanted.from_long(data)  # type: ignore[attr-defined]


def logit(p: Any, xp: Any) -> Any:
    return xp.log(p) - xp.log1p(-p)


def probability(log_odds: Any, xp: Any) -> Any:
    """Never quite 0 or 1, so that its log-odds can be had back."""
    return 1 / (1 + xp.exp(-xp.clip(log_odds, -30, 30)))
