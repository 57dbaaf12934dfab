"""A file's cells, before any meaning is given to them; and the parser of CSV and TSV.

Arrow parses every cell as text, so that no id is altered on the way in.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crowd_models._util import errors
from crowd_models._util.errors import InputError, counted
from crowd_models._util.work import in_threads
from crowd_models.data.answers import Account
from crowd_models.data.frames import as_frame, candidates
from crowd_models.data.ids import as_numbers, spelling

HEAD = 100
"""How many rows are looked at to find the header and the separator."""

ROLES = ("item", "worker", "label", "truth")
"""Those whose usual names show that a row is a header."""


UNNAMED = ("", "unnamed0", "index")
"""What pandas and R call a column of row names."""
SEPARATORS = "\t;,|"
LONGEST_ROW = 2**22
_BYTES_FOR_THREADS = 2**24
_QUOTED_NAMES = re.compile(rb'(?:"[\w .-]*"[\t;,|])*"[\w .-]*"\r?\n')


@dataclass(frozen=True)
class Table:
    """A frame whose index holds row numbers as the user sees them, from 1.

    ``problems`` are faults that did not stop the parser; they are reported with any later ones.
    """

    path: PurePath
    frame: pd.DataFrame
    account: Account = field(default_factory=Account)
    problems: tuple[str, ...] = ()
    first_row: int = 1
    owner: str | None = None
    """If this is one of several files, the worker that it would be named after."""
    in_item: tuple[int, ...] = ()
    """The positions of the columns that name the item, if several do."""
    origin: np.ndarray | None = None
    """If rows were split up, the frame's index counts from 0, and this holds their numbers."""

    def row_numbers(self, index: pd.Index) -> pd.Index:
        return index if self.origin is None else pd.Index(self.origin[index.to_numpy(int)])

    def split(self, frame: pd.DataFrame) -> "Table":
        """With this frame, whose index can repeat the numbers of the rows."""
        return replace(self, frame=frame.reset_index(drop=True), origin=frame.index.to_numpy())

    def only(self, columns: Sequence[int]) -> "Table":
        return replace(self, frame=self.frame.iloc[:, list(columns)])


def width(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def header_position(head: Sequence[Sequence[str]]) -> int:
    """Which of the first rows is the header: the first that is not blank, a title or a remark."""
    widest = max(map(width, head), default=0)
    for position, row in enumerate(head):
        if not (filled := width(row)):
            continue
        has_corner = not row[0].strip()  # a wide table need not name its column of items
        names_a_role = filled > 1 and any(candidates(row, role) for role in ROLES)
        if names_a_role or filled + has_corner >= widest or filled > max(2, widest / 2):
            # Merged cells leave a header with few names, which is then followed by answers.
            follows_names = position > 0 and width(head[position - 1]) > 1 and not names_a_role
            is_answers = follows_names and are_answers(row[1:], head[position + 1 :])
            return position - 1 if is_answers else position
    return 0


def are_answers(names: Sequence[str], below: Iterable[Sequence[str]]) -> bool:
    """Whether most of a row's cells are numbers, or words that also occur ``below`` it.

    Numbers that rise from left to right are ids.
    """
    texts = pd.Index([name.strip() for name in names if name.strip()], dtype="str")
    values = as_numbers(texts.str.replace(",", "."))
    if len(values) > 1 and (values % 1 == 0).all() and (np.diff(values) > 0).all():
        return False
    answers = {spelling(cell) for row in below for cell in row}
    is_answer = np.isfinite(values) | texts.map(spelling).isin(answers)
    return bool(is_answer.sum() > len(texts) / 2)


def with_header(
    path: PurePath, body: pd.DataFrame, above: Sequence[Sequence[str]], problems: Sequence[str] = ()
) -> Table:
    """The table whose header is the last of the rows ``above`` its body."""
    names = [name.strip() for name in above[-1]][: body.shape[1]]
    names += [""] * (body.shape[1] - len(names))
    body.columns = names
    is_used = [bool(name) or body.iloc[:, p].notna().any() for p, name in enumerate(names)]
    body = body if all(is_used) else body.iloc[:, is_used]
    left_out = {}
    if body.shape[1] and all(body.iloc[:, p].hasnans for p in range(body.shape[1])):
        blank = body.isna().all(axis=1)
        left_out["blank rows"] = int(blank.sum())
        body = body[~blank]
    ends_in_text = body.shape[1] > 1 and isinstance(body.dtypes.iloc[-1], pd.StringDtype)
    if ends_in_text and (like_header := body.iloc[:, -1] == body.columns[-1]).any():
        suspects = body[like_header]  # joined files
        cells = suspects.astype("str").fillna("").apply(lambda c: c.str.strip(' "\ufeff'))
        again = suspects.index[(cells == suspects.columns).all(axis=1)]
        if len(again):
            left_out["rows that repeat the header"] = len(again)
            body = body.drop(again)
    titles = sum(width(row) > 0 for row in above[:-1])
    notes = (
        (f"Skipped {counted(titles, 'row')} above the header of {path.name}.",) if titles else ()
    )
    account = Account(sum(left_out.values()), left_out=left_out, notes=notes)
    return Table(path, body, account, (*problems, *_units(body.iloc[:, :20])), len(above) + 1)


def _units(body: pd.DataFrame) -> Iterator[str]:
    """A row of units would otherwise become an item, and its cells classes."""
    if len(body) < 4 or body.shape[1] < 2:
        return
    is_number = body.head(HEAD).apply(
        lambda c: pd.to_numeric(c, errors="coerce").notna() | c.isna()
    )
    if not is_number.iloc[0].any() and is_number.iloc[1:].all(axis=None):
        yield f"Row {body.index[0]} holds text above columns of numbers. Keep one header row."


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
    if len(content) > LONGEST_ROW and len(too_many := _long_rows(body)):
        limit = f"the limit, {LONGEST_ROW // 2**20} MiB"
        problems.append(f"The text is longer than {limit}, in {errors.rows(too_many)}.")
    if not header:
        return Table(path, body, problems=tuple(problems))
    if unsplit and not problems:
        problems.append(
            f"There is no {separator!r} in {errors.rows(unsplit)}, unlike in the others."
        )
    if (overflow := body.iloc[:, len(above[-1]) :].notna().any(axis=1)).any():
        problems.append(
            f"There are more cells than the header's {len(above[-1])} in "
            f"{errors.rows(body.index[overflow])}. A cell that holds {separator!r} needs quotes."
        )
    return with_header(path, body.reindex(columns=range(len(above[-1]))), above, problems)


def _long_rows(body: pd.DataFrame) -> pd.Index:
    is_text = [isinstance(dtype, pd.StringDtype) for dtype in body.dtypes]
    texts = [pa.chunked_array(pa.array(cells)) for _, cells in body.loc[:, is_text].items()]
    if sum(map(_longest, texts)) <= LONGEST_ROW:
        return body.index[:0]
    lengths = [pc.binary_length(cells).fill_null(0).to_numpy() for cells in texts]
    return body.index[np.sum(lengths, axis=0) > LONGEST_ROW]


def _longest(cells: pa.ChunkedArray) -> int:
    return max((pc.max(pc.binary_length(chunk)).as_py() or 0 for chunk in cells.chunks), default=0)


def _may_hold_line_breaks(content: bytes) -> bool:
    """Only a cell in quotes can. Some programs put just the header's names in quotes."""
    header = _QUOTED_NAMES.match(content)
    return content.find(b'"', header.end() if header else 0) >= 0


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
    table, uneven = _arrow_rows(
        content, separator, n_columns, threads=len(content) > _BYTES_FOR_THREADS
    )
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
            newlines_in_values=_may_hold_line_breaks(content),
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
        return pa.chunked_array(map(_integers, pa.chunked_array(texts).chunks), pa.int64())
    except ValueError:
        return texts


def _integers(texts: pa.Array) -> pa.Array:
    numbers = texts.cast(pa.int64())
    # The cast also accepts 007, 0x7 and -0, all of which start with a zero that is not needed.
    padded = pc.and_(pc.less(texts, "1"), pc.greater(pc.binary_length(texts), 1))
    odd = texts.filter(padded)  # negative numbers too
    if not odd.equals(numbers.filter(padded).cast(odd.type)):
        raise ValueError("Some are not written as integers are.")
    return numbers


def _stray_quote(content: bytes, separator: str, n_rows: int) -> list[str]:
    """Arrow lets an open quote swallow the rows up to the next one, without any error."""
    if not _may_hold_line_breaks(content) or content.count(b"\n", 0, -1) < n_rows:  # a row per line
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
