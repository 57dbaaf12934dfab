"""Sums over votes that the agreement check and the calibration share."""

import numpy as np
from scipy.sparse import csr_array

from crowd_models._util.arrays import mean_shares
from crowd_models.data.annotations import Annotations, Codes


def by_item(codes: Codes, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each item, the sum of ``values[rows[v]]`` over its votes v."""
    shape = len(codes.gold), len(values)
    return csr_array((np.ones(len(rows)), rows, codes.offsets), shape) @ values


def only(data: Annotations, kept: np.ndarray) -> Annotations:
    """The votes where ``kept`` is true, and the items that still have any."""
    offsets, worker, label, gold = data.codes
    ends = np.append(0, kept.cumsum())[offsets]
    left = np.diff(ends) > 0
    codes = Codes(np.append(0, ends[1:][left]), worker[kept], label[kept], gold[left])
    return Annotations(data.items[left], data.workers, data.classes, codes)


def some_items(data: Annotations, eligible: np.ndarray, most_votes: int) -> Annotations:
    """Evenly spaced items among the ``eligible``, with about ``most_votes`` votes at most."""
    sizes, chosen = np.diff(data.codes.offsets), np.zeros(len(eligible), bool)
    chosen[np.flatnonzero(eligible)[:: 1 + sizes[eligible].sum() // most_votes]] = True
    return only(data, np.repeat(chosen, sizes))


def crowd_confusion(counts: np.ndarray) -> np.ndarray:
    """P(given | true) of a random vote, from ``counts[worker, true, given]``."""
    return mean_shares(counts.sum(axis=0) + 1 / counts.shape[-1])


def reach(prevalence: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """How far one vote of each worker moves the odds: the root of its information, in nats."""
    answers = (prevalence @ confusion)[:, None]
    nats = (confusion * np.log(confusion / answers)).sum(axis=2) @ prevalence
    return np.sqrt(np.maximum(nats, 1e-12))


def vote_shares(data: Annotations, weights: np.ndarray | None = None) -> np.ndarray:
    """Each item's share of votes by class, even where it has none. ``weights`` is by worker."""
    codes, shape = data.codes, (len(data.items), len(data.classes))
    weight = np.ones(data.n_votes) if weights is None else weights[codes.worker]
    tally = csr_array((weight, codes.label, codes.offsets), shape).toarray()
    tally[~tally.any(axis=1)] = 1
    tally /= tally.sum(axis=1, keepdims=True)
    return tally


def first_guess(data: Annotations) -> np.ndarray:
    """The vote shares, or the gold class where there is one."""
    shares, gold = vote_shares(data), data.codes.gold
    shares[gold >= 0] = gold[gold >= 0, None] == np.arange(len(data.classes))
    return shares
