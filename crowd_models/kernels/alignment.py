"""Sequences of words aligned in a table of slots, one after another (Fiscus 1997)."""

import numpy as np

from crowd_models.kernels.compilation import compiled, jitable

GAP = -1
GAP_COST = 100
"""The unit of all costs. They are whole numbers, so that ties are exact."""
_MATCH, _SKIP, _INSERT = range(3)


@jitable
def _moves(table: np.ndarray, words: np.ndarray, cost: np.ndarray, is_rover: bool) -> np.ndarray:
    """The last move of the cheapest way to each number of slots and of words."""
    n_slots, n_rows = table.shape
    moves = np.full((n_slots + 1, len(words) + 1), _INSERT, np.uint8)
    total = np.arange(len(words) + 1) * GAP_COST
    nearest = np.empty(len(words), np.int64)
    for slot in range(n_slots):
        n_gaps = 0
        nearest[:] = 2 * GAP_COST
        for row in range(n_rows):
            held = table[slot, row]
            if held == GAP:
                n_gaps += 1
                continue
            for at in range(len(words)):
                nearest[at] = min(nearest[at], cost[held, words[at]])
        skip = 0 if is_rover and n_gaps else GAP_COST * (n_rows - n_gaps) // n_rows
        before = total[0]
        total[0] += GAP_COST if is_rover else skip
        moves[slot + 1, 0] = _SKIP
        for at in range(len(words)):
            best = before + nearest[at]
            move = _MATCH
            before = total[at + 1]
            if before + skip < best:
                best = before + skip
                move = _SKIP
            if total[at] + GAP_COST < best:
                best = total[at] + GAP_COST
                move = _INSERT
            total[at + 1] = best
            moves[slot + 1, at + 1] = move
    return moves


@compiled
def align(words: np.ndarray, sizes: np.ndarray, cost: np.ndarray, is_rover: bool) -> np.ndarray:
    """A table of slots by sequences, which holds their words or `GAP`.

    The sequences lie end to end in ``words``, as positions in ``cost``. A word costs its distance
    to the nearest in its slot, and skipping a slot costs the share of it that is filled. With
    ``is_rover``, as in crowd-kit, a slot with any gap is free, except before the first word.
    """
    table = np.empty((0, 0), np.int32)
    end = 0
    for row in range(len(sizes)):
        own = words[end : end + sizes[row]]
        end += sizes[row]
        moves = _moves(table, own, cost, is_rover)
        slot = len(table)
        at = len(own)
        grown = np.full((slot + at, row + 1), GAP, np.int32)
        first = len(grown)
        while slot or at:
            move = moves[slot, at]
            first -= 1
            if move != _INSERT:
                slot -= 1
                for earlier in range(row):
                    grown[first, earlier] = table[slot, earlier]
            if move != _SKIP:
                at -= 1
                grown[first, row] = own[at]
        table = grown[first:]
    return table
