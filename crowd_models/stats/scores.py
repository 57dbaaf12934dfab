"""How well a result matches the truth."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, counted, listed
from crowd_models.data.ids import match

_LEAST_CHANCE = 1e-6
_TITLES = {"brier": "Brier score", "ece": "calibration error"}


def positions_in(ids: pd.Index, items: pd.Index) -> np.ndarray:
    """Where the truth's items are in the fit, or -1."""
    at = match(ids, items)
    if not (at >= 0).any():
        raise InputError(
            f"No item of the truth ({listed(ids, 3)}) is among those of the result "
            f"({listed(items, 3)})."
        )
    return at


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's; NaN if either does not vary."""
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else np.nan


def log_loss(chance_of_truth: np.ndarray) -> float:
    return float(np.log(1 / np.maximum(chance_of_truth, _LEAST_CHANCE)).mean())


class Scores(Mapping[str, Any]):
    """What `evaluate` found. Read a score as an attribute, or by name as in a mapping.

    ``n_items`` items were scored, and the fit had ``n_gold`` of them as gold. ``n_unmatched`` items
    were in the truth but not in the result.
    """

    def __init__(
        self, noun: str, n: int, n_unmatched: int, n_gold: int, **figures: float | pd.Series
    ) -> None:
        self._noun = noun
        self._figures = {
            name: value if isinstance(value, pd.Series) else float(value)
            for name, value in figures.items()
        }
        self._counts = {
            f"n_{noun}s": int(n),
            "n_unmatched": int(n_unmatched),
            "n_gold": int(n_gold),
        }

    def __getitem__(self, name: str) -> Any:
        return (self._figures | self._counts)[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(name)
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures | self._counts)

    def __len__(self) -> int:
        return len(self._figures) + len(self._counts)

    def __repr__(self) -> str:
        n, n_unmatched, n_gold = self._counts.values()
        lacking = f"; the result lacks {counted(n_unmatched, self._noun)} of the truth"
        lines = [f"Scored {counted(n, self._noun)}{lacking if n_unmatched else ''}."]
        if n_gold:
            lines.append(f"The fit had {n_gold:,} of them as gold, which flatters these scores.")
        for name, value in self._figures.items():
            if isinstance(value, pd.Series):
                lines.append(f"{name} by class")
                lines += [f"  {label}: {each:.4f}" for label, each in value.dropna().items()]
            else:
                lines.append(f"{_TITLES.get(name, name.replace('_', ' ')):<19}{value:.4f}")
        return "\n".join(lines)
