"""brat's standoff files: ``DOC.ann`` beside ``DOC.txt``, in a folder for each worker."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from crowd_models._util.errors import InputError
from crowd_models.data.answers import Account
from crowd_models.data.sheets import SPAN
from crowd_models.io.exports import Answer
from crowd_models.io.marks.drawings import Drawing, Found, Mark, text_in
from crowd_models.io.options import Options

SHAPE = SPAN
_SPAN = re.compile(r"T\S*\t(\S+) ([0-9]+ [0-9]+(?:;[0-9]+ [0-9]+)*)(?:\t(.*))?")
_EMPTY = (
    "An empty .ann file counts as a document in which its worker found nothing. Remove those of "
    "documents that they did not read."
)
_PIECES = "Each piece of a discontinuous span counts as a span."
_OTHER = "relations, events, attributes and notes"


def recognises(paths: Sequence[Path]) -> bool:
    return any(path.suffix == ".ann" for path in paths)


def read(paths: Sequence[Path], options: Options, is_truth: bool) -> list[Found]:
    """The worker is the first folder in which the paths differ. The rest names the document."""
    files = [path.absolute() for path in paths if path.suffix == ".ann"]
    if not files:
        raise InputError("There is no .ann file.")
    root = Path(os.path.commonpath([path.parent for path in files]))
    is_one_worker = is_truth or any(path.parent == root for path in files)
    found = []
    for path in files:
        parts = path.relative_to(root).with_suffix("").parts
        worker, *document = (root.name, *parts) if is_one_worker else parts
        # brat counts a byte-order mark as a character.
        text = text_in(path.with_suffix(".txt"), options.encoding.removesuffix("-sig"))
        lines = [line.rstrip("\r") for line in text_in(path, options.encoding).split("\n")]
        spans = [list(_pieces(line, n, path, text)) for n, line in enumerate(lines, 1)]
        marks = tuple(mark for pieces in spans for mark in pieces)
        note = _PIECES if max(map(len, spans)) > 1 else None if marks else _EMPTY
        answer = Answer(1, "/".join(document), worker, label=Drawing(marks, text), note=note)
        n_lines = sum(bool(line.strip()) for line in lines)
        account = Account(n_lines, left_out={_OTHER: n_lines - sum(map(bool, spans))})
        found.append(Found(str(path.relative_to(root)), [answer], account))
    return found


def _pieces(line: str, number: int, path: Path, text: str) -> Iterator[Mark]:
    """brat breaks a span at the end of a line. Such pieces are joined again."""
    if not line.startswith("T"):
        return
    where = f"Line {number} of {path}"
    if not (span := _SPAN.fullmatch(line)):
        raise InputError(f"{where} is not a span as brat writes one: {line[:60]!r}.")
    label, offsets, quote = span.groups()
    pieces = [tuple(map(int, piece.split())) for piece in offsets.split(";")]
    if not all(start < end <= len(text) for start, end in pieces):
        raise InputError(f"{where} has a span that is inverted, or reaches outside its text.")
    covered = " ".join(text[start:end] for start, end in pieces)
    if quote is not None and covered.split() != quote.split():
        raise InputError(f"{where} quotes {quote[:60]!r}, but its offsets cover {covered[:60]!r}.")
    (first, last), *rest = sorted(pieces)
    for start, end in rest:
        if text[last:start].strip():
            yield Mark((first, last), label)
            first = start
        last = max(last, end)
    yield Mark((first, last), label)
