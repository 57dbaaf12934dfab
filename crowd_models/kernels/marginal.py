"""Passes over the votes, with each item's class summed out or drawn.

    p(votes on item i) = Σ_k prior[prior_row[i], k] Π_{votes v on i} table[rows[v], k]

``table[r, k]`` is the probability of a vote of kind r when the true class is k. With a confusion
matrix per worker, the kind is ``worker * n_classes + label``. Item i has the votes
``offsets[i]:offsets[i + 1]``, and keeps only its own class where ``gold[i]`` is not -1.
The prior has a row per group or per item; if ``prior_row`` is empty, all items share its one row.

Arrays are C-contiguous and indices are not checked. Unsigned indices spare numba the test for a
negative one.
"""

from collections.abc import Sized

import numpy as np
from numpy import uintp

from crowd_models.kernels.compilation import compiled, inlined, specialised

# Every factor is at most 1, so a sum that ends above this has lost nothing that matters.
_SAFE = 1e-140

ONE_ROW = np.empty(0, np.int32)

type KernelVotes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""``offsets``, ``rows``, ``gold`` and ``prior_row``."""


@inlined
def row_of(prior_row: np.ndarray, item: int) -> uintp:
    return uintp(prior_row[item] if len(prior_row) else 0)


@inlined
def _joint(
    classes: Sized,
    joint: np.ndarray,
    prior: np.ndarray,
    table: np.ndarray,
    votes: KernelVotes,
    item: int,
) -> tuple[float, float]:
    """Set ``joint[k]`` to p(class k, votes) / exp(shift); return its sum and the shift."""
    offsets, rows, gold, prior_row = votes
    start = uintp(offsets[item])
    stop = uintp(offsets[item + 1])
    known = gold[item]
    at = row_of(prior_row, item)
    for k in range(len(classes)):
        joint[k] = prior[at, k] if known < 0 or known == k else 0.0
    for vote in range(start, stop):
        row = uintp(rows[vote])
        for k in range(len(classes)):
            joint[k] *= table[row, k]
    total = 0.0
    for k in range(len(classes)):
        total += joint[k]
    if total > _SAFE:
        return total, 0.0

    # The products came near underflow: do this item again with logs.
    for k in range(len(classes)):
        joint[k] = np.log(prior[at, k]) if known < 0 or known == k else -np.inf
    for vote in range(start, stop):
        for k in range(len(classes)):
            joint[k] += np.log(table[rows[vote], k])
    shift = -np.inf
    for k in range(len(classes)):
        shift = max(shift, joint[k])
    total = 0.0
    for k in range(len(classes)):
        joint[k] = np.exp(joint[k] - shift) if shift > -np.inf else 1.0
        total += joint[k]
    return total, shift


@inlined
def _expected_counts(
    classes: Sized,
    joint: np.ndarray,
    prior: np.ndarray,
    table: np.ndarray,
    votes: KernelVotes,
    weights: np.ndarray | None,
    class_sizes: np.ndarray,
    counts: np.ndarray,
) -> float:
    """Return the log-likelihood, and add up the expected items and votes of each true class.

    They are shaped like ``prior`` and ``table``. They are EM's sufficient statistics, and divided
    by those they are the gradient. With ``weights``, item i counts ``weights[i]`` times.
    """
    offsets, rows, gold, prior_row = votes
    log_likelihood = 0.0
    product = 1.0
    for item in range(len(gold)):
        total, shift = _joint(classes, joint, prior, table, votes, item)
        # A log costs as much as several votes, so take one for many items.
        log_likelihood += shift
        product *= total
        if not _SAFE < product < 1 / _SAFE:
            log_likelihood += np.log(product)
            product = 1.0
        scale = 1 / total if weights is None else weights[item] / total
        at = row_of(prior_row, item)
        for k in range(len(classes)):
            joint[k] *= scale
            class_sizes[at, k] += joint[k]
        for vote in range(uintp(offsets[item]), uintp(offsets[item + 1])):
            row = uintp(rows[vote])
            for k in range(len(classes)):
                counts[row, k] += joint[k]
    return log_likelihood + np.log(product)


@inlined
def _item_log_likelihood(
    classes: Sized,
    joint: np.ndarray,
    prior: np.ndarray,
    table: np.ndarray,
    votes: KernelVotes,
    out: np.ndarray,
) -> None:
    """Set ``out[i]`` to log p(votes on item i)."""
    for item in range(len(out)):
        total, shift = _joint(classes, joint, prior, table, votes, item)
        out[item] = np.log(total) + shift


@inlined
def _add_posterior(
    classes: Sized,
    joint: np.ndarray,
    prior: np.ndarray,
    table: np.ndarray,
    votes: KernelVotes,
    out: np.ndarray,
) -> None:
    """Add p(class k | votes on item i) to ``out[i, k]``."""
    for item in range(len(out)):
        total, _ = _joint(classes, joint, prior, table, votes, item)
        for k in range(len(classes)):
            out[item, k] += joint[k] / total


@inlined
def _redraw_labels(
    classes: Sized,
    joint: np.ndarray,
    prior: np.ndarray,
    table: np.ndarray,
    votes: KernelVotes,
    rng: np.random.Generator,
    labels: np.ndarray,
    class_sizes: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Update every item's class, and move its votes in the counts if the class changed.

    Lay the classes' probabilities around a circle, pick a point on the current class's arc, and
    turn it by the longest arc (Suwa and Todo 2010). A turn preserves the conditional distribution
    as a fresh draw would, but stays put as rarely as possible, so the chain mixes faster.
    """
    offsets, rows, gold, prior_row = votes
    for item in range(len(gold)):
        total, _ = _joint(classes, joint, prior, table, votes, item)
        old = labels[item]
        uniform = rng.random()
        point = longest = 0.0
        for k in range(len(classes)):
            point += joint[k] * ((k < old) + (k == old) * uniform)
            longest = max(longest, joint[k])
        point += longest
        point -= total * (point >= total)
        new = 0
        for k in range(len(classes) - 1):
            point -= joint[k]
            new += point >= 0
        if new != old and gold[item] < 0:
            labels[item] = new
            class_sizes[row_of(prior_row, item), old] -= 1
            class_sizes[row_of(prior_row, item), new] += 1
            for vote in range(uintp(offsets[item]), uintp(offsets[item + 1])):
                counts[uintp(rows[vote]), uintp(old)] -= 1
                counts[uintp(rows[vote]), uintp(new)] += 1


expected_counts = specialised(_expected_counts)
item_log_likelihood = specialised(_item_log_likelihood)
_add_one_posterior = specialised(_add_posterior)
redraw_labels = specialised(_redraw_labels)


@compiled
def add_posterior(
    priors: np.ndarray, tables: np.ndarray, votes: KernelVotes, out: np.ndarray
) -> None:
    """Add p(class k | votes on item i) to ``out[i, k]``, for each of several draws."""
    for draw in range(len(tables)):
        _add_one_posterior(priors[draw], tables[draw], votes, out)
