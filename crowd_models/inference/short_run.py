"""A short Gibbs run from EM's estimate, for the class shares and the confusion matrices."""

import numpy as np
import xarray as xr
from joblib import cpu_count

from crowd_models._util.arrays import drawn_classes
from crowd_models._util.budget import Budget
from crowd_models._util.types import Seed
from crowd_models.data.annotations import Annotations
from crowd_models.fit.layout import known_posterior
from crowd_models.inference.gibbs import run_chains, sweep_work
from crowd_models.inference.run import Plan
from crowd_models.models.emissions import Draws
from crowd_models.models.worker_model import Specification

_CHAINS = 4
_TUNE, _SWEEPS, _MOST_SWEEPS = 50, 2, 16
_FEWEST_DRAWS, _USUAL_DRAWS, _MOST_DRAWS = 50, 100, 500
_LONGEST = 10  # times the budget of a run, if it mixes poorly


def short_run(
    data: Annotations, specification: Specification, classes: np.ndarray, seed: Seed
) -> tuple[xr.Dataset, dict[str, int]]:
    """The posterior, and how it was sampled. Chains start at draws from the items' ``classes``, and
    run longer only if the `reported` quantities have not mixed."""
    rng = np.random.default_rng(seed)
    work = _CHAINS * sweep_work(data, specification)
    draws = int(np.clip(Budget.default_run // (8 * work), _USUAL_DRAWS, _MOST_DRAWS))
    room = Budget.default_values // (_CHAINS * len(data.workers) * len(data.classes) ** 2)
    draws = min(draws, max(room, _FEWEST_DRAWS))
    plan = Plan(draws, _TUNE, _CHAINS, cpu_count(), int(rng.integers(2**63)), False, 1e12)
    most_sweeps = min(_LONGEST * Budget.default_run // (draws * work), _MOST_SWEEPS)
    starts = [drawn_classes(classes, rng.random(len(classes))) for _ in range(_CHAINS)]
    found, _, options = run_chains(
        data, specification, plan, ["confusion"], _SWEEPS, most_sweeps, reported, starts
    )
    found = {**found, "confusion": found["confusion"].astype(np.float32)}
    return known_posterior(found), options | {"short": 1}


def reported(draws: Draws) -> list[np.ndarray]:
    """Draws of the class shares, and of each worker's accuracy."""
    return [
        draws["prevalence"],
        np.einsum("...jkk,...k->...j", draws["confusion"], draws["prevalence"]),
    ]
