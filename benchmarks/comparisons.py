"""Comparisons beside plain Bradley-Terry: on the public sets, and in simulated designs."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

import crowd_models as cm
from benchmarks.common import DATA, publish

SETS = ("readability", "geography", "population", "movies")
RUNS = 30
SPLITS = 10
RIDGE = 0.01  # keeps the plain score of an unbeaten item finite


class Study(NamedTuple):
    table: pd.DataFrame
    truth: np.ndarray


def plain_bradley_terry(data: cm.Comparisons) -> np.ndarray:
    """Maximum likelihood, in which a tie is half a win."""
    won = (data.outcome + 1) / 2

    def loss(score: np.ndarray) -> tuple[float, np.ndarray]:
        gap = score[data.left] - score[data.right]
        slope = expit(gap) - won
        gradient = np.bincount(data.left, slope, len(score))
        gradient -= np.bincount(data.right, slope, len(score))
        total = np.sum(np.logaddexp(0, gap) - won * gap)
        return total + RIDGE * score @ score, gradient + 2 * RIDGE * score

    return minimize(loss, np.zeros(len(data.items)), jac=True, method="L-BFGS-B").x


def in_order(score: np.ndarray, truth: np.ndarray, component: np.ndarray) -> float:
    """The share of the pairs that differ in truth, within a component."""
    pairs = np.greater.outer(truth, truth) & np.equal.outer(component, component)
    return np.greater.outer(score, score)[pairs].mean()


def scores_of(data: cm.Comparisons) -> pd.DataFrame:
    return cm.scores(cm.aggregate(data, progressbar=False))


def answered(rng, truth, left, right, worker, slope=1.0, bias=0.0, luck=0.0) -> Study:
    """Bradley and Terry's choices, in which each gap is times ``slope``."""
    lead = rng.logistic(slope * (truth[left] - truth[right]) + bias + luck)
    winner = np.where(lead > 0, "left", "right")
    table = {"worker": worker, "left": left, "right": right, "winner": winner}
    return Study(pd.DataFrame(table), truth)


def random_pairs(rng, n_items: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    left = np.arange(size) % n_items
    return left, (left + rng.integers(1, n_items, size)) % n_items


def either_way(rng, one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_swapped = rng.random(len(one)) < 0.5
    return np.where(is_swapped, other, one), np.where(is_swapped, one, other)


def plain(rng, n_items=12, n_workers=15, size=990, scores=np.random.Generator.normal) -> Study:
    truth = scores(rng, size=n_items)
    worker = rng.integers(n_workers, size=size)
    return answered(rng, truth, *random_pairs(rng, n_items, size), worker)


def close_pairs(rng) -> Study:
    step = rng.integers(1, 3, 900)
    lower = rng.integers(20 - step)
    sides = either_way(rng, lower, lower + step)
    return answered(rng, np.linspace(-2, 2, 20), *sides, rng.integers(10, size=900))


def ladder(rng) -> Study:
    older = np.arange(1000) % 5
    return answered(rng, 0.7 * np.arange(6), older + 1, older, rng.integers(10, size=1000))


def one_baseline(rng) -> Study:
    other = 1 + np.arange(1500) % 15
    return answered(rng, rng.normal(size=16), other, 0 * other, rng.integers(3, size=1500))


def teams(rng) -> Study:
    """Each of two teams has its own half of the items, and a tenth of the pairs link them."""
    left, right = random_pairs(rng, 10, 1200)
    team = rng.integers(2, size=1200)
    other = np.where(rng.random(1200) < 0.1, 1 - team, team)
    truth = rng.normal(np.repeat([0, 1.5], 10), 0.7)
    worker = 5 * team + rng.integers(5, size=1200)
    return answered(rng, truth, *either_way(rng, left + 10 * team, right + 10 * other), worker)


def crowd(rng, slopes, shares=None, biases=None) -> Study:
    worker = rng.choice(len(slopes), 1500, p=shares)
    bias = 0.0 if biases is None else np.array(biases)[worker]
    pairs = random_pairs(rng, 20, 1500)
    return answered(rng, rng.normal(size=20), *pairs, worker, np.array(slopes)[worker], bias)


def winner_first(rng) -> Study:
    table, truth = plain(rng, n_items=20, size=600)
    lost = table["winner"] == "right"
    table.loc[lost, ["left", "right"]] = table.loc[lost, ["right", "left"]].to_numpy()
    return Study(table.assign(winner="left"), truth)


def reruns(rng, repeats_itself=0.9) -> Study:
    """Three judges are asked five times."""
    table, truth = plain(rng, n_items=20, n_workers=3, size=400)
    runs = [table]
    for _ in range(4):
        anew = answered(rng, truth, table["left"], table["right"], table["worker"]).table
        is_same = rng.random(len(table)) < repeats_itself
        runs.append(table.assign(winner=table["winner"].where(is_same, anew["winner"])))
    return Study(pd.concat(runs, ignore_index=True), truth)


def rankings(rng, n_workers=15, n_rankings=15, length=12, is_declared=False, spread=1.0) -> Study:
    """Plackett and Luce's rankings, whose pairs follow Bradley and Terry's model."""
    truth = rng.normal(0, spread, 12)
    rows = []
    for k in range(n_rankings):
        seen = rng.gumbel(truth)
        for a, b in combinations(rng.permutation(12)[:length], 2):
            rows.append((k % n_workers, a, b, "left" if seen[a] > seen[b] else "right", k))
    table = pd.DataFrame(rows, columns=["worker", "left", "right", "winner", "prompt"])
    return Study(table if is_declared else table.drop(columns="prompt"), truth)


def prompts(rng, n_prompts=12) -> Study:
    """Over all prompts, the chance of a win is still the logistic function of the gap."""
    truth = rng.normal(size=15)
    by_prompt = rng.normal(0, 0.7, (n_prompts, 15))
    left, right = random_pairs(rng, 15, 3000)
    prompt = rng.integers(n_prompts, size=3000)
    luck = by_prompt[prompt, left] - by_prompt[prompt, right]
    slope = np.sqrt(1 + 2 * 0.7**2 * np.pi / 8)  # undoes the flattening by that luck
    table = answered(rng, truth, left, right, rng.integers(20, size=3000), slope, luck=luck).table
    return Study(table.assign(prompt=prompt), truth)


DESIGNS: dict[str, Callable[[np.random.Generator], Study]] = {
    "12 items, 990 random pairs": plain,
    "One judge": partial(plain, n_workers=1),
    "8 comparisons per item": partial(plain, n_items=100, size=400),
    "2 comparisons per worker": partial(plain, n_items=20, n_workers=300, size=600),
    "Scores close together": partial(plain, scores=partial(np.random.Generator.normal, scale=0.4)),
    "Scores far apart": partial(plain, scores=partial(np.random.Generator.normal, scale=2.5)),
    "Skewed scores": partial(plain, n_items=30, scores=np.random.Generator.exponential),
    "Heavy tails": partial(plain, n_items=30, scores=partial(np.random.Generator.standard_t, df=3)),
    "Close pairs only": close_pairs,
    "A ladder, the newer first": ladder,
    "One baseline, always second": one_baseline,
    "Two teams": teams,
    "The winner written first": winner_first,
    "3 of 10 workers guess": partial(crowd, slopes=[0] * 3 + [1] * 7),
    "A reversed worker casts 60%": partial(
        crowd, slopes=[-1] + [1] * 10, shares=[0.6] + [0.04] * 10
    ),
    "Judges who favour a side": partial(crowd, slopes=[1] * 3, biases=[1.5, 0.7, 0]),
    "Reruns": reruns,
    "Every row five times": partial(reruns, repeats_itself=1),
    "15 rankings, as bare pairs": rankings,
    "120 rankings of 5, declared": partial(
        rankings, n_workers=4, n_rankings=120, length=5, is_declared=True
    ),
    "12 prompts": prompts,
}


def measured(study: Study) -> dict[str, float]:
    data = cm.Comparisons.from_long(study.table)
    ours = scores_of(data)
    truth = study.truth - study.truth.mean()
    component = ours["component"].to_numpy()
    theirs = plain_bradley_terry(data)
    return {
        "Plain": in_order(theirs, truth, component),
        "`aggregate`": in_order(ours["score"].to_numpy(), truth, component),
        "Coverage": np.mean((ours["low"] <= truth) & (truth <= ours["high"])),
        "Spread ÷ true": ours["score"].std(ddof=0) / truth.std(),
        "Plain's": theirs.std() / truth.std(),
    }


def designs() -> pd.DataFrame:
    rows = {
        name: pd.DataFrame(measured(design(np.random.default_rng(k))) for k in range(RUNS)).mean()
        for name, design in DESIGNS.items()
    }
    return pd.DataFrame(rows).T.rename_axis("Design")


def comparisons_of(name: str) -> pd.DataFrame:
    """A few rows compare an item with itself."""
    return pd.read_csv(DATA.parent / "pairs" / name / "comparisons.csv").query("left != right")


def real_sets() -> pd.DataFrame:
    rows = {}
    for name in SETS:
        data = cm.Comparisons.from_long(comparisons_of(name))
        ours = scores_of(data)
        known = pd.read_csv(DATA.parent / "pairs" / name / "truth.csv", index_col="item")
        known = known.loc[data.items]
        truth = known["truth"].to_numpy()
        component = known.get("component", ours["component"]).to_numpy()
        rows[name] = {
            "Plain": in_order(plain_bradley_terry(data), truth, component),
            "`aggregate`": in_order(ours["score"].to_numpy(), truth, component),
        }
    table = pd.DataFrame(rows).T
    table.loc["Mean"] = table.mean()
    return table.rename_axis("Set")


def halves() -> list[float]:
    """The share of llmfao's scores that agree, within their intervals, on halves of its prompts."""
    table = comparisons_of("llmfao")
    shares = []
    for seed in range(SPLITS):
        some = np.random.default_rng(seed).permutation(table["prompt"].unique())[::2]
        is_first = table["prompt"].isin(some)
        one, other = (scores_of(cm.Comparisons.from_long(table[x])) for x in (is_first, ~is_first))
        widths = np.hypot(one["high"] - one["low"], other["high"] - other["low"])
        gaps = (one["score"] - other["score"]).abs()
        shares.append((gaps < widths / 2)[gaps.notna()].mean())
    return shares


def held_out() -> np.ndarray:
    """Log loss in five folds of llmfao. The plain model gives every pair one chance of a tie."""
    data = cm.Comparisons.from_long(comparisons_of("llmfao"))
    fold = np.random.default_rng(0).integers(5, size=data.n_votes)
    losses = []
    for k in range(5):
        train, test = data.select(votes=fold != k), data.select(votes=fold == k)
        score = plain_bradley_terry(train.select(votes=train.outcome != 0))
        tie = np.mean(train.outcome == 0)
        won = (1 - tie) * expit(test.outcome * (score[test.left] - score[test.right]))
        ours = cm.evaluate(cm.aggregate(train, progressbar=False), test).log_loss
        losses.append((-np.log(np.where(test.outcome == 0, tie, won)).mean(), ours))
    return np.mean(losses, axis=0)


def llmfao() -> pd.DataFrame:
    shares = halves()
    plain_loss, loss = held_out()
    figures = {
        "Scores that agree on two halves of the prompts": np.mean(shares),
        "The same, in the worst split": np.min(shares),
        "Held-out log loss": loss,
        "The same, for the plain model": plain_loss,
    }
    return pd.Series(figures, name="Figure").rename_axis("llmfao").to_frame()


def judged(rng, n_items=12, n_people=300, favour=0.0, shared=0.0, slope=1.5, taste=0.0):
    """Five people and three judges. Judge 0 has a ``favour`` for item 0 and a ``taste`` for length.

    All the judges miss each item's score by a ``shared`` error. Returns the study and its lengths.
    """
    truth = rng.normal(0, 0.8, n_items)
    size = n_people + 250 * n_items
    left, right = either_way(rng, *random_pairs(rng, n_items, size))
    is_judge = np.arange(size) >= n_people
    judge = np.where(is_judge, rng.integers(3, size=size), -1)
    seen = np.tile(slope * truth + rng.normal(0, shared, n_items), (4, 1))
    seen[0, 0] += favour
    seen[-1] = truth
    prompt = rng.integers(200, size=size)
    length = rng.normal(rng.normal(500, 100, (n_items, 1)), 100, (n_items, 200))
    lead = length[left, prompt] - length[right, prompt]
    luck = seen[judge, left] - seen[judge, right] + taste * (judge == 0) * lead / lead.std()
    person = np.char.add("person ", rng.integers(5, size=size).astype(str))
    worker = np.where(is_judge, np.char.add("judge ", judge.astype(str)), person)
    table = answered(rng, truth, left, right, worker, slope=0, luck=luck).table
    lengths = pd.DataFrame(length).rename_axis(index="item", columns="prompt").stack()
    return Study(table.assign(prompt=prompt), truth), lengths.rename("length").reset_index()


def people_in(table: pd.DataFrame) -> pd.Series:
    return table["worker"][table["worker"].str.startswith("person")]


JUDGED = {
    "Judges who track the people": judged,
    "The same, with 40 items": partial(judged, n_items=40, n_people=600),
    "One favours an item by 2": partial(judged, favour=2),
    "All miss each item by 0.7": partial(judged, shared=0.7),
    "Judges with a standard of their own": partial(judged, slope=0, shared=1),
    "3 items, all missed by 0.7": partial(judged, n_items=3, n_people=100, shared=0.7),
}


def beside_people(study: Study) -> dict[str, float]:
    people = people_in(study.table)
    data = cm.Comparisons.from_long(study.table)
    ours = cm.scores(cm.aggregate(data, reference=people, progressbar=False))
    alone = scores_of(cm.Comparisons.from_long(study.table.loc[people.index]))
    truth = study.truth - study.truth.mean()
    return {
        "Error, people alone": np.sqrt(np.mean((alone["score"] - truth) ** 2)),
        "With judges": np.sqrt(np.mean((ours["score"] - truth) ** 2)),
        "Width ÷ people's": (ours["high"] - ours["low"]).sum()
        / (alone["high"] - alone["low"]).sum(),
        "Coverage": np.mean((ours["low"] <= truth) & (truth <= ours["high"])),
    }


def judged_designs(runs: int = 12) -> pd.DataFrame:
    rngs = np.random.default_rng(0).spawn(runs)
    rows = {
        name: pd.DataFrame(beside_people(design(rng)[0]) for rng in rngs).mean()
        for name, design in JUDGED.items()
    }
    return pd.DataFrame(rows).T.rename_axis("Design")


def llmfao_judges(runs: int = 20) -> pd.DataFrame:
    """500 random human comparisons, alone and as the judges' reference, beside all of them."""
    people = comparisons_of("llmfao")
    judges = pd.read_csv(DATA.parent / "pairs" / "llmfao" / "judges.csv")
    full = scores_of(cm.Comparisons.from_long(people))
    rows = []
    for seed in range(runs):
        some = people.sample(500, random_state=seed)
        for name, table in {"Alone": some, "With judges": pd.concat([some, judges])}.items():
            data = cm.Comparisons.from_long(table)
            found = cm.scores(cm.aggregate(data, reference=some["worker"], progressbar=False))
            meets = (found["rank_low"] <= full["rank_high"]) & (
                found["rank_high"] >= full["rank_low"]
            )
            figures = {
                "Correlation": found["score"].corr(full["score"]),
                "Width in ranks": (found["rank_high"] - found["rank_low"]).mean(),
                "Ranks overlap": meets.mean(),
                "Airoboros's do": float(meets["Airoboros L2 70B"]),
            }
            rows.append({"500 comparisons": name, **figures})
    return pd.DataFrame(rows).groupby("500 comparisons").mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    publish("comparison-sets", real_sets())
    publish("comparison-llmfao", llmfao())
    publish("comparison-designs", designs())
    publish("comparison-reference", llmfao_judges())
    publish("comparison-judged", judged_designs())
