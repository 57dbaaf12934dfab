"""What the diagnosis, the report and the command line say of a fit of tags."""

import numpy as np
import pandas as pd

from crowd_models._util.errors import Problem, counted, named
from crowd_models.core.diagnosis import Diagnosis, diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import Page
from crowd_models.io.writing import joined_tags, with_probabilities
from crowd_models.kinds.tags.data import Tags
from crowd_models.kinds.tags.results import (
    decided,
    gold_sample,
    label_probabilities,
    labels,
    prevalence,
    workers,
)
from crowd_models.kinds.tags.tag_worker import Tally
from crowd_models.reporting.tables import (
    CI_PROB,
    MOST_ROWS,
    SURE,
    crowd_values,
    share_lines,
    template_beside,
)
from crowd_models.stats.design import ENOUGH_GOLD, overlap_problems

_TO_REVIEW = 20
# With these the results stand, though they may be too sure.
_EXCUSED = ("lone_ticks", "overlap", "gold_not_random")
_HABITS = {
    "miss_rate": ("Misses", "{:.0%}".format),
    "false_alarm_rate": ("False alarms", "{:.1%}".format),
}
_SURE_Z = 4
_LEAST_EXCESS = 0.1
_FEWEST_TRIPLES = 5


@remembered
def tag_shares(fit: Fit[Tags]) -> pd.DataFrame:
    """`prevalence`, with the share of the answers that tick each tag as ``ticked``."""
    return prevalence(fit, None, CI_PROB).assign(ticked=fit.data.ticks.mean(axis=0))


def _chance_of_error(fit: Fit[Tags]) -> np.ndarray:
    """How far the probability of each tag of each item is from 0 or 1."""
    return 0.5 - np.abs(label_probabilities(fit, True).to_numpy() - 0.5)


def results(fit: Fit[Tags]) -> pd.DataFrame:
    table = labels(fit)
    table = table.assign(label=joined_tags(table["label"]))
    return with_probabilities(table, label_probabilities(fit, True))


def counts(fit: Fit[Tags]) -> dict[str, int]:
    return {"sure": int((_chance_of_error(fit).max(axis=1) <= 1 - SURE).sum())}


def lines(fit: Fit[Tags]) -> list[str]:
    sure = (
        f"Of {len(fit.data.items):,} items, {counts(fit)['sure']:,} have every tag decided with a "
        f"probability of {SURE} or more."
    )
    return [*share_lines(tag_shares(fit), "Tag shares", "tags"), sure]


def page(fit: Fit[Tags]) -> Page:
    data = fit.data
    chance = label_probabilities(fit, True).to_numpy()
    error = _chance_of_error(fit)
    votes = np.bincount(data.item, minlength=len(data.items))
    n_ticks = Tally.of(data).n_ticks
    given = decided(chance)
    tags = tag_shares(fit).assign(
        name=data.tags, labelled=given.sum(axis=0), unsure=(error > 1 - SURE).sum(axis=0)
    )
    tags = tags if len(tags) <= MOST_ROWS else tags.nlargest(MOST_ROWS, "share")
    by_cell = pd.Series((error * (votes > 0)[:, None]).ravel())
    least_sure = by_cell[by_cell > 1 - SURE].nlargest(_TO_REVIEW).index
    review = [
        {
            "item": data.items[i],
            "tag": data.tags[t],
            "ticks": n_ticks[i, t],
            "probability": chance[i, t],
            "votes": votes[i],
        }
        for i, t in zip(*np.divmod(least_sure, len(data.tags)), strict=True)
    ]
    values = crowd_values(data, workers(fit, CI_PROB), _HABITS) | {
        "votes": votes,
        "tags": tags.to_dict("records"),
        "review": review,
        "sure": counts(fit)["sure"],
        "minority": int((given & (2 * n_ticks <= votes[:, None])).sum()),
    }
    return Page(template_beside(__file__), values, _EXCUSED)


@remembered
def diagnose(fit: Fit[Tags]) -> Diagnosis:
    data, tally = fit.data, Tally.of(fit.data)
    gold = gold_sample(data)
    n_gold = int(gold.mask.any(axis=1).sum())
    problems, notes = overlap_problems(data, data.item, data.worker), []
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
    gold_note = (
        f"The fit has {counted(n_gold, 'gold item')}, taken to be picked at random."
        if n_gold
        else "Without gold on items picked at random, the answers cannot show a tag that every "
        "worker misses."
    )
    return diagnosis(fit, problems, notes, gold_note, correlated=tells)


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
