"""ArviZ's r_hat and ESS, on the parameters that mix most slowly.

Over every parameter they cost more than a Gibbs run. So a cheap screen of all parameters finds
those whose batch means wander most and whose half-chains differ most, and ArviZ judges those.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from crowd_models._util.errors import Problem
from crowd_models._util.wording import option

MAX_R_HAT = 1.01
MIN_ESS = 400
_BATCHES = 20
_FEWEST_DRAWS = 4


class Mixing(NamedTuple):
    """The worst r_hat and bulk ESS among ``checked`` of the ``total`` parameters that vary."""

    max_r_hat: float
    min_ess: float
    checked: int
    total: int

    def is_poor(self, chains: int, draws: int) -> bool:
        """Is it worth more sweeps? The bar on r_hat allows for the noise of a short run, and for
        the parameters that were not checked."""
        return self.min_ess < chains * draws / 5 or self.max_r_hat > 1 + 8 / min(draws, 1000)

    def problems(self, divergences: int = 0) -> list[Problem]:
        """What is wrong, and what to do about it."""
        found = {}
        if self.max_r_hat > MAX_R_HAT:
            found["r_hat"] = (
                f"The chains have not converged: r_hat is {self.max_r_hat:.3f}, above {MAX_R_HAT}. "
                f"Take more draws with {option('draws')}; if that does not help, try a model "
                "with fewer parameters."
            )
        if not self.min_ess >= MIN_ESS:
            found["ess"] = (
                f"The draws are worth only {np.nan_to_num(self.min_ess):.0f} independent ones "
                f"(ESS), below {MIN_ESS}, so intervals are rough. Take more with {option('draws')}."
            )
        if divergences:
            found["divergences"] = (
                f"NUTS had {divergences} divergences, and may have missed part of the posterior. "
                'Raise target_accept, or use method="gibbs".'
            )
        return [Problem(*each) for each in found.items()]


def check_mixing(variables: Iterable[np.ndarray], most: int) -> Mixing:
    """Judge about ``most`` parameters of arrays that begin with chain and draw."""
    arrays = [values.reshape(*values.shape[:2], -1) for values in variables]
    if arrays[0].shape[1] < _FEWEST_DRAWS:
        return Mixing(np.nan, np.nan, 0, sum(values.shape[2] for values in arrays))
    scores = np.concatenate([screen(values) for values in arrays], axis=1)
    varying = np.flatnonzero(scores[0] >= 0)
    if not len(varying):
        return Mixing(np.nan, np.nan, 0, 0)
    best_rank = np.argsort(np.argsort(-scores[:, varying]), axis=1).min(axis=0)
    chosen = varying[np.argsort(best_rank)[:most]]

    starts = np.cumsum([0] + [values.shape[2] for values in arrays])
    owners = np.searchsorted(starts, chosen, side="right") - 1
    series = np.stack([arrays[a][..., p - starts[a]] for a, p in zip(owners, chosen, strict=True)])
    # ArviZ wants two chains for r_hat; the halves of a single one will do.
    half = series.shape[2] // 2
    chains = (
        series if series.shape[1] > 1 else series[..., : 2 * half].reshape(len(series), 2, half)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        r_hat, ess = array_stats.rhat(chains), array_stats.ess(series)
    return Mixing(float(np.fmax.reduce(r_hat)), float(ess.min()), len(chosen), len(varying))


def screen(values: np.ndarray) -> np.ndarray:
    """The share of each parameter's variance between batches, and between half-chains; or -1."""
    n_chains, n_draws, size = values.shape
    n_batches = min(_BATCHES, n_draws // 2 * 2)
    used = values[:, : n_draws // n_batches * n_batches]
    batches = used.reshape(n_chains, n_batches, -1, size).mean(axis=2)
    halves = batches.reshape(2 * n_chains, -1, size).mean(axis=1)
    square = np.einsum("cdp,cdp->p", used, used, dtype=float) / (n_chains * used.shape[1])
    variance = square - halves.mean(axis=0) ** 2
    between = np.stack([batches.var(axis=(0, 1)), halves.var(axis=0)])
    return np.divide(
        between, variance, where=variance > 1e-12 * square, out=np.full((2, size), -1.0)
    )
