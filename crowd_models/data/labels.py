"""From the labels that workers gave to what they meant: classes, or numbers on a scale."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from crowd_models._util.errors import InputError, counted, listed, option
from crowd_models.data.frames import as_truth
from crowd_models.data.ids import (
    WHOLE_NUMBER,
    Column,
    as_series,
    as_text,
    factorize,
    is_text,
    match,
    natural_order,
    spelling,
    without_decimals,
)

MAX_CLASSES = 1000
NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def label_column(values: pd.Series | np.ndarray, source: str) -> Column:
    """``factorize`` for labels. A list of one tag is that tag."""
    try:
        return factorize(values)
    except (TypeError, pa.ArrowNotImplementedError):
        cells = values.tolist()
    if any(isinstance(cell, dict) for cell in cells):
        raise InputError(f"The labels in {source} are mappings, not classes.")
    tags = [list(c) if isinstance(c, list | set | np.ndarray) else [c] for c in cells]
    if several := [cell for cell in tags if len(cell) > 1]:
        raise several_tags(several[0], source)
    return factorize([cell[0] if cell else None for cell in tags])


def several_tags(example: Any, source: str) -> InputError:
    return InputError(
        f"Labels in {source} hold several tags, such as {listed([example])}, and a vote is for "
        f"one class. Set {option('answers')} to tags to fit them all, or fit one yes/no question "
        f"per tag with {option('tag')}. If each answer is really one class, list them all in "
        f"{option('classes')}."
    )


def find_classes(label: Column, source: str) -> tuple[Column, list[str]]:
    """The labels with one value per class, in order, and a note on each merger of spellings."""
    n_labels = len(label.values)
    if n_labels > 10 * MAX_CLASSES:  # too many to be spellings, or to be worth a loop
        raise _too_many(label.values, source)
    notes: list[str] = []
    if is_text(label.values):
        label, notes = merge_spellings(label)
    n_classes = len(label.values)
    if n_classes > MAX_CLASSES or n_classes > max(50, np.count_nonzero(label.codes >= 0) / 2):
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


def given_classes(label: Column, classes: Iterable[Any], source: str) -> tuple[Column, list[str]]:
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
    values: list[Any] = texts
    if all(text.lower() in ("true", "false") for text in texts):
        values = [text.lower() == "true" for text in texts]
    elif all(WHOLE_NUMBER.fullmatch(text) and len(text) < 19 for text in texts):
        values = [int(without_decimals(text)) for text in texts]
    elif all(_is_plain_number(text) for text in texts):
        values = [float(text) for text in texts]
    return pd.Index(values) if len(set(values)) == len(texts) else names


def _is_plain_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) and str(float(text)) in (text, text + ".0")


def merge_spellings(label: Column) -> tuple[Column, list[str]]:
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
                f"Counted the spellings {listed(list(group))} as one class, {name[key]!r}."
            )
    return label.renamed(pd.Index([name.get(spelling(t)) for t in texts], dtype="str")), notes


def _refuse_joined_tags(names: list[str], source: str) -> None:
    """A pipe joins tags. A comma does so only if all that it joins are classes too."""
    known = {spelling(name) for name in names}
    for name in names:
        parts = [spelling(part.strip(" '\"")) for part in re.split("[|;,]", name.strip("[]"))]
        is_list = "|" in name.strip("|") or name.startswith(('["', "['"))
        if len(parts) > 1 and (is_list or known.issuperset(parts)):
            raise several_tags(name, source)


def _too_many(labels: pd.Index, source: str) -> InputError:
    are_numbers = pd.notna(pd.to_numeric(as_text(labels[:100]), errors="coerce")).all()
    scale = f" If they are numbers on a scale, set {option('answers')} to ratings." * int(
        are_numbers
    )
    return InputError(
        f"There are {counted(len(labels), 'different label')} in {source}, such as "
        f"{listed(labels[:3])}: they look like free text or ids, not classes. Choose another "
        f"column with {option('label')}, or list the classes, at most {MAX_CLASSES:,}, in "
        f"{option('classes')}.{scale}"
    )


def as_numbers(values: pd.Index) -> np.ndarray:
    """Floats, with NaN for whatever is not a number."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(float, copy=True)
    text = as_text(values).str.strip().str.replace("−", "-")
    return np.array(pd.to_numeric(text, errors="coerce"), float)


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


def true_numbers(truth: Any, what: str, scale: Scale | None = None) -> pd.Series:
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


def known_numbers(sources: list[Any], items: pd.Index, scale: Scale | None = None) -> np.ndarray:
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
