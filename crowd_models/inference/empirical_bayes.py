"""Quick draws of Pooled Worker's confusion matrices and class shares.

What the matrices shrink towards is held at EM's estimate. That is the part of the model that mixes
slowly, and given it the model is Biased Worker with a prior for each worker, which mixes fast.
"""

import numpy as np
import xarray as xr
from joblib import cpu_count

from crowd_models._util.budget import Budget
from crowd_models._util.types import Seed
from crowd_models.data.annotations import Annotations
from crowd_models.fit.layout import known_posterior
from crowd_models.inference.em import Solution
from crowd_models.inference.gibbs import run_chains, sweep_work
from crowd_models.inference.run import Plan
from crowd_models.kernels.pooling_em import concentration
from crowd_models.models.classes import biased_worker
from crowd_models.models.emissions import Draws
from crowd_models.models.worker_model import Specification

_CHAINS = 4
_SWEEPS, _MOST_SWEEPS = 2, 8
_FEWEST_DRAWS, _USUAL_DRAWS, _MOST_DRAWS = 50, 100, 1000
_LEAST_TUNE, _MOST_TUNE = 50, 200
_LONGEST = 10  # times the budget of a run, if it mixes poorly


def sample_given(
    data: Annotations, pooled: Specification, solution: Solution, seed: Seed, budget: Budget
) -> tuple[xr.Dataset, dict[str, int]]:
    """The posterior, and how it was sampled. It stops when the `reported` quantities have mixed."""
    prior = biased_worker.Prior(concentration(solution.estimate.parameters, pooled.prior))
    specification = Specification(pooled.class_prior, biased_worker.WORKER_MODEL, prior, {})
    work = _CHAINS * sweep_work(data, specification)
    draws = int(np.clip(budget.default_run // (_SWEEPS * work), _USUAL_DRAWS, _MOST_DRAWS))
    draws = min(
        draws, max(budget.default_values // (_CHAINS * prior.confusion.size), _FEWEST_DRAWS)
    )
    # From the majority vote, a chain needs about as many sweeps as EM needed iterations.
    tune = int(np.clip(len(solution.objective), _LEAST_TUNE, _MOST_TUNE))
    plan = Plan(
        draws,
        tune,
        _CHAINS,
        cpu_count(),
        int(np.random.default_rng(seed).integers(2**63)),
        False,
        1e12,
    )
    most_sweeps = min(_LONGEST * budget.default_run // (draws * work), _MOST_SWEEPS)
    found, _, options = run_chains(
        data, specification, plan, ["confusion"], _SWEEPS, most_sweeps, reported
    )
    kinds = {name: np.float32 if name == "confusion" else float for name in found}
    posterior = known_posterior({name: found[name].astype(kinds[name]) for name in found})
    return posterior, options | {"empirical_bayes": 1}


def reported(draws: Draws) -> list[np.ndarray]:
    """Draws of the class shares, and of each worker's accuracy."""
    return [
        draws["prevalence"],
        np.einsum("...jkk,...k->...j", draws["confusion"], draws["prevalence"]),
    ]
