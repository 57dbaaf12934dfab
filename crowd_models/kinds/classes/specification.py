"""The second half of a model: how workers vote, given an item's class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowd_models._util.arguments import ById, positive
from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws
from crowd_models.core.kind import need_kind
from crowd_models.data.answers import LABEL
from crowd_models.data.ids import by_id
from crowd_models.inference.labelling import answers_in, is_unchanged, label_model
from crowd_models.kernels.compilation import Kernel
from crowd_models.kinds.classes.class_prior import ClassPrior
from crowd_models.kinds.classes.data import CONFUSION_DIMS, Annotations
from crowd_models.kinds.classes.emissions import ByWorker, Emission
from crowd_models.kinds.classes.models import model_named
from crowd_models.kinds.classes.weights import Weights

if TYPE_CHECKING:
    import pymc as pm


def zeroed(prior: Any) -> Any:
    return type(prior)(*(0 * part for part in prior))


@dataclass(frozen=True, kw_only=True)
class WorkerModel:
    """What the samplers and the summaries need to know about one built-in model.

    Each model has its own NamedTuples for its prior and for its parameters. The parameters are
    float arrays, with a field for each of the model's variables but `prevalence`.
    """

    name: str
    """The name of the model's file. Saved fits record it."""

    factory: Callable[..., Any]
    """Builds the `pm.Model`."""

    emission: Emission = field(default_factory=ByWorker)

    start: Callable[..., Any]
    """``start(prior, counts, design)``: the first parameters, from a guess at the classes."""

    update: Kernel
    """Overwrites the parameters, for Gibbs or EM; see `kernels.sweeps`."""

    maximise: Kernel | None = None
    """EM's step, if that is not ``update``. It has the same arguments, without the generator."""

    overrelax: Kernel | None = None
    """Like ``update`` under Gibbs, but moves to the far side of each conditional distribution."""

    flatten: Callable[[Any], Any] = zeroed
    """The prior under which EM gives maximum likelihood."""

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
    worker_settings: dict[str, Any]
    """The factory's arguments for the workers, as JSON values."""
    newcomer: np.ndarray | None = None
    """The prior's mean confusion matrix; None for a model that learns its population."""
    weights: Weights | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return self.class_prior.settings | self.worker_settings

    def flattened(self) -> Specification:
        """With the priors under which EM gives maximum likelihood."""
        class_prior = self.class_prior.flattened()
        return self._replace(class_prior=class_prior, prior=self.worker_model.flatten(self.prior))


class WorkerPrior(NamedTuple):
    """A prior that all workers share, or that has a leading axis of workers."""

    values: np.ndarray
    each: np.ndarray
    """Always with that axis."""
    setting: Any
    """As JSON values that the factory accepts, also for data with more workers."""


def worker_prior(
    name: str,
    value: ById,
    default: ArrayLike,
    workers: pd.Index,
    shape: tuple[int, ...],
    *,
    read: Callable[[str, Any], np.ndarray] = positive,
) -> WorkerPrior:
    """Read one value for all, an array with one per worker, or a mapping for some workers."""
    if (given := by_id(name, value, workers)) is not None:
        entries = [read(name, given.get(position, default)) for position in range(len(workers))]
        if wrong := [entry.shape for entry in entries if entry.shape != shape]:
            raise InputError(f"{name} has an entry of shape {wrong[0]}, but needs shape {shape}.")
        values = np.stack(entries)
    else:
        values = read(name, value)
    if values.shape == shape:
        return WorkerPrior(
            values, np.tile(values, (len(workers), *[1] * len(shape))), values.tolist()
        )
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


def unchanged(model: pm.Model, method: str) -> tuple[Annotations, Specification]:
    """The votes and specification of a model to which its worker model's updates still apply."""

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
