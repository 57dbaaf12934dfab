"""What a study's design allows: whether workers meet, and whether its gold is a random sample."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crowd_models._util.errors import Problem, counted, option
from crowd_models.data.answers import Answers
from crowd_models.data.gold import GOLD_CHOSEN, Chosen

ENOUGH_GOLD = 20
"""With fewer undeclared gold items, there is no telling whether they were drawn at random."""
NOT_RANDOM = 1e-3
"""The level of the tests of that."""
_LEAST_SHARED = 0.1  # of the items
_SHARED_PER_WORKER = 5
_LEAST_LINKED = 0.9  # of the answers
_DIFFERENT = Problem(
    "gold_not_random",
    "The gold items' answers differ from the other items', so they were not picked at random. They "
    "keep their gold, but cannot correct the other items. Add gold on items picked at random, and "
    f"say so with {option(GOLD_CHOSEN)}.",
)
_TOO_FEW = Problem(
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
    if not looks_random(answers, undeclared):
        return RandomGold(declared, [_DIFFERENT])
    if n_undeclared < ENOUGH_GOLD:  # the test cannot reject so few
        return RandomGold(declared, [_TOO_FEW])
    return RandomGold(declared | undeclared, [])


def looks_random(answers: np.ndarray, is_gold: np.ndarray) -> bool:
    """Kolmogorov and Smirnov's test on a summary of each item's answers, in each of its columns."""
    from scipy.stats import ks_2samp

    columns = answers.reshape(len(answers), -1).T
    for values, chosen in zip(columns, is_gold.reshape(len(answers), -1).T, strict=True):
        gold = values[chosen & np.isfinite(values)]
        rest = values[~chosen & np.isfinite(values)]
        if min(len(gold), len(rest)) > 1:
            p_value = ks_2samp(gold, rest, method="asymp").pvalue
            if p_value < NOT_RANDOM / len(columns):
                return False
    return True


def meetings(item: np.ndarray, worker: np.ndarray) -> np.ndarray:
    """The positions of the answers that the next answer meets: another worker's, on that item."""
    return np.flatnonzero((item[1:] == item[:-1]) & (worker[1:] != worker[:-1]))


def components(left: np.ndarray, right: np.ndarray, n_nodes: int) -> np.ndarray:
    """A number for each node, which is the same for all that these links join."""
    links = coo_array((np.ones(len(left), bool), (left, right)), (n_nodes, n_nodes))
    return connected_components(links, directed=False)[1]


def overlap_problems(data: Answers, item: np.ndarray, worker: np.ndarray) -> list[Problem]:
    """Workers can be told apart only where they meet each other, or gold, on the same item."""
    n_items = len(data.items)
    n_workers = len(data.workers)
    meeting = meetings(item, worker)
    on_gold = data.is_gold[item]
    is_shared = np.zeros(n_items, bool)
    is_shared[item[meeting]] = is_shared[item[on_gold]] = True
    n_shared = int(is_shared.sum())
    # Gold is one more node, which meets everyone who answered a gold item.
    left = np.append(worker[meeting], worker[on_gold])
    right = np.append(worker[meeting + 1], np.full(on_gold.sum(), n_workers, np.int32))
    sizes = np.bincount(components(left, right, n_workers + 1)[worker])
    if n_shared < min(_LEAST_SHARED * n_items, _SHARED_PER_WORKER * n_workers):
        cause = (
            f"{counted(n_shared, 'item')} of {n_items:,} had two workers or gold, so worker "
            "quality is mostly the prior's"
        )
    elif sizes.max() < _LEAST_LINKED * len(worker):
        cause = (
            f"they fall into {np.count_nonzero(sizes)} groups that share no item, so workers of "
            "different groups cannot be compared"
        )
    else:
        return []
    remedy = "Have some items answered by several workers, or add gold."
    return [Problem("overlap", f"There is too little overlap between workers: {cause}. {remedy}")]
