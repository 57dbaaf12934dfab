"""Tag Worker: one yes-or-no question per tag, with each worker's habits shared among them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from crowd_models._util.arguments import TableLike
from crowd_models.inference.effects import (
    Effect,
    Effects,
    PooledModel,
    Values,
    logit,
    of_type,
    probability,
)
from crowd_models.inference.laplace import Likelihood, Slopes
from crowd_models.kinds.tags.data import Tags

if TYPE_CHECKING:
    import pymc as pm

_EFFECTS = {
    "logit_prevalence": Effect(("tag",), typical=0.8, centre=-1.3, doubt=1.5),
    "logit_miss": Effect(("worker",), typical=0.6, centre=-1.2, doubt=1),
    "logit_false_alarm": Effect(("worker",), typical=0.6, centre=-3, doubt=1.5),
    "faintness": Effect(("tag",), typical=0.5),
}
_BY_TAG = {"lure": Effect(("tag",), typical=0.3)}
_FEWEST_CHECKED = 20  # items with two answers, or gold
_FALSE_SHARE = 0.15  # of the rarest tag's ticks
_CHUNK_CELLS = 2_000_000


def tag_worker(data: Tags | TableLike, *, false_alarms_by_tag: bool | None = None) -> pm.Model:
    """Each worker has a rate of misses and one of false alarms, and each tag shifts both.

        tag t is present on an item with probability prevalence[t]
        logit P(j leaves out t | present) = logit miss_rate[j] + tag_miss[t]
        logit P(j ticks t | absent) = logit false_alarm_rate[j] + tag_false_alarm[t]

    All of these are pooled, across the workers or across the tags. The tags' shifts sum to 0.
    Presence is summed out.

    Parameters
    ----------
    data
        `Tags`, or a table with one row per answer.
    false_alarms_by_tag
        If False, ``tag_false_alarm`` is 0. A tag that is often ticked by one worker alone is then
        taken to be often missed, and not often imagined. By default it is False if such ticks
        depend on the item, as `aggregate` finds; the full model can then have several modes.

    Returns
    -------
    pymc.Model
        For `sample` or `pm.sample`.

    Examples
    --------
    >>> cm.tag_worker(cm.simulate("tag_worker", random_seed=0).data).deterministics
    [prevalence, miss_rate, false_alarm_rate, tag_miss, tag_false_alarm]
    """
    from crowd_models.inference.observing import build  # it imports PyMC, which is slow
    from crowd_models.kinds.tags.fitting import alike_share  # which imports this file

    data = of_type(Tags, data, Tags.from_long)
    if false_alarms_by_tag is None:
        false_alarms_by_tag = alike_share(data)[2] < 0.5
    by_tag = data.ticks.sum(axis=0)
    by_worker = np.bincount(data.worker, minlength=len(data.workers)) * data.ticks.sum(1).mean()
    information = {
        "logit_prevalence": by_tag / 4,
        "logit_miss": by_worker / 6,
        "logit_false_alarm": by_worker / 10,
        "faintness": by_tag / 30,
        "lure": by_tag / 30,
    }
    starts = {"vote_starts": data.item.searchsorted(np.arange(len(data.items)))}
    pooled = MODEL if false_alarms_by_tag else ALIKE
    settings = {"false_alarms_by_tag": bool(false_alarms_by_tag)}
    return build(pooled, data, log_density, information, starts, settings)


def effects(data: Tags, by_tag: bool = True) -> Effects:
    found = _EFFECTS | (_BY_TAG if by_tag else {})
    checked = np.union1d(data.item[1:][np.diff(data.item) == 0], np.nonzero(data.known >= 0)[0])
    if len(checked) < _FEWEST_CHECKED and (ticked := data.ticks.mean(axis=0)).any():
        # Nothing can show a tick to be wrong, so most are taken at their word.
        rate = ticked[ticked > 0].min() * _FALSE_SHARE
        found["logit_miss"] = Effect(("worker",), 0.3, -2, 0.1)
        found["logit_false_alarm"] = Effect(("worker",), 0.3, np.log(rate), 0.1)
    return found


def variables(effect: Values, data: Tags, xp: ModuleType) -> Values:
    faintness, lure = effect["faintness"], effect.get("lure", 0 * effect["faintness"])
    return {
        "prevalence": probability(effect["logit_prevalence"], xp),
        "miss_rate": probability(effect["logit_miss"], xp),
        "false_alarm_rate": probability(effect["logit_false_alarm"], xp),
        "tag_miss": faintness - faintness.mean(),
        "tag_false_alarm": lure - lure.mean(),
    }


def log_odds(given: Values, xp: ModuleType = np) -> list[tuple[Any, Any]]:
    """Of a tick, as a term per worker and a term per tag: if the tag is absent, and if present."""
    return [
        (logit(given["false_alarm_rate"], xp), given["tag_false_alarm"]),
        (-logit(given["miss_rate"], xp), -given["tag_miss"]),
    ]


def log_density(ticks: Any, given: Values) -> Any:
    """One value per item. Each tag of each item is a question with two classes."""
    import pytensor.tensor as pt

    from crowd_models.inference.ops import ItemLogLikelihood

    gold, prevalence, n_votes = given["gold"], given["prevalence"], ticks.shape[0]
    (n_items, n_tags), tag = gold.shape, pt.arange(gold.shape[1])[:, None]
    odds = pt.stack([pt.exp(own)[:, None] * pt.exp(x) for own, x in log_odds(given, pt)], axis=-1)
    table = pt.stack([1 / (1 + odds), odds / (1 + odds)], axis=2)  # worker, tag, tick, presence
    # The questions are in order of tag, and then of item.
    rows = 2 * (given["vote_worker"] * n_tags + tag) + ticks.T
    offsets = pt.concatenate([(given["vote_starts"] + n_votes * tag).ravel(), [n_votes * n_tags]])
    by_question = ItemLogLikelihood()(
        pt.stack([1 - prevalence, prevalence], axis=1),
        table.reshape((-1, 2)),
        offsets.astype("int32"),
        rows.ravel().astype("int32"),
        gold.T.ravel().astype("int32"),
        pt.broadcast_to(tag, (n_tags, n_items)).ravel().astype("int32"),
    )
    return by_question.reshape((n_tags, n_items)).sum(axis=0)


class Tally(NamedTuple):
    """The answers as sparse counts, so that a pass over them is a few matrix products."""

    answers: sparse.csr_array
    """Items by workers."""
    ticks: sparse.csr_array
    """(Item, tag) by workers."""
    n_ticks: np.ndarray
    """Items by tags."""

    @classmethod
    def of(cls, data: Tags) -> Tally:
        (n_items, n_tags), n_workers = data.known.shape, len(data.workers)
        answer, tag = np.nonzero(data.ticks)
        at = data.item[answer].astype(np.int64) * n_tags + tag, data.worker[answer]
        ticks = sparse.csr_array((np.ones(len(tag)), at), (n_items * n_tags, n_workers))
        at = data.item, data.worker
        answers = sparse.csr_array((np.ones(data.n_votes), at), (n_items, n_workers))
        return cls(answers, ticks, ticks.sum(axis=1).reshape(n_items, n_tags))

    def log_joint(self, given: Values) -> tuple[np.ndarray, np.ndarray]:
        """Of each item's ticks of each tag, with the tag absent, and with it present."""
        absent, present = (
            self.answers @ log_expit(-own[:, None] - tag)
            + (self.ticks @ own).reshape(self.n_ticks.shape)
            + self.n_ticks * tag
            for own, tag in log_odds(given)
        )
        return absent + np.log1p(-given["prevalence"]), present + np.log(given["prevalence"])

    def presence(self, given: Values) -> np.ndarray:
        """P(present), items by tags, without the gold."""
        absent, present = self.log_joint(given)
        return expit(present - absent)


def likelihood(data: Tags, tally: Tally) -> Likelihood:
    """`log_density` with its derivatives."""
    item, worker = data.item, data.worker
    cell_item, cell_tag = np.indices(data.known.shape, np.int32).reshape(2, -1)
    size = max(_CHUNK_CELLS // len(data.tags), 1)
    chunks = [slice(first, first + size) for first in range(0, data.n_votes, size)]
    is_absent, is_present = np.nonzero(data.known == 0), np.nonzero(data.known == 1)

    def evaluate(effect: Values) -> tuple[float, list[Slopes]]:
        given = variables(effect, data, np)
        absent, present = tally.log_joint(given)
        absent[is_present] = present[is_absent] = -np.inf
        either = np.logaddexp(absent, present)
        chance = np.exp(present - either)
        surplus = (chance - given["prevalence"]).ravel()
        slopes = [Slopes("logit_prevalence", cell_item, cell_tag, surplus)]
        cases = (1 - chance, "logit_false_alarm", "lure"), (-chance, "logit_miss", "faintness")
        for (weight, of_worker, of_tag), (own, tag) in zip(cases, log_odds(given), strict=True):
            rate = expit(own[:, None] + tag)
            by_answer = [
                np.einsum("vt,vt->v", weight[item[part]], data.ticks[part] - rate[worker[part]])
                for part in chunks
            ]
            slopes.append(Slopes(of_worker, item, worker, np.concatenate(by_answer)))
            if of_tag in effect:
                by_cell = weight * (tally.n_ticks - tally.answers @ rate)
                by_cell -= by_cell.mean(axis=1, keepdims=True)
                slopes.append(Slopes(of_tag, cell_item, cell_tag, by_cell.ravel()))
        return either.sum(), slopes

    def fisher(effect: Values) -> list[Slopes]:
        """From answers drawn from the model: those of a worker who never ticks have no slopes."""
        ticks = draw(variables(effect, data, np), data, np.random.default_rng(0))[0]
        drawn = replace(data, ticks=ticks)
        return likelihood(drawn, Tally.of(drawn)).evaluate(effect)[1]

    return Likelihood(evaluate, fisher)


def draw(given: Values, data: Tags, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    truth = np.where(data.known < 0, rng.random(data.known.shape) < given["prevalence"], data.known)
    rates = np.array([expit(own[:, None] + tag) for own, tag in log_odds(given)])
    ticks = np.empty(data.ticks.shape, bool)
    for t in range(len(data.tags)):
        ticks[:, t] = rng.random(data.n_votes) < rates[truth[data.item, t], data.worker, t]
    return ticks, truth


MODEL = PooledModel(
    name="tag_worker",
    factory=tag_worker,
    dims=dict.fromkeys(("prevalence", "tag_miss", "tag_false_alarm"), ("tag",))
    | dict.fromkeys(("miss_rate", "false_alarm_rate"), ("worker",)),
    effects=effects,
    variables=variables,
    draw=draw,
)
ALIKE = replace(MODEL, effects=partial(effects, by_tag=False))
MODELS = {MODEL.name: MODEL}
