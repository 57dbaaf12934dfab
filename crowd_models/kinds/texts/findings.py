"""What the diagnosis, the report and the command line say of a fit of texts."""

import unicodedata
from collections import Counter

import numpy as np

from crowd_models._util.errors import Problem, counted, option, short
from crowd_models.core.diagnosis import Diagnosis, diagnosis
from crowd_models.core.fit import Fit, remembered
from crowd_models.core.kind import Page
from crowd_models.kinds._marks.habits import as_percents
from crowd_models.kinds.texts.data import SHORT_ANSWERS, TRANSCRIPTS, TRANSLATIONS, Texts
from crowd_models.kinds.texts.decoding import commonest, is_kept, table_of
from crowd_models.kinds.texts.results import labels, workers
from crowd_models.kinds.texts.slots import is_merged, pieces_of, slots_of, style
from crowd_models.kinds.texts.weighing import is_checked, probabilities
from crowd_models.reporting.tables import CI_PROB, aligned, crowd_values, template_beside
from crowd_models.stats.design import overlap_problems

_TO_REVIEW = 12
_MOST_ANSWERS = 10
_MOST_SLOTS = 80
_LONGEST_WORD = 30
_LONGEST_TEXT = 600
_IN_TERMINAL = 5
_TERMINAL_WIDTH = 70
_FEWEST_UNANIMOUS = 10
_WHOLE = "Each result is one worker's whole answer, and has no calibrated probability."
_STYLES = {
    TRANSCRIPTS: (
        "have much the same words in the same order",
        "They are merged word by word, and each word has a probability.",
    ),
    TRANSLATIONS: ("do not show one wording that all the workers aim at", _WHOLE),
    SHORT_ANSWERS: ("have only a few words each", _WHOLE),
}
_HABITS = {
    "word_error_rate": "Word errors",
    "miss_rate": "Words left out",
    "false_alarm_rate": "Words added",
}


def style_note(fit: Fit[Texts]) -> str:
    name = style(fit).replace("_", " ")
    cause, effect = _STYLES[style(fit)]
    if fit.data.style is not None:
        return f"The answers were declared to be {name}. {effect}"
    return (
        f"The answers {cause}, so they were taken for {name}; {option('style')} changes that. "
        f"{effect}"
    )


@remembered
def diagnose(fit: Fit[Texts]) -> Diagnosis:
    data = fit.data
    problems = overlap_problems(data, data.item, data.worker)
    are_typed_alike = (data.text == data.text[data.offsets[data.item]]).all()
    is_long = style(fit) != SHORT_ANSWERS
    if are_typed_alike and is_long and is_checked(data).sum() >= _FEWEST_UNANIMOUS:
        message = (
            "Every item's answers are the same to the letter, so this may be the text that the "
            f"workers were shown. Choose the column that they wrote with {option('label')}."
        )
        problems.append(Problem("identical_answers", message))
    n_gold = int(data.is_gold.sum())
    gold_note = (
        f"The fit has {counted(n_gold, 'gold item')}."
        if n_gold
        else "Without gold, the answers cannot show a word that every worker gets wrong."
    )
    return diagnosis(fit, problems, [style_note(fit)], gold_note)


def lines(fit: Fit[Texts]) -> list[str]:
    first = labels(fit)["text"].dropna()[:_IN_TERMINAL]
    shown = [repr(short(text, _TERMINAL_WIDTH)) for text in first]
    return ["The first texts:", *aligned(first.index, shown)]


def page(fit: Fit[Texts]) -> Page:
    data = fit.data
    table = labels(fit).reset_index()
    doubt = table["expected_errors"] if is_merged(fit) else 1 - table["agreement"]
    is_disputed = ~data.is_gold & (table["agreement"] < 1)
    review = [
        table.loc[at].to_dict() | _side_by_side(fit, at)
        for at in doubt[is_disputed].nlargest(_TO_REVIEW).index
    ]
    values = crowd_values(data, workers(fit, CI_PROB), as_percents(_HABITS)) | {
        "votes": table["votes"].to_numpy(),
        "review": review,
        "is_merged": is_merged(fit),
        "style": style(fit).replace("_", " "),
        "style_note": style_note(fit),
        "n_unanimous": (table["agreement"] == 1).sum(),
        "longest": _LONGEST_TEXT,
    }
    return Page(template_beside(__file__), values, ("overlap",))


def _side_by_side(fit: Fit[Texts], item: int) -> dict[str, object]:
    """An item's answers as columns of words, around the stretch that is most in doubt."""
    data = fit.data
    table = table_of(fit, item)
    chance = probabilities(fit)[table]
    kept = is_kept(fit)[table]
    typed = np.full(table.shape, "", object)
    is_word = slots_of(fit).word[table] != ""
    for row in range(len(table)):
        words = pieces_of(fit, data.offsets[item] + row)[1::2]
        typed[row, is_word[row]] = [short(word, _LONGEST_WORD) for word in words]
    rows = np.argsort(-kept.sum(axis=1), kind="stable")[:_MOST_ANSWERS]
    slots = np.flatnonzero(is_word[rows].any(axis=0))
    width = min(_MOST_SLOTS, len(slots))
    doubt = np.convolve(1 - chance.max(axis=0)[slots], np.ones(width), "valid")
    columns = [
        {
            "kept": commonest(typed[kept[:, slot], slot].tolist()),
            "probability": chance[kept[:, slot].argmax(), slot],
            "cells": list(zip(typed[rows, slot], kept[rows, slot], strict=True)),
        }
        for slot in slots[doubt.argmax() :][:width]
    ]
    workers = data.workers[data.worker[data.offsets[item] + rows]].tolist()
    directions = Counter(unicodedata.bidirectional(word[0]) for word in typed[is_word])
    is_leftward = directions["R"] + directions["AL"] > directions["L"]
    return {
        "workers": workers,
        "columns": columns,
        "is_part": width < len(slots),
        "direction": "rtl" if is_leftward else "ltr",
    }
