"""The fast fit of `bradley_terry`: Laplace's approximation, with the reliabilities on a grid.

It takes turns to fit the scores given the workers, and to judge the workers given the scores. As in
expectation propagation (Minka 2001), each comparison is judged by what the others say.
"""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import expit

from crowd_models.core.fit import Draws
from crowd_models.inference.effects import Effect, Effects, Values
from crowd_models.inference.laplace import (
    Approximation,
    Likelihood,
    Slopes,
    one_blas_thread,
    paired,
)
from crowd_models.kinds.comparisons import design
from crowd_models.kinds.comparisons.choices import Given, Pairs, Sums, add_choices
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import LEFT, RIGHT, TIE, Comparisons
from crowd_models.kinds.comparisons.reliability import GRID, Reliabilities
from crowd_models.kinds.comparisons.tracking import Guide
from crowd_models.kinds.comparisons.weights import (
    Clusters,
    beyond_reliability,
    late_weights,
    twins_of,
)

_MOST_PASSES = 8
_SETTLED = 0.03  # the mean change in a log weight, a reliability and a score's shrinkage
_STRETCHES = (0.05, 2)
_TINY = 1e-12
_FARTHEST = 50  # log-odds whose exponential fits single precision
_POWERS = np.array([GRID**0, GRID], np.float32)
_BLOCK = 4096  # comparisons, whose cells stay in the processor's cache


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
        self.component = guide.component if guide else terms.component
        effects = {"strength": Effect(("item",), CONSTANTS.vague), **habits(data)}
        if guide:
            effects["tracking"] = Effect(("study",), CONSTANTS.vague)
        sizes = {dim: len(ids) for dim, ids in data.ids().items()} | {"study": 1}
        super().__init__(effects, sizes, Likelihood(terms.evaluate, terms.fisher))

    @one_blas_thread()
    def settled(self) -> Self:
        """The weights rest on the residuals of a fit, so it is made again until they settle.

        The first fit trusts everyone, so that nobody is judged on answers that count too much.
        """
        terms = self.terms
        clusters = Clusters(self.data)
        most = 1 / (1 + twins_of(self.data).echoes)

        def weights(score: np.ndarray, residuals: np.ndarray) -> np.ndarray:
            late = late_weights(self.data, score)
            return late * np.minimum(clusters.weights(late * residuals), most)

        self.approach()
        mode = self.values(self.mode)
        residuals = beyond_reliability(self.data, mode["strength"], terms.residuals(mode))
        terms.weigh(weights(mode["strength"], residuals), mode)
        self.likelihood = self.likelihood._replace(refresh=terms.judge_workers)
        for _ in range(_MOST_PASSES):
            trust = terms.trust
            self.approach()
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
        return self.finish()

    def _measure(self) -> None:
        """No row holds a parameter twice, so the squares add up without building the matrix."""
        self.information = np.zeros(len(self.mode))
        for effect, _, at, value in self.terms.information(self.values(self.mode)):
            part = self.information[self.parts[effect]]
            part += np.bincount(at, value, len(part))

    def estimates(self) -> Values:
        mode = self.values(self.mode)
        return {
            "score": mode["strength"],
            "reliability": GRID @ self.terms.workers.chances,
            "position_bias": mode.get("first", np.zeros(len(self.data.workers))),
        }

    def draws(self, n_pairs: int, rng: np.random.Generator) -> Draws:
        """The answers fix the scores times the crowd's slope, so the two are drawn together."""
        found = super().draws(n_pairs, rng)
        levels = rng.random((n_pairs, len(self.data.workers)))
        reliability = self.terms.workers.quantiles(paired(levels, 1 - levels))
        slope = np.sqrt((2 * reliability - 1) ** 2 @ self.terms.share)
        score = design.centred(found["strength"], self.component)
        score *= self.terms.slope / slope[:, None]
        return found | {"strength": score, "reliability": reliability.clip(_TINY, 1 - _TINY)}


class Terms:
    """The weighted log-likelihood and the scores' prior."""

    def __init__(self, data: Comparisons, leads: np.ndarray, guide: Guide | None = None) -> None:
        self.data = data
        self.guide = guide
        self.tastes = ["first", *control_effects(data)]
        self.leads = np.ascontiguousarray(np.column_stack([np.ones(data.n_votes), leads]))
        self.items = np.arange(len(data.items), dtype=np.int32)
        self.component = design.components_of(data)
        self.mimicry = design.mimicry(data) if design.sides_count(data) else np.zeros(data.n_votes)
        self.workers = Reliabilities.given(np.zeros((len(GRID), len(data.workers))))
        self.trust = np.full(data.n_votes, expit(CONSTANTS.typical_logit))
        """For each comparison, its worker's mean reliability in the others."""
        self.slope = 1.0
        """How steeply the whole crowd's choices follow the scores."""
        self.weight = np.ones(data.n_votes)
        self.prior = design.ScorePrior(
            np.zeros(len(self.items)), design.even_matches(data, self.weight)
        )
        # numba would compile again for each layout, and for arrays that are read-only.
        self._codes = [np.array(x, np.int32) for x in (data.left, data.right, data.worker)]
        self._seen = np.equal.outer(data.outcome, [LEFT, RIGHT, TIE]).astype(np.int8)

    @property
    def share(self) -> np.ndarray:
        """Each worker's share of the weight."""
        totals = np.bincount(self.data.worker, self.weight, len(self.data.workers))
        return totals / totals.sum()

    def prior_given(self, weight: np.ndarray, effect: Values) -> design.ScorePrior:
        score = self.slope * effect["strength"]
        variance = self.slope**2 * effect["strength_variance"]
        if self.guide is None:
            return design.ScorePrior.fitted(self.data, self.component, weight, score, variance)
        information = np.maximum(1 / variance - self.prior.precision, _TINY)
        is_seen = design.sum_by_item(self.data, weight) > 0
        unpooled = score + self.prior.precision * self._unexplained(effect) / information
        guided = self.guide.precision(unpooled * is_seen, information * is_seen)
        return design.ScorePrior.fitted(self.data, self.component, weight, score, variance, guided)

    def weigh(self, weight: np.ndarray, effect: Values) -> None:
        self.weight = weight
        self.prior = self.prior_given(weight, effect)

    def mirror(self) -> None:
        self.trust = 1 - self.trust
        self.workers = Reliabilities(self.workers.chances[::-1], is_mirrored=False)

    def evaluate(self, effect: Values) -> tuple[float, list[Slopes]]:
        total, sums = self._summed(effect)
        found = self._by_effect(effect, sums.by_item, sums.by_worker)
        for standard, rows in self._pooling(effect):
            total -= standard @ standard / 2
            found += [each._replace(value=-standard * each.value) for each in rows]
        return total, found

    def information(self, effect: Values) -> list[Slopes]:
        """Terms that add up to the squares of `fisher`."""
        sums = self._summed(effect, with_information=True)[1]
        on_item = design.sum_by_item(self.data, sums.on_gap)
        found = self._by_effect(effect, on_item, sums.on_worker.diagonal(axis1=1, axis2=2))
        pooling = [each for _, rows in self._pooling(effect) for each in rows]
        return found + [each._replace(value=each.value**2) for each in pooling]

    def fisher(self, effect: Values) -> list[Slopes]:
        """A row for each comparison holds all that involves its gap. The rest is on its worker
        alone, and adds up to a few rows for each worker."""
        data = self.data
        sums = self._summed(effect, with_information=True)[1]
        by_gap = np.sqrt(sums.on_gap)
        by_habit = sums.across.T / np.maximum(by_gap, _TINY)
        rest = sums.on_worker
        for j, k in np.ndindex(rest.shape[1:]):
            rest[:, j, k] -= np.bincount(data.worker, by_habit[j] * by_habit[k], len(rest))
        sizes, directions = np.linalg.eigh(rest)
        roots = directions * np.sqrt(sizes.clip(0))[:, None]

        rows = len(self.items) + 1 + np.arange(data.n_votes, dtype=np.int32)
        own_rows = rows[-1] + 1 + np.arange(sizes.size)
        workers = np.arange(len(rest)).repeat(len(by_habit))
        found = [each for _, pooling in self._pooling(effect) for each in pooling]
        found.append(Slopes("strength", rows, data.left, by_gap))
        found.append(Slopes("strength", rows, data.right, -by_gap))
        for k, name in self._habits_in(effect):
            found.append(Slopes(name, rows, data.worker, by_habit[k]))
            found.append(Slopes(name, own_rows, workers, roots[:, k].ravel()))
        return found

    def _summed(self, effect: Values, with_information: bool = False) -> tuple[float, Sums]:
        """The log-likelihood with the prior's matches, but without its pooling."""
        own = self.leads, self.mimicry, self.weight, self.trust, self.prior.matches
        left, right, worker = self._codes
        pairs = Pairs(left, right, worker, self._seen, *own)
        strength = np.array(effect["strength"])
        tastes, tie_odds = self._habits(effect)
        side_odds = np.exp(tastes[:, 0].clip(-_FARTHEST, _FARTHEST))
        given = Given(strength, tastes, side_odds, tie_odds, self.slope)
        n_habits = len(self.tastes) + 1
        n_pairs = self.data.n_votes * with_information
        sums = Sums(
            by_item=np.zeros(len(strength)),
            by_worker=np.zeros((len(tastes), n_habits)),
            on_gap=np.zeros(n_pairs),
            across=np.zeros((n_pairs, n_habits)),
            on_worker=np.zeros((len(tastes) * with_information, n_habits, n_habits)),
        )
        return add_choices(pairs, given, sums), sums

    def _by_effect(
        self, effect: Values, by_item: np.ndarray, by_worker: np.ndarray
    ) -> list[Slopes]:
        workers = np.arange(len(by_worker))
        own = [
            Slopes(name, workers, workers, by_worker[:, k]) for k, name in self._habits_in(effect)
        ]
        return [Slopes("strength", self.items, self.items, by_item), *own]

    def _habits_in(self, effect: Values) -> list[tuple[int, str]]:
        return [(k, name) for k, name in enumerate([*self.tastes, "logit_tie"]) if name in effect]

    def _habits(self, effect: Values) -> tuple[np.ndarray, np.ndarray]:
        """By worker: their tastes for the left side and each control, and their odds of a tie."""
        none = np.zeros(len(self.data.workers))
        tie_odds = np.exp(effect["logit_tie"].clip(-30, 30)) if "logit_tie" in effect else none
        return np.column_stack([effect.get(name, none) for name in self.tastes]), tie_odds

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
        tie_odds = self._habits(effect)[1][self.data.worker]
        decided = 1 / (1 + tie_odds / np.cosh(gap.clip(-_FARTHEST, _FARTHEST) / 2))
        straight, backwards = _chances(gap, bias)
        mean = decided * (2 * (backwards + self.trust * (straight - backwards)) - 1)
        return (self.data.outcome - mean) / np.sqrt(np.maximum(decided - mean**2, _TINY))

    def judge_workers(self, effect: Values) -> None:
        """In single precision, whose logs and exponentials are several times as fast."""
        worker, n_workers = self.data.worker, len(self.data.workers)
        weight = (self.weight * (self.data.outcome != TIE)).astype(np.float32)
        straight, backwards = self._forecasts(effect, weight)
        lean = (straight - backwards) / (straight + backwards)
        # Comparisons by cells: the log of each choice's chance, over that of a worker who guesses.
        logs = np.outer(lean, 2 * _POWERS[1] - 1)
        logs += 1
        np.log(logs, out=logs)
        starts = np.arange(len(worker) + 1, dtype=np.int32)
        by_worker = sparse.csc_array((weight, worker, starts), (n_workers, len(worker)))
        self.workers = Reliabilities.given((by_worker @ logs).T.astype(float))

        chances = np.maximum(self.workers.chances.T, _TINY).astype(np.float32, order="C")
        self.trust = np.empty(len(worker))
        for first in range(0, len(worker), _BLOCK):
            some = slice(first, first + _BLOCK)
            without_it = chances.take(worker[some], 0) * np.exp(-weight[some, None] * logs[some])
            total, moment = (without_it @ powers for powers in _POWERS)
            self.trust[some] = moment / total
        self.slope = float(np.sqrt(self.share @ self.workers.mean_square_slope()))

    def _forecasts(self, effect: Values, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chance of each choice from a straight and a backwards worker, given the others."""
        data = self.data
        gap, bias = ((data.outcome * x).astype(np.float32) for x in self._gap_and_bias(effect))
        trust = self.trust.astype(np.float32)
        variance = effect["strength_variance"].astype(np.float32)
        variance = variance.take(data.left) + variance.take(data.right)
        straight, backwards = _chances(gap, bias)
        pull = trust * straight * (1 - straight) - (1 - trust) * backwards * (1 - backwards)
        gap -= variance * pull / (trust * straight + (1 - trust) * backwards)
        gap /= np.sqrt(1 + np.pi / 8 * variance)  # to average over its error (MacKay 1992)

        def loss(stretch: float) -> float:
            straight, backwards = _chances(float(stretch) * gap, bias)
            return -np.sum(weight * np.log(trust * straight + (1 - trust) * backwards), dtype=float)

        # Gaps that are too wide for everyone are the fault of the scores, and not of any worker.
        gap *= minimize_scalar(loss, bounds=_STRETCHES, options={"xatol": 0.01}).x
        return _chances(gap, bias)

    def _gap_and_bias(self, effect: Values) -> tuple[np.ndarray, np.ndarray]:
        """The bias is what the left item gains from its side and its controls."""
        data = self.data
        gap = effect["strength"].take(data.left) - effect["strength"].take(data.right)
        tastes = self._habits(effect)[0].take(data.worker, axis=0)
        return gap, np.einsum("vk,vk->v", tastes, self.leads)


def _chances(gap: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """That a straight and a backwards worker pick the item that has this gap and this bias."""
    straight, backwards = (np.minimum(x, _FARTHEST) for x in (-gap - bias, gap - bias))
    return 1 / (1 + np.exp(straight)), 1 / (1 + np.exp(backwards))
