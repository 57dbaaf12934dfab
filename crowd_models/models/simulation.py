"""Votes drawn from a model, with the truth behind them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arguments import integer
from crowd_models._util.errors import InputError
from crowd_models._util.types import Seed
from crowd_models.data.annotations import Annotations, Codes
from crowd_models.data.kind import kind_with_model
from crowd_models.models.class_prior import Shares


class Simulation(NamedTuple):
    """The votes, each item's true class, and the values of the model's variables."""

    data: Any
    truth: pd.Series | pd.DataFrame
    parameters: dict[str, np.ndarray]


def simulate(
    model_name: str,
    *,
    n_items: int = 200,
    n_workers: int = 10,
    n_classes: int | None = None,
    votes_per_item: int | None = None,
    prevalence: Shares | None = None,
    random_seed: Seed = None,
    **given: Any,
) -> Simulation:
    """Draw workers from a model's prior, then the items' classes, then the votes.

    For ratings, comparisons and tags, the workers come from a crowd at the middle of its priors.

    Parameters
    ----------
    model_name
        The name of a built-in model, such as "honest_worker".
    n_items, n_workers, n_classes
        The sizes of the study. Ids and classes are numbered from 0. There are 2 classes by default.
        ``n_classes`` is also the steps of a scale, which count from 1, or the tags: 5 by default.
    votes_per_item
        Each item goes to this many different workers, picked at random; by default to all. In a
        comparison it is on the left, and an item picked at random is on the right.
    prevalence
        The class shares: "uniform", the default; a sequence; or a mapping from class to share. Or
        each tag's share.
    random_seed
        An integer or a NumPy generator.
    **given
        Arguments of the model's factory, such as ``capacity_prior=(8, 2)``, or fixed values for its
        variables, such as ``capacity=[0.9, 0.6, 0.6]``.

    Returns
    -------
    Simulation
        A named tuple of ``data``, such as `Annotations`; ``truth``, a Series of classes or scores
        by item, or a table of items by tags; and ``parameters``, the values of the model's
        variables.

    Examples
    --------
    >>> study = cm.simulate("honest_worker", n_workers=3, capacity=[0.9, 0.6, 0.6], random_seed=0)
    >>> study.data
    Annotations: 600 votes on 200 items by 3 workers; 2 classes (0, 1)
    """
    kind, rng = kind_with_model(model_name), np.random.default_rng(random_seed)
    n_classes = kind.does("DEFAULT_CLASSES") if n_classes is None else n_classes
    design = _design(rng, n_items, n_workers, n_classes, votes_per_item)
    given |= {} if prevalence is None else {"prevalence": prevalence}
    return Simulation(*kind.simulate(model_name, design, rng, **given))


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
