"""Gaussian Worker: each rating is a straight line in the item's score, plus noise."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from crowd_models._util.arguments import TableLike
from crowd_models.inference.effects import Effect, Effects, PooledModel, Values, of_type
from crowd_models.inference.laplace import Likelihood, Slopes
from crowd_models.kinds.ratings.data import Ratings

if TYPE_CHECKING:
    import pymc as pm

# In standard deviations of all the ratings. A rating is intercept + loading × a standard score.
_EFFECTS = {
    "intercept": Effect(("worker",), typical=0.3, centre=0, doubt=1),
    "loading": Effect(("worker",), typical=0.15, centre=0.7, doubt=0.3),
    "log_noise": Effect(("worker",), typical=0.3, centre=-0.5, doubt=0.7),
}
_LEAST_NOISE = 0.05
_FISHER_RATINGS, _MOST_REPEATS = 20_000, 8


def gaussian_worker(data: Ratings | TableLike) -> pm.Model:
    """Each worker has their own offset, slope and noise, pooled towards the crowd's.

        score[i] ~ Normal(level, spread)
        rating of i by j ~ Normal(level + offset[j] + slope[j] (score[i] - level), noise[j])

    A score is the rating that a typical worker would give on average. The scores are integrated
    out, and `scores` recovers them. No noise is below what rounding to the scale's steps adds.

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
    from crowd_models.inference.observing import build  # it imports PyMC, which is slow

    data = of_type(Ratings, data, Ratings.from_long)
    n = np.bincount(data.worker, minlength=len(data.workers))
    return build(MODEL, data, log_density, dict.fromkeys(_EFFECTS, 1.5 * n))


class Units(NamedTuple):
    mean: float
    sd: float
    least_noise: float
    """In units of ``sd``. Without it, a constant worker or a copy would have no noise at all."""


def units_of(data: Ratings) -> Units:
    if "units" not in vars(data):  # needed for every draw
        sd, steps = float(data.value.std()) or 1.0, np.diff(np.unique(data.value))
        rounding = np.median(steps) / np.sqrt(12) / sd if len(steps) > 1 else 0
        vars(data)["units"] = Units(data.value.mean(), sd, np.clip(rounding, _LEAST_NOISE, 0.4))
    return vars(data)["units"]


def effects(data: Ratings) -> Effects:
    return _EFFECTS


def variables(effect: Values, data: Ratings, xp: ModuleType) -> Values:
    mean, sd, least = units_of(data)
    return {
        "level": mean + sd * effect["intercept_mean"],
        "spread": sd * xp.abs(effect["loading_mean"]),
        "offset": sd * (effect["intercept"] - effect["intercept_mean"]),
        "slope": effect["loading"] / effect["loading_mean"],
        "noise": sd * xp.sqrt(least**2 + xp.exp(2 * effect["log_noise"])),
    }


def log_density(rating: Any, given: Values) -> Any:
    """One value per item, whose ratings are jointly normal with a covariance of rank one."""
    import pytensor.tensor as pt

    from crowd_models.inference.observing import by_item

    worker, noise = given["vote_worker"], given["noise"]
    loading = (given["spread"] * given["slope"] / noise)[worker]
    residual = (rating - (given["level"] + given["offset"])[worker]) / noise[worker]
    precision, pull = 1 + by_item(loading**2, given), by_item(loading * residual, given)
    alone = by_item(pt.log(2 * np.pi * noise**2)[worker] + residual**2, given)
    return (pull**2 / precision - pt.log(precision) - alone) / 2


def likelihood(data: Ratings) -> Likelihood:
    """`log_density` of the standardised ratings, less a constant, with its derivatives."""
    item, worker, (mean, sd, least) = data.item, data.worker, units_of(data)
    observed = (data.value - mean) / sd

    def evaluate(effect: Values, rating: np.ndarray = observed) -> tuple[float, list[Slopes]]:
        own = np.exp(2 * np.clip(effect["log_noise"], -30, 30))
        weight, loading = (1 / (own + least**2))[worker], effect["loading"][worker]
        residual = rating - effect["intercept"][worker]
        precision = 1 + np.bincount(item, weight * loading**2)
        pull = np.bincount(item, weight * loading * residual)
        total = (np.log(weight) - weight * residual**2).sum()
        total += (pull**2 / precision - np.log(precision)).sum()
        score, variance = (pull / precision)[item], (1 / precision)[item]
        error = residual - loading * score
        excess = (error**2 + loading**2 * variance) * weight - 1
        return total / 2, [
            Slopes("intercept", item, worker, weight * error),
            Slopes("loading", item, worker, weight * (error * score - loading * variance)),
            Slopes("log_noise", item, worker, weight * own[worker] * excess),
        ]

    def fisher(effect: Values) -> list[Slopes]:
        """From ratings drawn from the model: a constant worker's own would have no slopes."""
        given, rng, slopes = variables(effect, data, np), np.random.default_rng(0), []
        repeats = int(np.clip(_FISHER_RATINGS // data.n_votes, 1, _MOST_REPEATS))
        for k in range(repeats):
            rows = item + k * len(data.items)
            for name, _, at, value in evaluate(effect, (draw(given, data, rng)[0] - mean) / sd)[1]:
                slopes.append(Slopes(name, rows, at, value / np.sqrt(repeats)))
        return slopes

    return Likelihood(evaluate, fisher)


def item_scores(
    draw: Values, data: Ratings, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each score, given one draw and the weighted sum of its ratings.

    The default ``weights``, by worker, lose nothing of the ratings.
    """
    item, worker, n_items = data.item, data.worker, len(data.items)
    weights = draw["slope"] / draw["noise"] ** 2 if weights is None else weights
    residual = data.value - (draw["level"] + draw["offset"])[worker]
    total = np.bincount(item, weights[worker] * residual, n_items)
    signal = np.bincount(item, (weights * draw["slope"])[worker], n_items)
    noise = np.bincount(item, ((weights * draw["noise"]) ** 2)[worker], n_items)
    prior = draw["spread"] ** 2
    gain = prior * signal / np.where(noise > 0, prior * signal**2 + noise, 1)
    return draw["level"] + gain * total, prior * (1 - gain * signal)


def worker_lines(draw: Values, data: Ratings) -> Values:
    return {name: draw[name] for name in ("offset", "slope", "noise")}


def draw(given: Values, data: Ratings, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    above = given["spread"] * rng.standard_normal(len(data.items))
    offset, slope, noise = (given[name][data.worker] for name in ("offset", "slope", "noise"))
    return rng.normal(given["level"] + offset + slope * above[data.item], noise), given[
        "level"
    ] + above


MODEL = PooledModel(
    name="gaussian_worker",
    factory=gaussian_worker,
    dims={"level": (), "spread": ()} | dict.fromkeys(("offset", "slope", "noise"), ("worker",)),
    effects=effects,
    variables=variables,
    draw=draw,
)
