"""How a fit is laid out in a `DataTree`, which is the same for every kind and method."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Fit, FitInfo, info_of, remembered
from crowd_models.core.kind import COORDINATE, kind_of
from crowd_models.data.answers import (
    LABEL,
    Account,
    Answers,
    Arrays,
    from_stored,
    require,
    stored_arrays,
)
from crowd_models.data.ids import Column, as_text, factorize, match
from crowd_models.data.item_tables import Groups, aligned, grouping, indexed

_NOTES = "item_notes"


def lay_out(
    data: Answers,
    info: FitInfo,
    posterior: xr.Dataset,
    sample_stats: xr.Dataset,
    constants: Arrays | None = None,
    coords: Mapping[str, ArrayLike] = {},
) -> xr.DataTree:
    """Put the draws together with all that the result functions need: answers, record and ids."""
    arrays = (constants or {}) | stored_arrays(data)
    arrays[COORDINATE] = (COORDINATE,), np.array([data.kind])
    known = dict(coords)
    known |= {name: values for name, (dims, values) in arrays.items() if dims == (name,)}
    known |= {dim: np.arange(posterior.sizes[dim]) for dim in ("chain", "draw")}

    def labelled(group: xr.Dataset) -> xr.Dataset:
        lacking = [dim for dim in map(str, group.dims) if dim in known and dim not in group.coords]
        return group.assign_coords({dim: np.asarray(known[dim]) for dim in lacking})

    groups = {
        "/": xr.Dataset(attrs=info.to_attrs() | {"account": data.account.to_json()}),
        "posterior": labelled(posterior),
        "sample_stats": labelled(sample_stats),
        "observed_data": labelled(xr.Dataset({"votes": arrays.pop(LABEL)})),
        "constant_data": labelled(xr.Dataset(arrays)),
    }
    return xr.DataTree.from_dict(groups)


def read_fit(idata: xr.DataTree, *, needs_votes: bool = True) -> Fit:
    """Read a result of ours, or of `pm.sample` on a model with answers.

    A fit of a Dask frame has workers, but no items. Only a caller that can do without the votes is
    given one.
    """
    if not isinstance(idata, xr.DataTree):
        raise InputError(
            f"Expected a fit, from sample, fit_em, aggregate or load, not {type(idata).__name__}."
        )
    for group in "posterior", "constant_data", "observed_data":
        require(group in idata.children, f"it has no {group}")
    require("votes" in idata["observed_data"], "it has no votes in its observed_data")
    posterior = idata["posterior"].to_dataset()
    constant = idata["constant_data"].to_dataset()
    require(
        {"chain", "draw"} <= set(posterior.dims),
        "it has no chain and draw dimensions; select with lists, as in chain=[0]",
    )

    variables = {**posterior.coords.variables, **constant.variables}
    stored = {str(name): variable.to_numpy() for name, variable in variables.items()}
    observed = idata["observed_data"]["votes"]
    if observed.dims != ("item",):  # `log_likelihood` moves the answers to the constants
        stored[LABEL] = observed.to_numpy()
    account = Account.from_json(idata.attrs.get("account", "{}"))
    kind = kind_of(idata)
    data = from_stored(kind.data_type, stored, account)

    draws = {str(name): _end_to_end(array) for name, array in posterior.items()}
    constants = {name: values for name, values in stored.items() if name in constant.data_vars}
    fit = kind.checked(Fit(idata, info_of(idata), data, draws, constants))
    if needs_votes and not fit.info.has_votes:
        raise InputError(
            "This needs the votes, and a fit of a Dask frame does not hold them. For the items' "
            "probabilities, use predict with the fit and the votes. workers, confusion, "
            "prevalence and diagnose work on the fit alone."
        )
    return fit


def _end_to_end(array: xr.DataArray) -> np.ndarray:
    values = array.transpose("chain", "draw", ...).to_numpy()
    return values.reshape(math.prod(values.shape[:2]), *values.shape[2:])


def with_item_notes(idata: xr.DataTree, **notes: pd.Series | None) -> xr.DataTree:
    """A fit that shares its arrays with ``idata``, and keeps these Series by item id, as text.

    They replace its earlier notes on the items that they name. Other items' notes are passed over.
    """
    if not (given := {name: cells.dropna() for name, cells in notes.items() if cells is not None}):
        return idata
    items = read_fit(idata, needs_votes=False).data.items
    result = idata.copy()
    group = idata[_NOTES].to_dataset() if _NOTES in idata.children else xr.Dataset()
    for name, cells in given.items():
        codes, values = factorize(cells)
        texts = as_text(values).str.replace("\0", "")  # which netCDF cannot hold
        kept = (
            group[name].to_numpy().astype(object) if name in group else np.full(len(items), "", "O")
        )
        at = match(cells.index, items)
        kept[at[at >= 0]] = np.append(texts.to_numpy(object), "")[codes[at >= 0]]
        group[name] = "item", kept
    result[_NOTES] = group
    return result


def with_notes_by_id(idata: xr.DataTree, **notes: Groups | None) -> xr.DataTree:
    """`with_item_notes`, from a user's arguments, which must name each item and no other."""
    for name, values in notes.items():
        if values is not None:
            items = read_fit(idata).data.items
            column = aligned(name, indexed(name, values, one_column=True), items)
            idata = with_item_notes(idata, **{name: column.iloc[:, 0].set_axis(items)})
    return idata


@remembered
def item_notes(fit: Fit) -> dict[str, pd.Series]:
    """The items' ``text`` and ``pairs``, if the fit has them, without the items that lack one."""
    if _NOTES not in fit.idata.children:
        return {}
    notes = {}
    for name, array in fit.idata[_NOTES].data_vars.items():
        cells = pd.Series(array.to_numpy(), fit.data.items, "str", name)
        notes[str(name)] = cells[cells != ""]
    return notes


def prompts_of(fit: Fit) -> Column | None:
    """The prompt that each item answers, if the fit has ``pairs`` for all of them."""
    pairs = item_notes(fit).get("pairs", ())
    return grouping("pairs", pairs, fit.data.items) if len(pairs) == len(fit.data.items) else None
