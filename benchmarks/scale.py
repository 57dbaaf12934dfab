"""Time and peak memory as the votes grow tenfold, and with 100 classes.

Each case runs in a process of its own, from a Parquet file to labels and the table of workers.
"""

import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd

import crowd_models as cm
from benchmarks.common import publish, timed

METHODS = {
    "EM": lambda model: cm.fit_em(model, max_iter=100, tol=0),
    "Gibbs": lambda model: cm.sample(
        model, method="gibbs", draws=240, tune=100, random_seed=1, progressbar=False
    ),
}


def write_votes(path: Path, n_votes: int, n_workers: int, n_classes: int) -> None:
    sizes = {"n_items": n_votes // 5, "n_workers": n_workers, "n_classes": n_classes}
    study = cm.simulate(
        "honest_worker", votes_per_item=5, capacity_prior=(6, 3), random_seed=1, **sizes
    )
    study.data.to_frame().to_parquet(path)


def run(path: Path, model: str | None, method: str) -> tuple[float, float, str]:
    """Seconds, peak GB of the whole process, and what happened."""

    def job(votes: pd.DataFrame) -> str:
        try:
            idata = METHODS[method](getattr(cm, model)(votes)) if model else cm.aggregate(votes)
        except ValueError:
            return "refused"
        cm.labels(idata), cm.workers(idata)
        return f"thinned to 1 in {thin}" if (thin := idata.attrs.get("thin", 1)) > 1 else ""

    warnings.simplefilter("ignore")
    job(cm.simulate("honest_worker", n_items=20, random_seed=1).data.to_frame())  # loads kernels
    seconds, note = timed(lambda: job(pd.read_parquet(path)))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, note


def alone(function: Any, *args: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large, wide = (Path(folder) / f"{name}.parquet" for name in "abc")
        alone(write_votes, small, 10**6, 5000, 5)
        alone(write_votes, large, 10**7, 5000, 5)
        alone(write_votes, wide, 500_000, 500, 100)

        rows = []
        for model, method in [("biased_worker", "EM"), ("biased_worker", "Gibbs"), (None, "")]:
            (t1, m1, _), (t10, m10, note) = (alone(run, f, model, method) for f in (small, large))
            rows.append(
                {
                    "Fit": f"`{model or 'aggregate'}` {method}",
                    "1 million": f"{t1:.1f} s, {m1:.2f} GB",
                    "10 million": f"{t10:.1f} s, {m10:.2f} GB",
                    "Time": f"{t10 / t1:.1f}×",
                    "Memory": f"{m10 / m1:.1f}×",
                    "Note": note,
                }
            )
        publish("scale", pd.DataFrame(rows))

        rows = []
        cases = [
            (model, method) for model in ("honest_worker", "biased_worker") for method in METHODS
        ]
        for model, method in [*cases, (None, "")]:
            seconds, peak, note = alone(run, wide, model, method)
            rows.append(
                [f"`{model or 'aggregate'}` {method}", f"{seconds:.1f}", f"{peak:.2f}", note]
            )
        publish("classes", pd.DataFrame(rows, columns=["Fit", "Seconds", "Peak GB", "Note"]))


if __name__ == "__main__":
    main()
