"""The files that people train on. Each takes the table of `labels`, and lists every item."""

import json
import re
import unicodedata
from collections.abc import Hashable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, named
from crowd_models.data.sheets import BOX

_DIGITS = 4
_WITHOUT_SPACES = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, kana, Han


def _by_item(labels: pd.DataFrame, items: pd.Index) -> list[list[dict]]:
    marks: list[list[dict]] = [[] for _ in items]
    rows = labels.round({"probability": _DIGITS}).to_dict("records")
    for at, row in zip(items.get_indexer(labels["item"]), rows, strict=True):
        marks[at].append(row)
    return marks


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str) + "\n"


def jsonl(labels: pd.DataFrame, texts: pd.Series) -> str:
    """A line for each item, with its ``id``, its ``text`` if that is known, and its ``spans``."""
    lines = []
    for (item, text), rows in zip(texts.items(), _by_item(labels, texts.index), strict=True):
        spans = [
            {key: row[key] for key in ("start", "end", "label", "probability")} for row in rows
        ]
        lines.append(_as_json({"id": item} | ({"text": text} if text else {}) | {"spans": spans}))
    return "".join(lines)


def conll(labels: pd.DataFrame, texts: pd.Series) -> str:
    """BIO tags. Texts in which no span ends inside a word are taken to be tokenised already."""
    if (texts == "").any():
        lacking = named("item", texts.index[texts == ""])
        raise InputError(f"CoNLL needs the items' text, and the fit has none for {lacking}.")
    marks = _by_item(labels, texts.index)
    edges = [{row[key] for row in rows for key in ("start", "end")} for rows in marks]
    is_tokenised = all(own <= _word_edges(text) for own, text in zip(edges, texts, strict=True))
    lines = []
    for (item, text), rows, own in zip(texts.items(), marks, edges, strict=True):
        cuts = _word_edges(text) | own | (set() if is_tokenised else _sign_edges(text))
        lines += [*_tagged(item, text, rows, sorted(cuts)), ""]
    return "\n".join(lines) + "\n"


def _word_edges(text: str) -> set[int]:
    return {edge for word in re.finditer(r"\S+", text) for edge in word.span()}


def _sign_edges(text: str) -> set[int]:
    """Around each sign, and each letter of a script without spaces, wherever the spans are."""
    return {
        edge
        for at, letter in enumerate(text)
        if unicodedata.category(letter)[0] in "PS" or _WITHOUT_SPACES.match(letter)
        for edge in (at, at + 1)
    }


def _tagged(item: Hashable, text: str, rows: list[dict], cuts: list[int]) -> Iterator[str]:
    span_at = np.full(len(text), -1)
    for number, row in enumerate(rows):
        if (span_at[row["start"] : row["end"]] >= 0).any():
            raise InputError(
                f"Item {listed([item])} has spans that overlap, which CoNLL cannot hold. "
                "Write .jsonl instead."
            )
        span_at[row["start"] : row["end"]] = number
    previous = -1
    for start, end in pairwise(cuts):
        if token := text[start:end].strip():
            span = span_at[start]
            label = "_".join(str(rows[span]["label"]).split()) if span >= 0 else None
            tag = "O" if label is None else f"{'I' if span == previous else 'B'}-{label}"
            yield f"{token}\t{tag}"
            previous = span


def coco(labels: pd.DataFrame, sizes: pd.DataFrame, names: pd.Index) -> str:
    """``sizes`` has the images' ``width`` and ``height``. A box's ``score`` is its probability."""
    category = {name: number for number, name in enumerate(names.tolist(), 1)}
    images = []
    boxes: list[dict[str, object]] = []
    about = zip(sizes.index, sizes.to_dict("records"), _by_item(labels, sizes.index), strict=True)
    for number, (item, size, rows) in enumerate(about, 1):
        known = {side: round(pixels) for side, pixels in size.items() if not np.isnan(pixels)}
        images.append({"id": number, "file_name": str(item)} | known)
        for row in rows:
            left, top, right, bottom = (row[edge] for edge in BOX.edges)
            box = {
                "id": len(boxes) + 1,
                "image_id": number,
                "category_id": category[row["label"]],
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "iscrowd": 0,
                "score": row["probability"],
            }
            boxes.append(box)
    categories = [{"id": number, "name": str(name)} for name, number in category.items()]
    return _as_json({"info": {}, "images": images, "annotations": boxes, "categories": categories})
