"""Intervals, and other columns of the result tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError


def tails(ci_prob: float) -> np.ndarray:
    if not 0 < ci_prob < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, not {ci_prob!r}.")
    return np.array([(1 - ci_prob) / 2, (1 + ci_prob) / 2])


def hull(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The least interval that holds ``first``, and an interval or a point. NaN is ignored."""
    low, high = np.broadcast_to(second, first.shape)
    return np.array([np.fmin(first[0], low), np.fmax(first[1], high)])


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
