"""100 EM iterations, from a DataFrame to labels, against crowd-kit."""

import numpy as np
import pandas as pd
from crowdkit.aggregation import DawidSkene

import crowd_models as cm
from benchmarks.common import load_votes, publish, timed

ITERATIONS = 100


def ours(votes: pd.DataFrame) -> None:
    cm.labels(cm.fit_em(cm.biased_worker(votes), max_iter=ITERATIONS, tol=0))


def crowd_kit(votes: pd.DataFrame) -> None:
    estimator = DawidSkene(n_iter=ITERATIONS, tol=-np.inf)
    estimator.fit_predict(votes)
    if len(estimator.loss_history_) != ITERATIONS:
        raise RuntimeError("crowd-kit stopped early, so the times cannot be compared.")


def main() -> None:
    rows = {}
    for name in ("web", "trec"):
        votes = load_votes(name).rename(columns={"item": "task"})
        theirs, mine = (
            np.median([timed(lambda run=run, votes=votes: run(votes))[0] for _ in range(repeats)])
            for run, repeats in ((crowd_kit, 3), (ours, 9))
        )
        rows[name] = {
            "crowd-kit, s": f"{theirs:.2f}",
            "Ours, s": f"{mine:.3f}",
            "Ratio": f"{theirs / mine:.0f}×",
        }
    publish("em", pd.DataFrame(rows).T.rename_axis("Set"))


if __name__ == "__main__":
    main()
