"""Keys by which millions of text ids are told apart and sorted, with ``w2`` before ``w10``.

All is done by Arrow and NumPy, on pieces that stay in the processor's cache.
"""

from os.path import commonprefix
from string import digits
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from crowd_models._util.work import in_threads

_PIECE = 2**16
_SAMPLE = 100
_MOST_DIGITS = 18
_POWERS = 10 ** np.arange(_MOST_DIGITS + 1)
_SHORTER = _POWERS // 9
"""How many strings of digits are shorter than each length."""
_TO_THE_END = 2**31


class Serials(NamedTuple):
    """Ids that differ only in a number, such as ``img_0042.jpg``."""

    prefix: str
    suffix: str
    ranks: np.ndarray
    """Each number's place among all strings of digits, by length and then value: 007 is not 7."""

    def ids_at(self, ranks: np.ndarray) -> pd.Index:
        length = _SHORTER.searchsorted(ranks, "right") - 1
        after_a_one = pa.array(ranks - _SHORTER[length] + _POWERS[length]).cast(pa.large_string())
        numbers = pc.binary_replace_slice(after_a_one, 0, 1, self.prefix)
        ids = pc.binary_replace_slice(numbers, _TO_THE_END, _TO_THE_END, self.suffix)
        return pd.Index(ids, dtype="str")


def as_serials(texts: pd.Series | pd.Index) -> Serials | None:
    """None unless all the texts are the same but for one run of digits."""
    pieces = _pieces(texts)
    if any(piece.null_count for piece in pieces):
        return None
    sample = [*texts.array[:_SAMPLE], texts.array[-1]]
    prefix = commonprefix(sample).rstrip(digits)  # noqa: RUF071, as these are not paths
    suffix = commonprefix([text[::-1] for text in sample])[::-1].lstrip(digits)  # noqa: RUF071
    ranks = np.empty(len(texts), np.int64)
    starts = np.cumsum([0, *map(len, pieces)])

    def rank(nth: int) -> None:
        piece = pieces[nth]
        if pc.and_(pc.starts_with(piece, prefix), pc.ends_with(piece, suffix)).false_count:
            raise _NoSerials
        between = pc.binary_slice(piece, len(prefix.encode()), -len(suffix.encode()) or _TO_THE_END)
        numbers = between.view(pa.large_string())
        length = pc.binary_length(numbers).to_numpy()
        if pc.ascii_is_decimal(numbers).false_count or length.max() > _MOST_DIGITS:
            raise _NoSerials
        ranks[starts[nth] : starts[nth + 1]] = (
            numbers.cast(pa.int64()).to_numpy() + _SHORTER[length]
        )

    try:
        in_threads(rank, range(len(pieces)))
    except _NoSerials:
        return None
    return Serials(prefix, suffix, ranks)


class _NoSerials(Exception):
    """Ends the work on the other pieces too."""


def text_order(texts: pd.Index) -> np.ndarray:
    """The positions that sort the texts, of which there is at least one."""
    if len(texts) > _PIECE and (serials := as_serials(texts)):
        return serials.ranks.argsort(kind="stable")
    keys = pa.concat_arrays(in_threads(_with_lengths, _pieces(texts)))
    # Most comparisons end at the first bytes, and integers are much the faster to compare.
    table = pa.table({"start": _first_bytes(keys), "whole": keys})
    order = pc.sort_indices(table, [("start", "ascending"), ("whole", "ascending")])
    return order.to_numpy().astype(np.intp)


def _pieces(texts: pd.Series | pd.Index) -> list[pa.Array]:
    cells = pa.chunked_array(pa.array(texts)).cast(pa.large_binary())
    return [
        chunk.slice(at, _PIECE) for chunk in cells.chunks for at in range(0, len(chunk), _PIECE)
    ]


def _with_lengths(texts: pa.Array) -> pa.Array:
    """Each run of digits gets its length in front, so that byte order is the natural one.

    It edits Arrow's buffers, since a regular expression is too slow for `benchmarks.reading`.
    """
    bounds = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
    data = np.frombuffer(texts.buffers()[2], np.uint8)[bounds[0] : bounds[-1]]
    bounds = bounds - bounds[0]
    digit = (data >= ord("0")) & (data <= ord("9"))
    joined = np.concatenate([[False], digit[:-1] & digit[1:], [False]])
    joined[bounds] = False
    first = np.flatnonzero(digit & ~joined[:-1])
    last = np.flatnonzero(digit & ~joined[1:])
    keys = np.insert(data, first, np.minimum(ord("0") + last - first, 255))
    buffers = [None, pa.py_buffer(bounds + np.searchsorted(first, bounds)), pa.py_buffer(keys)]
    return pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)


def _first_bytes(keys: pa.Array) -> np.ndarray:
    """The eight bytes after those that all the keys share, as one integer each."""
    shared = len(commonprefix(list(pc.min_max(keys).as_py().values())))  # noqa: RUF071
    starts = pc.binary_slice(keys, shared, shared + 8).view(pa.large_string())
    padded = pc.ascii_rpad(starts, 8, "\0")
    return np.frombuffer(padded.buffers()[2], ">u8", len(keys)).astype(np.uint64)
