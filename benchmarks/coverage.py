"""Does the 90% interval of `prevalence` hold the true share?"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import crowd_models as cm
from benchmarks.common import load_set, publish, studies
from benchmarks.panels import panel

RUNS = 80
REAL_RUNS = 5
SHARES = (0.5, 0.2, 0.05, 0.02, 0.005)
INDEPENDENT: dict[str, dict[str, Any]] = {
    "3 independent": {"accuracy": (0.95, 0.9, 0.85)},
    "9 independent": {},
}
DEPENDENT: dict[str, dict[str, Any]] = {
    "5 of 9 copy one another": {"copying": [range(5)]},
    "10% of items mislead all": {"hard": 0.1, "lure": 1.0, "accuracy": (0.9,) * 5},
    "All miss 70% of the class": {"missed": 0.7, "accuracy": (0.95,) * 3},
}


def judged(data: cm.Annotations, truth: pd.Series, seed: int) -> dict[str, float]:
    """``truth`` is the true share of some classes. With gold, the draws play no part."""
    method = "em" if len(data.gold) else None
    found = cm.prevalence(
        cm.aggregate(data, method=method, random_seed=seed, progressbar=False)
    ).loc[truth.index]
    return {
        "Coverage": truth.between(found.low, found.high).mean(),
        "Width": (found.high - found.low).mean(),
        "Mean error": (found.share - truth).abs().mean(),
    }


def simulated() -> pd.DataFrame:
    rows = {}
    for name, settings in (INDEPENDENT | DEPENDENT).items():
        golds = (20, 100) if name in DEPENDENT else (0, 20, 100) if name[0] == "3" else (0,)
        for n_gold in golds:
            rows[name, n_gold] = row = {}
            for share in SHARES:
                panels = (
                    panel(s, shares=(share, 1 - share), n_gold=n_gold, **settings)[0]
                    for s in range(RUNS)
                )
                mean = pd.DataFrame(
                    judged(data, pd.Series({0: share}), 0) for data in panels
                ).mean()
                row[f"Share {share}"] = f"{mean['Coverage']:.2f} ({mean['Width']:.3f})"
            print(name, n_gold, row, flush=True)
    return pd.DataFrame(rows).T.rename_axis(["Judges", "Gold"])


def real() -> pd.DataFrame:
    """Every class of every set with 500 true labels or more, against its share of those."""
    rng, rows = np.random.default_rng(0), []
    for name in studies().index:
        data, truth = load_set(name)
        votes, shares = data.to_frame(), truth.value_counts(normalize=True)
        votes = votes[votes["item"].isin(truth.index)]
        for n_gold in (0, *[20, 100] * REAL_RUNS) if len(truth) >= 500 else ():
            gold = truth.sample(n_gold, random_state=rng) if n_gold else None
            known = cm.Annotations.from_long(votes, gold=gold, classes=data.classes)
            rows.append({"Gold": n_gold, **judged(known, shares, seed=1)})
    return pd.DataFrame(rows).groupby("Gold").mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    publish("coverage-real", real())
    publish("coverage-simulated", simulated())
