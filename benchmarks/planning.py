"""`plan` against thinning the real sets: fit again on n votes per item, and score on the truth."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

import crowd_models as cm
from benchmarks.common import load_set, publish, studies
from crowd_models.kinds.classes.tallies import without_gold

N_GOLD = 100
THINNINGS = 2
LEVELS = (1, 2, 3, 5, 7, 10)
PILOT = 3


def thinned(data: cm.Annotations, n: int, seed: int) -> cm.Annotations:
    votes = data.to_frame().sample(frac=1, random_state=seed)
    return data.select(votes=votes.groupby("item").cumcount().sort_index().to_numpy() < n)


def fitted(data: cm.Annotations) -> xr.DataTree:
    return cm.aggregate(data, method="em", progressbar=False)


def errors(name: str) -> list[dict]:
    data, truth = load_set(name)
    if len(truth) < 2 * N_GOLD:
        return []
    gold = truth.sample(N_GOLD, random_state=0)
    data = cm.Annotations.from_long(data.to_frame(), classes=data.classes, gold=gold)
    plans = {
        "All votes, 100 gold": cm.plan(fitted(data)),
        "All votes, no gold": cm.plan(fitted(without_gold(data))),
        f"{PILOT} votes per item, 100 gold": cm.plan(fitted(thinned(data, PILOT, 9))),
    }
    rows = []
    for n in (n for n in LEVELS if n <= np.median(data.codes.sizes)):
        fits = (fitted(thinned(data, n, seed)) for seed in range(THINNINGS))
        real = np.mean([cm.evaluate(fit, truth.drop(gold.index)).accuracy for fit in fits])
        for source, curve in plans.items():
            if not source.startswith(str(PILOT)) or n > PILOT:
                planned, low, high = curve.loc[n, ["accuracy", "low", "high"]]
                found = {"error": planned - real, "covered": low <= real <= high}
                rows.append({"source": source, "set": name, "n": n} | found)
    return rows


def main() -> None:
    warnings.simplefilter("ignore")
    table = pd.DataFrame(row for name in studies().index for row in errors(name))
    table = table.assign(size=table["error"].abs(), covered=table["covered"].astype(float))
    by_set = table.groupby(["source", "set"], sort=False)[["size", "error", "covered"]].mean()
    groups = by_set.groupby("source", sort=False)
    summary = groups.mean().set_axis(["Mean absolute error", "Mean error", "Coverage"], axis=1)
    summary.insert(0, "Sets", groups.size())
    summary.insert(2, "Worst set", groups["size"].max())
    publish("planning", summary.rename_axis("Planned from"))


if __name__ == "__main__":
    main()
