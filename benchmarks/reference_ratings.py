"""Ratings by a few people and by judges: the reference alone, all pooled, and ``reference=``."""

import warnings

import numpy as np
import pandas as pd

import crowd_models as cm
from benchmarks.common import publish

N_SYSTEMS = 4
N_ITEMS = 400
N_RATED = 100
TRIALS = 10
DESIGNS = {
    "Good judges": {},
    "Judges who favour a system": {"favour": 1.0},
    "Judges who all follow something else": {"tracking": 0.0},
    "Judges who are the wrong way round": {"tracking": -1.0},
    "One person per item": {"favour": 1.0, "overlap": 0.0},
    "A harsh person": {"favour": 1.0, "harshness": 1.0},
}
PEOPLE = ["ann", "bo"]


def study(
    seed: int,
    tracking: float = 1.0,
    favour: float = 0.0,
    overlap: float = 0.5,
    harshness: float = 0.0,
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The ratings, the truth and the systems. Four lenient judges rate every item."""
    rng = np.random.default_rng(seed)
    system = np.arange(N_ITEMS) % N_SYSTEMS
    truth = 0.3 * system + rng.normal(size=N_ITEMS)
    distraction = rng.normal(0, np.sqrt(1.1 - tracking**2), N_ITEMS)
    seen = 1 + tracking * truth + favour * (system == 0) + distraction
    table = pd.DataFrame({f"judge {j}": rng.normal(seen, 0.5) for j in range(4)})
    rated = rng.permutation(N_ITEMS)[:N_RATED]
    each = round(N_RATED * (1 + overlap) / 2)
    for name, items, sign in zip(PEOPLE, (rated[:each], rated[-each:]), (1, -1), strict=True):
        table.loc[items, name] = rng.normal(truth[items] + sign * harshness / 2, 0.5)
    ratings = table.stack().dropna().rename_axis(["item", "worker"]).reset_index(name="label")
    return ratings, pd.Series(truth), pd.Series(system)


def trial(ratings: pd.DataFrame, truth: pd.Series, system: pd.Series) -> dict[str, float]:
    data = cm.Ratings.from_long(ratings)
    fit = cm.aggregate(data, groups=system, reference=PEOPLE, random_seed=0)
    means = truth.groupby(system).mean()
    found = cm.scores(fit, by=system)
    by_people = ratings[ratings["worker"].isin(PEOPLE)].groupby("item")["label"].mean()
    pooled = ratings.groupby("item")["label"].mean()

    def error(scores: pd.Series) -> float:
        return float(np.sqrt(np.mean((scores - means) ** 2)))

    return {
        "Error: people's mean": error(by_people.groupby(system).mean()),
        "Error: everyone's mean": error(pooled.groupby(system).mean()),
        "Error: `reference=`": error(found["score"]),
        "Coverage of systems": means.between(found["low"], found["high"]).mean(),
        "Coverage of items": cm.evaluate(fit, truth).coverage,
    }


def main() -> None:
    warnings.simplefilter("ignore")
    rows = {
        name: pd.DataFrame([trial(*study(seed, **design)) for seed in range(TRIALS)]).mean()
        for name, design in DESIGNS.items()
    }
    publish("reference-ratings", pd.DataFrame(rows).T.rename_axis("Design"))


if __name__ == "__main__":
    main()
