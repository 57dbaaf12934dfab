"""What a cell of answers can hold: a choice, a number, or a `Structured` value.

Readers turn cells into these, and pass them on as a `Column` without looking inside. So another
type of value needs a subclass of `Structured`, a reader that yields it, and a `Cell` that takes it.
"""

import ast
import json
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.ids import Column, as_numbers, as_series, as_text, factorize, spelling

type Cell = Literal["choice", "number", "set", "text"]
type Missing = Collection[Hashable] | str | float

MARKS_IN_MEMORY = (
    *("NaN", "nan", "<NA>"),  # as NumPy and pandas turn a gap into text
    *("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),
)
MARKS_IN_FILES = ("NA", "NULL", "null", *MARKS_IN_MEMORY)  # as R and SQL write a gap

_EMPTY_LISTS = ("set()", "frozenset()", "character(0)")
_SAVED_LIST = re.compile(
    r"(?:array\(|frozenset\(|c(?=\())?[\[({](.*?)[\])}](?:,\s*dtype=.*)?\)?", re.DOTALL
)
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ENTRY = re.compile(rf"{_QUOTED}|-?[0-9]+\.?[0-9]*")
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_ENTRY.pattern})\)")


class Form(NamedTuple):
    """What the readers need to know of a kind of answer."""

    cell: Cell = "choice"
    is_pair: bool = False
    """Whether an answer is about two items."""
    arguments: tuple[str, ...] = ()
    """The arguments of `read` that it takes, of those that not every kind does."""
    formats: tuple[str, ...] = ()
    """Likewise, of the values of ``format``."""


class Structured:
    """An answer that is more than a number or a word. Equal answers have equal hashes."""


@dataclass(frozen=True)
class Choices(Structured):
    """Any number of options, in the order in which they were given."""

    names: tuple[Hashable, ...] = ()

    def __str__(self) -> str:
        return "|".join(sorted(as_text(pd.Index(self.names, object, tupleize_cols=False))))


@dataclass(frozen=True)
class Unknown(Structured):
    """A mapping or a nested list that no reader understands. It is refused if it is used."""

    text: str

    def __str__(self) -> str:
        return self.text


NOTHING = Choices()


def value_of(cell: object) -> Hashable:
    """A list is `Choices`. Numbers, text, gaps and `Structured` values stay as they are."""
    is_list = list | set | frozenset | np.ndarray
    if isinstance(cell, is_list) and not any(isinstance(part, is_list | Mapping) for part in cell):
        return Choices(tuple(cell.tolist() if isinstance(cell, np.ndarray) else cell))
    if isinstance(cell, is_list | Mapping):
        return Unknown(json.dumps(cell, default=str))
    return cell


def answer_column(cells: pd.Series | np.ndarray) -> Column:
    """`factorize` for answers."""
    series = as_series(cells)
    if series.dtype != object and not isinstance(series.dtype, pd.ArrowDtype):
        return factorize(series)
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, pa.ArrowNotImplementedError):  # lists cannot be hashed
        codes, distinct = pd.factorize(pd.Series(map(value_of, series), dtype=object))
    return with_values(Column(codes.astype(np.int32), distinct), list(map(value_of, distinct)))


def with_values(label: Column, values: Sequence[Hashable]) -> Column:
    """The column with a new value for each old one: equal ones merge, and None goes."""
    if any(isinstance(value, Structured) for value in values):
        return label.renamed(pd.Index(values, object, tupleize_cols=False))
    return label.recoded(*factorize(values))


def as_cell(label: Column, cell: Cell, separator: str = "|") -> Column:
    """The answers in the form that a kind takes: `Choices` for a set, and otherwise one value."""
    if label.values.dtype == object:
        _refuse_unknown(label.values)
    if cell == "set":
        sets = pd.Index(sets_in(label.values, separator), object)
        return label.renamed(sets)
    if label.values.dtype != object:
        return label
    as_one = _as_lines if cell == "text" else _only_choice
    return with_values(label, [as_one(value) for value in label.values])


def _as_lines(value: Hashable) -> Hashable:
    """Tools keep a list of the texts that a worker typed into one box."""
    return "\n".join(map(str, value.names)) if isinstance(value, Choices) else value


def _refuse_unknown(values: pd.Index) -> None:
    if unknown := [str(value) for value in values if isinstance(value, Unknown)]:
        raise InputError(
            f"An answer must be a number, text or a list of those, not a structure such as "
            f"{listed(unknown[:1])}. If that maps workers to their answers, set {option('format')} "
            f"to wide, and name its column in {option('workers')}."
        )


def _only_choice(value: Hashable) -> Hashable:
    """Several choices are joined, which makes a class only if the user lists it."""
    if not isinstance(value, Choices):
        return value
    return value.names[0] if len(value.names) == 1 else str(value) or None


def sets_in(answers: Iterable[object], separator: str) -> list[Choices]:
    """The options in each answer, which is a list, a list saved as text, or text to be split."""
    if not isinstance(separator, str) or not separator:
        raise InputError(f"{option('separator')} must be some text, not {separator!r}.")
    values = list(map(value_of, answers))
    texts = {value.strip() for value in values if isinstance(value, str)} - {""}
    # One tag in brackets, such as [unclear], is no list unless every answer is written so.
    are_lists = any("," in text for text in texts) and all(map(_SAVED_LIST.fullmatch, texts))
    sets = []
    for value in values:
        names: Sequence[Hashable] | None
        if isinstance(value, str):
            names = saved_list(value, needs_quotes=not are_lists)
            names = value.split(separator) if names is None else names
        elif isinstance(value, Choices):
            names = value.names
        else:
            names = value if isinstance(value, tuple) else [value]
        names = [name.strip() if isinstance(name, str) else name for name in names]
        sets.append(Choices(tuple(name for name in names if not pd.isna(name) and name != "")))
    return sets


def saved_list(text: str, *, needs_quotes: bool = True) -> list[str] | None:
    """The entries of a list as JSON, Python, NumPy or R writes one; None for other text."""
    text = text.strip()
    if text in _EMPTY_LISTS:
        return []
    found = _SAVED_LIST.fullmatch(text)
    if not found:
        return None
    inside = _NUMPY_SCALAR.sub(r"\1", found[1])
    between = _ENTRY.sub("", inside)
    if "..." in between.replace(",", " ").split():
        raise InputError(f"A list was cut short when it was saved: {listed([text])}.")
    if between.replace(",", "").strip():
        return None if needs_quotes else [name.strip().strip('"') for name in inside.split(",")]
    try:
        return [_unquoted(entry) for entry in _ENTRY.findall(inside)]
    except (ValueError, SyntaxError):  # a backslash that escapes nothing
        return None


def _unquoted(entry: str) -> str:
    if entry.startswith('"'):
        return json.loads(entry)
    return ast.literal_eval(entry) if entry.startswith("'") else entry


class Marks(NamedTuple):
    """The labels that mean no answer, besides an empty cell."""

    words: tuple[str, ...]
    are_given: bool
    """If so they match by value, in any spelling. The usual ones match only as they are written."""

    @classmethod
    def of(cls, missing: Missing | None, usual: Sequence[str], declared: object = None) -> "Marks":
        """``missing``; or else the usual marks, but for any among the ``declared`` classes."""
        if missing is None:
            names = list(declared) if isinstance(declared, Collection) else []
            kept = {spelling(str(name)) for name in names}
            return cls(tuple(mark for mark in usual if spelling(mark) not in kept), False)
        given = (
            missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
        )
        return cls(tuple(str(mark).strip() for mark in given), True)

    def among(self, values: pd.Index) -> np.ndarray:
        words = pd.Index([word for word in self.words if word], dtype="str")
        found = np.zeros(len(values), bool)
        if self.are_given:
            found |= np.isin(as_numbers(values), as_numbers(words))
        if values.dtype.kind in "iuf" or values.empty:
            return found
        texts = as_text(values).str.strip()
        if self.are_given:
            return found | texts.map(spelling).isin(words.map(spelling))
        return np.asarray(texts.isin(words))

    def removed(self, label: Column) -> tuple[Column, tuple[str, ...]]:
        """The answers without the marks, and a note of those that were found."""
        marked = self.among(label.values)
        if not marked.any():
            return label, ()
        found = listed(as_text(label.values[marked]))
        note = f"Took {found} to mean no vote; {option('missing')} changes that."
        return label.without(marked), (note,)

    def unused(self, labels: Sequence[Column]) -> tuple[str, ...]:
        """A note of the user's marks that match no answer."""
        absent = [
            word
            for word in self.words
            if self.are_given
            and word
            and not any(Marks((word,), True).among(label.values).any() for label in labels)
        ]
        if not absent:
            return ()
        return (f"{option('missing')} lists {listed(absent)}, which matched no answer.",)


def missing_advice(values: pd.Index) -> str:
    """The option that leaves these out, as Python and the command line spell it."""
    marks = as_text(values[:8]).tolist()
    return f"missing={json.dumps(marks, ensure_ascii=False)} (--missing={','.join(marks)})"
