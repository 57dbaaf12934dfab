"""Does the 90% interval of `prevalence` hold the true share? And does `calibrate` stay quiet?"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import crowd_models as cm
from benchmarks.common import SETS, load_truth, load_votes, publish
from benchmarks.panels import panel
from crowd_models.calibration.correction import GROUP

RUNS = 150
REAL_RUNS = 4
PASS_RATE = 0.7
PANELS: dict[str, dict[str, Any]] = {
    "9 independent": {},
    "3 independent": {"accuracy": (0.9, 0.8, 0.75)},
    "5 of 9 copy one another": {"copying": [range(5)]},
    "20% of items mislead most": {"hard": 0.2, "lure": 0.7, "accuracy": (0.9,) * 9},
    "10% of items mislead all": {"hard": 0.1, "lure": 1.0, "accuracy": (0.9,) * 9},
}


def quick_fit(data: cm.Annotations, seed: int) -> xr.DataTree:
    """`aggregate`, with a shorter run."""
    settings: dict[str, Any] = {"draws": 300, "chains": 2, "sweeps": 1, "progressbar": False}
    with warnings.catch_warnings(action="ignore"):
        idata = cm.sample(cm.pooled_worker(data), method="gibbs", random_seed=seed, **settings)
    return cm.calibrate(idata)


def judged(idata: xr.DataTree, truth: pd.Series) -> dict[str, float]:
    """``truth`` is the true share of some classes."""
    found = cm.prevalence(idata).loc[truth.index]
    return {
        "Coverage": truth.between(found.low, found.high).mean(),
        "Width": (found.high - found.low).mean(),
        "Mean error": (found.share - truth).abs().mean(),
        "Corrected": float(GROUP in idata.children),
    }


def simulated() -> pd.DataFrame:
    rows = {}
    for name, settings in PANELS.items():
        for n_gold in (0, 100):
            runs = []
            for seed in range(RUNS):
                data, _ = panel(seed, shares=(1 - PASS_RATE, PASS_RATE), n_gold=n_gold, **settings)
                runs.append(judged(quick_fit(data, seed), pd.Series({1: PASS_RATE})))
            rows[name, n_gold] = pd.DataFrame(runs).mean()
    return pd.DataFrame(rows).T.rename_axis(["Judges", "Gold"])


def real() -> pd.DataFrame:
    """Every class of every set with 500 true labels or more, against its share of those."""
    rng, rows = np.random.default_rng(0), []
    for name in SETS:
        votes, truth = load_votes(name), load_truth(name)
        votes = votes[votes["item"].isin(truth.index)]
        truth = truth[truth.index.isin(votes["item"])]
        for n_gold in (0, *[100] * REAL_RUNS) if len(truth) >= 500 else ():
            gold = truth.sample(n_gold, random_state=rng) if n_gold else None
            idata = quick_fit(cm.Annotations.from_long(votes, gold=gold), seed=1)
            rows.append({"Gold": n_gold, **judged(idata, truth.value_counts(normalize=True))})
    return pd.DataFrame(rows).groupby("Gold").mean()


if __name__ == "__main__":
    publish("coverage-simulated", simulated())
    publish("coverage-real", real())
