"""What ``--json`` prints, for any command."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from math import isfinite

import numpy as np
import pandas as pd


def record_of(value: object) -> dict[str, object]:
    """The public fields of a mapping, a named tuple or a dataclass. Anything else has none."""
    if isinstance(value, Mapping | pd.Series):
        return {str(name): each for name, each in value.items()}
    names = getattr(value, "_fields", ())
    if is_dataclass(value):
        names = [each.name for each in fields(value) if each.repr]
    return {name: getattr(value, name) for name in names if not name.startswith("_")}


def as_json(value: object) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, allow_nan=False)


def _plain(value: object) -> object:
    """A table becomes a list of rows, and a number that is missing or infinite becomes null."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, pd.DataFrame):
        has_ids = any(name is not None for name in value.index.names)
        table = value.reset_index(allow_duplicates=True) if has_ids else value
        return _plain(table.to_dict("records"))
    if record := record_of(value):
        return {name: _plain(each) for name, each in record.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [_plain(each) for each in value]
    return {} if isinstance(value, Mapping | pd.Series) else str(value)
