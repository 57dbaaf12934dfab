"""`simulate` for classes."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from crowd_models._util.arguments import numbers
from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations
from crowd_models.models import model_named
from crowd_models.models.class_prior import Shares, read_class_prior

DEFAULT_CLASSES = 2


def simulate(
    model_name: str,
    design: Annotations,
    rng: np.random.Generator,
    prevalence: Shares = "uniform",
    **given: Any,
) -> tuple:
    factory, n_items, n_classes = (
        model_named(model_name).factory,
        len(design.items),
        len(design.classes),
    )
    shares = read_class_prior(design, prevalence, None).shares
    truth = rng.choice(n_classes, n_items, p=shares)

    arguments = inspect.signature(factory).parameters
    settings = {name: given.pop(name) for name in list(given) if name in arguments}
    # With the truth as gold, the model draws the votes that go with it.
    all_gold = replace(design, codes=design.codes._replace(gold=truth))
    model = factory(all_gold, prevalence=shares, **settings)
    names = [variable.name for variable in model.unobserved_RVs]
    if given:
        model = pm.do(model, {name: _fixed(model, name, given[name], names) for name in given})
    variables = [model[name] for name in ["votes", *names]]
    confusion = model["votes"].owner.op.dist_params(model["votes"].owner)[1]
    matrices, labels, *values = pm.draw(
        [confusion, *variables], random_seed=rng, mode="FAST_COMPILE"
    )
    if matrices.min() < 0 or np.abs(matrices.sum(axis=-1) - 1).max() > 1e-6:
        raise InputError(f"{', '.join(given)} must give probabilities, with rows that sum to 1.")

    data = replace(design, codes=design.codes._replace(label=labels))
    parameters = dict(zip(names, values, strict=True))
    return data, pd.Series(truth, data.items, name="truth"), parameters


def _fixed(model: pm.Model, name: str, value: Any, names: list[str]) -> np.ndarray:
    if name not in names:
        raise InputError(f"{name} is no argument of this model, nor one of {', '.join(names)}.")
    shape = tuple(len(model.coords[dim]) for dim in model.named_vars_to_dims.get(name, ()))
    array = numbers(name, value)
    if array.shape != shape[len(shape) - array.ndim :]:
        raise InputError(f"{name} has shape {array.shape}, but needs shape {shape}.")
    return np.full(shape, array)
