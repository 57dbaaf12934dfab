"""What a command prints, where it writes, and the checks made before it does."""

import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock, Timeout

from crowd_models._util.errors import InputError, listed
from crowd_models._util.writing import nearest_existing, writing

if TYPE_CHECKING:
    import pandas as pd

FIT = "fit.nc"
LOCK = ".lock"
SUMMARY = "summary.csv"
LABELS_FOLDER = "labels.parquet"
PARQUET = (".parquet", ".parq", ".pq")


class Result(NamedTuple):
    """What a command found. It returns this, and prints only what should be seen while it works."""

    lines: Sequence[object] = ()
    tables: Mapping[Path | None, "pd.DataFrame"] = {}
    """By their file. None is standard output."""
    remarks: Sequence[object] = ()
    """For standard error, where they stay out of a table."""
    figures: Mapping[str, object] = {}
    """For ``--json``: what the lines say in words. A line that is a record needs no entry."""
    status: int = 0

    def show(self) -> None:
        from crowd_models.io.writing import joined_tags, write_csv, write_table

        for line in self.lines:
            print(line)
        for path, table in self.tables.items():
            if path is None:
                write_csv(table.apply(joined_tags), sys.stdout)
                continue
            with writing(path.parent) as drafts:
                write_table(table, drafts / path.name)
            print(f"Wrote {path}.", file=sys.stderr)
        for remark in self.remarks:
            print(remark, file=sys.stderr)

    def show_json(self) -> None:
        """Write the files, and print all the rest as one object."""
        from crowd_models.cli.as_json import as_json, record_of

        files = [path for path in self.tables if path is not None]
        Result(tables={path: self.tables[path] for path in files}).show()
        said = [*self.lines, *self.remarks]
        found = {name: value for line in said for name, value in record_of(line).items()}
        if None in self.tables:
            found["rows"] = self.tables[None]
        if files:
            found["files"] = files
        print(as_json(found | dict(self.figures) | {"text": "\n".join(map(str, said)).strip()}))


def has_questions(folder: Path) -> bool:
    """Whether this is what a run with ``--questions`` wrote."""
    return (folder / SUMMARY).is_file() and not (folder / FIT).exists()


def fit_path(path: Path) -> Path:
    if has_questions(path):
        folders = sorted(str(fit.parent) for fit in path.glob(f"*/{FIT}"))
        raise InputError(f"{path} holds a fit for each question. Name one: {listed(folders)}.")
    return path / FIT if path.is_dir() else path


def saved_fits(names: Sequence[str]) -> list[Path]:
    """The fits that these name, or none if they name votes."""
    paths = [path / FIT if (path / FIT).exists() else path for path in map(Path, names)]
    return paths if all(path.suffix == ".nc" for path in paths) else []


def check_writable(folder: Path, names: Sequence[str], inputs: Iterable[Path | None] = ()) -> None:
    """Find out now, not after a long fit, if these files cannot or should not be written."""
    read_from = {path.resolve() for path in inputs if path is not None}
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder. Choose another --out.")
        if target.resolve() in read_from:
            raise InputError(f"Writing {target} would replace an input. Choose another --out.")
    try:
        tempfile.TemporaryFile(dir=nearest_existing(folder)).close()
    except OSError as error:
        reason = error.strerror
        raise InputError(f"Cannot write in {folder}: {reason}. Choose another --out.") from None


def check_out(out: Path | None, *inputs: Path | None) -> None:
    if out is not None:
        check_writable(out.parent, [out.name], inputs)


def refuse_to_mix(out: Path, names: Iterable[str], how: str) -> None:
    """This run would not replace these files, so they would pass for its results."""
    if left := [name for name in names if (out / name).exists()]:
        raise InputError(
            f"{out} holds {' and '.join(left)}, as a run {how} writes, and this run "
            "would leave that beside its own files. Remove it, or choose another --out."
        )


@contextmanager
def taking_turns(out: Path, continues: bool) -> Iterator[None]:
    """A run that continues a fit must not read it while another is about to replace it.

    The folders of a study's questions share the study's lock, since one run can write them all.
    """
    above = out.resolve().parent
    folder = above if has_questions(above) else out
    is_shared = continues or has_questions(folder) or (folder / LOCK).exists()
    if not (is_shared and folder.is_dir()):
        yield
        return
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another run that writes in {folder}.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()  # the file stays, as another run may be waiting on it
