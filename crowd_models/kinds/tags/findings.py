"""What the diagnosis, the report and the command line say of a fit of tags."""

import numpy as np
import pandas as pd
from scipy.special import expit

from crowd_models._util.errors import Problem, counted, named
from crowd_models.core.diagnosis import Diagnosis, diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import Page
from crowd_models.io.writing import joined_tags, with_probabilities
from crowd_models.kinds.tags.constants import CONSTANTS
from crowd_models.kinds.tags.data import Tags
from crowd_models.kinds.tags.results import (
    decided,
    gold_sample,
    label_probabilities,
    labels,
    prevalence,
    workers,
)
from crowd_models.kinds.tags.tag_worker import outline
from crowd_models.kinds.tags.tally import contradicted_gold, tick_counts, twins_of, without_reruns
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
_EXCUSED = ("lone_ticks", "overlap", "gold_not_random", "contradicted_gold")
_HABITS = {
    "miss_rate": ("Misses", "{:.0%}".format),
    "false_alarm_rate": ("False alarms", "{:.1%}".format),
}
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
    n_ticks = tick_counts(data)
    given = decided(fit)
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
    data = fit.data
    gold = gold_sample(data)
    n_gold = int(gold.mask.any(axis=1).sum())
    problems = overlap_problems(data, data.item, data.worker)
    notes = []
    triples = np.count_nonzero(np.bincount(without_reruns(data).item) >= 3)
    if not problems and triples < _FEWEST_TRIPLES and n_gold < ENOUGH_GOLD:
        text = (
            "Workers only meet in pairs, and when two disagree the answers cannot show whether one "
            "missed a tag or the other imagined it. Add a third worker on some items, or "
            f"{ENOUGH_GOLD} or more gold items."
        )
        problems.append(Problem("unidentified", text))
    problems += gold.problems
    if n_gold < ENOUGH_GOLD:
        problems += twins_of(data).problems()
    contradicted = data.items[contradicted_gold(data)]
    if len(contradicted):
        text = (
            "The gold agrees with the workers less than they agree with each other, most of all on "
            f"{named('item', contradicted)}. Check that its rows belong to these items. The gold "
            "items keep their gold, but it was not used for the other items or the workers' rates."
        )
        problems.append(Problem("contradicted_gold", text))
    doubtful = _doubtful_tags(fit)
    if len(doubtful):
        text = (
            f"On many items, only a few of the workers tick {named('tag', doubtful)}. Those may be "
            "false alarms, or tags that are faint but real."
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
    return diagnosis(fit, problems, notes, gold_note, correlated=len(doubtful) > 0)


def _doubtful_tags(fit: Fit[Tags]) -> pd.Index:
    """Those that owe many of their ticks to doubtful items."""
    draws = fit.draws
    share = draws["prevalence"]
    doubtful = (1 - share) * draws["doubtful_if_absent"] + share * draws["doubtful_if_present"]
    ticks = np.median(doubtful, axis=0) * expit(CONSTANTS.doubtful_tick)
    return fit.data.tags[ticks > CONSTANTS.many_doubtful * outline(fit.data).rates]
