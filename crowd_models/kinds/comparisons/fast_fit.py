"""The fast fit of `bradley_terry`: Laplace's approximation, with the reliabilities on a grid.

It takes turns to fit the scores given the workers, and to judge the workers given the scores. As in
expectation propagation (Minka 2001), each comparison is judged by what the others say.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from crowd_models.inference.effects import Effect, Effects, Values
from crowd_models.inference.laplace import Approximation, Likelihood, Slopes
from crowd_models.kinds.comparisons import design
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import LEFT, TIE, Comparisons
from crowd_models.kinds.comparisons.reliability import GRID, Reliabilities, shift_of
from crowd_models.kinds.comparisons.tracking import Guide
from crowd_models.kinds.comparisons.weights import Clusters, beyond_reliability, late_weights

_MOST_PASSES = 8
_SETTLED = 0.03  # the mean change in a log weight, a reliability and a score's shrinkage
_STRETCHES = (0.05, 2)
_TINY = 1e-12


def habits(data: Comparisons) -> Effects:
    """The workers' effects, other than reliability, that these answers can show."""
    first = {"first": CONSTANTS.first} if design.sides_count(data) else {}
    ties = {"logit_tie": CONSTANTS.logit_tie} if (data.outcome == TIE).any() else {}
    return first | ties | dict.fromkeys(control_effects(data), CONSTANTS.control)


def control_effects(data: Comparisons) -> list[str]:
    return [f"control_{k}" for k in range(len(data.control_names))]


class FastFit(Approximation):
    def __init__(
        self, data: Comparisons, leads: np.ndarray | None = None, guide: Guide | None = None
    ) -> None:
        """``leads`` are those of the whole study, if these comparisons are a part of it."""
        self.data = data
        self.terms = terms = Terms(data, data.leads if leads is None else leads, guide)
        self.component = guide.component if guide else design.components_of(data)
        effects = {"strength": Effect(("item",), CONSTANTS.vague), **habits(data)}
        if guide:
            effects["tracking"] = Effect(("study",), CONSTANTS.vague)
        sizes = {dim: len(ids) for dim, ids in data.ids().items()} | {"study": 1}
        super().__init__(effects, sizes, Likelihood(terms.evaluate, terms.fisher))

    def settled(self) -> Self:
        """The weights rest on the residuals of a fit, so it is made again until they settle.

        The first fit trusts everyone, so that nobody is judged on answers that count too much.
        """
        terms = self.terms
        clusters = Clusters(self.data)

        def weights(score: np.ndarray, residuals: np.ndarray) -> np.ndarray:
            late = late_weights(self.data, score)
            return late * clusters.weights(late * residuals)

        self.fit()
        mode = self.values(self.mode)
        residuals = beyond_reliability(self.data, mode["strength"], terms.residuals(mode))
        terms.weigh(weights(mode["strength"], residuals), mode)
        self.likelihood = self.likelihood._replace(refresh=terms.judge_workers)
        for _ in range(_MOST_PASSES):
            trust = terms.trust
            self.fit()
            if terms.workers.is_mirrored:
                self.mode[self.parts["strength"]] *= -1
                self.mode[self.parts.get("tracking", slice(0))] *= -1
                terms.mirror()
            mode = self.values(self.mode)
            weight = weights(mode["strength"], terms.residuals(mode))
            change = np.abs(np.log(weight / terms.weight)) + np.abs(trust - terms.trust)
            pooling = terms.prior_given(weight, mode).precision - terms.prior.precision
            if change.mean() + np.median(np.abs(pooling) * mode["strength_variance"]) < _SETTLED:
                break
            terms.weigh(weight, mode)
        return self

    def _information(self) -> np.ndarray:
        """No row holds a parameter twice, so the squares add up without building the matrix."""
        information = np.zeros(len(self.mode))
        for effect, _, at, value in self.terms.fisher(self.values(self.mode)):
            part = information[self.parts[effect]]
            part += np.bincount(at, value**2, len(part))
        return information

    def estimates(self) -> Values:
        mode = self.values(self.mode)
        return {
            "score": mode["strength"],
            "reliability": GRID @ self.terms.workers.chances,
            "position_bias": mode.get("first", np.zeros(len(self.data.workers))),
        }

    def draws(self, n_pairs: int, rng: np.random.Generator) -> Iterator[Values]:
        """The answers fix the scores times the crowd's slope, so the two are drawn together."""
        share = self.terms.share
        around_the_mode = super().draws(n_pairs, rng)
        for pair in zip(around_the_mode, around_the_mode, strict=True):
            levels = rng.random(len(self.data.workers))
            for values, level in zip(pair, (levels, 1 - levels), strict=True):
                reliability = self.terms.workers.quantiles(level).clip(_TINY, 1 - _TINY)
                slope = np.sqrt(share @ (2 * reliability - 1) ** 2)
                score = design.centred(values["strength"], self.component)
                score *= self.terms.slope / slope
                yield values | {"strength": score, "reliability_shift": shift_of(reliability)}


class Terms:
    """The weighted log-likelihood and the scores' prior. To tie and to win are two choices."""

    def __init__(self, data: Comparisons, leads: np.ndarray, guide: Guide | None = None) -> None:
        self.data = data
        self.leads = dict(zip(control_effects(data), leads.T, strict=True))
        self.guide = guide
        self.is_decided = data.outcome != TIE
        self.row = np.arange(data.n_votes, dtype=np.int32)
        self.items = np.arange(len(data.items), dtype=np.int32)
        self.mimicry = design.mimicry(data) if design.sides_count(data) else 0 * self.row
        self.workers = Reliabilities.given(np.zeros((len(GRID), len(data.workers))))
        self.trust = np.full(data.n_votes, expit(CONSTANTS.typical_logit))
        """For each comparison, its worker's mean reliability in the others."""
        self.slope = 1.0
        """How steeply the whole crowd's choices follow the scores."""
        self.weight = np.ones(data.n_votes)
        self.prior = design.ScorePrior(
            np.zeros(len(self.items)), design.even_matches(data, self.weight)
        )

    @property
    def share(self) -> np.ndarray:
        """Each worker's share of the weight."""
        totals = np.bincount(self.data.worker, self.weight, len(self.data.workers))
        return totals / totals.sum()

    def prior_given(self, weight: np.ndarray, effect: Values) -> design.ScorePrior:
        score = self.slope * effect["strength"]
        variance = self.slope**2 * effect["strength_variance"]
        if self.guide is None:
            return design.ScorePrior.fitted(self.data, weight, score, variance)
        information = np.maximum(1 / variance - self.prior.precision, _TINY)
        is_seen = design.sum_by_item(self.data, weight) > 0
        unpooled = score + self.prior.precision * self._unexplained(effect) / information
        guided = self.guide.precision(unpooled * is_seen, information * is_seen)
        return design.ScorePrior.fitted(self.data, weight, score, variance, guided)

    def weigh(self, weight: np.ndarray, effect: Values) -> None:
        self.weight = weight
        self.prior = self.prior_given(weight, effect)

    def mirror(self) -> None:
        self.trust = 1 - self.trust
        self.workers = Reliabilities(self.workers.chances[::-1], is_mirrored=False)

    def evaluate(self, effect: Values) -> tuple[float, list[Slopes]]:
        gap, bias = self._gap_and_bias(effect)
        p, slopes = self._winning(self.data.outcome, gap, bias)
        total = np.log(p) @ (self.weight * self.is_decided)
        slopes = _times(slopes, self.weight)  # those of a tie are 0
        choices = [(*self._matching(effect, gap), self.prior.matches, 1 / 2)]
        if "logit_tie" in effect:
            choices.append((*self._tying(effect, gap), self.weight, ~self.is_decided))
        for log_odds, more, weight, seen in choices:
            total += weight @ (seen * log_odds - np.logaddexp(0, log_odds))
            more = _times(more, weight * (seen - expit(log_odds)))
            slopes |= {name: slopes.get(name, 0) + each for name, each in more.items()}
        found = self._by_effect(effect, slopes, self.row)
        for standard, rows in self._pooling(effect):
            total -= standard @ standard / 2
            found += [each._replace(value=-standard * each.value) for each in rows]
        return total, found

    def fisher(self, effect: Values) -> list[Slopes]:
        gap, bias = self._gap_and_bias(effect)
        p, slopes = self._winning(LEFT, gap, bias)
        odds = p / np.maximum(1 - p, _TINY)
        parts = [_times(slopes, np.sqrt(self.weight * self.is_decided * odds))]
        choices = [(*self._matching(effect, gap), self.prior.matches)]
        if "logit_tie" in effect:
            choices.append((*self._tying(effect, gap), self.weight))
        for log_odds, slopes, weight in choices:
            parts.append(_times(slopes, np.sqrt(weight * expit(log_odds) * expit(-log_odds))))
        found = [each for _, rows in self._pooling(effect) for each in rows]
        for k, part in enumerate(parts):
            first_row = len(self.items) + 1 + k * len(self.row)
            found += self._by_effect(effect, part, first_row + self.row)
        return found

    def _unexplained(self, effect: Values) -> np.ndarray:
        """The scores, less their prior mean."""
        mean = effect["tracking"] * self.guide.score if self.guide else 0
        return self.slope * effect["strength"] - mean

    def _pooling(self, effect: Values) -> list[tuple[np.ndarray, list[Slopes]]]:
        """The numbers that the scores' prior makes standard normal, with their derivatives."""
        root = np.sqrt(self.prior.precision)
        standard = root * self._unexplained(effect)
        rows = [Slopes("strength", self.items, self.items, root * self.slope)]
        if self.guide is None:
            return [(standard, rows)]
        rows.append(Slopes("tracking", self.items, 0 * self.items, -root * self.guide.score))
        zero, unit = self.items[:1], np.array([1 / CONSTANTS.tracking_doubt])
        own = Slopes("tracking", zero + len(self.items), zero, unit)
        return [(standard, rows), (unit * effect["tracking"], [own])]

    def residuals(self, effect: Values) -> np.ndarray:
        """Pearson's, of the outcome as a number from -1 to 1."""
        gap, bias = self._gap_and_bias(effect)
        decided = expit(-self._tying(effect, gap)[0]) if "logit_tie" in effect else 1
        mean = decided * (2 * self._winning(LEFT, gap, bias)[0] - 1)
        return (self.data.outcome - mean) / np.sqrt(np.maximum(decided - mean**2, _TINY))

    def judge_workers(self, effect: Values) -> None:
        worker, n_workers = self.data.worker, len(self.data.workers)
        weight = self.weight * self.is_decided
        straight, backwards = self._forecasts(effect)

        def log_chance(reliability: float) -> np.ndarray:
            return weight * np.log(backwards + reliability * (straight - backwards) + _TINY)

        evidence = [np.bincount(worker, log_chance(each), n_workers) for each in GRID]
        self.workers = Reliabilities.given(np.array(evidence))
        total, moment = np.zeros((2, len(worker)))
        for reliability, chances in zip(GRID, self.workers.chances, strict=True):
            without_it = chances[worker] * np.exp(-log_chance(reliability))
            total += without_it
            moment += without_it * reliability
        self.trust = moment / total
        self.slope = float(np.sqrt(self.share @ self.workers.mean_square_slope()))

    def _forecasts(self, effect: Values) -> tuple[np.ndarray, np.ndarray]:
        """The chance of each choice from a straight and a backwards worker, given the others."""
        data = self.data
        gap, bias = self._gap_and_bias(effect)
        variance = effect["strength_variance"][data.left] + effect["strength_variance"][data.right]
        gap = gap - variance * self._winning(data.outcome, gap, bias)[1]["gap"]
        gap /= np.sqrt(1 + np.pi / 8 * variance)  # to average over its error (MacKay 1992)

        def loss(stretch: float) -> float:
            p = self._winning(data.outcome, stretch * gap, bias)[0]
            return -np.log(p) @ (self.weight * self.is_decided)

        # Gaps that are too wide for everyone are the fault of the scores, and not of any worker.
        gap *= minimize_scalar(loss, bounds=_STRETCHES, options={"xatol": 0.01}).x
        return expit(data.outcome * (bias + gap)), expit(data.outcome * (bias - gap))

    def _gap_and_bias(self, effect: Values) -> tuple[np.ndarray, np.ndarray]:
        """The bias is what the left item gains from its side and its controls."""
        worker = self.data.worker
        gap = effect["strength"][self.data.left] - effect["strength"][self.data.right]
        bias = effect["first"][worker] if "first" in effect else 0 * gap
        return gap, sum((effect[name][worker] * lead for name, lead in self.leads.items()), bias)

    def _winning(
        self, side: np.ndarray | int, gap: np.ndarray, bias: np.ndarray
    ) -> tuple[np.ndarray, Values]:
        """The chance that ``side`` wins if there is no tie, and the derivatives of its log."""
        straight = expit(side * (bias + gap))
        backwards = expit(side * (bias - gap))
        p = np.maximum(backwards + self.trust * (straight - backwards), _TINY)
        one = side * self.trust * straight * (1 - straight) / p
        other = side * (1 - self.trust) * backwards * (1 - backwards) / p
        by_bias = one + other
        return p, {"gap": one - other, "first": by_bias} | _times(self.leads, by_bias)

    def _tying(self, effect: Values, gap: np.ndarray) -> tuple[np.ndarray, Values]:
        """The log-odds of a tie, and their derivatives."""
        log_cosh = np.logaddexp(gap / 2, -gap / 2) - np.log(2)
        log_odds = effect["logit_tie"][self.data.worker] - log_cosh
        return log_odds, {"gap": -np.tanh(gap / 2) / 2, "logit_tie": 1}

    def _matching(self, effect: Values, gap: np.ndarray) -> tuple[np.ndarray, Values]:
        """The log-odds in the prior's even matches, and their derivatives."""
        bias = effect["first"][self.data.worker] if "first" in effect else 0
        return self.slope * gap + self.mimicry * bias, {"gap": self.slope, "first": self.mimicry}

    def _by_effect(self, effect: Values, slopes: Values, rows: np.ndarray) -> list[Slopes]:
        data = self.data
        own = [Slopes(name, rows, data.worker, x) for name, x in slopes.items() if name in effect]
        left = Slopes("strength", rows, data.left, slopes["gap"])
        return [*own, left, Slopes("strength", rows, data.right, -slopes["gap"])]


def _times(derivatives: Values, factor: np.ndarray) -> Values:
    return {name: factor * each for name, each in derivatives.items()}
