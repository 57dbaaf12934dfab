"""Ordinal Worker: a graded response model (Samejima 1969) with workers in place of questions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax, logsumexp, softmax

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError
from crowd_models.inference.effects import Effect, Effects, PooledModel, Values, of_type
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.kinds.ratings.shrinkage import Evidence
from crowd_models.kinds.ratings.weights import weights_of

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

MOST_STEPS = 25
_REACH = 4.0  # of the grid, in standard deviations
_TINY = 1e-300


def ordinal_worker(data: Ratings | TableLike) -> pm.Model:
    """Each worker cuts a latent quality into the scale's steps at their own points, with noise.

        quality[i] ~ Normal(0, 1)
        P(rating of i by j is at most step k) = logistic((cut_points[j, k] - quality[i]) / noise[j])

    The position of a worker's cut points, the log of each gap between them, and their log noise
    are pooled towards the crowd's. The quality is summed out on a grid. `scores` turns it into the
    rating that a typical worker would give on average.

    Parameters
    ----------
    data
        `Ratings`, or a table with one row per rating, with at most 25 different values.

    Returns
    -------
    pymc.Model
        For `sample` or `pm.sample`. Its main variables are ``cut_points`` and ``noise``, and the
        crowd's ``typical_cut_points`` and ``typical_noise``.

    Examples
    --------
    >>> model = cm.ordinal_worker(cm.simulate("ordinal_worker", random_seed=0).data)
    >>> len(model.coords["cut"])
    4
    """
    from crowd_models.inference.observing import build

    data = of_type(Ratings, data, Ratings.from_long)
    if not 2 <= len(steps := steps_of(data)) <= MOST_STEPS:
        raise InputError(
            f"ordinal_worker is for scales of 2 to {MOST_STEPS} steps, and these ratings have "
            f"{len(steps):,} different values. Use gaussian_worker or aggregate."
        )
    counts = np.zeros((len(data.workers), len(steps)))
    np.add.at(counts, (data.worker, steps.searchsorted(data.value)), 1)
    n = counts.sum(axis=1)
    information = {"position": n / 5, "log_sharpness": n / 3, "log_gap": counts[:, 1:-1]}
    offsets = data.item.searchsorted(np.arange(len(data.items) + 1))
    constants = {"vote_steps": steps, "vote_grid": grid_of(data), "vote_offsets": offsets}
    return build(MODEL, data, log_density, information, constants)


def steps_of(data: Ratings) -> np.ndarray:
    return np.unique(data.value)


def grid_of(data: Ratings) -> np.ndarray:
    """Qualities to sum over. More ratings pin an item down more, and so need finer steps."""
    typical = np.median(np.bincount(data.item)[data.item])
    return np.linspace(-_REACH, _REACH, int(np.clip(10 * np.sqrt(typical), 29, 161)))


def sizes(data: Ratings) -> dict[str, int]:
    n_cuts = len(steps_of(data)) - 1
    return {"cut": n_cuts} | ({"gap": n_cuts - 1} if n_cuts > 1 else {})


def effects(data: Ratings) -> Effects:
    """On the scale of log-odds, on which a worker who guesses still has ordinary thresholds."""
    n_steps = len(steps_of(data))
    gap = Effect(("worker", "gap"), typical=0.25, centre=np.log(8 / n_steps), doubt=0.8)
    return {
        "position": Effect(("worker",), typical=0.7, centre=0, doubt=2),
        "log_sharpness": Effect(("worker",), typical=0.3, centre=0.6, doubt=0.7),
    } | ({"log_gap": gap} if n_steps > 2 else {})


def variables(effect: Values, data: Ratings, xp: ModuleType) -> Values:
    # Thresholds are built outwards from the one nearest the median, which is the best known.
    shares = np.cumsum(np.unique(data.value, return_counts=True)[1])[:-1] / data.n_votes
    below = np.triu(np.ones((len(shares) - 1, len(shares))), 1)
    outwards = below - below[:, [np.abs(shares - 0.5).argmin()]]
    found = {}
    for prefix, suffix in ("", ""), ("typical_", "_mean"):
        thresholds = xp.expand_dims(effect[f"position{suffix}"], -1)
        if len(outwards):
            thresholds = thresholds + xp.exp(effect[f"log_gap{suffix}"]) @ outwards
        found[f"{prefix}noise"] = noise = xp.exp(-effect[f"log_sharpness{suffix}"])
        found[f"{prefix}cut_points"] = thresholds * xp.expand_dims(noise, -1)
    return found


def log_density(rating: TensorVariable, given: Values) -> TensorVariable:
    """One value per item. The grid's points play the part of classes."""
    import pytensor.tensor as pt

    from crowd_models.inference.ops import ItemLogLikelihood
    from crowd_models.kernels.marginal import ONE_ROW

    grid, steps, n_items = given["vote_grid"], given["vote_steps"], given["gold"].shape[0]
    # A product of two exponentials takes far fewer of them than a logistic for each cell.
    noise = given["noise"][:, None]
    odds_above = pt.exp(-given["cut_points"] / noise)[..., None] * pt.exp(grid / noise)[:, None]
    at_most = 1 / (1 + odds_above)
    edge = pt.zeros_like(at_most[:, :1])
    table = pt.maximum(pt.diff(pt.concatenate([edge, at_most, edge + 1], axis=1), axis=1), _TINY)
    rows = given["vote_worker"] * steps.shape[0] + pt.searchsorted(steps, rating)
    return ItemLogLikelihood()(
        pt.special.softmax(-(grid**2) / 2, axis=0)[None],
        table.reshape((-1, grid.shape[0])),
        given["vote_offsets"],
        rows.astype("int32"),
        pt.full((n_items,), -1, "int32"),
        ONE_ROW,
    )


def _chances(cut_points: np.ndarray, noise: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """Of each step, at each quality: (..., step, quality)."""
    at_most = expit((cut_points[..., None] - quality) / np.asarray(noise)[..., None, None])
    return np.maximum(np.diff(at_most, axis=-2, prepend=0, append=1), _TINY)


def _score(draw: Values, data: Ratings, quality: np.ndarray) -> np.ndarray:
    return steps_of(data) @ _chances(draw["typical_cut_points"], draw["typical_noise"], quality)


def _log_chances(draw: Values, data: Ratings, say: np.ndarray) -> np.ndarray:
    """Of each item's ratings, at each quality."""
    grid, steps = grid_of(data), steps_of(data)
    table = np.log(_chances(draw["cut_points"], draw["noise"], grid)).reshape(-1, len(grid))
    rows = data.worker * len(steps) + steps.searchsorted(data.value)
    return sparse.csr_array((say, (data.item, rows)), (len(data.items), len(table))) @ table


def log_likelihoods(draw: Values, data: Ratings) -> np.ndarray:
    """So that they compare with `gaussian_worker`'s, each rating has the same say as there, and
    its probability is spread over the width of a step."""
    say = weights_of(data).independent
    prior = log_softmax(-(grid_of(data) ** 2) / 2)
    widths = np.log(np.median(np.diff(steps_of(data)))) * np.bincount(
        data.item, say, len(data.items)
    )
    return logsumexp(prior + _log_chances(draw, data, say), axis=1) - widths


def rating_weights(lines: Values, data: Ratings) -> np.ndarray:
    """By worker, roughly."""
    return lines["slope"] / np.maximum(lines["noise"] ** 2, _TINY)


def evidence(draws: Iterable[Values], data: Ratings, weights: np.ndarray) -> Iterator[Evidence]:
    """What the ratings alone say of each score, in blocks of one draw. Of the ``weights``, it uses
    only that a worker with none is left out."""
    say = weights_of(data).own * (weights != 0)[data.worker]
    return (Evidence(*np.atleast_2d(*_evidence(draw, data, say))) for draw in draws)


def _evidence(draw: Values, data: Ratings, say: np.ndarray) -> Evidence:
    """Each score's posterior, less its prior."""
    grid = grid_of(data)
    score = _score(draw, data, grid)
    logs = np.vstack([_log_chances(draw, data, say), np.zeros(len(grid))])
    chances = softmax(logs - grid**2 / 2, axis=1)
    mean = chances @ score
    variance = np.maximum(chances @ score**2 - mean**2, 1e-4 * score.var() + _TINY)
    # Ratings that contradict each other can leave more doubt than there was before.
    precision = np.maximum(1 / variance[:-1] - 1 / variance[-1], 0)
    return Evidence(mean[:-1] * precision + (mean[:-1] - mean[-1]) / variance[-1], precision)


def worker_lines(draw: Values, data: Ratings) -> Values:
    """The straight line that best gives each worker's rating from the score, and what it leaves."""
    grid, steps = grid_of(data), steps_of(data)
    weight, score = softmax(-(grid**2) / 2), _score(draw, data, grid)
    chances = _chances(draw["cut_points"], draw["noise"], grid) * weight
    above, rating = score - weight @ score, steps @ chances
    mean, slope = rating.sum(axis=1), rating @ above / (weight @ above**2)
    left = (steps**2 @ chances).sum(axis=1) - mean**2 - slope**2 * (weight @ above**2)
    return {"offset": mean - weight @ score, "slope": slope, "noise": np.sqrt(np.maximum(left, 0))}


def draw(given: Values, data: Ratings, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    quality = rng.standard_normal(len(data.items))
    seen = rng.logistic(quality[data.item], given["noise"][data.worker])
    step = (seen[:, None] > given["cut_points"][data.worker]).sum(axis=1)
    return steps_of(data)[step], _score(given, data, quality)


MODEL = PooledModel(
    name="ordinal_worker",
    factory=ordinal_worker,
    dims={
        "cut_points": ("worker", "cut"),
        "noise": ("worker",),
        "typical_cut_points": ("cut",),
        "typical_noise": (),
    },
    effects=effects,
    variables=variables,
    draw=draw,
    own_sizes=sizes,
)
