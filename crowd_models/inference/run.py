"""What the runner asks of a sampler, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from crowd_models._util.errors import InputError
from crowd_models._util.wording import listed
from crowd_models.inference.convergence import Mixing
from crowd_models.models.item_priors import TERM_DIMS

if TYPE_CHECKING:
    import pymc as pm

QUICK_CHECK = 8
"""After a run, r_hat and ESS are computed for this many of the slowest parameters."""


class Plan(NamedTuple):
    draws: int
    tune: int | None
    chains: int
    cores: int
    seed: int
    progressbar: bool
    max_bytes: float


class Run(NamedTuple):
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    mixing: Mixing
    attrs: dict[str, Any]


class Job(NamedTuple):
    """What a model's kind of answer tells the runner."""

    start: Callable[[], dict[str, np.ndarray]]
    """Values for the free variables that the answers suggest."""
    step_work: int
    """The multiplications in one gradient."""
    lay_out: Callable[[Run, str], xr.DataTree]
    """The fit, from a run and its method."""


def stored_names(model: pm.Model, var_names: Collection[str]) -> list[str]:
    """The variables asked for and the class prior's; by default all."""
    names = [variable.name for variable in model.unobserved_RVs]
    if unknown := sorted(set(var_names) - set(names)):
        raise InputError(f"var_names has {listed(unknown)}, but the model has {listed(names)}.")
    return [name for name in names if not var_names or name in (*TERM_DIMS, *var_names)]


def too_large(what: str, n_bytes: float, limit: str, way_out: str) -> InputError:
    return InputError(
        f"{what} would take {n_bytes / 1e9:.3g} GB, over {limit}. Use {way_out}fit_em, or a model "
        "with fewer parameters, such as honest_worker; or raise max_bytes."
    )
