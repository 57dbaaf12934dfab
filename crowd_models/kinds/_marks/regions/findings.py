"""What the diagnosis, the report and the command line say of a fit of spans or boxes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from crowd_models._util.errors import Problem, counted
from crowd_models.core.diagnosis import Diagnosis, diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import Page
from crowd_models.kinds._marks.habits import as_percents
from crowd_models.kinds._marks.regions.data import Regions
from crowd_models.kinds._marks.regions.results import (
    candidates_of,
    chances,
    decided,
    is_kept,
    workers,
)
from crowd_models.kinds._marks.voting import ballot_of
from crowd_models.reporting.tables import CI_PROB, MOST_LINES, MOST_ROWS, aligned, crowd_values
from crowd_models.stats.design import overlap_problems

SURE = 0.9
"""Workers who all agree on a mark are still wrong too often for a higher bar to be met."""
_TO_REVIEW = 12
_LEAST_AGREEMENT = 0.2
_HABITS = {
    "miss_rate": "Misses",
    "false_alarm_rate": "False alarms",
    "wrong_label_rate": "Wrong labels",
    "loose_edge_rate": "Loose edges",
}


@remembered
def pairwise_f1(fit: Fit[Regions]) -> float:
    """The chance that a second worker makes a worker's mark too; NaN if no two met."""
    ballot = ballot_of(fit)
    counts = ballot.counts().astype(float)
    n_others = np.bincount(ballot.candidate) - 1
    n_pairs = counts.sum(axis=1) @ n_others
    return (counts * (counts - 1)).sum() / n_pairs if n_pairs else np.nan


@remembered
def by_label(fit: Fit[Regions]) -> pd.DataFrame:
    marks, chance = decided(fit)
    n_labels = len(fit.data.labels)
    columns = {
        "name": fit.data.labels,
        "kept": np.bincount(marks.label, minlength=n_labels),
        "sure": np.bincount(marks.label[chance >= SURE], minlength=n_labels),
        "right": np.bincount(marks.label, chance, n_labels),
    }
    return pd.DataFrame(columns).sort_values("kept", ascending=False, kind="stable")


def counts(fit: Fit[Regions]) -> dict[str, int]:
    return {"classes": len(fit.data.labels), "sure": int(by_label(fit)["sure"].sum())}


def lines(fit: Fit[Regions]) -> list[str]:
    table = by_label(fit)
    shown = table[:MOST_LINES]
    heading = (
        f"Kept {counted(table['kept'].sum(), fit.data.shape.noun)} of "
        f"{counted(ballot_of(fit).n_candidates, 'candidate')}; {table['sure'].sum():,} have a "
        f"probability of {SURE} or more. By label:"
    )
    rest = [f"  and {len(table) - len(shown):,} rarer labels"] * (len(shown) < len(table))
    return [heading, *aligned(shown["name"].tolist(), [f"{n:7,}" for n in shown["kept"]]), *rest]


@remembered
def diagnose(fit: Fit[Regions]) -> Diagnosis:
    data = fit.data
    noun = data.shape.noun
    problems = overlap_problems(data, *data.answers)
    notes = []
    if (f1 := pairwise_f1(fit)) >= 0:
        fact = f"A second worker makes the same {noun}, with the same label, {f1:.0%} of the time."
        if f1 < _LEAST_AGREEMENT:
            remedy = "Check that all of them saw the same items, and measure them in the same way."
            problems.append(Problem("little_agreement", f"{fact} {remedy}"))
        else:
            notes.append(fact)
    n_gold = int(data.is_gold.sum())
    gold_note = (
        f"The fit has {counted(n_gold, 'gold item')}, each taken to have all its true {data.kind}."
        if n_gold
        else f"Without gold, the answers cannot show a {noun} that every worker misses, or one "
        "that they all get wrong."
    )
    return diagnosis(fit, problems, notes, gold_note)


def page(
    fit: Fit[Regions], template: str, drawn: Callable[[Fit[Regions], int], dict[str, object]]
) -> Page:
    """``drawn`` gives what the kind's ``template`` needs to show one item."""
    data = fit.data
    item = candidates_of(fit).item
    best = chances(fit).max(axis=1)
    # An item's doubt is the number of its candidates that are expected to be decided wrongly.
    errors = np.where(is_kept(fit), 1 - best, best) * ~data.is_gold[item]
    doubt = pd.Series(np.bincount(item, errors, len(data.items)))
    review = [
        {"item": data.items[at], "errors": doubt[at]} | drawn(fit, at)
        for at in doubt[doubt > 1 - SURE].nlargest(_TO_REVIEW).index
    ]
    table = by_label(fit)
    values = crowd_values(data, workers(fit, CI_PROB), as_percents(_HABITS)) | {
        "votes": np.bincount(data.answers[0], minlength=len(data.items)),
        "by_label": table[:MOST_ROWS].to_dict("records"),
        "n_kept": table["kept"].sum(),
        "n_sure": table["sure"].sum(),
        "review": review,
        "pairwise_f1": pairwise_f1(fit),
    }
    return Page(template, values, ("overlap",))
