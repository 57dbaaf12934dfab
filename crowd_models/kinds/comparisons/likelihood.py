"""The likelihood of `bradley_terry` for the fast fit, with the doubt about the scores allowed for.

At the plain mode, each comparison is judged by scores that were fitted to it. With few comparisons
per item, workers then seem too reliable and the scores too close together. So, as in expectation
propagation (Minka 2001), each is judged by what the other comparisons say of its gap in score: a
normal distribution, over which a logistic curve is averaged by flattening it (MacKay 1992).
Where items have many comparisons, this is the model's own likelihood.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from crowd_models.data.comparisons import LEFT, TIE, Comparisons
from crowd_models.kinds.shared.effects import Values
from crowd_models.kinds.shared.laplace import Likelihood, Slopes

_TINY = 1e-300


def likelihood(data: Comparisons) -> Likelihood:
    terms = _Terms(data)
    return Likelihood(terms.evaluate, terms.fisher, terms.refresh)


class _Terms:
    """Whether to tie, and who wins if not, are two separate choices."""

    def __init__(self, data: Comparisons) -> None:
        self.data, self.is_tie = data, data.outcome == TIE
        self.row = np.arange(data.n_votes, dtype=np.int32)
        # By comparison: the variance of its gap without it, how far it has pulled that gap, and
        # the information that it adds.
        self.variance, self.pull, self.information = np.zeros((3, data.n_votes))
        self.flatness = np.ones(data.n_votes)

    def evaluate(self, effect: Values) -> tuple[float, list[Slopes]]:
        slope = self._settled(effect)
        total, derivatives = self._log_likelihood(effect, self.variance * slope)
        return total + self.variance @ slope**2 / 2, self._slopes(derivatives, self.row)

    def fisher(self, effect: Values) -> list[Slopes]:
        parts = self._root_information(effect)
        seen = np.sum([part["gap"] ** 2 for part in parts], axis=0)
        # Averaging over the gap hid some of the information, which the draws will average again.
        factor = 1 / np.sqrt(1 - np.minimum(self.variance * seen, 0.5))
        self.information = factor**2 * seen
        return [
            slopes
            for k, part in enumerate(parts)
            for slopes in self._slopes(_times(part, factor), self.row + k * len(self.row))
        ]

    def refresh(self, effect: Values) -> None:
        precision, prior = 1 / effect["strength_variance"], effect["strength_spread"] ** -2
        without = precision[np.array([self.data.left, self.data.right])] - self.information
        self.variance = (1 / np.maximum(without, prior)).sum(axis=0)
        self.flatness = 1 / np.sqrt(1 + np.pi / 8 * self.variance)
        for _ in range(3):
            self.pull = self.variance * self._settled(effect)

    def _settled(self, effect: Values) -> np.ndarray:
        """A pull is the variance times a slope that depends on the pull. This is one step."""
        return self._log_likelihood(effect, self.pull)[1]["gap"]

    def _log_likelihood(self, effect: Values, pull: np.ndarray) -> tuple[float, Values]:
        p, derivatives = self._winning(effect, gap := self._gap(effect, pull), self.data.outcome)
        total = np.log(p) @ ~self.is_tie  # a tie's derivatives are 0
        if "logit_tie" in effect:
            log_odds, more = self._tying(effect, gap)
            total += (self.is_tie * log_odds - np.logaddexp(0, log_odds)).sum()
            more = _times(more, self.is_tie - expit(log_odds))
            derivatives |= more | {"gap": derivatives["gap"] + more["gap"]}
        return total, derivatives

    def _root_information(self, effect: Values) -> list[Values]:
        p, derivatives = self._winning(effect, gap := self._gap(effect, self.pull), LEFT)
        parts = [_times(derivatives, ~self.is_tie * np.sqrt(p / np.maximum(1 - p, 1e-12)))]
        if "logit_tie" in effect:
            log_odds, derivatives = self._tying(effect, gap)
            parts.append(_times(derivatives, np.sqrt(expit(log_odds) * expit(-log_odds))))
        return parts

    def _gap(self, effect: Values, pull: np.ndarray) -> np.ndarray:
        score = effect["strength"]
        return (score[self.data.left] - score[self.data.right] - pull) * self.flatness

    def _winning(self, effect: Values, gap: np.ndarray, side: Any) -> tuple[np.ndarray, Values]:
        """The chance that ``side`` wins if there is no tie, and the derivatives of its log."""
        reliability = expit(effect["logit_reliability"])[self.data.worker]
        bias = effect["first"][self.data.worker] * self.flatness
        straight, backwards = expit(side * (bias + gap)), expit(side * (bias - gap))
        p = np.maximum(backwards + reliability * (straight - backwards), _TINY)
        scale = side * self.flatness / p
        one = scale * reliability * straight * (1 - straight)
        other = scale * (1 - reliability) * backwards * (1 - backwards)
        trust = (straight - backwards) * reliability * (1 - reliability) / p
        return p, {"gap": one - other, "first": one + other, "logit_reliability": trust}

    def _tying(self, effect: Values, gap: np.ndarray) -> tuple[np.ndarray, Values]:
        """The log-odds of a tie, and their derivatives."""
        fall = np.exp(-np.abs(gap))
        log_odds = effect["logit_tie"][self.data.worker] - np.abs(gap) / 2
        log_odds += np.log(2 * self.flatness / (1 + fall))
        tanh = np.copysign((1 - fall) / (1 + fall), gap)
        return log_odds, {"gap": -tanh * self.flatness / 2, "logit_tie": 1}

    def _slopes(self, derivatives: Values, rows: np.ndarray) -> list[Slopes]:
        data, by_gap = self.data, derivatives["gap"]
        own = [
            Slopes(name, rows, data.worker, x) for name, x in derivatives.items() if name != "gap"
        ]
        sides = (data.left, by_gap), (data.right, -by_gap)
        return own + [Slopes("strength", rows, *side) for side in sides]


def _times(derivatives: Values, factor: np.ndarray) -> Values:
    return {name: factor * each for name, each in derivatives.items()}
