"""The fast fit: the posterior's mode, and draws from the normal distribution around it.

The effects' spreads are estimated by empirical Bayes (MacKay 1992). In a large study a draw solves
one sparse least-squares problem with noise for its targets (Papandreou and Yuille 2010), so time
and memory are linear in the answers.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import brentq, minimize
from threadpoolctl import ThreadpoolController

from crowd_models._util.work import in_threads, report_progress
from crowd_models.core.fit import Draws
from crowd_models.inference.effects import Effect, Effects, Values

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 30
_SETTLED = 0.01  # the largest change in a log spread
_STEPS_PER_ROUND, _LAST_STEPS = 25, 500
_NEAR = 0.03  # standard deviations from the mode, at which a round may stop
_MOST_CG_STEPS, _CG_TOLERANCE = 300, 2e-3
_BLOCK_CELLS, _BLOCKS_AT_ONCE = 12_000_000, 2  # these bound the memory that drawing takes
# The time of each way to draw, in multiplications of dense matrices.
_PER_SPARSE_PRODUCT, _PER_CG_ENTRY = 50, 400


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
    """The log-likelihood, and slopes that add up to its gradient, in whatever rows."""
    fisher: Callable[[Values], list[Slopes]]
    """Rows whose outer products add up to the Fisher information."""
    refresh: Callable[[Values], None] = lambda values: None
    """Called before each round, with each effect's rough variance as ``NAME_variance``."""
    smoothed: Callable[[Values], Values] = lambda information: {}
    """From each effect's information, steadier figures for those that ``fisher`` gives roughly."""


_thread_pools = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's and SciPy's BLAS each keep threads spinning, which makes small products many times
    slower. Their sums would also depend on the number of cores."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


class Approximation:
    """The effects and their means as one vector, and its normal approximation."""

    def __init__(self, effects: Effects, sizes: Mapping[str, int], likelihood: Likelihood) -> None:
        self.effects, self.likelihood = effects, likelihood
        self.spreads = {name: effect.typical for name, effect in effects.items()}
        lengths = {name: sizes[effect.dims[0]] for name, effect in effects.items()}
        lengths |= {f"{name}_mean": 1 for name, effect in effects.items() if effect.doubt}
        ends = np.cumsum(list(lengths.values())).tolist()
        self.parts = {
            name: slice(end - length, end)
            for (name, length), end in zip(lengths.items(), ends, strict=True)
        }
        self.centre = np.concatenate(
            [np.full(n, effects[name.removesuffix("_mean")].centre) for name, n in lengths.items()]
        )
        self.mode = self.centre.astype(float)
        self.information = np.zeros(len(self.mode))
        self.deviations = self._deviations()
        self.converged = False

    @one_blas_thread()
    def fit(self, most_rounds: int = _MOST_ROUNDS) -> Self:
        self.approach(most_rounds)
        return self.finish()

    def approach(self, most_rounds: int = _MOST_ROUNDS) -> None:
        """Settle the spreads, with the effects near their mode."""
        self._measure()
        changes = dict.fromkeys(self.effects, 0.0)
        for done in range(1, most_rounds + 1):
            report_progress("Fitting", (done - 1) / most_rounds)
            self.likelihood.refresh(self.values(self.mode))
            self._climb(_STEPS_PER_ROUND, _NEAR)
            self._measure()
            changes = self._update_spreads(changes)
            if max(map(abs, changes.values())) < _SETTLED and done >= _FEWEST_ROUNDS:
                break

    def finish(self) -> Self:
        """Climb the rest of the way."""
        # The tolerance is on the worst parameter, and the worst of more is worse by chance alone.
        self.converged = self._climb(_LAST_STEPS, np.clip(5e-7 * len(self.mode), 1e-3, _NEAR))
        return self

    def values(self, vector: np.ndarray) -> Values:
        values: Values = {name: vector[part] for name, part in self.parts.items()}
        for name, effect in self.effects.items():
            values[f"{name}_mean"] = values.get(f"{name}_mean", [effect.centre])[0]
            precision = self.information[self.parts[name]] + self.spreads[name] ** -2
            values[f"{name}_variance"] = 1 / precision
        return values

    @one_blas_thread()
    def draws(self, n_pairs: int, rng: np.random.Generator) -> Draws:
        """Pairs of draws on opposite sides of the mode, so that their mean is the mode itself."""
        report_progress("Drawing")
        prior = self.deviations.multiply(self._prior_roots()[:, None]).astype(np.float32)
        steps = _normal_steps(sparse.vstack([self._rows(), prior], format="csr"), n_pairs, rng)
        own = self.deviations @ steps
        for name, effect in self.effects.items():
            # A spread is in doubt too, and scales an effect as far as that comes from its prior.
            part = self.parts[name]
            from_prior = 1 / (1 + self.information[part] * self.spreads[name] ** 2)
            error = (2 * np.square(1 - from_prior).sum() + effect.spread_doubt**-2) ** -0.5
            steps[part] += own[part] * np.expm1(np.outer(from_prior, rng.normal(0, error, n_pairs)))
        vectors = paired(self.mode + steps.T, self.mode - steps.T)
        return {
            name: vectors[:, part if name in self.effects else part.start]
            for name, part in self.parts.items()
        }

    def _deviations(self) -> sparse.csr_array:
        """The matrix that takes each effect's mean from it. That makes the prior independent."""
        size = len(self.mode)
        mean = np.full(size, -1, np.int32)
        for name, effect in self.effects.items():
            if effect.doubt:
                mean[self.parts[name]] = self.parts[f"{name}_mean"].start
        members = np.flatnonzero(mean >= 0).astype(np.int32)
        means = sparse.csr_array((np.ones(len(members)), (members, mean[members])), (size, size))
        return sparse.eye_array(size, format="csr") - means

    def _prior_roots(self) -> np.ndarray:
        """One over the prior standard deviation of each of the deviations."""
        sds = self.spreads | {f"{name}_mean": x.doubt for name, x in self.effects.items()}
        return np.concatenate(
            [np.full(part.stop - part.start, 1 / sds[name]) for name, part in self.parts.items()]
        )

    def _rows(self) -> sparse.csr_array:
        """The matrix whose square is the information in the answers."""
        slopes = self.likelihood.fisher(self.values(self.mode))
        row = np.concatenate([each.row for each in slopes], dtype=np.int32)
        at = np.concatenate([x.at + self.parts[x.effect].start for x in slopes], dtype=np.int32)
        value = np.concatenate([each.value for each in slopes], dtype=np.float32)
        rows = sparse.csr_array((value, (row, at)), (row.max() + 1, len(self.mode)))
        rows.eliminate_zeros()
        return rows

    def _measure(self) -> None:
        """The information on each parameter, if the others were known."""
        information = _column_squares(self._rows())
        by_name = {name: information[part] for name, part in self.parts.items()}
        self.information = np.concatenate(
            list((by_name | self.likelihood.smoothed(by_name)).values())
        )

    def _climb(self, steps: int, tolerance: float) -> bool:
        """Move towards the mode, in units of each parameter's rough standard deviation."""
        start = self.mode
        precision = self._prior_roots() ** 2
        transposed = self.deviations.T
        unit = 1 / np.sqrt(self.information + abs(transposed) @ precision)

        def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            vector = start + unit * step
            log_likelihood, slopes = self.likelihood.evaluate(self.values(vector))
            deviation = self.deviations @ (vector - self.centre)
            gradient = transposed @ (precision * deviation)
            for effect, _, at, value in slopes:
                part = gradient[self.parts[effect]]
                part -= np.bincount(at, value, len(part))
            return precision @ deviation**2 / 2 - log_likelihood, unit * gradient

        options = {"maxiter": steps, "gtol": tolerance, "ftol": 1e-12}
        result = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
        self.mode = start + unit * result.x
        return bool(np.abs(result.jac).max() < 0.1)

    def _update_spreads(self, last: dict[str, float]) -> dict[str, float]:
        """Returns the change of each log spread, given the ``last``. Effects move with theirs."""
        deviation = self.deviations @ (self.mode - self.centre)
        changes = {}
        for name, effect in self.effects.items():
            part = self.parts[name]
            information = self.information[part]
            before = self.spreads[name]
            pull = deviation[part] * (information + before**-2)
            change = np.log(_spread(pull, information, effect, before) / before)
            if change * last[name] < 0:  # the last went too far, so a secant finds the way back
                change *= last[name] / (last[name] - change)
            self.spreads[name] = after = before * np.exp(change)
            self.mode[part] += pull / (information + after**-2) - deviation[part]
            changes[name] = change
        return changes


def paired(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The rows of each in turn."""
    return np.stack([one, other], axis=1).reshape(2 * len(one), *one.shape[1:])


def _spread(pull: np.ndarray, information: np.ndarray, effect: Effect, before: float) -> float:
    """The most probable spread near ``before``, if the answers gave each effect a normal
    likelihood, whose mean times its ``information`` is its ``pull``."""
    freedom = 1 - bool(effect.doubt) / len(pull)

    def slope(log: float) -> float:
        precision = np.exp(-2 * log)
        variance = 1 / (information + precision)
        squares = np.square(pull * variance).sum()
        prior = (log - np.log(effect.typical)) / effect.spread_doubt**2
        return squares * precision - freedom * (information @ variance) - prior

    least, most = np.log(effect.typical) - 4, np.log(before) + 1
    if slope(least) < 0 or slope(most) > 0:
        return float(np.exp(least if slope(least) < 0 else most))
    return float(np.exp(brentq(slope, least, most, xtol=_SETTLED / 100)))


def _column_squares(rows: sparse.csr_array) -> np.ndarray:
    return np.bincount(rows.indices, np.square(rows.data, dtype=float), rows.shape[1])


def _normal_steps(rows: sparse.csr_array, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Columns drawn from the normal distribution whose precision is the square of ``rows``.

    Cholesky's factor and conjugate gradients give the same distribution, so the quicker is used.
    """
    n_rows, size = rows.shape
    n_products = np.square(np.diff(rows.indptr), dtype=float).sum()
    dense_work = size**3 / 3 + size**2 * n_draws + _PER_SPARSE_PRODUCT * n_products
    if dense_work < _PER_CG_ENTRY * rows.nnz * n_draws:
        rows = rows.astype(float)
        root = cholesky((rows.T @ rows).toarray("F"), overwrite_a=True, check_finite=False)
        return solve_triangular(root, rng.standard_normal((size, n_draws)), check_finite=False)

    scale = (_column_squares(rows) ** -0.5).astype(np.float32)
    rows.data *= scale[rows.indices]

    def solved(block: tuple[np.ndarray, int]) -> np.ndarray:
        columns, seed = block
        noise = np.random.default_rng(seed).standard_normal((n_rows, len(columns)), np.float32)
        return _conjugate_gradients(rows, rows.T @ noise)

    n_blocks = min(n_rows * n_draws // _BLOCK_CELLS + 1, n_draws)
    seeds = rng.integers(2**63, size=n_blocks)
    blocks = zip(np.array_split(np.arange(n_draws), n_blocks), seeds, strict=True)
    return np.hstack(in_threads(solved, blocks, _BLOCKS_AT_ONCE), dtype=float) * scale[:, None]


def _conjugate_gradients(rows: sparse.csr_array, residual: np.ndarray) -> np.ndarray:
    """Solves ``rows.T @ rows @ x = residual``, for all its columns at once."""

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("pd,pd->d", a, b)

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
