"""Bradley and Terry's model, with Davidson's ties and the unreliable workers of Chen et al."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from crowd_models._util.arguments import TableLike
from crowd_models.core.fit import Draws
from crowd_models.data.answers import LABEL
from crowd_models.inference.effects import (
    Effect,
    Effects,
    PooledModel,
    Values,
    of_type,
    probability,
)
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.data import LEFT, RIGHT, TIE, Comparisons
from crowd_models.kinds.comparisons.design import components_of, even_matches
from crowd_models.kinds.comparisons.fast_fit import FastFit, Terms, habits
from crowd_models.kinds.comparisons.reliability import reliability_of, shift_of

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

# A rough figure for each answer's information on its worker's effects, to centre them by.
_INFORMATION = {"reliability_shift": 0, "first": 1 / 6, "logit_tie": 1 / 8}


def bradley_terry(data: Comparisons | TableLike) -> pm.Model:
    """Each item has a score, and each worker a reliability, a position bias and a rate of ties.

    With d the left item's score less the right one's, r the worker's reliability, b their
    position bias and t their tie rate:

        P(tie) = t / (t + (1 - t) cosh(d / 2))
        P(left wins | no tie) = r logistic(b + d) + (1 - r) logistic(b - d)

    So a worker with r = 0.5 tells nothing, and one with r = 0 always answers backwards (Chen et al.
    2013). Ties follow Davidson (1970). If the data have no ties, t is 0; if they have no sides, or
    one side always wins, b is 0.

    The priors centre on plain Bradley-Terry. The workers' mean is pinned, so that the typical
    worker has r = 0.998. Scores are pooled towards 0 as far as the pairs look random, and a
    `pm.Potential` gives each item one or two more comparisons, of which it wins half.

    Each comparison's log-likelihood is multiplied by ``vote_weight``. That is below 1 where answers
    share their luck, as reruns and the pairs of a prompt or a ranking do, and after a worker got
    worse. The weights and the pooling are estimated first, by the fast fit.

    Parameters
    ----------
    data
        `Comparisons`, or a table with one row per comparison.

    Returns
    -------
    pymc.Model
        For `sample` or `pm.sample`.

    Examples
    --------
    >>> cm.bradley_terry(cm.simulate("bradley_terry", random_seed=0).data).deterministics
    [score, reliability, position_bias, tie_rate]
    """
    from crowd_models.inference.observing import build

    data = of_type(Comparisons, data, Comparisons.from_long)
    found = FastFit(data).settled()
    terms = found.terms
    n_answers = terms.share * terms.weight.sum()
    information = {name: each * n_answers for name, each in _INFORMATION.items()}
    pooled = replace(MODEL, effects=_worker_effects, variables=partial(_with_scores, terms))
    model = build(pooled, data, log_density, information, {"vote_weight": terms.weight})
    model[LABEL].tag.starts = _starts(found)
    return model


def _with_scores(terms: Terms, effect: Values, data: Comparisons, pt: ModuleType) -> Values:
    """Put the scores and their prior in the model in context.

    The prior is on the gaps as the whole crowd shows them: times its slope, and with whatever a
    position bias could mimic. So it gives no reason to blame the workers or the sides.
    """
    import pymc as pm

    model = pm.modelcontext(None)
    component = components_of(data)
    precision = pm.Data("vote_precision", terms.prior.precision)
    strength = pm.Normal("strength", 0, tau=precision, dims="item")
    # One more match, as Jeffreys's prior adds, brings the posterior mean to the fast fit's mode.
    matches = pm.Data("vote_matches", terms.prior.matches + even_matches(data, terms.weight))
    gap = strength[model["vote_left"]] - strength[model["vote_right"]]
    if "first" in effect:
        gap += pm.Data("vote_mimicry", terms.mimicry) * effect["first"][model["vote_worker"]]
    pm.Potential("even_matches", matches @ (gap / 2 - pt.softplus(gap)))

    # No comparison says where the mean of a set of linked items lies.
    scaled = strength * pm.Data("vote_scaling", np.bincount(component)[component] ** -0.5)
    levels = pt.zeros_like(strength)[pm.Data("vote_component", component)].inc(scaled)
    pm.Potential("levels", -pt.sum(levels**2) / 2)

    found = variables(effect | {"strength": strength}, data, pt)
    slope = pt.sqrt(pm.Data("vote_share", terms.share) @ (2 * found["reliability"] - 1) ** 2)
    return found | {"score": strength / slope}


def _starts(found: FastFit) -> Draws:
    """From the fast fit, so that no chain sides with a busy worker who answers backwards."""
    best = found.estimates()
    strength = best["score"] * found.terms.slope
    shift = shift_of(best["reliability"])
    if len(shift) == 1:
        return {"strength": strength}
    raw = (shift - shift.mean()) / CONSTANTS.reliability_shift.typical
    return {"strength": strength, "reliability_shift_raw": raw}


def starts_of(model: pm.Model) -> Draws:
    """For the variables that are still free."""
    free = {variable.name for variable in model.free_RVs}
    return {name: start for name, start in model[LABEL].tag.starts.items() if name in free}


def _worker_effects(data: Comparisons) -> Effects:
    return {"reliability_shift": CONSTANTS.reliability_shift, **habits(data)}


def _simulated_effects(data: Comparisons) -> Effects:
    return {"strength": Effect(("item",), CONSTANTS.typical_spread), **_worker_effects(data)}


def variables(effect: Values, data: Comparisons, xp: ModuleType) -> Values:
    reliability = reliability_of(effect["reliability_shift"], xp)
    none = xp.zeros_like(reliability)
    return {
        "score": effect["strength"],
        "reliability": reliability,
        "position_bias": effect.get("first", none),
        "tie_rate": probability(effect["logit_tie"], xp) if "logit_tie" in effect else none,
    }


def chance[A: (np.ndarray, TensorVariable)](
    outcome: A | int, given: Values, left: A, right: A, worker: A, xp: ModuleType = np
) -> A:
    """The probability of each outcome. Exponentials are per item and worker, for speed."""
    root = xp.exp(given["score"] / 2)
    ratio = root[left] / root[right]
    pull = xp.exp(given["position_bias"])[worker]
    tie_rate = given["tie_rate"][worker]
    tie = tie_rate / (tie_rate + (1 - tie_rate) * (ratio + 1 / ratio) / 2)
    straight = xp.where(outcome > 0, pull * ratio**2, 1) / (pull * ratio**2 + 1)
    backwards = xp.where(outcome > 0, pull, ratio**2) / (pull + ratio**2)
    decided = (1 - tie) * (backwards + given["reliability"][worker] * (straight - backwards))
    return xp.where(xp.abs(outcome) > 0, decided, tie)


def log_density(outcome: TensorVariable, given: Values) -> TensorVariable:
    """One weighted value per comparison."""
    import pytensor.tensor as pt

    left, right, worker = (given[f"vote_{name}"] for name in ("left", "right", "worker"))
    return given["vote_weight"] * pt.log(chance(outcome, given, left, right, worker, pt))


def log_likelihoods(draw: Values, data: Comparisons) -> np.ndarray:
    """The log-probability of each comparison, unweighted, given one draw of the variables."""
    with np.errstate(divide="ignore"):  # a fit that has seen no tie gives one no chance
        return np.log(chance(data.outcome, draw, data.left, data.right, data.worker))


def draw(
    given: Values, data: Comparisons, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    left, tie = (chance(x, given, data.left, data.right, data.worker) for x in (LEFT, TIE))
    luck = rng.random(data.n_votes)
    outcome = np.select([luck < left, luck < left + tie], [LEFT, TIE], RIGHT)
    return outcome.astype(np.int8), given["score"]


MODEL = PooledModel(
    name="bradley_terry",
    factory=bradley_terry,
    dims={"score": ("item",)}
    | dict.fromkeys(("reliability", "position_bias", "tie_rate"), ("worker",)),
    effects=_simulated_effects,
    variables=variables,
    draw=draw,
)
MODELS = {MODEL.name: MODEL}
