"""Pooled effects: the prior of every model here, stated once for PyMC and for the fast fit.

effect[j] ~ Normal(mean, spread)
mean      ~ Normal(centre, doubt)
spread    ~ LogNormal(log typical, spread_doubt)
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError
from crowd_models.data.answers import Answers

if TYPE_CHECKING:
    import pymc as pm

SPREAD_DOUBT = 0.6


type Values = dict[str, Any]
"""Arrays or tensors, by name."""


class Effect(NamedTuple):
    """A number for each worker, item or tag. With no ``doubt``, only their differences count.

    Effects are pooled along the first of ``dims``.
    """

    dims: tuple[str, ...]
    typical: float
    centre: float = 0.0
    doubt: float = 0.0
    spread_doubt: float = SPREAD_DOUBT


type Effects = Mapping[str, Effect]
type Draw[D] = Callable[[Values, D, np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""From a model's variables: new answers by the same workers, and the items' truth."""


def typical_crowd(effects: Effects, sizes: Mapping[str, int], rng: np.random.Generator) -> Values:
    """A draw of the effects, with their means and spreads at the middle of their priors."""
    values: Values = {}
    for name, effect in effects.items():
        shape = [sizes[dim] for dim in effect.dims]
        values[name] = rng.normal(effect.centre, effect.typical, shape)
        values[f"{name}_mean"] = np.full(shape[1:], effect.centre)
        values[f"{name}_spread"] = effect.typical
    return values


def add_effects(effects: Effects, information: Mapping[str, np.ndarray]) -> Values:
    """Put the effects in the PyMC model in context.

    NUTS needs an effect centred where the data pin it down, and non-centred where they do not.
    Busy workers and passing ones share a crowd, so each is centred in part (Papaspiliopoulos,
    Roberts and Sköld 2007), by a rough figure for its Fisher ``information``. That changes the
    sampler's coordinates, and not the posterior.
    """
    import pymc as pm  # slow, and `aggregate` uses this file without it

    values: Values = {}
    for name, effect in effects.items():
        ratio = information[name] * effect.typical**2
        centring, label, dims = ratio / (1 + ratio), f"vote_{name}_centring", effect.dims
        spread = pm.LogNormal(f"{name}_spread", np.log(effect.typical), effect.spread_doubt)
        if effect.doubt:
            centring = pm.Data(label, centring, dims=dims)
            mean = pm.Normal(f"{name}_mean", effect.centre, effect.doubt, dims=dims[1:])
            raw = pm.Normal(f"{name}_raw", centring * mean, spread**centring, dims=dims)
        elif len(ratio) > 1:  # only their differences count, and a free mean would mix slowly
            centring, mean = pm.Data(label, np.median(centring)), 0
            raw = pm.ZeroSumNormal(f"{name}_raw", spread**centring, dims=dims)
        else:
            mean, raw = 0, np.zeros(1)
        values[name] = mean + spread ** (1 - centring) * (raw - centring * mean)
        values[f"{name}_mean"], values[f"{name}_spread"] = mean, spread
    return values


@dataclass(frozen=True)
class PooledModel[D: Answers]:
    """A model that is made of pooled effects. From this come its `pm.Model`, its fast fit and its
    simulation."""

    name: str
    factory: Callable[..., pm.Model]
    dims: Mapping[str, tuple[str, ...]]
    """The variables that users see, and that the results read."""
    effects: Callable[[D], Effects]
    """The priors, given the data."""
    variables: Callable[[Values, D, ModuleType], Values]
    """From the effects. The module is `numpy` or `pytensor.tensor`."""
    draw: Draw[D]
    own_sizes: Callable[[D], dict[str, int]] = lambda data: {}
    """The lengths of any dimensions that the data lack."""

    def sizes(self, data: D) -> dict[str, int]:
        return {dim: len(ids) for dim, ids in data.ids().items()} | self.own_sizes(data)


def of_type[D: Answers](
    data_type: type[D], data: Answers | TableLike, from_long: Callable[[TableLike], D]
) -> D:
    """What a factory is given: its own data type, or a table with one row per answer."""
    if isinstance(data, data_type):
        return data
    if isinstance(data, Answers):
        raise InputError(
            f"This model is for {data_type.kind}, and these are {type(data).__name__}. Make "
            f'them with {data_type.__name__}.from_long, or read(answers="{data_type.kind}").'
        )
    return from_long(data)


def logit(p: Any, xp: ModuleType) -> Any:
    return xp.log(p) - xp.log1p(-p)


def probability(log_odds: Any, xp: ModuleType) -> Any:
    """Never quite 0 or 1, so that its log-odds can be had back."""
    return 1 / (1 + xp.exp(-xp.clip(log_odds, -30, 30)))
