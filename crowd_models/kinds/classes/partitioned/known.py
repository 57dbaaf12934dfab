"""Gold and groups, which the client holds by item id, and each partition looks up."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Truth
from crowd_models._util.errors import InputError, listed, named
from crowd_models.data.frames import as_truth
from crowd_models.data.ids import extend, factorize, match, plain
from crowd_models.data.item_tables import Groups, group_column, indexed
from crowd_models.kinds.classes.covariates import Covariates
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.joining import with_items, with_more_gold


class Grouping(NamedTuple):
    items: pd.Index
    codes: np.ndarray
    """Each item's position in ``names``."""
    names: pd.Index

    def applied(self, data: Annotations) -> Annotations:
        at = match(data.items, self.items)
        if (at < 0).any():
            raise InputError(f"groups lacks {named('item', data.items[at < 0])}.")
        row = data.covariates.row
        table = np.zeros(row.max(initial=-1) + 1, np.int32)
        table[row] = self.codes[at]
        return replace(data, covariates=Covariates(row, {"groups": table}, group_names=self.names))


def read_groups(groups: Groups, fitted: pd.Index) -> Grouping:
    """The ``fitted`` groups keep their positions."""
    frame = indexed("groups", groups)
    if frame.index.has_duplicates:
        twice = frame.index[frame.index.duplicated()].unique()
        raise InputError(f"groups has more than one group for {named('item', twice)}.")
    codes, names = group_column("groups", frame)
    if len(fitted):
        positions, names = extend(fitted.rename("item"), names)
        codes = positions[codes]
    return Grouping(frame.index.rename("item"), codes, plain(names).rename(None))


def read_gold(nothing: Annotations, gold: Truth | None, gold_chosen: str | None) -> Annotations:
    """The gold items, with no votes. ``nothing`` has the study's workers and classes."""
    if gold is None:
        return nothing
    items = factorize(as_truth(gold).index).values.rename("item")
    known = with_more_gold(with_items(nothing, items), gold, gold_chosen)
    return known.select(items=known.is_gold)


def with_gold_of(data: Annotations, gold: Annotations) -> Annotations:
    at = match(data.items, gold.items) if len(gold.items) else np.full(len(data.items), -1)
    codes = data.codes._replace(gold=np.append(gold.codes.gold, -1)[at])
    return replace(data, codes=codes, chosen=np.append(gold.chosen, 0)[at])


def refuse_unvoted(gold: Annotations, sample: Annotations) -> None:
    """Every gold item that the frame has is in the sample."""
    if np.count_nonzero(sample.is_gold) < len(gold.items):
        unknown = gold.items[match(gold.items, sample.items) < 0]
        raise InputError(f"Gold is given for items that the votes lack: {listed(unknown)}.")
