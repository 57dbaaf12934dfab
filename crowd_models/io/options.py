"""What the user asked of a read."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from crowd_models.data.frames import QuestionError as QuestionError
from crowd_models.data.values import MARKS_IN_FILES, Cell, Form, Marks, Missing

FILE_NAME = "filename"
"""As ``worker``: each file holds the votes of the worker that it is named after."""
EVERY = "*"
"""As ``label``: raise a `QuestionError` that lists every question, even if one would be chosen."""
EVERY_QUESTION = "To fit them all in one run, use crowd-models fit --questions all."

type Wanted = Hashable | Sequence[Hashable]
"""A column, by name or by position; or several, in a list or joined by commas."""


@dataclass(frozen=True)
class Options:
    """The arguments of `read` once they are checked. ``gold`` is a column."""

    format: str | None = None
    form: Form = field(default_factory=Form)
    item: str | int | Sequence[str | int] | None = None
    worker: str | int | None = None
    label: str | int | None = None
    time: str | int | None = None
    prompt: str | int | None = None
    gold: str | int | None = None
    gold_chosen: str | None = None
    about: Mapping[str, str] = field(default_factory=dict)
    """The columns that describe the items, by the flag that names each, such as ``group``."""
    if_present: Collection[str] = ()
    """Those of these flags, and ``time``, that are ignored if no file has the column."""
    where: Mapping[str, object] = field(default_factory=dict)
    declared: Iterable[Hashable] | None = None
    """The classes, the scale, the tags or the winners' codes, if the user listed them."""
    repeats: str | None = None
    workers: Sequence[str | int] | None = None
    count: str | int | None = None
    tag: str | None = None
    style: str | None = None
    separator: str = "|"
    missing: Missing | None = None
    header: bool = True
    sheet: str | None = None
    encoding: str = "utf-8-sig"

    @property
    def cell(self) -> Cell:
        """What the file's cells hold. With ``tag`` that is sets, though the kind gets yes or no."""
        return self.form.cell if self.tag is None else "set"

    @property
    def marks(self) -> Marks:
        return Marks.of(self.missing, MARKS_IN_FILES, self.declared)

    @property
    def question(self) -> str | int | None:
        """The ``label``, if it names one."""
        return None if self.label == EVERY else self.label
