"""Ids and answers as files hold them: with stray spaces, marks for a gap, and lists of tags."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.ids import (
    SCIENTIFIC,
    Column,
    as_text,
    factorize,
    is_text,
    spelling,
    without_decimals,
)
from crowd_models.data.votes import RawVotes
from crowd_models.io.delimited import integers_if_plain
from crowd_models.io.options import Options
from crowd_models.io.writing import unguarded

NO_TAGS = "|"
"""An answer that ticks no box: a "no" for every tag, and otherwise no vote."""


def written(cells: pd.Series) -> pd.Series:
    """Cells of any type as text, as a CSV file would hold them, with tags joined by a pipe."""
    if cells.dtype != object:
        return cells
    return cells.map(_written, na_action="ignore").astype("str")


def _written(cell: Any) -> str:
    if isinstance(cell, list | np.ndarray):
        return "|".join(sorted(map(_written, cell))) or NO_TAGS
    if isinstance(cell, dict):
        raise InputError(f"An id or a label must be a number or text, not {listed([cell])}.")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def tidy(votes: RawVotes, options: Options) -> RawVotes:
    """The votes of one file, with its ids and answers cleaned."""
    label, account = tidy_answers(votes.label, options)
    item, worker = tidy_ids(votes.item), tidy_ids(votes.worker)
    for role, before, after in ("item", votes.item, item), ("worker", votes.worker, worker):
        if len(after.values) < len(before.values):
            account += Account(
                notes=(f"Joined {role} ids that differ only by spaces around them.",)
            )
    gold = [tidy_truth(known.dropna(), options) for known in votes.gold]
    votes = replace(votes, item=item, worker=worker, label=label, gold=gold)
    return replace(votes, account=votes.account + account)


def tidy_ids(ids: Column) -> Column:
    if not is_text(ids.values):
        return ids
    names = unguarded(ids.values).str.strip()
    if not names.str.isascii().all():
        names = names.str.normalize("NFC")
    if len(rounded := names[names.str.fullmatch(r"[0-9](?:\.[0-9]+)?E\+[1-9][0-9]")]):
        raise InputError(
            f"A spreadsheet has rounded some ids, such as {listed(rounded, 2)}, and may have made "
            "different ones equal. Export the file again, with the ids as text."
        )
    saved_as_float = rf"-?[0-9]+\.0+|{SCIENTIFIC.pattern}"
    if all(some.str.fullmatch(saved_as_float).all() for some in (names[:1], names)):
        names = names.map(without_decimals).astype("str")
    return ids if names.equals(ids.values) else ids.renamed(names.where(names != ""))


def tidy_answers(label: Column, options: Options) -> tuple[Column, Account]:
    """Answers without the marks for a gap; with ``tag``, whether each holds that tag."""
    texts = as_text(label.values)
    stripped = texts.str.strip()
    marked = stripped.isin([str(mark).strip() for mark in options.missing]) & (stripped != "")
    account = Account()
    if marked.any():
        note = f"Took {listed(texts[marked])} to mean no vote; {option('missing')} changes that."
        account = Account(notes=(note,))
    names = unguarded(texts) if is_text(label.values) else label.values
    gap = marked | (stripped == "")
    if options.form.cell == "number" and is_text(names):
        names = with_decimal_points(names)
    if options.form.cell == "set":  # an empty answer ticks nothing, and a mark is no answer
        names = as_text(names).where(stripped != "", NO_TAGS).append(pd.Index([NO_TAGS]))
        label = Column(np.where(label.codes < 0, len(texts), label.codes), names)
        gap = np.append(marked, False)
    elif options.tag is not None:
        # Gold, or a batch that was bought for this tag, can say just whether the item has it.
        is_yes_or_no = texts[~gap].map(spelling).isin(["true", "false"]).all()
        tag = spelling(str(options.tag))
        tag = "true" if is_yes_or_no and tag != "false" else tag
        names = pd.Index([str(tag in tags(text)) for text in as_text(names)], dtype="str")
    else:
        gap |= texts == NO_TAGS
    label = label.recoded(np.where(gap, -1, np.cumsum(~gap) - 1), names[~gap])
    return label.renamed(label.values), account


def with_decimal_points(texts: pd.Index) -> pd.Index:
    """``4,5`` is 4.5, unless the commas may separate thousands."""
    has_comma = texts.str.fullmatch(r"\s*-?[0-9]+,[0-9]+\s*")
    may_be_thousands = texts[has_comma].str.fullmatch(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*").all()
    if may_be_thousands or texts.str.contains(r"[0-9]\.[0-9]").any():
        return texts
    return texts.where(~has_comma, texts.str.replace(",", "."))


def tags(answer: str) -> list[str]:
    """The spellings of the tags in an answer such as ``a|b``, ``a, b`` or ``["a", "b"]``."""
    parts = re.split(r"\|" if "|" in answer else "[;,\n]", answer.strip("[] "))
    parts += answer.split("#") if re.search(r"\w#\w", answer) else []  # as doccano joins them
    return [spelling(answer), *(spelling(part.strip(" '\"")) for part in parts)]


def tidy_truth(truth: pd.Series, options: Options) -> pd.Series:
    """Known classes by item, cleaned as votes are."""
    item = tidy_ids(factorize(written(truth.index.to_series())))
    label = factorize(written(truth))
    label, _ = tidy_answers(label, options)
    known = label.codes >= 0
    if (item.codes[known] < 0).any():
        raise InputError(
            f"A known class has no item: {listed(truth.array[known & (item.codes < 0)])}."
        )
    items = numbered(item.values)[item.codes[known]]
    values = label.values[label.codes[known]]
    if options.form.cell == "set":
        values = values.where(values != NO_TAGS, "")
    return pd.Series(values, items.rename("item"), name=truth.name)


def numbered(ids: pd.Index) -> pd.Index:
    """Ids as integers, if they are all written as integers are."""
    if not is_text(ids) or ids.empty:
        return ids
    values = integers_if_plain(pa.array(ids))
    return pd.Index(values.to_numpy()) if values.type == pa.int64() else ids
