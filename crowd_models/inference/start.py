"""Every method starts from the majority vote, which keeps it out of the mirror mode."""

import warnings

import numpy as np
from scipy.sparse import csr_array

from crowd_models.data.annotations import Annotations
from crowd_models.kernels.sweeps import State
from crowd_models.models.family import Blueprint, Form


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


def kernel_votes(data: Annotations, form: Form) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ``votes`` that `kernels.marginal` takes."""
    # numba compiles again for read-only arrays, so all callers pass writable ones.
    return data.codes.offsets.copy(), form.rows(data)[0], data.codes.gold.copy()


def count_votes(data: Annotations, form: Form, classes: np.ndarray) -> np.ndarray:
    """``counts[worker, given, true]``, if item i is of class k with weight ``classes[i, k]``."""
    rows, shape = form.rows(data)
    arrays = np.ones(data.n_votes), rows, data.codes.offsets
    incidence = csr_array(arrays, (len(data.items), shape[0] * shape[1]))
    return (incidence.T @ classes).reshape(shape)


def starting_state(data: Annotations, blueprint: Blueprint, classes: np.ndarray) -> State:
    """Counts and parameters that go with a guess at the items' classes. The table is not filled."""
    counts, sizes = count_votes(data, blueprint.family, classes), classes.sum(axis=0)
    shares, prior = blueprint.prevalence
    prevalence = (sizes + prior) / (sizes + prior).sum() if len(prior) else shares.copy()
    fields = blueprint.family.start(counts, blueprint.prior)
    parameters = type(fields)(*(np.array(field, float, order="C") for field in fields))
    return State(prevalence, parameters, np.empty(counts.shape), sizes, counts)


def warn_if_workers_never_meet(data: Annotations) -> None:
    offsets, worker, _, gold = data.codes
    changes = np.append(False, worker[1:] != worker[:-1])
    changes[offsets[offsets < len(worker)]] = False
    if not changes.any() and (gold < 0).all():
        warnings.warn(
            "No item has votes from two workers, and none is gold, so the quality of workers "
            "cannot be learned: the result only restates the votes and the prior.",
            stacklevel=3,
        )
