"""How the gold items were chosen, as the user declares it."""

from enum import IntEnum

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Truth
from crowd_models._util.errors import InputError, listed, named, option
from crowd_models.data.frames import bare, split_chosen, truth_column
from crowd_models.data.ids import as_text, factorize, match

GOLD_CHOSEN = "gold_chosen"
"""The name of the declarations in a model and in a fit."""


class Chosen(IntEnum):
    """Saved fits hold these numbers."""

    UNDECLARED = 0
    RANDOM = 1
    DOUBTFUL = 2
    BY_CLASS = 3


_WORDS = {"random": Chosen.RANDOM, "doubtful": Chosen.DOUBTFUL, "byclass": Chosen.BY_CLASS}
_CHOICES = "'random', 'doubtful' or 'by_class'"


def chosen_words(gold: Truth | None) -> pd.Series | None:
    """The column ``chosen`` of a table of item and answer, by item; None if there is none."""
    table, words = split_chosen(gold)
    return None if words is None else words.set_axis(truth_column(table).index)


def declared(
    words: pd.Series | None, gold_chosen: str | None, items: pd.Index, is_gold: np.ndarray
) -> np.ndarray:
    """Each item's `Chosen`, from a gold table's ``words`` and from the argument.

    ``is_gold`` marks the items that these speak of.
    """
    overall = _parsed(gold_chosen)
    chosen = np.zeros(len(items), np.int8) if words is None else _by_item(words, items) * is_gold
    if overall == Chosen.UNDECLARED:
        return chosen
    differs = (chosen != Chosen.UNDECLARED) & (chosen != overall)
    if differs.any():
        raise InputError(
            f"{option(GOLD_CHOSEN)} is {gold_chosen!r}, but the gold's column 'chosen' says "
            f"otherwise for {named('item', items[differs])}. Give only one of the two."
        )
    return np.where(is_gold, overall, Chosen.UNDECLARED).astype(np.int8)


def need_gold(gold_chosen: str | None, *, has_gold: bool) -> None:
    if gold_chosen is not None and not has_gold:
        raise InputError(
            f"{option(GOLD_CHOSEN)} says how the gold items were chosen, but no gold was given. "
            f"Give it with {option('gold')}."
        )


def described(
    in_votes: list[pd.Series], gold: Truth | None, gold_chosen: str | None
) -> list[Truth]:
    """The gold that a declaration speaks of: that given apart, or else that among the votes.

    An export's own test questions were not chosen as the gold that is given beside them was.
    """
    need_gold(gold_chosen, has_gold=gold is not None or any(map(len, in_votes)))
    return in_votes if gold is None else [gold]


def _parsed(gold_chosen: str | None) -> Chosen:
    if gold_chosen is None:
        return Chosen.UNDECLARED
    if not isinstance(gold_chosen, str) or bare(gold_chosen) not in _WORDS:
        raise InputError(f"{option(GOLD_CHOSEN)} must be {_CHOICES}, not {gold_chosen!r:.80}.")
    return _WORDS[bare(gold_chosen)]


def _by_item(words: pd.Series, items: pd.Index) -> np.ndarray:
    column = factorize(words)
    texts = as_text(column.values).tolist()
    unknown = [text for text in texts if text.strip() and bare(text) not in _WORDS]
    if unknown:
        raise InputError(
            f"The gold's column 'chosen' must hold {_CHOICES}, or be blank; not {listed(unknown)}."
        )
    meanings = [_WORDS.get(bare(text), Chosen.UNDECLARED) for text in texts]
    code = np.array([*meanings, Chosen.UNDECLARED], np.int8)[column.codes]
    item = match(words.index.to_flat_index().rename("item"), items)
    # A row with no answer is no gold, and can name any item.
    usable = (item >= 0) & (code != Chosen.UNDECLARED)
    item = item[usable]
    code = code[usable]
    chosen = np.zeros(len(items), np.int8)
    chosen[item] = code
    conflicting = np.unique(item[chosen[item] != code])
    if len(conflicting):
        raise InputError(
            "The gold's column 'chosen' says different things of "
            f"{named('item', items[conflicting])}."
        )
    return chosen


def only_on_gold(chosen: np.ndarray, is_gold: np.ndarray) -> np.ndarray:
    """Read-only declarations for these items. Those made for other items, or none, give zeros."""
    settled = np.zeros(len(is_gold), np.int8)
    if np.shape(chosen) == is_gold.shape:
        settled[is_gold] = np.asarray(chosen)[is_gold]
    settled.flags.writeable = False
    return settled


def is_valid(chosen: np.ndarray, n_items: int) -> bool:
    """Whether a fit's stored declarations are whole."""
    return chosen.shape == (n_items,) and bool(np.isin(chosen, list(Chosen)).all())


def none_declared() -> np.ndarray:
    return np.zeros(0, np.int8)
