"""The fast fit of tags.

The joint mode of many workers' effects is biased: it favours rates near one half, at which an
effect can explain the most noise. So the fit climbs the log-likelihood averaged over what is
unknown of those effects, as variational inference does, by steps of one standard error each way.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import expit

from crowd_models.inference.effects import Values
from crowd_models.inference.laplace import Approximation, Likelihood, Slopes
from crowd_models.inference.pooled import drawn
from crowd_models.kinds.tags.constants import CONSTANTS
from crowd_models.kinds.tags.data import Tags
from crowd_models.kinds.tags.plain import tilts
from crowd_models.kinds.tags.tag_worker import (
    CLEAR,
    DOUBTFUL,
    FAINT,
    MODEL,
    PLAIN,
    TINY,
    draw,
    joint,
    look_log_odds,
    look_prior,
    outline,
    tilted,
    variables,
)
from crowd_models.kinds.tags.tally import Tally, believed_gold, tick_counts, without_reruns

# A small crowd's answers are split into parts with steps of their own, so that chance cancels.
_STEPS = 4000
_MOST_PARTS = 32
_FEWEST_UNTICKED = 100
_ROUNDS = 4  # after these, the two spreads by worker and tag only trade places


def fast_fit(data: Tags, rng: np.random.Generator) -> xr.DataTree:
    found = Approximation(MODEL.effects(data), MODEL.sizes(data), likelihood(data))
    return drawn(MODEL, data, found.fit(_ROUNDS), rng)


def likelihood(data: Tags) -> Likelihood:
    """`log_likelihoods`, averaged over the effects' ``NAME_variance``, with its derivatives."""
    n_workers = len(data.workers)
    n_tags = len(data.tags)
    parts = int(np.clip(_STEPS // (n_workers * n_tags), 1, _MOST_PARTS))
    tally = Tally.of(data, parts)
    known = believed_gold(data)
    tilt = tilts(data)
    signs = np.random.default_rng(0).choice([-1, 1], (2, n_workers * parts, n_tags))
    worker, tag = np.indices((n_workers, n_tags)).reshape(2, -1)
    tags = np.arange(n_tags)

    def evaluate(effect: Values) -> tuple[float, list[Slopes]]:
        given = variables(effect, data, np)
        centre = look_log_odds(given, data).repeat(parts, axis=1)
        step = (signs * _standard_errors(effect, data).repeat(parts, axis=1)).repeat(2, axis=0)
        total = 0.0
        slopes = []
        for log_odds in centre + step, centre - step:
            cells, looks = _looks(given, tally.log_likelihood(log_odds), tilt, known)
            by_source = tally.slopes(log_odds, looks) / 2
            by_pair = by_source.reshape(-1, n_workers, parts, n_tags).sum(axis=2).reshape(4, -1)
            slopes += _of_rates(given, data, worker, worker, tag, by_pair)
            by_cell = _of_shares(effect, given, looks, tilted(given, tilt)[1], known, tags)
            slopes += [Slopes(name, tags, tags, x.sum(axis=0) / 2) for name, x in by_cell.items()]
            total += cells.sum() / 2
        return total, slopes

    return Likelihood(
        evaluate, partial(_fisher, without_reruns(data)), smoothed=partial(_smoothed, data)
    )


def _smoothed(data: Tags, information: Values) -> Values:
    """Shared out by the workers' numbers of answers, as few have enough ticks for their own."""
    n_answers = np.bincount(without_reruns(data).worker, minlength=len(data.workers))
    busy = n_answers[outline(data).busy]
    found = {}
    for name in "logit_miss", "logit_false_alarm":
        found[name] = information[name].sum() * n_answers / n_answers.sum()
    for name in "pair_leniency", "pair_overuse":
        by_tag = information[name].reshape(len(busy), -1).sum(axis=0)
        found[name] = np.outer(busy / busy.sum(), by_tag).ravel()
    return found


def _standard_errors(effect: Values, data: Tags) -> np.ndarray:
    """Of the log-odds of a tick: absent and present, by workers, by tags."""
    by_worker = np.array([effect["logit_false_alarm_variance"], effect["logit_miss_variance"]])
    variance = by_worker[..., None].repeat(len(data.tags), axis=2)
    busy = outline(data).busy
    variance[:, busy] += effect["pair_leniency_variance"].reshape(len(busy), -1)
    variance[0, busy] += effect["pair_overuse_variance"].reshape(len(busy), -1)
    return np.sqrt(variance)


def _looks(
    given: Values, by_look: np.ndarray, tilt: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood of each tag of each item, and the probability of each look."""
    (absent, present), looks, largest = joint(given, by_look, tilt)
    gold = np.nonzero(known >= 0)
    on_gold = looks[:, *gold] * np.where(known[gold], present[:, gold[1]], absent[:, gold[1]])
    looks *= (absent + present)[:, None]
    looks[:, *gold] = on_gold
    either = looks.sum(axis=0) + TINY
    return largest + np.log(either), looks / either


def _of_shares(
    effect: Values,
    given: Values,
    looks: np.ndarray,
    shown: np.ndarray,
    known: np.ndarray,
    tag: np.ndarray,
) -> dict[str, np.ndarray]:
    """The slopes of some items' tags by the effects that say how common each look is."""
    prior = look_prior(given).sum(axis=0)[:, tag]
    more_seen = looks[FAINT] + looks[PLAIN] - shown * (prior[FAINT] + prior[PLAIN])
    more_doubtful = looks[DOUBTFUL] - shown * prior[DOUBTFUL]
    seen = expit(effect["logit_prevalence"])[tag]
    real = expit(effect["logit_real"])[tag]
    return {
        "logit_prevalence": more_seen + seen * more_doubtful,
        "logit_doubtful": more_doubtful,
        "logit_real": looks[DOUBTFUL] * (known >= 0) * (known - real),
    }


def _of_rates(
    given: Values, data: Tags, row: np.ndarray, worker: np.ndarray, tag: np.ndarray, by: np.ndarray
) -> list[Slopes]:
    """The slopes by the other effects, from those ``by`` each look's log-odds of a tick."""
    absent = by[CLEAR]
    present = by[FAINT] + by[PLAIN]
    widening = given["plainness"] * (1 - given["plainness"] / CONSTANTS.most_plainness)
    busy = outline(data).busy
    kept = np.isin(worker, busy)
    pair = busy.searchsorted(worker[kept]) * len(data.tags) + tag[kept]
    return [
        Slopes("logit_false_alarm", row, worker, absent),
        Slopes("lure", row, tag, absent),
        Slopes("logit_miss", row, worker, -present),
        Slopes("faintness", row, tag, -present),
        Slopes("logit_plainness", row, tag, (by[PLAIN] - by[FAINT]) * widening[tag]),
        Slopes("pair_leniency", row[kept], pair, (absent + present)[kept]),
        Slopes("pair_overuse", row[kept], pair, absent[kept]),
    ]


def _fisher(data: Tags, effect: Values) -> list[Slopes]:
    """The slopes of answers drawn from the model, with a row for each tag of each item.

    Most of those have no tick and say little, so a sample of them stands for the rest.
    """
    rng = np.random.default_rng(0)
    given = variables(effect, data, np)
    ticks, truth = draw(given, data, rng)
    known = np.where(believed_gold(data) < 0, -1, truth)
    made = replace(data, ticks=ticks, periods=None)
    log_odds = look_log_odds(given, data)
    looks = _looks(given, Tally.of(made).log_likelihood(log_odds), tilts(data), known)[1]

    matters = (tick_counts(made) > 0) | (known >= 0)
    chance = np.where(matters, 1, np.maximum(matters.mean(axis=0), _FEWEST_UNTICKED / len(known)))
    item, tag = np.nonzero(rng.random(known.shape) < chance)
    scale = np.minimum(chance[item, tag], 1) ** -0.5
    looks = looks[:, item, tag]
    shown = tilted(given, tilts(data))[1][item, tag]
    by_cell = _of_shares(effect, given, looks, shown, known[item, tag], tag)
    slopes = [Slopes(name, np.arange(len(tag)), tag, scale * x) for name, x in by_cell.items()]

    answers = np.arange(made.n_votes)
    by_item = sparse.csr_array(
        (np.ones(made.n_votes), (made.item, answers)), (len(known), made.n_votes)
    )
    row, answer = by_item[item].nonzero()
    worker = made.worker[answer]
    surprise = made.ticks[answer, tag[row]] - expit(log_odds[:, worker, tag[row]])
    return slopes + _of_rates(
        given, data, row, worker, tag[row], (scale * looks)[:, row] * surprise
    )
