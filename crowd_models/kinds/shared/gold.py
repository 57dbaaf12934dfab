"""Whether gold was picked at random, and so can speak for the other items."""

import numpy as np
from scipy.special import kolmogorov

from crowd_models._util.errors import Problem

_NOT_RANDOM = 1e-3
NOT_RANDOM = Problem(
    "gold_not_random",
    "The gold items' answers differ from the other items', so they were not picked at random. They "
    "keep their gold, but cannot correct the other items. Add gold on items picked at random, and "
    "fit with that alone.",
)


def looks_random(answers: np.ndarray, is_gold: np.ndarray) -> bool:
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
