"""What the commands read and write."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.writing import nearest_existing, writing
from crowd_models.data.annotations import Annotations
from crowd_models.data.classes import typed
from crowd_models.io.reading import read
from crowd_models.io.writing import write_csv

FIT = "fit.nc"
LABELS_FOLDER = "labels.parquet"
PARQUET = (".parquet", ".parq", ".pq")
_READING = (
    *("format", "item", "worker", "label", "header", "gold", "classes", "repeats"),
    *("workers", "count", "tag", "missing", "sheet", "encoding"),
)


def read_votes(args: Namespace, **fixed: Any) -> Annotations:
    for path in map(Path, args.votes):
        if path.is_dir() and any(file.suffix in PARQUET for file in path.rglob("*")):
            raise InputError(
                f"{path} is a folder. To fit all its Parquet files on Dask, use fit with "
                "--cluster local, or --cluster and a scheduler's address. To read them into "
                "memory, name the files."
            )
    options: dict[str, Any] = {name: getattr(args, name, None) for name in _READING}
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
    try:
        tempfile.TemporaryFile(dir=nearest_existing(folder)).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another --out."
        ) from None


def put_table(table: pd.DataFrame, out: Path | None) -> None:
    """Write CSV to a file, or else to standard output."""
    if out is None:
        write_csv(table, sys.stdout)
        return
    with writing(out.parent) as drafts:
        write_csv(table, drafts / out.name)
    print(f"Wrote {out}.", file=sys.stderr)
