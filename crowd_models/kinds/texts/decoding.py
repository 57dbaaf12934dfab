"""Each item's text: merged word by word, or one worker's whole answer."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from crowd_models.core.fit import Fit, remembered
from crowd_models.kinds.texts.data import Texts
from crowd_models.kinds.texts.slots import is_merged, pieces_of, slots_of
from crowd_models.kinds.texts.weighing import answer_weights, probabilities
from crowd_models.kinds.texts.words import words_of

START, END = -1, -2
_DIGITS = 9  # past which a difference is rounding, and so a tie


def table_of(fit: Fit[Texts], item: int) -> np.ndarray:
    """An item's candidates, by answer and slot."""
    slots = slots_of(fit)
    answers = fit.data.offsets[item : item + 2].astype(slots.answer.dtype)
    start, end = slots.answer.searchsorted(answers)
    return slots.candidate[start:end].reshape(answers[1] - answers[0], -1)


@remembered
def likeliest(fit: Fit[Texts]) -> np.ndarray:
    """By slot, its candidate. A tie goes to a word, as more words are missed than added."""
    slots = slots_of(fit)
    order = np.lexsort([slots.word == "", -probabilities(fit).round(_DIGITS), slots.slot])
    return order[np.diff(slots.slot[order], prepend=-1) > 0]


@remembered
def central_answers(fit: Fit[Texts]) -> np.ndarray:
    """By item, the answer with the lowest word error rate if the others are in turn the truth.

    Of those that tie, it is the one that most workers typed. -1 stands for none.
    """
    data = fit.data
    weights = answer_weights(fit)
    best = np.full(len(data.items), -1)
    for item, (start, end) in enumerate(pairwise(data.offsets)):
        if answers := data.words[start:end]:
            n_words = np.array([len(words) for words in answers])
            errors = cdist(answers, answers, scorer=Levenshtein.distance)
            # Without a least length, one worker's stray word would make the shortest answer win.
            least = max(np.median(n_words) / 2, 1)
            risk = errors / n_words.clip(least) @ (weights[start:end] * (n_words > 0))
            typed = Counter(data.text[start:end])
            n_alike = np.array([typed[text] for text in data.text[start:end]])
            best[item] = start + np.lexsort([-weights[start:end], -n_alike, risk.round(_DIGITS)])[0]
    return best


@remembered
def is_kept(fit: Fit[Texts]) -> np.ndarray:
    """Whether each candidate is in its item's text."""
    slots = slots_of(fit)
    kept = np.zeros(len(slots.slot), bool)
    if is_merged(fit):
        kept[likeliest(fit)] = True
    else:
        kept[slots.candidate[np.isin(slots.answer, central_answers(fit))]] = True
    return np.where(fit.data.is_gold[slots.item[slots.slot]], probabilities(fit) == 1, kept)


@remembered
def texts(fit: Fit[Texts]) -> list[str | None]:
    """By item: its gold, its workers' text, or None if it has neither."""
    data = fit.data
    found: list[str | None] = []
    for item, n_answers in enumerate(np.diff(data.offsets)):
        if accepted := data.accepted(item):
            found.append(accepted[0])
        elif not n_answers:
            found.append(None)
        else:
            found.append(
                _merged(fit, item) if is_merged(fit) else data.text[central_answers(fit)[item]]
            )
    return found


def _merged(fit: Fit[Texts], item: int) -> str:
    """The kept words, each typed as most of its workers typed it, and so too what lies between."""
    slots = slots_of(fit)
    table = table_of(fit, item)
    start = fit.data.offsets[item]
    is_word = slots.word[table] != ""
    # Each list has the weightiest answer first, and that settles a tie.
    forms = defaultdict(list)
    between = defaultdict(list)
    for row in np.argsort(-answer_weights(fit)[start : start + len(table)], kind="stable"):
        own = table[row, is_word[row]].tolist()
        typed = pieces_of(fit, start + row)
        for candidate, word in zip(own, typed[1::2], strict=True):
            forms[candidate].append(word)
        for pair, marks in zip(pairwise([START, *own, END]), typed[::2], strict=True):
            between[pair].append(marks)

    kept = sorted(candidate for candidate in forms if is_kept(fit)[candidate])
    form = {candidate: commonest(forms[candidate]) for candidate in kept} | {START: "", END: ""}
    parts = []
    for left, right in pairwise([START, *kept, END]):
        marks = commonest(between.get((left, right)) or _elsewhere(between, left, right))
        is_new = (left, right) not in between and min(left, right) >= 0
        if is_new and len(words_of(form[left] + marks + form[right])) != 2:
            marks += " "  # or the two would run together
        parts += [marks, form[right]]
    return "".join(parts)


def _elsewhere(between: dict[tuple[int, int], list[str]], left: int, right: int) -> list[str]:
    """What might lie between two words that nobody wrote side by side."""
    if left == START:
        return [""]
    if right == END:
        return [marks for (_, after), each in between.items() if after == END for marks in each]
    following = (each for (before, after), each in between.items() if before == left and after >= 0)
    return [marks for each in following for marks in each] or [""]


def commonest(options: list[str]) -> str:
    return max(dict.fromkeys(options), key=options.count)
