"""Time and peak memory as the votes and the classes grow.

Each case runs in a process of its own, from a Parquet file to labels and the table of workers.
"""

import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import crowd_models as cm
from benchmarks.common import publish, timed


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


def run(path: Path) -> dict[str, str]:
    def job(votes: pd.DataFrame) -> xr.DataTree:
        idata = cm.aggregate(votes, random_seed=1, progressbar=False)
        cm.labels(idata), cm.workers(idata)
        return idata

    warnings.simplefilter("ignore")
    page = path.with_suffix(".html")
    cm.report(job(simulated(200, 10, 2)), page)  # loads the kernels
    seconds, idata = timed(lambda: job(pd.read_parquet(path)))
    writing = f"{timed(lambda: cm.report(idata, page))[0]:.1f}"
    return {"Method": idata.attrs["method"], "`report`, s": writing} | cost(seconds)


def with_features(n_items: int) -> dict[str, str]:
    """Three votes per item, in five classes."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(1)
    for n in 300, n_items:  # the first loads the kernels
        truth = rng.integers(5, size=n)
        features = rng.standard_normal((n, 384), np.float32)
        features += rng.normal(0, 0.1, (5, 384)).astype(np.float32)[truth]
        label = (truth[:, None] + (rng.random((n, 3)) > 0.7) * rng.integers(1, 5, (n, 3))) % 5
        worker = rng.integers(200, size=(n, 1)) * 3 + np.arange(3)
        votes = {
            "item": np.repeat(np.arange(n), 3),
            "worker": worker.ravel(),
            "label": label.ravel(),
        }
        seconds, _ = timed(
            partial(cm.aggregate, votes, features=pd.DataFrame(features), progressbar=False)
        )
    return {"Job": f"`aggregate`, {n_items:,} items with 384 features"} | cost(seconds)


def agreement(n_votes: int) -> dict[str, str]:
    data = cm.Annotations.from_long(simulated(n_votes, 1000, 5))
    seconds, _ = timed(lambda: cm.agreement(data).cohen)
    return {"Job": f"`agreement`, with Cohen's kappas, {n_votes:,} votes by 1,000 workers"} | cost(
        seconds
    )


def cost(seconds: float) -> dict[str, str]:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"Seconds": f"{seconds:.1f}", "Peak GB": f"{peak:.2f}"}


def alone(function: Any, *args: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measure(*sizes: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        alone(write, path := Path(folder, "votes.parquet"), *sizes)
        about = {
            name: f"{n:,}" for name, n in zip(("Votes", "Workers", "Classes"), sizes, strict=True)
        }
        return about | alone(run, path)


def main() -> None:
    growing = [(n, 500, 5) for n in (100_000, 400_000, 1_000_000)]
    cases = [*growing, (10**7, 5000, 5), (500_000, 500, 100), (15_000, 300, 1000)]
    publish("scale", pd.DataFrame([measure(*sizes) for sizes in cases]))
    jobs = (with_features, 10**5), (agreement, 10**7)
    publish("scale-jobs", pd.DataFrame([alone(*job) for job in jobs]))


if __name__ == "__main__":
    main()
