"""Gaussian Worker: each rating is a straight line in the item's score, plus noise."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError
from crowd_models._util.work import once_each
from crowd_models.inference.effects import PooledModel, Values, of_type
from crowd_models.inference.laplace import Likelihood, Slopes
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.kinds.ratings.plain import score_prior
from crowd_models.kinds.ratings.shrinkage import Evidence
from crowd_models.kinds.ratings.weights import weights_of

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

PLAIN = "plain_likelihood"
"""A constant that marks a user's model, in which all ratings and all items count alike."""
_FISHER_RATINGS = 20_000
_MOST_REPEATS = 8
_DRAWS_AT_ONCE = 20
_INFORMATION = 1.5  # that a rating gives on its worker, roughly


def gaussian_worker(data: Ratings | TableLike) -> pm.Model:
    """Each worker has their own offset, slope and noise, pooled towards the crowd's.

        score[i] ~ Normal(level + spread × centre[i], spread × width[i])
        rating of i by j ~ Normal(level + offset[j] + slope[j] (score[i] - level), noise[j])

    ``centre`` and ``width`` are about 0 and 1 where items went to workers at random. They are set
    from the plain mean ratings, so that a worker who was given poor or varied items is not taken
    for a harsh or an erratic one. A worker's repeats share one say, and so in part do workers whose
    errors go together. No noise is below what rounding to the scale's steps adds.

    A score is the rating that a typical worker would give on average, where workers count as far as
    they follow the items. The scores are integrated out, and `scores` recovers them.

    Parameters
    ----------
    data
        `Ratings`, or a table with one row per rating.

    Returns
    -------
    pymc.Model
        For `sample` or `pm.sample`. Its main variables are those above, in the ratings' units.

    Examples
    --------
    >>> model = cm.gaussian_worker(cm.simulate("gaussian_worker", random_seed=0).data)
    >>> model.deterministics
    [level, spread, offset, slope, noise]
    """
    from crowd_models.inference.observing import build

    data = of_type(Ratings, data, Ratings.from_long)
    say = weights_of(data).independent
    n = np.bincount(data.worker, say, len(data.workers))
    information = dict.fromkeys(CONSTANTS.effects, _INFORMATION * n)
    return build(MODEL, data, log_density, information, constants(data))


class Standard(NamedTuple):
    mean: float
    sd: float
    least_noise: float
    """In units of ``sd``."""


@once_each
def standard_of(data: Ratings) -> Standard:
    if data.value.min() == data.value.max():
        raise InputError(
            f"Every rating is {data.value[0]:g}, so nothing can be learned about items or workers."
        )
    sd = float(data.value.std())
    steps = np.diff(np.unique(data.value))
    rounding = np.median(steps) / np.sqrt(12) / sd if len(steps) > 1 else 0
    return Standard(data.value.mean(), sd, np.clip(rounding, *CONSTANTS.least_noise))


def constants(data: Ratings, plain: bool = False) -> dict[str, np.ndarray]:
    if plain:
        ones = np.ones(len(data.items))
        return {"vote_say": np.ones(data.n_votes), "vote_centre": 0 * ones, "vote_width": ones}
    prior = score_prior(data)
    say = weights_of(data).independent
    return {"vote_say": say, "vote_centre": prior.centre, "vote_width": prior.width}


def variables(effect: Values, data: Ratings, xp: ModuleType) -> Values:
    mean, sd, least = standard_of(data)
    intercept = effect["intercept"]
    # Someone who rates at random should not set the scale.
    counts = xp.abs(effect["loading"]) / xp.abs(effect["loading"]).sum()
    typical_loading = (counts * xp.abs(effect["loading"])).sum() * xp.sign(effect["loading_mean"])
    typical_intercept = effect["intercept_mean"] + (counts * intercept).sum() - intercept.mean()
    return {
        "level": mean + sd * typical_intercept,
        "spread": sd * xp.abs(typical_loading),
        "offset": sd * (intercept - typical_intercept),
        "slope": effect["loading"] / typical_loading,
        "noise": sd * xp.sqrt(least**2 + xp.exp(2 * effect["log_noise"])),
    }


def log_density(rating: TensorVariable, given: Values) -> TensorVariable:
    """One value per item."""
    import pytensor.tensor as pt

    from crowd_models.inference.observing import by_item

    return _log_density(rating, given, lambda values: by_item(values, given), pt)


def log_likelihoods(draw: Values, data: Ratings) -> np.ndarray:
    given = draw | constants(data, PLAIN in draw)
    given |= {"vote_item": data.item, "vote_worker": data.worker}
    return _log_density(data.value, given, lambda x: np.bincount(data.item, x, len(data.items)), np)


def _log_density[T: (np.ndarray, TensorVariable)](
    rating: T, given: Values, by_item: Callable[[T], T], xp: ModuleType
) -> T:
    """An item's ratings are jointly normal, with a covariance of rank one."""
    item, worker, say = given["vote_item"], given["vote_worker"], given["vote_say"]
    loading = (given["spread"] * given["slope"])[worker]
    weight = say / given["noise"][worker] ** 2
    expected = (given["level"] + given["offset"])[worker] + loading * given["vote_centre"][item]
    residual = rating - expected
    precision = 1 + given["vote_width"] ** 2 * by_item(weight * loading**2)
    pull = given["vote_width"] * by_item(weight * loading * residual)
    alone = by_item(say * xp.log(2 * np.pi * given["noise"] ** 2)[worker] + weight * residual**2)
    return (pull**2 / precision - xp.log(precision) - alone) / 2


def likelihood(data: Ratings) -> Likelihood:
    """`log_density` of the standardised ratings, less a constant, with its derivatives."""
    mean, sd, least = standard_of(data)
    say = weights_of(data).independent
    centre, width, *_ = score_prior(data)
    observed = (data.value - mean) / sd
    # Items by workers. The ratings enter the likelihood only through these and their sums.
    at, shape = (data.item, data.worker), (len(data.items), len(data.workers))
    says, ratings = (sparse.csr_array((x, at), shape) for x in (say, say * observed))
    says_by_worker, ratings_by_worker = says.T, ratings.T
    n, totals, squares = (np.bincount(data.worker, say * observed**k, shape[1]) for k in range(3))
    workers = np.arange(shape[1])

    def variances(effect: Values) -> tuple[np.ndarray, np.ndarray]:
        """By worker: that of their noise, and the part of it that is not from rounding."""
        own = np.exp(2 * np.clip(effect["log_noise"], -30, 30))
        return own + least**2, own / (own + least**2)

    def scores(effect: Values, weighted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each item's posterior mean and variance, from its ratings times loading / variance."""
        gain = effect["loading"] / variances(effect)[0]
        unknown = 1 / (width**-2 + says @ (gain * effect["loading"]))
        return (
            centre / width**2 + weighted - says @ (gain * effect["intercept"])
        ) * unknown, unknown

    def evaluate(effect: Values) -> tuple[float, list[Slopes]]:
        intercept, loading = effect["intercept"], effect["loading"]
        variance, own_part = variances(effect)
        score, unknown = scores(effect, ratings @ (loading / variance))
        # By worker: sums of their ratings less their intercept, of the scores, and of products.
        left = totals - n * intercept
        left_squares = squares - intercept * (totals + left)
        total = np.sum(score**2 / unknown + np.log(unknown))
        total -= np.sum(n * np.log(variance) + left_squares / variance)
        seen = says_by_worker @ score
        seen_squares = says_by_worker @ (score**2 + unknown)
        products = ratings_by_worker @ score - intercept * seen
        errors = left_squares - 2 * loading * products + loading**2 * seen_squares
        return total / 2, [
            Slopes("intercept", workers, workers, (left - loading * seen) / variance),
            Slopes("loading", workers, workers, (products - loading * seen_squares) / variance),
            Slopes("log_noise", workers, workers, own_part * (errors / variance - n)),
        ]

    def fisher(effect: Values) -> list[Slopes]:
        """The slopes of each item, with ratings drawn from the model: a constant worker's own would
        have none."""
        item, worker = at
        given = variables(effect, data, np)
        variance, own_part = variances(effect)
        weight = say / variance[worker]
        loading = effect["loading"][worker]
        rng = np.random.default_rng(0)
        repeats = int(np.clip(_FISHER_RATINGS // data.n_votes, 1, _MOST_REPEATS))
        slopes = []
        for k in range(repeats):
            drawn = (_draw(given, data, rng, 1 / np.sqrt(say))[0] - mean) / sd
            score, unknown = scores(effect, np.bincount(item, weight * loading * drawn, shape[0]))
            error = drawn - effect["intercept"][worker] - loading * score[item]
            doubt = loading * unknown[item]
            found = {
                "intercept": weight * error,
                "loading": weight * (error * score[item] - doubt),
                "log_noise": own_part[worker] * ((error**2 + loading * doubt) * weight - say),
            }
            rows = item + k * shape[0]
            slopes += [
                Slopes(name, rows, worker, x / np.sqrt(repeats)) for name, x in found.items()
            ]
        return slopes

    return Likelihood(evaluate, fisher)


def _earned(data: Ratings) -> np.ndarray:
    """By worker, from 0 to 1: how far their own slope and weight are believed.

    A few ratings are mostly of one batch, whose quirks would pass for the worker's own.
    """
    n = np.bincount(data.worker, weights_of(data).own, len(data.workers))
    return n / (n + CONSTANTS.ratings_to_earn_a_weight)


def rating_weights(lines: Values, data: Ratings) -> np.ndarray:
    """By worker: slope / noise², as far as they have earned it."""
    earned = _earned(data)
    weights = lines["slope"] / lines["noise"] ** 2
    middle = np.median(np.abs(weights[earned > 0]))
    return middle + earned * (weights - middle)


def evidence(draws: Iterable[Values], data: Ratings, weights: np.ndarray) -> Iterator[Evidence]:
    """What a weighted sum of its ratings says of each score, in blocks of draws by items.

    Workers who share errors still count in full in the sum, as in the plain mean, since they may
    simply be right. They count as fewer for its precision.
    """
    says = weights_of(data)
    shape = len(data.workers), len(data.items)
    at = data.worker, data.item
    weight = says.own * weights[data.worker]
    sums = sparse.csc_array((weight, at), shape)
    squares = sparse.csc_array((weight**2 / says.independent, at), shape)
    ratings = np.bincount(data.item, weight * data.value, len(data.items))
    earned = _earned(data)
    for some in batched(draws, _DRAWS_AT_ONCE):
        level, offset, slope, noise = (
            np.array([draw[name] for draw in some])
            for name in ("level", "offset", "slope", "noise")
        )
        signal = (1 + earned * (slope - 1)) @ sums
        variance = noise**2 @ squares
        gain = signal / np.where(variance > 0, variance, 1)
        total = ratings - (level[:, None] + offset) @ sums + signal * level[:, None]
        yield Evidence(gain * total, gain * signal)


def worker_lines(draw: Values, data: Ratings) -> Values:
    return {name: draw[name] for name in ("offset", "slope", "noise")}


def _draw(
    given: Values, data: Ratings, rng: np.random.Generator, louder: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    prior = constants(data, PLAIN in given)
    above = given["spread"] * rng.normal(prior["vote_centre"], prior["vote_width"])
    expected = (given["level"] + given["offset"])[data.worker]
    expected += given["slope"][data.worker] * above[data.item]
    return rng.normal(expected, louder * given["noise"][data.worker]), given["level"] + above


MODEL = PooledModel(
    name="gaussian_worker",
    factory=gaussian_worker,
    dims={"level": (), "spread": ()} | dict.fromkeys(("offset", "slope", "noise"), ("worker",)),
    effects=lambda data: CONSTANTS.effects,
    variables=variables,
    draw=_draw,
)
