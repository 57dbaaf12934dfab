"""Compile a model for nutpie, and keep the result on disk.

nutpie wraps PyTensor's cached code in two C callbacks, which take seconds to compile and are never
cached. This builds the same callbacks, and caches them under PyTensor's key for the graph.
"""

from hashlib import sha256
from threading import Lock

import numpy as np
import nutpie
import pymc as pm
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.typing import Signature
from nutpie import compile_pymc as internals
from pymc.initial_point import make_initial_point_fn
from pytensor.compile import Function
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src

from crowd_models.core.fit import Draws
from crowd_models.kernels.compilation import Kernel

_STAND_IN = "def callback(): pass"


def compile_model(model: pm.Model, starts: Draws, jitter: float) -> internals.CompiledPyMCModel:
    """Chains start within ``jitter`` of ``starts``, on the unconstrained scale."""
    point = make_initial_point_fn(model=model, overrides=starts, return_transformed=True)
    n_free, n_stored, logp, expand, centre_of, layout, transformed = internals._make_functions(
        model, mode="NUMBA", compute_grad=True, join_expanded=True, pymc_initial_point_fn=point
    )
    lock = Lock()  # a PyTensor function holds its own inputs

    def start(seed: int) -> np.ndarray:
        with lock:
            centre = centre_of(seed)
        return centre + np.random.default_rng(seed).uniform(-jitter, jitter, n_free)

    shared = dict.fromkeys([*logp.get_shared(), *expand.get_shared()])
    keys = {variable: f"shared_{at}" for at, variable in enumerate(shared)}
    values = {key: np.array(variable.get_value(), order="C") for variable, key in keys.items()}
    pointers = internals.make_user_data(keys, values)
    # The callbacks embed these as constants, so they must hold none of the user's data.
    blanks = {key: np.zeros((1,) * value.ndim, value.dtype) for key, value in values.items()}
    for blank in blanks.values():
        blank.flags.writeable = False

    def callback(make: Kernel, function: Function, *sizes: int) -> CFunc:
        used = [keys[variable] for variable in function.get_shared()]
        inner, signature = make(*sizes, function.vm.jit_fn, pointers, used, blanks)
        types = [value.dtype for value in values.values()]
        return _cached(inner, signature, function, f"{sizes} {used} {types} {pointers.dtype}")

    dims, coords = internals._prepare_dims_and_coords(model, layout, transformed)
    names, _, shapes = layout
    return internals.CompiledPyMCModel(
        compiled_logp_func=callback(internals._make_c_logp_func, logp, n_free),
        compiled_expand_func=callback(internals._make_c_expand_func, expand, n_free, n_stored),
        initial_point_func=start,
        shared_data=values,
        shared_var_keys=keys,
        user_data=pointers,
        n_expanded=n_stored,
        shape_info=layout,
        logp_func=logp,
        expand_func=expand,
        reparameterized_names=transformed,
        dims=dims,
        _coords=coords,
        _n_dim=n_free,
        _shapes={name: tuple(shape) for name, shape in zip(names, shapes, strict=True)},
    )


def _cached(inner: Kernel, signature: Signature, function: Function, layout: str) -> CFunc:
    callback = CFunc(inner, (signature.args, signature.return_type), locals={}, options={})
    # PyTensor has no key for a graph with an Op that it cannot cache.
    if graph_key := CACHED_SRC_FUNCTIONS.get(function.vm.jit_fn.py_func):
        key = sha256(f"{graph_key} {layout} {nutpie.__version__}".encode()).hexdigest()
        # numba would key the cache by the closure of ``inner``, which differs in every run.
        stand_in = compile_numba_function_src(_STAND_IN, "callback", globals(), cache_key=key)
        callback._cache = FunctionCache(stand_in)
    callback.compile()
    return callback
