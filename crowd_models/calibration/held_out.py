"""How correlated are workers? Ask which temperature best predicts each vote from the others.

    P(class k | other votes) ∝ prevalence[k] · Π_others C_j[k, l] ^ (1 / (1 + (n - 1) ρ))
    P(vote l | other votes) ∝ base[l] · (Σ_k P(class k | other votes) C_j[k, l] / base[l]) ^ γ

C_j leaves the item out, and ``base`` is how often worker j gives each answer. For independent
workers ρ = 0 and γ = 1 are the true conditional. Where items differ in how they look, more votes
keep adding to the prediction long after the model takes the class for certain, and ρ > 0. A fit
absorbs part of that by blurring its matrices, which γ undoes.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import softmax

from crowd_models._util.arrays import mean_shares
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_item, crowd_confusion, reach

_STRENGTHS = (2, 8, 32, 128)
# Independent workers rarely pass all three: this ρ, this gain in log-likelihood, and a gain of one
# standard error (which, for a likelihood ratio, is two standard errors in ρ).
_NEGLIGIBLE = 0.15
_LEAST_GAIN = 3


class HeldOut:
    """The confusion matrix behind each vote, as estimated from the worker's other items.

    Rows are ``counts[worker, true, given]`` plus ``strength`` votes of a prior: the worker's own
    accuracy, with mistakes spread as the crowd's are. So any fit is judged on the same terms.
    ``classes`` holds the probabilities with which ``data``'s items entered the counts; zeros leave
    nothing out.
    """

    def __init__(
        self, data: Annotations, classes: np.ndarray, counts: np.ndarray, strength: float
    ) -> None:
        _, self.worker, self.label, _ = data.codes
        self.own = classes[data.codes.item]
        self.counts, self.strength = counts, strength
        self.totals = counts.sum(axis=2)[self.worker] - self.own + strength
        self.vote = np.arange(data.n_votes)

        crowd = crowd_confusion(counts)
        self.mistakes = mean_shares(crowd * (1 - np.eye(len(crowd))))
        hits, votes = np.einsum("jkk->j", counts), counts.sum(axis=(1, 2))
        usual = (hits.sum() + 1) / (votes.sum() + 2)
        others = hits[self.worker] - self.own[self.vote, self.label]
        accuracy = (others + 4 * usual) / (votes[self.worker] - self.own.sum(axis=1) + 4)
        odds = (accuracy / (1 - accuracy) * (1 - usual) / usual)[:, None]
        odds = odds * crowd.diagonal() / (1 - crowd.diagonal())
        self.right = odds / (1 + odds)

    def likelihood(self) -> np.ndarray:
        """P(the vote given | true class), votes by classes."""
        prior = (1 - self.right) * self.mistakes.T[self.label]
        prior[self.vote, self.label] = self.right[self.vote, self.label]
        seen = np.maximum(self.counts[self.worker, :, self.label] - self.own, 0)
        return (seen + self.strength * prior) / self.totals

    def predict(self, classes: np.ndarray) -> np.ndarray:
        """P(each answer), votes by classes, given each vote's own ``classes``."""
        n_workers, n_classes, _ = self.counts.shape
        weights = classes / self.totals
        columns = (self.worker[:, None] * n_classes + np.arange(n_classes)).ravel()
        layout = weights.ravel(), columns, np.arange(len(weights) + 1) * n_classes
        picker = csr_array(layout, (len(weights), n_workers * n_classes))
        seen = picker @ self.counts.reshape(-1, n_classes)
        seen[self.vote, self.label] -= (weights * self.own).sum(axis=1)
        prior = weights * self.right + (weights * (1 - self.right)) @ self.mistakes
        return np.maximum(seen, 0) + self.strength * prior


class Prediction(NamedTuple):
    """The held-out prediction of ``data``'s votes, for any correlation."""

    tables: HeldOut
    log_prevalence: np.ndarray
    others: np.ndarray
    """Log-likelihood of the item's other votes, votes by classes."""
    companions: np.ndarray
    """n - 1, where the item's other votes count by their reach."""
    log_base: np.ndarray

    def log_scores(self, correlation: float) -> np.ndarray:
        """log P(vote | the item's other votes), at the best γ."""
        logits = self.others / (1 + self.companions * correlation) + self.log_prevalence
        # Classes come first, since NumPy is slow to reduce a short last axis.
        base = self.log_base.T.copy()
        lift = np.log(self.tables.predict(softmax(logits, axis=1))).T.copy() - base
        given, sharpness = (self.tables.label, self.tables.vote), 1.0
        for _ in range(4):  # Newton's method: the total is concave in γ
            answers = softmax(base + sharpness * lift, axis=0)
            scores, mean = np.log(answers[given] + 1e-300), (answers * lift).sum(axis=0)
            curvature = (answers * (lift - mean) ** 2).sum() + 1e-9
            sharpness += np.clip((lift[given] - mean).sum() / curvature, -0.5, 0.5)
        return scores

    def best_correlation(self) -> float:
        def loss(correlation: float) -> float:
            return -self.log_scores(correlation).sum()

        return float(minimize_scalar(loss, bounds=(0, 1), options={"xatol": 0.01}).x)


def best_prediction(
    data: Annotations, classes: np.ndarray, counts: np.ndarray, prevalence: np.ndarray
) -> Prediction:
    """The prediction whose prior strength does best if workers are independent."""
    codes, item = data.codes, data.codes.item
    moves = reach(prevalence, mean_shares(counts + crowd_confusion(counts)))
    own = np.column_stack([moves, moves**2])
    first, second = (by_item(codes, codes.worker, own)[item] - own[codes.worker]).T
    companions = np.maximum(first**2 / np.maximum(second, 1e-12) - 1, 0)[:, None]

    def with_strength(strength: float) -> Prediction:
        tables = HeldOut(data, classes, counts, strength)
        evidence = np.log(tables.likelihood())
        others = by_item(codes, tables.vote, evidence)[item] - evidence
        base = tables.predict(np.broadcast_to(prevalence, evidence.shape))
        return Prediction(tables, np.log(prevalence), others, companions, np.log(base))

    return max(map(with_strength, _STRENGTHS), key=lambda found: found.log_scores(0).sum())


def estimate_correlation(
    data: Annotations, classes: np.ndarray, counts: np.ndarray, prevalence: np.ndarray
) -> float:
    """ρ, or 0 unless it predicts held-out votes significantly better than independence does."""
    if not data.n_votes:
        return 0.0
    held_out = best_prediction(data, classes, counts, prevalence)
    independent = held_out.log_scores(0)
    if held_out.log_scores(_NEGLIGIBLE).sum() <= independent.sum():
        return 0.0
    best = held_out.best_correlation()
    gains = np.bincount(data.codes.item, held_out.log_scores(best) - independent)
    if best < _NEGLIGIBLE or gains.sum() < max(gains.std() * len(gains) ** 0.5, _LEAST_GAIN):
        return 0.0
    # What gets tempered is evidence from matrices that have seen the item, so size ρ with those.
    in_sample = best_prediction(data, 0 * classes, counts, prevalence)
    return max(in_sample.best_correlation(), _NEGLIGIBLE)
