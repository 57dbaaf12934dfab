"""The second half of a model: how workers vote, given an item's class."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from crowd_models.kernels.compilation import Kernel
from crowd_models.models import model_named
from crowd_models.models.class_prior import ClassPrior
from crowd_models.models.emissions import ByWorker, Draws, Emission
from crowd_models.weights.weights import Weights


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

    def __reduce__(self) -> tuple[Callable[[str], "WorkerModel"], tuple[str]]:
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

    def flattened(self) -> "Specification":
        """With the priors under which EM gives maximum likelihood."""
        class_prior = self.class_prior.flattened()
        return self._replace(class_prior=class_prior, prior=self.worker_model.flatten(self.prior))
