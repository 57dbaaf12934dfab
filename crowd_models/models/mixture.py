"""A mixture of normals with a common spread, whose draws are numbers or vectors.

`pm.Mixture` has no cheap form for vectors, and `pm.CustomDist` makes a class that `pickle` cannot
store.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param


class _MixtureRV(SymbolicRandomVariable):
    name = "normal_mixture"
    extended_signature = "[rng],[size],(m),(m),()->[rng],()"
    _print_name = ("NormalMixture", "\\operatorname{NormalMixture}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        log_weights, centre, spread = map(pt.as_tensor, parameters)
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, member = pt.random.categorical(
            pt.exp(log_weights), size=size, rng=rng, return_next_rng=True
        )
        state, draws = pt.random.normal(centre[member], spread, rng=state, return_next_rng=True)
        op_class = _VectorMixtureRV if centre.ndim > 1 else _MixtureRV
        inputs = [rng, size, log_weights, centre, spread]
        return op_class(inputs=inputs, outputs=[state, draws])(*inputs)


class _VectorMixtureRV(_MixtureRV):
    extended_signature = "[rng],[size],(m),(m,d),()->[rng],(d)"


class NormalMixture(Continuous):
    """Row j is Normal(``centre[m]``, ``spread``) with probability exp(``log_weights[j, m]``)."""

    rv_type = _MixtureRV
    rv_op = _MixtureRV.rv_op

    @classmethod
    def dist(cls, *parameters: Any, **kwargs: Any) -> TensorVariable:
        return super().dist(list(parameters), **kwargs)

    def logp(value: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
        return pt.logsumexp(log_joint(value, *parameters), axis=-1)

    def support_point(rv: TensorVariable, size: Any, *parameters: Any) -> TensorVariable:
        log_weights, centre, _ = parameters
        return pt.exp(log_weights) @ centre


def log_joint(
    value: TensorVariable, log_weights: TensorVariable, centre: TensorVariable, spread: Any
) -> TensorVariable:
    """log p(component, value), by row and component."""
    density = pm.logp(pm.Normal.dist(centre, spread), value[:, None])
    return log_weights + (density.sum(axis=-1) if density.ndim > 2 else density)
