"""Labels, workers and `evaluate`, for texts."""

import json
from collections import Counter

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

from crowd_models._util.arguments import Truth
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import Checked
from crowd_models.kinds._marks.habits import Habit, habit_table
from crowd_models.kinds.texts.data import Texts, accepted_in, true_texts
from crowd_models.kinds.texts.decoding import is_kept, texts
from crowd_models.kinds.texts.slots import is_merged, positions, slots_of
from crowd_models.kinds.texts.weighing import SUPPORT, is_checked, probabilities
from crowd_models.kinds.texts.words import nearest, words_of
from crowd_models.stats.intervals import mean_by
from crowd_models.stats.scores import Scores, positions_in

_DIGITS = 4
_HABITS = {
    "miss_rate": ("delete", "drops_words", "Leaves out {miss_rate:.0%} of the words."),
    "false_alarm_rate": ("insert", "adds_words", "Adds {false_alarm_rate:.0%} more words."),
    "word_error_rate": (
        "any",
        "word_errors",
        "Differs from the others or the gold in {word_error_rate:.0%} of the words.",
    ),
}


@remembered
def edits(fit: Fit[Texts]) -> pd.DataFrame:
    """By answer: what turns its item's text into it, and the ``length`` of that text."""
    data = fit.data
    results = [
        list(map(words_of, data.accepted(item) or [text or ""]))
        for item, text in enumerate(texts(fit))
    ]
    rows = []
    for item, words in zip(data.item, data.words, strict=True):
        result = nearest(words, results[item])
        steps = Counter(step.tag for step in Levenshtein.editops(result, words))
        rows.append((steps["delete"], steps["insert"], steps.total(), max(len(result), 1)))
    table = pd.DataFrame(rows, columns=["delete", "insert", "any", "length"])
    return table.clip(upper=table["length"], axis=0)


def expected_edits(fit: Fit[Texts]) -> pd.DataFrame:
    """`edits`, in the mean over what an item without gold may say.

    Every tie goes to the worker who weighs most, so the result itself would flatter them.
    """
    data = fit.data
    slots = slots_of(fit)
    chance = probabilities(fit) / slots.total(probabilities(fit)).clip(np.finfo(float).tiny)
    is_gap = slots.word == ""
    of_gap = slots.total(chance * is_gap)
    errors = {"delete": is_gap * (1 - chance), "insert": ~is_gap * of_gap, "any": 1 - chance}
    table = pd.DataFrame(
        {
            name: np.bincount(slots.answer, values[slots.candidate], data.n_votes)
            for name, values in (errors | {"length": 1 - of_gap}).items()
        }
    )
    table["length"] = table["length"].clip(lower=1)
    table = table.clip(upper=table["length"], axis=0)
    return table.mask(pd.Series(data.is_gold[data.item]), edits(fit), axis=0)


@remembered
def labels(fit: Fit[Texts]) -> pd.DataFrame:
    data = fit.data
    n_items = len(data.items)
    table = pd.DataFrame({"text": pd.array(texts(fit), "str")}, data.items)
    votes = np.diff(data.offsets)
    if is_merged(fit):
        slots = slots_of(fit)
        item = slots.item[slots.slot[is_kept(fit)]]
        errors = np.bincount(item, 1 - probabilities(fit)[is_kept(fit)], n_items)
        table["expected_errors"] = np.where((votes > 0) | data.is_gold, errors, np.nan)
    return table.assign(agreement=mean_by(data.item, checks(fit).quality, n_items), votes=votes)


def label_probabilities(fit: Fit[Texts], calibrated: bool) -> pd.DataFrame:
    """Every word that somebody wrote, kept or not. An empty word stands for none in that place."""
    slots = slots_of(fit)
    item = slots.item[slots.slot]
    weight = fit.constants[SUPPORT]
    is_probable = calibrated and is_merged(fit)
    chance = probabilities(fit) if is_probable else weight / slots.total(weight)
    columns = {
        "item": fit.data.items[item],
        "position": positions(slots),
        "word": pd.array(slots.word, "str"),
        "probability" if is_probable else "support": chance,
        "kept": is_kept(fit),
        "written_by": np.bincount(slots.candidate),
        "seen_by": np.diff(fit.data.offsets)[item],
    }
    return pd.DataFrame(columns)


@remembered
def workers(fit: Fit[Texts], ci_prob: float) -> pd.DataFrame:
    """Each worker's errors, on the items that have gold or another worker."""
    data = fit.data
    table = expected_edits(fit)[is_checked(data)[data.item]]
    worker = data.worker[table.index]
    n_workers = len(data.workers)
    habits = {}
    for name, (column, flag, reason) in _HABITS.items():
        errors, n_words = table[[column, "length"]].to_numpy().T
        habits[name] = Habit(*_as_independent(worker, errors, n_words, n_workers), flag, reason)
    counts = {
        "votes": np.bincount(data.worker, minlength=n_workers),
        "gold_votes": np.bincount(data.worker[data.is_gold[data.item]], minlength=n_workers),
    }
    return habit_table(pd.DataFrame(counts, data.workers), habits, ci_prob)


def _as_independent(
    worker: np.ndarray, errors: np.ndarray, n_words: np.ndarray, n_workers: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each worker's errors and words, divided by the design effect, since errors come in runs.

    That is how much more the answers vary than independent words would: the worker's own, or the
    crowd's if that is more.
    """
    total_errors = np.bincount(worker, errors, n_workers)
    total_words = np.bincount(worker, n_words, n_workers)
    rate = total_errors / total_words.clip(1)
    elsewhere = 1 - n_words / total_words[worker]  # an answer pulls the rate towards its own
    squares = (errors - rate[worker] * n_words) ** 2 / np.where(elsewhere, elsewhere, np.inf)
    seen = np.bincount(worker, squares, n_workers)
    binomial = rate * (1 - rate) * total_words * (np.bincount(worker, None, n_workers) > 1)
    crowd = seen.sum() / binomial.sum() if binomial.any() else n_words.max(initial=1)
    effect = np.maximum(seen / np.where(binomial, binomial, np.inf), max(crowd, 1))
    return total_errors / effect, total_words / effect


def checks(fit: Fit[Texts]) -> Checked:
    """By answer, the share of the result's words that it has right."""
    data = fit.data
    alike = 1 - edits(fit)["any"] / edits(fit)["length"]
    return Checked(data.item, data.worker, np.where(is_checked(data)[data.item], alike, np.nan))


def evaluate(fit: Fit[Texts], truth: Truth) -> Scores:
    """Against the nearest accepted text, without case or punctuation, in the mean over items."""
    known = true_texts(truth)
    at = positions_in(known.index, fit.data.items)
    rates = []
    for item, accepted in zip(at[at >= 0], known[at >= 0], strict=True):
        words = words_of(texts(fit)[item] or "")
        true = nearest(words, map(words_of, accepted_in(accepted)))
        rates.append(Levenshtein.distance(words, true) / max(len(true), 1))
    return Scores(
        "item",
        len(rates),
        n_unmatched=int(np.sum(at < 0)),
        n_gold=fit.data.is_gold[at[at >= 0]].sum(),
        word_error_rate=float(np.mean(rates)),
        exact_match=float(np.mean(np.equal(rates, 0))),
    )


def jsonl(fit: Fit[Texts]) -> str:
    """A line for each item, with its ``id`` and the columns of `labels`."""
    table = labels(fit).round(_DIGITS).reset_index(names="id")
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return "".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)
