"""Sorting votes by item, in an order that does not depend on that of the rows.

Each vote is packed into one integer, item in the high bits, then worker, then label: sorting those
in place is several times faster and leaner than sorting an index.
"""

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError
from crowd_models._util.wording import counted, listed, option
from crowd_models.data.account import Account
from crowd_models.data.ids import Column

MAX_VOTES = 2**31 - 1
REPEATS = ("keep", "first", "last", "error")


def sort_dated_votes(
    item: Column, worker: Column, label: Column, periods: Column | None, repeats: str
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], Column | None, Account]:
    """`sort_votes`, with each vote's period, which rides below its label if there are bits left."""
    shift = 0 if periods is None else len(periods.values).bit_length()
    both = pd.RangeIndex(len(label.values) << shift)
    bits = sum(len(values).bit_length() for values in (item.values, worker.values, both))
    if periods is None or bits > 63 or len(both) > MAX_VOTES:
        arrays, account = sort_votes(item, worker, label, repeats)
        return arrays, None, account
    codes = label.codes.astype(np.int32) << shift | periods.codes  # no label stays negative
    (offsets, workers, codes), account = sort_votes(item, worker, Column(codes, both), repeats)
    periods = Column(codes & (1 << shift) - 1, periods.values)
    return (offsets, workers, codes >> shift), periods, account


def sort_votes(
    item: Column, worker: Column, label: Column, repeats: str
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], Account]:
    """The offsets of the items, the workers and the labels; and an account of the repeats."""
    if repeats not in REPEATS:
        raise InputError(f"repeats must be one of {listed(REPEATS)}, not {repeats!r}.")
    item_bits, worker_bits, label_bits = (len(c.values).bit_length() for c in (item, worker, label))
    if len(label.codes) > MAX_VOTES or item_bits + worker_bits + label_bits > 63:
        raise InputError(f"There are too many votes or ids; the limit is {MAX_VOTES:,} votes.")
    keys = item.codes.astype(np.int64)
    for bits, column in (worker_bits, worker), (label_bits, label):  # in place, to spare copies
        keys <<= bits
        keys |= column.codes
    left_out = {}
    if label.codes.min(initial=0) < 0:
        keys = keys[label.codes >= 0]
        left_out["no label"] = len(label.codes) - len(keys)
    if repeats in ("first", "last"):
        again = pd.Index(keys >> label_bits).duplicated(keep=repeats)
        keys = keys[~again]
        left_out[f"repeated votes, of which the {repeats} was kept"] = int(again.sum())
    # The stable sort merges runs, so it is much the faster on rows that are already by item.
    is_by_item = np.count_nonzero(item.codes[1:] < item.codes[:-1]) < 100
    keys.sort(kind="stable" if is_by_item else None)
    labels = keys.astype(np.int32) & (1 << label_bits) - 1
    keys >>= label_bits
    workers = keys.astype(np.int32) & (1 << worker_bits) - 1
    offsets = keys.searchsorted(np.arange(len(item.values) + 1) << worker_bits)
    repeated = keys[1:][keys[1:] == keys[:-1]]
    if repeats == "error" and len(repeated):
        i, j = divmod(int(repeated[0]), 1 << worker_bits)
        raise InputError(
            f"Found {counted(len(repeated), 'repeated vote')}: worker "
            f"{listed(worker.values[[j]])} voted more than once on item "
            f"{listed(item.values[[i]])}. Set {option('repeats')} to keep, first or last."
        )
    return (offsets, workers, labels), Account(0, len(keys), left_out, len(repeated))
