"""From the labels that workers gave to what they meant: classes, or numbers on a scale."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Truth
from crowd_models._util.errors import InputError, counted, listed, option
from crowd_models.data.frames import as_truth
from crowd_models.data.ids import (
    WHOLE_NUMBER,
    Column,
    as_numbers,
    as_series,
    as_text,
    factorize,
    is_text,
    match,
    natural_order,
    spelling,
    without_decimals,
)
from crowd_models.data.values import (
    MARKS_IN_MEMORY,
    Marks,
    answer_column,
    as_cell,
    missing_advice,
    saved_list,
)

MAX_CLASSES = 1000
_NO_VOTE = {
    *("-", "--", "?", "{}", "n/a", "na", "null"),
    *("skip", "skipped", "abstain", "no answer", "error"),
}
_NEGATIVE_CODES = (-1, -9, -99, -999, -9999)
_HIGH_CODES = (99, 999, 9999)
_FREE_TEXT_CLASSES = 50
"""With more classes than this, and under two votes for each, the labels are no classes."""
NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def label_column(values: pd.Series | np.ndarray, source: str) -> Column:
    """`factorize` for classes, without the usual marks for a gap. A list of one is that one."""
    try:
        label, _ = Marks.of(None, MARKS_IN_MEMORY).removed(answer_column(values))
        return as_cell(label, "choice")
    except InputError as error:
        raise InputError(f"In {source}: {error}") from None


def _several_tags(example: str, source: str) -> InputError:
    return InputError(
        f"Labels in {source} hold several tags, such as {listed([example])}, and a vote is for "
        f"one class. Fit them all, with Tags.from_long or read(answers='tags') (--answers tags). "
        "Or fit one yes/no question per tag, with read(tag=) (--tag). If each answer is really one "
        f"class, list them all in {option('classes')}."
    )


def is_like_a_mark(names: pd.Index) -> np.ndarray:
    """Which of these classes many files use for no answer."""
    numbers = as_numbers(names)
    is_code = np.isin(numbers, _NEGATIVE_CODES) & (np.count_nonzero(numbers < 0) == 1)
    ordinary = numbers[np.isfinite(numbers) & ~np.isin(numbers, _HIGH_CODES)]
    is_code |= np.isin(numbers, _HIGH_CODES) & (numbers > 2 * ordinary.max(initial=0))
    return as_text(names).map(spelling).isin(_NO_VOTE) | is_code


def note_on_marks(names: pd.Index, noun: str) -> list[str]:
    """Points out a class or a tag that may be no answer."""
    is_mark = is_like_a_mark(names)
    is_mark |= as_text(names) == "None"  # as Python turns a gap into text
    if noun == "tag":
        is_mark |= as_text(names).map(spelling).isin(["none", "nothing"])
    if not is_mark.any() or np.count_nonzero(~is_mark) < 2:
        return []
    marks = as_text(names[is_mark])
    note = f"Counted {listed(marks)} as a {noun}. If it means no vote, set {missing_advice(marks)}."
    return [note + (" If it means no tags, write [] in its place." if noun == "tag" else "")]


def find_classes(label: Column, source: str) -> tuple[Column, list[str]]:
    """The labels with one value per class, in order, and a note on each merger of spellings."""
    n_labels = len(label.values)
    if n_labels > 10 * MAX_CLASSES:  # too many to be spellings, or to be worth a loop
        raise _too_many(label.values, source)
    notes: list[str] = []
    if is_text(label.values):
        label, notes = merge_spellings(label)
    n_classes = len(label.values)
    if n_classes > MAX_CLASSES or n_classes > max(
        _FREE_TEXT_CLASSES, np.count_nonzero(label.codes >= 0) / 2
    ):
        raise _too_many(label.values, source)
    if not is_text(label.values):
        return label.sorted(), notes
    _refuse_joined_tags(label.values.tolist(), source)
    if len(rare := label.values[label.uses() == 1]) and len(label.codes) > 5 * n_classes:
        notes.append(f"Check for slips: only one vote each is for {listed(rare)}.")
    names = label.values[natural_order(label.values)].tolist()
    names.sort(key=lambda name: float(name) if NUMBER.fullmatch(name) else np.inf)
    classes = pd.Index(names, dtype="str")
    return label.recoded(classes.get_indexer(label.values), classes), notes


def given_classes(
    label: Column, classes: Iterable[Hashable], source: str
) -> tuple[Column, list[str]]:
    """The labels as codes into the classes that the user listed."""
    if isinstance(classes, str):
        raise InputError(f"classes must be a list of classes, not the text {classes!r}.")
    wanted = as_series(classes)
    column = factorize(wanted)
    if (column.codes < 0).any() or column.values.nunique() < len(wanted):
        raise InputError(f"classes must name each class once, and holds {listed(list(wanted))}.")
    if len(wanted) > MAX_CLASSES:
        raise InputError(f"classes names {len(wanted):,} classes; the limit is {MAX_CLASSES:,}.")
    index = column.values[column.codes].rename(None)
    found = match(label.values, index)
    blank = np.asarray(as_text(label.values).str.strip() == "")
    if (unknown := (found < 0) & ~blank).any():
        raise InputError(
            f"The labels in {source} include {listed(label.values[unknown])}, "
            f"which the classes do not: they are {listed(index, 20)}."
        )
    spelt = zip(as_text(label.values)[~blank], as_text(index)[found[~blank]], strict=True)
    notes = [f"Counted {old!r} as {new!r}." for old, new in spelt if without_decimals(old) != new]
    return label.recoded(found, index), notes


def typed(names: pd.Index) -> pd.Index:
    """Classes that came from a file as text, as numbers or booleans if that loses nothing."""
    if not is_text(names):
        return names
    texts = names.tolist()
    values: Sequence[Hashable] = texts
    if all(text.lower() in ("true", "false") for text in texts):
        values = [text.lower() == "true" for text in texts]
    elif all(WHOLE_NUMBER.fullmatch(text) and len(text) < 19 for text in texts):
        values = [int(without_decimals(text)) for text in texts]
    elif all(_is_plain_number(text) for text in texts):
        values = [float(text) for text in texts]
    return pd.Index(values) if len(set(values)) == len(texts) else names


def _is_plain_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) and str(float(text)) in (text, text + ".0")


def merge_spellings(label: Column, noun: str = "class") -> tuple[Column, list[str]]:
    texts = label.values.tolist()
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for text, n in sorted(zip(texts, label.uses().tolist(), strict=True)):
        groups[spelling(text)][text] += n
    groups.pop("", None)
    name, notes = {}, []
    for key, group in groups.items():
        tidy: Counter[str] = Counter()
        for text, n in group.items():
            tidy[" ".join(unicodedata.normalize("NFC", text).split())] += n
        is_number = NUMBER.fullmatch(key) and (len(group) > 1 or not NUMBER.fullmatch(min(tidy)))
        name[key] = key if is_number else tidy.most_common(1)[0][0]
        if len(group) > 1:
            notes.append(
                f"Counted the spellings {listed(list(group))} as one {noun}, {name[key]!r}."
            )
    return label.renamed(pd.Index([name.get(spelling(t)) for t in texts], dtype="str")), notes


def _refuse_joined_tags(names: list[str], source: str) -> None:
    """A pipe joins tags. A comma does so only if all that it joins are classes too."""
    known = {spelling(name) for name in names}
    for name in names:
        parts = [spelling(part.strip(" '\"")) for part in re.split("[|;,]", name.strip("[]"))]
        is_list = name.startswith(("[", "{")) and len(saved_list(name) or ()) > 1
        if is_list or "|" in name.strip("|") or (len(parts) > 1 and known.issuperset(parts)):
            raise _several_tags(name, source)


def _too_many(labels: pd.Index, source: str) -> InputError:
    are_numbers = pd.notna(pd.to_numeric(as_text(labels[:100]), errors="coerce")).all()
    advice = "Ratings.from_long or read(answers='ratings') (--answers ratings)"
    scale = f" If they are numbers on a scale, use {advice}." if are_numbers else ""
    return InputError(
        f"There are {counted(len(labels), 'different label')} in {source}, such as "
        f"{listed(labels[:3])}: they look like free text or ids, not classes. Choose another "
        f"column with {option('label')}, or list the classes, at most {MAX_CLASSES:,}, in "
        f"{option('classes')}.{scale}"
    )


@dataclass(frozen=True, eq=False)
class Scale:
    """Two ends, between which any number is allowed; or all the steps, which may have words."""

    steps: np.ndarray
    words: pd.Index | None = None

    @classmethod
    def of(cls, declared: Iterable[Hashable]) -> "Scale":
        entries = [] if isinstance(declared, str) or not np.iterable(declared) else list(declared)
        column = factorize(entries)
        if len(entries) >= 2 and len(column.values) == len(entries):
            names = column.values[column.codes]
            steps = as_numbers(names)
            if np.isnan(steps).any():
                return cls(np.arange(1.0, len(names) + 1), names)
            if np.isfinite(steps).all() and (np.diff(steps) > 0).all():
                return cls(steps)
        raise InputError(
            f"{option('scale')} must be the two ends, such as (1, 5), or every rating once, from "
            f"low to high; not {declared!r:.80}."
        )

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.steps[0]), float(self.steps[-1])

    def spans(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers >= self.steps[0]) & (numbers <= self.steps[-1])

    def allows(self, numbers: np.ndarray) -> np.ndarray:
        if len(self.steps) == 2:
            return self.spans(numbers)
        return np.isin(numbers.round(9), self.steps.round(9))

    def __str__(self) -> str:
        if self.words is not None:
            return f"which is {listed(self.words, 12)}"
        if len(self.steps) == 2:
            return "which runs from {:g} to {:g}".format(*self.ends)
        return "which is " + ", ".join(f"{step:g}" for step in self.steps[:12])


def true_numbers(truth: Truth, what: str, scale: Scale | None = None) -> pd.Series:
    """Scores by item, from anything that `as_truth` takes. ``what`` names them in messages."""
    truth = truth.dropna() if isinstance(truth, pd.Series) else as_truth(truth)
    truth = truth[truth != ""]
    column = factorize(truth)
    numbers = as_numbers(column.values)
    if scale and scale.words is not None:
        step = match(column.values, scale.words)
        numbers = np.where(step >= 0, step + 1.0, numbers)
    numbers = numbers[column.codes]
    if (bad := ~np.isfinite(numbers)).any():
        fault = "not a number"
    elif scale and (bad := ~scale.spans(numbers)).any():
        fault = f"off the scale, {scale}"
    else:
        return pd.Series(numbers, truth.index)
    raise InputError(
        f"{what} is {fault}: {listed(truth[bad].unique())} for items {listed(truth.index[bad])}."
    )


def known_numbers(
    sources: Sequence[Truth], items: pd.Index, scale: Scale | None = None
) -> np.ndarray:
    """Each item's gold score, or NaN."""
    known = np.full(len(items), np.nan)
    for source in sources:
        truth = true_numbers(source, "Gold", scale)
        item, value = match(truth.index, items), truth.to_numpy()
        if (item < 0).any():
            unknown = truth.index[item < 0].unique()
            raise InputError(f"Gold is given for items that the answers lack: {listed(unknown)}.")
        known[item] = np.where(np.isnan(known[item]), value, known[item])
        if len(twice := np.unique(item[known[item] != value])):
            raise InputError(f"Some items have more than one gold score: {listed(items[twice])}.")
    return known


def storable_scores(known: np.ndarray) -> np.ndarray:
    """`pm.Data` refuses NaN, so an item without a gold score gets infinity."""
    return np.nan_to_num(known, nan=np.inf)


def restored_scores(stored: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(stored), np.nan, stored)
