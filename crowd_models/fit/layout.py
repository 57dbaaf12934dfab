"""The layout of a result, which is the same for every method."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models.data.annotations import Annotations
from crowd_models.data.coordinates import (
    CONFUSION_DIMS,
    PERIOD,
    PERIOD_NAME,
    TYPED_IDS,
    stored_coordinates,
    typed_id_bytes,
    vote_arrays,
)
from crowd_models.data.gold import GOLD_CHOSEN
from crowd_models.fit.info import FitInfo
from crowd_models.models.emissions import Draws
from crowd_models.models.item_priors import TERM_DIMS
from crowd_models.models.labelling import is_unchanged, specification_of

if TYPE_CHECKING:
    import pymc as pm

_DIMS = TERM_DIMS | {
    "confusion": CONFUSION_DIMS,
    "crowd_error": (),
    "error": ("worker",),
    "mistakes": CONFUSION_DIMS[1:],
    "habit": ("worker", "given_class"),
}


def shape_of(model: pm.Model, name: str) -> tuple[int, ...]:
    """The lengths of a variable's dimensions that have coordinates: in a built-in model, all."""
    coords = [model.coords.get(dim) for dim in model.named_vars_to_dims.get(name, ())]
    return tuple(len(values) for values in coords if values is not None)


def posterior_of(model: pm.Model, draws: Draws) -> xr.Dataset:
    """Name the dimensions of arrays that begin with chain and draw."""
    return xr.Dataset(
        {
            name: (
                ("chain", "draw", *model.named_vars_to_dims.get(name, ())),
                values.reshape(values.shape[:2] + shape_of(model, name)),
            )
            for name, values in draws.items()
        }
    )


def known_posterior(values: Draws) -> xr.Dataset:
    """`posterior_of` for Sturdy Worker, without building a model."""
    return xr.Dataset(
        {
            name: (
                ("chain", "draw", *_DIMS[name]),
                each if _DIMS[name] else each.reshape(each.shape[:2]),
            )
            for name, each in values.items()
        }
    )


def assemble(
    model: pm.Model,
    data: Annotations,
    posterior: xr.Dataset,
    sample_stats: xr.Dataset,
    *,
    method: str,
    **options: int,
) -> xr.DataTree:
    """`lay_out`, with what the model says of itself, its own data, and its coordinates."""
    constants = {}
    # Such as a parameter that `pm.do` has fixed.
    for variable in model.data_vars:
        if not variable.name.startswith("vote_") and variable.name not in ("gold", TYPED_IDS):
            values = variable.get_value()
            unnamed = [f"{variable.name}_dim_{axis}" for axis in range(values.ndim)]
            constants[variable.name] = model.named_vars_to_dims.get(variable.name, unnamed), values

    info = FitInfo(method=method, options={name: int(value) for name, value in options.items()})
    if specification := specification_of(model):
        settings = specification.settings if is_unchanged(model) else None
        info = replace(info, model=specification.worker_model.name, settings=settings)
        if specification.newcomer is not None:
            constants["newcomer"] = ("true_class", "given_class"), specification.newcomer
    # The coordinate of the votes is mere positions, and as long as they are.
    coords = {dim: ids for dim, ids in model.coords.items() if ids is not None and dim != "vote"}
    return lay_out(data, info, posterior, sample_stats, constants, coords)


def lay_out(
    data: Annotations,
    info: FitInfo,
    posterior: xr.Dataset,
    sample_stats: xr.Dataset,
    constants: Mapping[str, Any] = {},
    coords: Mapping[str, Any] = {},
) -> xr.DataTree:
    """Put the draws together with all that the result functions need: votes, record and ids."""
    arrays: dict[str, Any] = {**vote_arrays(data), **constants, **data.covariates.arrays()}
    observed = xr.Dataset({"votes": arrays.pop("vote_label")})
    if (typed := typed_id_bytes(data)) is not None:
        arrays[TYPED_IDS] = f"{TYPED_IDS}_dim_0", typed
    if data.chosen.any():
        arrays[GOLD_CHOSEN] = "item", data.chosen
    ids = {dim: _storable(index) for dim, index in stored_coordinates(data).items()}
    if data.periods is not None:
        arrays[PERIOD], ids[PERIOD_NAME] = (
            ("vote", data.periods.codes),
            _storable(data.periods.values),
        )
    known = {
        **coords,
        **data.covariates.coordinates(),
        **ids,
        **{dim: np.arange(posterior.sizes[dim]) for dim in ("chain", "draw")},
    }

    def labelled(group: xr.Dataset) -> xr.Dataset:
        return group.assign_coords(
            {dim: np.asarray(known[dim]) for dim in map(str, group.dims) if dim in known}
        )

    groups = {
        "/": xr.Dataset(attrs=info.to_attrs() | {"account": data.account.to_json()}),
        "posterior": labelled(posterior),
        "sample_stats": labelled(sample_stats),
        "observed_data": observed,
        "constant_data": labelled(xr.Dataset(arrays, ids)),
    }
    return xr.DataTree.from_dict(groups)


def _storable(index: pd.Index) -> np.ndarray:
    return index.to_numpy(dtype=object if isinstance(index.dtype, pd.StringDtype) else None)


def with_covariates(idata: xr.DataTree, data: Annotations) -> xr.DataTree:
    """A result that shares its arrays with ``idata``, and holds all of ``data.covariates``."""
    result = idata.copy()
    result["constant_data"] = idata["constant_data"].to_dataset().assign(data.covariates.arrays())
    return result
