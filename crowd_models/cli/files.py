"""Where the commands write, and the checks made before they do."""

import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from crowd_models._util.errors import InputError, listed
from crowd_models._util.writing import nearest_existing, writing
from crowd_models.io.writing import write_csv

FIT = "fit.nc"
LOCK = ".lock"
SUMMARY = "summary.csv"
LABELS_FOLDER = "labels.parquet"
PARQUET = (".parquet", ".parq", ".pq")


def fit_path(path: Path) -> Path:
    if (path / SUMMARY).is_file() and not (path / FIT).exists():
        folders = sorted(str(fit.parent) for fit in path.glob(f"*/{FIT}"))
        raise InputError(f"{path} holds a fit for each question. Name one: {listed(folders)}.")
    return path / FIT if path.is_dir() else path


def check_writable(folder: Path, names: Sequence[str], inputs: Iterable[Any] = ()) -> None:
    """Find out now, not after a long fit, if these files cannot or should not be written."""
    read_from = {Path(path).resolve() for path in inputs if path is not None}
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder. Choose another --out.")
        if target.resolve() in read_from:
            raise InputError(f"Writing {target} would replace an input. Choose another --out.")
    try:
        tempfile.TemporaryFile(dir=nearest_existing(folder)).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another --out."
        ) from None


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Wait for any other run that continues into ``folder``, so as to read the fit it writes."""
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another run that continues the fit in {folder}.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()  # the file stays, as another run may be waiting on it


def check_out(out: Path | None, *inputs: Any) -> None:
    if out is not None:
        check_writable(out.parent, [out.name], inputs)


def put_table(table: pd.DataFrame, out: Path | None) -> None:
    """Write CSV to a file, or else to standard output."""
    if out is None:
        write_csv(table, sys.stdout)
        return
    with writing(out.parent) as drafts:
        write_csv(table, drafts / out.name)
    print(f"Wrote {out}.", file=sys.stderr)
