"""What is lost by keeping only the judges that `choose_workers` picks, beside judges at random."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

import crowd_models as cm
from benchmarks.common import load_set, publish

SETS = ("llmjudge", "llmbar_adversarial", "llmbar_other", "judgebench")
KEPT = 5
GOLD = 100
DRAWS = 5


def trial(name: str, seed: int) -> dict[str, float]:
    """Widths are of the classes' shares, as a multiple of those from all the judges."""
    data, truth = load_set(name)
    votes = data.to_frame()
    gold = truth.sample(GOLD, random_state=seed)

    def fitted(judges: pd.Index) -> xr.DataTree:
        some = votes[votes["worker"].isin(judges)]
        known = gold[gold.index.isin(some["item"])]
        data = cm.Annotations.from_long(some, gold=known, gold_chosen="random")
        return cm.aggregate(data, method="em", progressbar=False)

    fits = {"all": fitted(data.workers)}
    fits["chosen"] = fitted(cm.choose_workers(fits["all"], KEPT).index)
    fits["random"] = fitted(data.workers.to_series().sample(KEPT, random_state=seed).index)
    widths = {
        key: np.ptp(cm.prevalence(fit)[["low", "high"]], axis=1).mean() for key, fit in fits.items()
    }
    found = {f"Width: {key}": widths[key] / widths["all"] for key in ("chosen", "random")}
    unseen = truth.drop(gold.index)
    return found | {
        f"Accuracy: {key}": cm.evaluate(fit, unseen).accuracy for key, fit in fits.items()
    }


def main() -> None:
    warnings.simplefilter("ignore")
    rows = {
        name: pd.DataFrame([trial(name, seed) for seed in range(DRAWS)]).mean() for name in SETS
    }
    publish("fewer-judges", pd.DataFrame(rows).T.rename_axis("Set"))


if __name__ == "__main__":
    main()
