"""The check that a user's tensors are probabilities. Nothing else would notice if they were not."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from crowd_models._util.errors import InputError

_ROUNDING = 0.005  # of a share written with two decimals
_MOST_ROUNDING = 0.05
_NUDGE = 0.5


def check_probabilities(model: pm.Model, tensors: dict[str, TensorVariable]) -> None:
    """Refuse a tensor unless it holds distributions along its last axis.

    It is evaluated at the model's initial point. The sums are checked at a point nearby too,
    because a transposed matrix is often symmetric at the initial one.
    """
    outputs = model.replace_rvs_by_values(list(tensors.values()))
    evaluate = model.compile_fn(
        outputs, inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )
    start = model.initial_point(random_seed=0)
    with np.errstate(all="ignore"):
        found = zip(tensors, evaluate(start), evaluate(_nudged(model, start)), strict=True)
    for name, values, nearby in found:
        if len(outside := values[~((values >= 0) & (values <= 1 + 1e-9))]):
            raise InputError(
                f"{name} must hold probabilities, from 0 to 1, but holds {outside[0]:g} at the "
                "model's initial point."
            )
        _check_sums(name, values)
        _check_sums(name, nearby)


def _nudged(model: pm.Model, point: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    rng, moved = np.random.default_rng(0), dict(point)
    for variable in model.free_RVs:
        name = model.rvs_to_values[variable].name
        # An untransformed vector, such as a simplex, could be moved out of its support.
        is_scalar = getattr(variable.owner.op, "ndim_supp", None) == 0
        if (is_scalar or model.rvs_to_transforms[variable]) and point[name].dtype.kind == "f":
            moved[name] = np.asarray(rng.normal(point[name], _NUDGE), point[name].dtype)
    return moved


def _check_sums(name: str, values: np.ndarray) -> None:
    tolerance = min(_ROUNDING * values.shape[-1], _MOST_ROUNDING) + 1e-9
    sums = np.atleast_1d(values.sum(axis=-1))
    if not len(wrong := sums[np.abs(sums - 1) > tolerance]):
        return
    if values.ndim == 1:
        raise InputError(f"{name} must sum to 1, but sums to {wrong[0]:g}.")
    hint = ""
    if np.allclose(values.sum(axis=-2), 1, atol=tolerance):
        hint = " Its columns do: put the true class in the rows, with .mT."
    raise InputError(f"Each row of {name} must sum to 1, but one sums to {wrong[0]:g}.{hint}")
