"""Build a model's `pm.Model`: its data, its effects, its variables, and the observed answers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import Sum
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.rewriting.basic import register_canonicalize
from pytensor.tensor.shape import Reshape

from crowd_models._util.arguments import Settings
from crowd_models.data.answers import LABEL, Answers
from crowd_models.inference.effects import Draw, PooledModel, Values, add_effects
from crowd_models.inference.labelling import add_answers, label_model, model_ids
from crowd_models.inference.ops import ItemLogLikelihood

type LogDensity = Callable[[TensorVariable, Values], TensorVariable]
"""Of the answers, given the model's variables and its arrays of data, by name."""


class AnswersRV(RandomVariable):
    """Its inputs are the arrays called ``names``. The first is the answers, for their shape."""

    __props__ = ("name", "signature", "dtype", "inplace", "names", "density", "draw")

    def __init__(self, *, names: tuple[str, ...], density: LogDensity, draw: Any, **op: Any):
        super().__init__(**op)
        self.names, self.density, self.draw = names, density, draw
        self._print_name = ("Answers", "\\operatorname{Answers}")

    def rng_fn(self, rng: np.random.Generator, *args: Any) -> np.ndarray:
        *parameters, size = args
        if size:
            raise NotImplementedError("Draw the answers one set at a time.")
        given = dict(zip(self.names, parameters, strict=True))
        return self.draw(given, rng).astype(self.dtype)


class Observed(Distribution):
    rv_type = AnswersRV

    @classmethod
    def rv_op(cls, *inputs: Any, op: AnswersRV, rng: Any = None, **kwargs: Any) -> TensorVariable:
        rng = pt.random.shared_rng(seed=None) if rng is None else rng
        return op(*inputs, rng=rng, return_next_rng=True, **kwargs)[1]

    @classmethod
    def dist(cls, *inputs: Any, **kwargs: Any) -> TensorVariable:
        return super().dist(inputs, **kwargs)


@pm.logprob.abstract._logprob.register(AnswersRV)
def _log_density(
    op: AnswersRV, values: Sequence[Any], _rng: Any, _size: Any, *inputs: Any, **_: Any
) -> Any:
    return op.density(values[0], dict(zip(op.names, inputs, strict=True)))


def build[D: Answers](
    pooled: PooledModel[D],
    data: D,
    density: LogDensity,
    information: Mapping[str, np.ndarray],
    constants: Mapping[str, np.ndarray] = {},
    settings: Settings | None = None,
) -> pm.Model:
    """``information`` is as in `add_effects`. ``constants`` are further arrays for ``density``."""
    own = {dim: list(range(size)) for dim, size in pooled.own_sizes(data).items()}
    with pm.Model(coords=model_ids(data) | own) as model:
        arrays = add_answers(data)
        arrays |= {name: pm.Data(name, values) for name, values in constants.items()}
        effects = add_effects(pooled.effects(data), information)
        variables = {
            name: pm.Deterministic(name, value, dims=pooled.dims[name])
            for name, value in pooled.variables(effects, data, pt).items()
        }
        label = arrays.pop(LABEL)
        observe(label, variables | arrays, density, partial(draw_answers, pooled.draw, data))
    label_model(model, pooled.name, settings or {})
    return model


def observe(
    label: TensorVariable,
    given: Values,
    density: LogDensity,
    draw: Callable[[Values, np.random.Generator], np.ndarray],
) -> TensorVariable:
    """Add the observed variable ``votes`` to the model in context."""
    inputs = {"like": pt.zeros_like(label), **given}
    cores = [
        ",".join(f"d{k}_{axis}" for axis in range(x.ndim)) for k, x in enumerate(inputs.values())
    ]
    op = AnswersRV(
        name="answers",
        signature=",".join(f"({core})" for core in cores) + f"->({cores[0]})",
        dtype=label.dtype,
        names=tuple(inputs),
        density=density,
        draw=draw,
    )
    dims = pm.modelcontext(None).named_vars_to_dims[LABEL]
    return Observed("votes", *inputs.values(), op=op, observed=label, dims=dims)


def draw_answers[D: Answers](
    draw: Draw[D], data: D, given: Values, rng: np.random.Generator
) -> np.ndarray:
    return draw(given, data, rng)[0]


def by_item(values: TensorVariable, given: Values) -> TensorVariable:
    """Sums over each item's answers."""
    shape = (given["gold"].shape[0], *(values.shape[axis] for axis in range(1, values.ndim)))
    return pt.zeros(shape)[given["vote_item"]].inc(values)


@register_canonicalize
@node_rewriter([Sum])
def _sum_before_reshaping(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    """Let a total reach `ItemLogLikelihood`, which then gives value and gradient in one pass."""
    reshaped = node.inputs[0].owner
    if node.outputs[0].ndim or reshaped is None or not isinstance(reshaped.op, Reshape):
        return None
    inner = reshaped.inputs[0]
    return [inner.sum()] if inner.owner and isinstance(inner.owner.op, ItemLogLikelihood) else None
