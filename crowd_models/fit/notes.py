"""What a fit keeps about its items for the report alone: their ``pairs`` and their ``text``."""

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models.data.ids import as_text, factorize, match
from crowd_models.data.kind import kind_of

GROUP = "item_notes"
_LONGEST_TEXT = 300


def with_item_notes(idata: xr.DataTree, **notes: pd.Series | None) -> xr.DataTree:
    """A fit that shares its arrays with ``idata``, and keeps these Series by item id, as text.

    They replace its earlier notes on the items that they name. Other items' notes are passed over.
    """
    if not (given := {name: cells.dropna() for name, cells in notes.items() if cells is not None}):
        return idata
    items, result = _items(idata), idata.copy()
    group = idata[GROUP].to_dataset() if GROUP in idata.children else xr.Dataset()
    for name, cells in given.items():
        codes, values = factorize(cells)
        texts = as_text(values).str.replace("\0", "")  # which netCDF cannot hold
        texts = texts.str[:_LONGEST_TEXT] if name == "text" else texts
        kept = (
            group[name].to_numpy().astype(object) if name in group else np.full(len(items), "", "O")
        )
        at = match(cells.index, items)
        kept[at[at >= 0]] = np.append(texts.to_numpy(object), "")[codes[at >= 0]]
        group[name] = "item", kept
    result[GROUP] = group
    return result


def item_notes(idata: xr.DataTree) -> dict[str, pd.Series]:
    """Each Series leaves out the items that have no such note, as those that `update` added."""
    if GROUP not in idata.children:
        return {}
    items, group = _items(idata), idata[GROUP].to_dataset()
    notes = {str(name): pd.Series(group[name].to_numpy(), items, "str", name) for name in group}
    return {name: cells[cells != ""] for name, cells in notes.items()}


def _items(idata: xr.DataTree) -> pd.Index:
    return kind_of(idata).read_fit(idata).data.items
