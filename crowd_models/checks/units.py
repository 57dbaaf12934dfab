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
    """One entry per answer, as positions.

    A worker has one say on a unit. Their repeated answers share it, as if one were drawn at random.
    """

    unit: np.ndarray
    worker: np.ndarray
    value: np.ndarray
    say: np.ndarray
    """The same number for all of a worker's answers on a unit."""
    workers: pd.Index
    values: pd.Index
    level: str = "nominal"
    noun: str = "item"
    tags: pd.Index | None = None
    """If given, unit u asks whether an item has tag ``u % len(tags)``."""

    def weights(self) -> np.ndarray:
        return 1 / np.bincount(self.say)[self.say]

    def shared(self) -> np.ndarray:
        """The units with two or more workers."""
        return np.flatnonzero(np.bincount(self.unit, self.weights()).round() > 1)

    def counts(self) -> csr_array:
        """Those units by values."""
        shape = self.unit.max(initial=0) + 1, len(self.values)
        return csr_array((self.weights(), (self.unit, self.value)), shape)[self.shared()]

    def repeats(self) -> tuple[csr_array, csr_array]:
        """The says that are split among answers: shared units by says, and says by values."""
        weights = self.weights()
        split = np.flatnonzero(weights < 1)
        says, say = np.unique(self.say[split], return_inverse=True)
        n_units = self.unit.max(initial=0) + 1
        of_unit = csr_array((weights[split], (self.unit[split], say)), (n_units, len(says)))
        shares = csr_array(
            (weights[split], (say, self.value[split])), (len(says), len(self.values))
        )
        return of_unit[self.shared()], shares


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
    return Units(item, worker, label, _says(item, worker), data.workers, data.classes)


@units_of.register
def _(data: Ratings) -> Units:
    value, values = pd.factorize(data.value, sort=True)
    level = "ordinal" if len(values) <= _MOST_STEPS else "interval"
    names = pd.Index(values, name="rating")
    say = _says(data.item, data.worker)
    return Units(data.item, data.worker, value, say, data.workers, names, level)


@units_of.register
def _(data: Tags) -> Units:
    n_tags = len(data.tags)

    def by_tag(numbers: np.ndarray) -> np.ndarray:
        return (numbers[:, None].astype(np.int64) * n_tags + np.arange(n_tags)).ravel()

    return Units(
        unit=by_tag(data.item),
        worker=np.repeat(data.worker, n_tags),
        value=data.ticks.ravel().astype(np.int32),
        say=by_tag(_says(data.item, data.worker)),
        workers=data.workers,
        values=pd.Index([0, 1]),
        noun="question",
        tags=data.tags,
    )


@units_of.register
def _(data: Comparisons) -> Units:
    """A pair's first item is a matter of chance, so that luck gives neither side more wins."""
    place = np.random.default_rng(0).permutation(len(data.items))
    left, right = place[data.left], place[data.right]
    pair = pd.factorize(np.minimum(left, right) * len(place) + np.maximum(left, right))[0]
    is_flipped = np.random.default_rng(0).random(pair.max() + 1)[pair] < 0.5
    value = 1 - np.where((left < right) != is_flipped, data.outcome, -data.outcome)
    say = pd.factorize(pair * len(data.workers) + data.worker)[0]
    names = pd.Index(["one item", "tie", "the other item"], name="winner")
    return Units(pair, data.worker, value, say, data.workers, names, noun="pair")


def _says(item: np.ndarray, worker: np.ndarray) -> np.ndarray:
    """`Units.say`, for answers that are sorted by item and worker."""
    is_first = (np.diff(item, prepend=-1) != 0) | (np.diff(worker, prepend=-1) != 0)
    return is_first.cumsum() - 1
