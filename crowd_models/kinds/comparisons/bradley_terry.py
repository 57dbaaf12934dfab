"""Bradley and Terry's model, with Davidson's ties and the unreliable workers of Chen et al."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from crowd_models._util.types import TableLike
from crowd_models.data.comparisons import LEFT, RIGHT, TIE, Comparisons
from crowd_models.kinds.shared.effects import Effect, Effects, Values
from crowd_models.kinds.shared.model import AnswerModel, of_type, probability

if TYPE_CHECKING:
    import pymc as pm

_EFFECTS = {
    "strength": Effect(("item",), typical=1.2),
    "logit_reliability": Effect(("worker",), typical=1, centre=2, doubt=1),
    "first": Effect(("worker",), typical=0.3, centre=0, doubt=0.5),
}
_TIES = {"logit_tie": Effect(("worker",), typical=0.7, centre=-1.5, doubt=1.5)}


def bradley_terry(data: Comparisons | TableLike) -> pm.Model:
    """Each item has a score, and each worker a reliability, a position bias and a rate of ties.

    With d the left item's score less the right one's, r the worker's reliability, b their
    position bias and t their tie rate:

        P(tie) = t / (t + (1 - t) cosh(d / 2))
        P(left wins | no tie) = r logistic(b + d) + (1 - r) logistic(b - d)

    So a worker with r = 0.5 tells nothing, and one with r = 0 always answers backwards (Chen et al.
    2013). Ties follow Davidson (1970), and t is 0 if the data have none. Scores are pooled towards
    0, which keeps them finite, and the workers' log-odds towards the crowd's.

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
    from crowd_models.kinds.shared.observing import build  # it imports PyMC, which is slow

    data = of_type(Comparisons, data)
    n = np.bincount(data.worker, minlength=len(data.workers))
    met = np.bincount(np.append(data.left, data.right), minlength=len(data.items))
    information = {"strength": met / 10, "logit_reliability": n / 100}
    return build(MODEL, data, log_density, information | {"first": n / 6, "logit_tie": n / 8})


def effects(data: Comparisons) -> Effects:
    return _EFFECTS | (_TIES if (data.outcome == TIE).any() else {})


def variables(effect: Values, data: Comparisons, xp: Any) -> Values:
    has_ties = "logit_tie" in effect
    return {
        "score": effect["strength"],
        "reliability": probability(effect["logit_reliability"], xp),
        "position_bias": effect["first"],
        "tie_rate": probability(effect["logit_tie"], xp) if has_ties else 0 * effect["first"],
    }


def chance(outcome: Any, given: Values, left: Any, right: Any, worker: Any, xp: Any = np) -> Any:
    """The probability of each outcome. Exponentials are per item and worker, for speed."""
    root, pull = xp.exp(given["score"] / 2), xp.exp(given["position_bias"])[worker]
    reliability, tie_rate = given["reliability"][worker], given["tie_rate"][worker]
    ratio = root[left] / root[right]
    tie = tie_rate / (tie_rate + (1 - tie_rate) * (ratio + 1 / ratio) / 2)
    straight = xp.where(outcome > 0, pull * ratio**2, 1) / (pull * ratio**2 + 1)
    backwards = xp.where(outcome > 0, pull, ratio**2) / (pull + ratio**2)
    decided = (1 - tie) * (backwards + reliability * (straight - backwards))
    return xp.where(xp.abs(outcome) > 0, decided, tie)


def log_density(outcome: Any, given: Values) -> Any:
    """One value per comparison."""
    import pytensor.tensor as pt

    left, right, worker = (given[f"vote_{name}"] for name in ("left", "right", "worker"))
    return pt.log(chance(outcome, given, left, right, worker, pt))


def draw(
    given: Values, data: Comparisons, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    left, tie = (chance(x, given, data.left, data.right, data.worker) for x in (LEFT, TIE))
    luck = rng.random(data.n_votes)
    outcome = np.select([luck < left, luck < left + tie], [LEFT, TIE], RIGHT)
    return outcome.astype(np.int8), given["score"]


MODEL = AnswerModel(
    name="bradley_terry",
    factory=bradley_terry,
    dims={"score": ("item",)}
    | dict.fromkeys(("reliability", "position_bias", "tie_rate"), ("worker",)),
    effects=effects,
    variables=variables,
    draw=draw,
)
MODELS = {MODEL.name: MODEL}
