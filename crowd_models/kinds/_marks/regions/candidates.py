"""The candidates of spans and boxes, and which of them to keep."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws
from crowd_models.data.answers import MISMATCH, Arrays, require
from crowd_models.kinds._marks.ballot import UNKNOWN, Ballot, Said, cast_votes
from crowd_models.kinds._marks.regions.data import BLANK, Regions
from crowd_models.kinds._marks.regions.geometry import matched, overlaps, overlaps_between

_UNMARKED = 0.25
"""True marks that nobody made, for each that somebody did. They lower the F1 within reach."""
_LEAST_KEPT = 0.2
_ROUNDS = 4


class Candidates(NamedTuple):
    item: np.ndarray
    place: np.ndarray
    said: Said

    @classmethod
    def of(cls, data: Regions, found: Draws) -> "Candidates":
        candidate = found["mark_candidate"]
        place = found["candidate_place"]
        marks = data.marks
        require(len(candidate) == len(marks.item) and candidate.max() == len(place) - 1, MISMATCH)
        item = np.zeros(len(place), np.int32)
        item[candidate] = marks.item
        answer = data.answer_of_row[data.rows.label != BLANK]
        return cls(item, place, Said(answer, candidate, marks.label))

    def in_gold(self, data: Regions) -> np.ndarray:
        """Each one's own mark among those of the gold, or -1. One with its label is preferred."""
        gold = data.known.filled()
        n_labels = len(data.labels)
        said = self.said.candidate.astype(np.int64) * n_labels + self.said.label
        items = self.item, gold.item
        first, second, overlap = overlaps_between(
            items, (self.place, gold.place), data.overlaps.same
        )
        has_label = np.isin(first * n_labels + gold.label[second], said)
        return matched(first, second, (overlap + has_label) / 2, len(self.item))

    def rivals(self, data: Regions) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that overlap, but for those that workers mark together, as nested spans are.

        That takes half of the workers of the less marked one, so one slip does not keep both.
        """
        first, second, _ = overlaps(self.item, self.place, data.overlaps.related)
        entries = np.ones(len(self.said.answer)), (self.said.candidate, self.said.answer)
        marked = csr_array(entries).sign()
        n_marks = marked.sum(axis=1)
        n_both = (marked[first] * marked[second]).sum(axis=1)
        are_rivals = 2 * n_both < np.minimum(n_marks[first], n_marks[second])
        return first[are_rivals], second[are_rivals]


def find_candidates(data: Regions) -> Arrays:
    """A candidate has the median edges of its marks.

    A place to which most of its workers give several labels is a candidate for each label.
    """
    marks = data.marks
    if not len(marks.item):
        raise InputError(f"No answer has a {data.shape.noun}.")
    table = pd.DataFrame(np.column_stack([marks.item, marks.place]))
    medians = table.groupby(data.grouped()).transform("median")
    where = medians.groupby(list(medians)).ngroup()
    is_further = pd.DataFrame({"where": where, "worker": marks.worker}).duplicated()
    has_several = 2 * np.bincount(where, is_further) > np.bincount(where, ~is_further)
    label = np.where(has_several[where], marks.label, BLANK)
    candidate = where.groupby([where, label]).ngroup().to_numpy(np.int32)
    place = np.zeros((candidate.max() + 1, marks.place.shape[1]))
    place[candidate] = medians.to_numpy()[:, 1:]
    return {
        "mark_candidate": (("mark",), candidate),
        "candidate_place": (("candidate", "edge"), place),
    }


def ballot(data: Regions, found: Draws) -> Ballot:
    candidates = Candidates.of(data, found)
    gold = data.known.filled()
    known = np.append(gold.label, len(data.labels))[candidates.in_gold(data)]
    known = np.where(data.is_gold[candidates.item], known, UNKNOWN)
    rivals = candidates.rivals(data)
    return cast_votes(data, data.answers, data.labels, candidates.said, rivals, known)


def candidate_ids(data: Regions, found: Draws) -> list[tuple]:
    item, place, said = Candidates.of(data, found)
    edges = place.astype(int if data.shape.is_text else float).T.tolist()
    ids = list(zip(data.items[item].tolist(), *edges, strict=True))
    label = pd.Series(said.label).groupby(said.candidate).first()
    is_twin = pd.Index(ids, tupleize_cols=False).duplicated(keep=False)
    names = data.labels[label].tolist()
    return [
        (*id_, name) if twin else id_ for id_, name, twin in zip(ids, names, is_twin, strict=True)
    ]


def kept(chance: np.ndarray, rivals: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """A mask of the candidates that make the expected F1 largest. ``chance`` is by label too.

    Those are the ones above half of that F1 (Lipton, Elkan and Naryanaswamy 2014), but for any
    that loses to a rival.
    """
    best = chance.max(axis=1)
    is_winner = best > _LEAST_KEPT
    both = is_winner[rivals[0]] & is_winner[rivals[1]]
    excludes = defaultdict(list)
    for first, second in zip(rivals[0][both].tolist(), rivals[1][both].tolist(), strict=True):
        excludes[first].append(second)
        excludes[second].append(first)
    for candidate in sorted(excludes, key=lambda each: (-best[each], each)):
        if is_winner[candidate]:
            is_winner[excludes[candidate]] = False

    n_true = (1 + _UNMARKED) * chance.sum()
    is_kept = is_winner
    for _ in range(_ROUNDS):
        is_kept = is_winner & (best > best[is_kept].sum() / (is_kept.sum() + n_true))
    return is_kept
