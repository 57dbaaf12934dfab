"""Adding a batch of answers, or more gold, to a study, so that nothing counts twice."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Settings, TableLike, Truth
from crowd_models._util.errors import InputError, counted, listed, warn
from crowd_models.data.answers import Account, Answers
from crowd_models.data.gold import chosen_words, declared
from crowd_models.data.ids import Column, extend
from crowd_models.data.periods import followed_by


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FlatAnswers(Answers):
    """Answers that are arrays with an entry each, sorted by ``per_answer``. These can be joined."""

    known: np.ndarray
    """The gold, by item."""

    no_gold: ClassVar[float] = np.nan
    """What ``known`` holds where nothing is."""
    points_into: ClassVar[Mapping[str, str]] = {"item": "items", "worker": "workers"}
    """The arrays that hold positions, and the ids that each refers to. -1 stands for none."""

    @abstractmethod
    def conformed(self, batch: Self | TableLike) -> Self:
        """A later batch, with its answers and gold written as this study's are."""

    @abstractmethod
    def known_from(self, gold: Truth) -> np.ndarray:
        """What ``known`` would be, with this gold alone."""

    def chosen_from(self, gold: Truth) -> pd.Series | None:
        """The gold's column ``chosen``, by item."""
        return chosen_words(gold)

    @property
    def is_gold(self) -> np.ndarray:
        return _by_item(self.holds_gold(self.known))

    def holds_gold(self, known: np.ndarray) -> np.ndarray:
        return ~np.isnan(known) & (known != self.no_gold)


def joined[D: FlatAnswers](earlier: D, new: Answers | TableLike) -> D:
    """The study that all the answers would have made together.

    An answer that is there m times in one and n times in the other is kept max(m, n) times, so a
    batch can hold the new answers alone or all the answers so far.
    """
    if isinstance(new, Answers) and not isinstance(new, type(earlier)):
        raise InputError(f"This fit is of {earlier.kind}, and the new answers are {new.kind}.")
    batch = earlier.conformed(new)
    positions = {}  # of the earlier ids, and of the batch's
    fields: Settings = {}
    for ids in set(earlier.points_into.values()):
        own = getattr(earlier, ids)
        later, both = extend(own, getattr(batch, ids))
        codes, fields[ids] = Column(np.append(np.arange(len(own)), later), both).sorted()
        positions[ids] = np.split(codes, [len(own)])

    arrays = {}
    for name in earlier.per_answer:
        parts = [getattr(earlier, name), getattr(batch, name)]
        if name in earlier.points_into:
            moves = positions[earlier.points_into[name]]
            parts = [
                np.append(at, -1).astype(np.int32)[x] for at, x in zip(moves, parts, strict=True)
            ]
        arrays[name] = np.concatenate(parts)
    keys = pd.DataFrame({name: _sortable(array) for name, array in arrays.items()})
    is_later = np.arange(len(keys)) >= earlier.n_votes
    copy_number = keys.groupby([*keys.columns, is_later]).cumcount()
    is_kept = ~keys.assign(copy_number=copy_number).duplicated().to_numpy()
    keys = keys[is_kept]
    is_fresh = is_kept[is_later]
    is_repeat = keys.iloc[:, :-1].duplicated().to_numpy()
    _warn_of_second_answers(earlier, keys)

    periods = earlier.periods
    if is_fresh.any():
        times = batch.periods and batch.periods.only(is_fresh)
        is_top_up = "item" in arrays and len(fields["items"]) == len(earlier.items)
        periods = followed_by(periods, earlier.n_votes, times, int(is_fresh.sum()), is_top_up)
    order = np.lexsort(keys.to_numpy().T[::-1])
    fields |= {name: array[is_kept][order] for name, array in arrays.items()}
    again = {"votes that the fit already had, each counted once": int(np.sum(~is_fresh))}
    account = earlier.account + batch.account + Account(left_out=again)
    fields |= _both_golds(earlier, batch, positions["items"], len(fields["items"]))
    return replace(
        earlier,
        account=replace(account, votes_kept=len(keys), repeats=int(is_repeat.sum())),
        periods=periods and periods.only(order),
        **fields,
    )


def with_more_gold[D: FlatAnswers](data: D, gold: Truth, gold_chosen: str | None) -> D:
    given = data.known_from(gold)
    is_given = data.holds_gold(given)
    chosen = declared(data.chosen_from(gold), gold_chosen, data.items, _by_item(is_given))
    is_changed = _by_item(is_given & data.holds_gold(data.known) & (given != data.known))
    if is_changed.any():
        warn(f"Replaced the earlier gold of item {listed(data.items[is_changed])}.")
    return replace(
        data,
        known=np.where(is_given, given, data.known),
        chosen=np.where(_by_item(is_given), chosen, data.chosen),
    )


def _by_item(mask: np.ndarray) -> np.ndarray:
    return mask.reshape(len(mask), -1).any(axis=1)


def _sortable(array: np.ndarray) -> np.ndarray:
    """One number for each answer."""
    return array if array.ndim == 1 else np.unique(array, axis=0, return_inverse=True)[1]


def _warn_of_second_answers(earlier: FlatAnswers, keys: pd.DataFrame) -> None:
    """A batch that answers the same questions again may have reused ids."""
    questions = pd.MultiIndex.from_frame(keys.iloc[:, :-1])
    n_second = questions[earlier.n_votes :].isin(questions[: earlier.n_votes]).sum()
    if n_second:
        warn(
            f"Added {counted(int(n_second), earlier.noun)} by workers who had already answered the "
            "same question. The earlier ones still count. If these are other items, give them new "
            "ids."
        )


def _both_golds(
    earlier: FlatAnswers, batch: FlatAnswers, positions: list[np.ndarray], n_items: int
) -> dict[str, np.ndarray]:
    own, at = positions  # of the earlier items, and of the batch's
    known = np.full((n_items, *earlier.known.shape[1:]), earlier.no_gold, earlier.known.dtype)
    known[own] = earlier.known
    is_given = batch.holds_gold(batch.known)
    differs = _by_item(is_given & earlier.holds_gold(known[at]) & (batch.known != known[at]))
    if differs.any():
        raise InputError(
            f"The new gold differs from the fit's for items {listed(batch.items[differs])}."
        )
    known[at] = np.where(is_given, batch.known, known[at])
    chosen = np.zeros(n_items, np.int8)
    chosen[own] = earlier.chosen
    chosen[at] = np.where(batch.is_gold, batch.chosen, chosen[at])
    return {"known": known, "chosen": chosen}
