"""Intervals for a share, as an array of the low bounds and the high bounds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from crowd_models._util.errors import InputError
from crowd_models.fit.fit import Fit

# Without gold, a calibrated figure is taken to be as uncertain as a sample of this many items.
WORTH_WITHOUT_GOLD = 20


def tails(ci_prob: float) -> np.ndarray:
    if not 0 < ci_prob < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, not {ci_prob!r}.")
    return np.array([(1 - ci_prob) / 2, (1 + ci_prob) / 2])


def posterior_interval(fit: Fit, draws: np.ndarray, ci_prob: float) -> np.ndarray:
    """Equal-tailed; NaN for a point estimate."""
    bounds = np.quantile(draws, tails(ci_prob), axis=0)
    return np.full_like(bounds, np.nan) if fit.is_point else bounds


def doubtful_interval(
    share: np.ndarray, n: ArrayLike, doubt: float, n_gold: int, ci_prob: float
) -> np.ndarray:
    """Jeffreys's interval for a share of ``n``, widened for the chance that all are misjudged."""
    worth = 1 / (1 / np.asarray(n) + doubt / (WORTH_WITHOUT_GOLD + n_gold))
    bounds = betaincinv(worth * share + 0.5, worth * (1 - share) + 0.5, tails(ci_prob)[:, None])
    return hull(bounds, share)


def hull(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The least interval that holds ``first``, and an interval or a point. NaN is ignored."""
    low, high = np.broadcast_to(second, first.shape)
    return np.array([np.fmin(first[0], low), np.fmax(first[1], high)])
