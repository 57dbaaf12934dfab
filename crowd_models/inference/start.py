"""Every method starts from the majority vote, which keeps it out of the mirror mode."""

import numpy as np

from crowd_models._util.errors import warn
from crowd_models.data.annotations import Annotations
from crowd_models.kernels.sweeps import State
from crowd_models.models.family import Blueprint, count_votes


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
        warn(
            "No item has votes from two workers, and none is gold, so the quality of workers "
            "cannot be learned: the result only restates the votes and the prior."
        )
