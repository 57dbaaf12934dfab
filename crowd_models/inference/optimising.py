"""Maximise a function of a model's free variables by L-BFGS, on their unconstrained scale."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.blocking import DictToArrayBijection, RaveledVars
from pymc.initial_point import make_initial_point_fn
from pytensor.tensor import TensorVariable
from scipy.optimize import minimize

from crowd_models._util.errors import InputError
from crowd_models.core.fit import Draws

_UNCOMPILED = "FAST_COMPILE"  # a few hundred steps take less time than compiling would
_MEMORY = 50  # steps, from which L-BFGS estimates the curvature
_FAR_WORSE = 1e6  # stands for a point outside the support, from which the line search backs off


class Summit(NamedTuple):
    point: Draws
    """By the names of the model's value variables."""
    objective: list[float]
    """At the start, and after each step."""
    converged: bool


def initial_point(model: pm.Model, starts: Draws) -> Draws:
    return make_initial_point_fn(model=model, overrides=dict(starts))(0)


def climb(
    model: pm.Model,
    objective: TensorVariable,
    start: Draws,
    *,
    max_iter: int,
    tol: float,
    reach: float = np.inf,
) -> Summit:
    """Stop when a step gains less than ``tol`` of the objective. Nothing moves past ``reach``."""
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise InputError(f"The variable {', '.join(discrete)} is discrete. Sum it out.")
    inputs = model.value_vars
    slopes = pt.grad(objective, inputs, disconnected_inputs="ignore")
    evaluate = model.compile_fn(
        [objective, *slopes], inputs=inputs, on_unused_input="ignore", mode=_UNCOMPILED
    )
    first, layout = DictToArrayBijection.map({value.name: start[value.name] for value in inputs})
    history = [float(evaluate(start)[0])]
    if not np.isfinite(history[0]):
        raise InputError("The votes have no probability at the model's initial point.")

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            value, *parts = evaluate(DictToArrayBijection.rmap(RaveledVars(vector, layout)))
        gradient = np.concatenate([np.ravel(part) for part in parts])
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -float(value), -gradient
        return _FAR_WORSE - history[0], np.zeros_like(vector)

    result = minimize(
        loss,
        first,
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([first - reach, first + reach]),
        options={"maxiter": max_iter, "ftol": tol, "maxcor": _MEMORY},
        callback=lambda intermediate_result: history.append(-intermediate_result.fun),
    )
    point = DictToArrayBijection.rmap(RaveledVars(result.x, layout))
    return Summit(point, history, result.nit < max_iter)


def values_at(model: pm.Model, point: Draws) -> Draws:
    """Of the free variables and the deterministics, on their own scales."""
    variables = model.unobserved_RVs
    evaluate = model.compile_fn(
        model.replace_rvs_by_values(variables),
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode=_UNCOMPILED,
    )
    return {each.name: value for each, value in zip(variables, evaluate(point), strict=True)}
