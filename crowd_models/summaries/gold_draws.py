"""Draws of the items' class probabilities, from the regressions of random gold by group."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from crowd_models._util.arrays import evenly_spaced, mean_shares
from crowd_models.data.ids import Column
from crowd_models.data.tallies import vote_shares
from crowd_models.fit.fit import Fit
from crowd_models.summaries.differences import unsampled
from crowd_models.summaries.gold_by_group import GoldRegression, regress_gold
from crowd_models.summaries.powered import prediction_powered, random_gold

_BLOCK = 2_000_000  # draws × items × classes
_UNSEEN_BIAS = 1.5  # in log-odds, for a group that the gold was not drawn from
_RAKED_CELLS, _RAKED_DRAWS, _RAKINGS = 20_000, 100, 30
_MOST_RAKED = 10  # times, either way


class GoldDraws(NamedTuple):
    regressions: list[GoldRegression]
    """One for each class; two classes need only the first."""
    group: np.ndarray
    unsampled: np.ndarray
    odds: np.ndarray
    """A factor for each class."""

    def probabilities(self, items: np.ndarray) -> Iterator[np.ndarray]:
        """Items by classes, for each draw."""
        step = max(_BLOCK // max(len(items) * len(self.odds), 1), 1)
        for first in range(0, len(self.regressions[0].slopes), step):
            block = slice(first, first + step)
            each = [one.probabilities(block, items, self.group) for one in self.regressions]
            each = [each[0], 1 - each[0]] if len(self.odds) == 2 else each
            yield from mean_shares(self.odds * np.stack(each, -1))


def gold_draws(
    rng: np.random.Generator, n_draws: int, fit: Fit, groups: Column
) -> GoldDraws | None:
    """None without enough random gold."""
    if not (found := random_gold(fit)):
        return None
    (blind, sample), data, n_classes = found, fit.data, len(fit.data.classes)
    usable, shares = sample.random | sample.doubtful, vote_shares(data)
    gold, lacking, regressions = np.flatnonzero(usable), unsampled(groups, usable), []
    for k in range(1 if n_classes == 2 else n_classes):
        outcome = data.codes.gold[gold] == k
        one = regress_gold(
            rng, max(n_draws, _RAKED_DRAWS), blind[:, k], shares[:, k], groups.codes, gold, outcome
        )
        one.effects[:, lacking] += rng.normal(0, _UNSEEN_BIAS, one.effects[:, lacking].shape)
        regressions.append(one)
    draws = GoldDraws(regressions, groups.codes, lacking, np.ones(n_classes))

    voted = data.codes.sizes > 0
    total = prediction_powered(blind, data, sample, 0.9)[0] * voted.sum()
    known = np.bincount(data.codes.gold[sample.known], minlength=n_classes)
    items = np.flatnonzero(voted & ~sample.known)
    items = items[np.lexsort((blind[items].max(axis=1), blind[items].argmax(axis=1)))]
    return (
        _raked(draws, items, mean_shares(np.maximum(total - known, 0.5))) if len(items) else draws
    )


def _raked(draws: GoldDraws, items: np.ndarray, shares: np.ndarray) -> GoldDraws:
    """With odds under which ``items`` have these class shares in the mean.

    Little gold leaves each rare class's regression in doubt, and such doubts add up to far too many
    items. The shares of all groups together are known without that bias.
    """
    items, odds = (
        items[evenly_spaced(max(_RAKED_CELLS // len(shares), 1000), len(items))],
        draws.odds,
    )
    some = np.concatenate(list(islice(draws.probabilities(items), _RAKED_DRAWS)))
    for _ in range(_RAKINGS):
        fitted = odds * ((1 / (some @ odds)) @ some) / len(some)
        odds = odds * shares / fitted
        odds = np.clip(odds / odds[shares.argmax()], 1 / _MOST_RAKED, _MOST_RAKED)
    return draws._replace(odds=odds)
