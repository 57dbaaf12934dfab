"""Bradley and Terry's model, with Davidson's ties and the unreliable workers of Chen et al."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crowd_models._util.arguments import TableLike
from crowd_models.core.fit import Draws
from crowd_models.data.answers import LABEL
from crowd_models.data.item_tables import ItemTables, Workers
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
from crowd_models.kinds.comparisons.design import even_matches
from crowd_models.kinds.comparisons.fast_fit import FastFit, control_effects, habits
from crowd_models.kinds.comparisons.panels import Panel, Panels
from crowd_models.kinds.comparisons.reliability import reliability_of, shift_of

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

# A rough figure for each answer's information on its worker's effects, to centre them by.
_INFORMATION = {"reliability_shift": 0, "first": 1 / 6, "logit_tie": 1 / 8}


def bradley_terry(
    data: Comparisons | TableLike,
    *,
    reference: Workers | None = None,
    controls: TableLike | None = None,
) -> pm.Model:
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

    With ``controls``, b gains the worker's ``effect`` of each, times the left item's lead in it.
    With a ``reference``, the other workers follow ``judge_score``. The reference's ``score`` is
    then pooled towards ``tracking`` times the fast fit's estimate of that, instead of towards 0.

    Each comparison's log-likelihood is multiplied by ``vote_weight``. That is below 1 where answers
    share their luck, as reruns and the pairs of a prompt or a ranking do, and after a worker got
    worse. The weights and the pooling are estimated first, by the fast fit.

    Parameters
    ----------
    data
        `Comparisons`, or a table with one row per comparison.
    reference, controls
        As in `aggregate`.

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
    data = data.described(ItemTables(reference=reference, controls=controls))
    fitted = Panels(data)
    effects, information = {}, {}
    starts: Draws = {}
    for panel in fitted.panels:
        terms = panel.found.terms
        for name, effect in _worker_effects(terms.data).items():
            effects[panel.prefix + name] = effect._replace(dims=(panel.dim,))
            each = _INFORMATION.get(name, _INFORMATION["first"])
            information[panel.prefix + name] = each * terms.share * terms.weight.sum()
        starts |= {panel.prefix + name: x for name, x in _starts(panel.found).items()}
    sizes = {panel.dim: len(panel.workers) for panel in fitted.panels if panel.dim != "worker"}
    pooled = replace(
        model_of(data, fitted.panels, _with_scores),
        effects=lambda data: effects,
        own_sizes=lambda data: sizes,
    )
    asked = Asked.of(data)
    constants = {"vote_weight": fitted.weight, "vote_shift": asked.left - data.left}
    constants |= {"vote_leads": data.leads} if data.controls else {}
    model = build(pooled, data, log_density, information, constants)
    model[LABEL].tag.starts = starts
    return model


def model_of(
    data: Comparisons, panels: list[Panel], of_panel: Callable[..., Values] | None = None
) -> PooledModel[Comparisons]:
    """`MODEL`, with the variables that this study's reference and controls add."""
    order = np.concatenate([panel.workers for panel in panels]).argsort()

    def joined(effect: Values, data: Comparisons, xp: ModuleType) -> Values:
        found, by_worker = {}, []
        for panel in panels:
            own = panel.own(effect)
            own = of_panel(panel, own, xp) if of_panel else variables(own, data, xp)
            found[f"{panel.prefix}score"] = own.pop("score")
            by_worker.append(own)
        return found | {name: xp.concatenate([x[name] for x in by_worker])[order] for name in own}

    return replace(MODEL, dims=dims_of(data), variables=joined)


def dims_of(data: Comparisons) -> dict[str, tuple[str, ...]]:
    dims = dict(MODEL.dims) | ({"judge_score": ("item",)} if data.has_judges else {})
    return dims | ({"effect": ("worker", "control")} if data.controls else {})


def _with_scores(panel: Panel, effect: Values, pt: ModuleType) -> Values:
    """Put a panel's scores and their prior in the model in context.

    The prior is on the gaps as the whole panel shows them: times its slope, and with whatever a
    position bias could mimic. So it gives no reason to blame the workers or the sides.
    """
    import pymc as pm

    def fixed(name: str, values: np.ndarray) -> TensorVariable:
        return pm.Data(f"vote_{panel.dim}_{name}", values)

    terms, component = panel.found.terms, panel.found.component
    data = terms.data
    mean = 0
    if terms.guide:
        mean = pm.Normal("tracking", 0, CONSTANTS.tracking_doubt) * fixed(
            "guide", terms.guide.score
        )
    precision = fixed("precision", terms.prior.precision)
    strength = pm.Normal(f"{panel.prefix}strength", mean, tau=precision, dims="item")
    # One more match, as Jeffreys's prior adds, brings the posterior mean to the fast fit's mode.
    matches = fixed("matches", terms.prior.matches + even_matches(data, terms.weight))
    gap = strength[fixed("left", data.left)] - strength[fixed("right", data.right)]
    if "first" in effect:
        gap += fixed("mimicry", terms.mimicry) * effect["first"][fixed("worker", data.worker)]
    pm.Potential(f"{panel.prefix}even_matches", matches @ (gap / 2 - pt.softplus(gap)))

    # No comparison says where the mean of a set of linked items lies.
    scaled = strength * fixed("scaling", np.bincount(component)[component] ** -0.5)
    levels = pt.zeros_like(strength)[fixed("component", component)].inc(scaled)
    pm.Potential(f"{panel.prefix}levels", -pt.sum(levels**2) / 2)

    found = variables(effect | {"strength": strength}, data, pt)
    slope = pt.sqrt(fixed("share", terms.share) @ (2 * found["reliability"] - 1) ** 2)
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
    reliability = effect.get("reliability")  # which the fast fit draws directly
    if reliability is None:
        reliability = reliability_of(effect["reliability_shift"], xp)
    none = xp.zeros_like(reliability)
    found = {
        "score": effect["strength"],
        "reliability": reliability,
        "position_bias": effect.get("first", none),
        "tie_rate": probability(effect["logit_tie"], xp) if "logit_tie" in effect else none,
    }
    if data.controls:
        found["effect"] = xp.stack([effect[name] for name in control_effects(data)], axis=1)
    return found


class Asked[A: (np.ndarray, TensorVariable)](NamedTuple):
    """Pairs that are put to workers. A judge's items are numbered after the reference's."""

    left: A
    right: A
    worker: A
    leads: A | None = None
    """Without these, the controls are equal."""

    @staticmethod
    def of(data: Comparisons) -> Asked[np.ndarray]:
        asked = Asked.among(data, data.left, data.right, data.worker)
        return asked._replace(leads=data.leads if data.controls else None)

    @staticmethod
    def among(
        data: Comparisons, left: np.ndarray, right: np.ndarray, worker: np.ndarray
    ) -> Asked[np.ndarray]:
        if not data.has_judges:
            return Asked(left, right, worker)
        shift = len(data.items) * ~data.is_reference[worker]
        return Asked(left + shift, right + shift, worker)


def chance[A: (np.ndarray, TensorVariable)](
    outcome: A | int, given: Values, asked: Asked[A], xp: ModuleType = np
) -> A:
    """The probability of each outcome. Exponentials are per item and worker, for speed."""
    left, right, worker, leads = asked
    score = xp.concatenate([given[name] for name in ("score", "judge_score") if name in given])
    root = xp.exp(score / 2)
    ratio = root[left] / root[right]
    pull = xp.exp(given["position_bias"])[worker]
    if leads is not None:
        pull = pull * xp.exp(xp.sum(given["effect"][worker] * leads, axis=1))
    tie_rate = given["tie_rate"][worker]
    tie = tie_rate / (tie_rate + (1 - tie_rate) * (ratio + 1 / ratio) / 2)
    straight = xp.where(outcome > 0, pull * ratio**2, 1) / (pull * ratio**2 + 1)
    backwards = xp.where(outcome > 0, pull, ratio**2) / (pull + ratio**2)
    decided = (1 - tie) * (backwards + given["reliability"][worker] * (straight - backwards))
    return xp.where(xp.abs(outcome) > 0, decided, tie)


def log_density(outcome: TensorVariable, given: Values) -> TensorVariable:
    """One weighted value per comparison."""
    import pytensor.tensor as pt

    left, right = (given[f"vote_{side}"] + given["vote_shift"] for side in ("left", "right"))
    asked = Asked(left, right, given["vote_worker"], given.get("vote_leads"))
    return given["vote_weight"] * pt.log(chance(outcome, given, asked, pt))


def log_likelihoods(draw: Values, data: Comparisons) -> np.ndarray:
    """The log-probability of each comparison, unweighted, given one draw of the variables."""
    with np.errstate(divide="ignore"):  # a fit that has seen no tie gives one no chance
        return np.log(chance(data.outcome, draw, Asked.of(data)))


def draw(
    given: Values, data: Comparisons, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    left, tie = (chance(x, given, Asked.of(data)) for x in (LEFT, TIE))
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
