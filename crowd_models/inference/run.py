"""What the runner asks of a sampler, and what it gets back."""

from typing import Any, NamedTuple

import xarray as xr

from crowd_models.inference.convergence import Mixing

QUICK_CHECK = 8
"""How many of the slowest parameters a sampler has ArviZ judge."""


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


def too_large(what: str, n_bytes: float, limit: str, way_out: str) -> ValueError:
    return ValueError(
        f"{what} would take {n_bytes / 1e9:.3g} GB, over {limit}. Use {way_out}fit_em, or a model "
        "with fewer parameters, such as honest_worker; or raise max_bytes."
    )
