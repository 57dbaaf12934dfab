"""Ids as integer codes into their distinct values, on which all the cleaning is done.

netCDF and nutpie hold only numbers and text. So a fit's coordinates have ids such as dates as text.
Beside them it keeps the JSON of `encode`, from which the result tables get the ids as they were.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from crowd_models._util.errors import InputError, listed
from crowd_models.data.sort_keys import as_serials, text_order

WHOLE_NUMBER = re.compile(r"\+?(-?(?:0|[1-9][0-9]*))(?:\.0+)?")
SCIENTIFIC = re.compile(r"-?[0-9](?:\.[0-9]+)?[eE][+-][0-9]{2}")
MANY = 100_000
"""From this many rows, shortcuts and threads repay their start."""
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TYPES = (datetime, date, UUID, tuple)


class Column(NamedTuple):
    """Row r holds ``values[codes[r]]``, or nothing where its code is -1."""

    codes: np.ndarray
    values: pd.Index

    def recoded(self, new_codes: np.ndarray, values: pd.Index) -> "Column":
        """The column in which value v has become ``values[new_codes[v]]``."""
        if np.array_equal(new_codes, np.arange(len(new_codes))):
            return Column(self.codes, values)
        return Column(np.append(new_codes, -1).astype(np.int32)[self.codes], values)

    def renamed(self, names: pd.Index) -> "Column":
        """The column with a new name for each value: equal names merge, and missing ones go."""
        return self.recoded(*pd.factorize(names))

    def only(self, rows: np.ndarray) -> "Column":
        """Some of the rows, with all of the values."""
        return Column(self.codes[rows], self.values)

    def without(self, is_dropped: np.ndarray) -> "Column":
        """The column in which the values that this mask picks have become gaps."""
        kept = self.values[~is_dropped]
        return self.recoded(np.where(is_dropped, -1, np.cumsum(~is_dropped) - 1), kept)

    def uses(self) -> np.ndarray:
        """How many rows hold each value."""
        uses = np.zeros(len(self.values) + 1, np.intp)  # the last is for the gaps
        np.add.at(uses, self.codes, 1)
        return uses[:-1]

    def sorted(self) -> "Column":
        if self.values.dtype.kind != "O" and self.values.is_monotonic_increasing:
            return self
        order = natural_order(self.values)
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        return self.recoded(rank, self.values[order])


def stacked(columns: Sequence[Column]) -> Column:
    """One column after another. Values of different types become text."""
    if len(columns) == 1:
        return columns[0]
    values = [column.values for column in columns]
    filled = [each for each in values if len(each)] or values
    if len({each.dtype for each in filled}) > 1:
        filled = [as_text(each) for each in filled]
    starts = np.cumsum([0, *map(len, values[:-1])], dtype=np.int32)
    codes = [np.where(c.codes < 0, -1, c.codes + n) for c, n in zip(columns, starts, strict=True)]
    stack = Column(np.concatenate(codes), filled[0].append(filled[1:]))
    return stack.renamed(stack.values)


def as_list(names: Iterable[Hashable] | None) -> Iterable[Hashable] | None:
    """An iterator is copied, so that it can be read twice."""
    return list(names) if isinstance(names, Iterator) else names


def as_series(values: Iterable[object]) -> pd.Series:
    """Any sequence of ids as a Series, with tuples left whole."""
    if isinstance(values, pd.MultiIndex):
        values = values.to_flat_index()
    if isinstance(values, pd.Series | pd.Index | np.ndarray):
        return pd.Series(values, copy=False)
    return pd.Series(list(values), dtype=object)


def factorize(values: Iterable[object]) -> Column:
    """The codes and distinct values of a sequence. Empty text counts as missing."""
    series = as_series(values)
    if len(series) >= MANY and (column := _shortcut(series)):
        return column
    codes, distinct = pd.factorize(series)
    column = Column(codes.astype(np.int32), plain(distinct))
    if is_text(column.values) and (empty := column.values == "").any():
        return column.renamed(column.values.where(~empty))
    return column


def _shortcut(series: pd.Series) -> Column | None:
    if series.dtype == np.int64:
        return _by_table(series.to_numpy())
    if isinstance(series.dtype, pd.StringDtype) and series.dtype.na_value is not pd.NA:
        return _by_runs(series) or _by_serials(series)
    return None


def _by_table(numbers: np.ndarray) -> Column | None:
    """Integers in a narrow range are looked up, which beats hashing and sorts them too."""
    low, high = int(numbers.min()), int(numbers.max())
    if high - low >= min(2 * len(numbers), 2**31 - 1):
        return None
    above = np.subtract(numbers, low, out=np.empty(len(numbers), np.int32), casting="unsafe")
    is_unused = np.ones(high - low + 1, bool)
    is_unused[above] = False
    return Column(above, pd.Index(np.arange(len(is_unused)) + low)).without(is_unused)


def _by_runs(series: pd.Series) -> Column | None:
    """An item's rows often follow each other, and comparing text is cheaper than hashing it."""
    cells = series.array
    head = cells[:1000]
    if np.mean(head[1:] == head[:-1]) < 0.5:
        return None
    is_start = np.append(True, cells[1:] != cells[:-1])
    starts = np.flatnonzero(is_start)
    if len(starts) > len(cells) / 2:
        return None
    runs = factorize(series[is_start])
    return Column(runs.codes.repeat(np.diff(starts, append=len(cells))), runs.values)


def _by_serials(series: pd.Series) -> Column | None:
    """Hashing is slow once the distinct texts outgrow the processor's cache."""
    if series.iloc[:MANY].nunique() < MANY / 2 or not (serials := as_serials(series)):
        return None
    codes, ranks = factorize(serials.ranks)
    return Column(codes, serials.ids_at(ranks.to_numpy()))


def distinct_ids(values: pd.Series | pd.Index, what: str) -> Column:
    """``factorize``, refusing two ids that would be written the same, such as 7 and "7"."""
    try:
        column = factorize(values)
    except (TypeError, pa.ArrowNotImplementedError):
        raise InputError(f"The {what} ids hold lists or mappings; use numbers or text.") from None
    if values.dtype == object and not column.values.is_unique:
        twice = column.values[column.values.duplicated()]
        raise InputError(
            f"Different {what} ids are written the same way: {listed(twice)}. "
            "Make them all numbers or all text."
        )
    return column


def plain(values: pd.Index) -> pd.Index:
    """Distinct values in a form that a saved fit can hold.

    That is int64, float64, bool, one of `_TYPES`, or else text.
    """
    if is_text(values):
        return values.astype("str")
    if isinstance(values, pd.CategoricalIndex):
        return plain(values.categories[values.codes])
    if isinstance(values, pd.DatetimeIndex):
        return values
    if values.dtype == object or not isinstance(values.dtype, np.dtype):
        values = pd.Index(values.tolist(), tupleize_cols=False)
    kind = values.dtype.kind
    if kind in "bM" or is_text(values):
        return values
    if kind == "i" or (kind == "u" and values.max() < 2**63) or not len(values):
        return values.astype(np.int64)
    if kind == "f":
        numbers = values.to_numpy()
        whole = np.all((numbers == np.floor(numbers)) & (np.abs(numbers) <= 2**53))
        return values.astype(np.int64 if whole else np.float64)
    typed = of_one_type(values)
    return as_text(values) if typed is None else typed


def is_text(values: pd.Index) -> bool:
    return isinstance(values.dtype, pd.StringDtype)


def as_text(values: pd.Index) -> pd.Index:
    """Values as they are written, with 7.0 as ``7``."""
    if values.dtype.kind == "i":
        return pd.Index(pa.array(values.to_numpy()).cast(pa.large_string()), dtype="str")
    if is_text(values) or values.dtype.kind in "bM":
        return values.astype("str")
    written = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return pd.Index([str(v) for v in written], dtype="str")


def as_numbers(values: pd.Index) -> np.ndarray:
    """Floats, with NaN for whatever is not a number."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(float, copy=True)
    text = as_text(values).str.strip().str.replace("−", "-")
    return np.array(pd.to_numeric(text, errors="coerce"), float)


def single_spaced(texts: pd.Index) -> pd.Index:
    """Without spaces around, and with plain spaces for those that only look so."""
    texts = texts.str.strip()
    if texts.str.isascii().all():
        return texts
    return texts.str.replace("[\u00a0\u2007\u202f]", " ", regex=True).str.normalize("NFC")


def natural_order(values: pd.Index) -> np.ndarray:
    """The positions that sort the values, with ``w2`` before ``w10``."""
    if values.dtype.kind != "O" or values.empty:
        return values.argsort()
    return text_order(as_text(values))


def without_decimals(text: str) -> str:
    """``7`` for ``7.0``, ``+7`` and ``7e+00``; anything else, such as ``007``, as it is."""
    if SCIENTIFIC.fullmatch(text):
        text = str(float(text))
    number = WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


def spelling(text: str) -> str:
    """What all the spellings of one class have in common."""
    text = " ".join(unicodedata.normalize("NFKC", text).replace("−", "-").split())
    return without_decimals(text.removesuffix(".") or text).casefold()


def _instant(text: str) -> Hashable:
    """What all the spellings of one time have in common, such as a date and its midnight."""
    try:
        return pd.Timestamp(text) if _ISO_DATE.match(text) else text
    except ValueError:  # only begins like a date
        return text


def match(values: Iterable[object], index: pd.Index) -> np.ndarray:
    """The position in ``index`` of each of the user's ids or labels, or -1.

    A value that is written as an entry is matches it, so 7, 7.0 and "7" agree, and "007" does
    not. A class also matches in another case or with other spaces, if only one class is spelt
    so; entries of an index named "item" or "worker" do not.
    """
    column, known = factorize(values), plain(index)
    wanted = column.values
    kinds = {wanted.dtype.kind, known.dtype.kind}
    if kinds <= set("bif"):
        common = np.result_type(wanted.dtype, known.dtype)
        return column.recoded(known.astype(common).get_indexer(wanted.astype(common)), index).codes
    texts, known_texts = as_text(wanted), as_text(known)
    found = known_texts.get_indexer(texts)
    is_id = index.name in ("item", "worker")
    absent = np.flatnonzero(found < 0)
    if len(absent) and not (is_id and is_text(wanted) and is_text(known)):
        key = _instant if "M" in kinds else without_decimals if is_id else spelling
        keys = [key(text) for text in known_texts.tolist()]
        uses = Counter(keys)
        position = {k: p for p, k in enumerate(keys) if uses[k] == 1}
        found[absent] = [position.get(key(text), -1) for text in texts[absent].tolist()]
    return column.recoded(found, index).codes


def by_id(name: str, value: object, ids: pd.Index) -> dict[int, ArrayLike] | None:
    """A mapping, Series or frame keyed by ``ids``, keyed by position; None for anything else."""
    if isinstance(value, pd.DataFrame):
        value = pd.Series(list(value.to_numpy()), value.index)
    if not isinstance(value, Mapping | pd.Series):
        return None
    keys = list(value.keys())
    positions = match(keys, ids).tolist()
    if unknown := [key for key, position in zip(keys, positions, strict=True) if position < 0]:
        raise InputError(f"{name} names a {ids.name} that is not in the data: {listed(unknown)}.")
    if len(set(positions)) < len(positions):
        raise InputError(f"{name} names a {ids.name} more than once.")
    return dict(zip(positions, (entry for _, entry in value.items()), strict=True))


def is_typed(ids: pd.Index) -> bool:
    """Whether ids that have been through `plain` are neither numbers nor text."""
    return ids.dtype == object or ids.dtype.kind == "M"


def of_one_type(ids: pd.Index) -> pd.Index | None:
    """The ids as they will be read back, or None unless all have the same one of these types."""
    if not any(all(isinstance(value, kind) for value in ids) for kind in _TYPES):
        return None
    try:
        # NumPy's scalars inside a tuple become Python's, so that equal ids are written alike.
        return _index([_restored(_tagged(value)) for value in ids])
    except _Unsupported:
        return None


def encode(ids: Mapping[str, pd.Index]) -> np.ndarray:
    """JSON as an array of bytes, which `pm.Data` can hold."""
    tagged = {name: [_tagged(value) for value in index] for name, index in ids.items()}
    return np.frombuffer(json.dumps(tagged).encode(), np.uint8)


@lru_cache(maxsize=2)  # each summary of a fit reads them again
def decode(content: bytes) -> dict[str, pd.Index]:
    return {name: _index(list(map(_restored, ids))) for name, ids in json.loads(content).items()}


class _Unsupported(Exception):
    """A tuple holds something that has no JSON form."""


def _index(values: list[Hashable]) -> pd.Index:
    return pd.Index(values, tupleize_cols=False)


def _tagged(value: object) -> object:
    match value:
        case tuple():
            return [_tagged(part) for part in value]
        case UUID():
            return {"uuid": str(value)}
        case datetime() | np.datetime64() if not pd.isna(value):
            time = pd.Timestamp(value)
            zone = getattr(time.tz, "key", None)
            return {"timestamp": time.isoformat(), "unit": time.unit, "zone": zone}
        case date() if not pd.isna(value):
            return {"date": value.isoformat()}
        case np.number() | np.bool_() | np.str_():
            return _tagged(value.item())
        case None | int() | float() | str():
            return value
    raise _Unsupported


def _restored(value: object) -> Hashable:
    match value:
        case list():
            return tuple(map(_restored, value))
        case {"uuid": text}:
            return UUID(text)
        case {"timestamp": text, "unit": unit, "zone": zone}:
            time = pd.Timestamp(text).as_unit(unit)
            return time.tz_convert(zone) if zone else time
        case {"date": text}:
            return date.fromisoformat(text)
    return value


def extend(known: pd.Index, ids: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """The positions of distinct ``ids`` in ``known`` followed by the new ones, and that index."""
    positions = match(ids, known)
    new = positions < 0
    if not new.any():
        return positions, known
    positions[new] = len(known) + np.arange(new.sum())
    added = as_text(ids[new]) if is_text(known) else ids[new]
    return positions, plain(known.astype(object).append(added)).rename(known.name)
