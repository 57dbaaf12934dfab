"""Which gold was picked at random, and so can speak for the other items."""

from typing import NamedTuple

import numpy as np
from scipy.special import kolmogorov

from crowd_models._util.errors import Problem
from crowd_models._util.wording import option
from crowd_models.data.gold import GOLD_CHOSEN, Chosen

ENOUGH_GOLD = 20
_NOT_RANDOM = 1e-3
_DIFFERENT = Problem(
    "gold_not_random",
    "The gold items' answers differ from the other items', so they were not picked at random. They "
    "keep their gold, but cannot correct the other items. Add gold on items picked at random, and "
    f"say so with {option(GOLD_CHOSEN)}.",
)
TOO_FEW = Problem(
    "gold_not_random",
    f"With fewer than {ENOUGH_GOLD} gold items, there is no telling whether they were picked at "
    "random. They keep their gold, but do not correct the other items. Add more, or say how they "
    f"were picked with {option(GOLD_CHOSEN)}.",
)


class RandomGold(NamedTuple):
    """A mask of the gold that counts as random, and what is wrong with any undeclared gold."""

    mask: np.ndarray
    problems: list[Problem]


def random_gold(answers: np.ndarray, is_gold: np.ndarray, chosen: np.ndarray) -> RandomGold:
    """A declaration is believed. Undeclared gold needs enough items, with answers like the rest.

    ``answers`` summarises each item's answers. It and ``is_gold`` can have a column for each tag.
    """
    by_item = chosen if is_gold.ndim == 1 else chosen[:, None]
    declared = is_gold & (by_item == Chosen.RANDOM)
    undeclared = is_gold & (by_item == Chosen.UNDECLARED)
    n_undeclared = undeclared.reshape(len(chosen), -1).any(axis=1).sum()
    if not n_undeclared:
        return RandomGold(declared, [])
    if not _looks_random(answers, undeclared):
        return RandomGold(declared, [_DIFFERENT])
    if n_undeclared < ENOUGH_GOLD:  # the test cannot reject so few
        return RandomGold(declared, [TOO_FEW])
    return RandomGold(declared | undeclared, [])


def _looks_random(answers: np.ndarray, is_gold: np.ndarray) -> bool:
    """Kolmogorov and Smirnov's test on a summary of each item's answers, in each of its columns."""
    answers, is_gold = (x.reshape(len(x), -1).T for x in (answers, is_gold))
    for values, chosen in zip(answers, is_gold, strict=True):
        one, other = (np.sort(values[part & np.isfinite(values)]) for part in (chosen, ~chosen))
        if len(one) and len(other):
            at = np.append(one, other)
            gap = one.searchsorted(at, "right") / len(one) - other.searchsorted(at, "right") / len(
                other
            )
            z = np.abs(gap).max() / np.sqrt(1 / len(one) + 1 / len(other))
            if kolmogorov(z) < _NOT_RANDOM / len(answers):
                return False
    return True
