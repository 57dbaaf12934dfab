"""Answers as named arrays and coordinates, as a model and a fit hold them; and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowd_models.data.account import Account
from crowd_models.data.answers import Answers
from crowd_models.data.coordinates import TYPED_IDS
from crowd_models.data.gold import GOLD_CHOSEN
from crowd_models.data.typed_ids import decode, encode, is_typed

LABEL = "vote_label"
_NO_SCALE = (-np.inf, np.inf)

type Arrays = dict[str, tuple[tuple[str, ...], np.ndarray]]


def ids_of(data: Answers) -> dict[str, pd.Index]:
    """The user's ids, by dimension."""
    return {dim: getattr(data, f"{dim}s") for dim in _id_dims(type(data))}


def sizes_of(data: Answers) -> dict[str, int]:
    return {dim: len(ids) for dim, ids in ids_of(data).items()}


def arrays_of(data: Answers) -> Arrays:
    """`pm.Data` refuses NaN, so an item without a gold score has infinity."""
    *codes, said = data.per_answer
    label, gold = getattr(data, said), np.nan_to_num(data.known, nan=np.inf)
    arrays: Arrays = {f"vote_{name}": (("vote",), getattr(data, name)) for name in codes}
    label = label.view(np.int8) if label.dtype == bool else label
    arrays[LABEL] = ("vote", "tag")[: label.ndim], label
    arrays["gold"] = ("item", "tag")[: gold.ndim], gold
    if data.is_gold.any():  # even if undeclared: its absence marks an earlier release's fit
        arrays[GOLD_CHOSEN] = ("item",), data.chosen
    if hasattr(data, "scale"):
        arrays["vote_scale"] = ("end",), np.array(data.scale or _NO_SCALE)
    if typed := {dim: ids for dim, ids in ids_of(data).items() if is_typed(ids)}:
        arrays[TYPED_IDS] = (f"{TYPED_IDS}_dim_0",), encode(typed)
    return arrays


def answers_from(
    kind: type[Answers],
    arrays: Mapping[str, np.ndarray],
    coords: Mapping[str, np.ndarray],
    account: Account,
) -> Answers:
    """Undo `arrays_of`. A missing array raises `KeyError`."""
    typed = decode(arrays[TYPED_IDS].astype(np.uint8).tobytes()) if TYPED_IDS in arrays else {}
    fields: dict[str, Any] = {
        f"{dim}s": typed.get(dim, pd.Index(coords[dim], name=dim)) for dim in _id_dims(kind)
    }
    *codes, said = kind.per_answer
    fields |= {name: arrays[f"vote_{name}"] for name in codes}
    label, gold = arrays[LABEL], arrays["gold"]
    fields[said] = label.astype(bool) if label.ndim > 1 else label
    fields["known"] = np.where(np.isinf(gold), np.nan, gold) if gold.ndim == 1 else gold
    if GOLD_CHOSEN in arrays:
        fields["chosen"] = arrays[GOLD_CHOSEN]
    if (scale := tuple(arrays.get("vote_scale", np.array(_NO_SCALE)).tolist())) != _NO_SCALE:
        fields["scale"] = scale
    return kind(account=account, **fields)


def _id_dims(kind: type[Answers]) -> list[str]:
    return [dim for dim in ("item", "worker", "tag") if f"{dim}s" in kind.__dataclass_fields__]
