"""The answers aligned in slots. A candidate is a word in a slot, or the lack of one."""

from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.errors import InputError
from crowd_models._util.work import report_progress
from crowd_models.core.fit import Draws, Fit, remembered
from crowd_models.data.answers import MISMATCH, Arrays, require
from crowd_models.kernels.alignment import GAP, GAP_COST, align
from crowd_models.kinds._marks.ballot import UNKNOWN, Ballot, Said, cast_votes, runs
from crowd_models.kinds._marks.voting import values_of
from crowd_models.kinds.texts import constants
from crowd_models.kinds.texts.data import SHORT_ANSWERS, TRANSCRIPTS, TRANSLATIONS, Texts
from crowd_models.kinds.texts.words import distances, length, pieces, words_of
from crowd_models.stats.agreement import Units, say_numbers

STYLE = "style"
_ITEMS_FOR_STYLE = 1_000
RIGHT, WRONG = 0, 1


class Slots(NamedTuple):
    """A cell is what one answer has in one slot. Cells are sorted by answer and slot."""

    item: np.ndarray
    """By slot."""
    slot: np.ndarray
    word: np.ndarray
    """These two are by candidate. A gap is the empty word."""
    answer: np.ndarray
    candidate: np.ndarray
    """These two are by cell."""

    @classmethod
    def of(cls, data: Texts, found: Draws) -> "Slots":
        item = found["slot_item"]
        n_slots = np.bincount(item, minlength=len(data.items))
        answer = np.repeat(np.arange(data.n_votes, dtype=np.int32), n_slots[data.item])
        candidate = found["cell_candidate"]
        word = found["candidate_word"].astype(object)
        require(len(answer) == len(candidate) and candidate.max() == len(word) - 1, MISMATCH)
        return cls(item, found["candidate_slot"], word, answer, candidate)

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each candidate, the sum over the candidates in its slot."""
        return np.bincount(self.slot, values)[self.slot]


@remembered
def slots_of(fit: Fit[Texts]) -> Slots:
    return Slots.of(fit.data, fit.constants)


@remembered
def _first_pieces(fit: Fit[Texts]) -> np.ndarray:
    slots = slots_of(fit)
    n_words = np.bincount(slots.answer[(slots.word != "")[slots.candidate]], None, fit.data.n_votes)
    first = np.append(0, np.cumsum(2 * n_words + 1))
    require(first[-1] == len(fit.constants["piece_length"]), MISMATCH)
    return first


def pieces_of(fit: Fit[Texts], answer: int) -> list[str]:
    """`pieces`, as they were cut for this fit. A later Unicode can have other letters."""
    first, last = _first_pieces(fit)[answer : answer + 2]
    cuts = accumulate(fit.constants["piece_length"][first:last].tolist(), initial=0)
    text = fit.data.text[answer]
    return [text[start:end] for start, end in pairwise(cuts)]


def style(fit: Fit[Texts]) -> str:
    return str(fit.constants[STYLE].item())


def is_merged(fit: Fit[Texts]) -> bool:
    return style(fit) == TRANSCRIPTS


def style_of(data: Texts) -> str:
    """The one that was declared; or else by how long and how alike the answers are."""
    if data.style is not None:
        return data.style
    answered = np.flatnonzero(np.diff(data.offsets))
    lengths = []
    unlikeness = []
    for item in answered[evenly_spaced(_ITEMS_FOR_STYLE, len(answered))]:
        answers = data.words[data.offsets[item] : data.offsets[item + 1]]
        apart = distances(answers)
        central = apart.sum(axis=1).argmin()
        lengths.append(length(answers[central]))
        if len(answers) > 1:
            unlikeness.append(np.median(np.delete(apart[central], central)))
    if np.median(lengths) <= constants.LONGEST_SHORT_ANSWER:
        return SHORT_ANSWERS
    are_alike = unlikeness and np.mean(unlikeness) <= constants.MOST_UNLIKE
    return TRANSCRIPTS if are_alike else TRANSLATIONS


def _aligned(answers: list[list[str]], accepted: list[list[str]]) -> tuple[np.ndarray, list[str]]:
    """A table of slots by answers, and the words that its entries stand for.

    The most central answers go first, since early mistakes stay. The last column is for the gold,
    which moves no answer.
    """
    order = np.argsort(distances(answers).sum(axis=1), kind="stable")
    gold: list[str] = []
    if accepted:
        gold = accepted[cdist(accepted, answers, scorer=Levenshtein.distance).min(axis=1).argmin()]
    rows = [*(answers[at] for at in order), gold]
    codes: dict[str, int] = {}
    words = [codes.setdefault(word, len(codes)) for word in chain(*rows)]
    known = list(codes)
    scorer = Levenshtein.normalized_distance
    cost = cdist(known, known, scorer=scorer, score_multiplier=GAP_COST, dtype=np.uint8)
    cost += int(constants.OTHER_WORD * GAP_COST)
    np.fill_diagonal(cost, 0)
    table = align(np.array(words, np.int32), np.array(list(map(len, rows))), cost, False)
    is_written = (table[:, :-1] != GAP).any(axis=1)
    return table[is_written][:, [*order.argsort(), -1]], known


def find_candidates(data: Texts) -> Arrays:
    if not any(data.words):
        raise InputError("No answer has a word.")
    codes = {"": 0}
    n_slots = np.zeros(len(data.items), int)
    cells = []
    true = []
    for item, (start, end) in enumerate(pairwise(data.offsets)):
        if any(answers := data.words[start:end]):
            table, known = _aligned(answers, list(map(words_of, data.accepted(item))))
            table = np.array([codes.setdefault(word, len(codes)) for word in [*known, ""]])[table]
            n_slots[item] = len(table)
            cells.append(table[:, :-1].T.ravel())
            true.append(table[:, -1])
            report_progress("Aligning the words", item / len(data.items))
    _, cell_slot = runs((n_slots.cumsum() - n_slots)[data.item], n_slots[data.item])
    candidate, pairs = pd.factorize(cell_slot * len(codes) + np.concatenate(cells), sort=True)
    slot, word = np.divmod(pairs, len(codes))
    slot_item = np.repeat(np.arange(len(data.items), dtype=np.int32), n_slots)
    verdict = np.where(word == np.concatenate(true)[slot], RIGHT, WRONG)
    verdict = np.where(data.is_gold[slot_item[slot]], verdict, UNKNOWN)
    typed = chain.from_iterable(map(pieces, data.text))
    return {
        STYLE: ((), np.array(style_of(data), object)),
        "slot_item": (("slot",), slot_item),
        "piece_length": (("piece",), np.fromiter(map(len, typed), np.int32)),
        "cell_candidate": (("cell",), candidate.astype(np.int32)),
        "candidate_slot": (("candidate",), slot.astype(np.int32)),
        "candidate_word": (("candidate",), np.array(list(codes), object)[word]),
        "candidate_known": (("candidate",), verdict.astype(np.int8)),
    }


def ballot(data: Texts, found: Draws) -> Ballot:
    slots = Slots.of(data, found)
    return votes_on(data, slots.answer, slots.candidate, found["candidate_known"])


def votes_on(data: Texts, answer: np.ndarray, candidate: np.ndarray, known: np.ndarray) -> Ballot:
    """From some items' cells. Every answer has a word or a gap in a slot, so no place is empty."""
    said = Said(answer, candidate, np.zeros_like(candidate))
    no_rivals = np.zeros(0, int), np.zeros(0, int)
    answers = data.item, data.worker
    votes = cast_votes(data, answers, pd.Index(["written"]), said, no_rivals, known)
    return votes._replace(n_empty=0)


def candidate_ids(data: Texts, found: Draws) -> list[tuple]:
    slots = Slots.of(data, found)
    items = data.items[slots.item[slots.slot]].tolist()
    return list(zip(items, positions(slots).tolist(), slots.word, strict=True))


def positions(slots: Slots) -> np.ndarray:
    """By candidate, its slot's place in its item."""
    return slots.slot - np.searchsorted(slots.item, slots.item[slots.slot])


def units(data: Texts) -> Units:
    """Workers agree on short answers as a whole, and on others slot by slot."""
    if style_of(data) == SHORT_ANSWERS:
        value, values = pd.factorize(pd.Index(map(" ".join, data.words)))
        say = say_numbers(data.item, data.worker)
        return Units(data.item, data.worker, value, say, data.workers, values, are_named=False)
    slots = Slots.of(data, values_of(find_candidates(data)))
    order = np.argsort(slots.slot[slots.candidate], kind="stable")
    candidate = slots.candidate[order]
    unit = slots.slot[candidate]
    worker = data.worker[slots.answer[order]]
    value, values = pd.factorize(pd.Index(np.where(slots.word == "", "(no word)", slots.word)))
    say = say_numbers(unit, worker)
    return Units(
        unit, worker, value[candidate], say, data.workers, values, noun="word", are_named=False
    )
