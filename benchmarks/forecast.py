"""Fit the forecast's constants by log loss, and score them with whole studies left out."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import crowd_models as cm
from benchmarks.common import DATA, FIRST_SETS, load_set, publish, studies
from crowd_models._util.arrays import evenly_spaced
from crowd_models._util.budget import Budget
from crowd_models.calibration.assessment import Assessment, assess
from crowd_models.calibration.forecast import Constants, forecast_from
from crowd_models.models.classes.pooled_worker import specify

MEASURES = {"accuracy": "Accuracy", "log_loss": "Log loss", "brier": "Brier"}
START = Constants(half_trust=0.02, tempering=20, tail=2, tally_power=0.3)
PEERS = ("majority vote", "smoothed vote shares", "crowd-kit DawidSkene", "BWA", "EBCC", "CrowdFM")
MOST_FITTED = 3000  # items of one set, while searching


class Case(NamedTuple):
    """What the votes of a set show, and its items that have a true class."""

    found: Assessment
    data: cm.Annotations
    truth: np.ndarray

    def some(self, items: np.ndarray) -> "Case":
        return Case(self.found, self.data.select(items=items), self.truth[items])


def load_case(name: str) -> Case:
    data, truth = load_set(name)
    found = assess(data, specify(data), Budget())
    known = data.select(items=data.items.get_indexer(truth.index))
    return Case(found, known, data.classes.get_indexer(truth))


def score(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    scores = cm.evaluate(pd.DataFrame(probabilities), pd.Series(truth))
    return {measure: scores[measure] for measure in MEASURES}


def forecast(case: Case, constants: Constants) -> np.ndarray:
    return forecast_from(case.found, constants).probabilities(case.data)


def fit_constants(cases: list[Case], start: Constants) -> Constants:
    """Those with the least log loss, averaged over the sets."""

    def loss(logs: np.ndarray) -> float:
        given = (
            forecast(c, Constants(*np.exp(logs)))[np.arange(len(c.truth)), c.truth] for c in cases
        )
        return np.mean([-np.log(p).mean() for p in given])

    best = minimize(loss, np.log(start), method="L-BFGS-B", options={"eps": 1e-5, "ftol": 1e-6})
    return Constants(*np.exp(best.x).tolist())


def left_out_constants(cases: dict[str, Case]) -> tuple[Constants, dict[str, Constants]]:
    """The constants from all the sets; and for each set, from those of other studies only."""
    study = studies()
    small = {name: c.some(evenly_spaced(MOST_FITTED, len(c.truth))) for name, c in cases.items()}
    by_study = {
        left: fit_constants([c for name, c in small.items() if study[name] != left], START)
        for left in study.unique()
    }
    return fit_constants(list(small.values()), START), {
        name: by_study[study[name]] for name in cases
    }


def summary(scores: pd.DataFrame) -> pd.DataFrame:
    accuracy = scores["accuracy"].unstack()
    first = scores[scores.index.isin(FIRST_SETS, level="dataset")]
    table = scores.groupby("Method", sort=False).mean().rename(columns=MEASURES)
    table["Worst set against majority vote"] = (accuracy - accuracy.loc["majority vote"]).min(
        axis=1
    )
    means = first.groupby("Method").mean()
    return table.assign(
        **{"First 11: accuracy": means["accuracy"], "First 11: log loss": means["log_loss"]}
    )


def main() -> None:
    cases = {name: load_case(name) for name in studies().index}
    fitted, unseen = left_out_constants(cases)
    print(f"Fitted:  {fitted}\nShipped: {Constants()}")
    rows = {}
    for name, case in cases.items():
        rows["aggregate, study left out", name] = score(forecast(case, unseen[name]), case.truth)
        rows["aggregate, as shipped", name] = score(forecast(case, Constants()), case.truth)
        rows["Pooled Worker, uncalibrated", name] = score(
            case.found.model.classes(case.data), case.truth
        )
    ours = pd.DataFrame(rows).T.rename_axis(["Method", "dataset"])
    peers = pd.read_csv(DATA / "peers.csv", index_col=[0, 1]).rename_axis(ours.index.names)
    scores = pd.concat([ours, peers.loc[list(PEERS), list(MEASURES)]])
    publish("forecast", summary(scores))

    by_set = ours.loc["aggregate, study left out"].rename(columns=MEASURES).rename_axis("Set")
    by_set["Majority vote's accuracy"] = scores.loc["majority vote", "accuracy"]
    by_set["Smoothed shares' log loss"] = scores.loc["smoothed vote shares", "log_loss"]
    by_set["ρ"] = [case.found.correlation.expected for case in cases.values()]
    publish("forecast-by-set", by_set)


if __name__ == "__main__":
    main()
