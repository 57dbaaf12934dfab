"""Tags: micro-F1 beside two plain rules, on the public sets and on simulated designs."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import f1_score

import crowd_models as cm
from benchmarks.common import DATA, publish

SETS = ("sonyc", "sonyc_fine", "medical", "xray")
RUNS = 10
GOLD_RUNS = 2
N_GOLD = 50


class Design(NamedTuple):
    """A spread is a standard deviation of log-odds."""

    n_items: int = 500
    n_workers: int = 12
    per_item: int = 3
    n_tags: int = 6
    rarest: float = 0.05
    commonest: float = 0.35
    miss: float = 0.15
    false_alarm: float = 0.02
    worker_spread: float = 0.4
    tag_spread: float = 0.2
    item_spread: float = 0
    """Of the misses of a tag that is present."""
    overuse: float = 0
    """How often the first worker adds the first tag."""
    catch_all: float = 0
    """How often a worker who sees nothing ticks the first tag."""
    reruns: int = 1
    """Each rerun draws a tenth of its ticks afresh, and repeats the rest."""
    teams: int = 1
    """Each has its own items. A later team's have fewer tags, in another mix."""


_RARE = Design(n_items=1000, n_tags=12, rarest=0.005, commonest=0.05, false_alarm=0.005)
DESIGNS = {
    "Ordinary": Design(),
    "Rare tags": _RARE,
    "One worker overuses a tag": Design(n_workers=3, overuse=0.5),
    "A catch-all tag": Design(rarest=0.02, catch_all=0.3, false_alarm=0.01),
    "Faint tags": Design(miss=0.5, false_alarm=0.005, item_spread=1.5),
    "Tags that differ": Design(miss=0.25, tag_spread=0.7),
    "25% wrong both ways": Design(miss=0.25, false_alarm=0.25, rarest=0.15),
    "Five reruns": Design(n_workers=3, reruns=5),
    "Three teams": Design(teams=3),
    "200 workers": Design(n_workers=200, worker_spread=0.8),
    "Two answers per item": Design(per_item=2),
    "One answer per item": Design(per_item=1, n_workers=40),
    "One answer, three teams": Design(per_item=1, teams=3),
    "One answer, rare tags": _RARE._replace(per_item=1, n_workers=200),
}


def simulated(design: Design, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The answers, and the truth as items by tags. It shares no code with the model."""
    n_items, n_tags = design.n_items, design.n_tags
    team = np.arange(n_items) % design.teams
    shares = np.geomspace(design.rarest, design.commonest, n_tags)
    by_team = np.array([np.roll(shares, k) / (1 + k) for k in range(design.teams)])
    truth = rng.random((n_items, n_tags)) < by_team[team]
    order = rng.random((n_items, design.n_workers // design.teams)).argsort(axis=1)
    worker = (order[:, : design.per_item] * design.teams + team[:, None]).ravel()
    item = np.arange(n_items).repeat(design.per_item)

    def log_odds(rate: float) -> np.ndarray:
        by_worker = rng.normal(0, design.worker_spread, (design.n_workers, 1))
        return logit(rate) + by_worker[worker] + rng.normal(0, design.tag_spread, n_tags)

    misses = log_odds(design.miss) + rng.normal(0, design.item_spread, truth.shape)[item]
    chance = expit(np.where(truth[item], -misses, log_odds(design.false_alarm)))
    first = rng.random(chance.shape) < chance
    first[:, 0] |= ~first.any(axis=1) & (rng.random(len(item)) < design.catch_all)
    first[:, 0] |= (worker == 0) & (rng.random(len(item)) < design.overuse)
    runs = [first]
    for _ in range(design.reruns - 1):
        afresh = rng.random(chance.shape) < chance
        runs.append(np.where(rng.random(chance.shape) < 0.1, afresh, first))
    answers = {
        "item": np.tile(item, design.reruns),
        "worker": np.tile(worker, design.reruns),
        "label": [np.flatnonzero(row).tolist() for row in np.vstack(runs)],
    }
    return pd.DataFrame(answers), pd.DataFrame(truth.astype(int)).rename_axis("item")


def plain_rules(data: cm.Tags, truth: pd.DataFrame) -> dict[str, float]:
    """``truth`` has the columns item, tag and truth."""
    share = pd.DataFrame(data.ticks, columns=data.tags).groupby(data.items[data.item]).mean()
    share = share.stack()[pd.MultiIndex.from_frame(truth[["item", "tag"]])]
    true = truth["truth"].astype(bool)
    return {"Majority": f1_score(true, share > 0.5), "Anyone": f1_score(true, share > 0)}


def real_set(name: str) -> dict[str, float]:
    folder = DATA.parent / "tags" / name
    answers = pd.read_csv(folder / "label.csv")
    truth = pd.read_csv(folder / "truth.csv")
    data = cm.Tags.from_long(answers)
    ours = cm.evaluate(cm.aggregate(data, progressbar=False), truth)
    with_gold = []
    for seed in range(GOLD_RUNS):
        is_gold = truth["item"].isin(
            truth["item"].drop_duplicates().sample(N_GOLD, random_state=seed)
        )
        known = cm.Tags.from_long(answers, gold=truth[is_gold], gold_chosen="random")
        with_gold.append(cm.evaluate(cm.aggregate(known, progressbar=False), truth[~is_gold]))
    return plain_rules(data, truth) | {
        "`aggregate`": ours.micro_f1,
        "Its log loss": ours.log_loss,
        f"With {N_GOLD} gold": np.mean([each.micro_f1 for each in with_gold]),
        "Log loss with gold": np.mean([each.log_loss for each in with_gold]),
    }


def study(design: Design, seed: int) -> dict[str, float]:
    answers, truth = simulated(design, np.random.default_rng(seed))
    data = cm.Tags.from_long(answers, tags=truth.columns)
    fit = cm.aggregate(data, progressbar=False)
    shares = cm.prevalence(fit)
    return plain_rules(data, truth.rename_axis(columns="tag").stack().reset_index(name="truth")) | {
        "`aggregate`": cm.evaluate(fit, truth).micro_f1,
        "Shares covered": truth.mean().between(shares["low"], shares["high"]).mean(),
        "Width": (shares["high"] - shares["low"]).mean(),
    }


def designs() -> pd.DataFrame:
    rows = {
        name: pd.DataFrame(study(design, seed) for seed in range(RUNS)).mean()
        for name, design in DESIGNS.items()
    }
    return pd.DataFrame(rows).T.rename_axis("Design")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    publish("tag-sets", pd.DataFrame({name: real_set(name) for name in SETS}).T.rename_axis("Set"))
    publish("tag-designs", designs())
