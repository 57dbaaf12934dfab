"""Accuracy against votes spent, when real votes are revealed only as a strategy asks for them.

A replay starts from one random vote per item. A strategy then asks for a quarter of a vote per item
at a time, from the votes not yet revealed, and the model is fitted again. "random" reveals the same
number of votes for every item, as far as it has them. Truth is used only to score.
"""

import warnings
from collections.abc import Iterator

import pandas as pd
import xarray as xr

import crowd_models as cm
from benchmarks.common import load_truth, load_votes, publish

SETS = ("rte", "bird", "face", "web", "SP")
FEWEST_REPLAYS = 5
FEWEST_ITEMS = 4000  # over all of a set's replays: on 108 items, five leave two points of noise
CHOSEN = (1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 2.75, 3)
BUDGETS = {"random": (1, 2, 3, 4, 5), "entropy": CHOSEN, "information": CHOSEN}
COLUMNS = [("random", 5), ("random", 3), ("random", 2), ("entropy", 3)]
COLUMNS += [("information", budget) for budget in (3, 2.5, 2)]


def fitted(votes: pd.DataFrame) -> xr.DataTree:
    return cm.aggregate(votes, method="em", progressbar=False)


def replay(votes: pd.DataFrame, strategy: str, seed: int) -> Iterator[tuple[float, xr.DataTree]]:
    """Each budget, in votes per item, with the fit to the votes bought by then."""
    votes = votes.sample(frac=1, random_state=seed).drop_duplicates(["item", "worker"])
    pairs = pd.MultiIndex.from_frame(votes[["item", "worker"]])
    turn, n_items = votes.groupby("item").cumcount().to_numpy(), votes["item"].nunique()
    bought = turn < 1
    idata = fitted(votes[bought])
    yield 1, idata
    for budget in BUDGETS[strategy][1:]:
        if strategy == "random":
            bought = turn < budget
        else:
            n = round(budget * n_items) - bought.sum()
            batch = cm.next_votes(idata, n, strategy=strategy, candidates=pairs[~bought].to_frame())
            bought |= pairs.isin(pd.MultiIndex.from_frame(batch[["item", "worker"]]))
        idata = fitted(votes[bought])
        yield budget, idata


def score(idata: xr.DataTree, truth: pd.Series) -> dict[str, float]:
    status = cm.progress(idata)
    labels = pd.concat([status.done, status.for_expert])
    right = labels["label"].reindex(truth.index) == truth
    return {
        "spent": labels["votes"].mean(),
        "done at 0.95": len(status.done) / len(labels),
        "of those, right": right[right.index.isin(status.done.index)].mean(),
        "expected accuracy": status.expected_accuracy,
        "accuracy": right.mean(),
    }


def measure() -> pd.DataFrame:
    """Mean scores by set, strategy and budget."""
    rows = []
    for name in SETS:
        votes, truth = load_votes(name), load_truth(name)
        replays = max(FEWEST_REPLAYS, FEWEST_ITEMS // len(truth))
        rows += [
            {"set": name, "strategy": strategy, "budget": budget} | score(idata, truth)
            for strategy in BUDGETS
            for seed in range(replays)
            for budget, idata in replay(votes, strategy, seed)
        ]
    return pd.DataFrame(rows).groupby(["set", "strategy", "budget"]).mean()


def with_mean(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table.loc[list(SETS)], table.mean().to_frame("mean").T]).rename_axis("set")


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)  # of one vote per item
    scores = measure()
    accuracy = scores["accuracy"].unstack(["strategy", "budget"])[COLUMNS]
    names = [f"{budget:g}, {strategy}" for strategy, budget in COLUMNS]
    publish("replay-pooled", with_mean(accuracy.set_axis(names, axis=1)))
    last = scores.xs(("information", 3), level=["strategy", "budget"])
    publish("replay-stopping", with_mean(last.drop(columns="spent")))


if __name__ == "__main__":
    main()
