"""Correlated Worker: a random effect per item, which workers share (Qu, Tan and Kutner 1996)."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr, ndtri

from crowd_models._util.arguments import ById, TableLike, positive
from crowd_models._util.arrays import drawn_classes, mean_shares
from crowd_models._util.errors import InputError, listed
from crowd_models.core.fit import Draws
from crowd_models.data.answers import LABEL
from crowd_models.data.ids import match
from crowd_models.data.item_tables import Groups
from crowd_models.inference.effects import Values
from crowd_models.inference.labelling import add_answers, model_ids
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.constants import MOST_VALUES
from crowd_models.kinds.classes.data import CONFUSION_DIMS, Annotations, VotesLike, described_votes
from crowd_models.kinds.classes.emissions import ByKind, over_the_limit
from crowd_models.kinds.classes.models import biased_worker
from crowd_models.kinds.classes.specification import (
    Specification,
    WorkerModel,
    read_class_prior,
    specified,
    with_shared_docs,
)
from crowd_models.kinds.classes.tallies import distinct_items

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

_DEPENDENT = "dependent_worker"
_LOADING_DIMS = {
    None: (),
    "class": ("true_class",),
    "worker": (_DEPENDENT,),
    "both": (_DEPENDENT, "true_class"),
}
_NEARLY_ZERO = 1e-12
# The trapezoid rule needs a node about every standard deviation of an item's effect, given its
# votes. These give a likelihood that is right to five digits, for loadings up to 2.
_REACH = 5.5  # standard deviations of the prior
_WIDEST_SPACING = 0.25
_SPACING_FOR_ONE_VOTE = 0.75
_MOST_NODES = 201


@with_shared_docs
def correlated_worker(
    data: VotesLike,
    *,
    loading_by: str | None = None,
    independent: Iterable[Hashable] = (),
    loading_prior: float = 1.5,
    confusion_prior: ById = biased_worker.CONFUSION_PRIOR,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
) -> pm.Model:
    """Workers err together, because an item that is hard for one is hard for the others.

        effect[i] ~ Normal(0, 1)
        P(j is right on item i of class k) = Φ(a[j, k] + loading[j, k] · effect[i])

    The effect is summed out with the class. ``confusion`` holds the rates over all items, so its
    diagonal is Φ(a / √(1 + loading²)). With loadings of 0 this is `biased_worker`.

    Parameters
    ----------
    $data
    loading_by
        By default there is one loading. "class", "worker" or "both" gives each their own.
    independent
        The workers whose loading is 0.
    loading_prior
        The scale of each loading's half-normal prior. Between two workers whose loadings are 1,
        the tetrachoric correlation is 0.5.
    confusion_prior
        As in `biased_worker`.
    $prevalence
    $prevalence_prior
    $item_tables

    Returns
    -------
    pymc.Model
        For `sample` by NUTS, `fit_em` or `pm.sample`. Its variables are ``prevalence``,
        ``confusion`` and ``loading``. ``worker_loading`` has the last by worker and class.

    Examples
    --------
    >>> model = cm.correlated_worker(votes, loading_by="class", independent=[0, 1])
    >>> model.named_vars_to_dims["loading"]
    ('true_class',)
    """
    import pymc as pm
    import pytensor.tensor as pt

    from crowd_models.kinds.classes.likelihood import model_coordinates

    data = described_votes(data, groups, item_prior, features)
    if loading_by not in _LOADING_DIMS:
        raise InputError(f"loading_by must be one of {list(_LOADING_DIMS)}, not {loading_by!r}.")
    dependent = _dependent_workers(data, independent)
    scale = float(positive("loading_prior", loading_prior, ()))
    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    prior = biased_worker.read_confusion_prior(data, confusion_prior)
    nodes = nodes_for(data)

    names = np.array(model_ids(data)["worker"], object)
    coords = model_coordinates(data) | {_DEPENDENT: names[dependent].tolist()}
    with pm.Model(coords=coords) as model:
        confusion = biased_worker.add_confusion(prior)
        loading = pm.HalfNormal("loading", scale, dims=_LOADING_DIMS[loading_by])
        by_class = loading[:, None] if loading_by == "worker" else loading
        everybody = pt.zeros((len(data.workers), len(data.classes)))[dependent].set(by_class)
        pm.Deterministic("worker_loading", everybody, dims=CONFUSION_DIMS[:2])
        _attach_votes(model, data, confusion, class_prior.variables(), class_prior.row, nodes)

    settings = {
        "loading_by": loading_by,
        "independent": np.delete(names, dependent).tolist(),
        "loading_prior": scale,
        "confusion_prior": prior.setting,
    }
    return specified(
        model,
        Specification(
            class_prior,
            WORKER_MODEL,
            biased_worker.Prior.of(prior),
            settings,
            biased_worker.newcomer_under(prior),
        ),
    )


def _dependent_workers(data: Annotations, independent: Iterable[Hashable]) -> np.ndarray:
    names = [independent] if isinstance(independent, str) else list(independent)
    positions = match(names, data.workers) if names else np.arange(0)
    if unknown := [name for name, at in zip(names, positions, strict=True) if at < 0]:
        raise InputError(f"independent names a worker that is not in the data: {listed(unknown)}.")
    dependent = np.delete(np.arange(len(data.workers)), positions)
    if len(dependent) < 2:
        raise InputError("It takes two workers who are not independent to share their mistakes.")
    return dependent


def nodes_for(data: Annotations) -> np.ndarray:
    """The values of an item's effect over which the likelihood is summed."""
    spacing = min(_SPACING_FOR_ONE_VOTE / math.sqrt(data.codes.sizes.max()), _WIDEST_SPACING)
    n_nodes = min(2 * math.ceil(_REACH / spacing) + 1, _MOST_NODES)
    cells = n_nodes * len(data.classes) * len(data.workers) * len(data.classes)
    if cells > MOST_VALUES:
        raise InputError(f"correlated_worker needs {over_the_limit(cells)}. Use aggregate.")
    return np.linspace(-_REACH, _REACH, n_nodes)


def confusion_given[T: (np.ndarray, TensorVariable)](
    effect: T | float,
    confusion: T,
    loading: T,
    n_classes: int,
    cdf: Callable[[T], T] = ndtr,
    quantile: Callable[[T], T] = ndtri,
) -> T:
    """The matrices on items that have this ``effect``. Mistakes keep their proportions."""
    mistakes = confusion * (1 - np.eye(n_classes))
    error = mistakes.sum(axis=-1).clip(_NEARLY_ZERO, 1 - _NEARLY_ZERO)
    hardness = quantile(error) * (1 + loading**2) ** 0.5 - loading * effect
    right = cdf(-hardness)[..., None] * np.eye(n_classes)
    return right + (cdf(hardness) / error)[..., None] * mistakes


def _attach_votes(
    model: pm.Model,
    data: Annotations,
    confusion: TensorVariable,
    class_prior: tuple[TensorVariable, object],
    prior_row: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Items that got the same votes share one sum, so a large table of few patterns is cheap."""
    import pymc as pm

    from crowd_models.inference.observing import observe

    prior_row = prior_row if len(prior_row) else np.zeros(len(data.items), np.int32)
    firsts, pattern = distinct_items(data, prior_row)
    patterns = data.select(items=firsts)
    is_first = np.isin(data.codes.item, firsts)
    gold = patterns.codes.gold[:, None]
    arrays = add_answers(data)
    constants = {
        "nodes": nodes,
        "vote_node_shares": node_shares(nodes),
        "vote_prior_row": prior_row,
        "vote_pattern": pattern,
        "vote_pattern_item": firsts,
        "vote_pattern_votes": np.flatnonzero(is_first),
        "vote_pattern_offsets": patterns.codes.offsets,
        "vote_pattern_classes": 1.0 * ((gold < 0) | (gold == np.arange(len(data.classes)))),
    }
    given = {"confusion": confusion, "loading": model["worker_loading"], "shares": class_prior[0]}
    given |= {name: pm.Data(name, values) for name, values in constants.items()}
    given["vote_worker"] = arrays["vote_worker"]
    observe(arrays[LABEL], given, partial(_log_density, len(data.classes)), partial(_draw, data))


def _log_density(n_classes: int, label: TensorVariable, given: Values) -> TensorVariable:
    """One value per item. The kernel takes each pair of a node and a class for a class."""
    import pytensor.tensor as pt

    from crowd_models.inference.ops import ItemLogLikelihood

    matrices = confusion_given(
        given["nodes"][:, None, None],
        given["confusion"],
        given["loading"],
        n_classes,
        cdf=lambda x: pt.erfc(-x / math.sqrt(2)) / 2,
        quantile=lambda p: math.sqrt(2) * pt.erfinv(2 * p - 1),
    )
    n_states = matrices.shape[0] * n_classes
    table = matrices.transpose(1, 3, 0, 2).reshape((-1, n_states))
    shares = given["shares"][given["vote_prior_row"][given["vote_pattern_item"]]]
    shares = shares * given["vote_pattern_classes"]
    prior = (given["vote_node_shares"][:, None] * shares[:, None]).reshape((-1, n_states))
    votes = given["vote_pattern_votes"]
    rows = (given["vote_worker"][votes] * n_classes + label[votes]).astype("int32")
    each = pt.arange(prior.shape[0], dtype="int32")
    no_gold = pt.full_like(each, -1)
    offsets = given["vote_pattern_offsets"]
    return ItemLogLikelihood()(prior, table, offsets, rows, no_gold, each)[given["vote_pattern"]]


def _draw(data: Annotations, given: Values, rng: np.random.Generator) -> np.ndarray:
    codes = data.codes
    n_items = len(data.items)
    drawn = drawn_classes(given["shares"][given["vote_prior_row"]], rng.random(n_items))
    true = np.where(data.is_gold, codes.gold, drawn)[codes.item]
    effect = rng.standard_normal(n_items)[codes.item, None]
    confusion = given["confusion"][codes.worker]
    matrices = confusion_given(effect, confusion, given["loading"][codes.worker], len(data.classes))
    return drawn_classes(matrices[np.arange(data.n_votes), true], rng.random(data.n_votes))


def node_shares(nodes: np.ndarray) -> np.ndarray:
    return mean_shares(np.exp(-(nodes**2) / 2))


def _kinds(draws: Draws) -> list[np.ndarray]:
    confusion = draws["confusion"]
    effects = draws["nodes"][0][:, None, None, None]
    return list(confusion_given(effects, confusion, draws["worker_loading"], confusion.shape[-1]))


WORKER_MODEL = WorkerModel(
    name="correlated_worker",
    factory=correlated_worker,
    start=biased_worker.start,
    update=None,
    emission=ByKind(
        ("confusion", "worker_loading", "nodes"),
        matrices=_kinds,
        shares=lambda draws: node_shares(draws["nodes"][0]),
    ),
)
