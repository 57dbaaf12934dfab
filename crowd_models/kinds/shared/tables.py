"""What the result tables of ratings, comparisons and tags share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted, listed
from crowd_models.data.ids import match
from crowd_models.summaries.intervals import tails


def interval(draws: np.ndarray, ci_prob: float) -> np.ndarray:
    """Equal-tailed. Weibull's quantiles keep their coverage when the draws are few."""
    return np.quantile(draws, tails(ci_prob), axis=0, method="weibull")


def with_intervals(draws: Mapping[str, np.ndarray], ci_prob: float) -> dict[str, np.ndarray]:
    """For each name, the columns ``name``, ``name_low`` and ``name_high``."""
    columns: dict[str, np.ndarray] = {}
    for name, values in draws.items():
        low, high = interval(values, ci_prob)
        columns |= {name: np.median(values, axis=0), f"{name}_low": low, f"{name}_high": high}
    return columns


def mean_by(codes: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """NaN where there is nothing to average."""
    counts = np.bincount(codes, minlength=size)
    return np.bincount(codes, values, size) / np.where(counts, counts, np.nan)


def flagged(table: pd.DataFrame, rules: Mapping[str, tuple[pd.Series, str]]) -> pd.DataFrame:
    """Add ``flag`` and ``reason``. A rule is a mask and a template; the first that holds counts."""
    flag, reason = np.full((2, len(table)), "", object)
    for code, (mask, template) in rules.items():
        at = np.flatnonzero(mask.to_numpy() & (flag == "") & (table["votes"] > 0))
        flag[at] = code
        reason[at] = [template.format(**row) for row in table.iloc[at].to_dict("records")]
    return table.assign(flag=pd.array(flag, "str"), reason=pd.array(reason, "str"))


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


class Figures(Mapping[str, Any]):
    """What `evaluate` found. Read a figure as an attribute, or by name as in a mapping."""

    def __init__(self, noun: str, n: Any, n_unmatched: Any, n_gold: Any, **figures: float) -> None:
        self._noun = noun
        self._figures = {name: float(value) for name, value in figures.items()}
        self._counts = {
            f"n_{noun}s": int(n),
            "n_unmatched": int(n_unmatched),
            "n_gold": int(n_gold),
        }
        vars(self).update(self._figures | self._counts)

    def __getitem__(self, name: str) -> Any:
        return (self._figures | self._counts)[name]

    def __iter__(self) -> Any:
        return iter(self._figures | self._counts)

    def __len__(self) -> int:
        return len(self._figures) + len(self._counts)

    def __repr__(self) -> str:
        n, n_unmatched, n_gold = self._counts.values()
        left_out = f"; the result lacks {n_unmatched:,} more of the truth" if n_unmatched else ""
        flattered = f"The fit had {n_gold:,} of them as gold, which flatters these scores."
        lines = [f"Scored {counted(n, self._noun)}{left_out}.", *([flattered] if n_gold else [])]
        figures = [f"{name.replace('_', ' '):<19}{x:.4f}" for name, x in self._figures.items()]
        return "\n".join(lines + figures)
