"""What a `pm.Model` carries of ours: its answers, its name and its settings.

They ride on the tag of the variable `LABEL`. A tag survives `pm.do` and `model.copy`, where an
attribute of the model would not. `pm.sample` knows nothing of tags, but copies data and coordinates
into its result, which so says what it is.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arguments import Settings
from crowd_models._util.errors import InputError
from crowd_models.core.fit import CUSTOM, Draws, FitInfo
from crowd_models.core.kind import COORDINATE
from crowd_models.core.layout import lay_out
from crowd_models.data.answers import LABEL, Answers, Arrays, model_arrays
from crowd_models.data.ids import as_text, is_typed

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

_NAME = "worker_model"


def model_ids(data: Answers) -> dict[str, list[int | str]]:
    """The ids as integers or text, the only coordinates that nutpie accepts."""
    return {dim: _written(ids).tolist() for dim, ids in data.ids().items()}


def _written(ids: pd.Index) -> pd.Index:
    if ids.dtype.kind == "i":
        return ids
    return as_text(ids) if is_typed(ids) else ids.astype("str")


def add_ids(model: pm.Model, data: Answers, coordinates: Mapping[str, list[int | str]]) -> None:
    """To a user's model, which may have some of them already."""
    # ``coords={"worker": data.workers}`` must work under nutpie, whatever the type of the ids.
    for typed in filter(is_typed, data.ids().values()):
        for dim, values in model.coords.items():
            if values is not None and pd.Index(list(values), tupleize_cols=False).equals(typed):
                model.coords[dim] = tuple(as_text(typed))
    for dim, ids in coordinates.items():
        if dim not in model.coords:
            model.add_coord(dim, ids)
        elif model.coords[dim] is None:
            model.coords[dim] = tuple(ids)
        elif [str(value) for value in model.coords[dim]] != [str(value) for value in ids]:
            raise InputError(f"The model's {dim} coordinate must list the data's ids, in order.")


def add_answers(data: Answers) -> dict[str, TensorVariable]:
    """Put the answers in the model in context. As `pm.Data`, they are no part of the key of the
    compile cache."""
    import pymc as pm

    model = pm.modelcontext(None)
    variables = {}
    for name, (dims, values) in model_arrays(data).items():
        variables[name] = pm.Data(name, values, dims=dims)
    # With values for this dimension, PyMC sees that a log-likelihood per item is not along it.
    # `add_coord` would turn the range into a tuple.
    model.coords["vote"] = range(data.n_votes)
    variables[LABEL].tag.answers = data
    return {name: variables[name] for name in data.arrays()}


def answers_in(model: pm.Model) -> Answers:
    import pymc as pm

    if not isinstance(model, pm.Model):
        raise InputError(
            f"Expected a model, such as biased_worker(data), but got {type(model).__name__}."
        )
    if LABEL not in model.named_vars:
        raise InputError("This model has no votes. Attach them with observe_votes.")
    data = model[LABEL].tag.answers
    for name, (_, values) in data.arrays().items():
        if not np.array_equal(model[name].get_value(borrow=True), values):
            raise InputError(f"The model's {name} was changed. Build a new model for new votes.")
    return data


def label_model(model: pm.Model, name: str, settings: Settings | None) -> None:
    """Mark a finished model as built in. ``settings`` are its factory's arguments, as JSON; or
    None if only its likelihood is that of the built-in model."""
    import pymc as pm

    tag = model[LABEL].tag
    tag.settings = settings
    tag.terms = _terms(model)
    model.add_coords({COORDINATE: [tag.answers.kind], _NAME: [name]})
    pm.Data("vote_model", [[0]], dims=(COORDINATE, _NAME), model=model)
    _unbind_printers(model)


def is_unchanged(model: pm.Model) -> bool:
    return getattr(model[LABEL].tag, "terms", None) == _terms(model)


def _terms(model: pm.Model) -> list[list[TensorVariable]]:
    return [list(terms) for terms in (model.free_RVs, model.observed_RVs, model.potentials)]


def _unbind_printers(model: pm.Model) -> None:
    """PyMC binds its printing functions to each variable in a way that `pickle` cannot store."""
    for owner in (model, *model.named_vars.values()):
        for name, value in list(vars(owner).items()):
            if isinstance(value, MethodType):
                setattr(owner, name, partial(value.__func__, owner))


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


def assemble(
    model: pm.Model,
    posterior: xr.Dataset,
    sample_stats: xr.Dataset,
    method: str,
    options: Mapping[str, int],
) -> xr.DataTree:
    """`lay_out`, with what the model says of itself, its own data, and its coordinates."""
    tag = model[LABEL].tag
    constants: Arrays = {}
    for variable in model.data_vars:  # such as one that `pm.do` has fixed
        if not variable.name.startswith("vote_"):
            values = variable.get_value()
            unnamed = tuple(f"{variable.name}_dim_{axis}" for axis in range(values.ndim))
            constants[variable.name] = model.named_vars_to_dims.get(variable.name, unnamed), values
    info = FitInfo(
        model=model.coords.get(_NAME, [CUSTOM])[0],
        settings=tag.settings if is_unchanged(model) else None,
        method=method,
        options={name: int(value) for name, value in options.items()},
    )
    # The coordinate of the votes is mere positions, and as long as they are.
    coords = {dim: ids for dim, ids in model.coords.items() if ids is not None and dim != "vote"}
    return lay_out(tag.answers, info, posterior, sample_stats, constants, coords)
