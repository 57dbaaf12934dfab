"""Sums over votes that the agreement check and the calibration share."""

import numpy as np
from scipy.sparse import csr_array

from crowd_models.data.annotations import Annotations, Codes
from crowd_models.models.priors import mean_shares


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
