"""The likelihood of `bradley_terry` for the fast fit, with the doubt about the scores allowed for.

At the plain mode, each comparison is judged by scores that were fitted to it. With few comparisons
per item, workers then seem too reliable and the scores too close together. So, as in expectation
propagation (Minka 2001), each is judged by what the other comparisons say of its gap in score: a
normal distribution, over which a logistic curve is averaged by flattening it (MacKay 1992).
The same goes for its worker's reliability, which a few answers would otherwise bend to excuse them.
Where items and workers have many comparisons, this is the model's own likelihood.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from crowd_models.data.comparisons import LEFT, TIE, Comparisons
from crowd_models.kinds.shared.effects import Values
from crowd_models.kinds.shared.laplace import Likelihood, Slopes

_PULLED = ("gap", "logit_reliability")
_FEW_ANSWERS = 3
_TINY = 1e-300


def likelihood(data: Comparisons) -> Likelihood:
    terms = _Terms(data)
    return Likelihood(terms.evaluate, terms.fisher, terms.refresh)


class _Terms:
    """Whether to tie, and who wins if not, are two separate choices."""

    def __init__(self, data: Comparisons) -> None:
        self.data, self.is_tie = data, data.outcome == TIE
        self.row = np.arange(data.n_votes, dtype=np.int32)
        # By comparison, for its gap and for its worker's effects: their variance without it, and
        # how far it has pulled them.
        self.variance = dict.fromkeys(_PULLED, np.zeros(data.n_votes))
        self.pull = dict(self.variance)
        self.flatness = dict.fromkeys(_PULLED, np.ones(data.n_votes))
        self.information = np.zeros(data.n_votes)  # that it adds on its gap
        # As in power EP (Minka 2004), a comparison is taken out of its worker's reliability only in
        # part. In simulation, all of it made the scores too small, unless workers had few answers.
        self.power = (1 + np.minimum(_FEW_ANSWERS / np.bincount(data.worker)[data.worker], 1)) / 2

    def evaluate(self, effect: Values) -> tuple[float, list[Slopes]]:
        pull, cost = self._settled(effect)
        total, derivatives = self._log_likelihood(effect, pull)
        return total + cost, self._slopes(derivatives, self.row)

    def fisher(self, effect: Values) -> list[Slopes]:
        parts = self._root_information(effect)
        seen = np.sum([part["gap"] ** 2 for part in parts], axis=0)
        # Averaging over the gap hid some of the information, which the draws will average again.
        factor = 1 / np.sqrt(1 - np.minimum(self.variance["gap"] * seen, 0.5))
        self.information = factor**2 * seen
        return [
            slopes
            for k, part in enumerate(parts)
            for slopes in self._slopes(_times(part, factor), self.row + k * len(self.row))
        ]

    def refresh(self, effect: Values) -> None:
        precision, prior = 1 / effect["strength_variance"], effect["strength_spread"] ** -2
        without = precision[np.array([self.data.left, self.data.right])] - self.information
        self.variance = {
            "gap": (1 / np.maximum(without, prior)).sum(axis=0),
            "logit_reliability": self.power
            * effect["logit_reliability_variance"][self.data.worker],
        }
        self.flatness = {name: 1 / np.sqrt(1 + np.pi / 8 * x) for name, x in self.variance.items()}
        for _ in range(3):
            self.pull = self._settled(effect)[0]

    def _settled(self, effect: Values) -> tuple[Values, float]:
        """One step towards the pulls, each a variance times a slope that depends on them; and the
        term that they add to the log-likelihood."""
        slope = self._log_likelihood(effect, self.pull)[1]
        pull = {name: self.variance[name] * slope[name] for name in _PULLED}
        return pull, sum(pull[name] @ slope[name] for name in _PULLED) / 2

    def _log_likelihood(self, effect: Values, pull: Values) -> tuple[float, Values]:
        p, derivatives = self._winning(effect, pull, self.data.outcome)
        total = np.log(p) @ ~self.is_tie  # a tie's derivatives are 0
        if "logit_tie" in effect:
            log_odds, more = self._tying(effect, pull)
            total += (self.is_tie * log_odds - np.logaddexp(0, log_odds)).sum()
            more = _times(more, self.is_tie - expit(log_odds))
            derivatives |= more | {"gap": derivatives["gap"] + more["gap"]}
        return total, derivatives

    def _root_information(self, effect: Values) -> list[Values]:
        p, derivatives = self._winning(effect, self.pull, LEFT)
        parts = [_times(derivatives, ~self.is_tie * np.sqrt(p / np.maximum(1 - p, 1e-12)))]
        if "logit_tie" in effect:
            log_odds, derivatives = self._tying(effect, self.pull)
            parts.append(_times(derivatives, np.sqrt(expit(log_odds) * expit(-log_odds))))
        return parts

    def _gap(self, effect: Values, pull: Values) -> np.ndarray:
        score = effect["strength"]
        return (score[self.data.left] - score[self.data.right] - pull["gap"]) * self.flatness["gap"]

    def _winning(self, effect: Values, pull: Values, side: Any) -> tuple[np.ndarray, Values]:
        """The chance that ``side`` wins if there is no tie, and the derivatives of its log."""
        worker, gap = self.data.worker, self._gap(effect, pull)
        flat, trust_flat = (self.flatness[name] for name in _PULLED)
        reliability = expit(
            (effect["logit_reliability"][worker] - pull["logit_reliability"]) * trust_flat
        )
        bias = effect["first"][worker] * flat
        straight, backwards = expit(side * (bias + gap)), expit(side * (bias - gap))
        p = np.maximum(backwards + reliability * (straight - backwards), _TINY)
        scale = side * flat / p
        one = scale * reliability * straight * (1 - straight)
        other = scale * (1 - reliability) * backwards * (1 - backwards)
        trust = (straight - backwards) * reliability * (1 - reliability) * trust_flat / p
        return p, {"gap": one - other, "first": one + other, "logit_reliability": trust}

    def _tying(self, effect: Values, pull: Values) -> tuple[np.ndarray, Values]:
        """The log-odds of a tie, and their derivatives."""
        gap, flat = self._gap(effect, pull), self.flatness["gap"]
        fall = np.exp(-np.abs(gap))
        log_odds = effect["logit_tie"][self.data.worker] - np.abs(gap) / 2
        log_odds += np.log(2 * flat / (1 + fall))
        tanh = np.copysign((1 - fall) / (1 + fall), gap)
        return log_odds, {"gap": -tanh * flat / 2, "logit_tie": 1}

    def _slopes(self, derivatives: Values, rows: np.ndarray) -> list[Slopes]:
        data, by_gap = self.data, derivatives["gap"]
        own = [
            Slopes(name, rows, data.worker, x) for name, x in derivatives.items() if name != "gap"
        ]
        sides = (data.left, by_gap), (data.right, -by_gap)
        return own + [Slopes("strength", rows, *side) for side in sides]


def _times(derivatives: Values, factor: np.ndarray) -> Values:
    return {name: factor * each for name, each in derivatives.items()}
