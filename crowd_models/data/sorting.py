"""Sorting votes by item, in an order that does not depend on that of the rows.

Each vote is packed into one integer, item in the high bits, then worker, then label: sorting those
in place is several times faster and leaner than sorting an index.
"""

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.threads import in_threads
from crowd_models._util.wording import counted, listed, option
from crowd_models.data.account import Account
from crowd_models.data.blocks import BLOCK, in_blocks
from crowd_models.data.ids import Column

MAX_VOTES = 2**31 - 1
REPEATS = ("keep", "first", "last", "error")


def sort_votes(
    item: Column, worker: Column, label: Column, repeats: str
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], Account]:
    """The offsets of the items, the workers and the labels; and an account of the repeats."""
    if repeats not in REPEATS:
        raise InputError(f"repeats must be one of {listed(REPEATS)}, not {repeats!r}.")
    item_bits, worker_bits, label_bits = (len(c.values).bit_length() for c in (item, worker, label))
    if len(label.codes) > MAX_VOTES or item_bits + worker_bits + label_bits > 63:
        raise InputError(f"There are too many votes or ids; the limit is {MAX_VOTES:,} votes.")
    keys = _pack(item.codes, worker.codes, label.codes, worker_bits, label_bits)
    left_out = {}
    if label.codes.min(initial=0) < 0:
        keys = keys[label.codes >= 0]
        left_out["no label"] = len(label.codes) - len(keys)
    if repeats in ("first", "last"):
        again = pd.Index(keys >> label_bits).duplicated(keep=repeats)
        keys = keys[~again]
        left_out[f"repeated votes, of which the {repeats} was kept"] = int(again.sum())
    _sort(keys)
    arrays, repeated = _unpack(keys, len(item.values), worker_bits, label_bits)
    if repeats == "error" and len(repeated):
        i, j = divmod(int(repeated[0]), 1 << worker_bits)
        raise InputError(
            f"Found {counted(len(repeated), 'repeated vote')}: worker "
            f"{listed(worker.values[[j]])} voted more than once on item "
            f"{listed(item.values[[i]])}. Set {option('repeats')} to keep, first or last."
        )
    return arrays, Account(0, len(keys), left_out, len(repeated))


def _pack(
    item: np.ndarray, worker: np.ndarray, label: np.ndarray, worker_bits: int, label_bits: int
) -> np.ndarray:
    keys = np.empty(len(item), np.int64)

    def pack(block: slice) -> None:
        part = keys[block]
        part[:] = item[block]
        part <<= worker_bits
        part |= worker[block]
        part <<= label_bits
        part |= label[block]

    in_blocks(pack, len(keys))
    return keys


def _sort(keys: np.ndarray) -> None:
    """Sort in place. Most files list an item's votes together, and then blocks are enough."""
    if len(keys) <= BLOCK:
        return keys.sort()
    if (np.diff(keys[:: BLOCK // 8]) > 0).all():
        in_blocks(lambda block: _sort_narrow(keys[block]), len(keys))
        seams = range(BLOCK, len(keys), BLOCK)
        for seam in seams:  # an item can straddle two blocks
            keys[seam - BLOCK // 64 : seam + BLOCK // 64].sort()
        if all(in_blocks(lambda b: _ascends(keys[b.start : b.stop + 1]), len(keys))):
            return None
    middle = len(keys) // 2
    keys.partition(middle)
    in_threads(np.ndarray.sort, [keys[:middle], keys[middle:]])
    return None


def _sort_narrow(keys: np.ndarray) -> None:
    """Keys that lie close together sort twice as fast in 32 bits."""
    if keys.max() - (low := keys.min()) >= 2**32:
        return keys.sort()
    narrow = np.subtract(keys, low, out=np.empty(len(keys), np.uint32), casting="unsafe")
    narrow.sort()
    np.add(narrow, low, out=keys)
    return None


def _ascends(keys: np.ndarray) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())


def _unpack(
    keys: np.ndarray, n_items: int, worker_bits: int, label_bits: int
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
    """The three arrays, and the packed item and worker of each vote that repeats the one before."""
    offsets = np.zeros(n_items + 1, np.int32)
    workers, labels = np.empty((2, len(keys)), np.int32)

    def unpack(block: slice) -> np.ndarray:
        np.bitwise_and(keys[block], (1 << label_bits) - 1, out=labels[block], casting="unsafe")
        pairs = keys[block.start : block.stop + 1] >> label_bits  # with the next block's first
        mask = (1 << worker_bits) - 1
        np.bitwise_and(pairs[:BLOCK], mask, out=workers[block], casting="unsafe")
        repeated = pairs[1:][pairs[1:] == pairs[:-1]]
        pairs >>= worker_bits
        ends = np.flatnonzero(pairs[1:] != pairs[:-1])
        offsets[1:][pairs[ends]] = ends + (block.start + 1)
        return repeated

    repeated = np.concatenate([keys[:0], *in_blocks(unpack, len(keys))])
    offsets[(keys[-1:] >> (worker_bits + label_bits)) + 1] = len(keys)
    np.maximum.accumulate(offsets, out=offsets)  # items without votes
    return (offsets, workers, labels), repeated
