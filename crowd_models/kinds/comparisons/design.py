"""What a study's pairs and sides can show, and the prior of the scores that follows from them."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import cg

from crowd_models.data.gold import none_declared
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import LEFT, RIGHT, Comparisons
from crowd_models.stats.design import components

_RIDGE = 1e-9
_TOLERANCE = 1e-6


def components_of(data: Comparisons) -> np.ndarray:
    """Numbers for the sets of items that chains of comparisons link, the largest first."""
    found = components(data.left, data.right, len(data.items))
    return np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]


def split(data: Comparisons, cell: np.ndarray, n_cells: int) -> Comparisons:
    """The same comparisons between new items. ``cell`` has a row for each side."""
    left, right = cell.astype(np.int32)
    items, known = pd.RangeIndex(n_cells), np.full(n_cells, np.nan)
    return replace(data, items=items, left=left, right=right, known=known, chosen=none_declared())


def centred(score: np.ndarray, component: np.ndarray) -> np.ndarray:
    """Scores, or draws by items, less the mean of each component."""
    sizes = np.bincount(component)
    at = component, np.arange(len(component))
    means = sparse.csr_array((1 / sizes[component], at), (len(sizes), len(component)))
    return score - (means @ score.T).T[..., component]


def sum_by_item(data: Comparisons, values: np.ndarray) -> np.ndarray:
    """The sum over the comparisons that each item is in."""
    n_items = len(data.items)
    return np.bincount(data.left, values, n_items) + np.bincount(data.right, values, n_items)


def one_side_wins(data: Comparisons) -> bool:
    """It does in a file that has the winner first, whose sides are not those that were shown."""
    return bool((data.outcome == LEFT).any() != (data.outcome == RIGHT).any())


def sides_count(data: Comparisons) -> bool:
    return data.has_sides and not one_side_wins(data)


def mimicry(data: Comparisons, lead: np.ndarray | float = 1.0) -> np.ndarray:
    """The gaps in score that come closest to a ``lead``, by default a position bias of 1.

    They are near 0 if sides are random, and all 1 if the newer of two versions is always first.
    """
    n_items, ones = len(data.items), np.ones(data.n_votes)
    met = sparse.csr_array((ones, (data.left, data.right)), (n_items, n_items))
    n_met = sum_by_item(data, ones) + _RIDGE
    laplacian = sparse.diags_array(n_met) - met - met.T
    net = np.bincount(data.left, lead * ones, n_items) - np.bincount(
        data.right, lead * ones, n_items
    )
    score = cg(laplacian, net, rtol=_TOLERANCE, M=sparse.diags_array(1 / n_met))[0]
    return score[data.left] - score[data.right]


class ScorePrior(NamedTuple):
    """Scores are pooled towards 0 as far as the pairs look random.

    A study that compares only close items sees none but small gaps, and pooling would flatten it.
    There each item gets one imagined comparison instead, half won and half lost, and shared out
    over its real ones. That shrinks every gap alike, much as Firth's (1993) correction does.
    """

    precision: np.ndarray
    """By item."""
    matches: np.ndarray
    """How much of an imagined comparison goes with each real one."""

    @classmethod
    def fitted(
        cls,
        data: Comparisons,
        component: np.ndarray,
        weight: np.ndarray,
        score: np.ndarray,
        variance: np.ndarray,
        guided: np.ndarray | None = None,
    ) -> Self:
        """By empirical Bayes, from earlier estimates of the scores and their variances.

        If they are pooled towards judges' scores, ``guided`` is their precision around those.
        """
        is_seen = sum_by_item(data, weight) > 0
        variance = CONSTANTS.pooling * variance  # the earlier prior was wider by that much too
        squares = (centred(score, component) ** 2 + variance)[is_seen]
        gaps = (score[data.left] - score[data.right]) ** 2
        gaps += variance[data.left] + variance[data.right]
        matches = even_matches(data, weight)
        randomness = min(np.average(gaps, weights=matches) / (2 * squares.mean()), 1) ** 2
        guessed = np.full(CONSTANTS.guessed_items, CONSTANTS.typical_spread**2)
        precision = 1 / np.append(squares, guessed).mean() if guided is None else guided
        precision *= CONSTANTS.pooling * np.where(is_seen, randomness, 1)
        return cls(precision, (1 - randomness) * matches)


def even_matches(data: Comparisons, weight: np.ndarray) -> np.ndarray:
    """These add up to one for each item."""
    total = sum_by_item(data, weight)
    return weight / total[data.left] + weight / total[data.right]
