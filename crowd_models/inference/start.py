"""Every method starts near the majority vote, which keeps it out of the mirror mode."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from crowd_models._util.errors import warn
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import answers_by_worker, by_row, first_guess, runs, votes_by_worker
from crowd_models.kernels.sweeps import State
from crowd_models.models.item_priors import Terms
from crowd_models.models.matrices import refuse_if_too_large
from crowd_models.models.worker_model import Specification

_OTHER_CAMP = 0.2  # the weight of its votes
_POWER_STEPS = 12


def dispersed_guesses(data: Annotations, n: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each item's class under ``n`` different majorities, so that r_hat can see a second mode.

    The first is the plain majority. The next two each favour one side of the main split among the
    workers: the leading singular vector of who departs from the majority where. The rest weigh the
    workers at random.
    """
    codes, plain = data.codes, first_guess(data).argmax(axis=1)
    yield plain
    votes, majority = np.maximum(votes_by_worker(data), 1), plain[codes.item]
    agrees = codes.label == majority
    agreement = np.bincount(codes.worker, agrees, len(votes)) / votes
    by_chance = answers_by_worker(data) @ np.bincount(majority, minlength=len(data.classes))
    # Favouring liars, or workers with one answer, would only lead to the mirror mode.
    is_sane = agreement > by_chance / votes / max(data.n_votes, 1) + 0.05

    residuals = (agrees - agreement[codes.worker]) * is_sane[codes.worker]
    matrix = csr_array((residuals, codes.worker, codes.offsets), (len(data.items), len(votes)))
    split = rng.standard_normal(len(votes))
    for _ in range(_POWER_STEPS):
        split = matrix.T @ (matrix @ split)
        split /= max(np.abs(split).max(), 1e-300)
    for chain in range(1, n):
        side = split > 0.3 if chain == 1 else split < -0.3
        weights = np.where(side, 1, _OTHER_CAMP) if chain < 3 else rng.exponential(size=len(votes))
        yield first_guess(data, np.where(is_sane, weights, 1e-3)).argmax(axis=1)


def starting_state(
    data: Annotations, specification: Specification, classes: np.ndarray
) -> tuple[Terms, State]:
    """The class prior's variables, and the counts and parameters, that go with a guess at the
    items' classes. The table of vote probabilities is not filled."""
    emission, sizes = specification.worker_model.emission, specification.class_prior.sizes(classes)
    refuse_if_too_large(len(data.workers), len(data.classes))
    shape = emission.shape(data)
    counts = by_row(data.codes, emission.votes(data)[1], shape[0] * shape[1], classes).reshape(
        shape
    )
    fields = specification.worker_model.start(specification.prior, counts, emission.design(data))
    parameters = type(fields)(*(np.array(field, float, order="C") for field in fields))
    terms, shares, concentration, _ = specification.class_prior.m_step(sizes)
    return terms, State(shares, concentration, parameters, np.empty(shape), sizes, counts)


def warn_if_workers_never_meet(data: Annotations) -> None:
    if data.covariates.by_item:  # what is known about an item is a second opinion
        return
    if len(runs(data.codes)[0]) == np.count_nonzero(data.codes.sizes) and data.codes.gold.max() < 0:
        warn(
            "No item has votes from two workers, and none is gold, so the quality of workers "
            "cannot be learned: the result only restates the votes and the prior."
        )
