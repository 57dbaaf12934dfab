"""Every method starts from the majority vote, which keeps it out of the mirror mode."""

import numpy as np

from crowd_models._util.errors import warn
from crowd_models.data.annotations import Annotations
from crowd_models.data.tallies import by_row
from crowd_models.kernels.sweeps import State
from crowd_models.models.worker_model import Specification


def starting_state(data: Annotations, specification: Specification, classes: np.ndarray) -> State:
    """Counts and parameters that go with a guess at the items' classes. The table is not filled."""
    emission, sizes = specification.worker_model.emission, classes.sum(axis=0)
    shape = emission.shape(data)
    counts = by_row(data.codes, emission.votes(data)[1], shape[0] * shape[1], classes).reshape(
        shape
    )
    fields = specification.worker_model.start(specification.prior, counts, emission.design(data))
    parameters = type(fields)(*(np.array(field, float, order="C") for field in fields))
    prevalence = specification.class_prior.m_step(sizes)[0]
    return State(prevalence, parameters, np.empty(shape), sizes, counts)


def warn_if_workers_never_meet(data: Annotations) -> None:
    offsets, worker, _, gold = data.codes
    changes = np.append(False, worker[1:] != worker[:-1])
    changes[offsets[offsets < len(worker)]] = False
    if not changes.any() and (gold < 0).all():
        warn(
            "No item has votes from two workers, and none is gold, so the quality of workers "
            "cannot be learned: the result only restates the votes and the prior."
        )
