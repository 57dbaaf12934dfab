"""Labels, workers and `evaluate`, for spans and boxes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Truth
from crowd_models._util.errors import InputError, named
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.layout import item_notes
from crowd_models.kinds._marks.ballot import UNKNOWN
from crowd_models.kinds._marks.habits import Habit, habit_table
from crowd_models.kinds._marks.regions.building import true_marks, truth_sheet
from crowd_models.kinds._marks.regions.candidates import Candidates, kept
from crowd_models.kinds._marks.regions.data import BLANK, Marks, Regions
from crowd_models.kinds._marks.regions.geometry import matched, overlaps_between
from crowd_models.kinds._marks.voting import MODELLED, ballot_of, probabilities
from crowd_models.stats.scores import Scores, positions_in

_BINS = 10
_LEAST_ROOM = 0.01


class Decided(NamedTuple):
    """Marks, sorted by item and place. ``marks.worker`` is how many workers made each."""

    marks: Marks
    probability: np.ndarray


@remembered
def candidates_of(fit: Fit[Regions]) -> Candidates:
    return Candidates.of(fit.data, fit.constants)


@remembered
def _rivals(fit: Fit[Regions]) -> tuple[np.ndarray, np.ndarray]:
    return candidates_of(fit).rivals(fit.data)


@remembered
def is_kept(fit: Fit[Regions]) -> np.ndarray:
    """By candidate, as if no item's own gold were known."""
    return kept(probabilities(fit), _rivals(fit))


@remembered
def chances(fit: Fit[Regions]) -> np.ndarray:
    """`probabilities`, in which a candidate that lost has only what its kept rival leaves."""
    chance = probabilities(fit)
    taken = np.where(is_kept(fit), chance.sum(axis=1), 0)
    room = np.ones(len(chance))
    for own, other in _rivals(fit), _rivals(fit)[::-1]:
        np.minimum.at(room, own, (1 - taken[other]).clip(_LEAST_ROOM))
    return chance * np.minimum(room / chance.sum(axis=1), 1)[:, None]


@remembered
def decided(fit: Fit[Regions]) -> Decided:
    """The gold on its items, and the kept candidates on the others."""
    data = fit.data
    item, place, _ = candidates_of(fit)
    chance = probabilities(fit)
    counts = ballot_of(fit).counts()
    at = np.flatnonzero(is_kept(fit) & ~data.is_gold[item])
    label = chance[at].argmax(axis=1)
    found = Marks(item[at], counts[at, label], label, place[at])

    gold = data.known.filled()
    partner = candidates_of(fit).in_gold(data)
    is_true = np.flatnonzero(partner >= 0)
    n_marks = np.zeros_like(gold.worker)
    n_marks[partner[is_true]] = counts[is_true, gold.label[partner[is_true]]]
    gold = gold._replace(worker=n_marks)
    marks = Marks._make(map(np.concatenate, zip(found, gold, strict=True)))
    order = np.lexsort([*marks.place.T[::-1], marks.item])
    probability = np.append(chance[at, label], np.ones(len(gold.item)))
    return Decided(marks.only(order), probability[order])


@remembered
def item_texts(fit: Fit[Regions]) -> np.ndarray:
    """From the answers, or else as the report was given them."""
    noted = item_notes(fit).get("text", pd.Series(dtype="str")).reindex(fit.data.items)
    texts = np.where(fit.data.texts == "", noted.fillna("").to_numpy(object), fit.data.texts)
    marks = fit.data.marks
    length = np.array([len(text) or np.inf for text in texts])
    if len(short := np.unique(marks.item[marks.place[:, -1] > length[marks.item]])):
        items = named("item", fit.data.items[short])
        raise InputError(f"The text of {items} is shorter than the spans that are marked in it.")
    return texts


def _table(fit: Fit[Regions], marks: Marks, probability: np.ndarray) -> pd.DataFrame:
    data = fit.data
    seen = np.bincount(data.answers[0], minlength=len(data.items))
    table = data.table(marks).assign(
        probability=probability, marked_by=marks.worker, seen_by=seen[marks.item]
    )
    if data.shape.is_text and (item_texts(fit) != "").any():
        covered = zip(item_texts(fit)[marks.item], table["start"], table["end"], strict=True)
        table["quote"] = pd.array([text[start:end] for text, start, end in covered], "str")
    return table


def labels(fit: Fit[Regions]) -> pd.DataFrame:
    return _table(fit, *decided(fit))


def label_probabilities(fit: Fit[Regions], calibrated: bool) -> pd.DataFrame:
    """Every label that somebody gave to a candidate, kept or not."""
    ballot = ballot_of(fit)
    item, place, _ = candidates_of(fit)
    counts = ballot.counts()
    at, label = np.nonzero(counts)
    chance = (chances(fit) if calibrated else fit.constants[MODELLED])[at, label]
    chance = np.where(ballot.known[at] == UNKNOWN, chance, ballot.known[at] == label)
    return _table(fit, Marks(item[at], counts[at, label], label, place[at]), chance)


@remembered
def workers(fit: Fit[Regions], ci_prob: float) -> pd.DataFrame:
    """Each worker against the result, on the items that have gold or another worker."""
    data = fit.data
    noun = data.kind
    answer_item, answer_worker = data.answers
    is_checked = data.is_gold | (np.bincount(answer_item, minlength=len(data.items)) > 1)
    result = decided(fit).marks
    is_counted = (data.rows.label != BLANK) & is_checked[data.rows.item]
    marks = data.rows.only(is_counted)

    items = marks.item, result.item
    mark, true, overlap = overlaps_between(
        items, (marks.place, result.place), data.overlaps.related
    )
    order = np.lexsort([marks.label[mark] != result.label[true], -overlap, mark])
    closest = order[np.diff(mark[order], prepend=-1) > 0]
    mark, true, overlap = mark[closest], true[closest], overlap[closest]
    worker = marks.worker[mark]
    is_first_find = ~pd.DataFrame({"worker": worker, "true": true}).duplicated().to_numpy()

    def total(who: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(who, weights, len(data.workers)).astype(int)

    n_true = np.bincount(result.item, minlength=len(data.items)) * is_checked
    n_due = total(answer_worker, n_true[answer_item])
    n_marks = total(marks.worker)
    n_real = total(worker)
    habits = {
        "miss_rate": Habit(
            n_due - total(worker, is_first_find),
            n_due,
            "misses_marks",
            f"Leaves out {{miss_rate:.0%}} of the {noun}.",
        ),
        "false_alarm_rate": Habit(
            n_marks - n_real,
            n_marks,
            "invents_marks",
            f"Of their {noun}, {{false_alarm_rate:.0%}} are where the result has none.",
        ),
        "wrong_label_rate": Habit(
            total(worker, marks.label[mark] != result.label[true]),
            n_real,
            "wrong_labels",
            f"Gives another label to {{wrong_label_rate:.0%}} of the {noun} that they find.",
        ),
        "loose_edge_rate": Habit(
            total(worker, overlap < data.overlaps.tight),
            n_real,
            "loose_edges",
            f"Gives other edges to {{loose_edge_rate:.0%}} of the {noun} that they find.",
        ),
    }
    counts = {
        "votes": total(answer_worker),
        "marks": total(data.marks.worker),
        "gold_votes": total(answer_worker, data.is_gold[answer_item]),
    }
    return habit_table(pd.DataFrame(counts, data.workers), habits, ci_prob)


def are_right(data: Regions, marks: Marks, true: Marks, n_labels: int) -> np.ndarray:
    """Whether each mark has a true one to itself, with the same label."""
    first, second = (each.item.astype(np.int64) * n_labels + each.label for each in (marks, true))
    pairs = overlaps_between((first, second), (marks.place, true.place), data.overlaps.same)
    return matched(*pairs, len(first)) >= 0


def evaluate(fit: Fit[Regions], truth: Truth) -> Scores:
    data = fit.data
    sheet = truth_sheet(truth, data)
    at = positions_in(pd.Index(sheet["item"].unique()), data.items)
    true, names = true_marks(sheet, data)
    marks, chance = decided(fit)
    is_scored = np.isin(marks.item, at)
    chance = chance[is_scored]
    is_right = are_right(data, marks.only(is_scored), true.filled(), len(names))
    n_true = np.sum(true.label != BLANK)
    bins = np.minimum(chance * _BINS, _BINS - 1).astype(int)
    with np.errstate(invalid="ignore"):
        return Scores(
            "item",
            int(np.sum(at >= 0)),
            n_unmatched=int(np.sum(at < 0)),
            n_gold=data.is_gold[at[at >= 0]].sum(),
            f1=2 * is_right.sum() / (len(chance) + n_true),
            precision=is_right.sum() / len(chance),
            recall=is_right.sum() / n_true,
            ece=np.abs(np.bincount(bins, chance - is_right)).sum() / len(chance),
        )
