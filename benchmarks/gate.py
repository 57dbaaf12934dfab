"""How far LLM judges misjudge a system, and how often `gate` is wrong on real and made-up ones.

The bias that `gate` allows for is the mean of the studies' biases, plus their standard deviation.
"""

import warnings
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

import crowd_models as cm
from benchmarks.common import DATA, publish

RATINGS = DATA.parent / "ratings"
PASS = 4
STORIES_PER_SYSTEM = 96
MARGIN = 0.05
TRIALS = 200
KINDS = ("rates", "ratings")
N_RIVALS = 4
DESIGNS = {
    "No gold, fair judges": (0, 0.0),
    "No gold, biased judges": (0, 0.6),
    "20 gold, biased judges": (20, 0.6),
    "100 gold, fair judges": (100, 0.0),
    "100 gold, slightly biased judges": (100, 0.15),
    "100 gold, biased judges": (100, 0.6),
}


class Study(NamedTuple):
    ratings: pd.DataFrame
    truth: pd.Series
    system: pd.Series

    def values(self, kind: str) -> pd.Series:
        return self.truth if kind == "ratings" else (self.truth >= PASS).astype(int)

    def fit(self, kind: str, gold: pd.Index | None = None) -> xr.DataTree:
        known = {} if gold is None or gold.empty else {"gold": self.values(kind)[gold]}
        if kind == "ratings":
            data = cm.Ratings.from_long(self.ratings, **known)
            return cm.aggregate(data, groups=self.system, random_seed=0)
        votes = self.ratings.assign(label=(self.ratings["label"] >= PASS).astype(int))
        data = cm.Annotations.from_long(votes, classes=[0, 1], **known)
        return cm.aggregate(data, groups=self.system, method="em", progressbar=False)


def real_studies() -> Iterator[tuple[str, Study]]:
    for name in "summeval", "hanna":
        ratings = pd.read_csv(RATINGS / name / "label.csv")
        truth = pd.read_csv(RATINGS / name / "truth.csv", index_col="item")["truth"]
        if name == "hanna":
            yield name, Study(ratings, truth, truth.index.to_series() // STORIES_PER_SYSTEM)
            continue
        items = pd.read_csv(RATINGS / name / "items.csv", index_col="item")
        for question, some in items.groupby("question"):
            own = ratings[ratings["item"].isin(some.index)]
            yield str(question), Study(own, truth[some.index], some["system"])


def without_gold(study: Study, kind: str) -> dict[str, float]:
    """The bias is per system; for ratings, in standard deviations of all the ratings."""
    fit = study.fit(kind)
    true = study.values(kind).groupby(study.system).mean()
    rows = []
    for a, b in permutations(true.index, 2):
        if a < b:
            found = cm.gate(fit, a, b)
            gap = true[a] - true[b]
            is_wrong = found.verdict == ("fail" if gap > 0 else "pass")
            rows.append((found.difference - gap, found.verdict != "undecided", is_wrong))
    error, decided, wrong = np.transpose(rows)
    unit = study.ratings["label"].std() if kind == "ratings" else 1
    bias = np.sqrt(np.mean(error**2) / 2) / unit
    return {"bias": bias, "decided": decided.mean(), "wrong": wrong.mean()}


def bias_in_log_odds() -> pd.Series:
    """How far each judge's scores are from people's."""
    folder = DATA.parent / "pairs" / "llmfao"

    def scores(table: pd.DataFrame) -> pd.Series:
        return cm.scores(cm.aggregate(cm.Comparisons.from_long(table), random_seed=0))["score"]

    people = scores(pd.read_csv(folder / "comparisons.csv"))
    judges = pd.read_csv(folder / "judges.csv").groupby("worker")
    return pd.Series({name: (scores(own) - people).std() for name, own in judges})


def made_up(rng: np.random.Generator, kind: str, bias: float, n: int = 300) -> Study:
    """System 1 is behind by the margin. Three judges add ``bias`` to their ratings of it."""
    rate = 0.7
    behind = MARGIN if kind == "ratings" else ndtri(rate) - ndtri(rate - MARGIN)
    system = np.repeat([0, 1], n)
    truth = PASS + ndtri(rate) - behind * system + rng.normal(size=2 * n)
    shared = bias * system + rng.normal(0, 0.4, 2 * n)
    seen = (truth + shared)[:, None] + rng.normal(0, 0.5, (2 * n, 3))
    ratings = pd.DataFrame(seen).stack().rename_axis(["item", "worker"]).reset_index(name="label")
    return Study(ratings, pd.Series(truth), pd.Series(system))


def made_up_battles(
    rng: np.random.Generator, n_human: int, bias: float, n: int = 600
) -> xr.DataTree:
    """The same for comparisons among several systems, with twice the bias, in log-odds."""
    score = np.append([0, -MARGIN], rng.normal(0, 0.5, N_RIVALS - 2))
    worker = np.append(np.tile(list("abc"), n), ["person"] * n_human)
    left, right = rng.permuted(np.tile(range(N_RIVALS), (len(worker), 1)), axis=1).T[:2]
    favour = 2 * bias * (worker != "person") * (1.0 * (left == 1) - (right == 1))
    won = rng.logistic(score[left] - score[right] + favour) > 0
    table = {"worker": worker, "left": left, "right": right, "prompt": np.arange(len(worker))}
    data = cm.Comparisons.from_long(table | {"winner": np.where(won, "left", "right")})
    return cm.aggregate(data, reference=["person"] if n_human else None, random_seed=0)


def false_passes(kind: str, n_gold: int, bias: float, trials: int = TRIALS) -> float:
    rng = np.random.default_rng([n_gold, round(100 * bias)])
    passed = 0
    for _ in range(trials):
        if kind == "comparisons":
            fit = made_up_battles(rng, n_gold, bias)
        else:
            study = made_up(rng, kind, bias)
            fit = study.fit(kind, study.truth.sample(n_gold, random_state=rng).index)
        passed += bool(cm.gate(fit, 1, 0, margin=MARGIN))
    return passed / trials


def main() -> None:
    warnings.simplefilter("ignore")
    real = {
        (kind, name): without_gold(study, kind) for kind in KINDS for name, study in real_studies()
    }
    real |= {("comparisons", name): {"bias": bias} for name, bias in bias_in_log_odds().items()}
    publish("gate-without-gold", pd.DataFrame(real).T.rename_axis(["Kind", "Question"]))
    rates = {
        kind: [false_passes(kind, *each) for each in DESIGNS.values()]
        for kind in (*KINDS, "comparisons")
    }
    publish("gate", pd.DataFrame(rates, pd.Index(DESIGNS, name="False passes")))


if __name__ == "__main__":
    main()
