"""Accuracy and calibration on the 11 public sets: aggregate, every model, and the peers."""

import warnings
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import crowd_models as cm
from benchmarks.common import DATA, SETS, load_truth, load_votes, publish
from crowd_models.fit.fit import as_fit
from crowd_models.models import MODEL_NAMES, model_named

SEEDS = (1, 2, 3)
MEASURES = {
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "brier": "Brier",
    "ece": "Calibration error",
}
CONSTANTS = list(product((0, 0.5, 1, 1.5), (0, 0.2, 0.4, 0.6, 0.8, 1)))
# Enough draws for label probabilities, though not for every parameter's r_hat.
SHORT_RUN: dict[str, Any] = {"method": "gibbs", "draws": 250, "chains": 2, "sweeps": 2}


def score(result: Any, truth: pd.Series) -> dict[str, float]:
    scores = cm.evaluate(result, truth)
    return {measure: scores[measure] for measure in MEASURES}


def other_constants(idata: xr.DataTree, truth: pd.Series) -> list[dict[str, Any]]:
    """The scores that `calibrate` would get with each value of its two constants."""
    fit = as_fit(idata)
    agreement, rows = check_agreement(fit), []
    table = cm.label_probabilities(idata, calibrated=False)
    for constants in CONSTANTS:
        if agreement.correlated:
            correction = from_votes(fit, agreement, *constants)
            table[:] = correction.probabilities(*correction.weigh(fit.data.codes))
        rows.append({"constants": constants, **score(table, truth)})
    return rows


def leave_one_set_out(trials: pd.DataFrame) -> pd.DataFrame:
    """Score each set with the constants of least log loss plus calibration error on the others."""
    rows = []
    for name in SETS:
        others = trials[trials.dataset != name].groupby("constants")[["log_loss", "ece"]].mean()
        best = others.sum(axis=1).idxmin()
        rows.append(trials[(trials.dataset == name) & (trials.constants == best)])
    return pd.concat(rows).assign(method="aggregate, constants chosen without the set")


def run_set(name: str) -> tuple[list[dict[str, Any]], list[dict[str, Any]], dict[str, Any]]:
    data, truth = cm.Annotations.from_long(load_votes(name)), load_truth(name)
    rows, trials = [], []
    for seed in SEEDS:
        idata = cm.aggregate(data, random_seed=seed)
        rows.append({"method": "aggregate", **score(idata, truth)})
        if seed == SEEDS[0]:
            trials, agreement = other_constants(idata, truth), check_agreement(as_fit(idata))
    del idata

    with warnings.catch_warnings(action="ignore"):
        fits = {
            model: cm.sample(
                model_named(model).factory(data), **SHORT_RUN, random_seed=1, progressbar=False
            )
            for model in MODEL_NAMES
        }
        picked = cm.compare(fits).index[0]
    scores = {model: score(idata, truth) for model, idata in fits.items()}
    rows += [{"method": model, **values} for model, values in scores.items()]
    rows.append({"method": "majority vote", **score(cm.majority_vote(data), truth)})
    best = max(scores, key=lambda model: scores[model]["accuracy"])
    facts = {
        "Votes an item": f"{agreement.votes:.1f}",
        "Worth": f"{agreement.independent_votes:.1f}",
        "compare picks": picked,
        "Its accuracy": scores[picked]["accuracy"],
        "Most accurate": best,
        "Best accuracy": scores[best]["accuracy"],
    }
    return rows, trials, facts


def small_studies(n_studies: int = 100) -> pd.DataFrame:
    """20 to 50 items, 3 to 7 workers, 2 to 4 classes."""
    rng, rows = np.random.default_rng(0), []
    priors = {"honest_worker": {"capacity_prior": (6, 2)}, "biased_worker": {}}
    for (model, prior), _ in product(priors.items(), range(n_studies)):
        n_items, n_workers, n_classes = rng.integers((20, 3, 2), (51, 8, 5))
        sizes = {"n_items": n_items, "n_workers": n_workers, "n_classes": n_classes}
        data, truth, _ = cm.simulate(model, **sizes, **prior, random_seed=rng)
        with warnings.catch_warnings(action="ignore"):
            idata = cm.aggregate(data, random_seed=rng)
        for method, result in {"aggregate": idata, "majority vote": cm.majority_vote(data)}.items():
            rows.append({"Simulated from": model, "Method": method, **score(result, truth)})
    return pd.DataFrame(rows).groupby(["Simulated from", "Method"]).mean().rename(columns=MEASURES)


def main() -> None:
    rows, trials, facts = [], [], {}
    for name in SETS:
        scored, tried, facts[name] = run_set(name)
        rows += [row | {"dataset": name} for row in scored]
        trials += [row | {"dataset": name} for row in tried]
        print(name, facts[name], flush=True)
    ours, unseen = pd.DataFrame(rows), leave_one_set_out(pd.DataFrame(trials))
    peers = pd.read_csv(DATA / "peers.csv").query("method != 'majority vote'")
    scores = pd.concat([ours[ours.method == "aggregate"], unseen, ours[ours.method != "aggregate"]])
    scores = pd.concat([scores, peers]).rename(columns={"method": "Method"})
    by_set = scores.groupby(["Method", "dataset"], sort=False)[list(MEASURES)].mean()

    tables = {m: by_set[m].unstack().loc[scores.Method.unique(), list(SETS)] for m in MEASURES}
    means = pd.DataFrame(
        {MEASURES[m]: table.mean(axis=1, skipna=False) for m, table in tables.items()}
    )
    lead = tables["accuracy"] - tables["accuracy"].loc["majority vote"]
    means["Worst set against majority vote"] = lead.min(axis=1)
    publish("accuracy-means", means.dropna())
    for measure, table in tables.items():
        publish(f"{measure.replace('_', '-')}-by-set", table)
    about = pd.DataFrame.from_dict(facts, orient="index").rename_axis("Set")
    publish("aggregate-by-set", about.iloc[:, :2])
    publish("compare-by-set", about.iloc[:, 2:])
    publish("small-studies", small_studies())
    print("Constants chosen:", unseen.constants.value_counts().to_dict())


if __name__ == "__main__":
    main()
