"""Attach votes to a model, as one observed variable with one log-likelihood per item."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.distribution import Discrete
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from crowd_models._util.errors import InputError, listed
from crowd_models.data.ids import as_text
from crowd_models.data.item_tables import aligned
from crowd_models.inference.labelling import add_answers, add_ids, model_ids
from crowd_models.inference.ops import ItemLogLikelihood
from crowd_models.kernels.compilation import Kernel, compiled, source_hash
from crowd_models.kernels.marginal import ONE_ROW, row_of
from crowd_models.kinds.classes.covariates import by_class
from crowd_models.kinds.classes.data import CONFUSION_DIMS, Annotations, VotesLike, as_annotations
from crowd_models.kinds.classes.emissions import VOTE_LIKELIHOOD
from crowd_models.kinds.classes.kernels.conditionals import categorical
from crowd_models.kinds.classes.tallies import votes_by_worker
from crowd_models.kinds.classes.weights import Weights, voters_of

_ROUNDING = 0.005  # of a share written with two decimals
_MOST_ROUNDING = 0.05
_NUDGE = 0.5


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

    def rng_fn(self, rng: np.random.Generator, *args: np.ndarray) -> np.ndarray:
        *parameters, _, _, size = args  # weights say how votes count, not how they arise
        if size:
            raise NotImplementedError("Draw the votes one set at a time.")
        return draw_votes(rng, *parameters)


@numba_core_rv_funcify.register(VotesRV)
def _numba_form(op: VotesRV, node: Apply) -> tuple[Kernel, int]:
    @numba_njit
    def draw(
        rng: np.random.Generator,
        prior: np.ndarray,
        confusion: np.ndarray,
        offsets: np.ndarray,
        source: np.ndarray,
        gold: np.ndarray,
        prior_row: np.ndarray,
        weight: np.ndarray,
        exposure: np.ndarray,
    ) -> np.ndarray:
        return draw_votes(rng, prior, confusion, offsets, source, gold, prior_row)

    return draw, int(source_hash(draw_votes), 16)


class Votes(Discrete):
    """The labels that workers give. Votes on one item share its class, which is summed out."""

    rv_op = VotesRV()

    @classmethod
    def dist(cls, *parameters: Tensor, **kwargs: object) -> TensorVariable:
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

    def support_point(
        rv: TensorVariable, size: TensorVariable, *parameters: TensorVariable
    ) -> TensorVariable:
        return pt.zeros_like(parameters[3])


def model_coordinates(data: Annotations) -> dict[str, list[int | str]]:
    return model_ids(data) | data.covariates.coordinates()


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
        A tensor of shape (worker, true class, given class) whose rows sum to 1. In place of the
        workers it can have the axes (item, worker), or the votes in the order of
        ``data.to_frame()``. The posterior then holds each worker's mean matrix, and the
        probability of each vote by class as ``vote_likelihood``.

        There can be more true classes than answers. The answers' classes come first, and the
        model's coordinate ``true_class`` can name the rest.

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
    data = as_annotations(data)
    model = pm.modelcontext(None)
    confusion = pt.as_tensor(confusion).astype("float64")
    shape = _shape(confusion)
    if len(shape) > 2 and shape[-2] > shape[-1] == len(data.classes):
        data = _with_true_classes(model, data, shape[-2])
    add_ids(model, data, model_coordinates(data))
    if isinstance(prevalence, pd.DataFrame):
        rows = aligned("prevalence", prevalence, data.items)
        prevalence = by_class("prevalence", rows, data.classes)
    by_item = pt.as_tensor(prevalence).ndim > 1
    prevalence = _recorded(model, "prevalence", prevalence, ("item",) * by_item + ("true_class",))
    by_vote = _by_vote(data, confusion, shape)
    by_worker = confusion if by_vote is None else _mean_by_worker(data, by_vote)
    _recorded(model, "confusion", by_worker, CONFUSION_DIMS)
    matrices = confusion if by_vote is None else by_vote
    check_probabilities(model, {"prevalence": prevalence, "confusion": matrices})
    if data.unsaid:  # the kernels take square matrices
        matrices = pt.concatenate([matrices, pt.zeros((*matrices.shape[:2], data.unsaid))], axis=-1)
    row = pt.arange(prevalence.shape[0], dtype="int32") if by_item else ONE_ROW
    if by_vote is None:
        return attach_votes(data, (pt.atleast_2d(prevalence), row), matrices)

    offsets, _, label, gold = add_answers(data).values()
    each_vote = pt.arange(label.shape[0], dtype="int32")
    pm.Deterministic(VOTE_LIKELIHOOD, by_vote[each_vote, :, label], dims=("vote", "true_class"))
    parameters = pt.atleast_2d(prevalence), matrices, offsets, each_vote, gold, row
    return Votes("votes", *parameters, *no_weights(len(data.classes)), observed=label, dims="vote")


def _shape(tensor: TensorVariable) -> tuple[int, ...]:
    return tuple(tensor.shape.eval(mode="FAST_COMPILE").tolist())


def _with_true_classes(model: pm.Model, data: Annotations, n_classes: int) -> Annotations:
    """With further classes, which the model names or which are numbered on."""
    answers = data.classes
    n_more = n_classes - len(answers)
    if named := model.coords.get("true_class"):
        more = list(named[len(answers) :])
    elif answers.dtype.kind == "i":
        more = [int(answers.max()) + 1 + k for k in range(n_more)]
    else:
        more = [f"other {k + 1}" for k in range(n_more)]
    classes = answers.append(pd.Index(more))
    if answers.dtype.kind != "i" or classes.dtype.kind != "i":
        classes = as_text(answers).append(as_text(pd.Index(more)))
    if len(more) != n_more or classes.has_duplicates:
        raise InputError(
            f"confusion has {n_classes} true classes, so the coordinate true_class must list "
            f"{listed(answers)} and then {n_more} more."
        )
    if named and [str(name) for name in named] == [str(name) for name in classes]:
        model.coords["true_class"] = tuple(classes.tolist())  # nutpie takes no mix of types
    return replace(data, classes=classes, unsaid=n_more)


def _by_vote(
    data: Annotations, confusion: TensorVariable, shape: tuple[int, ...]
) -> TensorVariable | None:
    """A matrix for each vote, or None if a worker has the same one on every item."""
    matrix = len(data.classes), len(data.classes) - data.unsaid
    forms = {
        "worker": (len(data.workers), *matrix),
        "vote": (data.n_votes, *matrix),
        "item and worker": (len(data.items), len(data.workers), *matrix),
    }
    if shape == forms["worker"]:
        return None
    if shape == forms["vote"]:
        return confusion
    if shape == forms["item and worker"]:
        return confusion[data.codes.item, data.codes.worker]
    choices = ", or ".join(f"{form} by {name}" for name, form in forms.items())
    raise InputError(f"confusion has shape {shape}, but needs {choices}.")


def _mean_by_worker(data: Annotations, by_vote: TensorVariable) -> TensorVariable:
    """A worker without votes gets the mean of all."""
    votes = votes_by_worker(data)[:, None, None]
    totals = pt.zeros((len(votes), *by_vote.shape[1:]))[data.codes.worker].inc(by_vote)
    return pt.where(votes > 0, totals / np.maximum(votes, 1), by_vote.mean(axis=0))


def no_weights(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The last two parameters of `Votes`, for a model in which every vote counts once."""
    return np.empty(0), np.empty((0, n_classes))


def attach_votes(
    data: Annotations, class_prior: PriorRows, confusion: Tensor, weights: Weights | None = None
) -> TensorVariable:
    """`observe_votes` for a factory, which has its coordinates and records what it needs."""
    offsets, source, label, gold = add_answers(data).values()
    prior, row = class_prior
    weight, exposure = no_weights(len(data.classes))
    voters = weights and voters_of(data, weights, ONE_ROW)
    if voters and (voters.exposure.any() or (voters.weight < 1).any()):
        source = pm.Data("vote_voter", voters.votes[1] // len(data.classes), dims="vote")
        confusion = pt.as_tensor(confusion)[voters.worker]
        weight = voters.weight
        exposure = voters.exposure[voters.worker]
    parameters = prior, confusion, offsets, source, gold, row, weight, exposure
    return Votes("votes", *parameters, observed=label, dims="vote")


def _recorded(model: pm.Model, name: str, value: Tensor, dims: tuple[str, ...]) -> TensorVariable:
    tensor = pt.as_tensor(value).astype("float64")
    shape = _shape(tensor)
    expected = tuple(int(model.dim_lengths[dim].eval(mode="FAST_COMPILE")) for dim in dims)
    if shape != expected:
        raise InputError(f"{name} has shape {shape}, but needs {expected}: {', '.join(dims)}.")
    if name not in model.named_vars:
        return pm.Deterministic(name, tensor, dims=dims)
    if model[name] is not tensor:
        raise InputError(f"The model has another variable called {name}. Rename it.")
    model.named_vars_to_dims.setdefault(name, dims)
    return tensor


def check_probabilities(model: pm.Model, tensors: dict[str, TensorVariable]) -> None:
    """Refuse a tensor unless it holds distributions along its last axis.

    It is evaluated at the model's initial point. The sums are checked at a point nearby too,
    because a transposed matrix is often symmetric at the initial one.
    """
    outputs = model.replace_rvs_by_values(list(tensors.values()))
    evaluate = model.compile_fn(
        outputs, inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )
    start = model.initial_point(random_seed=0)
    with np.errstate(all="ignore"):
        found = zip(tensors, evaluate(start), evaluate(_nudged(model, start)), strict=True)
    for name, values, nearby in found:
        outside = values[~((values >= 0) & (values <= 1 + 1e-9))]
        if len(outside):
            raise InputError(
                f"{name} must hold probabilities, from 0 to 1, but holds {outside[0]:g} at the "
                "model's initial point."
            )
        _check_sums(name, values)
        _check_sums(name, nearby)


def _nudged(model: pm.Model, point: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    moved = dict(point)
    for variable in model.free_RVs:
        name = model.rvs_to_values[variable].name
        # An untransformed vector, such as a simplex, could be moved out of its support.
        is_scalar = getattr(variable.owner.op, "ndim_supp", None) == 0
        if (is_scalar or model.rvs_to_transforms[variable]) and point[name].dtype.kind == "f":
            moved[name] = np.asarray(rng.normal(point[name], _NUDGE), point[name].dtype)
    return moved


def _check_sums(name: str, values: np.ndarray) -> None:
    tolerance = min(_ROUNDING * values.shape[-1], _MOST_ROUNDING) + 1e-9
    sums = np.atleast_1d(values.sum(axis=-1))
    wrong = sums[np.abs(sums - 1) > tolerance]
    if not len(wrong):
        return
    if values.ndim == 1:
        raise InputError(f"{name} must sum to 1, but sums to {wrong[0]:g}.")
    hint = ""
    if np.allclose(values.sum(axis=-2), 1, atol=tolerance):
        hint = " Its columns do: put the true class in the rows, with .mT."
    raise InputError(f"Each row of {name} must sum to 1, but one sums to {wrong[0]:g}.{hint}")
