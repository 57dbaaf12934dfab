"""Numbers as people write them, the scale that they are on, and known scores."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed, option
from crowd_models.data.frames import as_truth
from crowd_models.data.ids import as_text, factorize, match


def as_numbers(values: pd.Index) -> np.ndarray:
    """Floats, with NaN for whatever is not a number."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(float, copy=True)
    text = as_text(values).str.strip().str.replace("−", "-")
    return np.array(pd.to_numeric(text, errors="coerce"), float)


@dataclass(frozen=True, eq=False)
class Scale:
    """Two ends, between which any number is allowed; or all the steps, which may have words."""

    steps: np.ndarray
    words: pd.Index | None = None

    @classmethod
    def of(cls, declared: Iterable[Hashable]) -> "Scale":
        entries = [] if isinstance(declared, str) or not np.iterable(declared) else list(declared)
        column = factorize(entries)
        if len(entries) >= 2 and len(column.values) == len(entries):
            names = column.values[column.codes]
            steps = as_numbers(names)
            if np.isnan(steps).any():
                return cls(np.arange(1.0, len(names) + 1), names)
            if np.isfinite(steps).all() and (np.diff(steps) > 0).all():
                return cls(steps)
        raise InputError(
            f"{option('scale')} must be the two ends, such as (1, 5), or every rating once, from "
            f"low to high; not {declared!r:.80}."
        )

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.steps[0]), float(self.steps[-1])

    def spans(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers >= self.steps[0]) & (numbers <= self.steps[-1])

    def allows(self, numbers: np.ndarray) -> np.ndarray:
        if len(self.steps) == 2:
            return self.spans(numbers)
        return np.isin(numbers.round(9), self.steps.round(9))

    def __str__(self) -> str:
        if self.words is not None:
            return f"which is {listed(self.words, 12)}"
        if len(self.steps) == 2:
            return "which runs from {:g} to {:g}".format(*self.ends)
        return "which is " + ", ".join(f"{step:g}" for step in self.steps[:12])


def true_numbers(truth: Any, what: str, scale: Scale | None = None) -> pd.Series:
    """Scores by item, from anything that `as_truth` takes. ``what`` names them in messages."""
    truth = truth.dropna() if isinstance(truth, pd.Series) else as_truth(truth)
    truth = truth[truth != ""]
    column = factorize(truth)
    numbers = as_numbers(column.values)
    if scale and scale.words is not None:
        step = match(column.values, scale.words)
        numbers = np.where(step >= 0, step + 1.0, numbers)
    numbers = numbers[column.codes]
    if (bad := ~np.isfinite(numbers)).any():
        fault = "not a number"
    elif scale and (bad := ~scale.spans(numbers)).any():
        fault = f"off the scale, {scale}"
    else:
        return pd.Series(numbers, truth.index)
    raise InputError(
        f"{what} is {fault}: {listed(truth[bad].unique())} for items {listed(truth.index[bad])}."
    )


def known_numbers(sources: list[Any], items: pd.Index, scale: Scale | None = None) -> np.ndarray:
    """Each item's gold score, or NaN."""
    known = np.full(len(items), np.nan)
    for source in sources:
        truth = true_numbers(source, "Gold", scale)
        item, value = match(truth.index, items), truth.to_numpy()
        if (item < 0).any():
            unknown = truth.index[item < 0].unique()
            raise InputError(f"Gold is given for items that the answers lack: {listed(unknown)}.")
        known[item] = np.where(np.isnan(known[item]), value, known[item])
        if len(twice := np.unique(item[known[item] != value])):
            raise InputError(f"Some items have more than one gold score: {listed(items[twice])}.")
    return known
