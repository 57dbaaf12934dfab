"""A posterior predictive check: do two workers agree as often as the model says they should?

The model takes workers to be independent given the true class. So on an item of class k, workers
a and b agree with probability Σ_l C_a[k, l] C_b[k, l]. Workers who copy, or who share a
misunderstanding, agree more often than that.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array, triu

from crowd_models.data.annotations import Annotations
from crowd_models.fit.fit import Fit

FEWEST_SHARED = 10
_MOST_WORKERS = 1000
_MOST_PAIRS = 2000
_MOST_DRAWS = 200
_REPLICATES = 1000
_INTERVAL = (0.05, 0.95)


class _Pairs(NamedTuple):
    worker: np.ndarray
    other: np.ndarray
    items: np.ndarray
    agreed: np.ndarray
    gold: np.ndarray
    """How many of the shared items are gold, by pair and class."""


def pair_agreement(fit: Fit) -> pd.DataFrame:
    """How often each pair of workers agrees, beside what the model predicts.

    There is one row per pair with ten or more shared items, those with the most first. On a large
    crowd the table covers the 1,000 busiest workers, evenly spaced items, and at most 2,000 pairs.

    Returns
    -------
    pandas.DataFrame
        ``worker`` and ``other``; the number of ``items`` that both voted on; the share of those on
        which they agree, ``observed`` and ``expected``; and ``low`` and ``high``, which bound the
        90% predictive interval. If the model is right, at most about one pair in ten is outside it.
    """
    n_classes, budget = len(fit.data.classes), fit.info.budget.check
    most_pairs = int(np.clip(budget // n_classes**2, 1, _MOST_PAIRS))
    pairs = _count(_affordable_votes(fit.data, 10 * budget), most_pairs)
    chances = _chances(fit, pairs)
    repeated = chances[np.arange(_REPLICATES) % len(chances)]
    replicates = np.random.default_rng(0).binomial(pairs.items, repeated) / pairs.items
    low, high = np.quantile(replicates, _INTERVAL, axis=0, method="inverted_cdf")
    return pd.DataFrame(
        {
            "worker": fit.data.workers[pairs.worker],
            "other": fit.data.workers[pairs.other],
            "items": pairs.items,
            "observed": pairs.agreed / pairs.items,
            "expected": chances.mean(axis=0),
            "low": low,
            "high": high,
        }
    )


def _affordable_votes(data: Annotations, most_work: int) -> Annotations:
    """The busiest workers' votes on evenly spaced items. An item's work is its votes squared."""
    if len(data.workers) > _MOST_WORKERS:
        busiest = np.argsort(-np.bincount(data.codes.worker), kind="stable")[:_MOST_WORKERS]
        data = data.select(votes=np.isin(data.codes.worker, busiest))
    sizes = data.codes.sizes.astype(np.int64)
    shared = np.flatnonzero(sizes > 1)
    return data.select(items=shared[:: 1 + (sizes[shared] ** 2).sum() // most_work])


def _count(data: Annotations, most_pairs: int) -> _Pairs:
    item, (_, worker, label, gold) = data.codes.item.astype(np.int64), data.codes
    n_workers, n_classes = len(data.workers), len(data.classes)
    # A worker's repeated votes on an item share one vote's weight.
    _, visit, repeats = np.unique(
        item * n_workers + worker, return_inverse=True, return_counts=True
    )
    cells, cell = np.unique(item * n_classes + label, return_inverse=True)
    answers = csr_array((1 / repeats[visit], (worker, cell)), (n_workers, len(cells)))
    voted = csr_array((np.ones(len(item)), (worker, item)), (n_workers, len(gold))).sign()

    shared = triu(voted @ voted.T, 1)
    enough = np.flatnonzero(shared.data >= FEWEST_SHARED)
    order = np.lexsort((shared.col[enough], shared.row[enough], -shared.data[enough]))
    a, b, items = (x[enough[order[:most_pairs]]].astype(int) for x in (*shared.coords, shared.data))
    agreed = (answers @ answers.T)[a, b] if len(a) else np.zeros(0)

    known = np.flatnonzero(gold >= 0)
    on_gold = voted[:, known]
    classes = eye_array(n_classes, format="csr")[gold[known]]
    return _Pairs(a, b, items, agreed, ((on_gold[a] * on_gold[b]) @ classes).toarray())


def _chances(fit: Fit, pairs: _Pairs) -> np.ndarray:
    """Each pair's probability of agreeing on one of its shared items, draws by pairs."""
    work = 20 * len(fit.data.classes) ** 2 * (len(pairs.items) + len(fit.data.workers))
    positions = fit.thinned(min(len(fit.affordable(work)), _MOST_DRAWS))
    unknown, chances = (pairs.items - pairs.gold.sum(axis=1))[:, None], []
    for draws in fit.chunks(positions):
        kinds = fit.emission.kinds(draws)
        for d, prevalence in enumerate(draws["prevalence"]):
            by_class = sum((c[d, pairs.worker] * c[d, pairs.other]).sum(axis=-1) for c in kinds)
            class_sizes = pairs.gold + unknown * prevalence
            chances.append((class_sizes * by_class).sum(axis=1) / (len(kinds) * pairs.items))
    return np.clip(chances, 0, 1)
