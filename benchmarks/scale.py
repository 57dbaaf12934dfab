"""Time and peak memory as the votes and the classes grow.

Each case runs in a process of its own, from a Parquet file to labels and the table of workers.
"""

import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import crowd_models as cm
from benchmarks.common import publish, timed

FITS = {
    "`aggregate`": lambda votes: cm.aggregate(votes, random_seed=1, progressbar=False),
    "`biased_worker`, 100 EM iterations": lambda votes: cm.fit_em(
        cm.biased_worker(votes), max_iter=100, tol=0
    ),
    "`biased_worker`, Gibbs, 4 × 240 draws": lambda votes: cm.sample(
        cm.biased_worker(votes),
        method="gibbs",
        draws=240,
        tune=100,
        random_seed=1,
        progressbar=False,
    ),
}
DEFAULT = "`aggregate`"


def simulated(n_votes: int, n_workers: int, n_classes: int) -> pd.DataFrame:
    """Five votes per item, by workers who are right two times in three on average."""
    rng, n_items = np.random.default_rng(1), n_votes // 5
    item = np.repeat(np.arange(n_items), 5)
    steps = rng.integers(1, n_workers // 5, (n_items, 5)).cumsum(axis=1)
    worker = ((rng.integers(n_workers, size=(n_items, 1)) + steps) % n_workers).ravel()
    wrong = rng.random(len(item)) > rng.beta(6, 3, n_workers)[worker]
    label = rng.integers(n_classes, size=n_items)[item] + wrong * rng.integers(
        1, n_classes, len(item)
    )
    return pd.DataFrame({"item": item, "worker": worker, "label": label % n_classes})


def write(path: Path, *sizes: int) -> None:
    simulated(*sizes).to_parquet(path)


def run(path: Path, fit: str) -> dict[str, str]:
    def job(votes: pd.DataFrame) -> xr.DataTree:
        idata = FITS[fit](votes)
        cm.labels(idata), cm.workers(idata)
        return idata

    warnings.simplefilter("ignore")
    page = path.with_suffix(".html")
    cm.report(job(simulated(200, 10, 2)), page)  # loads the kernels
    seconds, idata = timed(lambda: job(pd.read_parquet(path)))
    writing = f"{timed(lambda: cm.report(idata, page))[0]:.1f}" if fit == DEFAULT else ""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {
        "Method": idata.attrs["method"],
        "Fit, s": f"{seconds:.1f}",
        "`report`, s": writing,
        "Peak GB": f"{peak:.2f}",
    }


def alone(function: Any, *args: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measure(fit: str, *sizes: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        alone(write, path := Path(folder, "votes.parquet"), *sizes)
        about = {
            name: f"{n:,}" for name, n in zip(("Votes", "Workers", "Classes"), sizes, strict=True)
        }
        return about | alone(run, path, fit)


def main() -> None:
    growing = [
        (n, 500, 5) for n in (20_000, 100_000, 200_000, 400_000, 500_000, 1_000_000, 2_000_000)
    ]
    classes = [(15_000, 300, n) for n in (100, 200, 1000)]
    cases = [*growing, (10**7, 5000, 5), *classes, (500_000, 500, 100)]
    publish("scale", pd.DataFrame([measure(DEFAULT, *sizes) for sizes in cases]))
    others = [
        {"Fit": fit} | measure(fit, n, 5000, 5) for fit in list(FITS)[1:] for n in (10**6, 10**7)
    ]
    publish("scale-models", pd.DataFrame(others)[["Fit", "Votes", "Fit, s", "Peak GB"]])


if __name__ == "__main__":
    main()
