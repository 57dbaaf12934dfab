"""The gap between two systems, estimated so that it holds however the workers favour either.

In each system, the items without a known value are predicted from the workers' opinion of them,
plus the workers' mean error on that system's random gold. This is prediction-powered inference.
Unlike `contrast`, it borrows no correction from other systems, since the one that the workers
misjudge is the one that a gate must stop. While a system has only a few labels, the workers' own
verdicts still count, with a bias of the size seen in other studies.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from crowd_models._util.errors import counted, option
from crowd_models.data.ids import Column
from crowd_models.stats.differences import sampling_covariance

UNCHECKED = (
    "No random human labels check the judges, so that allows for a bias that they all share."
)
_STEEPEST_SLOPE = 2
_BIAS_IN_LOG_ODDS = 0.9  # fitted: by `benchmarks.gate`, the judges' error in a system's score
_MOST_COMPARISONS = 5000  # that the advice considers


class Opinions(NamedTuple):
    """What the workers make of a value that each item has, and what is known of it."""

    verdict: np.ndarray
    """Their best guess, without the gold. It is NaN for an item without answers."""
    expected: np.ndarray
    variance: np.ndarray
    known: np.ndarray
    """NaN where there is no gold."""
    random_among: Callable[[np.ndarray], np.ndarray]
    """From the positions of some items, to a mask of the gold that is a random sample of those."""
    bias: float
    """How far workers are from a system's true mean, in other studies."""
    surprise: float
    """The size of an error that the gold may have missed."""
    extent: float
    """How far apart two items' values can be."""
    measure: str
    """What a system's mean is called."""


class Side(NamedTuple):
    """What is in doubt about one system's items."""

    n_items: int
    n_unknown: int
    n_random: int
    error_variance: float
    """Of an item's value, around its prediction."""
    bias: float
    surprise: float

    def with_labels(self, share: float) -> "Side":
        """After labels on this share of the unknown items."""
        n = round(share * self.n_unknown)
        return self._replace(n_unknown=self.n_unknown - n, n_random=self.n_random + n)

    @property
    def gold_variance(self) -> float:
        """Of the workers' mean error on the gold."""
        n = max(self.n_random, 1)
        return (self.error_variance + self.surprise**2 / n) / n

    @property
    def gold_weight(self) -> float:
        """It grows faster than a normal prior would let it, since a bias can be of any size."""
        doubt = self.n_random * self.bias**2
        return doubt / (doubt + self.gold_variance)

    @property
    def variance(self) -> float:
        """Of the mean of these items, as far as the workers' bias is unknown."""
        weight = self.gold_weight
        unknown = self.n_unknown / self.n_items
        return weight**2 * unknown * self.gold_variance + ((1 - weight) * unknown * self.bias) ** 2


class Gap(NamedTuple):
    """The first system's mean less the second's."""

    difference: float
    sd: Callable[[int], float]
    """Its standard error, given a number of further human labels."""
    freedom: float
    extent: float
    room: int
    """How many more labels there could be."""
    measure: str
    basis: str
    """Sentences on what the estimate rests on."""
    where: str
    """Where further labels should go."""


def gap_between(
    opinions: Opinions, first: np.ndarray, second: np.ndarray, pairs: Column | None
) -> Gap:
    """``first`` and ``second`` hold the positions of each system's items."""
    items = np.append(first, second)
    system = np.repeat([0, 1], [len(first), len(second)])
    known = opinions.known[items]
    expected = opinions.expected[items]
    is_unknown = np.isnan(known)
    is_unanswered = np.isnan(opinions.verdict[items]) & is_unknown
    verdict = np.where(is_unanswered, expected, opinions.verdict[items])
    # Gold is often bought for just the two systems that are compared.
    of_all = opinions.random_among(np.arange(len(opinions.known)))
    is_random = of_all[items] | opinions.random_among(items)
    slope = _slope(expected[is_random], known[is_random], system[is_random], opinions.surprise)

    mean = known.copy()
    variance = np.zeros(len(items))
    sides = []
    for is_own in system == 0, system == 1:
        errors = (known - slope * expected)[is_own & is_random]
        unknown = is_own & is_unknown
        level = errors.sum() / max(len(errors), 1)
        squares = np.sum((errors - level) ** 2) + opinions.variance[items[is_own]].mean()
        unseen = opinions.extent / 2 * is_unanswered[is_own].sum() / max(unknown.sum(), 1)
        side = Side(
            n_items=int(is_own.sum()),
            n_unknown=int(unknown.sum()),
            n_random=len(errors),
            error_variance=squares / max(len(errors), 1),
            bias=opinions.bias + unseen,
            surprise=opinions.surprise,
        )
        corrected = level + slope * expected[unknown]
        mean[unknown] = side.gold_weight * corrected + (1 - side.gold_weight) * verdict[unknown]
        variance[unknown] = side.error_variance
        sides.append(side)

    groups = Column(system, pd.RangeIndex(2))
    prompts = pairs and pairs.only(items)
    covariance, freedom = sampling_covariance(mean, variance, opinions.extent, groups, prompts)
    # It holds each unknown item's own error too, which a label reveals but does not remove.
    luck = covariance.trace() - 2 * covariance[0, 1]
    room = int(is_unknown.sum())

    def sd(more_labels: int) -> float:
        share = more_labels / max(room, 1)
        return np.sqrt(luck + sum(side.with_labels(share).variance for side in sides))

    n_picked = int(np.sum(~is_unknown & ~is_random))
    return Gap(
        difference=float(mean[system == 0].mean() - mean[system == 1].mean()),
        sd=sd,
        freedom=freedom.min(),
        extent=opinions.extent,
        room=room,
        measure=opinions.measure,
        basis=_basis(sides, n_picked, int(is_unanswered.sum())),
        where="items drawn at random from the two systems",
    )


def _basis(sides: list[Side], n_picked: int, n_unanswered: int) -> str:
    first, second = (side.n_random for side in sides)
    sentences = [UNCHECKED]
    if first or second:
        sentences = [f"That rests on {first:,} and {second:,} random human labels."]
    if n_picked:
        sentences.append(
            f"The labels on {counted(n_picked, 'item')} are not known to be random, so they "
            f"correct no others. If they are random gold, say so with {option('gold_chosen')}."
        )
    if n_unanswered:
        sentences.append(f"There is no answer on {counted(n_unanswered, 'item')}.")
    return " ".join(sentences)


def _slope(expected: np.ndarray, known: np.ndarray, system: np.ndarray, surprise: float) -> float:
    """Of the gold on the workers' opinion, within systems. It starts at 1."""
    sizes = np.maximum(np.bincount(system), 1)
    centred = expected - (np.bincount(system, expected) / sizes)[system]
    slope = (centred @ known + surprise**2) / (centred @ centred + surprise**2)
    return float(np.clip(slope, 0, _STEEPEST_SLOPE))


def gap_in_log_odds(difference: float, sd: float, has_reference: bool) -> Gap:
    """Between two items of comparisons. A fit with a reference has measured the judges' bias."""
    variance = sd**2 if has_reference else sd**2 + 2 * _BIAS_IN_LOG_ODDS**2
    information = expit(difference) * expit(-difference)  # of one comparison of the two
    unchecked = f"{UNCHECKED} If some workers are people, name them in {option('reference')}."
    return Gap(
        difference=difference,
        sd=lambda more_labels: (1 / variance + more_labels * information) ** -0.5,
        freedom=np.inf,
        extent=np.inf,
        room=_MOST_COMPARISONS,
        measure="score",
        basis="The reference workers set the standard." if has_reference else unchecked,
        where="the two systems' answers to random prompts, side by side",
    )
