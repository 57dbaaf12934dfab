"""How to split a budget between more votes and an expert, for any kind of answer.

A kind simulates how sure its labels would get, vote by vote. A policy buys votes for an item until
it is sure enough, or until it has had some number, and then sends the least sure items to an
expert. Two policies can be mixed, each on a share of the items, so the best plans lie on the upper
hull of the policies' costs and gains.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from crowd_models._util.arrays import evenly_spaced
from crowd_models.stats.intervals import hull, tails

MOST_EXTRA_VOTES = 8
"""That a plan buys for one item."""
_CAPS = (1, 2, 4, MOST_EXTRA_VOTES)
_LEVELS = 25  # of how sure is sure enough, and of the expert's share
_WORTH_WITHOUT_GOLD = 20  # guessed: random gold items that would show the accuracy as closely
_SIMULATED = 4000
_FEWEST_SIMULATED = 200
_MOST_CELLS = 200_000


class Prospects(NamedTuple):
    sure: np.ndarray
    """For a simulated item in each row, its label's probability after 0, 1, 2 and more votes."""
    n_random: int
    """The gold items that were drawn at random."""


def to_simulate(is_gold: np.ndarray, n_options: int) -> np.ndarray:
    """The positions of some items without gold, repeated if they are few."""
    n = min(_SIMULATED, max(_MOST_CELLS // n_options, _FEWEST_SIMULATED))
    items = np.flatnonzero(~is_gold)
    items = items[evenly_spaced(n, len(items))]
    return np.tile(items, n // max(len(items), 1))


class Plans:
    """The best plans at these prices. What has no price cannot be bought."""

    def __init__(
        self,
        verdicts: pd.DataFrame,
        prospects: Prospects,
        vote_cost: float | None,
        expert_cost: float | None,
    ) -> None:
        self.n_items = len(verdicts)
        self.n_open = int((~verdicts["is_gold"]).sum())
        self.now = float(verdicts["probability"].mean())
        self.worth = _WORTH_WITHOUT_GOLD + prospects.n_random
        self.prices = np.array([vote_cost or 0, expert_cost or 0], float)
        policies = _policies(prospects.sure, vote_cost is not None, expert_cost is not None)
        costs = policies[:, :2] @ self.prices
        best = _upper_hull(costs, policies[:, 2])
        self.cost = self.n_open * costs[best]
        self.amounts = self.n_open * policies[best, :2]
        self.accuracy = self.now + (1 - self.now) * policies[best, 2]

    def for_budget(self, budget: float, ci_prob: float) -> pd.DataFrame:
        budget = min(budget, self.cost[-1])
        votes, experts = np.floor(self._amounts(budget) + 1e-6)
        if votes:  # the change from a whole number of reviews
            votes = (budget - experts * self.prices[1] + 1e-9) // self.prices[0]
        return self._row(votes, experts, ci_prob)

    def for_target(self, target: float, ci_prob: float) -> pd.DataFrame:
        budget = np.interp(target, self.accuracy, self.cost)
        votes, experts = np.ceil(self._amounts(budget) - 1e-6)
        return self._row(votes, experts, ci_prob)

    def _amounts(self, budget: float) -> np.ndarray:
        return np.array([np.interp(budget, self.cost, each) for each in self.amounts.T])

    def _row(self, votes: float, experts: float, ci_prob: float) -> pd.DataFrame:
        cost = self.prices @ [votes, experts]
        accuracy = np.interp(cost, self.cost, self.accuracy)
        # Only the labels that no expert has seen can be wrong.
        unseen = max(self.n_open - experts, 1)
        error = np.minimum((1 - accuracy) * self.n_items / unseen, 1)
        n = 1 / (1 / unseen + 1 / self.worth)
        errors = hull(betaincinv(n * error + 0.5, n * (1 - error) + 0.5, tails(ci_prob)), error)
        high, low = 1 - errors * (self.n_open - experts) / self.n_items
        bought = {"votes": int(votes), "experts": int(experts), "cost": cost, "now": self.now}
        return pd.DataFrame([bought | {"accuracy": accuracy, "low": low, "high": high}])


def _policies(sure: np.ndarray, has_votes: bool, has_expert: bool) -> np.ndarray:
    """Rows of the votes and the reviews per item, and the share of the mistakes that they mend."""
    if not np.any(sure < 1):
        return np.zeros((1, 3))
    levels = np.quantile(sure, np.linspace(0, 1, _LEVELS))
    n_reviewed = np.append(0, np.geomspace(1, len(sure), 2 * _LEVELS * has_expert)).astype(int)
    mistakes = np.sort(1 - sure[:, 0]).cumsum()[-1]  # added up as they are below
    rows = []
    for cap, level in [(0, 0), *((cap, x) for cap in _CAPS for x in levels if has_votes)]:
        stops = sure[:, : cap + 1] >= level
        stops[:, -1] = True
        bought = stops.argmax(axis=1)
        errors = np.sort(1 - sure[np.arange(len(sure)), bought])
        left = np.append(0, errors.cumsum())[len(sure) - n_reviewed]
        mended = 1 - left / mistakes
        rows.append(np.broadcast_arrays(bought.mean(), n_reviewed / len(sure), mended))
    return np.hstack(rows).T


def _upper_hull(cost: np.ndarray, gain: np.ndarray) -> list[int]:
    """The positions of its corners, from the cheapest to the one that gains most."""
    corners = [int(cost.argmin())]
    while (better := np.flatnonzero((gain > gain[corners[-1]]) & (cost > cost[corners[-1]]))).size:
        slopes = (gain[better] - gain[corners[-1]]) / (cost[better] - cost[corners[-1]])
        corners.append(int(better[slopes.argmax()]))
    return corners
