"""What every kind of answer has: ids, gold, and an account of what was read."""

import json
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from crowd_models._util.errors import InputError, counted, listed, option
from crowd_models.data.gold import GOLD_CHOSEN, Chosen, is_valid, none_declared, only_on_gold
from crowd_models.data.ids import Column, as_text, decode, encode, is_text, is_typed, match
from crowd_models.data.item_tables import ItemTables, reference_among

LABEL = "vote_label"
"""The array of what was said. A fit holds it as ``observed_data["votes"]``."""
TYPED_IDS = "typed_ids"
MISMATCH = "its answers and draws do not match; only chains and draws can be selected"
_REFERENCE = "is_reference"
_PERIOD = "vote_period"
_PERIOD_NAME = "vote_period_name"

type Arrays = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""Dimensions and values, by name. An array that is named after its dimension is a coordinate."""
type Stored = dict[str, np.ndarray]
"""The values of those arrays, as they are read from a fit."""


@dataclass(frozen=True)
class Account:
    """Rows read, votes kept, and a count for each reason that something was left out.

    A row of a wide table or of a nested export holds several votes, so ``left_out`` counts
    would-be votes. ``repeats`` counts kept votes by a worker who had already voted on the item.
    """

    rows_read: int = 0
    votes_kept: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    repeats: int = 0
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Account") -> "Account":
        left_out = dict(self.left_out)
        for reason, n in other.left_out.items():
            left_out[reason] = left_out.get(reason, 0) + n
        return Account(
            self.rows_read + other.rows_read,
            self.votes_kept + other.votes_kept,
            {reason: n for reason, n in left_out.items() if n},
            self.repeats + other.repeats,
            tuple(dict.fromkeys(self.notes + other.notes)),
        )

    def __str__(self) -> str:
        read, kept = counted(self.rows_read, "row"), counted(self.votes_kept, "vote")
        lines = [f"Read {read} and kept {kept}."]
        lines += [f"Left out {n:,}: {reason}." for reason, n in self.left_out.items()]
        if self.repeats:
            lines.append(
                f"Kept {counted(self.repeats, 'repeat')}, where a worker voted again on the same "
                f"item; {option('repeats')} can keep only the first or the last."
            )
        return "\n".join([*lines, *self.notes])

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Account":
        return _ACCOUNT.validate_json(text)


_ACCOUNT = TypeAdapter(Account)


@dataclass(frozen=True, eq=False, repr=False)
class Answers(ABC):
    """What workers said about items, under the user's own ids. Each kind has a subclass."""

    items: pd.Index
    workers: pd.Index
    _: KW_ONLY
    account: Account = field(default_factory=Account)
    chosen: np.ndarray = field(default_factory=none_declared)
    """How each item's gold was chosen, as the numbers of `Chosen`."""
    periods: Column | None = None
    """When each answer was given. The names are in time order."""
    reference: pd.Index | None = None
    """The workers who define the truth, if only some do."""

    kind: ClassVar[str]
    noun: ClassVar[str]
    """What one answer is called."""
    per_answer: ClassVar[tuple[str, ...]]
    """The fields that have an entry for each answer. The last holds what was said."""
    item_tables: ClassVar[tuple[str, ...]] = ()
    """Those of `ItemTables` that it can hold."""

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, np.ndarray):
                self._settle(name, read_only(value))
        self._settle("items", pd.Index(self.items, name="item"))
        self._settle("workers", pd.Index(self.workers, name="worker"))
        self._settle("chosen", only_on_gold(self.chosen, self.is_gold))
        if self.periods is not None and len(self.periods.codes) != self.n_votes:
            self._settle("periods", None)
        if self.account == Account():
            self._settle("account", Account(self.n_votes, self.n_votes))

    def _settle(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    @property
    @abstractmethod
    def is_gold(self) -> np.ndarray:
        """Whether each item has gold."""

    @property
    def is_fair_test(self) -> np.ndarray:
        """The gold on which to score workers. All of them would look bad on the doubtful items."""
        return self.is_gold & (self.chosen != Chosen.DOUBTFUL)

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """A table with one row per answer."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """The answers, with `LABEL` among them, and the gold. A model holds these as `pm.Data`."""

    def extras(self) -> Arrays:
        """Whatever else a fit should keep."""
        return {}

    def declaration(self) -> dict[str, object]:
        """The arguments of `read` that give a later batch the same classes, scale or tags."""
        return {}

    def ids(self) -> dict[str, pd.Index]:
        """The user's ids, by dimension."""
        return {"item": self.items, "worker": self.workers}

    @classmethod
    @abstractmethod
    def restored(cls, stored: Stored) -> Self:
        """Undo `arrays`, `extras` and `ids`, removing from ``stored`` the arrays that it uses.

        Kernels trust their indices, so read those with `stored_codes`.
        """

    @property
    def n_votes(self) -> int:
        """The number of answers, repeats included."""
        return len(getattr(self, self.per_answer[-1]))

    @property
    def contents(self) -> str:
        """The sizes of the study, in words."""
        answers = counted(self.n_votes, self.noun)
        items = counted(len(self.items), "item")
        workers = counted(len(self.workers), "worker")
        parts = [f"{answers} on {items} by {workers}", *self._details()]
        if self.is_gold.any():
            parts.append(f"{self.is_gold.sum():,} gold")
        return "; ".join(parts)

    def _details(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {self.contents}"

    def described(self, tables: ItemTables) -> Self:
        """With what is known about the items. A kind that has ``item_tables`` overrides this."""
        self.refuse_unused(tables)
        if tables.reference is None:
            return self
        more = reference_among(tables.reference, self.workers, vars(self)["worker"])
        both = more if self.reference is None else self.reference.append(more).unique()
        return replace(self, reference=both)

    @classmethod
    def refuse_unused(cls, tables: ItemTables) -> None:
        if unused := [name for name in tables.given() if name not in cls.item_tables]:
            raise InputError(f"{listed(unused)} cannot be used with {cls.kind}.")

    @cached_property
    def is_reference(self) -> np.ndarray:
        """Whether each worker defines the truth. Without a reference, all do."""
        if self.reference is None:
            return np.ones(len(self.workers), bool)
        return np.isin(np.arange(len(self.workers)), match(self.reference, self.workers))

    def select(self, *, votes: ArrayLike) -> Self:
        """Some of the answers. Every item and worker is kept.

        Parameters
        ----------
        votes
            A mask over the rows of ``to_frame()``.

        Returns
        -------
        Ratings, Comparisons or Tags

        Examples
        --------
        >>> ratings = cm.Ratings.from_long({"item": [1, 2], "worker": [1, 1], "label": [4, 5]})
        >>> ratings.select(votes=[True, False]).n_votes
        1
        """
        kept = self._mask(votes)
        arrays = {name: getattr(self, name)[kept] for name in self.per_answer}
        periods = self.periods and self.periods.only(kept)
        return replace(self, account=Account(), periods=periods, **arrays)

    def _mask(self, votes: ArrayLike) -> np.ndarray:
        kept = np.asarray(votes)
        if kept.dtype != bool or kept.shape != (self.n_votes,):
            raise InputError(f"votes must be {self.n_votes:,} booleans, one for each {self.noun}.")
        return kept


def read_only(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def model_arrays(data: Answers) -> Arrays:
    """What a model holds of its answers, and so what `pm.sample` copies into its result."""
    arrays = data.arrays()
    if typed := {dim: ids for dim, ids in data.ids().items() if is_typed(ids)}:
        arrays[TYPED_IDS] = (f"{TYPED_IDS}_dim_0",), encode(typed)
    if data.chosen.any():
        arrays[GOLD_CHOSEN] = ("item",), data.chosen
    if data.reference is not None:
        arrays[_REFERENCE] = ("worker",), data.is_reference.astype(np.int8)
    return arrays


def stored_arrays(data: Answers) -> Arrays:
    """All that a fit holds of its answers."""
    arrays = model_arrays(data) | data.extras()
    for dim, ids in data.ids().items():
        arrays[dim] = (dim,), storable(ids)
    if data.periods is not None:
        arrays[_PERIOD] = ("vote",), data.periods.codes
        arrays[_PERIOD_NAME] = (_PERIOD_NAME,), storable(data.periods.values)
    return arrays


def storable(ids: pd.Index) -> np.ndarray:
    """As numbers or text, which netCDF can hold."""
    ids = as_text(ids) if is_typed(ids) else ids
    return ids.to_numpy(dtype=object if is_text(ids) else None)


def from_stored[D: Answers](data_type: type[D], stored: Stored, account: Account) -> D:
    """Undo `stored_arrays`. What is left in ``stored`` is not part of the answers."""
    try:
        data = data_type.restored(stored)
    except KeyError as missing:
        raise not_whole(f"it has no {missing}") from None
    stored.pop(TYPED_IDS, None)
    chosen = stored.pop(GOLD_CHOSEN, data.chosen)
    require(is_valid(chosen, len(data.items)), f"its {GOLD_CHOSEN} does not match its gold")
    periods = None
    if _PERIOD in stored:
        names = pd.Index(stored.pop(_PERIOD_NAME, []), dtype="str")
        periods = Column(stored.pop(_PERIOD), names)
        require(_are_codes(periods.codes, len(names)), "some of its votes' periods have no name")
    reference = data.workers[stored.pop(_REFERENCE) > 0] if _REFERENCE in stored else None
    return replace(data, account=account, chosen=chosen, periods=periods, reference=reference)


def stored_ids(stored: Stored, dim: str) -> pd.Index:
    """The ids along a dimension, as the user gave them."""
    ids = pd.Index(stored.pop(dim), name=dim)
    if TYPED_IDS in stored:
        typed = decode(stored[TYPED_IDS].astype(np.uint8).tobytes())
        ids = typed.get(dim, ids).rename(dim)
    return ids


def stored_codes(stored: Stored, name: str, ids: pd.Index, n_answers: int) -> np.ndarray:
    """An array with a position in ``ids`` for each answer. The fit may be sliced or damaged."""
    codes = stored.pop(name)
    require(len(codes) == n_answers and _are_codes(codes, len(ids)), MISMATCH)
    return codes


def stored_gold(stored: Stored, items: pd.Index) -> np.ndarray:
    gold = stored.pop("gold")
    require(len(gold) == len(items), MISMATCH)
    return gold


def _are_codes(codes: np.ndarray, n_ids: int) -> bool:
    return not len(codes) or 0 <= codes.min() <= codes.max() < n_ids


def not_whole(fault: str) -> InputError:
    return InputError(f"This is not a whole fit of a crowd model: {fault}.")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise not_whole(fault)
