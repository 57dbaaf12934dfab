"""Time and memory of `next_votes` on 1,000,000 items by 5,000 workers."""

import resource

import numpy as np
import pandas as pd

import crowd_models as cm
from benchmarks.common import publish, timed

ITEMS, WORKERS, CLASSES, VOTES_PER_ITEM = 1_000_000, 5_000, 5, 5
CASES = {
    "200 votes": {"n": 200},
    "100,000 votes": {"n": 100_000},
    "100,000 votes, at most 50 a worker": {"n": 100_000, "max_per_worker": 50},
    "100,000 votes by entropy": {"n": 100_000, "strategy": "entropy"},
}


def votes() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    item = np.arange(ITEMS).repeat(VOTES_PER_ITEM)
    worker, guess = rng.integers(WORKERS, size=len(item)), rng.integers(CLASSES, size=len(item))
    knows = rng.random(len(item)) < rng.beta(3, 2, WORKERS)[worker]
    label = np.where(knows, rng.integers(CLASSES, size=ITEMS)[item], guess)
    return pd.DataFrame({"item": item, "worker": worker, "label": label})


def main() -> None:
    model = cm.biased_worker(votes())
    cm.next_votes(cm.fit_em(model, max_iter=1), 1)  # compile
    fitting, idata = timed(lambda: cm.fit_em(model, max_iter=20, tol=0))
    rows = {}
    for name, options in CASES.items():
        seconds, _ = timed(lambda options=options: cm.next_votes(idata, **options))
        rows[name] = {
            "seconds": f"{seconds:.1f}",
            "times 20 EM iterations": f"{seconds / fitting:.1f}",
            "process peak, GB": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f}",
        }
    publish("choosing", pd.DataFrame(rows).T.rename_axis("batch"))


if __name__ == "__main__":
    main()
