"""Where the samplers and the optimisers start: near the majority vote."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crowd_models.core.fit import Draws
from crowd_models.inference.labelling import shape_of
from crowd_models.kinds.classes.class_prior import Terms
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import VOTE_LIKELIHOOD, refuse_if_too_large
from crowd_models.kinds.classes.kernels.conditionals import FLOOR, State
from crowd_models.kinds.classes.specification import Specification, specification_of, votes_of
from crowd_models.kinds.classes.tallies import by_row, count_votes, first_guess

if TYPE_CHECKING:
    import pymc as pm

_STEPS = 50
_TOLERANCE = 1e-5
_REACH = 3  # on the unconstrained scale. A hierarchy's spread would otherwise collapse.


def starting_state(
    data: Annotations,
    specification: Specification,
    classes: np.ndarray,
    parameters: NamedTuple | None = None,
) -> tuple[Terms, State]:
    """The class prior's variables, and the counts and parameters, that go with a guess at the
    items' classes. ``parameters`` that are given are copied. The table of vote probabilities is
    not filled."""
    emission = specification.worker_model.emission
    sizes = specification.class_prior.sizes(classes)
    refuse_if_too_large(len(data.workers), len(data.classes))
    shape = emission.shape(data)
    rows = emission.votes(data)[1]
    counts = by_row(data.codes, rows, shape[0] * shape[1], classes).reshape(shape)
    fields = parameters or specification.worker_model.start(
        specification.prior, counts, emission.design(data)
    )
    parameters = fields._make(np.array(field, float, order="C") for field in fields)
    terms, shares, concentration, _ = specification.class_prior.m_step(sizes)
    return terms, State(shares, concentration, parameters, np.empty(shape), sizes, counts)


def majority_start(model: pm.Model) -> Draws:
    """Values for the free variables, which may be named and given on their unconstrained scale."""
    specification = specification_of(model)
    if specification is None:
        return _likeliest_given_majority(model)
    data = votes_of(model)
    terms, state = starting_state(data, specification, first_guess(data))
    values = {**terms, **state.parameters._asdict()}
    free = [variable.name for variable in model.free_RVs if variable.name in values]
    return {name: values[name].reshape(shape_of(model, name)) for name in free}


def _likeliest_given_majority(model: pm.Model) -> Draws:
    """Climb a user's posterior as it would be if the true classes were those of a guess."""
    import pytensor.tensor as pt

    from crowd_models.inference.optimising import climb, initial_point

    if not model.free_RVs or model.discrete_value_vars:
        return {}
    data = votes_of(model)
    guess = _guess(data)
    if VOTE_LIKELIHOOD in model.named_vars:
        counts = guess[data.codes.item]
        chances = model[VOTE_LIKELIHOOD]
    else:
        counts = count_votes(data, guess).mT[..., : len(data.classes) - data.unsaid]
        chances = model["confusion"]
    chances, shares = model.replace_rvs_by_values([chances, model["prevalence"]])
    complete = (counts * pt.log(chances + FLOOR)).sum() + (guess * pt.log(shares + FLOOR)).sum()
    start = initial_point(model, {})
    objective = complete + model.varlogp
    return climb(model, objective, start, max_iter=_STEPS, tol=_TOLERANCE, reach=_REACH).point


def _guess(data: Annotations) -> np.ndarray:
    """A class that is no answer takes some of the items on which the votes differ."""
    shares = first_guess(data)
    if not data.unsaid:
        return shares
    guess = shares**2
    which = np.random.default_rng(0).integers(data.unsaid, size=len(guess))
    guess[np.arange(len(guess)), -1 - which] += 1 - guess.sum(axis=1)
    return guess
