"""CSV and TSV. Arrow parses every cell as text, so that no id is altered on the way in."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crowd_models._util.errors import InputError, rows
from crowd_models._util.work import in_threads
from crowd_models.data.frames import as_frame
from crowd_models.io.table import HEAD, Table, header_position, width, with_header

SEPARATORS = "\t;,|"
LONGEST_ROW = 2**22


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell, which is global, for the time of one read."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_long_cells()
def delimited(path: PurePath, content: bytes, header: bool) -> Table:
    """The table in delimited UTF-8. Short rows are filled out with gaps."""
    start = content[:LONGEST_ROW].decode(errors="ignore")  # the cut can split a character
    separator = max(SEPARATORS, key=lambda s: _regularity(_head(start, s)))
    head = _head(start, separator)
    above = head[: header_position(head) + 1] if header else []
    n_columns = _usual_length(head[len(above) :]) or _usual_length(head) or 1
    try:
        body, unsplit = _parse(content, separator, n_columns, len(above))
    except pa.ArrowInvalid as error:
        too_long = f"A row may be longer than the limit, {LONGEST_ROW // 2**20} MiB: {error}"
        raise InputError(*_stray_quote(content, separator, 0) or [too_long]) from None
    problems = _stray_quote(content, separator, len(above) + len(body))
    if not header:
        return Table(path, body, problems=tuple(problems))
    if unsplit and not problems:
        problems.append(f"There is no {separator!r} in {rows(unsplit)}, unlike in the others.")
    if (overflow := body.iloc[:, len(above[-1]) :].notna().any(axis=1)).any():
        problems.append(
            f"There are more cells than the header's {len(above[-1])} in "
            f"{rows(body.index[overflow])}. A cell that holds {separator!r} needs quotes."
        )
    return with_header(path, body.reindex(columns=range(len(above[-1]))), above, problems)


def _head(text: str, separator: str) -> list[list[str]]:
    return list(islice(_split(text, separator), HEAD))


def _split(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=strict)


def _usual_length(head: list[list[str]]) -> int:
    lengths = Counter(len(row) for row in head if width(row))
    return max(lengths, key=lambda n: (lengths[n], n), default=0)


def _regularity(head: list[list[str]]) -> tuple[int, int]:
    """The right separator splits the most rows, and into equal numbers of cells."""
    split = [row for row in head if len(row) > 1]
    usual = _usual_length(split)
    return len(split), sum(len(row) == usual for row in split)


def _parse(
    content: bytes, separator: str, n_columns: int, skip: int
) -> tuple[pd.DataFrame, list[int]]:
    """The rows after the first ``skip``, blank ones too, and the numbers of those with one cell."""
    table, uneven = _arrow_rows(content, separator, n_columns, threads=len(content) > 2**24)
    if None in uneven:  # Arrow numbers rows only on one thread
        table, uneven = _arrow_rows(content, separator, n_columns, threads=False)
    numbers = pd.RangeIndex(1, 1 + len(table) + len(uneven)).difference(list(uneven))
    first = int(np.count_nonzero(numbers[:skip] <= skip))
    table, numbers = table.slice(first), numbers[first:]
    uneven = {number: cells for number, cells in uneven.items() if number > skip}
    if not uneven:
        table = pa.table(in_threads(integers_if_plain, table.columns), table.column_names)
    frame = as_frame(table).set_axis(numbers).set_axis(range(n_columns), axis=1)
    if uneven:
        extra = pd.DataFrame(
            [dict(enumerate(cells)) for cells in uneven.values()], list(uneven), dtype="str"
        )
        frame = pd.concat([frame, extra]).sort_index()
    return frame, [number for number, cells in uneven.items() if len(cells) == 1 and cells[0]]


def _arrow_rows(
    content: bytes, separator: str, n_columns: int, threads: bool
) -> tuple[pa.Table, dict[int, list[str | None]]]:
    """The rows of ``n_columns`` cells, and the others by their number."""
    uneven = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        cells: list[str] = next(_split(row.text, separator), [])
        uneven[row.number] = [cell if cell.strip() else None for cell in cells]
        return "skip"

    names = [str(position) for position in range(n_columns)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=threads, block_size=LONGEST_ROW),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, uneven


def integers_if_plain(texts: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """Texts as int64 if each would be written back as it is; not ``007``, nor 20 digits."""
    try:
        texts[:HEAD].cast(pa.int64())  # fails fast on most text
        numbers = texts.cast(pa.int64())
    except pa.ArrowInvalid:
        return texts
    # The cast also accepts 007, 0x7 and -0, all of which start with a zero that is not needed.
    padded = pc.and_(pc.less(texts, "1"), pc.greater(pc.binary_length(texts), 1))
    odd = texts.filter(padded)  # negative numbers too
    return numbers if odd.equals(numbers.filter(padded).cast(odd.type)) else texts


def _stray_quote(content: bytes, separator: str, n_rows: int) -> list[str]:
    """Arrow lets an open quote swallow the rows up to the next one, without any error."""
    if b'"' not in content or content.count(b"\n", 0, -1) < n_rows:  # no cell holds a line break
        return []
    row = 1
    try:
        for _ in _split(content.decode(), separator, strict=True):
            row += 1
    except csv.Error:
        return [
            f"A quotation mark opens in row {row} and does not close where the cell ends, which "
            "can hide other rows. Put such a cell in quotes, and double the marks inside it."
        ]
    return []
