"""Answers of any kind as a reliability study sees them: units, and each worker's value for them."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array

from crowd_models.data.annotations import Annotations
from crowd_models.data.comparisons import Comparisons
from crowd_models.data.kind import CLASSES, kind_of
from crowd_models.data.ratings import Ratings
from crowd_models.data.tags import Tags
from crowd_models.fit.fit import as_fit

_MOST_STEPS = 11


class Units(NamedTuple):
    """One entry per worker and unit, as positions."""

    unit: np.ndarray
    worker: np.ndarray
    value: np.ndarray
    workers: pd.Index
    values: pd.Index
    level: str = "nominal"
    noun: str = "item"
    tags: pd.Index | None = None
    """If given, unit u asks whether an item has tag ``u % len(tags)``."""

    def shared(self) -> np.ndarray:
        """The units with two or more workers."""
        return np.flatnonzero(np.bincount(self.unit) > 1)

    def counts(self) -> csr_array:
        """Those units by values."""
        shape = self.unit.max(initial=0) + 1, len(self.values)
        return csr_array((np.ones(len(self.unit)), (self.unit, self.value)), shape)[self.shared()]


@singledispatch
def units_of(data: Any) -> Units:
    return units_of(Annotations.from_long(data))


@units_of.register
def _(data: xr.DataTree) -> Units:
    return units_of(
        kind_of(data).read_fit(data).data if kind_of(data) != CLASSES else as_fit(data).data
    )


@units_of.register
def _(data: Annotations) -> Units:
    item, (_, worker, label, _) = data.codes.item, data.codes
    first = _firsts(item, worker)
    return Units(item[first], worker[first], label[first], data.workers, data.classes)


@units_of.register
def _(data: Ratings) -> Units:
    first, (value, values) = _firsts(data.item, data.worker), pd.factorize(data.value, sort=True)
    level = "ordinal" if len(values) <= _MOST_STEPS else "interval"
    names = pd.Index(values, name="rating")
    return Units(data.item[first], data.worker[first], value[first], data.workers, names, level)


@units_of.register
def _(data: Tags) -> Units:
    first, n_tags = _firsts(data.item, data.worker), len(data.tags)
    unit = (data.item[first, None].astype(np.int64) * n_tags + np.arange(n_tags)).ravel()
    worker, value = (
        np.repeat(data.worker[first], n_tags),
        data.ticks[first].ravel().astype(np.int32),
    )
    return Units(
        unit, worker, value, data.workers, pd.Index([0, 1]), noun="question", tags=data.tags
    )


@units_of.register
def _(data: Comparisons) -> Units:
    """A pair's first item is a matter of chance, so that luck gives neither side more wins."""
    place = np.random.default_rng(0).permutation(len(data.items))
    left, right = place[data.left], place[data.right]
    pair = pd.factorize(np.minimum(left, right) * len(place) + np.maximum(left, right))[0]
    is_flipped = np.random.default_rng(0).random(pair.max() + 1)[pair] < 0.5
    value = 1 - np.where((left < right) != is_flipped, data.outcome, -data.outcome)
    first = ~pd.Index(pair * len(data.workers) + data.worker).duplicated()
    names = pd.Index(["one item", "tie", "the other item"], name="winner")
    return Units(pair[first], data.worker[first], value[first], data.workers, names, noun="pair")


def _firsts(item: np.ndarray, worker: np.ndarray) -> np.ndarray:
    """Each worker's first answer on each item, among answers that are sorted by both."""
    return np.append(True, (item[1:] != item[:-1]) | (worker[1:] != worker[:-1]))[: len(item)]
