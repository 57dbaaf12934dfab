"""The table of `workers`, from counts of each one's errors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc, betaincinv

from crowd_models.reporting.tables import Habits
from crowd_models.stats.intervals import flagged, tails

_JEFFREYS = 0.5
_SMOOTHING = 10
_BY_LUCK = 0.005
_LEAST_EXCESS = 0.1


class Habit(NamedTuple):
    """A kind of error. The arrays are by worker."""

    errors: np.ndarray
    chances: np.ndarray
    flag: str
    reason: str
    """A template, with the row's columns for its fields."""

    def interval(self, ci_prob: float) -> np.ndarray:
        right = self.chances - self.errors
        return betaincinv(self.errors + _JEFFREYS, right + _JEFFREYS, tails(ci_prob)[:, None])

    def stands_out(self) -> np.ndarray:
        """Whether each worker's rate is surely far above that of a typical one."""
        overall = self.errors.sum() / max(self.chances.sum(), 1)
        typical = np.median((self.errors + _SMOOTHING * overall) / (self.chances + _SMOOTHING))
        bar = min(max(2 * typical, typical + _LEAST_EXCESS), (1 + typical) / 2)
        # The binomial's upper tail, in a form that takes fractions of errors too.
        by_luck = betainc(self.errors, self.chances - self.errors + 1, bar)
        return (self.errors > 0) & (by_luck < _BY_LUCK)


def habit_table(counts: pd.DataFrame, habits: Mapping[str, Habit], ci_prob: float) -> pd.DataFrame:
    """``counts`` is by worker, with ``votes``. A rate is NaN for a worker who was never checked."""
    table = counts.copy()
    rules = {}
    for name, habit in habits.items():
        rate = pd.Series(habit.errors / np.where(habit.chances, habit.chances, np.nan), table.index)
        low, high = habit.interval(ci_prob)
        table[name] = rate
        table[f"{name}_low"] = np.minimum(low, rate)
        table[f"{name}_high"] = np.maximum(high, rate)
        rules[habit.flag] = pd.Series(habit.stands_out(), table.index), habit.reason
    return flagged(table, rules)


def as_percents(titles: Mapping[str, str]) -> Habits:
    """How the report shows these rates."""
    return {name: (title, _percent) for name, title in titles.items()}


def _percent(share: float) -> str:
    return "–" if np.isnan(share) else f"{share:.0%}"
