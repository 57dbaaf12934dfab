"""The time and the file size of `aggregate`, beside crowd-kit's default call."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from crowdkit.aggregation import DawidSkene

import crowd_models as cm
from benchmarks.common import load_votes, publish, studies, timed

REPEATS = 3


def ours(votes: pd.DataFrame) -> None:
    cm.labels(cm.aggregate(votes, random_seed=0, progressbar=False))


def race(name: str, path: Path) -> dict[str, float]:
    votes = load_votes(name).rename(columns={"item": "task"})
    runs = {"ours": lambda: ours(votes), "theirs": lambda: DawidSkene().fit_predict(votes)}
    mine, theirs = (min(timed(run)[0] for _ in range(REPEATS)) for run in runs.values())
    hundred = timed(lambda: DawidSkene(n_iter=100, tol=-np.inf).fit_predict(votes))[0]
    cm.save(cm.aggregate(votes, random_seed=0, progressbar=False), path)
    return {
        "`aggregate`, s": mine,
        "Against `DawidSkene()`": mine / theirs,
        "Against its 100 iterations": mine / hundred,
        "`fit.nc`, MB": path.stat().st_size / 1e6,
    }


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    ours(load_votes("rte"))  # loads the kernels
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(
            {name: race(name, Path(folder, "fit.nc")) for name in studies().index}
        ).T
    print(table.round(2).to_string())
    summary = {"Geometric mean": np.exp(np.log(table).mean()), "Most": table.max()}
    publish("default", pd.DataFrame(summary).T.map("{:.2f}".format).rename_axis("Over the 48 sets"))


if __name__ == "__main__":
    main()
