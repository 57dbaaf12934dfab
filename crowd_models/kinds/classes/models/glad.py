"""GLAD: able workers, easy items (Whitehill et al. 2009)."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from crowd_models._util.arguments import ById, TableLike, numbers, positive
from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws
from crowd_models.data.item_tables import Groups
from crowd_models.inference.labelling import add_answers
from crowd_models.kernels.compilation import jitable
from crowd_models.kinds.classes.class_prior import Shares
from crowd_models.kinds.classes.constants import MOST_VALUES
from crowd_models.kinds.classes.data import Annotations, VotesLike, described_votes
from crowd_models.kinds.classes.emissions import ByVote, Design, Grouping, one_coin, over_the_limit
from crowd_models.kinds.classes.kernels.conditionals import FLOOR, Rng, log_sigmoid, sigmoid, step
from crowd_models.kinds.classes.likelihood import Votes, model_coordinates, no_weights
from crowd_models.kinds.classes.specification import (
    Specification,
    WorkerModel,
    read_class_prior,
    specified,
    with_shared_docs,
    worker_prior,
)

_ABILITY_PRIOR = (1, 1)
_ITEM_KINDS = 8


@with_shared_docs
def glad(
    data: VotesLike,
    *,
    ability_prior: ById = _ABILITY_PRIOR,
    easiness_spread: float = 0.7,
    prevalence: Shares | None = None,
    prevalence_prior: ById | None = None,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
) -> pm.Model:
    """A vote is more often right when the worker is able and the item is easy.

        ability[j] ~ Normal(mean, sd)        easiness[i] ~ LogNormal(0, easiness_spread)
        P(right) = sigmoid(ability[j] · easiness[i] - log(K - 1))

    An ability of 0 means guessing, for any number of classes. Wrong classes are equally likely.

    Parameters
    ----------
    $data
    ability_prior
        ``(mean, sd)`` for all workers, an array with one pair per worker, or a mapping from some
        workers to their pair.
    easiness_spread
        The standard deviation of log easiness.
    $prevalence
    $prevalence_prior
    $item_tables

    Returns
    -------
    pymc.Model
        For `sample`, `fit_em` or `pm.sample`. Its variables are ``prevalence``, ``ability`` and
        ``easiness``.

    Examples
    --------
    >>> model = cm.glad(votes, easiness_spread=0.5)
    >>> model.named_vars_to_dims["easiness"]
    ('item',)
    """
    data = described_votes(data, groups, item_prior, features)
    n_classes = len(data.classes)
    cells = data.n_votes * n_classes**2  # the graph holds a confusion matrix for each vote
    if cells > MOST_VALUES:
        raise InputError(
            f"For {data.n_votes:,} votes in {n_classes} classes, glad needs "
            f"{over_the_limit(cells)}. Use honest_worker or mace."
        )
    class_prior = read_class_prior(data, prevalence, prevalence_prior)
    able = worker_prior(
        "ability_prior", ability_prior, _ABILITY_PRIOR, data.workers, (2,), read=numbers
    )
    positive("The sd in ability_prior", able.each[:, 1])
    spread = float(positive("easiness_spread", easiness_spread, ()))

    with pm.Model(coords=model_coordinates(data)) as model:
        offsets, worker, label, gold = add_answers(data).values()
        ability = pm.Normal("ability", *able.values.T, dims="worker")
        easiness = pm.LogNormal("easiness", 0, spread, dims="item")
        item = pm.Data("vote_item", data.codes.item, dims="vote")
        right = pm.math.sigmoid(ability[worker] * easiness[item] - np.log(n_classes - 1))
        each_vote = pt.arange(worker.shape[0], dtype="int32")
        confusion = one_coin(right, n_classes)
        shares, row = class_prior.variables()
        parameters = shares, confusion, offsets, each_vote, gold, row, *no_weights(n_classes)
        Votes("votes", *parameters, observed=label, dims="vote")

    settings = {"ability_prior": able.setting, "easiness_spread": spread}
    prior = Prior(able.each[:, 0].copy(), able.each[:, 1] ** -2, spread**-2)
    return specified(model, Specification(class_prior, WORKER_MODEL, prior, settings))


class Prior(NamedTuple):
    ability_mean: np.ndarray
    ability_precision: np.ndarray
    easiness_precision: float


class Parameters(NamedTuple):
    ability: np.ndarray
    easiness: np.ndarray


def start(prior: Prior, counts: np.ndarray, design: Design) -> Parameters:
    by_worker, by_item, label = design
    n_workers = len(prior.ability_mean)
    n_classes = counts.shape[-1]
    hits = np.bincount(by_item.partner, counts[np.arange(len(label)), 0, label], n_workers)
    odds = (hits + 2) / (np.diff(by_worker.offsets) - hits + 1)
    return Parameters(np.log(odds * (n_classes - 1)), np.ones(len(by_item.offsets) - 1))


@jitable
def _log_likelihood(
    factor: float, g: int, groups: Grouping, partners: np.ndarray, hits: np.ndarray, chance: float
) -> float:
    """The log-likelihood of worker or item ``g``, if its ability or easiness is ``factor``."""
    total = 0.0
    for position in range(groups.offsets[g], groups.offsets[g + 1]):
        vote = groups.votes[position]
        log_odds = factor * partners[groups.partner[vote]] + chance
        total += log_sigmoid(log_odds) - (1 - hits[vote]) * log_odds
    return total


@jitable
def _ability_density(x: float, mean: float, precision: float, votes: tuple) -> float:
    return _log_likelihood(x, *votes) - precision * (x - mean) ** 2 / 2


@jitable
def _log_easiness_density(x: float, precision: float, votes: tuple) -> float:
    return _log_likelihood(np.exp(x), *votes) - precision * x**2 / 2


@jitable
def _scale_density(
    x: float, ability: np.ndarray, log_easiness: np.ndarray, prior: Prior, jacobian: int
) -> float:
    """The log prior after abilities are multiplied, and easinesses divided, by exp(x)."""
    total = 0.0
    scale = np.exp(x)
    for j in range(len(ability)):
        total += prior.ability_precision[j] * (ability[j] * scale - prior.ability_mean[j]) ** 2
    for i in range(len(log_easiness)):
        total += prior.easiness_precision * (log_easiness[i] - x) ** 2
    return jacobian * x - total / 2


@jitable
def update(
    rng: Rng,
    parameters: Parameters,
    prior: Prior,
    counts: np.ndarray,
    design: Design,
    table: np.ndarray,
) -> float:
    ability, easiness = parameters
    by_worker, by_item, label = design
    n_classes = counts.shape[-1]
    chance = -np.log(n_classes - 1)
    hits = np.empty(len(label))
    log_easiness = np.empty(len(easiness))
    for vote in range(len(label)):
        hits[vote] = counts[vote, 0, label[vote]]

    for j in range(len(ability)):
        votes = (j, by_worker, easiness, hits, chance)
        width = 2 / np.sqrt(1 + (by_worker.offsets[j + 1] - by_worker.offsets[j]) / 8)
        args = (prior.ability_mean[j], prior.ability_precision[j], votes)
        ability[j] = step(rng, _ability_density, ability[j], width, args)
    for i in range(len(easiness)):
        item_args = (prior.easiness_precision, (i, by_item, ability, hits, chance))
        log_easiness[i] = step(rng, _log_easiness_density, np.log(easiness[i]), 1.0, item_args)

    # The votes see only products, so the common scale would otherwise move very slowly.
    scale_args = (ability, log_easiness, prior, 0 if rng is None else len(ability))
    shift = step(rng, _scale_density, 0.0, 1 / np.sqrt(len(easiness)), scale_args)
    log_prior = _scale_density(shift, *scale_args)
    for j in range(len(ability)):
        ability[j] *= np.exp(shift)
    for i in range(len(easiness)):
        easiness[i] = np.exp(log_easiness[i] - shift)

    for vote in range(len(label)):
        log_odds = ability[by_item.partner[vote]] * easiness[by_worker.partner[vote]] + chance
        table[vote, 0] = max(sigmoid(-log_odds) / (n_classes - 1), FLOOR)
        table[vote, 0, label[vote]] = max(sigmoid(log_odds), FLOOR)
    return log_prior


def _right(product: np.ndarray, draws: Draws) -> np.ndarray:
    right = expit(product - np.log(draws["prevalence"].shape[-1] - 1))
    return right.clip(FLOOR, 1 - 1e-16)


def vote_table(draws: Draws, data: Annotations) -> np.ndarray:
    codes = data.codes
    n_classes = len(data.classes)
    right = _right(draws["ability"][:, codes.worker] * draws["easiness"][:, codes.item], draws)
    table = np.repeat((1 - right[..., None]) / (n_classes - 1), n_classes, axis=-1)
    table[:, np.arange(data.n_votes), codes.label] = right
    return table


def item_kinds(draws: Draws) -> list[np.ndarray]:
    """The workers' confusion on items at evenly spaced quantiles of easiness."""
    ordered = np.sort(draws["easiness"], axis=-1)
    ranks = ((np.arange(_ITEM_KINDS) + 0.5) / _ITEM_KINDS * ordered.shape[-1]).astype(int)
    products = (draws["ability"] * ordered[:, [rank]] for rank in ranks)
    return [one_coin(_right(each, draws), draws["prevalence"].shape[-1]) for each in products]


WORKER_MODEL = WorkerModel(
    name="glad",
    factory=glad,
    start=start,
    update=update,
    flatten=lambda prior: prior._replace(
        ability_precision=0 * prior.ability_precision, easiness_precision=0.0
    ),
    columns=lambda means: {"ability": means["ability"]},
    n_parameters=lambda n_classes: 1,
    emission=ByVote(("ability", "easiness"), vote_table, item_kinds),
)
