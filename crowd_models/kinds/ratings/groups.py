"""Mean scores by group, and the differences between them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, warn
from crowd_models.core.fit import Fit
from crowd_models.data.ids import Column
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.kinds.ratings.consensus import (
    consensus_of,
    rating_weights,
    shared_error,
    worker_draws,
)
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.kinds.ratings.gold import anchor
from crowd_models.kinds.ratings.reference import checks_of, gold_sample
from crowd_models.kinds.ratings.weights import weights_of
from crowd_models.stats.design import ENOUGH_GOLD, looks_random, random_gold
from crowd_models.stats.differences import (
    GroupMeans,
    compared_groups,
    differences,
    unsampled,
    warn_of_unsampled,
)
from crowd_models.stats.gap import Opinions
from crowd_models.stats.intervals import interval, mean_by

_DRAWS = 1000


def scores_by_group(fit: Fit[Ratings], groups: Column, ci_prob: float) -> pd.DataFrame:
    found = group_means(fit, groups)
    low, high = interval(found.draws, ci_prob)
    table = pd.DataFrame({"score": found.mean, "low": low, "high": high}, groups.values)
    return table.clip(*fit.data.bounds).assign(items=groups.uses()).rename_axis("group")


def contrast(
    fit: Fit[Ratings], by: Groups | None, label: Hashable, pairs: Groups | None, ci_prob: float
) -> pd.DataFrame:
    _refuse_label(label)
    groups = compared_groups(by, fit.data.items)
    prompts = None if pairs is None else grouping("pairs", pairs, fit.data.items)
    if fit.data.reference is None and gold_sample(fit.data).mask.sum() < ENOUGH_GOLD:
        warn(
            f"Without {ENOUGH_GOLD} or more gold scores on items drawn at random, this assumes "
            "that the workers err alike in every group. A judge who favours one group would go "
            "unseen."
        )
    return differences(group_means(fit, groups), groups, prompts, ci_prob)


def _refuse_label(label: Hashable) -> None:
    if label is not None:
        raise InputError("Ratings are compared by their mean score, so label cannot be used.")


def opinions(fit: Fit[Ratings], groups: Column, label: Hashable) -> Opinions:
    _refuse_label(label)
    data = fit.data
    unit = data.value.std()
    found = consensus_of(fit, groups.codes)
    heard = data.in_crowd[data.worker]
    plain = mean_by(data.item[heard], data.value[heard], len(data.items))
    known = checks_of(fit).value
    if data.reference is not None and not data.has_judges:
        known = np.where(data.is_gold, known, plain)
    by_reference = np.isfinite(known) & ~data.is_gold

    def random_among(items: np.ndarray) -> np.ndarray:
        gold = random_gold(plain[items], data.is_gold[items], data.chosen[items]).mask
        return gold | (by_reference[items] & looks_random(plain[items], by_reference[items]))

    return Opinions(
        verdict=np.where(np.isnan(plain), np.nan, found.mean),
        expected=found.mean,
        variance=found.own_variance + shared_error(fit) ** 2,
        known=known,
        random_among=random_among,
        bias=CONSTANTS.system_bias * unit,
        surprise=unit,
        extent=float(np.ptp(data.bounds)),
        measure="mean score",
    )


def group_means(fit: Fit[Ratings], groups: Column) -> GroupMeans:
    data = fit.data
    group = groups.codes
    sizes = groups.uses()
    rng = np.random.default_rng(0)
    found = consensus_of(fit, group)
    mean = found.mean
    checks = checks_of(fit)
    anchored = anchor(data, checks, found, rng, group) if checks.teaches.any() else None
    shared_variance = shared_error(fit) ** 2
    if anchored:
        variance = anchored.own_variance + np.mean(anchored.shared**2)
    else:
        variance = found.own_variance + (1 - CONSTANTS.shared_level) * shared_variance
    rest = checks.unexplained(variance)

    def share(values: np.ndarray | float) -> np.ndarray:
        """Each group's mean, with each item as far as it is not measured."""
        return np.bincount(group, values * rest) / sizes

    crowd = np.array([share(each - mean) for each in found.means])
    draws = np.tile(np.bincount(group, checks.combined(mean, variance)[0]) / sizes, (_DRAWS, 1))
    if anchored:
        warn_of_unsampled(groups, unsampled(groups, checks.teaches))
        terms, coefficients, effects, *_ = anchored
        # The regression has its own doubt about the level of all scores.
        crowd -= np.outer(crowd.sum(axis=1), share(1)) / max(share(1).sum(), 1e-12)
        draws += coefficients @ np.array([share(term) for term in terms.T]) + effects * share(1)
        mean = anchored.scores(mean, group)[0]
    else:
        level = rng.normal(0, np.sqrt(CONSTANTS.shared_level * shared_variance), _DRAWS // 2)
        taste = rng.normal(0, _shared_taste(fit, group, mean), (_DRAWS // 2, len(sizes)))
        shared = level[:, None] + taste
        draws += np.vstack([shared, -shared]) * share(1)
    mean, variance = checks.combined(mean, variance)
    centre = draws.mean(axis=0)
    luck = np.sqrt(np.bincount(group, variance) / sizes**2 + found.group_variance * share(1) ** 2)
    draws += crowd[np.arange(len(draws)) % len(crowd)] + luck * rng.standard_normal(draws.shape)
    return GroupMeans(centre, draws, mean, variance, float(np.ptp(data.bounds)))


def _shared_taste(fit: Fit[Ratings], group: np.ndarray, score: np.ndarray) -> float:
    """How far the whole crowd is from the truth about one group.

    As for an item, it is a multiple of how far the workers are from each other. That comes from an
    analysis of variance of each worker's residuals, by group.
    """
    data = fit.data
    say = weights_of(data).own * data.in_crowd[data.worker]
    n_raters = np.bincount(data.item, say)[data.item]
    is_used = (n_raters > 1.5) & (say > 0)
    if not (is_used.any() and shared_error(fit)):
        return 0
    item, say, n_raters = data.item[is_used], say[is_used], n_raters[is_used]
    workers, worker = np.unique(data.worker[is_used], return_inverse=True)
    slope = worker_draws(fit)["slope"].mean(axis=0)[workers]
    residual = data.value[is_used] - slope[worker] * (score[item] - score.mean())
    residual -= (np.bincount(worker, say * residual) / np.bincount(worker, say))[worker]
    residual *= np.sqrt(n_raters / (n_raters - 1))  # each rating is a part of its own score

    cells, cell = np.unique(group[item] * np.int64(len(workers)) + worker, return_inverse=True)
    owner = cells % len(workers)
    size = np.bincount(cell, say)
    load = np.bincount(owner, size)
    between = np.bincount(owner, np.bincount(cell, say * residual) ** 2 / size)
    within = np.bincount(worker, say * residual**2) - between
    n_groups = np.bincount(owner)
    # Only a worker who rated a group twice can show a taste for it.
    weight = np.abs(rating_weights(fit))[workers] * (load - n_groups > 0.5)
    excess = between - (n_groups - 1) * within / np.maximum(load - n_groups, 0.5)
    effective_size = load - np.bincount(owner, size**2) / load
    variance = max(weight @ excess, 0) / max(weight @ effective_size, weight.max(), 1e-300)
    return float(CONSTANTS.shared_noise * np.sqrt(variance))
