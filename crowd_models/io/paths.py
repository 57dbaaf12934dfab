"""From the names that a user gives, which can be folders and patterns, to the files to read."""

import glob
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from crowd_models._util.arguments import File
from crowd_models._util.errors import InputError, listed, refuse
from crowd_models.data.frames import is_truth
from crowd_models.io.files import SUFFIXES, is_about_the_data

_OUTPUTS = ("labels", "scores", "workers", "groups", "contrasts")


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
