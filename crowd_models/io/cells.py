"""Ids and answers as files hold them: with stray spaces, marks for a gap and decimal commas."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from crowd_models._util import errors
from crowd_models._util.errors import InputError, listed
from crowd_models.data.answers import Account
from crowd_models.data.ids import (
    SCIENTIFIC,
    Column,
    as_text,
    factorize,
    is_text,
    single_spaced,
    spelling,
    without_decimals,
)
from crowd_models.data.values import NOTHING, Choices, Unknown, answer_column, as_cell, value_of
from crowd_models.data.votes import RawVotes
from crowd_models.io.options import Options
from crowd_models.io.tables import integers_if_plain
from crowd_models.io.writing import unguarded

_ROUNDED = r"[0-9](?:\.[0-9]+)?E\+[1-9][0-9]"
_SAVED_AS_FLOAT = rf"-?[0-9]+\.0+|{SCIENTIFIC.pattern}"
_BETWEEN_TAGS = r"[;,\n]|(?<=\w)#(?=\w)"  # doccano joins them with a hash


def written(cells: pd.Series) -> pd.Series:
    """Ids of any type as text, as a CSV file would hold them."""
    if cells.dtype != object:
        return cells
    return cells.map(_written, na_action="ignore").astype("str")


def _written(cell: object) -> str:
    value = value_of(cell)
    if isinstance(value, Unknown):
        raise InputError(f"An id must be a number or text, not {listed([cell])}.")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def tidy(votes: RawVotes, options: Options) -> RawVotes:
    """The votes of one file, with its ids and answers cleaned."""
    item = tidy_ids(votes.item)
    worker = tidy_ids(votes.worker)
    for role, before, after in ("item", votes.item, item), ("worker", votes.worker, worker):
        if len(after.values) < len(before.values):
            votes = votes.noting(f"Joined {role} ids that differ only by their spaces.")
    right = votes.right and tidy_ids(votes.right)
    prompt = votes.prompt and tidy_ids(votes.prompt)
    votes = replace(votes, item=item, worker=worker, right=right, prompt=prompt)
    gold = [tidy_truth(known.dropna(), options) for known in votes.gold]
    label, account = tidy_answers(votes.label, options)
    label = as_cell(label, options.cell, options.separator)
    order = None if votes.order is None else votes.order[~options.marks.among(votes.order)]
    if options.tag is not None:
        label = _holding(options.tag, label)
        order = None
    return replace(votes, label=label, gold=gold, order=order, account=votes.account + account)


def tidy_ids(ids: Column) -> Column:
    if not is_text(ids.values):
        return ids
    names = single_spaced(unguarded(ids.values))
    if len(rounded := names[names.str.fullmatch(_ROUNDED)]):
        raise InputError(
            f"A spreadsheet has rounded some ids, such as {listed(rounded, 2)}, and may have made "
            "different ones equal. Export the file again, with the ids as text."
        )
    if all(some.str.fullmatch(_SAVED_AS_FLOAT).all() for some in (names[:1], names)):
        names = names.map(without_decimals).astype("str")
    return ids if names.equals(ids.values) else ids.renamed(names.where(names != ""))


def tidy_answers(label: Column, options: Options) -> tuple[Column, Account]:
    """Answers without the marks for a gap. A blank one is a gap too, unless it is an empty set."""
    if label.values.dtype == object and options.cell != "set":
        label = as_cell(label, options.cell)
    if is_text(label.values):
        names = unguarded(label.values)
        if options.cell == "number":
            names = with_decimal_points(names)
        if options.cell != "set":
            names = names.where(names.str.strip() != "")
        label = label.renamed(names)
    elif label.values.dtype == object:
        is_word = np.array([isinstance(value, str) for value in label.values], bool)
        values = label.values.to_numpy(copy=True)
        values[is_word] = unguarded(label.values[is_word].astype("str"))
        label = label.renamed(pd.Index(values, object))
    label, notes = options.marks.removed(label)
    return label, Account(notes=notes)


def with_decimal_points(texts: pd.Index) -> pd.Index:
    """``4,5`` is 4.5, unless the commas may separate thousands."""
    has_comma = texts.str.fullmatch(r"\s*-?[0-9]+,[0-9]+\s*")
    may_be_thousands = texts[has_comma].str.fullmatch(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*").all()
    if may_be_thousands or texts.str.contains(r"[0-9]\.[0-9]").any():
        return texts
    return texts.where(~has_comma, texts.str.replace(",", "."))


def _holding(tag: str, sets: Column) -> Column:
    """Whether each set holds the tag, as the text True or False."""
    spellings = [_spellings(choices) for choices in sets.values]
    wanted = spelling(str(tag))
    # Gold, or a batch that was bought for this tag, can say just whether the item has it.
    is_yes_or_no = any(spellings) and set().union(*spellings) <= {"true", "false"}
    if is_yes_or_no and wanted != "false":
        wanted = "true"
    said = [str(wanted in names) if names or not is_yes_or_no else None for names in spellings]
    return sets.renamed(pd.Index(said, dtype="str"))


def _spellings(choices: Choices) -> set[str]:
    """A single name may join several tags in some other way than by the separator."""
    names = as_text(pd.Index(choices.names, object)).tolist()
    if len(names) == 1:
        names += re.split(_BETWEEN_TAGS, names[0].strip("[]"))
    return {spelling(name.strip(" '\"")) for name in names}


def tidy_truth(truth: pd.Series, options: Options) -> pd.Series:
    """Known answers by item, cleaned as votes are. Sets are left for their kind to split."""
    item = tidy_ids(factorize(written(truth.index.to_series())))
    if options.form.cell == "set":
        truth = truth.astype(object).where(truth.notna() & (truth.astype("str") != ""), NOTHING)
    label, _ = tidy_answers(answer_column(truth), options)
    if options.tag is not None:
        label = _holding(options.tag, as_cell(label, "set", options.separator))
    known = label.codes >= 0
    if (lacking := known & (item.codes < 0)).any():
        raise InputError(f"A known class has no item: {listed(truth.array[lacking])}.")
    items = numbered(item.values)[item.codes[known]]
    return pd.Series(label.values[label.codes[known]], items.rename("item"), name=truth.name)


def ids_in(cells: pd.Series, role: str) -> pd.Index:
    """A column of ids in which none may be lacking, cleaned as those of votes are."""
    ids = tidy_ids(factorize(written(cells)))
    if (ids.codes < 0).any():
        raise InputError(f"There is no {role} in {errors.rows(cells.index[ids.codes < 0])}.")
    return numbered(ids.values)[ids.codes].rename(role)


def numbered(ids: pd.Index) -> pd.Index:
    """Ids as integers, if they are all written as integers are."""
    if not is_text(ids) or ids.empty:
        return ids
    values = integers_if_plain(pa.array(ids))
    return pd.Index(values.to_numpy()) if values.type == pa.int64() else ids
