"""A built-in model as Gibbs and EM see it: a class prior, and a model of how workers vote.

This also holds what the factories share: the reading of their priors, and parts of a docstring.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string import Template
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowd_models._util.arguments import ById, Settings, positive
from crowd_models._util.arrays import mean_shares
from crowd_models._util.errors import InputError, listed
from crowd_models.core.fit import Draws
from crowd_models.core.kind import need_kind
from crowd_models.data.answers import LABEL
from crowd_models.data.ids import by_id
from crowd_models.inference.labelling import answers_in, is_unchanged, label_model
from crowd_models.kernels.compilation import Kernel
from crowd_models.kinds.classes.class_prior import ClassPrior, ConditionalPrior, SharedPrior, Shares
from crowd_models.kinds.classes.data import CONFUSION_DIMS, Annotations
from crowd_models.kinds.classes.emissions import ByWorker, Emission
from crowd_models.kinds.classes.models import model_named
from crowd_models.kinds.classes.weights import Weights

if TYPE_CHECKING:
    import pymc as pm


_ROUNDING = 0.011  # of the sum of shares that were written with two decimals
_DOCS = {
    "data": """data
    `Annotations`, or a table with one row per vote.""",
    "prevalence": """prevalence
    Fixes the class shares: "uniform", a sequence, or a mapping from class to share.""",
    "prevalence_prior": """prevalence_prior
    Otherwise the shares are learned, under a Dirichlet with this concentration: one number, or
    one per class. The default, 1, is flat, so a class can be rare. A mapping from some groups to
    such a prior gives each group its own, and pools none.""",
    "item_tables": """groups, item_prior, features
    What is known about the items, by item id: a Series of groups, whose class shares are
    partly pooled; a classifier's probabilities, items by classes, whose ``trust`` is learned;
    a frame of numbers or categories, for a multinomial regression with ``coefficients``.""",
}


def with_shared_docs[F: Callable[..., object]](factory: F) -> F:
    """Fill in the ``$names`` in a factory's docstring: the arguments that every factory has."""
    factory.__doc__ = Template(inspect.getdoc(factory) or "").substitute(_DOCS)
    return factory


def _zeroed(prior: NamedTuple) -> NamedTuple:
    return prior._make(0 * part for part in prior)


@dataclass(frozen=True, kw_only=True)
class WorkerModel:
    """What the samplers and the summaries need to know about one built-in model.

    Each model has its own NamedTuples for its prior and for its parameters. The parameters are
    float arrays, with a field for each of the model's variables but `prevalence`.
    """

    name: str
    """The name of the model's file. Saved fits record it."""

    factory: Callable[..., pm.Model]
    """Builds the `pm.Model`."""

    emission: Emission = field(default_factory=ByWorker)

    start: Callable[..., NamedTuple]
    """``start(prior, counts, design)``: the first parameters, from a guess at the classes."""

    update: Kernel | None
    """Overwrites the parameters, for Gibbs or EM; see `kernels.conditionals`. A model without one
    is sampled by NUTS, and maximised by its gradient."""

    maximise: Kernel | None = None
    """EM's step, if that is not ``update``. It has the same arguments, without the generator."""

    overrelax: Kernel | None = None
    """Like ``update`` under Gibbs, but moves to the far side of each conditional distribution."""

    flatten: Callable[..., NamedTuple] = _zeroed
    """The prior under which EM gives maximum likelihood."""

    n_parameters: Callable[[int], int] | None = None
    """Of one worker, given the number of classes, if that is fewer than a matrix has."""

    weighs_votes: bool = False
    """Whether its `Specification` has weights."""

    columns: Callable[[Draws], dict[str, np.ndarray]] = lambda means: {}
    """The model's own columns in `workers`, from the posterior means."""

    def __reduce__(self) -> tuple[Callable[[str], WorkerModel], tuple[str]]:
        return model_named, (self.name,)  # a copy of a kernel would be compiled again


class Specification(NamedTuple):
    """A class prior and a worker model with its prior: all that Gibbs and EM need of a model."""

    class_prior: ClassPrior
    worker_model: WorkerModel
    prior: Any
    worker_settings: Settings
    """The factory's arguments for the workers, as JSON values."""
    newcomer: np.ndarray | None = None
    """The prior's mean confusion matrix; None for a model that learns its population."""
    weights: Weights | None = None

    @property
    def settings(self) -> Settings:
        return self.class_prior.settings | self.worker_settings

    def flattened(self) -> Specification:
        """With the priors under which EM gives maximum likelihood."""
        class_prior = self.class_prior.flattened()
        return self._replace(class_prior=class_prior, prior=self.worker_model.flatten(self.prior))


def read_class_prior(data: Annotations, shares: Shares | None, prior: ById | None) -> ClassPrior:
    """Read a factory's ``prevalence`` and ``prevalence_prior``."""
    if shares is None:
        prior = 1 if prior is None else prior
        concentration = _concentration(data, prior)
        if data.covariates.tables:
            return ConditionalPrior(concentration, data.covariates)
        return SharedPrior(mean_shares(concentration), concentration)
    if data.covariates.tables:
        raise InputError(
            "prevalence fixes the class shares, so it cannot be used with groups, item_prior or "
            "features. Use prevalence_prior."
        )
    if prior is not None:
        raise InputError("Give prevalence to fix the class shares, or prevalence_prior, not both.")
    if isinstance(shares, str):
        if shares != "uniform":
            raise InputError(f'prevalence must be "uniform" or the class shares, not {shares!r}.')
        shares = 1 / len(data.classes)
    fixed = _by_class("prevalence", shares, data.classes)
    if abs(fixed.sum() - 1) > _ROUNDING:
        raise InputError(f"The shares in prevalence must sum to 1, not {fixed.sum():g}.")
    return SharedPrior(mean_shares(fixed), np.empty(0))


def _concentration(data: Annotations, prior: ById) -> np.ndarray:
    """By class; or by group and class, from a mapping whose entries are not single numbers."""
    is_by_group = isinstance(prior, pd.DataFrame) or (
        isinstance(prior, Mapping) and not all(map(np.isscalar, prior.values()))
    )
    if not is_by_group:
        return _by_class("prevalence_prior", prior, data.classes)
    if "groups" not in data.covariates:
        raise InputError("prevalence_prior has a prior for each group, so it needs groups.")
    groups = data.covariates.group_names.rename("group")
    entries = dict(prior.iterrows()) if isinstance(prior, pd.DataFrame) else prior
    given = by_id("prevalence_prior", entries, groups) or {}
    return np.array(
        [_by_class("prevalence_prior", given.get(g, 1), data.classes) for g in range(len(groups))]
    )


def _by_class(name: str, value: ById, classes: pd.Index) -> np.ndarray:
    given = by_id(name, value, classes)
    if given is not None:
        if missing := [label for position, label in enumerate(classes) if position not in given]:
            raise InputError(f"{name} lacks the class {listed(missing)}.")
        value = [given[position] for position in range(len(classes))]
    return positive(name, value, (len(classes),))


class WorkerPrior(NamedTuple):
    """A prior that all workers share, or that has a leading axis of workers."""

    values: np.ndarray
    each: np.ndarray
    """Always with that axis."""
    setting: list | dict[str, list]
    """As JSON values that the factory accepts, also for data with more workers."""


def worker_prior(
    name: str,
    value: ById,
    default: ArrayLike,
    workers: pd.Index,
    shape: tuple[int, ...],
    *,
    read: Callable[[str, ById], np.ndarray] = positive,
) -> WorkerPrior:
    """Read one value for all, an array with one per worker, or a mapping for some workers."""
    given = by_id(name, value, workers)
    if given is not None:
        entries = [read(name, given.get(position, default)) for position in range(len(workers))]
        if wrong := [entry.shape for entry in entries if entry.shape != shape]:
            raise InputError(f"{name} has an entry of shape {wrong[0]}, but needs shape {shape}.")
        values = np.stack(entries)
    else:
        values = read(name, value)
    if values.shape == shape:
        return WorkerPrior(values, np.full((len(workers), *shape), values), values.tolist())
    if values.shape != (len(workers), *shape):
        raise InputError(
            f"{name} has shape {values.shape}, but needs shape {shape}, "
            f"or {(len(workers), *shape)} to give each worker their own."
        )
    return WorkerPrior(values, values, dict(zip(map(str, workers), values.tolist(), strict=True)))


def specified(model: pm.Model, specification: Specification) -> pm.Model:
    """Attach its specification to a finished model, and return the model."""
    import pymc as pm

    model[LABEL].tag.specification = specification
    if specification.newcomer is not None:
        pm.Data("newcomer", specification.newcomer, dims=CONFUSION_DIMS[1:], model=model)
    label_model(model, specification.worker_model.name, specification.settings)
    return model


def votes_of(model: pm.Model) -> Annotations:
    """The votes that were attached to ``model``."""
    need_kind(model, Annotations.kind)
    return cast(Annotations, answers_in(model))


def specification_of(model: pm.Model) -> Specification | None:
    """What the factory attached, even if the model was changed since. None for a user's own."""
    return getattr(model[LABEL].tag, "specification", None)


def has_updates(model: pm.Model) -> bool:
    """Whether Gibbs and EM can fit it."""
    specification = specification_of(model)
    return bool(specification and specification.worker_model.update and is_unchanged(model))


def unchanged(model: pm.Model, method: str) -> tuple[Annotations, Specification]:
    """The votes and specification of a model to which its worker model's updates still apply."""
    data = votes_of(model)
    specification = specification_of(model)
    if specification is None:
        cause = "this one is your own"
    elif not is_unchanged(model):
        name = specification.worker_model.name
        cause = f"this {name} model was changed or copied after it was built"
    elif specification.worker_model.update is None:
        raise InputError(
            f'{method} cannot fit {specification.worker_model.name}. Use method="nuts".'
        )
    else:
        return data, specification
    raise InputError(
        f"{method} has updates only for the built-in models, and {cause}. "
        'Use sample(model, method="nuts").'
    )
