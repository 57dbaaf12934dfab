"""Wall time of `crowd-models fit` on rte as a whole process, with a cold and a warm cache."""

import os
import subprocess
import sys
import tempfile

import pandas as pd

from benchmarks.common import DATA, publish, timed

OPTIONS = ("",)  # add any, such as "--model biased_worker --method nuts"
WARM_RUNS = 3
PEER = """
import sys, pandas as pd
from crowdkit.aggregation import DawidSkene
votes = pd.read_csv(sys.argv[1]).rename(columns={"item": "task"})
DawidSkene().fit_predict(votes).to_csv(sys.argv[2])
"""


def seconds(options: str, folder: str) -> float:
    """One run, with all compiled code cached in ``folder``."""
    caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
    command = [sys.executable, "-m", "crowd_models", "fit", str(DATA / "rte" / "label.csv")]
    command += ["--seed", "1", "--out", f"{folder}/out", *options.split()]
    env = os.environ | caches
    return timed(lambda: subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL))[0]


def main() -> None:
    rows = []
    for options in OPTIONS:
        with tempfile.TemporaryDirectory() as folder:
            cold, *warm = (seconds(options, folder) for _ in range(1 + WARM_RUNS))
        rows.append((f"`{options}`" if options else "none", f"{cold:.1f}", f"{min(warm):.1f}"))
    with tempfile.TemporaryDirectory() as folder:
        script = [sys.executable, "-c", PEER, DATA / "rte" / "label.csv", f"{folder}/labels.csv"]
        theirs = min(timed(lambda: subprocess.run(script, check=True))[0] for _ in range(WARM_RUNS))
    rows.append(("A script that runs crowd-kit's `DawidSkene`", "", f"{theirs:.1f}"))
    publish("startup", pd.DataFrame(rows, columns=["Options", "First run, s", "Later runs, s"]))


if __name__ == "__main__":
    main()
