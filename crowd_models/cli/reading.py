"""Reading votes as the flags say, or as a fit's first votes were read."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models.api.reading import read_with_columns
from crowd_models.cli.files import PARQUET
from crowd_models.cli.items import item_columns, item_files, known_of_items
from crowd_models.data.frames import bare
from crowd_models.data.labels import typed
from crowd_models.io.files import find_files
from crowd_models.io.options import FILE_NAME, QuestionError
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.posterior import as_fit

RECORD = "reading"
"""The attribute of a saved fit that holds the flags with which its first votes were read."""

_REMEMBERED = (
    *("format", "item", "worker", "label", "header", "repeats", "workers", "count", "tag"),
    *("missing", "sheet", "encoding", "where", "answers", "scale", "tags", "separator"),
)
_ABOUT_ANSWERS = ("repeats", "tag", "missing", "answers", "scale", "tags", "separator")
_BESIDE = ("time", "group", "pairs", "text")
"""The flags that are remembered if they name a column, which a later file need not have."""
_UNSET = {"header": True, "encoding": "utf-8-sig"}
_FILE_PER_WORKER = "file_per_worker"
_OWN_HEADERS = (b"item,worker,score", b"item,worker,label\n", b"item,worker,label\r")


class Batch(NamedTuple):
    data: Annotations
    known: dict[str, Any]
    """What is known of the items, under the names of the library's arguments."""


def input_files(args: Namespace) -> list[Path]:
    """The files of votes, with folders and patterns expanded."""
    for path in map(Path, args.votes):
        if path.is_dir() and any(file.suffix in PARQUET for file in path.rglob("*")):
            raise InputError(
                f"{path} is a folder. To fit all its Parquet files on Dask, use fit with "
                "--cluster local, or --cluster and a scheduler's address. To read them into "
                f"memory, name the files, as in {path / '*.parquet'}."
            )
    return find_files(args.votes, args.gold, *item_files(args)).paths if args.votes else []


def read_votes(args: Namespace, **fixed: Any) -> Batch:
    data, columns = _read(args, {}, **fixed)
    return Batch(data, known_of_items(args, columns, data, args.item))


def read_new_items(args: Namespace, earlier: xr.DataTree) -> dict[str, Any]:
    """`Batch.known`, when there are no new votes."""
    data = as_fit(earlier, needs_votes=False).data
    return known_of_items(args, {}, data, first_item_flag(earlier))


def first_item_flag(earlier: xr.DataTree) -> str | None:
    """The ``--item`` with which a fit's first votes were read."""
    return _record(earlier).get("item")


def _read(
    args: Namespace, remembered: dict[str, str], **fixed: Any
) -> tuple[Annotations, dict[str, pd.Series]]:
    input_files(args)
    classes = getattr(args, "classes", None)
    classes = None if classes is None else typed(pd.Index(classes, dtype="str"))
    options: dict[str, Any] = {
        "gold": args.gold,
        "gold_chosen": args.gold_chosen,
        "classes": classes,
    }
    about = remembered | _beside(args)
    options |= {"time": about.pop("time", None), "about": about, "if_present": list(remembered)}
    return read_with_columns(args.votes, apart=item_files(args), **_given(args) | options | fixed)


def record_of(args: Namespace, data: Annotations) -> str:
    """How these votes were read, for `read_batch`."""
    names = {name for path in input_files(args) for name in (path.stem, path.parent.name)}
    by_file = len(data.workers) <= len(names) and names.issuperset(map(str, data.workers))
    return json.dumps(_given(args) | _beside(args) | ({_FILE_PER_WORKER: True} if by_file else {}))


def continued_record(args: Namespace, earlier: xr.DataTree) -> str:
    return json.dumps(_beside(args) | _record(earlier))


def _record(earlier: xr.DataTree) -> dict[str, Any]:
    return json.loads(earlier.attrs.get(RECORD, "{}"))


def read_batch(args: Namespace, earlier: xr.DataTree, **fixed: Any) -> Batch:
    """Later votes, read as the first were. A flag that is given now replaces the earlier one."""
    record = _record(earlier)
    beside = {name: record.pop(name) for name in _BESIDE if name in record}
    # The command has no flag for what it cannot use.
    beside = {name: column for name, column in beside.items() if getattr(args, name, "") is None}
    by_file, given = record.pop(_FILE_PER_WORKER, False), _given(args)
    first = {name: value for name, value in record.items() if name not in given}
    if all(map(_is_in_our_layout, input_files(args))):
        first = _for_our_layout(first)
    # UTF-8 read as another encoding raises no error, so it is tried before the earlier one.
    attempts = [{name: value for name, value in first.items() if name != "encoding"}, first, {}]
    if by_file and "worker" not in given:
        attempts.append(first | {"worker": FILE_NAME})
    failure = None
    for flags in (flags for n, flags in enumerate(attempts) if flags not in attempts[:n]):
        try:
            data, columns = _read(args, beside, **flags | fixed)
        except InputError as error:
            if flags == first:
                how = f"\nThe fit's first votes were read with {_as_flags(first)}, and so these."
                failure = InputError(f"{error}{how if first else ''}")
                if isinstance(error, QuestionError):  # without the flag, another might be read
                    break
            continue
        if used := flags | {name: beside[name] for name in columns if name in beside}:
            print(f"Read as the fit's first votes were: {_as_flags(used)}.", file=sys.stderr)
        if failure and not flags:
            print(f"Read without {_as_flags(first)}, which do not suit this file.", file=sys.stderr)
        return Batch(data, known_of_items(args, columns, data, args.item or record.get("item")))
    assert failure is not None
    raise failure


def _given(args: Namespace) -> dict[str, Any]:
    flags = {name: getattr(args, name) for name in _REMEMBERED}
    if conditions := flags["where"]:  # a column that is given twice allows both values
        flags["where"] = {c: ",".join(v for d, v in conditions if d == c) for c, _ in conditions}
    return {name: value for name, value in flags.items() if value != _UNSET.get(name)}


def _beside(args: Namespace) -> dict[str, str]:
    time = getattr(args, "time", None)
    return item_columns(args) | ({} if time is None else {"time": time})


def _for_our_layout(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that still apply to such a table. A worker who was left out stays out."""
    kept = {name: value for name, value in flags.items() if name in _ABOUT_ANSWERS}
    where = {
        key: value
        for key, value in flags.get("where", {}).items()
        if key.endswith("!") and bare(key) in ("item", "worker", "label")
    }
    return kept | ({"where": where} if where else {})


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
