"""What the commands read and write. An earlier file stays whole until all the new ones are."""

import signal
import sys
import tempfile
import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models.data.annotations import Annotations
from crowd_models.data.classes import typed
from crowd_models.io.reading import read
from crowd_models.io.writing import write_csv

FIT = "fit.nc"


def read_votes(args: Namespace, **fixed: Any) -> Annotations:
    names = list(signature(read).parameters)[1:]
    options: dict[str, Any] = {name: getattr(args, name, None) for name in names}
    if options["classes"] is not None:
        options["classes"] = typed(pd.Index(options["classes"], dtype="str"))
    return read(args.votes, **options | fixed)


def fit_path(path: Path) -> Path:
    return path / FIT if path.is_dir() else path


def check_writable(folder: Path, names: Sequence[str], inputs: Iterable[Any] = ()) -> None:
    """Find out now, not after a long fit, if these files cannot or should not be written."""
    read_from = {Path(path).resolve() for path in inputs if path is not None}
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder. Choose another --out.")
        if target.resolve() in read_from:
            raise InputError(f"Writing {target} would replace an input. Choose another --out.")
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        tempfile.TemporaryDirectory(dir=existing, prefix=".writing-").cleanup()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another --out."
        ) from None


@contextmanager
def writing(folder: Path) -> Iterator[Path]:
    """A hidden folder, whose files move into ``folder`` once all are written."""
    # Until then a new folder does not exist either.
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryDirectory(dir=existing, prefix=".writing-") as drafts:
        yield Path(drafts)
        with _uninterrupted():
            folder.mkdir(parents=True, exist_ok=True)
            for draft in list(Path(drafts).iterdir()):
                draft.replace(folder / draft.name)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C for a moment, so that it cannot leave files of two runs side by side."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def put_table(table: pd.DataFrame, out: Path | None) -> None:
    """Write CSV to a file, or else to standard output."""
    if out is None:
        write_csv(table, sys.stdout)
        return
    with writing(out.parent) as drafts:
        write_csv(table, drafts / out.name)
    print(f"Wrote {out}.", file=sys.stderr)
