"""Fit the calibration's constants, and score `aggregate` with whole studies left out."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import softmax

import crowd_models as cm
from benchmarks.common import DATA, load_set, publish, studies
from benchmarks.panels import independent_study
from crowd_models._util.arrays import evenly_spaced
from crowd_models.kinds.classes.calibration.calibrated import Calibrated, predictor_of
from crowd_models.kinds.classes.constants import Calibration
from crowd_models.kinds.classes.posterior import as_fit, as_fitted

MEASURES = {"accuracy": "Accuracy", "log_loss": "Log loss", "brier": "Brier"}
START = Calibration(tempering=10, exponent=1, smoothing=1, hedging=0.5)
PEERS = ("crowd-kit DawidSkene", "BWA", "EBCC")
MOST_FITTED = 1500  # items of one set, while searching
SURE = 0.95
N_SIMULATED = 40
# The loss is the real sets' log loss, that with three votes per item, and the square of what the
# calibration costs independent workers.
WEIGHTS = 1, 0.3, 20


class Case(NamedTuple):
    """A fit by `aggregate`, and those of its items that have a true class."""

    calibrated: Calibrated
    data: cm.Annotations
    truth: np.ndarray

    def probabilities(self, constants: Calibration) -> np.ndarray:
        return replace(self.calibrated, constants=constants).probabilities(self.data)


def quietly(data: cm.Annotations, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return cm.aggregate(data, method="em", progressbar=False, **options)


def case_of(data: cm.Annotations, truth: pd.Series) -> Case:
    known = data.select(items=data.items.get_indexer(truth.index))
    return Case(predictor_of(as_fit(quietly(data))), known, data.classes.get_indexer(truth))


def three_votes(data: cm.Annotations, seed: int = 0) -> cm.Annotations:
    item = data.codes.item
    order = np.lexsort((np.random.default_rng(seed).random(len(item)), item))
    return data.select(votes=order.argsort() - data.codes.offsets[item] < 3)


def score(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    scores = cm.evaluate(pd.DataFrame(probabilities), pd.Series(truth))
    sure, right = probabilities.max(axis=1) >= SURE, probabilities.argmax(axis=1) == truth
    return {title: scores[measure] for measure, title in MEASURES.items()} | {
        "Sure": sure.mean(),
        "Sure and right": (sure & right).mean(),
    }


class Sums(NamedTuple):
    """What the constants act on, for some of a case's items."""

    calibrated: Calibrated
    arrays: tuple[np.ndarray, ...]
    truth: np.ndarray

    @classmethod
    def of(cls, case: Case) -> "Sums":
        items = evenly_spaced(MOST_FITTED, len(case.truth))
        some = as_fitted(case.data.select(items=items), len(case.data.workers) + 1)
        return cls(case.calibrated, case.calibrated.sums(some), case.truth[items])

    def log_loss(self, constants: Calibration | None) -> float:
        """None gives the posterior's."""
        if constants is None:
            probabilities = softmax(self.arrays[0], axis=1)
        else:
            probabilities = replace(self.calibrated, constants=constants).combine(*self.arrays)
        return -np.log(probabilities[np.arange(len(self.truth)), self.truth] + 1e-9).mean()


def fit_constants(whole: list[Sums], thinned: list[Sums], simulated: list[Sums]) -> Calibration:
    posterior = np.array([each.log_loss(None) for each in simulated])

    def loss(logs: np.ndarray) -> float:
        real, three, independent = (
            np.array([each.log_loss(Calibration(*np.exp(logs))) for each in cases])
            for cases in (whole, thinned, simulated)
        )
        return np.dot(WEIGHTS, [real.mean(), three.mean(), np.mean((independent - posterior) ** 2)])

    best = minimize(loss, np.log(START), method="L-BFGS-B", options={"eps": 1e-5, "ftol": 1e-5})
    return Calibration(*np.exp(best.x).tolist())


def left_out_constants(whole: dict[str, Case], thinned: dict[str, Case]) -> dict[str, Calibration]:
    """For each set, the constants from other studies only."""
    study = studies()
    sums = [{name: Sums.of(case) for name, case in cases.items()} for cases in (whole, thinned)]
    simulated = [Sums.of(case_of(*independent_study(seed)[:2])) for seed in range(N_SIMULATED)]

    def without(left: str | None) -> Calibration:
        kept = ([each[name] for name in each if study[name] != left] for each in sums)
        return fit_constants(*kept, simulated)

    print(f"Fitted:  {without(None)}\nShipped: {Calibration()}", flush=True)
    by_study = {left: without(left) for left in study.unique()}
    return {name: by_study[study[name]] for name in whole}


def counted(case: Case) -> np.ndarray:
    votes = cm.majority_vote(case.data).to_numpy() * case.data.codes.sizes[:, None]
    return (votes + 1 / votes.shape[1]) / (case.data.codes.sizes[:, None] + 1)


def summary(scores: pd.DataFrame, plain: pd.Series) -> pd.DataFrame:
    """``scores`` is by method and set, and ``plain`` is the majority vote's accuracy by set."""
    table = scores.groupby(level=0, sort=False).mean().rename_axis("Method")
    table["Of those, right"] = table.pop("Sure and right") / table["Sure"]
    by_set = (scores["Sure and right"] / scores["Sure"]).groupby(level=0).mean()
    table["The same, by set"] = by_set
    table["Worst set against the majority"] = (scores["Accuracy"].unstack() - plain).min(axis=1)
    return table


def scored(cases: dict[str, Case], unseen: dict[str, Calibration]) -> pd.DataFrame:
    rows = {}
    for name, case in cases.items():
        results = {
            "aggregate, study left out": case.probabilities(unseen[name]),
            "aggregate, as shipped": case.probabilities(Calibration()),
            "smoothed vote shares": counted(case),
        }
        rows |= {(method, name): score(p, case.truth) for method, p in results.items()}
    return pd.DataFrame(rows).T


def independent_workers() -> pd.DataFrame:
    """On other seeds than those that the constants were fitted to."""
    rows = []
    for seed in range(1000, 1100):
        data, truth, exact = independent_study(seed)
        run = {"method": "gibbs", "draws": 200, "chains": 2, "sweeps": 2, "progressbar": False}
        posterior = cm.sample(cm.pooled_worker(data), **run, random_seed=seed)
        results = {"aggregate": quietly(data), "Pooled Worker": posterior, "True matrices": exact}
        rows.append({name: cm.evaluate(each, truth).log_loss for name, each in results.items()})
    losses = pd.DataFrame(rows)
    excess = losses.drop(columns="aggregate").rsub(losses["aggregate"], axis=0)
    columns = {
        "Mean excess of aggregate's log loss": excess.mean(),
        "90th percentile": excess.quantile(0.9),
        "Largest": excess.max(),
    }
    return pd.DataFrame(columns).rename_axis("Posterior under")


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    sets = {name: load_set(name) for name in studies().index}
    whole = {name: case_of(data, truth) for name, (data, truth) in sets.items()}
    thinned = {name: case_of(three_votes(data), truth) for name, (data, truth) in sets.items()}
    unseen = left_out_constants(whole, thinned)

    ours, three = scored(whole, unseen), scored(thinned, unseen)
    peers = pd.read_csv(DATA / "peers.csv", index_col=[0, 1]).rename(columns=MEASURES)
    peers = peers.loc[list(PEERS), list(MEASURES.values())]
    plain = ours.loc["smoothed vote shares"]
    publish("calibration", summary(pd.concat([ours, peers]), plain["Accuracy"]))
    publish("three-votes", summary(three, three.loc["smoothed vote shares", "Accuracy"]))

    by_set = ours.loc["aggregate, study left out"].rename_axis("Set")
    by_set["Majority vote's accuracy"] = plain["Accuracy"]
    by_set["Smoothed shares' log loss"] = plain["Log loss"]
    by_set["ρ"] = [case.calibrated.correlation for case in whole.values()]
    publish("calibration-by-set", by_set)
    publish("independent", independent_workers())


if __name__ == "__main__":
    main()
