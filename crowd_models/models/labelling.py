"""The label that a factory leaves on its `pm.Model`, to say which model it is."""

from __future__ import annotations

from functools import partial
from types import MethodType
from typing import TYPE_CHECKING

from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations
from crowd_models.models.worker_model import Specification

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable


def specified(model: pm.Model, specification: Specification) -> pm.Model:
    """Attach its specification to a finished model, and return the model."""
    import pymc as pm  # slow, and `aggregate` uses this file without it

    # A tag survives `pm.do` and `model.copy`, where an attribute of the model would not.
    model["vote_label"].tag.specification = specification
    model["vote_label"].tag.terms = _terms(model)
    # `pm.sample` knows nothing of tags, but copies data and coordinates into its result.
    model.add_coord("worker_model", [specification.worker_model.name])
    pm.Data("vote_model", [0], dims="worker_model", model=model)
    unbind_printers(model)
    return model


def specification_of(model: pm.Model) -> Specification | None:
    """What the factory attached, even if the model was changed since. None for a user's own."""
    return getattr(model["vote_label"].tag, "specification", None)


def is_unchanged(model: pm.Model) -> bool:
    return getattr(model["vote_label"].tag, "terms", None) == _terms(model)


def unchanged(model: pm.Model, method: str) -> tuple[Annotations, Specification]:
    """The votes and specification of a model to which its worker model's updates still apply."""
    from crowd_models.likelihood.votes import votes_of

    data, specification = votes_of(model), specification_of(model)
    if specification is None:
        cause = "this one is your own"
    elif not is_unchanged(model):
        name = specification.worker_model.name
        cause = f"this {name} model was changed or copied after it was built"
    else:
        return data, specification
    raise InputError(
        f"{method} has updates only for the built-in models, and {cause}. "
        'Use sample(model, method="nuts").'
    )


def _terms(model: pm.Model) -> list[list[TensorVariable]]:
    return [list(terms) for terms in (model.free_RVs, model.observed_RVs, model.potentials)]


def unbind_printers(model: pm.Model) -> None:
    """PyMC binds its printing functions to each variable in a way that `pickle` cannot store."""
    for owner in (model, *model.named_vars.values()):
        for name, value in list(vars(owner).items()):
            if isinstance(value, MethodType):
                setattr(owner, name, partial(value.__func__, owner))
