"""Shards as a `Study`, so that the default's own EM runs on them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import dask
from dask.delayed import Delayed

from crowd_models.data.annotations import Annotations
from crowd_models.inference.em import EStep, Estimate, Statistics, weighted_e_step
from crowd_models.kernels.marginal import ONE_ROW
from crowd_models.models.worker_model import Specification
from crowd_models.partitioned.shards import Shard, summed, unpack
from crowd_models.partitioned.tree import mapped, total
from crowd_models.weights.weights import Voters, Weights, voters_of


class OnDask(NamedTuple):
    sample: Annotations
    shards: list[Delayed]

    def total[T](self, work: Callable[[Annotations], T]) -> T:
        return summed(work, self.shards)

    def e_step(self, specification: Specification) -> EStep:
        assert specification.weights is not None
        voters = mapped(partial(_voters, specification.weights), self.shards)
        held = list(dask.persist(*voters))
        return lambda estimate: e_step(estimate, held)


def e_step(estimate: Estimate, voters: list[Delayed]) -> Statistics:
    """One iteration's traffic: the tables go out, and the statistics come back."""
    return Statistics(*total(partial(_e_step, estimate._replace(parameters=None)), voters))


def _voters(weights: Weights, shard: Shard) -> Voters:
    voters = voters_of(unpack(shard), weights, ONE_ROW)
    if (voters.weight < 1).any():
        return voters
    # The shard's own arrays serve, so the votes are not held twice.
    return voters._replace(votes=(*shard.votes, *voters.votes[2:]))


def _e_step(estimate: Estimate, voters: Voters) -> tuple:
    """As a tuple, whose size in memory Dask can see."""
    return tuple(vars(weighted_e_step(estimate, voters)).values())
