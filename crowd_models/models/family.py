"""What the samplers and the result functions need to know about a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from scipy.sparse import csr_array

from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations
from crowd_models.kernels.compilation import Kernel
from crowd_models.likelihood.votes import votes_of
from crowd_models.models.priors import Prevalence

type Draws = Mapping[str, np.ndarray]
"""Posterior variables by name, each with a leading axis of draws."""


def zeroed(prior: Any) -> Any:
    return type(prior)(*(0 * field for field in prior))


@dataclass(frozen=True, kw_only=True)
class Form:
    """How draws give vote probabilities. The defaults suit any model that records `confusion`."""

    confusion: Callable[[Draws], np.ndarray] = lambda draws: draws["confusion"]
    """(draw, worker, true_class, given_class)."""

    columns: Callable[[Draws], dict[str, np.ndarray]] = lambda means: {}
    """The model's own columns in `workers`, from the posterior means."""

    vote_table: Callable[[Draws, Annotations], np.ndarray] | None = None
    """Where items differ: P(vote | true class) of each fitted vote, (draw, vote, true_class)."""

    item_kinds: Callable[[Draws], list[np.ndarray]] | None = None
    """Where items differ: equally likely values of `confusion` for an item not yet seen."""

    def kinds(self, draws: Draws) -> list[np.ndarray]:
        return self.item_kinds(draws) if self.item_kinds else [self.confusion(draws)]

    def rows(self, data: Annotations) -> tuple[np.ndarray, tuple[int, int, int]]:
        """Each vote's row in the kernels' table, and that table's shape before it is flattened."""
        n_classes = len(data.classes)
        if self.vote_table:
            return np.arange(data.n_votes, dtype=np.int32), (data.n_votes, 1, n_classes)
        rows = data.codes.worker * np.int32(n_classes) + data.codes.label
        return rows, (len(data.workers), n_classes, n_classes)

    def table(self, draws: Draws, data: Annotations) -> np.ndarray:
        """The kernels' table for the fitted votes, (draw, row, true_class)."""
        return self.vote_table(draws, data) if self.vote_table else as_table(self.confusion(draws))


def as_table(confusion: np.ndarray) -> np.ndarray:
    """Draws of confusion matrices as the kernels' table, (draw, worker × given, true_class)."""
    table = np.array(confusion.mT, dtype=float, order="C")
    return table.reshape(len(table), -1, table.shape[-1])


@dataclass(frozen=True, kw_only=True)
class Family(Form):
    """A model of the zoo: a form, with the updates that Gibbs and EM run."""

    factory: Callable[..., pm.Model]

    marker: str
    """The variable by which draws from `pm.sample` are known to be of this family."""

    start: Callable[[np.ndarray, Any], Any]
    """From the majority vote's ``counts[worker, given, true]`` and the prior, a NamedTuple of float
    arrays. A field for each of the model's variables but `prevalence`; others are not stored."""

    update: Kernel
    """Overwrites those arrays; see `kernels.sweeps`."""

    overrelax: Kernel | None = None
    """Like ``update`` under Gibbs, but moves to the far side of each conditional distribution."""

    flatten: Callable[[Any], Any] = zeroed
    """The prior under which EM gives maximum likelihood."""

    @property
    def name(self) -> str:
        return self.factory.__name__


@dataclass(frozen=True)
class Blueprint:
    """One model as its factory left it."""

    family: Family
    prior: Any
    prevalence: Prevalence
    settings: dict[str, Any]
    newcomer: np.ndarray | None
    terms: list[Any]

    def describes(self, model: pm.Model) -> bool:
        return _terms(model) == self.terms


def _terms(model: pm.Model) -> list[Any]:
    return [*model.free_RVs, None, *model.observed_RVs, *model.potentials]


def sign(
    model: pm.Model,
    family: Family,
    prior: Any,
    prevalence: Prevalence,
    settings: dict[str, Any],
    newcomer: np.ndarray | None = None,
) -> pm.Model:
    """Note on a finished model what it is.

    ``prior`` is for the family's ``start`` and ``update``. ``settings`` are the factory's arguments
    as JSON values. ``newcomer`` is the prior's mean confusion matrix; a model that learns its
    population leaves it out, and a new worker then gets the crowd's mean.
    """
    settings = prevalence.settings | settings
    blueprint = Blueprint(family, prior, prevalence, settings, newcomer, _terms(model))
    model["vote_label"].tag.blueprint = blueprint
    return model


def blueprint_of(model: pm.Model) -> Blueprint | None:
    """What the factory noted, even if the model was changed since. None for a user's own model."""
    return getattr(model["vote_label"].tag, "blueprint", None)


def unchanged(model: pm.Model, method: str) -> tuple[Annotations, Blueprint]:
    """The votes and blueprint of a model to which its family's updates still apply."""
    data, blueprint = votes_of(model), blueprint_of(model)
    if blueprint is None:
        cause = "this one is your own"
    elif not blueprint.describes(model):
        cause = f"this {blueprint.family.name} model was changed or copied after it was built"
    else:
        return data, blueprint
    raise InputError(
        f"{method} has updates only for the built-in models, and {cause}. "
        'Use sample(model, method="nuts").'
    )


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
