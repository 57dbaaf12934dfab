"""How much of a say each rating has, from what plain statistics show before any fit.

A worker's repeats share one say. So, in part, do workers whose errors go together. The ratings that
a worker gave after getting worse count for less.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from crowd_models._util.work import once_each
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.stats.agreement import say_numbers
from crowd_models.stats.drift import Declines, declines
from crowd_models.stats.twins import Twins, find_twins

_BUSIEST = 40
_MOST_ITEMS = 20_000
_FEWEST_SHARED = 30
_ROUNDS = 60
_WORST_MISS = 4  # in mean misses


class Weights(NamedTuple):
    own: np.ndarray
    """By rating: its say, for repeats and for a worker's decline."""
    independent: np.ndarray
    """The same, and less again where other workers on the item share its worker's errors."""
    pairs: list[list[int]]
    """Workers whose errors notably go together, the closest first."""
    declines: Declines
    """Their ``before`` and ``after`` are minus the mean distance from the other workers."""
    twins: Twins


@once_each
def weights_of(data: Ratings) -> Weights:
    say = say_numbers(data.item, data.worker)
    once = 1 / np.bincount(say)[say]
    quality = np.where(np.diff(say, prepend=-1) > 0, -_misses(data, once), np.nan)
    declined = declines(data.worker, data.periods, quality, len(data.workers))
    is_late = declined.is_late(data.worker, data.periods)
    own = once * np.where(is_late, (declined.before / declined.after)[data.worker] ** 2, 1).clip(
        0.01, 1
    )

    counts = np.bincount(data.worker, once, len(data.workers))
    busiest = np.argsort(-counts, kind="stable")[:_BUSIEST]
    shape = len(data.items), len(data.workers)
    rated = sparse.csc_array((once, (data.item, data.worker)), shape)[:, busiest].tocsr()
    values = sparse.csc_array((once * data.value, (data.item, data.worker)), shape)[:, busiest]
    some = np.flatnonzero(rated.sum(axis=1) > 1.5)[:_MOST_ITEMS]
    table = np.where(rated[some].toarray() > 0, values.tocsr()[some].toarray(), np.nan)
    correlation = error_correlations(table)

    column = pd.Index(busiest).get_indexer(data.worker)
    echoes = (rated @ sparse.csr_array(correlation))[data.item, column] * (column >= 0)
    first, second = np.nonzero(np.triu(correlation) > CONSTANTS.notable_correlation)
    closest = np.argsort(-correlation[first, second], kind="stable")
    pairs = np.sort(busiest[np.column_stack([first, second])[closest]]).tolist()
    twins = find_twins(data.item, data.worker, data.value)
    independent = own / (1 + np.maximum(echoes, twins.echoes))
    return Weights(own, independent, pairs, declined, twins)


def _misses(data: Ratings, once: np.ndarray) -> np.ndarray:
    """Each rating's distance from the other workers' mean, or NaN if there are no others."""
    say = say_numbers(data.item, data.worker)
    total = np.bincount(data.item, once * data.value)[data.item]
    total -= np.bincount(say, once * data.value)[say]
    n_others = np.bincount(data.item, once).round()[data.item] - 1
    misses = pd.Series(np.abs(data.value - total / np.where(n_others, n_others, np.nan)))
    return misses.clip(upper=_WORST_MISS * misses.mean()).to_numpy()


def error_correlations(table: np.ndarray) -> np.ndarray:
    """From items by workers, with NaN for a gap. Only what is beyond luck is above 0.

    With independent errors, two workers' correlation is the product of theirs with the truth. Those
    are fitted under Cauchy's loss, so that some pairs can stand out. Where several fits would do,
    the one nearest to equal workers is found.
    """
    is_rated = np.isfinite(table).astype(float)
    n_shared = is_rated.T @ is_rated
    observed = pd.DataFrame(table).corr(min_periods=_FEWEST_SHARED).to_numpy()
    is_known = np.isfinite(observed) & ~np.eye(len(observed), dtype=bool)
    if not is_known.any():
        return np.zeros_like(observed)
    observed = np.where(is_known, observed, 0)
    luck = 1 / np.sqrt(np.maximum(n_shared, 1))
    loading = np.full(len(observed), np.sqrt(np.abs(observed[is_known]).mean()))
    for _ in range(_ROUNDS):
        weight = is_known / (np.square(observed - np.outer(loading, loading)) + luck**2)
        best = (weight * observed) @ loading / np.maximum(weight @ loading**2, 1e-12)
        loading = np.clip((loading + best) / 2, -1, 1)
    # Two copies would pass for two perfect workers, who have no errors to share.
    in_doubt = (loading**2 * (1 - loading**2))[is_known.any(axis=1)].mean()
    error = np.maximum(1 - loading**2, CONSTANTS.least_unshared * in_doubt + 1e-9)
    loading = np.sign(loading) * np.sqrt(1 - error)
    correlation = (observed - np.outer(loading, loading)) / np.sqrt(np.outer(error, error))
    # Only a third worker who follows both can show that two agree by more than the truth explains.
    follows = (np.abs(observed) > CONSTANTS.sure_z * luck).astype(float)
    correlation = correlation.clip(-1, 1) * is_known * (follows @ follows > 0)
    return np.maximum(correlation - CONSTANTS.sure_z * luck * (1 - correlation.clip(0) ** 2), 0)
