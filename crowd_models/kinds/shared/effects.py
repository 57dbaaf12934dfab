"""Pooled effects: the prior of every model here, stated once for PyMC and for the fast fit.

effect[j] ~ Normal(mean, spread)
mean      ~ Normal(centre, doubt)
spread    ~ LogNormal(log typical, SPREAD_DOUBT)
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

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


type Effects = Mapping[str, Effect]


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
        spread = pm.LogNormal(f"{name}_spread", np.log(effect.typical), SPREAD_DOUBT)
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
