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

from crowd_models.data.answers import Answers
from crowd_models.data.ids import as_text
from crowd_models.data.kind import COORDINATE
from crowd_models.kinds.shared.arrays import LABEL, arrays_of, ids_of
from crowd_models.kinds.shared.effects import Values, add_effects
from crowd_models.kinds.shared.model import AnswerModel
from crowd_models.likelihood.marginal import ItemLogLikelihood
from crowd_models.models.labelling import unbind_printers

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
        return self.draw(dict(zip(self.names, parameters, strict=True)), rng=rng)[0].astype(
            self.dtype
        )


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


def build(
    answer_model: AnswerModel,
    data: Answers,
    density: LogDensity,
    information: Mapping[str, np.ndarray],
    constants: Mapping[str, np.ndarray] = {},
) -> pm.Model:
    """``information`` is as in `add_effects`. ``constants`` are further arrays for ``density``."""
    # nutpie accepts only integers and text as coordinates.
    ids = {
        dim: (index if index.dtype.kind == "i" else as_text(index)).tolist()
        for dim, index in ids_of(data).items()
    }
    names = {COORDINATE: [data.kind.name], "worker_model": [answer_model.name]}
    own = {dim: list(range(size)) for dim, size in answer_model.sizes(data).items()}
    with pm.Model(coords=ids | own | names) as model:
        # `pm.sample` copies data and their coordinates into its result, which so says what it is.
        pm.Data("vote_model", [[0]], dims=tuple(names))
        arrays = {name: pm.Data(name, x, dims=dims) for name, (dims, x) in arrays_of(data).items()}
        arrays |= {name: pm.Data(name, values) for name, values in constants.items()}
        # With values for this dimension, PyMC sees that a log-likelihood per item is not along it.
        model.coords["vote"] = range(data.n_votes)
        effects = add_effects(answer_model.effects(data), information)
        variables = {
            name: pm.Deterministic(name, value, dims=answer_model.dims[name])
            for name, value in answer_model.variables(effects, data, pt).items()
        }
        label = arrays.pop(LABEL)
        inputs = {"like": pt.zeros_like(label), **variables, **arrays}
        cores = [
            ",".join(f"d{k}_{axis}" for axis in range(x.ndim))
            for k, x in enumerate(inputs.values())
        ]
        op = AnswersRV(
            name="answers",
            signature=",".join(f"({core})" for core in cores) + f"->({cores[0]})",
            dtype=label.dtype,
            names=tuple(inputs),
            density=density,
            draw=partial(answer_model.draw, data=data),
        )
        dims = model.named_vars_to_dims[LABEL]
        Observed("votes", *inputs.values(), op=op, observed=label, dims=dims)
    # A tag survives `pm.do` and `model.copy`, where an attribute of the model would not.
    label.tag.annotations = data
    unbind_printers(model)
    return model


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
