"""Draws of each group's class shares, for the items at hand."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from crowd_models._util.arrays import drawn_classes, evenly_spaced, mean_shares
from crowd_models._util.errors import InputError
from crowd_models.calibration.predictor import predictor_of
from crowd_models.data.covariates import Covariates
from crowd_models.data.ids import Column
from crowd_models.fit.fit import Fit
from crowd_models.fit.posterior import Posterior, posterior_classes
from crowd_models.models.conditional_prior import ConditionalPrior
from crowd_models.models.item_priors import OWN
from crowd_models.summaries.gold_draws import gold_draws
from crowd_models.summaries.intervals import WORTH_WITHOUT_GOLD

_MOST_DRAWS, _FEWEST_DRAWS = 2000, 400
_MOST_CELLS = 30_000  # items × classes, past which some items stand for the rest
MOST_SHARES = 2000
_WORK = 10_000_000
_WARM_UP, _SWEEPS = 50, 2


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


def group_shares(fit: Fit, groups: Column) -> GroupShares:
    """The draws are the same on every call."""
    if len(groups.values) > MOST_SHARES:
        raise InputError(
            f"by has {len(groups.values):,} groups, over the limit of {MOST_SHARES:,}."
        )
    rng, data, predictor = np.random.default_rng(0), fit.data, predictor_of(fit)
    probabilities = predictor.probabilities(data)
    sample = _sample(fit, groups, probabilities)
    work = max(len(sample.items) * len(data.classes), 1)
    n_draws = int(np.clip(_WORK // work, _FEWEST_DRAWS, _MOST_DRAWS))

    if by_gold := gold_draws(rng, n_draws, fit, groups):
        sizes = (sample.sizes(rng, p) for p in by_gold.probabilities(sample.items))
        return GroupShares(*_shares(sizes), probabilities, True, by_gold.unsampled)

    own = probabilities[sample.items]
    if fit.factored:  # the posterior's draws of each group would need matrices
        share, draws = _shares(sample.sizes(rng, own) for _ in range(n_draws))
    else:
        share, draws = _shares(_by_posterior(rng, n_draws, fit, groups, sample))
    if not isinstance(predictor, Posterior):
        doubt = predictor.doubt
        centre = doubt * mean_shares(sample.sizes(rng, own)[0]) + (1 - doubt) * share
        worth = WORTH_WITHOUT_GOLD / (1 if fit.is_point else max(doubt, 1e-6))
        # Each group is misjudged on its own, and only as far as its items are not gold.
        misjudged = mean_shares(rng.standard_gamma(worth * centre + 0.5, draws.shape)) - centre
        unknown = 1 - sample.gold.sum(axis=1, keepdims=True) / groups.uses()[:, None]
        share, draws = centre, (draws - share + centre + unknown * misjudged).clip(0, 1)
    return GroupShares(share, draws, probabilities, False, np.zeros(len(share), bool))


def _shares(sizes: Iterator[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    expected, drawn = (mean_shares(np.array(each)) for each in zip(*sizes, strict=True))
    return expected.mean(axis=0), drawn


def _sample(fit: Fit, groups: Column, probabilities: np.ndarray) -> _Sample:
    """Evenly spaced in the order of their probabilities, so that the sample's mean is nearly
    exact."""
    gold, group, shape = (
        fit.data.codes.gold,
        groups.codes,
        (len(groups.values), probabilities.shape[1]),
    )
    order = np.lexsort((probabilities.max(axis=1), probabilities.argmax(axis=1), group))
    order = order[gold[order] < 0]
    sizes = np.bincount(group[order], minlength=shape[0])
    kept = np.minimum(
        sizes, max(_MOST_CELLS // (shape[0] * shape[1]), 100 * shape[1] ** 0.5)
    ).astype(int)
    member, weight = np.repeat(np.arange(shape[0]), kept), sizes / np.maximum(kept, 1)
    rank = np.arange(len(member)) - (kept.cumsum() - kept)[member]
    items = order[(sizes.cumsum() - sizes)[member] + ((rank + 0.5) * weight[member]).astype(int)]
    members = csr_array(
        (np.ones(len(items)), (member, np.arange(len(items)))), (shape[0], len(items))
    )
    known = np.zeros(shape)
    np.add.at(known, (group[gold >= 0], gold[gold >= 0]), 1)
    return _Sample(items, members, weight[:, None], known)


def _by_posterior(
    rng: np.random.Generator, n_draws: int, fit: Fit, groups: Column, sample: _Sample
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`_Sample.sizes` under the posterior. A fit that did not know these groups pulls them all to
    one share, so then each group's own shares are sampled here, given the fit's workers."""
    some, known = fit.data.select(items=sample.items), fit.data.covariates
    prior = ConditionalPrior(
        np.ones(len(some.classes)),
        Covariates(
            np.arange(len(groups.codes)), {"groups": groups.codes}, group_names=groups.values
        ),
    )
    is_known = OWN in fit.draws or ("groups" in known and _nests(known["groups"], groups.codes))
    positions, estimate = fit.affordable(20 * some.n_votes * len(some.classes)), None
    positions = positions[evenly_spaced(n_draws, len(positions))]
    for position in positions:
        probabilities = posterior_classes(fit, some, np.array([position]))
        likelihood = probabilities / fit.at(np.array([position]))["prevalence"]
        for _ in range(-(-n_draws // len(positions))):
            sizes = sample.sizes(rng, probabilities)
            for _ in range(0 if is_known else _SWEEPS if estimate else _WARM_UP):
                estimate = estimate or prior.m_step(sizes[1])
                sizes = sample.sizes(
                    rng, mean_shares(likelihood * (sample.members.T @ estimate.table))
                )
                estimate = prior.update(rng, sizes[1], estimate.terms)
            yield sizes


def _nests(fine: np.ndarray, coarse: np.ndarray) -> bool:
    """Whether each fine group lies within one coarse group."""
    within = np.zeros(fine.max() + 1, coarse.dtype)
    within[fine] = coarse
    return bool((within[fine] == coarse).all())
