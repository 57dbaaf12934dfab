"""Differences between groups' means, for the population that the items come from."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.special import bdtr, stdtrit

from crowd_models._util.errors import InputError, named, warn
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.stats.intervals import tails

MOST_GROUPS = 200
_UNLUCKY = 0.05
_ENOUGH_GOLD = 10


class GroupMeans(NamedTuple):
    """What is known of a quantity that each item has, such as whether it passes, or its score."""

    mean: np.ndarray
    """By group."""
    draws: np.ndarray
    """Draws by groups, of the mean of the items at hand."""
    item_mean: np.ndarray
    item_variance: np.ndarray
    """Of each item's own value, given the answers."""
    extent: float
    """How far apart two items' values can be."""


def compared_groups(by: Groups | None, items: pd.Index) -> Column:
    if by is None:
        raise InputError("contrast needs by, each item's group, such as the system that wrote it.")
    groups = grouping("by", by, items)
    if not 2 <= len(groups.values) <= MOST_GROUPS:
        raise InputError(f"contrast needs 2 to {MOST_GROUPS} groups, not {len(groups.values):,}.")
    return groups


def differences(
    means: GroupMeans, groups: Column, pairs: Column | None, ci_prob: float
) -> pd.DataFrame:
    """The table of `contrast`. To the doubt about the items at hand, it adds the luck of the
    draw."""
    covariance, freedom = sampling_covariance(
        means.item_mean, means.item_variance, means.extent, groups, pairs
    )
    first, second = np.triu_indices(len(groups.values), 1)
    variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
    fewest, which = np.unique(np.minimum(freedom[first], freedom[second]), return_inverse=True)
    n = len(means.draws)
    luck = stdtrit(fewest[:, None], (np.random.default_rng(0).permutation(n) + 0.5) / n)
    rows = []
    for a, b, scale, df in zip(first, second, np.sqrt(variance), which, strict=True):
        gap = means.draws[:, a] - means.draws[:, b]
        draws = np.append(gap + scale * luck[df], gap - scale * luck[df])
        low, high = np.quantile(draws, tails(ci_prob)).clip(-means.extent, means.extent)
        above = (np.count_nonzero(draws > 0) + 0.5) / (len(draws) + 1)
        rows.append((means.mean[a] - means.mean[b], low, high, above))
    names = groups.values[first], groups.values[second]
    index = pd.MultiIndex.from_arrays(names, names=["group", "other"])
    return pd.DataFrame(rows, index, ["difference", "low", "high", "probability"])


def unsampled(groups: Column, is_gold: np.ndarray) -> np.ndarray:
    """The groups with too little gold for it to have been drawn from all of them alike."""
    counts, shares = groups.only(is_gold).uses(), groups.uses() / len(is_gold)
    by_luck = bdtr(counts, int(counts.sum()), shares)
    return (by_luck < _UNLUCKY / len(counts)) & (counts < _ENOUGH_GOLD)


def warn_of_unsampled(groups: Column, lacking: np.ndarray) -> None:
    if lacking.any():
        warn(
            f"There is little or no gold in {named('group', groups.values[lacking])}, so a bias of "
            "the workers there would go unseen, and the intervals are wide. Add gold on items "
            "drawn at random from every group."
        )


def clearly_above(table: pd.DataFrame) -> dict[Hashable, list[Hashable]]:
    """From a table of `differences`: for each group, those that its interval puts below it."""
    below = defaultdict(list)
    for (first, second), low, high in table[["low", "high"]].itertuples():
        if low > 0 or high < 0:
            below[first if low > 0 else second].append(second if low > 0 else first)
    return below


def sampling_covariance(
    mean: np.ndarray, variance: np.ndarray, extent: float, groups: Column, pairs: Column | None
) -> tuple[np.ndarray, np.ndarray]:
    """Of the groups' means, with prompts as the unit that was drawn; and its degrees of freedom."""
    group, sizes = groups.codes, groups.uses()
    prompt = np.arange(len(group)) if pairs is None else pairs.codes
    centred = mean - (np.bincount(group, mean) / sizes)[group]
    shape = prompt.max() + 1, len(sizes)
    counts = (coo_array((np.ones(len(group)), (prompt, group)), shape).tocsr() > 0).sum(axis=0)
    freedom = np.maximum(counts - 1, 1)
    scale = np.sqrt(counts / freedom) / sizes
    sums = coo_array((centred * scale[group], (prompt, group)), shape).tocsr()
    # Items that all agree do not show that the next would: half an item could be at the far end.
    unseen = np.bincount(group, variance) / sizes**2 + (extent / counts) ** 2 / 2
    return (sums.T @ sums).toarray() + np.diag(unseen), freedom
