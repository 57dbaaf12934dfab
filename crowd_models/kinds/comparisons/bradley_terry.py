"""Bradley and Terry's model, with Davidson's ties and the unreliable workers of Chen et al.

At the plain mode, each comparison is judged by scores that were fitted to it. With few comparisons
per item, workers then seem too reliable and the scores too close together. So, as in expectation
propagation (Minka 2001), each is judged by what the other comparisons say of its gap in score: a
normal distribution, over which a logistic curve is averaged by flattening it (MacKay 1992).
The same goes for its worker's reliability, which a few answers would otherwise bend to excuse them.
Where items and workers have many comparisons, this is the model's own likelihood.
"""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from crowd_models._util.arguments import TableLike
from crowd_models.inference.effects import (
    Effect,
    Effects,
    PooledModel,
    Values,
    of_type,
    probability,
)
from crowd_models.inference.laplace import Likelihood, Slopes
from crowd_models.kinds.comparisons.data import LEFT, RIGHT, TIE, Comparisons

if TYPE_CHECKING:
    import pymc as pm

_EFFECTS = {
    "strength": Effect(("item",), typical=1.2),
    "logit_reliability": Effect(("worker",), typical=1, centre=2, doubt=1),
    "first": Effect(("worker",), typical=0.3, centre=0, doubt=0.5),
}
_TIES = {"logit_tie": Effect(("worker",), typical=0.7, centre=-1.5, doubt=1.5)}
_PULLED = ("gap", "logit_reliability")
_FEW_ANSWERS = 3
_TINY = 1e-300


def bradley_terry(data: Comparisons | TableLike) -> pm.Model:
    """Each item has a score, and each worker a reliability, a position bias and a rate of ties.

    With d the left item's score less the right one's, r the worker's reliability, b their
    position bias and t their tie rate:

        P(tie) = t / (t + (1 - t) cosh(d / 2))
        P(left wins | no tie) = r logistic(b + d) + (1 - r) logistic(b - d)

    So a worker with r = 0.5 tells nothing, and one with r = 0 always answers backwards (Chen et al.
    2013). Ties follow Davidson (1970), and t is 0 if the data have none. Scores are pooled towards
    0, which keeps them finite, and the workers' log-odds towards the crowd's.

    Parameters
    ----------
    data
        `Comparisons`, or a table with one row per comparison.

    Returns
    -------
    pymc.Model
        For `sample` or `pm.sample`.

    Examples
    --------
    >>> cm.bradley_terry(cm.simulate("bradley_terry", random_seed=0).data).deterministics
    [score, reliability, position_bias, tie_rate]
    """
    from crowd_models.inference.observing import build  # it imports PyMC, which is slow

    data = of_type(Comparisons, data, Comparisons.from_long)
    n = np.bincount(data.worker, minlength=len(data.workers))
    met = np.bincount(np.append(data.left, data.right), minlength=len(data.items))
    information = {"strength": met / 10, "logit_reliability": n / 100}
    return build(MODEL, data, log_density, information | {"first": n / 6, "logit_tie": n / 8})


def effects(data: Comparisons) -> Effects:
    return _EFFECTS | (_TIES if (data.outcome == TIE).any() else {})


def variables(effect: Values, data: Comparisons, xp: ModuleType) -> Values:
    has_ties = "logit_tie" in effect
    return {
        "score": effect["strength"],
        "reliability": probability(effect["logit_reliability"], xp),
        "position_bias": effect["first"],
        "tie_rate": probability(effect["logit_tie"], xp) if has_ties else 0 * effect["first"],
    }


def chance(
    outcome: Any, given: Values, left: Any, right: Any, worker: Any, xp: ModuleType = np
) -> Any:
    """The probability of each outcome. Exponentials are per item and worker, for speed."""
    root, pull = xp.exp(given["score"] / 2), xp.exp(given["position_bias"])[worker]
    reliability, tie_rate = given["reliability"][worker], given["tie_rate"][worker]
    ratio = root[left] / root[right]
    tie = tie_rate / (tie_rate + (1 - tie_rate) * (ratio + 1 / ratio) / 2)
    straight = xp.where(outcome > 0, pull * ratio**2, 1) / (pull * ratio**2 + 1)
    backwards = xp.where(outcome > 0, pull, ratio**2) / (pull + ratio**2)
    decided = (1 - tie) * (backwards + reliability * (straight - backwards))
    return xp.where(xp.abs(outcome) > 0, decided, tie)


def log_density(outcome: Any, given: Values) -> Any:
    """One value per comparison."""
    import pytensor.tensor as pt

    left, right, worker = (given[f"vote_{name}"] for name in ("left", "right", "worker"))
    return pt.log(chance(outcome, given, left, right, worker, pt))


def draw(
    given: Values, data: Comparisons, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    left, tie = (chance(x, given, data.left, data.right, data.worker) for x in (LEFT, TIE))
    luck = rng.random(data.n_votes)
    outcome = np.select([luck < left, luck < left + tie], [LEFT, TIE], RIGHT)
    return outcome.astype(np.int8), given["score"]


MODEL = PooledModel(
    name="bradley_terry",
    factory=bradley_terry,
    dims={"score": ("item",)}
    | dict.fromkeys(("reliability", "position_bias", "tie_rate"), ("worker",)),
    effects=effects,
    variables=variables,
    draw=draw,
)


MODELS = {MODEL.name: MODEL}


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
