"""Adding to a fit's data: a batch of votes, of which none counts twice, gold, and new items."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike, Truth
from crowd_models._util.errors import InputError, counted, listed, named, option, warn
from crowd_models.core.fit import Fit
from crowd_models.core.kind import News, need_kind
from crowd_models.data.answers import Account, Answers
from crowd_models.data.gold import chosen_words, declared
from crowd_models.data.ids import Column, extend, factorize, match
from crowd_models.data.item_tables import positions_of
from crowd_models.data.periods import followed_by
from crowd_models.data.votes import sort_dated_votes
from crowd_models.kinds.classes.covariates import READERS, Covariates
from crowd_models.kinds.classes.data import Annotations, Codes, gold_codes


def updated(fit: Fit[Annotations], news: News) -> Annotations:
    """A fit's votes, with all that `update` was given."""
    data = fit.data
    if news.answers is not None:
        data = join(data, news.answers, dated=True).data
    if news.gold is not None:
        data = with_more_gold(data, news.gold, news.gold_chosen)
    known = fit.data.covariates
    is_users_own = "predicted" in known and "classifier_weights" not in known.constants
    if is_users_own and news.classifier is None:
        raise InputError(
            "This fit was made with your own classifier. Give it again, as classifier=."
        )
    return extended(data, known.without("predicted", "taught"), news.tables.frames())


def with_more_gold(data: Annotations, gold: Truth, gold_chosen: str | None) -> Annotations:
    earlier = data.codes.gold
    given = gold_codes([gold], data.items, data.classes)
    chosen = declared(chosen_words(gold), gold_chosen, data.items, given >= 0)
    changed = (earlier >= 0) & (given >= 0) & (given != earlier)
    if changed.any():
        warn(f"Replaced the earlier gold label of item {listed(data.items[changed])}.")
    codes = data.codes._replace(gold=np.where(given >= 0, given, earlier))
    return replace(data, codes=codes, chosen=np.where(given >= 0, chosen, data.chosen))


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


def join(earlier: Annotations, new_data: Answers | TableLike, *, dated: bool = False) -> Joined:
    """Add a batch, as `Annotations` or a long table. Its classes must be among the earlier ones.

    A vote that is there m times in one and n times in the other is kept max(m, n) times, so a batch
    can hold the new votes alone or all the votes so far. If ``dated``, the result has periods.
    """
    classes = earlier.classes
    if not isinstance(new_data, Annotations):
        need_kind(new_data, earlier.kind)
        assert not isinstance(new_data, Answers)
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
    fresh = given[is_fresh]
    periods = earlier.periods if dated else None
    if dated and len(fresh):
        later = new_data.periods and new_data.periods.only(order[is_fresh])
        is_top_up = len(items) == len(earlier.items)
        periods = followed_by(periods, earlier.n_votes, later, len(fresh), is_top_up)
    _warn_of_second_votes(fresh // len(classes), held // len(classes), items, workers)

    parts = zip(old, np.unravel_index(fresh, shape), (items, workers, classes), strict=True)
    item_of, worker_of, label_of = (Column(np.append(a, b), ids) for a, b, ids in parts)
    arrays, periods, kept = sort_dated_votes(item_of, worker_of, label_of, periods, "keep")
    again = {"votes that the fit already had, each counted once": len(given) - len(fresh)}
    read = earlier.account + new_data.account + Account(left_out=again)
    account = Account(read.rows_read, kept.votes_kept, read.left_out, kept.repeats, read.notes)

    gold = np.append(earlier.codes.gold, np.full(len(items) - len(earlier.items), -1))
    known = new_data.codes.gold >= 0
    at = item[known]
    truth = label[new_data.codes.gold[known]]
    conflicting = at[(gold[at] >= 0) & (gold[at] != truth)]
    if len(conflicting):
        raise InputError(
            f"The new gold differs from the fit's for items {listed(items[conflicting])}."
        )
    gold[at] = truth
    chosen = np.pad(earlier.chosen, (0, len(items) - len(earlier.items)))
    chosen[at] = new_data.chosen[known]
    codes = Codes(*arrays, gold)
    data = Annotations(
        items, workers, classes, codes, account=account, periods=periods, chosen=chosen
    )
    return Joined(data, new_data.items, item, len(held) + len(fresh) - len(given))


def _copies(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered.searchsorted(keys, "right") - ordered.searchsorted(keys)


def _warn_of_second_votes(
    fresh: np.ndarray, held: np.ndarray, items: pd.Index, workers: pd.Index
) -> None:
    """Warn of second votes by a worker on an item: the batch may have reused ids."""
    second = fresh[_copies(fresh, held) > 0]
    if len(second):
        item, worker = divmod(int(second[0]), len(workers))
        warn(
            f"Added {counted(len(second), 'vote')} by workers who had already voted on the same "
            f"item, such as worker {listed(workers[[worker]])} on item {listed(items[[item]])}. "
            "The earlier votes still count. If these are other items, give them new ids."
        )


def extended(
    data: Annotations, earlier: Covariates, frames: Mapping[str, pd.DataFrame]
) -> Annotations:
    """``data`` begins with a fit's items, which ``earlier`` describes. ``frames`` must describe the
    rest in the same ways, and can also replace what was known of the fit's items."""
    if extra := [name for name in frames if name not in earlier]:
        raise InputError(f"This fit was made without {option(extra[0])}, so it cannot use that.")
    known = earlier
    n_earlier = len(earlier.row)
    tables = {}
    if not earlier.tables:
        return data
    for name in earlier.tables.keys() & READERS.keys():
        frame = frames.get(name, pd.DataFrame())
        at = positions_of(name, frame, data.items)
        lacking = np.setdiff1d(np.arange(n_earlier, len(data.items)), at)
        if len(lacking):
            raise InputError(
                f"This fit uses {option(name)}, so give that for the new "
                f"{named('item', data.items[lacking])}."
            )
        tables[name] = _lengthened(earlier[name], len(data.items))
        if len(frame):
            known, tables[name][at] = READERS[name](known, frame, data.classes)
    if "predicted" in earlier:  # NaN marks what has to be predicted afresh
        tables |= {
            name: _lengthened(earlier[name], len(data.items)) for name in ("predicted", "taught")
        }
        changed = np.abs(tables["features"][:n_earlier] - earlier["features"]).max(axis=1) > 1e-4
        tables["predicted"][np.append(changed, np.ones(len(data.items) - n_earlier, bool))] = np.nan
    return replace(data, covariates=replace(known, row=np.arange(len(data.items)), tables=tables))


def with_items_of(
    data: Annotations, frames: Mapping[str, pd.DataFrame]
) -> tuple[Annotations, np.ndarray]:
    """``data`` with any further items that ``frames`` name, and the positions of all they name."""
    items = data.items
    positions = [np.arange(0)]
    for frame in frames.values():
        found, items = extend(items, factorize(frame.index).values)
        positions.append(found)
    return with_items(data, items), pd.unique(np.concatenate(positions))


def with_items(data: Annotations, items: pd.Index) -> Annotations:
    """``items`` begins with those of ``data``. The rest get no votes. Covariates are dropped."""
    more = len(items) - len(data.items)
    codes = data.codes
    codes = codes._replace(
        offsets=np.pad(codes.offsets, (0, more), "edge"),
        gold=np.pad(codes.gold, (0, more), constant_values=-1),
    )
    chosen = np.pad(data.chosen, (0, more))
    return Annotations(
        items,
        data.workers,
        data.classes,
        codes,
        account=data.account,
        periods=data.periods,
        chosen=chosen,
    )


def _lengthened(table: np.ndarray, n: int) -> np.ndarray:
    return np.concatenate([table, np.zeros((n - len(table), *table.shape[1:]), table.dtype)])
