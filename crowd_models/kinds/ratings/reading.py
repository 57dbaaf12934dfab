"""From labels to numbers, and the numbers that are no ratings: marks for a gap, and slips."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.ids import Column, as_numbers, as_text, match
from crowd_models.data.labels import Scale
from crowd_models.data.values import missing_advice
from crowd_models.data.votes import RawVotes, rows_holding

_CODES = (-1, -9, -99, -999, -9999, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9999, 99999)
"""Numbers that surveys and programs write for no answer."""
# These limits are guesses. The tests hold them against honest skewed and heavy-tailed ratings.
_FAR = 3.0
"""A value is far if its distance from the others is this many times their span."""
_FAR_PAST_AN_END = 0.75
"""The same, where the others stop at a value that is much used, as a scale's end is."""
_RARE = 0.05
_FEW_STEPS = 11
_LIGHT_TAILS = 3.0
"""Ratings have no long tail if their span is within this many times that of their middle 90%."""
_TOP_OF_A_SIGNED_SCALE = 3


class Strays(NamedTuple):
    """Masks over the distinct ratings."""

    sure: np.ndarray
    """These are refused."""
    possible: np.ndarray
    """These are pointed out."""


def numbers_of(votes: RawVotes, scale: Scale | None) -> tuple[Column, list[str]]:
    """The labels as sorted numbers, and a note on any that may be no rating."""
    labels = votes.label.values
    numbers = as_numbers(labels)
    given = np.isfinite(numbers)
    given[~given] = as_text(labels[~given]).str.strip() != ""
    if scale and scale.words is not None:
        numbers = match(labels, scale.words) + 1.0
    else:
        advice = f" If they are steps of a scale, list them from low to high in {option('scale')}."
        _refuse(votes, votes.label, given & ~np.isfinite(numbers), "not a number", advice)
    if scale:
        _refuse(votes, votes.label, given & ~scale.allows(numbers), f"off the scale, {scale}", "")
    label = votes.label.renamed(pd.Index(np.where(given, numbers, np.nan))).sorted()
    if scale or not (label.codes >= 0).any():
        return label, []

    sure, possible = _strays(label, votes.item.codes)
    advice = f" If it is a rating, give the scale's two ends in {option('scale')}."
    _refuse(votes, label, sure, f"far from the others, {_span_of(label.values[~sure])}", advice)
    if not possible.any():
        return label, []
    odd = label.values[possible]
    return label, [
        f"Counted {', '.join(as_text(odd[:8]))} as a rating, though the others are "
        f"{_span_of(label.values[~possible])}. If it means no rating, set {missing_advice(odd)}."
    ]


def refuse_new_strays(
    earlier: np.ndarray, earlier_item: np.ndarray, new: np.ndarray, new_item: np.ndarray
) -> None:
    """Refuse the new ratings that are far from all the ratings together."""
    codes, values = pd.factorize(np.append(earlier, new), sort=True)
    label = Column(codes, pd.Index(values))
    sure = _strays(label, np.append(earlier_item, new_item)).sure & ~np.isin(values, earlier)
    if sure.any():
        raise InputError(
            f"A new rating is far from the others, {_span_of(label.values[~sure])}: "
            f"{', '.join(as_text(label.values[sure]))}. If it means no rating, read the new ones "
            f"with {missing_advice(label.values[sure])}. If it is a rating, fit all the ratings "
            f"together, with {option('scale')}."
        )


def _span_of(values: pd.Index) -> str:
    return f"from {values.min():g} to {values.max():g}"


def _refuse(votes: RawVotes, label: Column, bad: np.ndarray, fault: str, advice: str) -> None:
    if bad.any() and len(at := rows_holding(bad, label, votes.rows)):
        values = label.values[bad]
        shown = listed(values) if values.dtype.kind != "f" else ", ".join(as_text(values[:8]))
        raise InputError(
            f"A rating is {fault}: {shown} in {errors.rows(at)} of {votes.source}. If it means no "
            f"rating, set {missing_advice(values)}.{advice}"
        )


def _strays(label: Column, item: np.ndarray) -> Strays:
    """Among sorted ratings, the codes for no answer, and then the slips at either end."""
    values = label.values.to_numpy(float)
    uses = label.uses()
    sure, possible = _codes(values, uses)
    for sign in 1, -1:
        at = np.flatnonzero(~sure)[::sign]
        n_inside = _first_jump(sign * values[at], uses[at])
        if n_inside is None:
            continue
        inside, outside = np.split(at, [n_inside])
        possible[outside] = True
        is_rare = uses[outside].sum() <= max(1, _RARE * uses.sum())
        # Where workers agree that an item is far from the rest, it is.
        n_on_item = np.unique(item[np.isin(label.codes, outside)], return_counts=True)[1]
        is_lone = np.sum(n_on_item == 1) > n_on_item.sum() / 2
        sure[outside] = is_rare and is_lone and _is_bounded(values[inside], uses[inside])
    return Strays(sure, possible)


def _codes(values: np.ndarray, uses: np.ndarray) -> Strays:
    is_code = np.isin(values, _CODES)
    ordinary = np.flatnonzero(~is_code)
    if len(ordinary) < 2:
        return Strays(np.zeros(len(values), bool), np.zeros(len(values), bool))
    low, high = values[ordinary[[0, -1]]]
    low_uses, high_uses = uses[ordinary[[0, -1]]]
    span = max(high, 0) - min(low, 0)
    end_uses = np.where(values > high, high_uses, low_uses)
    distance = np.maximum(values - high, low - values)
    sure = is_code & _is_far(distance, span, end_uses, uses[ordinary].sum(), len(ordinary))
    sure &= (values > high) | (values < 0)  # a 9 below the others is within a scale from 0

    # The only negative value may be the last of a thin tail, if it follows a 0 that is more used.
    is_only_negative = is_code & (values < 0) & (low >= 0) & (len(ordinary) > 2)
    is_next_step = (values == -1) & (low == 0)
    is_tail = is_next_step & ((uses <= low_uses) | (high <= _TOP_OF_A_SIGNED_SCALE))
    return Strays(sure | (is_only_negative & ~is_tail), is_only_negative)


def _is_far(
    distance: np.ndarray,
    span: np.ndarray | float,
    end_uses: np.ndarray,
    n_ratings: np.ndarray | int,
    n_steps: np.ndarray | int,
) -> np.ndarray:
    is_an_end = (end_uses > np.maximum(2, _RARE * n_ratings)) & (n_steps > 2)
    is_an_end &= n_steps <= _FEW_STEPS
    return (distance > _FAR * span) | (is_an_end & (distance >= _FAR_PAST_AN_END * span))


def _first_jump(values: np.ndarray, uses: np.ndarray) -> int | None:
    """How many of these rising values come before one that is far above them, and above 0.

    Spans count from 0, since any value down to 0 is on a scale that starts there.
    """
    if len(values) < 4:
        return None
    n_steps = np.arange(1, len(values))
    n_ratings = uses.cumsum()[:-1]
    span = np.maximum(values[:-1], 0) - min(values[0], 0)
    is_jump = _is_far(np.diff(values), span, uses[:-1], n_ratings, n_steps)
    is_jump &= (values[1:] > 0) & (n_steps > 2) & (n_ratings > uses.sum() / 2)
    return int(n_steps[is_jump.argmax()]) if is_jump.any() else None


def _is_bounded(values: np.ndarray, uses: np.ndarray) -> bool:
    """Whether these ratings fill a scale, as opposed to thinning out in a long tail."""
    gaps = np.abs(np.diff(values))
    if len(values) <= _FEW_STEPS:
        return bool(gaps.max() <= 2 * gaps.min())
    low, high = np.quantile(values, [_RARE, 1 - _RARE], weights=uses, method="inverted_cdf")
    return bool(np.ptp(values) <= _LIGHT_TAILS * (high - low))
