"""`plan` against the real sets.

The curve is scored by fitting again on n votes per item. A budget is spent as `plan` advises, in
rounds, on real votes that are revealed as `next_votes` asks for them, and on the true labels.
"""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

import crowd_models as cm
from benchmarks.common import load_set, publish, studies
from crowd_models.kinds.classes.tallies import without_gold

N_GOLD = 100
THINNINGS = 2
LEVELS = (1, 2, 3, 5, 7, 10)
PILOT = 3
BUDGET_SETS = ("web", "SP", "rte", "face", "ZC_all")
BUDGET_SEEDS = 5
MOST_ITEMS = 1500
ROUNDS = 3
PRICES = {"vote_cost": 1, "expert_cost": 10}
BUDGET = 0.5  # per item, in each round


def thinned(data: cm.Annotations, n: int, seed: int) -> cm.Annotations:
    votes = data.to_frame().sample(frac=1, random_state=seed)
    return data.select(votes=votes.groupby("item").cumcount().sort_index().to_numpy() < n)


def fitted(data: cm.Annotations) -> xr.DataTree:
    return cm.aggregate(data, method="em", progressbar=False)


def errors(name: str) -> list[dict]:
    data, truth = load_set(name)
    if len(truth) < 2 * N_GOLD:
        return []
    gold = truth.sample(N_GOLD, random_state=0)
    data = cm.Annotations.from_long(data.to_frame(), classes=data.classes, gold=gold)
    plans = {
        "All votes, 100 gold": cm.plan(fitted(data)),
        "All votes, no gold": cm.plan(fitted(without_gold(data))),
        f"{PILOT} votes per item, 100 gold": cm.plan(fitted(thinned(data, PILOT, 9))),
    }
    rows = []
    for n in (n for n in LEVELS if n <= np.median(data.codes.sizes)):
        fits = (fitted(thinned(data, n, seed)) for seed in range(THINNINGS))
        real = np.mean([cm.evaluate(fit, truth.drop(gold.index)).accuracy for fit in fits])
        for source, curve in plans.items():
            if not source.startswith(str(PILOT)) or n > PILOT:
                planned, low, high = curve.loc[n, ["accuracy", "low", "high"]]
                found = {"error": planned - real, "covered": low <= real <= high}
                rows.append({"source": source, "set": name, "n": n} | found)
    return rows


def spending(name: str, seed: int) -> list[dict]:
    """From two votes per item and random gold: what is planned, claimed and reached in a round."""
    data, truth = load_set(name)
    truth = truth.sample(min(len(truth), MOST_ITEMS), random_state=seed)
    votes = data.to_frame().sample(frac=1, random_state=seed).drop_duplicates(["item", "worker"])
    votes = votes[votes["item"].isin(truth.index)]
    first = votes.groupby("item").head(2)
    gold = {"gold": truth[:N_GOLD], "gold_chosen": "random"}
    fit = fitted(cm.Annotations.from_long(first, classes=data.classes, **gold))
    rows = []
    for _ in range(ROUNDS):
        [best] = cm.plan(fit, budget=BUDGET * len(truth), **PRICES).itertuples()
        asked = cm.next_votes(fit, best.votes, candidates=votes[["item", "worker"]])
        if len(asked):
            fit = cm.update(fit, votes.merge(asked[["item", "worker"]]), progressbar=False)
        if best.experts:
            sheet = cm.review(fit, best.experts)
            sheet["truth"] = sheet["item"].map(truth)
            fit = cm.update(fit, gold=sheet, progressbar=False)
        claimed = cm.progress(fit).expected_accuracy
        reached = cm.evaluate(fit, truth).accuracy
        rows.append({"set": name, "plan": best.accuracy - reached, "report": claimed - reached})
    return rows


def budgets() -> None:
    runs = (spending(name, seed) for name in BUDGET_SETS for seed in range(BUDGET_SEEDS))
    errors = pd.DataFrame(row for run in runs for row in run).set_index("set")
    sizes = errors.abs().groupby("set", sort=False)
    table = pd.concat({"mean": sizes.mean(), "worst": sizes.max()}, axis=1).swaplevel(axis=1)
    table = table[["plan", "report"]]
    publish("budgets", table.set_axis([f"{of.title()}, {how}" for of, how in table], axis=1))


def main() -> None:
    warnings.simplefilter("ignore")
    budgets()
    table = pd.DataFrame(row for name in studies().index for row in errors(name))
    table = table.assign(size=table["error"].abs(), covered=table["covered"].astype(float))
    by_set = table.groupby(["source", "set"], sort=False)[["size", "error", "covered"]].mean()
    groups = by_set.groupby("source", sort=False)
    summary = groups.mean().set_axis(["Mean absolute error", "Mean error", "Coverage"], axis=1)
    summary.insert(0, "Sets", groups.size())
    summary.insert(2, "Worst set", groups["size"].max())
    publish("planning", summary.rename_axis("Planned from"))


if __name__ == "__main__":
    main()
