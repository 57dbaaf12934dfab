"""Votes drawn from a model, with the truth behind them."""

import inspect
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from crowd_models._util.arguments import integer, numbers
from crowd_models._util.errors import InputError
from crowd_models._util.types import Seed
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.models import model_named
from crowd_models.models.class_prior import Shares, read_class_prior


class Simulation(NamedTuple):
    """The votes, each item's true class, and the values of the model's variables."""

    data: Annotations
    truth: pd.Series
    parameters: dict[str, np.ndarray]


def simulate(
    model_name: str,
    *,
    n_items: int = 200,
    n_workers: int = 10,
    n_classes: int = 2,
    votes_per_item: int | None = None,
    prevalence: Shares = "uniform",
    random_seed: Seed = None,
    **given: Any,
) -> Simulation:
    """Draw workers from a model's prior, then the items' classes, then the votes.

    Parameters
    ----------
    model_name
        The name of a built-in model, such as "honest_worker".
    n_items, n_workers, n_classes
        The sizes of the study. Ids and classes are numbered from 0.
    votes_per_item
        Each item goes to this many different workers, picked at random; by default to all.
    prevalence
        The class shares: "uniform", a sequence, or a mapping from class to share.
    random_seed
        An integer or a NumPy generator.
    **given
        Arguments of the model's factory, such as ``capacity_prior=(8, 2)``, or fixed values for its
        variables, such as ``capacity=[0.9, 0.6, 0.6]``.

    Returns
    -------
    Simulation
        A named tuple of ``data``, the `Annotations`; ``truth``, a Series of classes by item; and
        ``parameters``, the values of the model's variables.

    Examples
    --------
    >>> study = cm.simulate("honest_worker", n_workers=3, capacity=[0.9, 0.6, 0.6], random_seed=0)
    >>> study.data
    Annotations: 600 votes on 200 items by 3 workers; 2 classes (0, 1)
    """
    factory, rng = model_named(model_name).factory, np.random.default_rng(random_seed)
    design = _design(rng, n_items, n_workers, n_classes, votes_per_item)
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
    return Simulation(data, pd.Series(truth, data.items, name="truth"), parameters)


def _design(
    rng: np.random.Generator, n_items: int, n_workers: int, n_classes: int, per_item: int | None
) -> Annotations:
    """Who votes on what, with every label 0 for now."""
    sizes = integer("n_items", n_items, 1), integer("n_workers", n_workers, 1)
    ids = [pd.Index(np.arange(size)) for size in (*sizes, integer("n_classes", n_classes, 2))]
    per_item = n_workers if per_item is None else integer("votes_per_item", per_item, 1)
    if per_item > n_workers:
        raise InputError(f"votes_per_item is {per_item}, but there are only {n_workers} workers.")
    # Floyd's sampling without replacement, for all items at once.
    workers = np.empty((n_items, per_item), np.int32)
    for slot, last in enumerate(range(n_workers - per_item, n_workers)):
        pick = rng.integers(last + 1, size=n_items)
        workers[:, slot] = np.where((workers[:, :slot] == pick[:, None]).any(axis=1), last, pick)
    workers.sort(axis=1)
    offsets = np.arange(n_items + 1) * per_item
    codes = Codes(offsets, workers.ravel(), np.zeros(workers.size, np.int32), np.full(n_items, -1))
    return Annotations(ids[0], ids[1], ids[2], codes)


def _fixed(model: pm.Model, name: str, value: Any, names: list[str]) -> np.ndarray:
    if name not in names:
        raise InputError(f"{name} is no argument of this model, nor one of {', '.join(names)}.")
    shape = tuple(len(model.coords[dim]) for dim in model.named_vars_to_dims.get(name, ()))
    array = numbers(name, value)
    if array.shape != shape[len(shape) - array.ndim :]:
        raise InputError(f"{name} has shape {array.shape}, but needs shape {shape}.")
    return np.full(shape, array)
