"""From sets of choices to a table of ticks."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crowd_models._util import errors
from crowd_models._util.errors import InputError, counted, listed, option
from crowd_models.data.answers import Account
from crowd_models.data.ids import Column, factorize, is_text, match, plain, spelling
from crowd_models.data.labels import MAX_CLASSES, merge_spellings, note_on_marks, typed
from crowd_models.data.values import Choices
from crowd_models.data.votes import RawVotes, in_order, rows_holding

MAX_CELLS = 50_000_000
"""Of answers by tags, and of items by tags."""


def find_tags(
    votes: RawVotes, tags: Iterable[Hashable] | None
) -> tuple[pd.Index, csr_array, list[str]]:
    """The tags; which of them each distinct answer holds; and notes on their names."""
    owner, ticked = flattened(votes.label.values)
    notes: list[str] = []
    if tags is None:
        ticked, notes = _usual_tags(ticked, votes.source)
        names, at = ticked.values, ticked.codes
    else:
        names = _declared(tags)
        at = match(ticked.values, names)[ticked.codes]
        if (at < 0).any():
            bad = np.isin(np.arange(len(votes.label.values)), owner[at < 0])
            raise InputError(
                f"A tag is not among {listed(names, 20)}: "
                f"{listed(ticked.values[np.unique(ticked.codes[at < 0])])} in "
                f"{errors.rows(rows_holding(bad, votes.label, votes.rows))} of {votes.source}."
            )
    sets = csr_array((np.ones(len(at), bool), (owner, at)), (len(votes.label.values), len(names)))
    return names.rename("tag"), sets, notes


def _usual_tags(ticked: Column, source: str) -> tuple[Column, list[str]]:
    """Those that were ticked, sorted, with one spelling each."""
    if not len(ticked.values):
        raise InputError(f"No answer in {source} has a tag. List them in {option('tags')}.")
    if len(ticked.values) > MAX_CLASSES:
        raise InputError(
            f"There are {counted(len(ticked.values), 'different tag')} in {source}, such as "
            f"{listed(ticked.values[:3])}; the limit is {MAX_CLASSES:,}. Check "
            f"{option('label')} and {option('separator')}."
        )
    notes: list[str] = []
    if is_text(ticked.values):
        ticked, notes = merge_spellings(ticked, "tag")
        _refuse_other_separators(ticked.values.tolist(), source)
    ticked = Column(ticked.codes, typed(ticked.values)).sorted()
    return ticked, notes + note_on_marks(ticked.values, "tag")


def ticks_of(
    votes: RawVotes, sets: csr_array, repeats: str
) -> tuple[np.ndarray, np.ndarray, Account]:
    """The position of each answer that counts, its ticks, and the completed account."""
    spelt = [row.tobytes() for row in np.split(sets.indices, sets.indptr[1:-1])]
    said = np.append(pd.factorize(pd.Index(spelt), sort=True)[0], -1)[votes.label.codes]
    at, account = in_order(votes, said, repeats)
    is_first = np.ones(len(at), bool)
    if account.repeats and np.diff(sets.indptr).max() <= 1:
        is_first = np.diff(votes.item.codes[at], prepend=-1) != 0
        is_first |= np.diff(votes.worker.codes[at], prepend=-1) != 0
        note = "No row has several tags, so a worker's rows on one item were taken as one answer."
        account = replace(account, votes_kept=int(is_first.sum()), repeats=0)
        account += Account(notes=(note,))
    n_tags = sets.shape[1]
    _refuse_large(account.votes_kept, len(votes.item.values), n_tags)
    answer = is_first.cumsum() - 1
    row, tag = sets[votes.label.codes[at]].nonzero()
    ticks = np.zeros((account.votes_kept, n_tags), bool)
    ticks[answer[row], tag] = True
    return at[is_first], ticks, account


def flattened(sets: Sequence[Choices]) -> tuple[np.ndarray, Column]:
    """For every tag of every set, the position of its set; and the tags."""
    owner = np.repeat(np.arange(len(sets)), [len(each.names) for each in sets])
    return owner, factorize([name for each in sets for name in each.names])


def _refuse_large(n_answers: int, n_items: int, n_tags: int) -> None:
    for n, noun in (n_answers, "answer"), (n_items, "item"):
        if n * n_tags > MAX_CELLS:
            raise InputError(
                f"{counted(n, noun)} by {n_tags:,} tags make {n * n_tags:,} cells, and the limit "
                f"is {MAX_CELLS:,}. Fit fewer tags at a time."
            )


def _declared(tags: Iterable[Hashable]) -> pd.Index:
    names = pd.Index([] if isinstance(tags, str) else list(tags), tupleize_cols=False)
    if not 0 < len(names) <= MAX_CLASSES or names.hasnans or not plain(names).is_unique:
        raise InputError(f"{option('tags')} must list each tag once, not {tags!r:.80}.")
    return plain(names).rename(None)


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
