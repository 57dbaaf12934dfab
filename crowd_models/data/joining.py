"""Adding a batch of votes to earlier ones, so that no vote counts twice."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, warn
from crowd_models._util.wording import counted, listed
from crowd_models.data.account import Account
from crowd_models.data.annotations import Annotations, Codes, VotesLike
from crowd_models.data.ids import Column, as_text, is_text, match, plain
from crowd_models.data.periods import followed_by
from crowd_models.data.sorting import sort_dated_votes


class Joined(NamedTuple):
    """The earlier votes and a batch, together.

    In ``data``, earlier items and workers keep their positions. ``items`` holds the batch's item
    ids, and ``positions`` their places in ``data``. ``n_earlier`` counts the earlier votes on those
    items that the batch does not repeat.
    """

    data: Annotations
    items: pd.Index
    positions: np.ndarray
    n_earlier: int


def extend(known: pd.Index, ids: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """The positions of distinct ``ids`` in ``known`` followed by the new ones, and that index."""
    positions = match(ids, known)
    new = positions < 0
    if not new.any():
        return positions, known
    positions[new] = len(known) + np.arange(new.sum())
    added = as_text(ids[new]) if is_text(known) else ids[new]
    return positions, plain(known.astype(object).append(added)).rename(known.name)


def join(earlier: Annotations, new_data: VotesLike, *, dated: bool = False) -> Joined:
    """Add a batch, as `Annotations` or a long table. Its classes must be among the earlier ones.

    A vote that is there m times in one and n times in the other is kept max(m, n) times, so a batch
    can hold the new votes alone or all the votes so far. If ``dated``, the result has periods.
    """
    classes = earlier.classes
    if not isinstance(new_data, Annotations):
        new_data = Annotations.from_long(new_data, classes=classes)
    label = match(new_data.classes, classes)
    if (label < 0).any():
        raise InputError(
            f"The new votes have classes that the fit has not seen: "
            f"{listed(new_data.classes[label < 0])}. Its classes are {listed(classes, 20)}. "
            "To add one, fit all the votes together."
        )
    item, items = extend(earlier.items, new_data.items)
    worker, workers = extend(earlier.workers, new_data.workers)
    old = earlier.codes.item, earlier.codes.worker, earlier.codes.label
    new = item[new_data.codes.item], worker[new_data.codes.worker], label[new_data.codes.label]

    in_batch = np.zeros(len(items), bool)
    in_batch[item] = True
    shared = in_batch[old[0]]
    shape = len(items), len(workers), len(classes)
    held = np.sort(np.ravel_multi_index([codes[shared] for codes in old], shape))
    given = np.ravel_multi_index(new, shape)
    given = given[order := given.argsort(kind="stable")]
    is_fresh = np.arange(len(given)) - given.searchsorted(given) >= _copies(given, held)
    fresh, periods = given[is_fresh], earlier.periods if dated else None
    if dated and len(fresh):
        later = new_data.periods and new_data.periods.only(order[is_fresh])
        periods = followed_by(periods, earlier.n_votes, later, len(fresh))
    _warn_of_second_votes(fresh // len(classes), held // len(classes), items, workers)

    parts = zip(old, np.unravel_index(fresh, shape), (items, workers, classes), strict=True)
    item_of, worker_of, label_of = (Column(np.append(a, b), ids) for a, b, ids in parts)
    arrays, periods, kept = sort_dated_votes(item_of, worker_of, label_of, periods, "keep")
    again = {"votes that the fit already had, each counted once": len(given) - len(fresh)}
    read = earlier.account + new_data.account + Account(left_out=again)
    account = Account(read.rows_read, kept.votes_kept, read.left_out, kept.repeats, read.notes)

    gold = np.append(earlier.codes.gold, np.full(len(items) - len(earlier.items), -1))
    known = new_data.codes.gold >= 0
    at, truth = item[known], label[new_data.codes.gold[known]]
    if len(conflicting := at[(gold[at] >= 0) & (gold[at] != truth)]):
        raise InputError(
            f"The new gold differs from the fit's for items {listed(items[conflicting])}."
        )
    gold[at] = truth
    chosen = np.pad(earlier.chosen, (0, len(items) - len(earlier.items)))
    chosen[at] = new_data.chosen[known]
    codes = Codes(*arrays, gold)
    data = Annotations(items, workers, classes, codes, account, periods=periods, chosen=chosen)
    return Joined(data, new_data.items, item, len(held) + len(fresh) - len(given))


def _copies(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered.searchsorted(keys, "right") - ordered.searchsorted(keys)


def _warn_of_second_votes(
    fresh: np.ndarray, held: np.ndarray, items: pd.Index, workers: pd.Index
) -> None:
    """Warn of second votes by a worker on an item: the batch may have reused ids."""
    if len(second := fresh[_copies(fresh, held) > 0]):
        item, worker = divmod(int(second[0]), len(workers))
        warn(
            f"Added {counted(len(second), 'vote')} by workers who had already voted on the same "
            f"item, such as worker {listed(workers[[worker]])} on item {listed(items[[item]])}. "
            "The earlier votes still count. If these are other items, give them new ids."
        )
