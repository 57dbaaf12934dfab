"""How long the report takes, and how large it is, from a hundred thousand to ten million votes."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import crowd_models as cm
from benchmarks.common import publish, timed

VOTES_PER_ITEM, N_WORKERS, N_CLASSES = 5, 5000, 5


def votes(n: int) -> cm.Annotations:
    """One worker in ten guesses, so that the report has its full share of rows."""
    simulation = cm.simulate(
        "honest_worker",
        n_items=n // VOTES_PER_ITEM,
        n_workers=N_WORKERS,
        n_classes=N_CLASSES,
        votes_per_item=VOTES_PER_ITEM,
        capacity=np.where(np.arange(N_WORKERS) % 10, 0.8, 1 / N_CLASSES),
        random_seed=0,
    )
    return simulation.data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, nargs="+", default=[100_000, 1_000_000, 10_000_000])
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        small = cm.simulate("honest_worker", n_classes=N_CLASSES, random_seed=0).data
        cm.report(cm.aggregate(small, random_seed=0), page)  # loads the kernels
        for n in args.votes:
            fitting, idata = timed(partial(cm.aggregate, votes(n), random_seed=0))
            writing, _ = timed(partial(cm.report, idata, page))
            rows.append(
                {
                    "Votes": f"{n:,}",
                    "`aggregate`, s": f"{fitting:.1f}",
                    "`report`, s": f"{writing:.1f}",
                    "Ratio": f"{writing / fitting:.2f}",
                    "Page, kB": f"{page.stat().st_size / 1000:.0f}",
                }
            )
    publish("report", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
