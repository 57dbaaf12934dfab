"""Tag Worker: one yes-or-no question per tag, with each worker's habits shared among them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import expit

from crowd_models._util.arguments import TableLike
from crowd_models._util.work import once_each
from crowd_models.inference.effects import Effects, PooledModel, Values, logit, of_type, probability
from crowd_models.kinds.tags.constants import CONSTANTS
from crowd_models.kinds.tags.data import Tags
from crowd_models.kinds.tags.plain import tilts
from crowd_models.kinds.tags.tally import (
    answer_weights,
    believed_gold,
    tally_of,
    without_reruns,
)

if TYPE_CHECKING:
    import pymc as pm

type Array = Any
"""Of NumPy or of PyTensor."""

CLEAR, DOUBTFUL, FAINT, PLAIN = range(4)
"""How a tag looks on an item. A clear one is absent, and a faint or a plain one is present."""
REFINEMENTS = ("leniency", "overuse", "plainness", "doubtful_if_absent", "doubtful_if_present")
"""With these at 0, the workers' rates and the tags' shifts are the whole model."""
_MOST_PAIRS = 100_000  # of a worker and a tag; each takes memory in every draw
_LEAST_RATE = 1e-4
TINY = 1e-300
_TICKS_PER_UNIT = 10  # roughly, ticks for each unit of information on a log-odds


def tag_worker(data: Tags | TableLike, *, false_alarms_by_tag: bool = True) -> pm.Model:
    """Each worker has a rate of misses and one of false alarms, which vary from tag to tag.

    Tag t is present on an item with probability prevalence[t]. Worker j ticks it with log-odds of
    leniency[j, t] plus

        logit false_alarm_rate[j] + tag_false_alarm[t] + overuse[j, t]   if it is absent
        -logit miss_rate[j] - tag_miss[t] ± plainness[t]                 if it is present

    A present tag is plain (+) on half of its items and faint (-) on the rest. But on the shares
    doubtful_if_absent[t] and doubtful_if_present[t] of the items it is doubtful: any worker ticks
    it two times in five, whatever the truth. Only gold can tell those two shares apart.

    All of these are pooled. Only workers with 20 or more answers have a leniency and an overuse. A
    worker's answers to one item count as one. Presence and looks are summed out.

    Where the plain ticks show that some workers were given items with more of a tag, as when teams
    have their own batches, each item's odds of a look other than clearly absent follow its workers'
    other items.

    Parameters
    ----------
    data
        `Tags`, or a table with one row per answer.
    false_alarms_by_tag
        If False, ``tag_false_alarm`` is 0 and no item is doubtful. A tag that is often ticked by
        one worker alone is then taken to be often missed, and not often imagined.

    Returns
    -------
    pymc.Model
        For `sample` or `pm.sample`.

    Examples
    --------
    >>> cm.tag_worker(cm.simulate("tag_worker", random_seed=0).data).deterministics[:5]
    [prevalence, miss_rate, false_alarm_rate, tag_miss, tag_false_alarm]
    """
    from crowd_models.inference.observing import build

    data = of_type(Tags, data, Tags.from_long)
    weight = answer_weights(data)
    rates, busy = outline(data)
    expected = np.outer(np.bincount(data.worker, weight, len(data.workers)), rates)
    ticks = {"tag": expected.sum(0), "worker": expected.sum(1), "pair": expected[busy].ravel()}
    pooled = MODEL if false_alarms_by_tag else ALIKE
    priors = pooled.effects(data)
    information = {name: ticks[each.dims[0]] / _TICKS_PER_UNIT for name, each in priors.items()}
    information |= dict.fromkeys(("logit_doubtful", "logit_real"), np.zeros(len(data.tags)))
    constants = {"vote_weight": weight, "vote_gold": believed_gold(data)}
    settings = {"false_alarms_by_tag": bool(false_alarms_by_tag)}
    return build(pooled, data, partial(log_density, data), information, constants, settings)


class Outline(NamedTuple):
    rates: np.ndarray
    """The share of the answers that tick each tag."""
    busy: np.ndarray
    """The workers who have effects by tag: at least one."""


@once_each
def outline(data: Tags) -> Outline:
    data = without_reruns(data)
    n_answers = np.bincount(data.worker)
    n_busy = min(np.count_nonzero(n_answers >= CONSTANTS.busy), _MOST_PAIRS // len(data.tags))
    busiest = np.argsort(-n_answers, kind="stable")[: max(n_busy, 1)]
    return Outline(data.ticks.mean(axis=0).clip(_LEAST_RATE, 1 - _LEAST_RATE), np.sort(busiest))


def effects(data: Tags, by_tag: bool = True) -> Effects:
    """False alarms are a part of the ticks, so their prior follows how often tags are ticked."""
    rates = outline(data).rates
    typical = np.exp(np.average(np.log(rates), weights=np.sqrt(rates)))
    centre = logit(CONSTANTS.false_share * typical, np)
    found = {
        "logit_prevalence": CONSTANTS.prevalence,
        "logit_miss": CONSTANTS.miss,
        "logit_false_alarm": CONSTANTS.false_alarm._replace(centre=centre),
        "faintness": CONSTANTS.tag_miss,
        "logit_plainness": CONSTANTS.plainness,
        "pair_leniency": CONSTANTS.leniency,
        "pair_overuse": CONSTANTS.overuse,
    }
    if by_tag:
        found["lure"] = CONSTANTS.tag_false_alarm
        found["logit_doubtful"] = CONSTANTS.doubtful
        found["logit_real"] = CONSTANTS.real_if_doubtful
    return found


def variables(effect: Values, data: Tags, xp: ModuleType) -> Values:
    faintness = effect["faintness"]
    zeros = xp.zeros_like(faintness)
    lure = effect.get("lure", zeros)
    doubtful = real = zeros
    if "logit_doubtful" in effect:
        doubtful = probability(effect["logit_doubtful"] + logit(outline(data).rates, np), xp)
        real = probability(effect["logit_real"], xp)
    share = (1 - doubtful) * probability(effect["logit_prevalence"], xp) + doubtful * real
    return {
        "prevalence": share,
        "miss_rate": probability(effect["logit_miss"] + faintness.mean(), xp),
        "false_alarm_rate": probability(effect["logit_false_alarm"] + lure.mean(), xp),
        "tag_miss": faintness - faintness.mean(),
        "tag_false_alarm": lure - lure.mean(),
        "leniency": effect["pair_leniency"].reshape((-1, len(data.tags))),
        "overuse": effect["pair_overuse"].reshape((-1, len(data.tags))),
        "plainness": CONSTANTS.most_plainness * probability(effect["logit_plainness"], xp),
        "doubtful_if_absent": doubtful * (1 - real) / (1 - share),
        "doubtful_if_present": doubtful * real / share,
    }


def look_log_odds(given: Values, data: Tags, xp: ModuleType = np) -> Array:
    """Of a tick: looks by workers by tags."""
    busy = outline(data).busy
    row = np.full(len(data.workers), len(busy))  # the other workers get a row of zeros
    row[busy] = np.arange(len(busy))
    zeros = np.zeros((1, len(data.tags)))
    leniency = xp.concatenate([given["leniency"], zeros])[row]
    readiness = leniency + xp.concatenate([given["overuse"], zeros])[row]
    absent = logit(given["false_alarm_rate"], xp)[:, None] + given["tag_false_alarm"] + readiness
    doubtful = xp.full_like(absent, CONSTANTS.doubtful_tick)
    present = leniency - logit(given["miss_rate"], xp)[:, None] - given["tag_miss"]
    return xp.stack([absent, doubtful, present - given["plainness"], present + given["plainness"]])


def look_shares(given: Values, xp: ModuleType = np) -> Array:
    """P(look | truth): absent and present, by looks, by tags."""
    false, real = given["doubtful_if_absent"], given["doubtful_if_present"]
    never = xp.zeros_like(real)
    half = (1 - real) / 2
    return xp.stack(
        [xp.stack([1 - false, false, never, never]), xp.stack([never, real, half, half])]
    )


def tick_log_odds(draw: Values, data: Tags) -> np.ndarray:
    """Of a tick, over all looks: absent and present, by workers, by tags."""
    rates = expit(look_log_odds(draw, data))
    return logit(np.einsum("zkt,kjt->zjt", look_shares(draw), rates).clip(1e-12, 1 - 1e-12), np)


def look_prior(given: Values, xp: ModuleType = np) -> Array:
    """P(truth, look) on an item with no tilt: absent and present, by looks, by tags."""
    truth = xp.stack([1 - given["prevalence"], given["prevalence"]])
    return truth[:, None] * look_shares(given, xp)


def tilted(given: Values, tilt: np.ndarray, xp: ModuleType = np) -> tuple[Array, Array]:
    """What multiplies `look_prior` on each item: for the clear look, and for the others."""
    clear = look_prior(given, xp)[0, CLEAR]
    scale = 1 / (clear + (1 - clear) * tilt)
    return scale, scale * tilt


def joint(
    given: Values, by_look: Array, tilt: np.ndarray, xp: ModuleType = np
) -> tuple[Array, Array, Array]:
    """`look_prior`; the ticks' likelihoods over their largest, tilted; and the log of that."""
    largest = by_look.max(axis=0)
    clear, shown = tilted(given, tilt, xp)
    likelihood = xp.exp(by_look - largest) * xp.stack([clear, shown, shown, shown])
    return look_prior(given, xp), likelihood, largest


def summed_out(
    given: Values, by_look: Array, tilt: np.ndarray, known: Array, xp: ModuleType = np
) -> Array:
    """One log-likelihood per item, from those of its ticks by look, item and tag."""
    prior, likelihood, largest = joint(given, by_look, tilt, xp)
    by_truth = (prior[:, :, None] * likelihood).sum(axis=1)
    either = (known < 1) * by_truth[0] + abs(known) * by_truth[1]  # unknown is -1
    return (largest + xp.log(either + TINY)).sum(axis=1)


def log_density(data: Tags, ticks: Array, given: Values) -> Array:
    import pytensor.tensor as pt

    from crowd_models.inference.observing import by_item

    log_odds = look_log_odds(given, data, pt).transpose(1, 0, 2)
    worker = given["vote_worker"]
    by_answer = ticks[:, None] * log_odds[worker] - pt.softplus(log_odds)[worker]
    by_look = by_item(given["vote_weight"][:, None, None] * by_answer, given)
    return summed_out(given, by_look.transpose(1, 0, 2), tilts(data), given["vote_gold"], pt)


def log_likelihoods(draw: Values, data: Tags) -> np.ndarray:
    """`log_density` in NumPy: one value per item."""
    by_look = tally_of(data).log_likelihood(look_log_odds(draw, data))
    return summed_out(draw, by_look, tilts(data), believed_gold(data))


def presence(draw: Values, data: Tags) -> np.ndarray:
    """P(present), items by tags, without the gold."""
    by_look = tally_of(data).log_likelihood(look_log_odds(draw, data))
    prior, likelihood, _ = joint(draw, by_look, tilts(data))
    absent, present = np.einsum("zkt,kit->zit", prior, likelihood) + TINY
    return present / (absent + present)


def draw(given: Values, data: Tags, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    known = believed_gold(data)
    shown = tilted(given, tilts(data))[1]
    truth = np.where(known < 0, rng.random(known.shape) < given["prevalence"] * shown, known)
    rates = expit(look_log_odds(given, data))
    ticks = np.empty(data.ticks.shape, bool)
    for t, shares in enumerate(look_shares(given).transpose(2, 0, 1)):
        weight = shares[truth[:, t]]
        weight[:, CLEAR] /= tilts(data)[:, t]
        steps = weight.cumsum(axis=1)
        look = (rng.random((len(truth), 1)) * steps[:, -1:] >= steps[:, :-1]).sum(axis=1)
        ticks[:, t] = rng.random(data.n_votes) < rates[look[data.item], data.worker, t]
    return ticks, truth


def own_sizes(data: Tags) -> dict[str, int]:
    n_busy = len(outline(data).busy)
    return {"busy_worker": n_busy, "pair": n_busy * len(data.tags)}


_BY_TAG = ("prevalence", "tag_miss", "tag_false_alarm", *REFINEMENTS[2:])
MODEL = PooledModel(
    name="tag_worker",
    factory=tag_worker,
    dims=dict.fromkeys(_BY_TAG, ("tag",))
    | dict.fromkeys(("miss_rate", "false_alarm_rate"), ("worker",))
    | dict.fromkeys(("leniency", "overuse"), ("busy_worker", "tag")),
    effects=effects,
    variables=variables,
    draw=draw,
    own_sizes=own_sizes,
)
ALIKE = replace(MODEL, effects=partial(effects, by_tag=False))
MODELS = {MODEL.name: MODEL}
