"""What the user asked of a read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from crowd_models._util.errors import InputError

FILE_NAME = "filename"
"""As ``worker``: each file holds the votes of the worker that it is named after."""

EVERY = "*"
"""As ``label``: raise a `QuestionError` that lists every question, even if one would be chosen."""

MISSING = (
    *("NA", "NaN", "nan", "NULL", "null", "<NA>"),  # as R, NumPy, SQL and pandas write a gap
    *("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),
)


class Form(NamedTuple):
    """What the readers need to know of a kind of answer."""

    cell: Literal["choice", "number", "set"] = "choice"
    """What a cell of answers holds."""
    is_pair: bool = False
    """Whether an answer is about two items."""
    role: str = "label"
    """The entry of `USUAL_NAMES` by which the column of answers is found."""
    arguments: tuple[str, ...] = ()
    """The arguments of `read` that it takes, of those that not every kind does."""


@dataclass(frozen=True)
class Options:
    """The arguments of `read` once they are checked. ``gold`` is a column."""

    format: str | None = None
    form: Form = field(default_factory=Form)
    item: Any = None
    worker: str | int | None = None
    label: str | int | None = None
    gold: str | int | None = None
    gold_chosen: str | None = None
    time: str | int | None = None
    prompt: str | int | None = None
    about: Mapping[str, str] = field(default_factory=dict)
    """The columns that describe the items, by the flag that names each, such as ``group``."""
    if_present: Collection[str] = ()
    """Those of these flags, and ``time``, that are ignored if no file has the column."""
    where: Mapping[str, Any] = field(default_factory=dict)
    declared: Any = None
    """The classes, the scale or the tags, if the user listed them."""
    repeats: str | None = None
    workers: Sequence[str | int] | None = None
    count: str | int | None = None
    tag: str | None = None
    separator: str = "|"
    missing: Collection[str] = MISSING
    header: bool = True
    sheet: str | None = None
    encoding: str = "utf-8-sig"


def usual_missing(classes: Iterable[Any]) -> list[str]:
    """The usual marks for a gap, except any that is a class."""
    names = list(classes)
    return [mark for mark in MISSING if mark not in names]


EVERY_QUESTION = "To fit them all in one run, use crowd-models fit --questions all."


class QuestionError(InputError):
    """The user has to choose a question. ``choices`` has the arguments of `read` for each."""

    def __init__(self, message: str, choices: Mapping[str, dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.choices = dict(choices or {})
