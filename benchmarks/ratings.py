"""Ratings: accuracy and coverage beside the plain mean, on the public sets and simulated designs.

It also fits the constants of the error that a whole crowd shares.
"""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

import crowd_models as cm
from benchmarks.common import DATA, publish
from benchmarks.rating_designs import DESIGNS
from crowd_models.core.layout import read_fit
from crowd_models.kinds.ratings.consensus import shared_error
from crowd_models.kinds.ratings.constants import CONSTANTS
from crowd_models.kinds.ratings.results import score_moments

FOLDER = DATA.parent / "ratings"
OTHER_SCALE = "politifact100"  # its truth is not on the workers' scale
STUDIES = {"politifact100": "politifact", "wordsim": "emotion", "stars": "prompts"}
MULTIPLES = np.arange(0.3, 2.5, 0.05)
SEEDS = 5


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    truth = pd.read_csv(FOLDER / name / "truth.csv", index_col="item")["truth"]
    return pd.read_csv(FOLDER / name / "label.csv"), truth


class Misses(NamedTuple):
    """Of a fit without gold, in standard deviations of the ratings."""

    error: np.ndarray
    own_variance: np.ndarray
    workers_error: float

    @classmethod
    def of(cls, idata: object, truth: pd.Series) -> "Misses":
        fit = read_fit(idata)
        unit = fit.data.value.std()
        mean, variance = score_moments(fit)
        error = (truth.reindex(fit.data.items) - mean).to_numpy() / unit
        own = (variance - shared_error(fit) ** 2) / unit**2
        known = np.isfinite(error)
        return cls(error[known], own[known], shared_error(fit) / CONSTANTS.shared_noise / unit)

    def reach(self, multiple: float) -> np.ndarray:
        return ndtri(0.95) * np.sqrt(self.own_variance + (multiple * self.workers_error) ** 2)

    def interval_score(self, multiple: float) -> float:
        """Gneiting and Raftery's, for 90% intervals."""
        reach = self.reach(multiple)
        return np.mean(2 * reach + 20 * np.maximum(np.abs(self.error) - reach, 0))


def best_multiple(misses: list[Misses]) -> float:
    return min(MULTIPLES, key=lambda x: sum(each.interval_score(x) for each in misses))


def public_sets() -> pd.DataFrame:
    rows, misses = {}, {}
    for name in sorted(folder.name for folder in FOLDER.iterdir()):
        frame, truth = load(name)
        fit = cm.aggregate(cm.Ratings.from_long(frame), progressbar=False)
        rows[name] = {
            "Mean rating": frame.groupby("item")["label"].mean().corr(truth),
            "`aggregate`": cm.evaluate(fit, truth).correlation,
            "Coverage": np.nan,
        }
        if name != OTHER_SCALE:
            misses[name] = Misses.of(fit, truth)
            golds = [truth.sample(min(50, len(truth) // 2), random_state=s) for s in range(SEEDS)]
            fits = [cm.update(fit, gold=g, gold_chosen="random", progressbar=False) for g in golds]
            held = [cm.evaluate(f, truth.drop(g.index)) for f, g in zip(fits, golds, strict=True)]
            rows[name]["Coverage with 50 gold"] = np.mean([each.coverage for each in held])
    for name, own in misses.items():
        study = STUDIES.get(name, name)
        others = [each for other, each in misses.items() if STUDIES.get(other, other) != study]
        rows[name]["Coverage"] = np.mean(np.abs(own.error) <= own.reach(best_multiple(others)))
    level = np.mean([each.error.mean() ** 2 / np.mean(each.error**2) for each in misses.values()])
    print(f"shared_noise = {best_multiple(list(misses.values())):.2f}; shared_level = {level:.2f}")
    table = pd.DataFrame(rows).T
    table.loc["Mean"] = table.mean()
    return table.rename_axis("Set")


def designs() -> pd.DataFrame:
    rows = []
    for name, design in DESIGNS.items():
        for seed in range(SEEDS):
            frame, truth = design(np.random.default_rng(seed))
            found = cm.evaluate(cm.aggregate(cm.Ratings.from_long(frame), progressbar=False), truth)
            plain = frame.groupby("item")["label"].mean().corr(truth)
            rows.append((name, plain, found.correlation, found.coverage))
    table = pd.DataFrame(rows, columns=["Design", "Mean rating", "`aggregate`", "Coverage"])
    return table.groupby("Design", sort=False).mean()


def systems() -> pd.DataFrame:
    """Mean scores of summeval's 16 systems, on each question alone."""
    frame, truth = load("summeval")
    items = pd.read_csv(FOLDER / "summeval" / "items.csv", index_col="item").assign(truth=truth)
    rows = []
    for _, some in items.groupby("question"):
        true = some.groupby("system")["truth"].mean()
        given = frame[frame["item"].isin(some.index)]
        for seed, n_gold in enumerate((0, 100, 100, 100)):
            gold = some["truth"].sample(n_gold, random_state=seed) if n_gold else None
            fit = cm.aggregate(cm.Ratings.from_long(given, gold=gold), progressbar=False)
            means = cm.scores(fit, by=some["system"])
            gaps = cm.contrast(fit, by=some["system"], pairs=some["document"])
            true_gaps = pd.Series([true[a] - true[b] for a, b in gaps.index], gaps.index)
            rows.append(
                {
                    "Gold": n_gold,
                    "Coverage of means": true[means.index].between(means.low, means.high).mean(),
                    "Their width": (means.high - means.low).mean(),
                    "Coverage of differences": true_gaps.between(gaps.low, gaps.high).mean(),
                    "Width": (gaps.high - gaps.low).mean(),
                }
            )
    return pd.DataFrame(rows).groupby("Gold").mean()


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    publish("ratings", public_sets())
    publish("rating-designs", designs())
    publish("rating-systems", systems())


if __name__ == "__main__":
    main()
