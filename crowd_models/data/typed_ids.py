"""Ids that are timestamps, dates, UUIDs or tuples, to and from JSON.

netCDF and nutpie hold only numbers and text. So a fit's coordinates have such ids as text, and the
fit keeps this JSON beside them, from which the result tables get the ids back as they were given.
"""

import json
from collections.abc import Hashable, Mapping
from datetime import date, datetime
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

_TYPES = (datetime, date, UUID, tuple)


def is_typed(ids: pd.Index) -> bool:
    """Whether ids that have been through `ids.plain` are neither numbers nor text."""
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


def _tagged(value: object) -> Any:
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


def _restored(value: Any) -> Hashable:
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
