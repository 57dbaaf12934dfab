"""Attach votes to a model, as one observed variable with one log-likelihood per item."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.distribution import Discrete
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations, VotesLike, as_annotations
from crowd_models.data.coordinates import (
    CONFUSION_DIMS,
    TYPED_IDS,
    coordinates,
    typed_id_bytes,
    vote_arrays,
)
from crowd_models.data.gold import GOLD_CHOSEN
from crowd_models.data.ids import as_text
from crowd_models.data.item_tables import aligned, by_class
from crowd_models.data.kind import need_classes
from crowd_models.data.typed_ids import is_typed
from crowd_models.kernels.compilation import compiled
from crowd_models.kernels.conditionals import categorical
from crowd_models.kernels.marginal import ONE_ROW, row_of
from crowd_models.likelihood.backends import draw_votes_with
from crowd_models.likelihood.marginal import ItemLogLikelihood
from crowd_models.likelihood.validity import check_probabilities
from crowd_models.weights.weights import Weights, voters_of

type Tensor = TensorVariable | ArrayLike

type PriorRows = tuple[TensorVariable, Tensor]
"""Class probabilities by row, and the row of each item, as in `kernels.marginal`."""


@compiled
def draw_votes(
    rng: np.random.Generator,
    prior: np.ndarray,
    confusion: np.ndarray,
    offsets: np.ndarray,
    source: np.ndarray,
    gold: np.ndarray,
    prior_row: np.ndarray,
) -> np.ndarray:
    """Draw each item's class, unless it is gold, then vote v from ``confusion[source[v]]``."""
    labels = np.empty(len(source), np.int32)
    for item in range(len(gold)):
        true = gold[item] if gold[item] >= 0 else categorical(rng, prior[row_of(prior_row, item)])
        for vote in range(offsets[item], offsets[item + 1]):
            labels[vote] = categorical(rng, confusion[source[vote], true])
    return labels


class VotesRV(RandomVariable):
    name = "votes"
    signature = "(r,k),(s,k,k),(o),(v),(i),(p),(w),(w,k)->(v)"
    dtype = "int32"
    _print_name = ("Votes", "\\operatorname{Votes}")

    def rng_fn(self, rng: np.random.Generator, *args: Any) -> np.ndarray:
        *parameters, _, _, size = args  # weights say how votes count, not how they arise
        if size:
            raise NotImplementedError("Draw the votes one set at a time.")
        return draw_votes(rng, *parameters)


draw_votes_with(VotesRV, draw_votes)


class Votes(Discrete):
    """The labels that workers give. Votes on one item share its class, which is summed out."""

    rv_op = VotesRV()

    @classmethod
    def dist(cls, *parameters: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([pt.as_tensor(value) for value in parameters], **kwargs)

    def logp(
        value: TensorVariable,
        prior: TensorVariable,
        confusion: TensorVariable,
        offsets: TensorVariable,
        source: TensorVariable,
        gold: TensorVariable,
        prior_row: TensorVariable,
        weight: TensorVariable,
        exposure: TensorVariable,
    ) -> TensorVariable:
        n_classes = confusion.shape[-1]
        if weight.type.shape != (0,):
            confusion = (confusion * pt.exp(exposure)[..., None]) ** weight[:, None, None]
        table = confusion.mT.reshape((-1, n_classes))
        rows = source * n_classes.astype("int32") + value
        return ItemLogLikelihood()(prior, table, offsets, rows, gold, prior_row)

    def support_point(rv: TensorVariable, size: Any, *parameters: Any) -> TensorVariable:
        return pt.zeros_like(parameters[3])


def model_coordinates(data: Annotations) -> dict[str, list[Any]]:
    """`coordinates` as integers or text, the only kinds that nutpie accepts."""
    return {
        dim: (index if index.dtype.kind == "i" else _written(index)).tolist()
        for dim, index in coordinates(data).items()
    } | data.covariates.coordinates()


def _written(ids: pd.Index) -> pd.Index:
    return as_text(ids) if is_typed(ids) else ids.astype("str")


def add_votes(data: Annotations) -> list[TensorVariable]:
    """Put the votes in the model as `pm.Data`, which keeps them out of the compile cache's key."""
    model = pm.modelcontext(None)
    variables = []
    for name, (dim, values) in vote_arrays(data).items():
        if dim not in model.coords:
            model.add_coord(dim, length=len(values))
        variables.append(pm.Data(name, values, dims=dim))
    if (typed := typed_id_bytes(data)) is not None:
        pm.Data(TYPED_IDS, typed)
    if data.chosen.any():  # so that `pm.sample` copies it into its result
        pm.Data(GOLD_CHOSEN, data.chosen, dims="item")
    # With values for this dimension, PyMC sees that a log-likelihood per item is not along it.
    # `add_coord` would turn the range into a tuple.
    model.coords["vote"] = range(data.n_votes)
    # A tag survives `pm.do` and `model.copy`, where an attribute of the model would not.
    model["vote_label"].tag.annotations = data
    return variables


def votes_of(model: pm.Model) -> Annotations:
    """The votes that were attached to ``model``."""
    need_classes(model)
    if not isinstance(model, pm.Model):
        raise InputError(
            f"Expected a model, such as biased_worker(data), but got {type(model).__name__}."
        )
    if "vote_label" not in model.named_vars:
        raise InputError("This model has no votes. Attach them with observe_votes.")
    data = model["vote_label"].tag.annotations
    for name, (_, values) in vote_arrays(data).items():
        if not np.array_equal(model[name].get_value(borrow=True), values):
            raise InputError(f"The model's {name} was changed. Build a new model for new votes.")
    return data


def observe_votes(data: VotesLike, *, prevalence: Tensor, confusion: Tensor) -> TensorVariable:
    """Attach the votes to the model in context, with each item's true class summed out.

        p(votes on item i) = Σ_k prevalence[i, k] Π_{votes (j, l) on i} confusion[j, k, l]

    Both tensors are recorded in the posterior under these names, which is all that the result
    functions need. They are refused unless they hold probabilities at the model's initial point.

    Parameters
    ----------
    data
        `Annotations`, or a table with one row per vote.
    prevalence
        The class shares, in the order of ``data.classes``: a tensor, or fixed numbers. It can
        also have a row for each of ``data.items``, such as ``shares[group]`` or a regression's
        softmax. An item that `predict` has not seen then gets the mean row.
    confusion
        A tensor of shape (worker, true class, given class) whose rows sum to 1.

    Returns
    -------
    TensorVariable
        The observed variable ``votes``, which has one log-likelihood per item.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model(coords={"worker": votes.workers}) as model:
    ...     right = pm.Beta("right", 4, 1, dims="worker")[:, None, None]
    ...     confusion = pm.math.where(np.eye(2), right, 1 - right)
    ...     observed = cm.observe_votes(votes, prevalence=[0.5, 0.5], confusion=confusion)
    >>> model.observed_RVs
    [votes]
    """
    data, model = as_annotations(data), pm.modelcontext(None)
    _write_typed_coordinates(model, data)
    for dim, ids in model_coordinates(data).items():
        if dim not in model.coords:
            model.add_coord(dim, ids)
        elif [str(value) for value in model.coords[dim] or ids] != [str(value) for value in ids]:
            raise InputError(f"The model's {dim} coordinate must list the data's ids, in order.")
    if isinstance(prevalence, pd.DataFrame):
        prevalence = by_class(
            "prevalence", aligned("prevalence", prevalence, data.items), data.classes
        )
    by_item = pt.as_tensor(prevalence).ndim > 1
    prevalence = _recorded(model, "prevalence", prevalence, ("item",) * by_item + ("true_class",))
    confusion = _recorded(model, "confusion", confusion, CONFUSION_DIMS)
    check_probabilities(model, {"prevalence": prevalence, "confusion": confusion})
    row = pt.arange(prevalence.shape[0], dtype="int32") if by_item else ONE_ROW
    return attach_votes(data, (pt.atleast_2d(prevalence), row), confusion)


def _write_typed_coordinates(model: pm.Model, data: Annotations) -> None:
    """``coords={"worker": data.workers}`` must work under nutpie, whatever the type of the ids."""
    for ids in filter(is_typed, coordinates(data).values()):
        for dim, values in model.coords.items():
            if values is not None and pd.Index(list(values), tupleize_cols=False).equals(ids):
                model.coords[dim] = tuple(as_text(ids))


def no_weights(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The last two parameters of `Votes`, for a model in which every vote counts once."""
    return np.empty(0), np.empty((0, n_classes))


def attach_votes(
    data: Annotations, class_prior: PriorRows, confusion: Tensor, weights: Weights | None = None
) -> TensorVariable:
    """`observe_votes` for a factory, which has its coordinates and records what it needs."""
    offsets, source, label, gold = add_votes(data)
    prior, row = class_prior
    weight, exposure = no_weights(len(data.classes))
    voters = weights and voters_of(data, weights, ONE_ROW)
    if voters and (voters.exposure.any() or (voters.weight < 1).any()):
        source = pm.Data("vote_voter", voters.votes[1] // len(data.classes), dims="vote")
        confusion = pt.as_tensor(confusion)[voters.worker]
        weight, exposure = voters.weight, voters.exposure[voters.worker]
    parameters = prior, confusion, offsets, source, gold, row, weight, exposure
    return Votes("votes", *parameters, observed=label, dims="vote")


def _recorded(model: pm.Model, name: str, value: Tensor, dims: tuple[str, ...]) -> TensorVariable:
    tensor = pt.as_tensor(value).astype("float64")
    shape = tuple(tensor.shape.eval(mode="FAST_COMPILE").tolist())
    expected = tuple(int(model.dim_lengths[dim].eval(mode="FAST_COMPILE")) for dim in dims)
    if shape != expected:
        raise InputError(f"{name} has shape {shape}, but needs {expected}: {', '.join(dims)}.")
    if name not in model.named_vars:
        return pm.Deterministic(name, tensor, dims=dims)
    if model[name] is not tensor:
        raise InputError(f"The model has another variable called {name}. Rename it.")
    return tensor
