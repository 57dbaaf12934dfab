"""Reading votes as the flags say, or as a fit's first votes were read."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.cli.files import PARQUET
from crowd_models.data.annotations import Annotations
from crowd_models.data.classes import typed
from crowd_models.io.options import FILE_NAME
from crowd_models.io.paths import find_files
from crowd_models.io.questions import QuestionError
from crowd_models.io.reading import read

RECORD = "reading"
"""The attribute of a saved fit that holds the flags with which its first votes were read."""

_REMEMBERED = (
    *("format", "item", "worker", "label", "header", "repeats", "workers", "count", "tag"),
    *("missing", "sheet", "encoding", "where", "answers", "scale", "tags", "separator"),
)
_ABOUT_ANSWERS = ("repeats", "tag", "missing", "answers", "scale", "tags", "separator")
_UNSET = {"header": True, "encoding": "utf-8-sig"}
_FILE_PER_WORKER = "file_per_worker"
_OWN_HEADERS = (b"item,worker,score", b"item,worker,label\n", b"item,worker,label\r")


def input_files(args: Namespace) -> list[Path]:
    """The files of votes, with folders and patterns expanded."""
    for path in map(Path, args.votes):
        if path.is_dir() and any(file.suffix in PARQUET for file in path.rglob("*")):
            raise InputError(
                f"{path} is a folder. To fit all its Parquet files on Dask, use fit with "
                "--cluster local, or --cluster and a scheduler's address. To read them into "
                f"memory, name the files, as in {path / '*.parquet'}."
            )
    return find_files(args.votes, args.gold).paths if args.votes else []


def read_votes(args: Namespace, **fixed: Any) -> Annotations:
    input_files(args)
    classes = getattr(args, "classes", None)
    classes = None if classes is None else typed(pd.Index(classes, dtype="str"))
    options: dict[str, Any] = {"gold": args.gold, "classes": classes}
    return read(args.votes, **_given(args) | options | fixed)


def record_of(args: Namespace, data: Annotations) -> str:
    """How these votes were read, for `read_batch`."""
    names = {name for path in input_files(args) for name in (path.stem, path.parent.name)}
    by_file = len(data.workers) <= len(names) and names.issuperset(map(str, data.workers))
    return json.dumps(_given(args) | ({_FILE_PER_WORKER: True} if by_file else {}))


def read_batch(args: Namespace, earlier: xr.DataTree, **fixed: Any) -> Annotations:
    """Later votes, read as the first were. A flag that is given now replaces the earlier one."""
    record = json.loads(earlier.attrs.get(RECORD, "{}"))
    by_file, given = record.pop(_FILE_PER_WORKER, False), _given(args)
    first = {name: value for name, value in record.items() if name not in given}
    if all(map(_is_in_our_layout, input_files(args))):
        first = {name: value for name, value in first.items() if name in _ABOUT_ANSWERS}
    # UTF-8 read as another encoding raises no error, so it is tried before the earlier one.
    attempts = [{name: value for name, value in first.items() if name != "encoding"}, first, {}]
    if by_file and "worker" not in given:
        attempts.append(first | {"worker": FILE_NAME})
    failure = None
    for flags in (flags for n, flags in enumerate(attempts) if flags not in attempts[:n]):
        try:
            data = read_votes(args, **flags | fixed)
        except InputError as error:
            if flags == first:
                how = f"\nThe fit's first votes were read with {_as_flags(first)}, and so these."
                failure = InputError(f"{error}{how if first else ''}")
                if isinstance(error, QuestionError):  # without the flag, another might be read
                    break
            continue
        if flags:
            print(f"Read as the fit's first votes were: {_as_flags(flags)}.", file=sys.stderr)
        elif failure:
            print(f"Read without {_as_flags(first)}, which do not suit this file.", file=sys.stderr)
        return data
    assert failure is not None
    raise failure


def _given(args: Namespace) -> dict[str, Any]:
    flags = {name: getattr(args, name) for name in _REMEMBERED}
    if conditions := flags["where"]:  # a column that is given twice allows both values
        flags["where"] = {c: ",".join(v for d, v in conditions if d == c) for c, _ in conditions}
    return {name: value for name, value in flags.items() if value != _UNSET.get(name)}


def _is_in_our_layout(path: Path) -> bool:
    """Whether this is a table from ``next`` or ``simulate``, whatever the first file was."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(32).removeprefix(b"\xef\xbb\xbf").startswith(_OWN_HEADERS)


def _as_flags(options: dict[str, Any]) -> str:
    def flag(name: str, value: Any) -> str:
        if isinstance(value, dict):
            return " ".join(f"--{name} {column}={cell}" for column, cell in value.items())
        value = ",".join(value) if isinstance(value, list) else value
        return "--no-header" if name == "header" else f"--{name} {value}"

    return " ".join(flag(*pair) for pair in options.items())
