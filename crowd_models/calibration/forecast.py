"""The calibrated probabilities of an item's classes, given its votes.

Two models' log-likelihoods are blended and tempered, both by the workers' correlation ρ:

    trust = 1 / (1 + (min(1, (n - 1) / 3) ρ / ρ₀)²)
    T = 1 + β ρ √(n - 1)        r_k = 1 + ε max π / π_k
    score_k = (log π_k r_k + Σ_votes trust log C_model + (1 - trust) log C_sturdy) / T - log r_k

Some items mislead the whole crowd, and votes cannot show how many. So a class that trails by
Δ_k = max score - score_k loses probability as a power of Δ, and not exponentially:

    P(k) ∝ (1 + Δ_k / c r_k) ^ (-c r_k) · (votes for k + 1/K) ^ b

r_k is near 1 unless class k is rare, and keeps a rare class from swelling with the doubt.
Groups, a classifier or features add log(π_ik / π_k) / T to item i's score, as one more vote would.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import expit, softmax

from crowd_models._util.arrays import information, mean_shares, never_certain
from crowd_models._util.errors import InputError
from crowd_models.calibration.assessment import AnyAssessment, Assessment, OneCoinAssessment
from crowd_models.calibration.components import Component
from crowd_models.calibration.one_coin import OneCoin
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item, runs, tally
from crowd_models.fit.fit import Fit
from crowd_models.models.emissions import refuse_if_too_large
from crowd_models.models.item_priors import NO_TERMS, TERM_DIMS, Terms, item_priors

GROUP = "forecast"
BLIND_GROUP = "forecast_without_gold"
_TERM = "prior_"
_RARE = 0.05  # ε. The real sets have no very rare class, so it is set and not fitted.


class Constants(NamedTuple):
    """Fitted by `python -m benchmarks.forecast`, which also scores them on studies left out."""

    half_trust: float = 0.027
    """ρ₀, the correlation at which the two models count alike."""
    tempering: float = 29.5
    """β."""
    tail: float = 3.05
    """c."""
    tally_power: float = 0.2
    """b."""

    def trust(self, found: AnyAssessment) -> float:
        # Shared mistakes can mislead a fit only as far as votes meet.
        exposure = min((found.votes_per_item - 1) / 3, 1)
        return 1 / (1 + (exposure * found.correlation.expected / self.half_trust) ** 2)

    def temperature(self, found: AnyAssessment) -> float:
        return 1 + self.tempering * found.correlation.expected * math.sqrt(found.votes_per_item - 1)


_DIMS = {
    "prevalence": ("true_class",),
    "prior_score": ("true_class",),
    "evidence": ("voter", "given_class", "true_class"),
    "answers": ("voter", "given_class"),
    "weight": ("voter",),
    "repeat_overlap": ("voter",),
    "tail": ("true_class",),
    "tally_power": (),
    "offset": ("true_class",),
    "doubt": (),
}


class Forecast(NamedTuple):
    """A `Predictor`. Its voters are the fit's workers, then one who stands for anybody new."""

    prevalence: np.ndarray
    prior_score: np.ndarray
    evidence: np.ndarray
    """What one vote adds to each class's score. In the one-coin form, it has one number per voter,
    which is added to the class that the vote names."""
    answers: np.ndarray
    """How often each voter gives each answer."""
    weight: np.ndarray
    """What one vote adds to the tally."""
    repeat_overlap: np.ndarray
    tail: np.ndarray
    tally_power: float
    offset: np.ndarray
    """Added to the log-probabilities; 0 unless random gold shows a bias."""
    doubt: float
    """From 0, if the model's posterior can be believed, to 1. It widens intervals."""
    terms: Terms = NO_TERMS
    """The class prior's variables, if it depends on the item."""
    lift_weight: float = 0.0

    def probabilities(self, data: Annotations) -> np.ndarray:
        return never_certain(self.combine(*self.sums(data), self.lift(data)), data.codes.gold)

    def vote_likelihoods(self) -> np.ndarray:
        after = softmax(self.table(slice(None)) + np.log(self.prevalence), axis=2)
        return mean_shares((self.answers[..., None] * after).mT)

    def information(self) -> np.ndarray:
        """The bits per vote that the forecast takes from each voter."""
        if not self.is_one_coin:
            return information(self.prevalence, self.vote_likelihoods())
        accuracy = expit(self.evidence - np.log(len(self.prevalence) - 1))
        return OneCoin(self.prevalence, accuracy).information() * (self.weight > 0)

    @property
    def is_one_coin(self) -> bool:
        return self.evidence.ndim == 1

    def table(self, voters: int | slice) -> np.ndarray:
        """These voters' evidence, by given class and true class."""
        if not self.is_one_coin:
            return self.evidence[voters]
        refuse_if_too_large(self.evidence[voters].size, len(self.prevalence))
        return np.multiply.outer(self.evidence[voters], np.eye(len(self.prevalence)))

    def sums(self, data: Annotations) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the evidence, and the tally, each by item and class."""
        voter, weights = self.voters(data)
        n_classes = len(self.prevalence)
        if self.is_one_coin:
            evidence = tally(data, weights * self.evidence[voter])
        else:
            rows = voter * np.int32(n_classes) + data.codes.label
            evidence = by_item(data.codes, rows, self.evidence.reshape(-1, n_classes), weights)
        return evidence, tally(data, weights * self.weight[voter])

    def lift(self, data: Annotations) -> np.ndarray | None:
        """log(π_ik / π_k), by item and class."""
        if not self.terms:
            return None
        lift = np.log(item_priors(self.terms, data.covariates) / self.terms["prevalence"])
        return np.broadcast_to(lift, (len(data.items), len(self.prevalence)))

    def voters(self, data: Annotations) -> tuple[np.ndarray, np.ndarray]:
        """Each vote's voter, and its weight, which is below 1 where they voted more than once."""
        voter = np.minimum(data.codes.worker, len(self.weight) - 1)
        if not self.repeat_overlap.any():
            return voter, np.ones(len(voter))
        lengths = runs(data.codes)[1]
        return voter, 1 / (1 + (np.repeat(lengths, lengths) - 1) * self.repeat_overlap[voter])

    def combine(
        self, evidence: np.ndarray, votes: np.ndarray, lift: np.ndarray | None
    ) -> np.ndarray:
        scores, blank = evidence + self.prior_score, is_blank(evidence, votes)
        if lift is not None:
            scores += self.lift_weight * lift
        logits = self.offset + self._fading(scores)
        logits += self.tally_power * np.log(votes + 1 / len(self.tail))
        logits[blank] = np.log(self.prevalence) + (0 if lift is None else self._fading(lift[blank]))
        return softmax(logits, axis=1)

    def _fading(self, scores: np.ndarray) -> np.ndarray:
        return -self.tail * np.log1p((scores.max(axis=1, keepdims=True) - scores) / self.tail)

    def to_dataset(self) -> xr.Dataset:
        arrays = {
            name: (dims[: np.ndim(v := getattr(self, name))], v) for name, dims in _DIMS.items()
        }
        if self.terms:
            arrays |= {_TERM + name: (TERM_DIMS[name], v) for name, v in self.terms.items()}
            arrays["lift_weight"] = (), self.lift_weight
        return xr.Dataset(arrays)


def is_blank(evidence: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The items that have no votes, or only votes that say nothing."""
    return ~votes.any(axis=1) & (np.ptp(evidence, axis=1) < 1e-9)


def stored_forecast(fit: Fit, group: str) -> Forecast:
    stored = fit.idata[group].dataset
    terms = {name: stored[_TERM + name].to_numpy() for name in TERM_DIMS if _TERM + name in stored}
    arrays = stored_arrays(fit, group, list(_DIMS))
    return Forecast._make([*arrays, terms, float(stored.get("lift_weight", 0))])


def stored_arrays(fit: Fit, group: str, names: Sequence[str]) -> list[Any]:
    stored, n_classes = fit.idata[group].dataset, len(fit.data.classes)
    shape = len(fit.data.workers) + 1, n_classes, n_classes
    if not set(names) <= set(stored) or stored["evidence"].shape not in (shape, shape[:1]):
        raise InputError("This fit's calibration does not match its votes. Run calibrate again.")
    return [stored[name].to_numpy() for name in names]


def forecast_from(found: AnyAssessment, constants: Constants) -> Forecast:
    """The forecast that the votes alone support."""
    trust, temperature = constants.trust(found), constants.temperature(found)
    # A model takes a bias that the crowd shares for prevalence, so its shares lose trust sooner.
    faith = trust**4
    prevalence = mean_shares(found.model.prevalence**faith * found.sturdy.prevalence ** (1 - faith))
    one_sided = np.append(found.screening.one_sided, False)
    if isinstance(found, OneCoinAssessment):
        evidence = _weights(found) * _with_newcomer(found.model.log_odds) / temperature
        evidence[one_sided] = found.one_sided_evidence
        answers = np.tile(prevalence, (len(evidence), 1))
    else:
        evidence = trust / temperature * vote_evidence(found.model, found)
        evidence += (1 - trust) / temperature * vote_evidence(found.sturdy, found)
        evidence[one_sided] = found.one_sided_evidence
        evidence = monotone(evidence, found.sturdy.confusion)
        answers = _with_newcomer(prevalence @ found.sturdy.confusion)
    answers[one_sided] = np.arange(len(prevalence)) == 0  # any fixed answer: it will tell nothing
    rarity = 1 + _RARE * prevalence.max() / prevalence
    return Forecast(
        prevalence=prevalence,
        prior_score=np.log(prevalence * rarity) / temperature - np.log(rarity),
        evidence=evidence,
        answers=answers,
        weight=_weights(found),
        repeat_overlap=np.append(found.repeat_overlap, 0),
        tail=constants.tail * rarity,
        tally_power=constants.tally_power,
        offset=np.zeros(len(prevalence)),
        # With fewer than three votes per item, finding no correlation shows little.
        doubt=1 - faith * min((found.votes_per_item - 1) / 2, 1),
        terms=found.sturdy.terms if "base_rate" in found.sturdy.terms else NO_TERMS,
        lift_weight=1 / temperature,
    )


def vote_evidence(component: Component, found: Assessment) -> np.ndarray:
    """Log-likelihoods by voter, given class and true class, times each voter's weight."""
    return _weights(found)[:, None, None] * np.log(_with_newcomer(component.confusion).mT + 1e-12)


def _weights(found: AnyAssessment) -> np.ndarray:
    return np.append(found.screening.weights, 1)


def monotone(evidence: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """Clip, so that a vote favours no class more than the one that it names, if by ``confusion``
    its worker is right more often than a guess on the average class."""
    better = np.einsum("jkk->j", _with_newcomer(confusion)) > 1
    relative = evidence - np.einsum("jkk->jk", evidence)[..., None]
    return np.where(better[:, None, None], np.minimum(relative, 0), relative)


def _with_newcomer(by_worker: np.ndarray) -> np.ndarray:
    return np.append(by_worker, by_worker.mean(axis=0, keepdims=True), axis=0)
