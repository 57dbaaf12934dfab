"""Simulation-based calibration (Talts et al. 2018) of both samplers.

Draw parameters from the prior and votes from those. If a sampler is right, the rank of each drawn
value among its posterior draws is uniform.
"""

import warnings
from collections import defaultdict
from dataclasses import replace

import numpy as np
import nutpie
import pandas as pd
from scipy import stats

import crowd_models as cm
from benchmarks.common import publish
from crowd_models.kinds.classes.models import MODEL_NAMES, model_named

STUDIES = 100
SIZES = {"n_items": 30, "n_workers": 4, "n_classes": 3}
N_GOLD = 10  # rules out the mirror mode, between which and the main one no sampler here moves
PREVALENCE_PRIOR = 3
RANKS, THIN = 100, 5


def study(name: str, seed: int) -> tuple[cm.Annotations, dict[str, np.ndarray]]:
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([PREVALENCE_PRIOR] * SIZES["n_classes"])
    data, truth, drawn = cm.simulate(name, prevalence=shares, random_seed=rng, **SIZES)
    gold = np.where(truth.index < N_GOLD, truth, -1)
    return replace(data, codes=data.codes._replace(gold=gold)), drawn


def calibration(name: str) -> list[dict[str, object]]:
    ranks: dict[str, dict[str, list[int]]] = {"Gibbs": defaultdict(list), "NUTS": defaultdict(list)}
    compiled = None
    for seed in range(STUDIES):
        data, drawn = study(name, seed)
        model = model_named(name).factory(data, prevalence_prior=PREVALENCE_PRIOR)
        compiled = compiled or nutpie.compile_pymc_model(model)
        arrays = {key: data.arrays()[key][1] for key in ("vote_label", "gold")}
        options = {"draws": (RANKS - 1) * THIN, "chains": 1}
        fits = {
            "Gibbs": cm.sample(
                model, method="gibbs", sweeps=4, random_seed=seed, progressbar=False, **options
            ),
            "NUTS": nutpie.sample(
                compiled.with_data(**arrays), seed=seed, progress_bar=False, **options
            ),
        }
        for sampler, idata in fits.items():
            for variable in (variable.name for variable in model.free_RVs):
                draws = idata.posterior[variable].to_numpy()[0, ::THIN].reshape(RANKS - 1, -1)
                ranks[sampler][variable].append((draws[:, 0] < drawn[variable].flat[0]).sum())

    rows = []
    for sampler, by_variable in ranks.items():
        table = np.array(list(by_variable.values()))
        p_values = [stats.chisquare(np.bincount(row // 10, minlength=10)).pvalue for row in table]
        rows.append(
            {
                "Model": f"`{name}`",
                "Sampler": sampler,
                "Variables": len(table),
                "Smallest p": min(p_values),
                "Inside the 90% interval": ((table >= 5) & (table < 95)).mean(),
            }
        )
    return rows


def main() -> None:
    warnings.simplefilter("ignore")  # single short chains
    publish("sbc", pd.DataFrame([row for name in MODEL_NAMES for row in calibration(name)]))


if __name__ == "__main__":
    main()
