"""Reasons not to trust a fit of tags."""

import numpy as np
import xarray as xr

from crowd_models._util.errors import Problem
from crowd_models._util.wording import counted, named
from crowd_models.checks.diagnosis import Diagnosis
from crowd_models.data.tags import Tags
from crowd_models.kinds.shared.checks import diagnosis, overlap_problems
from crowd_models.kinds.shared.fit import AnswerFit, read_fit
from crowd_models.kinds.shared.gold import ENOUGH_GOLD
from crowd_models.kinds.tags.anchoring import gold_sample
from crowd_models.kinds.tags.tag_worker import Tally

_SURE_Z = 4
_LEAST_EXCESS = 0.1
_FEWEST_TRIPLES = 5


def diagnose(idata: xr.DataTree) -> Diagnosis:
    fit: AnswerFit[Tags] = read_fit(idata)
    data, tally = fit.data, Tally.of(fit.data)
    gold = gold_sample(data)
    n_gold = int(gold.mask.any(axis=1).sum())
    problems, notes = overlap_problems(data), []
    triples = np.count_nonzero(np.diff(tally.answers.indptr) >= 3)
    if not problems and triples < _FEWEST_TRIPLES and n_gold < ENOUGH_GOLD:
        text = (
            "Workers only meet in pairs, and when two disagree the answers cannot show whether one "
            "missed a tag or the other imagined it. Add a third worker on some items, or "
            f"{ENOUGH_GOLD} or more gold items."
        )
        problems.append(Problem("unidentified", text))
    problems += gold.problems
    if tells := lone_ticks_tell(tally):
        text = (
            "Ticks by one worker alone do not fall at random, as false alarms would, so many may "
            "be of tags that are faint but real."
        )
        if n_gold < ENOUGH_GOLD:
            remedy = f"The answers cannot show how many. Add {ENOUGH_GOLD} or more gold items."
            problems.append(Problem("lone_ticks", f"{text} {remedy}"))
        else:
            notes.append(f"{text} The gold was used to tell how many.")
    if len(unused := data.tags[~data.ticks.any(axis=0)]):
        notes.append(f"Nobody ticked {named('tag', unused)}.")
    notes.append(
        f"The fit has {counted(n_gold, 'gold item')}, taken to be picked at random."
        if n_gold
        else "Without gold on items picked at random, the answers cannot show a tag that every "
        "worker misses."
    )
    return diagnosis(fit, problems, notes, tells)


def lone_ticks_tell(tally: Tally) -> bool:
    """Whether ticks by one worker alone are commoner on items that have no other agreed tag.

    False alarms would not be. The excess must be sure over all tags, and large for the tag that is
    most often ticked alone, since that is where the two models differ.
    """
    n_ticks = tally.n_ticks[tally.answers.sum(axis=1) > 1]
    agreed, lone = n_ticks > 1, n_ticks == 1
    busy = agreed.any(axis=1, keepdims=True)
    n_quiet, n_busy = ((~agreed & part).sum(axis=0) for part in (~busy, busy))
    in_quiet, in_busy = ((lone & part).sum(axis=0) for part in (~busy, busy))
    n, n_lone = np.maximum(n_quiet + n_busy, 1), in_quiet + in_busy
    by_luck = np.sqrt((n_quiet * n_busy / n * n_lone / n * (1 - n_lone / n)).sum())
    excess = (in_quiet - n_quiet * in_busy / np.maximum(n_busy, 1)) / np.maximum(n_lone, 1)
    is_sure = (in_quiet - n_quiet * n_lone / n).sum() > _SURE_Z * by_luck
    return bool(is_sure and excess[n_lone.argmax()] > _LEAST_EXCESS)
