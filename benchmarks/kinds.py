"""Ratings, comparisons and tags: accuracy on the public sets, and the coverage of intervals."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from crowdkit.aggregation import BradleyTerry, NoisyBradleyTerry
from scipy.optimize import minimize
from scipy.special import expit

import crowd_models as cm
from benchmarks.common import DATA, publish

RATINGS = ("emotion", "movies", "politifact", "summeval", "prompts")
GRADED = ("llmjudge", "web")  # sets of classes that are steps of a scale
RUNS = 30
GOLD_RUNS = 10


def table_of(folder: str, name: str) -> pd.DataFrame:
    return pd.read_csv(DATA.parent / folder / f"{name}.csv")


def comparisons_of(name: str) -> pd.DataFrame:
    """Two rows of readability compare an item with itself."""
    return table_of(f"pairs/{name}", "comparisons").query("left != right")


def for_crowd_kit(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(label=frame["left"].where(frame["winner"] == "left", frame["right"]))


def fit(data: Any) -> Any:
    return cm.aggregate(data, progressbar=False)


def ratings() -> pd.DataFrame:
    rows = {}
    for name in (*RATINGS, *GRADED):
        folder = f"ratings/{name}" if name in RATINGS else f"benchmark/{name}"
        frame, truth = (
            table_of(folder, "label"),
            table_of(folder, "truth").set_index("item")["truth"],
        )
        blind, with_gold = cm.evaluate(fit(cm.Ratings.from_long(frame)), truth), []
        for seed in range(GOLD_RUNS):
            gold = truth.sample(50, random_state=seed)
            known = fit(cm.Ratings.from_long(frame, gold=gold))
            with_gold.append(dict(cm.evaluate(known, truth.drop(gold.index))))
        mean = pd.DataFrame(with_gold).mean()
        rows[name] = {
            "Mean rating": frame.groupby("item")["label"].mean().corr(truth),
            "`aggregate`": blind.correlation,
            "Its coverage": blind.coverage,
            "With 50 gold": mean["correlation"],
            "Coverage with gold": mean["coverage"],
            "RMSE with gold ÷ without": mean["rmse"] / blind.rmse,
        }
    table = pd.DataFrame(rows).T
    table.loc["Mean of the first five"] = table[: len(RATINGS)].mean()
    return table.rename_axis("Set")


def systems() -> pd.DataFrame:
    """Mean scores of summeval's 16 systems, on each question alone."""
    frame, items = table_of("ratings/summeval", "label"), table_of("ratings/summeval", "items")
    items = items.merge(table_of("ratings/summeval", "truth")).set_index("item")
    rows = []
    for _, some in items.groupby("question"):
        truth, given = some.groupby("system")["truth"].mean(), frame[frame["item"].isin(some.index)]
        for seed, n_gold in enumerate((0, *[100, 320] * 5)):
            gold = some["truth"].sample(n_gold, random_state=seed) if n_gold else None
            idata = fit(cm.Ratings.from_long(given, gold=gold))
            means = cm.scores(idata, by=some["system"])
            gaps = cm.contrast(idata, by=some["system"], pairs=some["document"])
            true = pd.Series([truth[a] - truth[b] for a, b in gaps.index], gaps.index)
            rows.append(
                {
                    "Gold": n_gold,
                    "Coverage of means": truth[means.index]
                    .between(means["low"], means["high"])
                    .mean(),
                    "Their width": (means["high"] - means["low"]).mean(),
                    "Coverage of differences": true.between(gaps["low"], gaps["high"]).mean(),
                    "Width": (gaps["high"] - gaps["low"]).mean(),
                }
            )
    return pd.DataFrame(rows).groupby("Gold").mean()


def comparisons() -> pd.DataFrame:
    rows = {}
    for name in "readability", "geography":
        frame, truth = comparisons_of(name), table_of(f"pairs/{name}", "truth").set_index("item")
        ours = cm.scores(fit(cm.Comparisons.from_long(frame)))
        found = {
            "crowd-kit `BradleyTerry`": BradleyTerry(100).fit_predict(for_crowd_kit(frame)),
            "`NoisyBradleyTerry`": NoisyBradleyTerry().fit_predict(for_crowd_kit(frame)),
            "`aggregate`": ours["score"],
        }
        true = truth["truth"][ours.index].to_numpy()
        within = {name: ours["component"]}
        if "component" in truth:
            within[f"{name}, by the set's own components"] = truth["component"][ours.index]
        for title, component in within.items():
            pairs = (true[:, None] > true) & np.equal.outer(*[component.to_numpy()] * 2)
            rows[title] = {"Pairs": f"{pairs.sum():,}"} | {
                method: np.greater.outer(*[score[ours.index].to_numpy()] * 2)[pairs].mean()
                for method, score in found.items()
            }
    return pd.DataFrame(rows).T.rename_axis("Set")


def plain_bradley_terry(data: cm.Comparisons) -> np.ndarray:
    """Maximum likelihood, in which a tie is half a win."""

    def loss(score: np.ndarray) -> tuple[float, np.ndarray]:
        gap, won = score[data.left] - score[data.right], (data.outcome + 1) / 2
        slope, n = expit(gap) - won, len(score)
        gradient = np.bincount(data.left, slope, n) - np.bincount(data.right, slope, n)
        return (np.logaddexp(0, gap) - won * gap).sum(), gradient

    return minimize(loss, np.zeros(len(data.items)), jac=True, method="L-BFGS-B").x


def held_out() -> pd.DataFrame:
    """Five folds of llmfao. The plain model gets the better of two ways to treat ties."""
    data, losses = cm.Comparisons.from_long(comparisons_of("llmfao")), []
    fold = np.random.default_rng(0).integers(5, size=data.n_votes)
    for k in range(5):
        train, test = data.select(votes=fold != k), data.select(votes=fold == k)
        decided, tie = test.outcome != 0, np.mean(train.outcome == 0)
        idata, frame, chances = fit(train), test.to_frame(), {}
        plain = [
            plain_bradley_terry(each) for each in (train, train.select(votes=train.outcome != 0))
        ]
        lefts = [expit(score[test.left] - score[test.right]) for score in plain]
        left = max(lefts, key=lambda p: np.log(np.where(test.outcome > 0, p, 1 - p))[decided].sum())
        chances["Plain Bradley-Terry"] = np.c_[
            (1 - tie) * left, tie + 0 * left, (1 - tie) * (1 - left)
        ]
        chances["`predict`, without the worker"] = cm.predict(
            idata, frame[["left", "right"]]
        ).to_numpy()
        chances["`predict`"] = cm.predict(idata, frame).to_numpy()
        for name, p in chances.items():
            given = p[np.arange(len(p)), 1 - test.outcome]
            winner = (given / (1 - p[:, 1]))[decided]
            losses.append((name, -np.log(given).mean(), -np.log(winner).mean()))
    table = pd.DataFrame(losses, columns=["Method", "Left, tie or right", "The winner, if no tie"])
    return table.groupby("Method", sort=False).mean()


def tag_studies() -> Iterator[tuple[str, cm.Tags, pd.DataFrame]]:
    frame, truth = table_of("tags/sonyc", "label"), table_of("tags/sonyc", "truth")
    yield "sonyc", cm.Tags.from_long(frame), truth
    gold = truth["item"].isin(truth["item"].drop_duplicates().sample(50, random_state=0))
    yield "sonyc, 50 gold", cm.Tags.from_long(frame, gold=truth[gold]), truth[~gold]
    for rate in 0.1, 0.2, 0.3:
        rates = np.random.default_rng(0).uniform(rate / 2, rate * 1.5, 30)
        alike = {"miss_rate": rates, "false_alarm_rate": rates, "tag_miss": 0, "tag_false_alarm": 0}
        sizes = {"n_items": 2000, "n_workers": 30, "n_classes": 8, "votes_per_item": 3}
        data, known, _ = cm.simulate("tag_worker", **sizes, **alike, random_seed=0)
        yield (
            f"Simulated, {rate:.0%} wrong both ways",
            data,
            known.stack().reset_index(name="truth"),
        )


def tags() -> pd.DataFrame:
    rows = {}
    for name, data, truth in tag_studies():
        share = pd.DataFrame(data.ticks, columns=data.tags).groupby(data.items[data.item]).mean()
        share = share.stack()[pd.MultiIndex.from_frame(truth[["item", "tag"]])].to_numpy()
        true, ours = truth["truth"].to_numpy(bool), cm.evaluate(fit(data), truth)
        rules = {"Majority": share > 0.5, "Anyone": share > 0}
        rows[name] = {k: 2 * (x & true).sum() / (x.sum() + true.sum()) for k, x in rules.items()}
        rows[name] |= {"`aggregate`": ours.micro_f1, "Its log loss": ours.log_loss}
    return pd.DataFrame(rows).T.rename_axis("Set")


def covered(model: str, design: dict[str, int], seed: int) -> dict[str, float]:
    data, truth, given = cm.simulate(model, **design, random_seed=seed)
    idata = fit(data)
    if model == "tag_worker":
        results, truth = cm.prevalence(idata), pd.Series(given["prevalence"])
        weights = {"miss_rate": truth, "false_alarm_rate": 1 - truth}
        for name, weight in weights.items():  # `workers` gives each rate over all tags
            shift = given[f"tag_{name.removesuffix('_rate')}"]
            rates = expit(np.log(given[name] / (1 - given[name]))[:, None] + shift)
            given[name] = np.average(rates, 1, weight)
    else:
        results = cm.scores(idata)
        truth = truth - truth.mean() if model == "bradley_terry" else truth
    workers = cm.workers(idata)
    names = (
        [] if model == "ordinal_worker" else [name for name in given if f"{name}_low" in workers]
    )
    held = [(workers[f"{x}_low"] <= given[x]) & (given[x] <= workers[f"{x}_high"]) for x in names]
    return {
        "Scores, or tag shares": truth.between(results["low"], results["high"]).mean(),
        "Ranks": truth.rank(ascending=False)
        .between(results["rank_low"], results["rank_high"])
        .mean()
        if "rank" in results
        else np.nan,
        "Workers' columns": np.mean(held) if held else np.nan,
    }


def coverage() -> pd.DataFrame:
    designs = {
        "5 who answer everything": {"n_items": 200, "n_workers": 5},
        "30, five per item": {"n_items": 300, "n_workers": 30, "votes_per_item": 5},
        "200, three per item": {"n_items": 400, "n_workers": 200, "votes_per_item": 3},
        "40, thirty per item": {"n_items": 40, "n_workers": 40, "votes_per_item": 30},
    }
    rows = {
        (f"`{model}`", name): pd.DataFrame(covered(model, design, s) for s in range(RUNS)).mean()
        for model in ("gaussian_worker", "ordinal_worker", "bradley_terry", "tag_worker")
        for name, design in designs.items()
    }
    return pd.DataFrame(rows).T.rename_axis(["Simulated from", "Workers"])


TABLES = {
    "ratings": ratings,
    "ratings-by-system": systems,
    "comparisons": comparisons,
    "comparisons-held-out": held_out,
    "tags": tags,
    "kinds-coverage": coverage,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for title, table in TABLES.items():
        publish(title, table())
