"""The calibration step: from a fit's posterior, P, to probabilities that can be believed.

With ρ the correlation of mistakes, n the votes per item and κ the workers' mean skill:

    λ = (1 + β ρ (n - 1)) ^ -γ              the share of the evidence that is fresh
    Q ∝ informative votes + b √prior        a smoothed count, which shared mistakes cannot inflate
    ε = η (1 - λ) √(1 - κ)                  the chance that the count is the better guide
    calibrated = (1 - ε) P^λ / Σ P^λ + ε Q

Independent workers have λ near 1, and keep their posterior.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import betaincinv, softmax

from crowd_models._util.arrays import mean_shares, never_certain, softmax_rows
from crowd_models._util.errors import InputError
from crowd_models.kinds.classes.constants import CONSTANTS, Calibration
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import Dense, Factored
from crowd_models.kinds.classes.posterior import (
    CALIBRATED,
    ClassFit,
    Point,
    Posterior,
    as_fitted,
    log_priors,
)
from crowd_models.kinds.classes.tallies import tally
from crowd_models.kinds.classes.weights import Weights
from crowd_models.stats.intervals import hull, tails

CALIBRATED_WITHOUT_GOLD = "calibrated_without_gold"
ROUGH = 20
"""Enough draws for a check or a ranking."""
_SCALARS = ("n_items", "correlation", "votes_per_item", "skill")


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
    """The coefficients of `regress_on_gold`."""

    power: float
    lift: float
    worker_power: np.ndarray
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
    constants: Calibration
    gold: GoldFit | None = None

    @property
    def prevalence(self) -> np.ndarray:
        return self.point.prevalence

    @property
    def freshness(self) -> float:
        """λ: a power of Kish's design effect."""
        effect = 1 + self.constants.tempering * self.correlation * (self.votes_per_item - 1)
        return float(effect**-self.constants.exponent)

    @property
    def misspecification(self) -> float:
        return self.correlation**2 / (self.correlation**2 + CONSTANTS.half_misspecified**2)

    @cached_property
    def informativeness(self) -> np.ndarray:
        """By worker and answer: how far one such vote takes its class towards certainty."""
        matrices = self.point.matrices
        answer_weight = self.weights.answer_weight[:, None]
        mix = mean_shares(self.prevalence * np.exp(self.weights.exposure))
        precision = mix * matrices.diagonal / np.maximum(matrices.scaled(mix).by_given, 1e-300)
        gain = answer_weight * precision + (1 - answer_weight) * mix - self.prevalence
        return np.maximum(gain, 0) / np.maximum(1 - self.prevalence, 1e-12)

    def probabilities(self, data: Annotations) -> np.ndarray:
        data = as_fitted(data, len(self.weights.answer_weight))
        probabilities = self.without_gold(data)
        if self.gold is not None:
            probabilities = self._corrected(probabilities, data, self.gold)
        return never_certain(probabilities, data.codes.gold)

    def without_gold(self, data: Annotations) -> np.ndarray:
        scores, count, priors = self.sums(data)
        probabilities = self.combine(scores, count, priors)
        # The caution is about votes, so an item without any keeps its prior.
        blank = data.codes.sizes == 0
        probabilities[blank] = softmax_rows(scores[blank])
        return probabilities

    def sums(self, data: Annotations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By item and class: the log of P, the informative votes, and the log of the prior."""
        codes = data.codes
        of_votes = self.weights.of_votes(data.codes)
        priors = log_priors(self.point.terms, data)
        scores = self.point.evidence(data, self.weights, self.n_items) + priors
        if self.drift.after.any():
            scores += tally(data, of_votes * self.drift.of_votes(data))
        count = tally(data, of_votes * self.informativeness[codes.worker, codes.label])
        return scores, count, priors

    def combine(self, scores: np.ndarray, count: np.ndarray, priors: np.ndarray) -> np.ndarray:
        shares = mean_shares(count + self.constants.smoothing * softmax_rows(priors / 2))
        hedge = min(self.constants.hedging * (1 - self.freshness) * (1 - self.skill) ** 0.5, 1)
        return (1 - hedge) * softmax_rows(self.freshness * scores) + hedge * shares

    def _corrected(self, unsupervised: np.ndarray, data: Annotations, gold: GoldFit) -> np.ndarray:
        codes = data.codes
        weights = self.weights.of_answers(data.codes)
        votes = np.bincount(codes.item, weights, len(unsupervised))[codes.item]
        weights *= gold.most_votes / np.maximum(votes, gold.most_votes)
        logits = gold.power * np.log(np.maximum(unsupervised, 1e-300)) + gold.offset
        logits += gold.lift * self.lift(data)
        logits += self.point.matrices.log_likelihood(
            codes, weights * gold.worker_power[codes.worker]
        )
        if gold.record.size:
            logits += Dense(gold.record).log_likelihood(codes, weights)
        return np.where(codes.sizes[:, None] > 0, softmax_rows(logits), unsupervised)

    def lift(self, data: Annotations) -> np.ndarray:
        """What is known of each item, as a log-ratio to the class shares."""
        return log_priors(self.point.terms, data) - np.log(self.prevalence + 1e-100)

    def vote_likelihoods(self) -> np.ndarray:
        confusion = self.point.matrices.dense()
        strength = self.weights.answer_weight * self.freshness
        if self.gold is not None:
            strength = (
                self.gold.power * strength + self.weights.answer_weight * self.gold.worker_power
            )
        # A copy adds little once the rest of its group has voted.
        group = self.weights.copy_group + 1
        strength = strength / (1 + (np.bincount(group)[group] - 1) * self.weights.copy_overlap)
        evidence = strength[:, None, None] * np.log(confusion + 1e-100)
        evidence += self.freshness * self.drift.after[:, None, None] * np.eye(len(self.prevalence))
        if self.gold is not None and self.gold.record.size:
            evidence += self.weights.answer_weight[:, None, None] * np.log(self.gold.record)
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
        constants=CONSTANTS.calibration,
    )


class Predictor(Protocol):
    @property
    def prevalence(self) -> np.ndarray:
        """The probabilities of an item with no votes."""

    @property
    def misspecification(self) -> float:
        """How far the model is taken to be wrong: from 0, where its posterior stands, to 1."""

    def probabilities(self, data: Annotations) -> np.ndarray:
        """Items by classes. The workers of ``data`` are the fit's, and then any new ones."""

    def vote_likelihoods(self) -> np.ndarray:
        """P(given | true) as a vote is weighed, for each of the fit's workers and one newcomer."""


def predictor_of(
    fit: ClassFit, *, unsupervised: bool = False, most_draws: int | None = None
) -> Predictor:
    """The fit's calibration if it has one, or else its posterior.

    ``unsupervised`` asks for the calibration that the votes give without the gold.
    """
    if not fit.info.calibrated:
        return Posterior(fit, most_draws)
    has_both = CALIBRATED_WITHOUT_GOLD in fit.idata.children
    group = CALIBRATED_WITHOUT_GOLD if unsupervised and has_both else CALIBRATED
    try:
        calibrated = _restored(fit.idata[group].to_dataset())
    except (KeyError, TypeError):
        raise InputError("This fit's calibration is missing. Run calibrate again.") from None
    shape = len(fit.data.workers) + 1, len(fit.data.classes)
    if not shape == calibrated.weights.exposure.shape == calibrated.point.matrices.diagonal.shape:
        raise InputError("This fit's calibration does not match its votes. Run calibrate again.")
    return calibrated


def widened_interval(
    share: np.ndarray, n: ArrayLike, misspecification: float, n_gold: int, ci_prob: float
) -> np.ndarray:
    """Jeffreys's interval for a share of ``n``, widened for the chance that all are misjudged."""
    worth = 1 / (1 / np.asarray(n) + misspecification / (CONSTANTS.worth_without_gold + n_gold))
    bounds = betaincinv(worth * share + 0.5, worth * (1 - share) + 0.5, tails(ci_prob)[:, None])
    return hull(bounds, share)


def stored_calibration(calibrated: Calibrated) -> xr.Dataset:
    """Each array is named by its part and its field."""
    parts: dict[str, Mapping[str, ArrayLike]] = {
        "prior": calibrated.point.terms,
        "confusion": vars(calibrated.point.matrices),
        "weight": calibrated.weights._asdict(),
        "drift": calibrated.drift._asdict(),
        "constant": calibrated.constants._asdict(),
        "gold": calibrated.gold._asdict() if calibrated.gold else {},
        "crowd": {name: getattr(calibrated, name) for name in _SCALARS},
    }
    arrays = {f"{part}_{name}": v for part, fields in parts.items() for name, v in fields.items()}
    return xr.Dataset(
        {name: ([f"{name}_{axis}" for axis in range(np.ndim(v))], v) for name, v in arrays.items()}
    )


def _restored(dataset: xr.Dataset) -> Calibrated:
    parts: dict[str, dict[str, Any]] = {}
    for variable, array in dataset.items():
        part, _, name = str(variable).partition("_")
        parts.setdefault(part, {})[name] = array.to_numpy() if array.ndim else array.item()
    form = Dense if "values" in parts["confusion"] else Factored
    calibrated = Calibrated(
        point=Point(parts["prior"], form(**parts["confusion"])),
        weights=Weights(**parts["weight"]),
        drift=Drift(**parts["drift"]),
        constants=Calibration(**parts["constant"]),
        **parts["crowd"],
    )
    return replace(calibrated, gold=GoldFit(**parts["gold"])) if "gold" in parts else calibrated
