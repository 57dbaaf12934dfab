"""Tables of spans or boxes, with their columns under the names that the rest of the package uses.

A sheet has ``item``, ``worker``, ``label`` and the edges of its `Shape`. It can have the item's
``text``, the ``quote`` that a span covers, the image's size, and the gold's ``chosen``. Its index
says where each row came from.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util import errors
from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.frames import bare, candidates, find_columns
from crowd_models.data.ids import as_numbers, factorize

IMAGE_SIZE = ("image_width", "image_height")
_LABELS = ("label", "labels", "class", "category", "tag", "type", "entity", "entitytype", "truth")
_MOSTLY = 0.5


class Shape(NamedTuple):
    noun: str
    edges: tuple[str, ...]
    """The lower ones, and then the upper ones."""
    spellings: tuple[str, ...]
    """The sets of names that a table can have for them."""
    is_text: bool


SPAN = Shape(
    "span",
    ("start", "end"),
    ("start end", "begin end", "start stop", "startoffset endoffset", "startchar endchar"),
    is_text=True,
)
BOX = Shape(
    "box",
    ("left", "top", "right", "bottom"),
    (
        *("left top right bottom", "xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1"),
        *("xtl ytl xbr ybr", "left top width height"),
    ),
    is_text=False,
)


def refuse_rows(sheet: pd.DataFrame, is_bad: np.ndarray, fault: str) -> None:
    if is_bad.any():
        raise InputError(f"{fault}, in {errors.rows(sheet.index[is_bad].unique())}.")


def as_sheet(
    frame: pd.DataFrame, shape: Shape, label: Hashable | None = None, **ids: Hashable | None
) -> pd.DataFrame:
    """``ids`` are the columns asked for as ``item`` and, unless this is gold, as ``worker``."""
    names = [bare(name) for name in frame.columns]
    sheet = _edges(frame, names, shape)
    if label is None and not candidates(frame.columns, "label"):
        label = next((frame.columns[names.index(n)] for n in _LABELS if n in names), None)
    if label is not None or candidates(frame.columns, "label"):
        ids["label"] = label
    found = find_columns(frame.columns, **ids)
    for role, position in found.items():
        sheet[role] = frame.iloc[:, position].array
    for name in ("chosen", *(("text", "quote") if shape.is_text else IMAGE_SIZE)):
        if bare(name) in names:
            cells = frame.iloc[:, names.index(bare(name))]
            sheet[name] = _numbers(cells) if name in IMAGE_SIZE else cells.array
    if "text" in sheet and "quote" not in sheet and _holds_quotes(sheet):
        sheet = sheet.rename(columns={"text": "quote"})
    return sheet


def edge_names(names: Sequence[str], shape: Shape) -> list[str] | None:
    """Those of these `bare` names that are the shape's edges."""
    return next((each.split() for each in shape.spellings if set(each.split()) <= {*names}), None)


def _edges(frame: pd.DataFrame, names: Sequence[str], shape: Shape) -> pd.DataFrame:
    spelt = edge_names(names, shape)
    if spelt is None:
        hint = "" if shape.is_text else " Tools differ on what x and y are, so rename such columns."
        raise InputError(
            f"A table of {shape.noun} marks needs the columns {listed(shape.edges)}, and this has "
            f"{listed(frame.columns, 20)}.{hint} For an export, name its {option('format')}."
        )
    edges = np.column_stack([_numbers(frame.iloc[:, names.index(name)]) for name in spelt])
    if "width" in spelt:
        edges[:, 2:] += edges[:, :2]
    return pd.DataFrame(edges, frame.index, list(shape.edges))


def _numbers(cells: pd.Series) -> np.ndarray:
    codes, values = factorize(cells)
    numbers = as_numbers(values)
    is_gap = values.astype("str").str.strip().isin(["", "NA", "NaN", "nan", "NULL", "<NA>"])
    if (is_bad := ~np.isfinite(numbers) & ~is_gap).any():
        fault = f"The column {cells.name!r} must hold numbers, not {listed(values[is_bad], 3)}"
        refuse_rows(cells.to_frame(), np.append(is_bad, False)[codes], fault)
    return np.append(numbers, np.nan)[codes]


def _holds_quotes(sheet: pd.DataFrame) -> bool:
    """Whether ``text`` is what each span covers: it fits the span, or varies within the item."""
    given = sheet.dropna(subset=["text", "start"])
    texts = given["text"].astype("str")
    fits = (texts.str.len() == given["end"] - given["start"]).mean()
    by_item = given.assign(text=texts).groupby("item")[["text", "start"]].nunique()
    varies = (by_item["text"][by_item["start"] > 1] > 1).mean()
    return bool(fits > _MOSTLY or varies > _MOSTLY)
