"""Each group's class shares, and the differences between them.

A judge can favour one system, so a correction for all groups alike would miss. For each class, a
logistic regression predicts the gold from the calibrated probability, from the vote share, and from
their means in the item's group. It has a partly pooled effect for each group. The prior is centred
on that probability; the posterior is Laplace's, mixed over the spread of the groups' effects.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from scipy.special import expit, logit, softmax

from crowd_models._util.arrays import drawn_classes, evenly_spaced, mean_shares
from crowd_models._util.errors import InputError, listed, warn
from crowd_models.data.ids import Column, match
from crowd_models.data.item_tables import Groups, grouping
from crowd_models.kinds.classes.calibration.calibrated import predictor_of
from crowd_models.kinds.classes.calibration.gold import prediction_powered, random_gold
from crowd_models.kinds.classes.class_prior import OWN, ConditionalPrior
from crowd_models.kinds.classes.constants import BLOCK_CELLS, CONSTANTS
from crowd_models.kinds.classes.covariates import Covariates, indicators
from crowd_models.kinds.classes.posterior import (
    CELL_COST,
    ClassFit,
    Posterior,
    draws_at,
    factored_of,
    posterior_classes,
)
from crowd_models.kinds.classes.tallies import vote_shares
from crowd_models.stats.design import ENOUGH_GOLD
from crowd_models.stats.differences import (
    GroupMeans,
    compared_groups,
    differences,
    unsampled,
    warn_of_unsampled,
)
from crowd_models.stats.regression import logistic_posterior

_SPREADS = np.geomspace(*CONSTANTS.group_spreads, num=9)
_RAKED_CELLS = 20_000
_RAKED_DRAWS = 100
_RAKINGS = 30
_MOST_DRAWS = 2000
_FEWEST_DRAWS = 400
_MOST_CELLS = 30_000  # items × classes, past which some items stand for the rest
_FEWEST_RAKED = 1000  # items
_FEWEST_SAMPLED = 100  # items of a group, times the root of the number of classes
MOST_SHARES = 2000
_WORK = 10_000_000
_WARM_UP = 50
_SWEEPS = 2
UNCHECKED = (
    f"Without {ENOUGH_GOLD} or more gold labels on items drawn at random, this assumes that the "
    "workers err alike in every group. A judge who favours one group would go unseen."
)


class GroupShares(NamedTuple):
    share: np.ndarray
    """Groups by classes."""
    draws: np.ndarray
    """The same, with a leading axis of draws."""
    probabilities: np.ndarray
    """Items by classes."""
    on_gold: bool
    """Whether this rests on gold that was drawn at random."""
    unsampled: np.ndarray
    """The groups that such gold was not drawn from."""


def group_shares(fit: ClassFit, groups: Column) -> GroupShares:
    """The draws are the same on every call."""
    if len(groups.values) > MOST_SHARES:
        raise InputError(
            f"by has {len(groups.values):,} groups, over the limit of {MOST_SHARES:,}."
        )
    rng = np.random.default_rng(0)
    data = fit.data
    predictor = predictor_of(fit)
    probabilities = predictor.probabilities(data)
    sample = _sample(fit, groups, probabilities)
    work = max(len(sample.items) * len(data.classes), 1)
    n_draws = int(np.clip(_WORK // work, _FEWEST_DRAWS, _MOST_DRAWS))

    if by_gold := gold_draws(rng, n_draws, fit, groups):
        sizes = (sample.sizes(rng, p) for p in by_gold.probabilities(sample.items))
        return GroupShares(*_shares(sizes), probabilities, True, by_gold.unsampled)

    own = probabilities[sample.items]
    if factored_of(fit):  # the posterior's draws of each group would need matrices
        share, draws = _shares(sample.sizes(rng, own) for _ in range(n_draws))
    else:
        share, draws = _shares(_by_posterior(rng, n_draws, fit, groups, sample))
    if not isinstance(predictor, Posterior):
        misspecification = predictor.misspecification
        centre = (
            misspecification * mean_shares(sample.sizes(rng, own)[0])
            + (1 - misspecification) * share
        )
        worth = CONSTANTS.worth_without_gold / (1 if fit.is_point else max(misspecification, 1e-6))
        # Each group is misjudged on its own, and only as far as its items are not gold.
        misjudged = mean_shares(rng.standard_gamma(worth * centre + 0.5, draws.shape)) - centre
        unknown = 1 - sample.gold.sum(axis=1, keepdims=True) / groups.uses()[:, None]
        share, draws = centre, (draws - share + centre + unknown * misjudged).clip(0, 1)
    return GroupShares(share, draws, probabilities, False, np.zeros(len(share), bool))


def contrast(
    fit: ClassFit, by: Groups | None, label: Hashable, pairs: Groups | None, ci_prob: float
) -> pd.DataFrame:
    items = fit.data.items
    classes = fit.data.classes
    groups = compared_groups(by, items)
    prompts = None if pairs is None else grouping("pairs", pairs, items)
    k = class_position(label, classes)
    shares = group_shares(fit, groups)
    if not shares.on_gold:
        if not fit.info.calibrated:
            fit.need_draws("contrast, without gold or calibration,")
        warn(UNCHECKED)
    warn_of_unsampled(groups, shares.unsampled)
    return differences(of_class(shares, k), groups, prompts, ci_prob)


def class_position(label: Hashable | None, classes: pd.Index) -> int:
    if label is None or (k := match([label], classes)[0]) < 0:
        raise InputError(f"label must be one of the classes {listed(classes, 20)}, not {label!r}.")
    return int(k)


def of_class(shares: GroupShares, k: int) -> GroupMeans:
    p = shares.probabilities[:, k]
    return GroupMeans(shares.share[:, k], shares.draws[..., k], p, p * (1 - p), 1)


class _Sample(NamedTuple):
    """Items without gold, which stand for all such items of their groups."""

    items: np.ndarray
    members: csr_array
    """Groups by ``items``."""
    weight: np.ndarray
    """How many items each one stands for, by group, as a column."""
    gold: np.ndarray
    """The number of gold items, by group and class."""

    def sizes(
        self, rng: np.random.Generator, probabilities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected number of items by group and class, and one draw of it."""
        drawn = drawn_classes(probabilities, rng.random(len(probabilities)))
        expected = self.members @ probabilities
        noise = self.members @ (drawn[:, None] == np.arange(probabilities.shape[1])) - expected
        expected = self.gold + self.weight * expected
        return expected, np.maximum(expected + np.sqrt(self.weight) * noise, 0)


def _sample(fit: ClassFit, groups: Column, probabilities: np.ndarray) -> _Sample:
    """Evenly spaced in the order of their probabilities, so that the sample's mean is nearly
    exact."""
    gold = fit.data.codes.gold
    group = groups.codes
    shape = (len(groups.values), probabilities.shape[1])
    order = np.lexsort((probabilities.max(axis=1), probabilities.argmax(axis=1), group))
    order = order[gold[order] < 0]
    sizes = np.bincount(group[order], minlength=shape[0])
    most = max(_MOST_CELLS // (shape[0] * shape[1]), _FEWEST_SAMPLED * shape[1] ** 0.5)
    kept = np.minimum(sizes, most).astype(int)
    member = np.repeat(np.arange(shape[0]), kept)
    weight = sizes / np.maximum(kept, 1)
    rank = np.arange(len(member)) - (kept.cumsum() - kept)[member]
    items = order[(sizes.cumsum() - sizes)[member] + ((rank + 0.5) * weight[member]).astype(int)]
    known = np.zeros(shape)
    np.add.at(known, (group[gold >= 0], gold[gold >= 0]), 1)
    return _Sample(items, indicators(member, shape[0]), weight[:, None], known)


def _by_posterior(
    rng: np.random.Generator, n_draws: int, fit: ClassFit, groups: Column, sample: _Sample
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`_Sample.sizes` under the posterior. A fit that did not know these groups pulls them all to
    one share, so then each group's own shares are sampled here, given the fit's workers."""
    some = fit.data.select(items=sample.items)
    known = fit.data.covariates
    rows = np.arange(len(groups.codes))
    grouped = Covariates(rows, {"groups": groups.codes}, group_names=groups.values)
    prior = ConditionalPrior(np.ones(len(some.classes)), grouped)
    is_known = OWN in fit.draws or ("groups" in known and _nests(known["groups"], groups.codes))
    positions = fit.affordable(CELL_COST * some.n_votes * len(some.classes))
    estimate = None
    positions = positions[evenly_spaced(n_draws, len(positions))]
    for position in positions:
        probabilities = posterior_classes(fit, some, np.array([position]))
        likelihood = probabilities / draws_at(fit, np.array([position]))["prevalence"]
        for _ in range(-(-n_draws // len(positions))):
            sizes = sample.sizes(rng, probabilities)
            for _ in range(0 if is_known else _SWEEPS if estimate else _WARM_UP):
                estimate = estimate or prior.m_step(sizes[1])
                priors = sample.members.T @ estimate.table
                sizes = sample.sizes(rng, mean_shares(likelihood * priors))
                estimate = prior.update(rng, sizes[1], estimate.terms)
            yield sizes


def _shares(sizes: Iterator[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    expected, drawn = (mean_shares(np.array(each)) for each in zip(*sizes, strict=True))
    return expected.mean(axis=0), drawn


def _nests(fine: np.ndarray, coarse: np.ndarray) -> bool:
    """Whether each fine group lies within one coarse group."""
    within = np.zeros(fine.max() + 1, coarse.dtype)
    within[fine] = coarse
    return bool((within[fine] == coarse).all())


class GoldRegression(NamedTuple):
    """Draws of one class's regression."""

    offset: np.ndarray
    design: np.ndarray
    slopes: np.ndarray
    effects: np.ndarray
    """Draws by groups."""

    def probabilities(self, draws: slice, items: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Draws by items."""
        fixed = self.offset[items] + self.slopes[draws] @ self.design[items].T
        return expit(fixed + self.effects[draws][:, group[items]])


def regress_gold(
    rng: np.random.Generator,
    n_draws: int,
    unsupervised: np.ndarray,
    vote_share: np.ndarray,
    group: np.ndarray,
    gold: np.ndarray,
    is_class: np.ndarray,
) -> GoldRegression:
    """``gold`` holds positions of items, and ``is_class`` their outcomes."""
    offset = logit(unsupervised.clip(CONSTANTS.group_clip, 1 - CONSTANTS.group_clip))
    design = _design(offset, vote_share, group)
    seen, member = np.unique(group[gold], return_inverse=True)
    columns = np.column_stack([design[gold], np.eye(len(seen))[member]])
    modes = []
    factors = []
    evidence = []
    for spread in _SPREADS:
        scales = np.append(CONSTANTS.group_scales, np.full(len(seen), spread))
        mode, factor, of_gold = logistic_posterior(columns * scales, is_class, offset[gold])
        modes.append(scales * mode)
        factors.append((scales, factor))
        evidence.append(
            of_gold
            - (np.log(spread / CONSTANTS.usual_group_spread) / CONSTANTS.group_spread_sd) ** 2 / 2
        )

    chosen = rng.choice(len(_SPREADS), n_draws, p=softmax(evidence))
    draws = rng.standard_normal((n_draws, columns.shape[1]))
    for s, (scales, factor) in enumerate(factors):
        draws[chosen == s] = modes[s] + scales * solve_triangular(factor, draws[chosen == s].T).T
    effects = _SPREADS[chosen, None] * rng.standard_normal((n_draws, group.max() + 1))
    effects[:, seen] = draws[:, len(CONSTANTS.group_scales) :]
    return GoldRegression(offset, design, draws[:, : len(CONSTANTS.group_scales)], effects)


def _design(score: np.ndarray, vote_share: np.ndarray, group: np.ndarray) -> np.ndarray:
    own = np.column_stack([score, vote_share - 0.5])
    means = np.column_stack([np.bincount(group, each) / np.bincount(group) for each in own.T])
    return np.column_stack([np.ones(len(own)), own, means[group] - own.mean(axis=0)])


class GoldDraws(NamedTuple):
    regressions: list[GoldRegression]
    """One for each class; two classes need only the first."""
    group: np.ndarray
    unsampled: np.ndarray
    odds: np.ndarray
    """A factor for each class."""

    def probabilities(self, items: np.ndarray) -> Iterator[np.ndarray]:
        """Items by classes, for each draw."""
        step = max(BLOCK_CELLS // max(len(items) * len(self.odds), 1), 1)
        for first in range(0, len(self.regressions[0].slopes), step):
            block = slice(first, first + step)
            each = [one.probabilities(block, items, self.group) for one in self.regressions]
            each = [each[0], 1 - each[0]] if len(self.odds) == 2 else each
            yield from mean_shares(self.odds * np.stack(each, -1))


def gold_draws(
    rng: np.random.Generator, n_draws: int, fit: ClassFit, groups: Column
) -> GoldDraws | None:
    """None without enough random gold."""
    found = random_gold(fit)
    if not found:
        return None
    unsupervised, sample = found
    data = fit.data
    n_classes = len(fit.data.classes)
    usable = sample.random | sample.doubtful
    shares = vote_shares(data)
    gold = np.flatnonzero(usable)
    lacking = unsampled(groups, usable)
    regressions = []
    for k in range(1 if n_classes == 2 else n_classes):
        outcome = data.codes.gold[gold] == k
        one = regress_gold(
            rng,
            max(n_draws, _RAKED_DRAWS),
            unsupervised[:, k],
            shares[:, k],
            groups.codes,
            gold,
            outcome,
        )
        one.effects[:, lacking] += rng.normal(
            0, CONSTANTS.unseen_bias, one.effects[:, lacking].shape
        )
        regressions.append(one)
    draws = GoldDraws(regressions, groups.codes, lacking, np.ones(n_classes))

    voted = data.codes.sizes > 0
    total = prediction_powered(unsupervised, data, sample).share * voted.sum()
    known = np.bincount(data.codes.gold[sample.known], minlength=n_classes)
    items = np.flatnonzero(voted & ~sample.known)
    items = items[np.lexsort((unsupervised[items].max(axis=1), unsupervised[items].argmax(axis=1)))]
    if not len(items):
        return draws
    return _raked(draws, items, mean_shares(np.maximum(total - known, 0.5)))


def _raked(draws: GoldDraws, items: np.ndarray, shares: np.ndarray) -> GoldDraws:
    """With odds under which ``items`` have these class shares in the mean.

    Little gold leaves each rare class's regression uncertain, and that adds up to far too many
    items. The shares of all groups together are known without that bias.
    """
    items = items[evenly_spaced(max(_RAKED_CELLS // len(shares), _FEWEST_RAKED), len(items))]
    odds = draws.odds
    some = np.concatenate(list(islice(draws.probabilities(items), _RAKED_DRAWS)))
    for _ in range(_RAKINGS):
        fitted = odds * ((1 / (some @ odds)) @ some) / len(some)
        odds = odds * shares / fitted
        odds = np.clip(odds / odds[shares.argmax()], 1 / CONSTANTS.most_raked, CONSTANTS.most_raked)
    return draws._replace(odds=odds)
