"""The calibration step: from a fit's posterior, P, to probabilities that can be believed.

With ρ the correlation of mistakes, n the votes per item and κ the workers' mean skill:

    λ = (1 + β ρ (n - 1)) ^ -γ              the share of the evidence that is fresh
    Q ∝ informative votes + b √prior        a smoothed count, which shared mistakes cannot inflate
    ε = η (1 - λ) √(1 - κ)                  the chance that the count is the better guide
    calibrated = (1 - ε) P^λ / Σ P^λ + ε Q

Independent workers have λ near 1, and keep their posterior.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crowd_models._util.arrays import mean_shares, never_certain
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import tally
from crowd_models.fit.posterior import Point, as_fitted, log_priors
from crowd_models.models.matrices import Dense
from crowd_models.weights.weights import Weights

_HALF_DOUBT = 0.02  # the correlation at which the posterior's intervals are half believed


class Constants(NamedTuple):
    """Fitted by `python -m benchmarks.calibration`, which also scores them on studies left out."""

    tempering: float = 33.0
    """β."""
    exponent: float = 0.58
    """γ."""
    smoothing: float = 0.33
    """b."""
    hedging: float = 0.44
    """η."""

    def freshness(self, correlation: float, votes_per_item: float) -> float:
        """λ: a power of Kish's design effect."""
        return float((1 + self.tempering * correlation * (votes_per_item - 1)) ** -self.exponent)


class Drift(NamedTuple):
    """By worker: the period at which they changed, and what is added to the log-odds of their
    answer before it, and from then on."""

    period: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def none(cls, n_workers: int) -> "Drift":
        return cls(np.zeros(n_workers, int), np.zeros(n_workers), np.zeros(n_workers))

    def of_votes(self, data: Annotations) -> np.ndarray:
        """Votes without a time are the latest."""
        worker = data.codes.worker
        if data.periods is None:
            return self.after[worker]
        is_early = data.periods.codes < self.period[worker]
        return np.where(is_early, self.before[worker], self.after[worker])


class GoldFit(NamedTuple):
    """The coefficients of `gold_regression`."""

    power: float
    lift: float
    belief: np.ndarray
    """By worker."""
    record: np.ndarray
    """By worker, true class and given class: a factor for each vote. It can be empty."""
    offset: np.ndarray
    most_votes: float
    """On a gold item. The terms of more votes than that are averaged, and not extrapolated."""


@dataclass(frozen=True)
class Calibrated:
    """A `Predictor`. Its workers are the fit's, and then one who stands for anybody new."""

    point: Point
    weights: Weights
    drift: Drift
    n_items: float
    """Items past these are new, and were not handed out as the fit's were."""
    correlation: float
    votes_per_item: float
    skill: float
    constants: Constants
    gold: GoldFit | None = None

    @property
    def prevalence(self) -> np.ndarray:
        return self.point.prevalence

    @property
    def freshness(self) -> float:
        return self.constants.freshness(self.correlation, self.votes_per_item)

    @property
    def doubt(self) -> float:
        return self.correlation**2 / (self.correlation**2 + _HALF_DOUBT**2)

    @cached_property
    def informativeness(self) -> np.ndarray:
        """By worker and answer: how far one such vote takes its class towards certainty."""
        matrices, voice = self.point.matrices, self.weights.voice[:, None]
        mix = mean_shares(self.prevalence * np.exp(self.weights.exposure))
        precision = mix * matrices.diagonal / np.maximum(matrices.scaled(mix).by_given, 1e-300)
        gain = voice * precision + (1 - voice) * mix - self.prevalence
        return np.maximum(gain, 0) / np.maximum(1 - self.prevalence, 1e-12)

    def probabilities(self, data: Annotations) -> np.ndarray:
        data = as_fitted(data, len(self.weights.voice))
        probabilities = self.without_gold(data)
        if self.gold is not None:
            probabilities = self._corrected(probabilities, data, self.gold)
        return never_certain(probabilities, data.codes.gold)

    def without_gold(self, data: Annotations) -> np.ndarray:
        scores, count, priors = self.sums(data)
        probabilities = self.combine(scores, count, priors)
        # The caution is about votes, so an item without any keeps its prior.
        blank = data.codes.sizes == 0
        probabilities[blank] = softmax(scores[blank], axis=1)
        return probabilities

    def sums(self, data: Annotations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By item and class: the log of P, the informative votes, and the log of the prior."""
        codes, of_votes = data.codes, self.weights.of_votes(data.codes)
        priors = log_priors(self.point.terms, data)
        scores = self.point.evidence(data, self.weights, self.n_items) + priors
        if self.drift.after.any():
            scores += tally(data, of_votes * self.drift.of_votes(data))
        count = tally(data, of_votes * self.informativeness[codes.worker, codes.label])
        return scores, count, priors

    def combine(self, scores: np.ndarray, count: np.ndarray, priors: np.ndarray) -> np.ndarray:
        shares = mean_shares(count + self.constants.smoothing * softmax(priors / 2, axis=1))
        hedge = min(self.constants.hedging * (1 - self.freshness) * (1 - self.skill) ** 0.5, 1)
        return (1 - hedge) * softmax(self.freshness * scores, axis=1) + hedge * shares

    def _corrected(self, blind: np.ndarray, data: Annotations, gold: GoldFit) -> np.ndarray:
        codes, heard = data.codes, self.heard(data)
        votes = np.bincount(codes.item, heard, len(blind))[codes.item]
        heard *= gold.most_votes / np.maximum(votes, gold.most_votes)
        logits = gold.power * np.log(np.maximum(blind, 1e-300)) + gold.offset
        logits += gold.lift * self.lift(data)
        logits += self.point.matrices.log_likelihood(codes, heard * gold.belief[codes.worker])
        if gold.record.size:
            logits += Dense(gold.record).log_likelihood(codes, heard)
        return np.where(codes.sizes[:, None] > 0, softmax(logits, axis=1), blind)

    def heard(self, data: Annotations) -> np.ndarray:
        """By vote: the weight of its answer."""
        return self.weights.of_votes(data.codes) * self.weights.voice[data.codes.worker]

    def lift(self, data: Annotations) -> np.ndarray:
        """What is known of each item, as a log-ratio to the class shares."""
        return log_priors(self.point.terms, data) - np.log(self.prevalence + 1e-100)

    def vote_likelihoods(self) -> np.ndarray:
        confusion = self.point.matrices.dense()
        strength = self.weights.voice * self.freshness
        if self.gold is not None:
            strength = self.gold.power * strength + self.weights.voice * self.gold.belief
        # A copy adds little once the rest of its group has voted.
        group = self.weights.copy_group + 1
        strength = strength / (1 + (np.bincount(group)[group] - 1) * self.weights.copy_overlap)
        evidence = strength[:, None, None] * np.log(confusion + 1e-100)
        evidence += self.freshness * self.drift.after[:, None, None] * np.eye(len(self.prevalence))
        if self.gold is not None and self.gold.record.size:
            evidence += self.weights.voice[:, None, None] * np.log(self.gold.record)
        after = softmax(evidence + np.log(self.prevalence + 1e-100)[:, None], axis=1)
        return mean_shares((self.prevalence @ confusion)[:, None] * after + 1e-300)


def calibrated_from(
    point: Point, weights: Weights, votes: np.ndarray, correlation: float, votes_per_item: float
) -> Calibrated:
    """``votes`` is the weight of each worker in the crowd's mean skill."""
    chance = 1 / len(point.prevalence)
    accuracy = np.average(point.accuracy(weights), weights=votes + 1e-9)
    return Calibrated(
        point=point._replace(matrices=point.matrices.with_newcomer()),
        weights=weights.with_newcomer(),
        drift=Drift.none(len(votes) + 1),
        n_items=np.inf,
        correlation=correlation,
        votes_per_item=votes_per_item,
        skill=float(np.clip((accuracy - chance) / (1 - chance), 0, 1)),
        constants=Constants(),
    )
