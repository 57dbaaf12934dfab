"""Who won, from what the winner's column says."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.frames import bare
from crowd_models.data.ids import Column, as_text, match, single_spaced
from crowd_models.data.pairs import LEFT, RIGHT, TIE, side_words
from crowd_models.data.values import Marks, missing_advice
from crowd_models.data.votes import RawVotes

_UNKNOWN = 2
_BLANK = 3


def outcomes(
    votes: RawVotes,
    left: np.ndarray,
    right: np.ndarray,
    items: pd.Index,
    winners: Iterable[Hashable] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's outcome, and whether it has one."""
    winner = votes.label
    meaning = side_words(votes.sides)
    texts = as_text(winner.values).tolist()
    said = [meaning.get(bare(text), _UNKNOWN) if text.strip() else _BLANK for text in texts]
    by_value = np.array([*said, _BLANK], np.int8)
    if winners is not None:
        for result, code in _codes(winners):
            by_value[:-1][code.among(winner.values)] = result
    outcome = by_value[winner.codes]
    if winners is None and votes.sides:
        outcome = _with_ids(outcome, winner, left, right, items)
    bad = outcome == _UNKNOWN
    if bad.any():
        odd = winner.values[pd.unique(winner.codes[bad])]
        raise InputError(
            f"The winner is not clearly either side: {listed(odd)} in "
            f"{errors.rows(votes.rows[bad].unique())}. Write left, right, tie, or the winning "
            "item's id. If these are codes, list that for left, that for right, and any for a tie "
            f"in {option('winners')}. If they mean no answer, set {missing_advice(odd)}."
        )
    return outcome, outcome != _BLANK


def _codes(winners: Iterable[Hashable]) -> list[tuple[int, Marks]]:
    """Each outcome with a code for it. Codes match by value, as marks for no answer do."""
    words = Marks.of(list(winners) if isinstance(winners, Iterable) else (), ()).words
    codes = [Marks((word,), are_given=True) for word in words]
    index = pd.Index(words, dtype="str")
    if isinstance(winners, str) or len(words) < 2 or any(c.among(index).sum() != 1 for c in codes):
        raise InputError(
            f"{option('winners')} must list the code for left, that for right, and any for a tie, "
            f"each once; not {winners!r:.80}."
        )
    return list(zip([LEFT, RIGHT] + [TIE] * (len(codes) - 2), codes, strict=True))


def _with_ids(
    by_word: np.ndarray, winner: Column, left: np.ndarray, right: np.ndarray, items: pd.Index
) -> np.ndarray:
    """A column holds either sides or ids, so an item may be called "a"."""
    found = match(winner.values, items)
    found = np.where(found < 0, match(single_spaced(as_text(winner.values)), items), found)
    item = np.append(found, -1)[winner.codes]
    is_named = (item >= 0) & ((item == left) | (item == right))
    by_id = np.where(is_named, np.where(item == left, LEFT, RIGHT), by_word).astype(np.int8)
    holds_ids = (is_named | np.isin(by_word, (TIE, _BLANK))).all()
    is_both = is_named & (by_word != _UNKNOWN)
    return by_id if holds_ids or not is_both.any() else by_word
