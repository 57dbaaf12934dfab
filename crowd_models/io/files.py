"""From the names that a user gives to the tables in those files."""

import bz2
import copy
import glob
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from crowd_models._util.arguments import File
from crowd_models._util.errors import InputError, listed, option, refuse
from crowd_models.data.answers import Account
from crowd_models.data.frames import as_frame, candidates, is_truth
from crowd_models.data.ids import as_text
from crowd_models.io.options import Options
from crowd_models.io.tables import HEAD, Table, delimited, header_position, with_header

MAX_UNPACKED = 2**29
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_INSPECT = ".eval"
_ZSTANDARD = 93  # its number among the methods of a zip
_PACKED: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_OF_SPANS = (".ann", ".conll", ".iob", ".bio")
SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".zip"),
    _INSPECT,
    *_OF_SPANS,
    *_PACKED,
    *WORKBOOKS,
)
"""Of the files that are taken from a folder or a pattern."""
_UNREAD = (*_PACKED, ".tgz", ".zst", ".7z", ".tar", ".feather", ".arrow", ".pkl", ".npy")
_DAMAGE = zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError, CalamineError
_SPACE = re.compile(r"\s*")
_INEXACT = 1e15
_ABOUT_THE_DATA = ("readme", "license", "licence", "instructions")
_OUTPUTS = ("labels", "scores", "workers", "groups", "contrasts", "judges_by_item")


def load(path: Path, options: Options) -> list[Table]:
    """The table in a file, or one for each file in a zip. That of an empty file has no columns."""
    try:
        if unpack := _PACKED.get(path.suffix.lower()):
            return [_table(path.with_suffix(""), _unpacked(path, unpack), options)]
        if path.suffix.lower() == _INSPECT:
            return [_inspect_log(path)]
        if path.suffix.lower() != ".zip":
            return [_table(path, path, options)]
        with _archive(path) as archive:
            members = [
                name
                for name in sorted(archive.namelist())
                if not name.endswith("/") and not PurePath(name).name.startswith(".")
            ]
            others = [name for name in members if is_about_the_data(PurePath(name))]
            tables = [_member(path, archive, n, options) for n in members if n not in others]
            if not tables:
                raise InputError("The zip holds no table.")
            skipped = Account(notes=(f"Did not read {listed(others)}.",) if others else ())
            return [replace(table, account=table.account + skipped) for table in tables]
    except _DAMAGE as error:
        raise _damaged(error) from None
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror or error}.") from None
    except RecursionError:
        raise InputError("The JSON is nested too deeply: keep it under 500 levels.") from None


def is_about_the_data(path: PurePath) -> bool:
    return path.name.partition(".")[0].casefold() in _ABOUT_THE_DATA


def _unpacked(path: Path, unpack: Callable[[Path], io.BufferedIOBase]) -> io.BytesIO:
    with unpack(path) as file:
        content = file.read(MAX_UNPACKED + 1)
    if len(content) > MAX_UNPACKED:
        raise InputError(
            f"The file unpacks to more than the limit, {MAX_UNPACKED // 2**20} MiB. Unpack it."
        )
    return io.BytesIO(content)


def _damaged(error: Exception) -> InputError:
    return InputError(f"The file is damaged, or not what its name says: {error}")


def _archive(source: Path | io.BytesIO) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(source)
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED:
        archive.close()
        raise InputError(
            f"The file unpacks to {size / 2**20:,.0f} MiB, and the limit is "
            f"{MAX_UNPACKED // 2**20} MiB. Unpack it, or save it as CSV or Parquet."
        )
    return archive


def _member(path: Path, archive: zipfile.ZipFile, name: str, options: Options) -> Table:
    try:
        content = archive.read(name)
    except RuntimeError as error:  # a password, or a method of compression that Python lacks
        raise _damaged(error) from None
    try:
        return _table(path / name, io.BytesIO(content), options)
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None


def _inspect_log(path: Path) -> Table:
    """As Inspect's JSON log, but without the transcripts, which can run to gigabytes."""
    with zipfile.ZipFile(path) as archive:
        if not {"header.json", "summaries.json"} <= set(archive.namelist()):
            raise InputError("This is not the log of an Inspect run that has ended.")
        try:
            log = _json_member(archive, "header.json")
            log["samples"] = _json_member(archive, "summaries.json")
        except (TypeError, ValueError, RuntimeError) as error:
            raise _damaged(error) from None
    return Table(path, pd.DataFrame([log], [1], dtype=object))


def _json_member(archive: zipfile.ZipFile, name: str) -> Any:
    member = archive.getinfo(name)
    if member.file_size > MAX_UNPACKED:
        raise ValueError(f"{name} unpacks to more than {MAX_UNPACKED // 2**20} MiB.")
    if member.compress_type != _ZSTANDARD:
        return json.loads(archive.read(member))
    # Before Python 3.14, zipfile can only hand over the packed bytes.
    packed = copy.copy(member)
    packed.compress_type = zipfile.ZIP_STORED
    packed.file_size = member.compress_size
    del packed.CRC
    content = pa.decompress(archive.read(packed), member.file_size, "zstd", asbytes=True)
    if zlib.crc32(content) != member.CRC:
        raise ValueError(f"{name} fails its checksum.")
    return json.loads(content)


def _table(path: PurePath, source: Path | io.BytesIO, options: Options) -> Table:
    suffix = path.suffix.lower()
    if suffix in _OF_SPANS:
        raise InputError(
            f"This file holds spans. Set {option('answers')} to spans, and do not zip it."
        )
    if suffix in _UNREAD:
        raise InputError(f"Cannot read a {suffix} file. Unpack it, or save it as CSV or Parquet.")
    if suffix in (".parquet", ".pq"):
        return _parquet(path, source)
    content = source.read_bytes() if isinstance(source, Path) else source.getvalue()
    if suffix in WORKBOOKS:
        return _workbook(path, content, options)
    content = _as_utf8(content, options.encoding)
    if not content or content.isspace() or content[:8].strip() == b'""':  # pandas's empty table
        return Table(path, pd.DataFrame())
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json(path, content.decode(), options)
    return delimited(path, content, options.header)


def _as_utf8(content: bytes, encoding: str) -> bytes:
    advice = f"Name its encoding with {option('encoding')}, such as cp1252 or utf-16."
    try:
        if not (encoding == "utf-8-sig" and content.isascii()):  # spares a large file two copies
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError:
        raise InputError(
            f"The file is not {encoding.removesuffix('-sig')} text. {advice}"
        ) from None
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. {advice}") from None
    if b"\0" in content:
        raise InputError(f"The file holds NUL characters, which text does not. {advice}")
    return content


def _parquet(path: PurePath, source: Path | io.BytesIO) -> Table:
    try:
        with pyarrow.parquet.ParquetFile(source) as file:
            frame = as_frame(file.read())
    except pa.ArrowException as error:
        raise _damaged(error) from None
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    return Table(path, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _json(path: PurePath, text: str, options: Options) -> Table:
    """One JSON value, or one per line. Rows are the objects, numbered from 1."""
    records = []
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except ValueError as error:  # also for a number of thousands of digits
            raise InputError(f"This is not valid JSON. {error}.") from None
        records += value if isinstance(value, list) else [value]
    if odd := [n for n, record in enumerate(records, 1) if not isinstance(record, dict)]:
        raise InputError(f"Each record must be a JSON object, and these are not: {listed(odd)}.")
    if len(records) == 1 and {type(value) for value in records[0].values()} == {dict}:
        return _keyed(path, records[0], options)
    by_column = len(records) == 1 and all(isinstance(v, list) for v in records[0].values())
    if by_column and len(records[0]) == 1:  # {"tasks": [...]}
        return _json(path, json.dumps(*records[0].values()), options)
    if by_column and len({len(column) for column in records[0].values()}) > 1:
        raise InputError("The JSON has one list per column, and their lengths differ.")
    frame = pd.DataFrame(records[0] if by_column else records, dtype=object)
    return Table(path, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _keyed(path: PurePath, mapping: dict[str, dict[str, object]], options: Options) -> Table:
    """``{column: {row: cell}}``, as pandas writes; or ``{item: {worker: label}}``, either way."""
    rows = [{"": key} | cells for key, cells in mapping.items()]
    if any(candidates(list(mapping), role) for role in ("item", "worker", "label")):
        frame = pd.DataFrame(mapping, dtype=object)
    elif options.format or options.label or candidates(list(rows[0]), "label"):
        frame = pd.DataFrame(rows, dtype=object)
    else:
        raise InputError(
            f"The JSON maps {listed(list(mapping), 3)} to objects. If those keys are items, set "
            f"{option('format')} to wide; if they are workers, to by_worker. If each object "
            "lists an item's workers and answers, name those fields with "
            f"{option('worker')} and {option('label')}."
        )
    return Table(path, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _workbook(path: PurePath, content: bytes, options: Options) -> Table:
    if zipfile.is_zipfile(io.BytesIO(content)):
        _archive(io.BytesIO(content)).close()
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = book.sheet_names
    if options.sheet is None and len(names) > 1:  # one of a single column is notes
        names = [name for name in names if book.get_sheet_by_name(name).width > 1]
    elif options.sheet is not None:
        names = [name for name in names if name == options.sheet]
    if len(names) != 1:
        raise InputError(
            f"Choose a sheet with {option('sheet')}: they are {listed(book.sheet_names, 20)}."
        )
    grid = book.get_sheet_by_name(names[0]).to_python(skip_empty_area=False)
    if not grid:
        raise InputError("The sheet is empty.")
    shown = [[_as_shown(cell) for cell in row] for row in grid]
    cells = pd.DataFrame(shown, pd.RangeIndex(1, len(grid) + 1), dtype=object).apply(as_text)
    body = cells.where(cells != "")
    if options.header:
        head = cells.head(HEAD).to_numpy().tolist()
        n = header_position(head) + 1
        table = with_header(path, body.iloc[n:], head[:n])
    else:
        table = Table(path, body)
    notes = (f"Read the sheet {names[0]!r} of {path.name}.",) if len(book.sheet_names) > 1 else ()
    return replace(table, account=table.account + Account(notes=notes))


def _as_shown(cell: object) -> object:
    """A spreadsheet keeps 15 digits of a number, so a longer one must not pass for an exact id."""
    return f"{cell:.14E}" if isinstance(cell, int | float) and cell >= _INEXACT else cell


class Files(NamedTuple):
    paths: list[Path]
    notes: tuple[str, ...]
    """What each folder or pattern gave. There are none if the user named every file."""


def find_files(given: File | Iterable[File], *others: object) -> Files:
    """The files to read. The ``others``, such as gold, are not taken from a folder or a pattern."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if hasattr(given, "columns") or not all(isinstance(name, str | PathLike) for name in names):
        raise InputError("read takes paths. For a table in memory, use Annotations.from_long.")
    apart = {Path(x).expanduser().resolve() for x in others if isinstance(x, str | PathLike)}
    paths, notes = [], []
    for path in (Path(name).expanduser() for name in names):
        if (found := _matches(path)) is None:
            paths.append(path)
            continue
        tables = [file for file in found if _holds_votes(file) and file.resolve() not in apart]
        unread = [file.name for file in found if file not in tables]
        skipped = f" Did not read {listed(unread)}." if unread else ""
        if not tables:
            raise InputError(f"{path}: There are no files of votes.{skipped}")
        paths += tables
        notes.append(f"From {path}, read {listed([file.name for file in tables])}.{skipped}")
    if not paths:
        raise InputError("There are no files to read.")
    again = pd.Index([path.resolve() for path in paths]).duplicated()
    refuse(f"{p} is listed twice." for p, twice in zip(paths, again, strict=True) if twice)
    return Files(paths, tuple(notes))


def _matches(path: Path) -> list[Path] | None:
    """What is in a folder, or what a pattern matches; None for a plain name."""
    if path.is_dir():
        return _inside(path)
    if path.exists() or glob.escape(str(path)) == str(path):
        return None
    return sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207


def _inside(folder: Path) -> list[Path]:
    """A folder's entries; or, if it has no table of its own, those of its subfolders."""
    entries = sorted(folder.glob("[!.]*"))
    if any(map(_holds_votes, entries)):
        return entries
    return [file for entry in entries for file in (_inside(entry) if entry.is_dir() else [entry])]


def _holds_votes(file: Path) -> bool:
    name = file.name.partition(".")[0]
    is_output = file.stem in _OUTPUTS and file.with_name("fit.nc").exists()
    is_other = is_output or is_truth(name) or is_about_the_data(file)
    is_lock = name.startswith("~$")  # Excel's, beside an open workbook
    return file.is_file() and file.suffix.lower() in SUFFIXES and not (is_other or is_lock)
