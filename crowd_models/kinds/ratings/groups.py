"""Mean scores by group, and the differences between them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, warn
from crowd_models.core.fit import Fit
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.kinds.ratings.consensus import Consensus, anchor, consensus_of, gold_sample
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.stats.design import ENOUGH_GOLD
from crowd_models.stats.differences import (
    GroupMeans,
    compared_groups,
    differences,
    unsampled,
    warn_of_unsampled,
)
from crowd_models.stats.intervals import interval, mean_by

_DRAWS = 1000
_ROUNDS = 30


def scores_by_group(fit: Fit[Ratings], groups: Column, ci_prob: float) -> pd.DataFrame:
    found = group_means(fit, groups)
    low, high = interval(found.draws, ci_prob)
    table = pd.DataFrame({"score": found.mean, "low": low, "high": high}, groups.values)
    return table.clip(*fit.data.bounds).assign(items=groups.uses()).rename_axis("group")


def contrast(
    fit: Fit[Ratings], by: Groups, label: Hashable, pairs: Groups | None, ci_prob: float
) -> pd.DataFrame:
    if label is not None:
        raise InputError("Ratings are compared by their mean score, so label cannot be used.")
    groups = compared_groups(by, fit.data.items)
    prompts = None if pairs is None else grouping("pairs", pairs, fit.data.items)
    if gold_sample(fit.data).mask.sum() < ENOUGH_GOLD:
        warn(
            f"Without {ENOUGH_GOLD} or more gold scores on items drawn at random, this assumes "
            "that the workers err alike in every group. A judge who favours one group would go "
            "unseen."
        )
    return differences(group_means(fit, groups), groups, prompts, ci_prob)


def group_means(fit: Fit[Ratings], groups: Column) -> GroupMeans:
    data, group, sizes = fit.data, groups.codes, groups.uses()
    rng = np.random.default_rng(0)
    found, doubt = within_groups(consensus_of(fit), group)
    mean, variance, is_gold = found.mean, found.own_variance, np.isfinite(data.known)

    def share(values: np.ndarray | float) -> np.ndarray:
        """Each group's mean, with 0 for the gold items."""
        return np.bincount(group, values * ~is_gold) / sizes

    crowd = np.array([share(each - mean) for each in found.means])
    draws = np.tile(
        share(mean) + np.bincount(group, np.nan_to_num(data.known)) / sizes, (_DRAWS, 1)
    )
    is_random = gold_sample(data).mask
    if is_random.any():
        warn_of_unsampled(groups, unsampled(groups, is_random))
        anchored = anchor(data, is_random, found, rng, group)
        terms, coefficients, effects, shared, own = anchored
        # The regression has its own doubt about the level of all scores.
        crowd -= np.outer(crowd.sum(axis=1), share(1)) / max(share(1).sum(), 1e-12)
        draws += coefficients @ np.array([share(term) for term in terms.T]) + effects * share(1)
        mean, variance = anchored.scores(mean, group)[0], own + np.mean(shared**2)
    mean, variance = np.where(is_gold, data.known, mean), variance * ~is_gold
    centre, luck = draws.mean(axis=0), np.sqrt(share(variance) / sizes + doubt * share(1) ** 2)
    draws += crowd[np.arange(len(draws)) % len(crowd)] + luck * rng.standard_normal(draws.shape)
    return GroupMeans(centre, draws, mean, variance, float(np.ptp(data.bounds)))


def within_groups(found: Consensus, group: np.ndarray) -> tuple[Consensus, np.ndarray]:
    """Scores shrunk towards their group's mean; and the variance that this adds to such a mean.

    The fit shrinks every score towards the mean of all, which would shrink the gaps between the
    groups too. So that prior is divided out, and one per group is fitted in its place.
    """
    mean, sizes = found.mean, np.bincount(group)
    overall = mean.var() + found.own_variance.mean()
    own = np.clip(found.own_variance, 1e-9 * overall, overall)
    precision = 1 / own - 1 / overall
    pulls = (found.means - mean.mean()) / own
    pull, within = pulls.mean(axis=0), overall
    for _ in range(_ROUNDS):
        kept = 1 / (1 + within * precision)  # the group mean's share in each score
        # A wide prior on the groups' means only keeps those without ratings finite.
        information = np.bincount(group, kept * precision) + 0.1 / overall
        centre = np.bincount(group, kept * pull) / information
        deviation = kept * within * (pull - precision * centre[group])
        unsure = kept * within + (1 - kept) ** 2 / information[group]
        within = max(np.mean(deviation**2 + unsure), 0.01 * overall)
    centres = np.array([np.bincount(group, kept * each) / information for each in pulls])
    means = mean.mean() + kept * (centres[:, group] + within * pulls)
    return Consensus(means, kept * within), mean_by(group, kept, len(sizes)) ** 2 / information
