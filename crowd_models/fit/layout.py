"""The layout of a result, which is the same for every method."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from crowd_models.data.annotations import Annotations
from crowd_models.data.coordinates import stored_coordinates, vote_arrays
from crowd_models.fit.info import FitInfo
from crowd_models.models.labelling import is_unchanged, specification_of


def shape_of(model: pm.Model, name: str) -> tuple[int, ...]:
    """The lengths of a variable's dimensions that have coordinates: in a built-in model, all."""
    coords = [model.coords.get(dim) for dim in model.named_vars_to_dims.get(name, ())]
    return tuple(len(values) for values in coords if values is not None)


def posterior_of(model: pm.Model, draws: dict[str, np.ndarray]) -> xr.Dataset:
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


def assemble(
    model: pm.Model,
    data: Annotations,
    posterior: xr.Dataset,
    sample_stats: xr.Dataset,
    *,
    method: str,
    **options: int,
) -> xr.DataTree:
    """Put the draws together with all that the result functions need: votes, model and ids."""
    constants: dict[str, Any] = dict(vote_arrays(data))
    observed = xr.Dataset({"votes": constants.pop("vote_label")})
    # Such as a parameter that `pm.do` has fixed.
    for variable in model.data_vars:
        if not variable.name.startswith("vote_") and variable.name != "gold":
            values = variable.get_value()
            unnamed = [f"{variable.name}_dim_{axis}" for axis in range(values.ndim)]
            constants[variable.name] = model.named_vars_to_dims.get(variable.name, unnamed), values

    info = FitInfo(method=method, options={name: int(value) for name, value in options.items()})
    if specification := specification_of(model):
        settings = specification.settings if is_unchanged(model) else None
        info = replace(info, model=specification.worker_model.name, settings=settings)
        if specification.newcomer is not None:
            constants["newcomer"] = ("true_class", "given_class"), specification.newcomer

    ids = {dim: _storable(index) for dim, index in stored_coordinates(data).items()}
    known = {dim: values for dim, values in model.coords.items() if values is not None} | ids
    del known["vote"]  # mere positions, as many as there are votes
    known |= {dim: np.arange(posterior.sizes[dim]) for dim in ("chain", "draw")}

    def labelled(group: xr.Dataset) -> xr.Dataset:
        return group.assign_coords(
            {dim: np.asarray(known[dim]) for dim in group.dims if dim in known}
        )

    groups = {
        "/": xr.Dataset(attrs=info.to_attrs() | {"account": data.account.to_json()}),
        "posterior": labelled(posterior),
        "sample_stats": labelled(sample_stats),
        "observed_data": observed,
        "constant_data": labelled(xr.Dataset(constants, ids)),
    }
    return xr.DataTree.from_dict(groups)


def _storable(index: pd.Index) -> np.ndarray:
    return index.to_numpy(dtype=object if isinstance(index.dtype, pd.StringDtype) else None)
