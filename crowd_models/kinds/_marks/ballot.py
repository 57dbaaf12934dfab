"""Marks as votes on candidates."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models.data.answers import Answers
from crowd_models.data.ids import as_text
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.stats.agreement import Units, say_numbers

SILENT = -1
"""The vote of a worker who marked nothing there."""
RIVAL = -2
"""The vote of a worker who marked a candidate that excludes this one."""
UNKNOWN = -1
MAX_VOTES = 20_000_000
N_EMPTY = 3
"""The empty places that stand beside each candidate."""


class Said(NamedTuple):
    """By mark. An answer is all that one worker marked on one item, and can be empty."""

    answer: np.ndarray
    candidate: np.ndarray
    label: np.ndarray


class Ballot(NamedTuple):
    """The votes of everyone who saw a candidate's item, sorted by candidate and worker."""

    workers: pd.Index
    labels: pd.Index
    item: np.ndarray
    """By candidate."""
    known: np.ndarray
    """By candidate: its true label, ``len(labels)`` if it is false, or `UNKNOWN`."""
    candidate: np.ndarray
    answer: np.ndarray
    worker: np.ndarray
    choice: np.ndarray
    """By vote: a label, `SILENT` or `RIVAL`."""
    n_empty: int = N_EMPTY

    @property
    def n_candidates(self) -> int:
        return len(self.item)

    def counts(self) -> np.ndarray:
        """The marks, by candidate and label."""
        counts = np.zeros((self.n_candidates, len(self.labels)), np.int32)
        is_mark = self.choice >= 0
        np.add.at(counts, (self.candidate[is_mark], self.choice[is_mark]), 1)
        return counts


def runs(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every position of some runs of consecutive positions: its run, and the position."""
    run = np.repeat(np.arange(len(sizes)), sizes)
    return run, np.arange(len(run)) + (starts - sizes.cumsum() + sizes)[run]


def cast_votes(
    data: Answers,
    answers: tuple[np.ndarray, np.ndarray],
    labels: pd.Index,
    said: Said,
    rivals: tuple[np.ndarray, np.ndarray],
    known: np.ndarray,
) -> Ballot:
    """``answers`` are an item and a worker each, sorted. ``rivals`` are pairs of candidates that
    cannot both be true, each pair once. A worker who gives a candidate two labels votes twice.
    """
    answer_item, answer_worker = answers
    item = np.zeros(len(known), np.int32)
    item[said.candidate] = answer_item[said.answer]
    first_answer = np.searchsorted(answer_item, item)
    n_voters = np.bincount(answer_item)[item]
    if n_voters.sum() > MAX_VOTES:
        raise InputError(
            f"The marks make {n_voters.sum():,} votes, one for each worker on each candidate of "
            f"their items, and the limit is {MAX_VOTES:,}. Fit fewer items at a time."
        )
    candidate, answer = runs(first_answer, n_voters)
    vote_of = n_voters.cumsum() - n_voters - first_answer  # plus the answer

    choice = np.full(len(candidate), SILENT, np.int32)
    by_candidate = np.argsort(said.candidate, kind="stable")
    n_marks = np.bincount(said.candidate, minlength=len(item))
    first_mark = n_marks.cumsum() - n_marks
    for own, other in rivals, rivals[::-1]:
        pair, at = runs(first_mark[other], n_marks[other])
        choice[vote_of[own[pair]] + said.answer[by_candidate[at]]] = RIVAL

    marked = vote_of[said.candidate] + said.answer
    unmarked = np.delete(np.arange(len(choice)), marked)
    vote = np.append(unmarked, marked)
    order = np.argsort(vote, kind="stable")
    choice = np.append(choice[unmarked], said.label)[order]
    candidate = candidate[vote[order]]
    answer = answer[vote[order]]
    worker = answer_worker[answer]
    return Ballot(data.workers, labels, item, known, candidate, answer, worker, choice)


def as_annotations(ballot: Ballot, items: pd.Index | None = None) -> Annotations:
    """The candidates, and then the empty places, with the last class for no mark.

    A candidate exists only because somebody marked it. Without the places where all agreed that
    there is nothing, a model would take a mark for far less evidence than it is.
    """
    names = as_text(ballot.labels)
    nothing = "none"
    while nothing in names:
        nothing = f"({nothing})"
    label = np.where(ballot.choice < 0, len(names), ballot.choice)
    sizes = np.bincount(ballot.candidate, minlength=ballot.n_candidates)
    of_empty = np.where(ballot.known == UNKNOWN, UNKNOWN, len(names))
    codes = Codes(
        offsets=np.append(0, np.tile(sizes, 1 + ballot.n_empty).cumsum()),
        worker=np.tile(ballot.worker, 1 + ballot.n_empty),
        label=np.append(label, np.full(ballot.n_empty * len(label), len(names))),
        gold=np.append(ballot.known, np.tile(of_empty, ballot.n_empty)),
    )
    items = pd.RangeIndex(len(codes.gold)) if items is None else items
    return Annotations(items, ballot.workers, names.append(pd.Index([nothing])), codes)


def units_of(ballot: Ballot) -> Units:
    votes = as_annotations(ballot)
    codes = votes.codes
    say = say_numbers(codes.item, codes.worker)
    return Units(
        codes.item, codes.worker, codes.label, say, votes.workers, votes.classes, noun="place"
    )
