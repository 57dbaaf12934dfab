"""Wall time of `crowd-models fit` on rte as a whole process, with a cold and a warm cache."""

import os
import subprocess
import sys
import tempfile

import pandas as pd

from benchmarks.common import DATA, publish, timed

OPTIONS = (
    "",
    "--model biased_worker --method gibbs",
    "--model biased_worker --method nuts",
)
WARM_RUNS = 2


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
    publish("startup", pd.DataFrame(rows, columns=["Options", "First run, s", "Later runs, s"]))


if __name__ == "__main__":
    main()
