"""20 and 200 million votes on a local cluster of two processes.

Each size runs `crowd-models fit` in a process of its own, on a new cluster. For a quick trial,
`python -m benchmarks.cluster 2000000` sets the smaller size and publishes nothing.
"""

import contextlib
import io
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from distributed import Client

import crowd_models as cm
from benchmarks.common import markdown, publish, timed
from crowd_models import cli
from crowd_models.cli.cluster import local_cluster
from crowd_models.kinds.classes.partitioned import shards

WORKERS, CLASSES, VOTES_PER_ITEM, VOTES_PER_FILE = 5000, 5, 5, 2_000_000
PROCESSES = 2
DISK_PER_VOTE, MEMORY = 60, 10e9  # bytes: the votes, the shuffle and the labels; all processes


def write_votes(folder: Path, n_votes: int) -> None:
    """Each of an item's votes is in another part of the folder, so all must be shuffled."""
    folder.mkdir()
    rng, n_items = np.random.default_rng(0), n_votes // VOTES_PER_ITEM
    accuracy, pool = rng.beta(6, 3, WORKERS), WORKERS // VOTES_PER_ITEM
    truth = rng.integers(CLASSES, size=n_items, dtype=np.int8)
    for turn in range(VOTES_PER_ITEM):
        for first in range(0, n_items, VOTES_PER_FILE):
            item = np.arange(first, min(first + VOTES_PER_FILE, n_items))
            worker = turn * pool + rng.integers(pool, size=len(item))
            slip = (rng.random(len(item)) > accuracy[worker]) * rng.integers(1, CLASSES, len(item))
            votes = {"item": item, "worker": worker, "label": (truth[item] + slip) % CLASSES}
            pd.DataFrame(votes).to_parquet(folder / f"{turn}-{first}.parquet", index=False)


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def run(votes: Path, out: Path) -> dict[str, float]:
    """From the folder of votes to that of labels. Traffic is all that crosses the loopback."""
    iterations, e_step = [], shards.e_step

    def measured(estimate: Any, voters: list[Any]) -> Any:
        before = loopback_bytes()
        seconds, result = timed(lambda: e_step(estimate, voters))
        iterations.append((seconds, loopback_bytes() - before))
        return result

    shards.e_step = measured
    with local_cluster(n_workers=PROCESSES, threads_per_worker=1) as cluster:
        command = ["fit", str(votes), "--cluster", cluster.scheduler_address, "--out", str(out)]
        before, start = loopback_bytes(), time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            assert cli.main([*command, "--quiet"]) == 0
        seconds, traffic = time.perf_counter() - start, loopback_bytes() - before
        with Client(cluster) as client:
            worker_peak = max(client.run(peak).values())
    typical = np.median(iterations, axis=0)
    in_em, of_em = np.sum(iterations, axis=0)
    return {
        "seconds": seconds,
        "worker_peak": worker_peak,
        "client_peak": peak(),
        "iterations": len(iterations),
        "iteration_seconds": typical[0],
        "iteration_bytes": typical[1],
        "other_seconds": seconds - in_em,
        "other_bytes": traffic - of_em,
    }


def agreement(votes: Path, out: Path) -> float:
    in_memory = cm.labels(cm.aggregate(pd.read_parquet(votes), method="em", progressbar=False))
    labels = pd.read_parquet(out / "labels.parquet").set_index("item")["label"]
    return (labels.reindex(in_memory.index) == in_memory["label"]).mean()


def alone(function: Any, *args: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measured_table(runs: dict[int, dict[str, float]], same: float) -> pd.DataFrame:
    least = runs[min(runs)]["seconds"]
    columns = {
        f"{n / 1e6:g} million votes": {
            "Seconds, from Parquet to Parquet": f"{run['seconds']:.0f}",
            "Relative time": f"{run['seconds'] / least:.1f}×",
            "Peak GB of a worker process": f"{run['worker_peak']:.2f}",
            "Peak GB of the client, with the scheduler": f"{run['client_peak']:.2f}",
            "Iterations of EM": f"{run['iterations']}",
            "Seconds per iteration": f"{run['iteration_seconds']:.2f}",
            "MB of traffic per iteration": f"{run['iteration_bytes'] / 1e6:.0f}",
            "MB of other traffic, mostly shuffles": f"{run['other_bytes'] / 1e6:,.0f}",
            "Same label as EM in memory": f"{same:.3%}" if n == min(runs) else "not run",
        }
        for n, run in runs.items()
    }
    return pd.DataFrame(columns).rename_axis("Measured")


def main() -> None:
    small = int(sys.argv[1]) if sys.argv[1:] else 20_000_000
    runs = {}
    with tempfile.TemporaryDirectory() as name:
        folder, disk = Path(name), 10 * small * DISK_PER_VOTE
        if shutil.disk_usage(folder).free < disk or psutil.virtual_memory().available < MEMORY:
            sys.exit(f"This needs {disk / 1e9:.0f} GB of disk and {MEMORY / 1e9:.0f} GB of memory.")
        for n_votes in 50_000, small, 10 * small:  # the first compiles the kernels
            votes, out = folder / f"votes-{n_votes}", folder / f"out-{n_votes}"
            write_votes(votes, n_votes)
            runs[n_votes] = alone(run, votes, out)
        same = alone(agreement, folder / f"votes-{small}", folder / f"out-{small}")
    del runs[50_000]
    table = measured_table(runs, same)
    print(markdown(table)) if sys.argv[1:] else publish("cluster", table)


if __name__ == "__main__":
    main()
