"""From the answers in exports, each a `Drawing`, to a sheet."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, listed, option, refuse
from crowd_models.data.answers import Account
from crowd_models.data.sheets import IMAGE_SIZE, Shape
from crowd_models.data.values import Structured
from crowd_models.io.cells import written
from crowd_models.io.exports import Answer, Export
from crowd_models.io.options import Options

_AGAIN = "other answers by the same worker on the same item"
_TRIMMED = "Took the spaces off the ends of some spans."


class Mark(NamedTuple):
    edges: tuple[float, ...]
    label: Hashable
    quote: str | None = None


@dataclass(frozen=True)
class Drawing(Structured):
    """All that a worker marked on an item, and what the item showed."""

    marks: tuple[Mark, ...] = ()
    text: str | None = None
    size: tuple[float | None, float | None] = (None, None)

    def in_characters(self, counts_units: bool) -> "Drawing":
        """Browsers count UTF-16 units, two for an emoji. A span's quote shows if these do."""
        text = self.text or ""
        if text.isascii():
            return self
        units = np.cumsum([0, *(1 + (ord(letter) > 0xFFFF) for letter in text)])
        marks = []
        for mark in self.marks:
            start, end = map(int, mark.edges)
            is_right = text[start:end].split() == (mark.quote or "").split()
            needs_moving = counts_units if mark.quote is None else not is_right
            if needs_moving and 0 <= start < end <= units[-1]:
                mark = mark._replace(edges=tuple(units.searchsorted(mark.edges).tolist()))
            marks.append(mark)
        return replace(self, marks=tuple(marks))


class Found(NamedTuple):
    """The answers in one file."""

    name: str | None
    """For messages, if there are several files."""
    answers: Sequence[Answer]
    account: Account = Account()

    @classmethod
    def of(cls, export: Export, question: str | None, is_named: bool) -> "Found":
        answers = []
        for a in export.answers:
            if a.question in (question, None):
                answers.append(a)
            elif isinstance(a.label, Drawing) and a.label.marks:
                answers.append(a._replace(left_out="answers to other questions", note=None))
        path = export.table.path
        return cls(path.name if is_named or export.table.owner else None, answers)


def text_in(path: Path, encoding: str) -> str:
    """Without changing the ends of its lines, which offsets count."""
    try:
        return path.read_bytes().decode(encoding)
    except (UnicodeError, LookupError):
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding with "
            f"{option('encoding')}."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def owners(paths: Sequence[Path]) -> list[str]:
    """Each file's worker: its name, or its folder if names repeat."""
    names = [path.stem for path in paths]
    return names if len(set(names)) == len(names) else [p.resolve().parent.name for p in paths]


def sheet_of(
    found: Sequence[Found], shape: Shape, options: Options
) -> tuple[pd.DataFrame, Account]:
    """``is_gold`` marks the rows of the answers that the export calls true."""
    left_out: Counter[str] = Counter()
    notes: dict[str, None] = {}
    by_worker = defaultdict(list)
    for name, answers, _ in found:
        for a in answers:
            if a.note:
                notes[a.note] = None
            if a.left_out:
                left_out[a.left_out] += 1
            elif a.label is not None:
                by_worker[str(a.item), str(a.worker)].append((a, (name, a.row) if name else a.row))

    rows = []
    where = []
    for repeats in by_worker.values():
        kept = _chosen(repeats, options.repeats or "last")
        left_out[_AGAIN] += len(repeats) - len(kept)
        for a, row in kept:
            drawing = a.label
            assert isinstance(drawing, Drawing)
            marks = [_trimmed(mark, drawing.text) for mark in drawing.marks]
            if marks != list(drawing.marks):
                notes[_TRIMMED] = None
            about = a.item, a.worker, a.gold is not None, drawing.text, *drawing.size
            for edges, label, quote in marks or [Mark((np.nan,) * len(shape.edges), None)]:
                rows.append((*about, *edges, label, quote))
                where.append(row)
    account = sum((each.account for each in found), Account(left_out=left_out, notes=tuple(notes)))
    if not rows:
        details = str(account).splitlines()[1:]
        refuse([f"No answer has a {shape.noun}. Check {option('answers')}.", *details])
    columns = ["item", "worker", "is_gold", "text", *IMAGE_SIZE, *shape.edges, "label", "quote"]
    sheet = pd.DataFrame(rows, pd.Index(where, tupleize_cols=False), columns, dtype=object)
    ids = {name: written(sheet[name]) for name in ("item", "worker", "label")}
    numbers = dict.fromkeys([*IMAGE_SIZE, *shape.edges], float)
    return sheet.assign(**ids).astype(numbers | {"is_gold": bool}), account


def _chosen[T](repeats: list[tuple[Answer, T]], how: str) -> list[tuple[Answer, T]]:
    repeats.sort(key=lambda each: each[0].updated)
    if how == "error" and len(repeats) > 1:
        raise InputError(f"A worker answered again, in rows {listed([row for _, row in repeats])}.")
    choices = {"keep": repeats, "error": repeats, "first": repeats[:1], "last": repeats[-1:]}
    if how not in choices:
        raise InputError(f"{option('repeats')} must be one of {listed(list(choices))}.")
    return choices[how]


def _trimmed(mark: Mark, text: str | None) -> Mark:
    """A drag of the mouse often takes in a space, which should not make another candidate."""
    if text is None or len(mark.edges) != 2 or not 0 <= mark.edges[0] < mark.edges[1] <= len(text):
        return mark
    start, end = mark.edges
    covered = text[int(start) : int(end)]
    if not covered.strip():
        return mark
    before = len(covered) - len(covered.lstrip())
    after = len(covered) - len(covered.rstrip())
    return mark._replace(edges=(start + before, end - after))
