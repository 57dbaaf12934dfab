"""How much each comparison counts: less if it echoes others, or came after its worker got worse."""

from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import expit

from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import TIE, Comparisons
from crowd_models.stats.drift import Declines, declines
from crowd_models.stats.twins import Twins, find_twins

_RIDGE = 1e-4  # two groupings can be the same
_LEAST_WEIGHT = 1e-3
_PRIOR_ANSWERS = 10  # with fewer, a worker's own slope would explain mere luck


class Grouping(NamedTuple):
    """By result: its group, the others there, and how closely it is tied to each of those."""

    cells: np.ndarray
    n_others: np.ndarray
    closeness: np.ndarray | float = 1.0

    @classmethod
    def of(cls, cells: np.ndarray) -> Self:
        return cls(cells, np.bincount(cells)[cells] - 1)

    def split(self, codes: np.ndarray) -> Self:
        """Each group, in parts that share a code."""
        if not codes.any():
            return self
        return self.of(pd.factorize(self.cells * (int(codes.max()) + 1) + codes)[0])


class Clusters:
    """The groups within which an item's results can share their luck.

    A comparison is two results, one for each item. They are grouped by worker (a taste, or a
    ranking), by prompt, by both (a ranking), and by both and the opponent (a rerun).
    """

    def __init__(self, data: Comparisons) -> None:
        self.item = np.append(data.left, data.right).astype(np.int64)
        self.n_results = np.maximum(np.bincount(self.item), 1)
        prompt = np.tile(data.prompt, 2)
        by_item = Grouping.of(self.item)
        by_worker = by_item.split(np.tile(data.worker, 2) + 1)
        by_prompt = by_item.split(prompt + 1)._replace(closeness=1.0 * (prompt >= 0))
        by_both = by_worker.split(prompt + 1)
        reruns = by_both.split(np.append(data.right, data.left))
        # Where rows were copied, each has as many copies however often its pair came up.
        copies = reruns._replace(closeness=1 / np.maximum(reruns.n_others, 1))
        self.groupings = groupings = [by_worker, by_prompt, by_both, reruns, copies]
        n_pairs = np.maximum(self.n_results * (self.n_results - 1), 1)
        ties = [np.bincount(self.item, each.closeness * each.n_others) for each in groupings]
        self.shares = np.array(ties) / n_pairs

        both = np.empty((len(groupings), len(groupings)))
        per_result = 1 / self.n_results[self.item]
        for (j, one), (k, other) in combinations_with_replacement(enumerate(groupings), 2):
            # Each grouping lies within all the earlier ones, except that the first two cross.
            shared = by_both if (j, k) == (0, 1) else other
            both[j, k] = both[k, j] = per_result @ (
                one.closeness * other.closeness * shared.n_others
            )
        self.overlaps = both - (self.shares * n_pairs / self.n_results) @ self.shares.T

    def weights(self, residual: np.ndarray, with_tastes: bool = True) -> np.ndarray:
        """One over Kish's design effect. That of the less compared item matters more to a gap."""
        signed = np.append(residual, -residual)
        signed /= np.sqrt(np.mean(signed**2)) or 1
        taste, *correlations = self._correlations(signed)
        by_worker, *others = self.groupings
        design_effect = np.ones(len(self.item))
        for grouping, found in zip(others, correlations, strict=True):
            design_effect += np.minimum(found * grouping.closeness, 1) * grouping.n_others
        if with_tastes and taste > 0:
            tastes = taste * self._disputes(signed, taste, design_effect)
            design_effect += np.minimum(tastes, 1)[self.item] * by_worker.n_others
        variance = 1 / self.n_results[self.item]
        return 1 / np.average(design_effect.reshape(2, -1), 0, variance.reshape(2, -1))

    def _disputes(self, signed: np.ndarray, taste: float, design_effect: np.ndarray) -> np.ndarray:
        """How many times more the workers' tastes vary on each item than on the typical one.

        This is a step of EM for tastes that follow Student's t, with a scale for each item.
        """
        cells = self.groupings[0].cells
        size = np.bincount(cells)
        item = np.bincount(cells, self.item).astype(np.int64) // size
        variance = taste + np.bincount(cells, design_effect) / size**2
        mean = np.bincount(cells, signed) / size
        share = 1 / variance / np.bincount(item, 1 / variance)[item]
        mean -= np.bincount(item, share * mean)[item]
        telling = taste / variance
        seen = np.bincount(item, telling * mean**2 / variance)
        expected = np.bincount(item, telling * (1 - share))
        return (CONSTANTS.guessed_freedom + seen) / (CONSTANTS.guessed_freedom + expected)

    def _correlations(self, signed: np.ndarray) -> np.ndarray:
        """What each grouping adds to the correlation of two results in one of its groups.

        This is Haseman and Elston's regression of the products of residuals on whether they share
        a group. Each item has its own intercept, since its score was fitted to them.
        """
        products = np.array([self._products(signed, x.cells, x.closeness) for x in self.groupings])
        excess = products - self.shares * self._products(signed, self.item)
        root = np.linalg.cholesky(self.overlaps + _RIDGE * np.eye(len(excess)))
        return nnls(root.T, np.linalg.solve(root, excess @ (1 / self.n_results)))[0]

    def _products(
        self, values: np.ndarray, cells: np.ndarray, closeness: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """By item, the sum of the products of each two values in a group."""
        others = np.bincount(cells, values)[cells] - values
        return np.bincount(self.item, closeness * values * others)


def twins_of(data: Comparisons) -> Twins:
    """A question is a pair of items on one prompt, whichever was shown first. A worker's second
    answer to it stands beside the others' second answers."""
    low, high = np.sort([data.left, data.right], axis=0)
    pair = pd.factorize(low.astype(np.int64) * len(data.items) + high)[0]
    asked = pd.factorize(pair * (len(data.prompts) + 1) + data.prompt)[0]
    own = pd.Series(asked * len(data.workers) + data.worker)
    turn = own.groupby(own, sort=False).cumcount().to_numpy()
    question = pd.factorize(asked * data.n_votes + turn)[0]
    order = np.argsort(question * len(data.workers) + data.worker)
    answer = np.where(data.left == low, data.outcome, -data.outcome)
    twins = find_twins(question[order], data.worker[order], answer[order])
    echoes = np.empty(data.n_votes)
    echoes[order] = twins.echoes
    return twins._replace(echoes=echoes)


def beyond_reliability(data: Comparisons, score: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Residuals, less what each worker's following the scores more or less steeply explains."""
    lead = np.tanh((score[data.left] - score[data.right]) / 2)
    squares = np.bincount(data.worker, lead**2) + _PRIOR_ANSWERS * np.mean(lead**2) + _RIDGE
    return residual - lead * (np.bincount(data.worker, lead * residual) / squares)[data.worker]


def who_got_worse(data: Comparisons, score: np.ndarray) -> Declines:
    """An answer's quality is the chance that a reliable worker would have made the same choice."""
    quality = expit(data.outcome * (score[data.left] - score[data.right]))
    quality[data.outcome == TIE] = np.nan
    return declines(data.worker, data.periods, quality, len(data.workers))


def late_weights(data: Comparisons, score: np.ndarray) -> np.ndarray:
    """A late answer's information goes with the square of what is left of its lead over a coin."""
    found = who_got_worse(data, score)
    kept = (found.after - 1 / 2) / np.maximum(found.before - 1 / 2, _LEAST_WEIGHT)
    weight = np.maximum(kept.clip(0, 1) ** 2, _LEAST_WEIGHT)
    return np.where(found.is_late(data.worker, data.periods), weight[data.worker], 1)
