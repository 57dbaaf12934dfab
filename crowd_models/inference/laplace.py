"""The fast fit: the posterior's mode, and draws from the normal distribution around it.

The effects' spreads are estimated by empirical Bayes (MacKay 1992). A draw solves one sparse
least-squares problem with noise for its targets (Papandreou and Yuille 2010), so no covariance
matrix is formed, and time and memory are linear in the answers.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq, minimize

from crowd_models._util.work import report_progress
from crowd_models.inference.effects import Effect, Effects, Values

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 30
_SETTLED = 0.01  # the largest change in a log spread
_STEPS_PER_ROUND, _LAST_STEPS = 25, 500
_MOST_CG_STEPS, _CG_TOLERANCE = 300, 2e-3
_BLOCK_CELLS = 20_000_000


class Slopes(NamedTuple):
    """The derivative of the log-likelihood of unit ``row[v]`` by ``effect[at[v]]`` is ``value[v]``.

    Units are independent given the effects: items, or single answers.
    """

    effect: str
    row: np.ndarray
    at: np.ndarray
    value: np.ndarray


class Likelihood(NamedTuple):
    evaluate: Callable[[Values], tuple[float, list[Slopes]]]
    fisher: Callable[[Values], list[Slopes]] | None = None
    """Rows whose outer products add up to the Fisher information; by default, the units' slopes."""
    refresh: Callable[[Values], None] = lambda values: None
    """Called before each round, with each effect's rough variance as ``NAME_variance``."""
    smoothed: Callable[[Values], Values] = lambda information: {}
    """From each effect's information, steadier figures for those that ``fisher`` gives roughly."""


class Approximation:
    """The effects and their means as one vector, and its normal approximation."""

    def __init__(self, effects: Effects, sizes: Mapping[str, int], likelihood: Likelihood) -> None:
        self.effects, self.likelihood = effects, likelihood
        self.spreads = {name: effect.typical for name, effect in effects.items()}
        lengths = {name: sizes[effect.dims[0]] for name, effect in effects.items()}
        lengths |= {f"{name}_mean": 1 for name, effect in effects.items() if effect.doubt}
        ends = np.cumsum(list(lengths.values()))
        self.parts = {
            name: slice(end - length, end)
            for (name, length), end in zip(lengths.items(), ends, strict=True)
        }
        self.centre = np.concatenate(
            [np.full(n, effects[name.removesuffix("_mean")].centre) for name, n in lengths.items()]
        )
        self.mode = self.centre.copy()
        self.variance = np.zeros(len(self.mode))
        self.converged = False
        self.most_rounds = _MOST_ROUNDS

    def fit(self) -> "Approximation":
        information = self._information()
        for done in range(self.most_rounds):
            report_progress("Fitting", done / self.most_rounds)
            self._refresh(information)
            self._climb(information, _STEPS_PER_ROUND)
            information = self._information()
            if self._update_spreads(information) < _SETTLED and done >= _FEWEST_ROUNDS:
                break
        self._refresh(information)
        self.converged = self._climb(information, _LAST_STEPS)
        return self

    def values(self, vector: np.ndarray) -> Values:
        values: Values = {name: vector[part] for name, part in self.parts.items()}
        for name, effect in self.effects.items():
            values[f"{name}_mean"] = values.get(f"{name}_mean", [effect.centre])[0]
            values[f"{name}_spread"] = self.spreads[name]
            values[f"{name}_variance"] = self.variance[self.parts[name]]
        return values

    def draws(self, n_pairs: int, rng: np.random.Generator) -> Iterator[Values]:
        """Pairs of draws on opposite sides of the mode, so that their mean is the mode itself."""
        rows = sparse.vstack([self._rows(), self._prior()], format="csr")
        scale = 1 / np.sqrt(np.square(rows).sum(axis=0))
        rows = (rows @ sparse.diags_array(scale)).astype(np.float32)
        block = max(_BLOCK_CELLS // rows.shape[0], 1)
        for first in range(0, n_pairs, block):
            report_progress("Drawing", first / n_pairs)
            noise = rng.standard_normal((rows.shape[0], min(block, n_pairs - first)), np.float32)
            for step in _least_squares(rows, noise).T * scale:
                wider = rng.standard_normal(len(self.effects))
                yield self._drawn(step, wider)
                yield self._drawn(-step, wider)

    def _drawn(self, step: np.ndarray, wider: np.ndarray) -> Values:
        """The mode plus ``step``, with each spread ``wider`` standard errors from its estimate."""
        values, mode = self.values(self.mode + step), self.values(self.mode)
        for (name, effect), z in zip(self.effects.items(), wider, strict=True):
            from_prior = self.variance[self.parts[name]] / self.spreads[name] ** 2
            change = z / np.sqrt(2 * np.square(1 - from_prior).sum() + effect.spread_doubt**-2)
            own = step[self.parts[name]] - (values[f"{name}_mean"] - mode[f"{name}_mean"])
            values[name] += own * np.expm1(from_prior * change)
        return values

    def _prior(self) -> sparse.csr_array:
        """The matrix that turns the vector, less its centre, into standard normal numbers."""
        size = len(self.mode)
        own, by_mean = np.empty(size), sparse.csr_array((size, size))
        for name, effect in self.effects.items():
            own[self.parts[name]] = 1 / self.spreads[name]
            if effect.doubt:
                own[mean := self.parts[f"{name}_mean"]] = 1 / effect.doubt
                members = np.arange(size)[self.parts[name]]
                at = members, np.full(len(members), mean.start)
                by_mean += sparse.csr_array((own[members], at), (size, size))
        return sparse.diags_array(own, format="csr") - by_mean

    def _rows(self) -> sparse.csr_array:
        """The matrix whose square is the information in the answers."""
        values, fisher = self.values(self.mode), self.likelihood.fisher
        slopes = fisher(values) if fisher else self.likelihood.evaluate(values)[1]
        shape = max(each.row.max() for each in slopes) + 1, len(self.mode)
        rows = sparse.csr_array(shape)
        for effect, row, at, value in slopes:
            rows += sparse.csr_array((value, (row, at + np.int32(self.parts[effect].start))), shape)
        return rows

    def _information(self) -> np.ndarray:
        """On each parameter, if the others were known."""
        information = np.square(self._rows()).sum(axis=0)
        by_name = {name: information[part] for name, part in self.parts.items()}
        return np.concatenate(list((by_name | self.likelihood.smoothed(by_name)).values()))

    def _climb(self, information: np.ndarray, steps: int) -> bool:
        """Move towards the mode, in units of each parameter's rough standard deviation."""
        prior, start = self._prior(), self.mode
        unit = 1 / np.sqrt(information + np.square(prior).sum(axis=0))

        def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            vector = start + unit * step
            log_likelihood, slopes = self.likelihood.evaluate(self.values(vector))
            standard = prior @ (vector - self.centre)
            gradient = prior.T @ standard
            for effect, _, at, value in slopes:
                part = gradient[self.parts[effect]]
                part -= np.bincount(at, value, len(part))
            return standard @ standard / 2 - log_likelihood, unit * gradient

        # The tolerance is on the worst parameter, and the worst of more is worse by chance alone.
        options = {"maxiter": steps, "gtol": np.clip(5e-7 * len(start), 1e-3, 0.03), "ftol": 1e-12}
        result = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
        self.mode = start + unit * result.x
        return bool(np.abs(result.jac).max() < 0.1)

    def _refresh(self, information: np.ndarray) -> None:
        for name, spread in self.spreads.items():
            self.variance[self.parts[name]] = 1 / (information[self.parts[name]] + spread**-2)
        self.likelihood.refresh(self.values(self.mode))

    def _update_spreads(self, information: np.ndarray) -> float:
        """Returns the largest change of a log spread."""
        values, before = self.values(self.mode), np.log(list(self.spreads.values()))
        for name, effect in self.effects.items():
            ratio = information[self.parts[name]] * self.spreads[name] ** 2
            learned = (ratio / (1 + ratio)).sum() * (1 - bool(effect.doubt) / len(ratio))
            squares = np.square(values[name] - values[f"{name}_mean"]).sum()
            self.spreads[name] = _spread(squares, learned, effect)
        return float(np.abs(np.log(list(self.spreads.values())) - before).max())


def _spread(squares: float, learned: float, effect: Effect) -> float:
    """The most probable spread, if ``learned`` effects' worth of them are known from the data."""

    def slope(log: float) -> float:
        pull = (log - np.log(effect.typical)) / effect.spread_doubt**2
        return squares * np.exp(-2 * log) - learned - pull

    least = np.log(effect.typical) - 4
    return float(np.exp(least if slope(least) < 0 else brentq(slope, least, 20)))


def _least_squares(rows: sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """Conjugate gradients on the normal equations, for all columns of ``targets`` at once."""

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("pd,pd->d", a, b)

    residual = rows.T @ targets
    solution, direction = np.zeros_like(residual), residual.copy()
    size = first = dot(residual, residual)
    for _ in range(_MOST_CG_STEPS):
        if (size <= _CG_TOLERANCE**2 * first).all():
            break
        curved = rows.T @ (rows @ direction)
        length = size / np.maximum(dot(direction, curved), 1e-30)
        solution += length * direction
        residual -= length * curved
        size, last = dot(residual, residual), size
        direction = residual + size / np.maximum(last, 1e-30) * direction
    return solution
