"""What the user asked of a read."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

FILE_NAME = "filename"
"""As ``worker``: each file holds the votes of the worker that it is named after."""

MISSING = (
    *("NA", "NaN", "nan", "NULL", "null", "<NA>"),  # as R, NumPy, SQL and pandas write a gap
    *("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),
)


@dataclass(frozen=True)
class Options:
    """The arguments of `read` that concern a single file. ``gold`` is a column."""

    item: str | int | None = None
    worker: str | int | None = None
    label: str | int | None = None
    gold: str | int | None = None
    workers: Sequence[str | int] | None = None
    count: str | int | None = None
    tag: str | None = None
    missing: Collection[str] = MISSING
    header: bool = True
    sheet: str | None = None
    encoding: str = "utf-8-sig"


def usual_missing(classes: Iterable[Any]) -> list[str]:
    """The usual marks for a gap, except any that is a class."""
    names = list(classes)
    return [mark for mark in MISSING if mark not in names]
