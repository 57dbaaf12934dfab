"""What the diagnosis, the report and the command line say of a fit of ratings."""

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, Problem, counted, listed
from crowd_models.core.diagnosis import Diagnosis, diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import ByGroup, Page
from crowd_models.core.layout import item_notes
from crowd_models.kinds.ratings.data import Ratings
from crowd_models.kinds.ratings.gold import contradiction
from crowd_models.kinds.ratings.groups import contrast, group_means, scores_by_group
from crowd_models.kinds.ratings.reference import checks_of, gold_sample
from crowd_models.kinds.ratings.results import consensus, item_scores, workers
from crowd_models.kinds.ratings.weights import weights_of
from crowd_models.reporting.tables import (
    CI_PROB,
    CONTRASTS,
    GROUPS,
    MOST_ROWS,
    Row,
    charted,
    clear_differences,
    crowd_values,
    formatter,
    not_compared,
    ranked_below,
    score_lines,
    template_beside,
)
from crowd_models.stats.design import ENOUGH_GOLD, overlap_problems
from crowd_models.stats.scores import correlation

# With these the results stand, though they may be too sure.
_EXCUSED = ("overlap", "gold_not_random")
_BINS = 10
_ENDS = 10
_TO_REVIEW = 15
_MOST_RATINGS_SHOWN = 12


@remembered
def _group_scores(fit: Fit[Ratings]) -> pd.DataFrame | None:
    return fit.data.groups and scores_by_group(fit, fit.data.groups, CI_PROB)


def lines(fit: Fit[Ratings]) -> list[str]:
    shown = formatter(fit.data.bounds)
    groups = _group_scores(fit)
    if groups is not None:
        return score_lines(groups, "Mean scores by group", shown)
    return score_lines(item_scores(fit, CI_PROB), "The highest scores", shown)


def by_group(fit: Fit[Ratings]) -> ByGroup:
    groups = fit.data.groups
    if groups is None:
        return ByGroup({}, [])
    tables = {GROUPS: _group_scores(fit)}
    by = pd.Series(groups.values[groups.codes], fit.data.items)
    try:
        gaps = contrast(fit, by, None, item_notes(fit).get("pairs"), CI_PROB).reset_index()
    except InputError as error:
        return not_compared(tables, [], str(error))
    listing = clear_differences(gaps, formatter(fit.data.bounds))
    return ByGroup(tables | {CONTRASTS: gaps}, ["", *listing])


def page(fit: Fit[Ratings]) -> Page:
    data = fit.data
    ends = data.bounds
    shown = formatter(ends)
    table = item_scores(fit, CI_PROB)
    ordered = table[table["votes"] > 0].sort_values("score", ascending=False, kind="stable")
    few = len(ordered) <= MOST_ROWS
    counts, edges = np.histogram(table["score"], _BINS, ends)
    groups = _group_scores(fit)
    groups = table[:0] if groups is None else groups
    habits = {
        "offset": ("Offset", shown),
        "slope": ("Slope", "{:z.2f}".format),
        "noise": ("Noise", shown),
    }
    values = crowd_values(data, workers(fit, CI_PROB), habits) | {
        "votes": table["votes"],
        "shown": shown,
        "is_anchored": gold_sample(data).mask.any(),
        "has_reference": data.reference is not None,
        "mean": table["score"].mean(),
        "margin": (table["high"] - table["low"])[~data.is_gold].mean() / 2,
        "bins": list(zip(edges[:-1], edges[1:], counts, strict=True))[::-1],
        "groups": charted(groups.nlargest(MOST_ROWS, "score"), ends),
        "n_groups": len(groups),
        "below": data.groups and ranked_below(fit, group_means(fit, data.groups), data.groups),
        "highest": charted(ordered if few else ordered[:_ENDS], ends),
        "lowest": [] if few else charted(ordered[-_ENDS:], ends),
        "disputed": _disputed(fit),
    }
    return Page(template_beside(__file__), values, _EXCUSED)


def _disputed(fit: Fit[Ratings]) -> list[Row]:
    """The items whose ratings differ most, once each worker's offset is taken off."""
    data = fit.data
    levelled = pd.Series(data.value - workers(fit, CI_PROB)["offset"].to_numpy()[data.worker])
    spread = levelled.groupby(data.item).std()
    rows = []
    for i in spread[np.isnan(data.known[spread.index])].dropna().nlargest(_TO_REVIEW).index:
        given = np.sort(data.value[data.item == i])
        some = given[
            np.linspace(0, len(given) - 1, min(len(given), _MOST_RATINGS_SHOWN)).astype(int)
        ]
        row = {"name": data.items[i], "score": item_scores(fit, CI_PROB)["score"].iloc[i]}
        rows.append(row | {"ratings": some, "more": len(given) - len(some)})
    return rows


@remembered
def diagnose(fit: Fit[Ratings]) -> Diagnosis:
    data = fit.data
    problems = overlap_problems(data, data.item, data.worker)
    notes = []
    is_gold, gold_problems = gold_sample(data)
    if not problems and not _workers_agree(data):
        text = (
            "Workers agree too little to show that the items differ, so the scores say little. "
            "Get more ratings, or check the instructions."
        )
        problems.append(Problem("no_signal", text))
    problems += gold_problems
    if is_gold.sum() < ENOUGH_GOLD:
        problems += weights_of(data).twins.problems()
    pairs = weights_of(data).pairs
    if pairs:
        notes.append(
            f"Some workers make the same errors, such as {listed(data.workers[pairs[0]])}. Their "
            "agreement is not taken for accuracy."
        )
    too_low = contradiction(data, consensus(fit).mean) if is_gold.any() else None
    if too_low is not None:
        text = (
            f"The gold contradicts the workers: their correlation is {too_low:.2f}. It keeps "
            "its items, and widens the other intervals, but moves no score. Check that each gold "
            "score is beside its own item, and that its scale runs the same way as the ratings'."
        )
        problems.append(Problem("gold_disagrees", text))
        gold_note = ""
    elif data.reference is not None:
        gold_note = _reference_note(fit)
    elif is_gold.any():
        on_gold = is_gold[data.item]
        gap = (data.value - data.known[data.item])[on_gold].sum() / max(on_gold.sum(), 1)
        gold_note = (
            "Scores and intervals are on the standard of "
            f"{counted(int(is_gold.sum()), 'gold score')}, taken to be of items picked at random. "
            f"On those, the mean rating is {abs(gap):.3g} {'above' if gap > 0 else 'below'} the "
            "gold."
        )
    else:
        gold_note = (
            "Without gold, a score is what workers like these would say. Its interval allows for "
            "an error that they all share, of the size seen in other studies. Gold on "
            f"{ENOUGH_GOLD} or more items picked at random would measure it in this one."
        )
    return diagnosis(fit, problems, notes, gold_note, correlated=bool(pairs))


def _reference_note(fit: Fit[Ratings]) -> str:
    data = fit.data
    note = (
        f"Scores are on the standard of the reference, {listed(data.workers[data.is_reference])}."
    )
    checks = checks_of(fit)
    if not (data.has_judges and checks.teaches.any()):
        return note
    tracking = correlation(consensus(fit).mean[checks.teaches], checks.value[checks.teaches])
    return (
        f"{note} On its {counted(int(checks.teaches.sum()), 'item')}, its correlation with the "
        f"other workers is {np.nan_to_num(tracking):.2f}, and they count only that far."
    )


def _workers_agree(data: Ratings) -> bool:
    """Whether ratings of one item go together by more than luck would make them."""
    above = data.value - data.value.mean()
    above -= (np.bincount(data.worker, above) / (np.bincount(data.worker) + 1))[data.worker]
    total, squares, fourths = (np.bincount(data.item, above**power) for power in (1, 2, 4))
    return (total**2 - squares).sum() > 2 * np.sqrt(2 * np.abs(squares**2 - fourths).sum())
