"""Each system's pass rate on SummEval from LLM judges and random gold, beside ppi_py."""

import warnings

import numpy as np
import pandas as pd
from ppi_py import ppi_mean_ci
from scipy.stats import beta

import crowd_models as cm
from benchmarks.common import DATA, publish

FOLDER = DATA.parent / "ratings" / "summeval"
PASS = 4
GOLD_DRAWS = 10
METHODS = {
    "prevalence": "`prevalence`",
    "alone": "Each system's gold alone (Jeffreys)",
    "ppi": "ppi_py, each system alone",
    "contrast": "`contrast`",
    "paired": "`contrast`, with `pairs`",
}


def peers(share: pd.Series, gold: pd.Series, system: pd.Series) -> dict[str, pd.DataFrame]:
    alone, powered = {}, {}
    for name, judged in share.groupby(system):
        known = gold[gold.index.isin(judged.index)].astype(float)
        alone[name] = beta.ppf([0.05, 0.95], known.sum() + 0.5, (1 - known).sum() + 0.5)
        arrays = (
            each.to_numpy() for each in (known, judged[known.index], judged.drop(known.index))
        )
        bounds = np.ravel(ppi_mean_ci(*arrays, alpha=0.1)) if len(known) > 1 else np.array([0, 1])
        powered[name] = bounds.clip(0, 1) if np.isfinite(bounds).all() else [0, 1]
    found = {"alone": alone, "ppi": powered}
    return {method: pd.DataFrame(each, ["low", "high"]).T for method, each in found.items()}


def trial(
    votes: pd.DataFrame, items: pd.DataFrame, truth: pd.Series, gold: pd.Series
) -> pd.DataFrame:
    system, rates = items["system"], truth.groupby(items["system"]).mean()
    fit = cm.aggregate(cm.Annotations.from_long(votes, gold=gold), groups=system, method="em")
    tables = peers(votes.groupby("item")["label"].mean(), gold, system) | {
        "prevalence": cm.prevalence(fit, by=system).xs(1, level="class"),
        "contrast": cm.contrast(fit, system, label=1),
        "paired": cm.contrast(fit, system, label=1, pairs=items["document"]),
    }
    rows = {}
    for method, (low, high) in ((k, (v["low"], v["high"])) for k, v in tables.items()):
        first, last = (rates[low.index.get_level_values(level)].to_numpy() for level in (0, -1))
        true = first - last if low.index.nlevels > 1 else first
        covered = (low - 1e-9 <= true) & (true <= high + 1e-9)
        rows[METHODS[method]] = {"coverage": covered.mean(), "width": (high - low).mean()}
    return pd.DataFrame(rows).T


def main() -> None:
    warnings.simplefilter("ignore")
    votes, items = pd.read_csv(FOLDER / "label.csv"), pd.read_csv(FOLDER / "items.csv", index_col=0)
    votes["label"] = (votes["label"] >= PASS).astype(int)
    truth = (pd.read_csv(FOLDER / "truth.csv", index_col="item")["truth"] >= PASS).astype(int)
    columns = {}
    for n_gold in 100, 320:
        trials = [
            trial(votes[votes["item"].isin(some.index)], some, truth[some.index], gold)
            for q, (_, some) in enumerate(items.groupby("question"))
            for seed in range(GOLD_DRAWS)
            for gold in [truth[some.index].sample(n_gold, random_state=100 * q + seed)]
        ]
        means = pd.concat(trials).groupby(level=0).mean()
        columns |= {f"{n_gold} gold: {name}": values for name, values in means.items()}
    publish("systems", pd.DataFrame(columns).loc[list(METHODS.values())].rename_axis("Interval"))


if __name__ == "__main__":
    main()
