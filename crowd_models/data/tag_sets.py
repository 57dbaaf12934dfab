"""From labels that hold several tags to a table of which holds which."""

import ast
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from crowd_models._util import wording
from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted, listed, option
from crowd_models.data.answers import rows_holding
from crowd_models.data.classes import MAX_CLASSES, merge_spellings, typed
from crowd_models.data.frames import as_frame, candidates, split_chosen, truth_column
from crowd_models.data.gold import chosen_words
from crowd_models.data.ids import Column, factorize, is_text, match, plain, spelling
from crowd_models.data.numbers import as_numbers

_LISTS = list | tuple | set | frozenset | np.ndarray


def tag_cells(cells: pd.Series) -> Column:
    """The distinct labels: text, numbers, or tuples of tags."""
    if cells.dtype == object or isinstance(cells.dtype, pd.ArrowDtype):
        cells = pd.Series([tuple(c) if isinstance(c, _LISTS) else c for c in cells], dtype=object)
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, pa.ArrowNotImplementedError):
        raise InputError("A label must be a list of tags, or text that joins them.") from None
    return Column(codes.astype(np.int32), distinct.astype(object))


def split(cell: Any, separator: str) -> list[Any]:
    """The tags of a label. A list that was saved as text is that list."""
    if isinstance(cell, str) and cell.startswith(("[", "(")) and cell.endswith(("]", ")")):
        try:
            saved = ast.literal_eval(cell)
        except (ValueError, SyntaxError):  # a tag in brackets
            saved = None
        if isinstance(saved, _LISTS) and all(isinstance(tag, str | int) for tag in saved):
            cell = saved
    if isinstance(cell, str):
        cell = cell.split(separator)
    tags = list(cell) if isinstance(cell, _LISTS) else [cell]
    tags = [tag.strip() if isinstance(tag, str) else tag for tag in tags]
    return [tag for tag in tags if not pd.isna(tag) and tag != ""]


def joined_tags(column: pd.Series) -> pd.Series:
    """Tuples of tags as text for a file. Any other column stays as it is."""
    if column.dtype != object:
        return column
    return column.map(lambda cell: "|".join(map(str, cell)) if isinstance(cell, tuple) else cell)


def find_tags(
    label: Column, tags: Iterable[Hashable] | None, separator: str, rows: pd.Index, source: str
) -> tuple[pd.Index, np.ndarray, list[str]]:
    """The tags; which of them each distinct label holds; and notes on spellings."""
    if not isinstance(separator, str) or not separator:
        raise InputError(f"{option('separator')} must be some text, not {separator!r}.")
    owner, ticked = _flattened(label.values, separator)
    notes: list[str] = []
    if tags is None:
        if len(ticked.values) > MAX_CLASSES:
            raise InputError(
                f"There are {counted(len(ticked.values), 'different tag')} in {source}, such as "
                f"{listed(ticked.values[:3])}; the limit is {MAX_CLASSES:,}. Check "
                f"{option('label')} and {option('separator')}."
            )
        if is_text(ticked.values):
            ticked, notes = merge_spellings(ticked)
            _refuse_other_separators(ticked.values.tolist(), source)
        ticked = Column(ticked.codes, typed(ticked.values)).sorted()
        names, at = ticked.values, ticked.codes
    else:
        names = _declared(tags)
        at = match(ticked.values, names)[ticked.codes]
        if (at < 0).any():
            bad = np.isin(np.arange(len(label.values)), owner[at < 0])
            raise InputError(
                f"A tag is not among {listed(names, 20)}: "
                f"{listed(ticked.values[np.unique(ticked.codes[at < 0])])} in "
                f"{wording.rows(rows_holding(bad, label, rows))} of {source}."
            )
    sets = np.zeros((len(label.values), len(names)), bool)
    sets[owner, at] = True
    return names.rename("tag"), sets, [note.replace("one class", "one tag") for note in notes]


def true_tags(truth: Any, tags: pd.Index, separator: str = "|") -> pd.DataFrame:
    """Rows of ``item``, ``tag`` and ``truth``, from any form of known tags.

    Where an item's tags are listed, the rest of ``tags`` are absent.
    """
    truth, _ = split_chosen(truth)
    if isinstance(truth, Mapping):
        truth = pd.Series(list(truth.values()), pd.Index(list(truth), tupleize_cols=False), object)
    if not isinstance(truth, pd.Series):
        table = as_frame(truth)
        if _is_by_tag(table, tags):
            table = table.rename_axis(index="item", columns="tag").stack().rename("truth")
            table = table.reset_index()
        columns = [candidates(table.columns, role) for role in ("item", "tags", "truth")]
        if all(len(found) == 1 for found in columns):
            table = table.iloc[:, [found[0] for found in columns]]
            return _present_or_absent(table.set_axis(["item", "tag", "truth"], axis=1))
        truth = truth_column(table)
    owner, ticked = _flattened(truth, separator)
    at = match(ticked.values, tags)
    names = np.append(tags.to_numpy(object), ticked.values[at < 0].to_numpy(object))
    at[at < 0] = np.arange(len(tags), len(names))
    # An item on several rows has the tags of all of them.
    row, ids = pd.factorize(truth.index.to_flat_index())
    present = np.zeros((len(ids), len(names)), np.int8)
    present[row[owner], at[ticked.codes]] = 1
    item, tag = np.indices(present.shape).reshape(2, -1)
    return pd.DataFrame({"item": ids[item], "tag": names[tag], "truth": present.ravel()})


def chosen_tag_words(gold: Any, tags: pd.Index) -> pd.Series | None:
    """`chosen_words`, for any form of known tags."""
    table, words = split_chosen(gold)
    return words if words is None or _is_by_tag(table, tags) else chosen_words(gold)


def _is_by_tag(table: pd.DataFrame, tags: pd.Index) -> bool:
    """Whether the table is of items by tags."""
    return bool((match(table.columns, tags) >= 0).all())


def known_tags(sources: list[Any], items: pd.Index, tags: pd.Index, separator: str) -> np.ndarray:
    """Gold, items by tags: 1 for present, 0 for absent, -1 for unknown."""
    known = np.full((len(items), len(tags)), -1, np.int8)
    for source in sources:
        table = true_tags(source, tags, separator)
        item, tag = match(table["item"], items), match(table["tag"], tags)
        if (item < 0).any():
            unknown = table["item"][item < 0].unique()
            raise InputError(f"Gold is given for items that the answers lack: {listed(unknown)}.")
        if (tag < 0).any():
            raise InputError(
                f"Gold has tags that no answer mentions: {listed(table['tag'][tag < 0].unique())}. "
                f"If one is missing, list them all in {option('tags')}."
            )
        truth = table["truth"].to_numpy()
        known[item, tag] = np.where(known[item, tag] < 0, truth, known[item, tag])
        if len(twice := np.unique(item[known[item, tag] != truth])):
            raise InputError(f"Gold has a tag both present and absent for {listed(items[twice])}.")
    return known


def _flattened(labels: Iterable[Any], separator: str) -> tuple[np.ndarray, Column]:
    """Every tag of every label, and the position of its label."""
    lists = [split(cell, separator) for cell in labels]
    owner = np.repeat(np.arange(len(lists)), [len(tags) for tags in lists])
    return owner, factorize([tag for tags in lists for tag in tags])


def _declared(tags: Iterable[Hashable]) -> pd.Index:
    names = pd.Index([] if isinstance(tags, str) else list(tags), tupleize_cols=False)
    if not 0 < len(names) <= MAX_CLASSES or names.hasnans or not plain(names).is_unique:
        raise InputError(f"{option('tags')} must list each tag once, not {tags!r:.80}.")
    return plain(names).rename(None)


def _present_or_absent(table: pd.DataFrame) -> pd.DataFrame:
    column = factorize(table["truth"].replace({True: 1, False: 0}))
    numbers = as_numbers(typed(column.values))
    if (bad := ~np.isin(numbers, (0, 1))).any():
        raise InputError(f"The truth of a tag is 1 or 0, not {listed(column.values[bad])}.")
    given = column.codes >= 0
    return table[given].assign(truth=numbers[column.codes[given]].astype(np.int8))


def _refuse_other_separators(names: list[str], source: str) -> None:
    """A name is several tags if some of what it joins is a tag by itself."""
    known = {spelling(name) for name in names}
    for name in names:
        for mark in re.findall("[|;,]", name):
            if any(spelling(part) in known for part in name.split(mark)):
                raise InputError(
                    f"{listed([name])} in {source} looks like several tags. If so, set "
                    f"{option('separator')} to {mark!r}; if not, list them all in {option('tags')}."
                )
