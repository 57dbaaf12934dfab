"""Reasons not to trust a fit of tags."""

import numpy as np
import xarray as xr
from scipy.special import expit

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import Problem
from crowd_models._util.wording import counted, named
from crowd_models.checks.diagnosis import Diagnosis
from crowd_models.data.tags import Tags
from crowd_models.kinds.shared.checks import ENOUGH_GOLD, diagnosis, overlap_problems
from crowd_models.kinds.shared.effects import Values
from crowd_models.kinds.shared.fit import AnswerFit, read_fit
from crowd_models.kinds.tags.tag_worker import Tally, log_odds

_MOST_CELLS = 2_000_000
_SURE_Z = 4
_LEAST_EXCESS = 0.03  # of the answers
_FEWEST_TRIPLES = 5


def diagnose(idata: xr.DataTree) -> Diagnosis:
    fit: AnswerFit[Tags] = read_fit(idata)
    data, tally = fit.data, Tally.of(fit.data)
    n_gold = int((data.known >= 0).any(axis=1).sum())
    problems, notes = overlap_problems(data), []
    triples = np.count_nonzero(np.diff(tally.answers.indptr) >= 3)
    if not problems and triples < _FEWEST_TRIPLES and n_gold < ENOUGH_GOLD:
        text = (
            "Workers only meet in pairs, and when two disagree the answers cannot show whether one "
            "missed a tag or the other imagined it. Add a third worker on some items, or "
            f"{ENOUGH_GOLD} or more gold items."
        )
        problems.append(Problem("unidentified", text))
    if interfere := tags_interfere(data, tally, fit.means):
        text = (
            "Workers tend to tick one tag and stop, so a tag that only one of them ticked may be "
            "faint and real, or a false alarm."
        )
        if n_gold < ENOUGH_GOLD:
            remedy = f"The answers cannot show which. Add {ENOUGH_GOLD} or more gold items."
            problems.append(Problem("lone_ticks", f"{text} {remedy}"))
        else:
            notes.append(f"{text} The gold was used to tell which.")
    if len(unused := data.tags[~data.ticks.any(axis=0)]):
        notes.append(f"Nobody ticked {named('tag', unused)}.")
    notes.append(
        f"The fit has {counted(n_gold, 'gold item')}."
        if n_gold
        else "There is no gold, and the answers cannot show a tag that every worker misses."
    )
    return diagnosis(fit, problems, notes, interfere)


def tags_interfere(data: Tags, tally: Tally, given: Values) -> bool:
    """Whether more answers have exactly one tick than independent choices would give."""
    some = evenly_spaced(_MOST_CELLS // len(data.tags), data.n_votes)
    chance, worker = tally.presence(given)[data.item[some]], data.worker[some]
    absent, present = (expit(own[worker, None] + tag) for own, tag in log_odds(given))
    blank = np.maximum(1 - absent - chance * (present - absent), 1e-12)
    excess = (data.ticks[some].sum(axis=1) == 1) - blank.prod(axis=1) * (1 / blank - 1).sum(axis=1)
    return bool(excess.sum() > max(_SURE_Z * np.linalg.norm(excess), _LEAST_EXCESS * len(excess)))
