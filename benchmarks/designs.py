"""The default beside the majority vote, on simulated studies of many designs."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

import crowd_models as cm
from benchmarks.calibration import SURE, quietly
from benchmarks.common import publish

SEEDS = 5
N_ITEMS = 1000


class Design(NamedTuple):
    votes_per_item: int = 3
    votes_per_worker: int = 300
    shares: tuple[float, ...] = (0.5, 0.5)
    assignment: str = "random"
    """Or "uneven", where a few do most; "sorted", in runs of a file sorted by class; or "teams",
    where each half of the workers has its own batch, with its own mix of classes."""
    workers: str = "mixed"
    """Or "equal"; "biased"; or "spammers", where a quarter guess or give one answer."""
    trouble: str = "none"
    """Or "hard items", which lure most workers; "copies" of a poor worker, exact or "loose copies";
    "repeats" of some rows; or "screening", where a first vote for the commonest class is final."""


def designs() -> Iterator[Design]:
    shares = (0.5, 0.5), (0.9, 0.1), (0.98, 0.02), (0.4, 0.25, 0.2, 0.1, 0.05)
    sizes = list(product((1, 2, 3, 5, 9), shares))
    for (n, share), per_worker in product(sizes, (10, 50, 1000)):
        yield Design(n, per_worker, share)
    for (n, share), assignment in product(sizes, ("uneven", "sorted", "teams")):
        yield Design(n, 100, share, assignment=assignment)
    for (n, share), workers in product(sizes, ("equal", "biased", "spammers")):
        yield Design(n, 300, share, workers=workers)
    troubles = "hard items", "copies", "loose copies", "repeats", "screening"
    for (n, share), trouble in product(sizes, troubles):
        yield Design(n, 1000, share, trouble=trouble)


def simulated(design: Design, rng: np.random.Generator) -> tuple[cm.Annotations, pd.Series]:
    n, n_classes = design.votes_per_item, len(design.shares)
    n_workers = max(N_ITEMS * n // design.votes_per_worker, n)
    truth = rng.choice(n_classes, N_ITEMS, p=design.shares)
    if design.assignment in ("sorted", "teams"):
        blur = 0 if design.assignment == "sorted" else 1.5
        truth = truth[np.argsort(truth + blur * rng.random(N_ITEMS))]
    worker = _assigned(design, n_workers, rng)

    seeming = np.tile(truth[:, None], n)
    if design.trouble == "hard items":
        is_lured = (rng.random((N_ITEMS, 1)) < 0.2) & (rng.random(worker.shape) < 0.5)
        seeming = (seeming + is_lured) % n_classes
    bounds = _confusion(design, n_workers, rng)[worker, seeming].cumsum(axis=2)[..., :-1]
    label = (bounds < rng.random((*worker.shape, 1))).sum(axis=2)
    item = np.arange(N_ITEMS).repeat(n)
    votes = pd.DataFrame({"item": item, "worker": worker.ravel(), "label": label.ravel()})
    data = cm.Annotations.from_long(_spoiled(design, votes, rng), classes=range(n_classes))
    return data, pd.Series(truth)


def _assigned(design: Design, n_workers: int, rng: np.random.Generator) -> np.ndarray:
    """Each item's workers."""
    n, place = design.votes_per_item, np.arange(N_ITEMS)[:, None] / N_ITEMS
    if design.assignment == "sorted":
        return ((place * n_workers).astype(int) + np.arange(n)) % n_workers
    appeal = rng.gumbel(size=(N_ITEMS, n_workers))
    if design.assignment == "uneven":
        appeal -= 1.5 * np.log(1 + np.arange(n_workers))
    if design.assignment == "teams":
        appeal += 100 * ((place < 0.5) == (np.arange(n_workers) % 2))
    return np.argsort(-appeal, axis=1)[:, :n]


def _confusion(design: Design, n_workers: int, rng: np.random.Generator) -> np.ndarray:
    n_classes = len(design.shares)
    right = rng.uniform(0.65, 0.95, (n_workers, n_classes if design.workers == "biased" else 1, 1))
    if design.workers == "equal":
        right[:] = 0.8
    if design.trouble.endswith("copies"):
        right[0] = 0.65
    confusion = np.where(np.eye(n_classes), right, (1 - right) / (n_classes - 1))
    if design.workers == "spammers":
        confusion[3::8] = 1 / n_classes
        confusion[7::8] = np.eye(n_classes)[0]
    return confusion


def _spoiled(design: Design, votes: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    if design.trouble == "repeats":
        return pd.concat([votes, *[votes.sample(frac=0.3, random_state=rng)] * 2])
    if design.trouble == "screening":
        is_flagged = votes.groupby("item").label.transform("first") != 0
        return votes[is_flagged | ~votes.item.duplicated()]
    if not design.trouble.endswith("copies"):
        return votes
    original, copies = votes[votes.worker == 0], []
    for name in range(1, 1 + max(design.votes_per_item // 3, 1)):
        strays = rng.random(len(original)) < (0.1 if design.trouble == "loose copies" else 0)
        guess = rng.integers(len(design.shares), size=len(original))
        copies.append(original.assign(worker=-name, label=np.where(strays, guess, original.label)))
    return pd.concat([votes, *copies])


def trial(design: Design, seed: int) -> dict[str, float]:
    data, truth = simulated(design, np.random.default_rng(seed))
    fit, plain = quietly(data), cm.majority_vote(data)
    ours, labels = cm.evaluate(fit, truth), cm.labels(fit)
    sure = labels.probability >= SURE
    return {
        "aggregate": ours.accuracy,
        "Majority vote": cm.evaluate(plain, truth).accuracy,
        "Claimed": labels.probability.mean(),
        "Sure": sure.mean(),
        "Sure and wrong": (sure & (labels.label != truth)).mean(),
        "Flagged": not cm.diagnose(fit).ok,
    }


def main() -> None:
    rows = [design._asdict() | trial(design, seed) for design in designs() for seed in range(SEEDS)]
    table = pd.DataFrame(rows).astype({"shares": str}).groupby(list(Design._fields), sort=False)
    table = table.mean().reset_index()
    table["Lead"] = table["aggregate"] - table["Majority vote"]
    publish("designs-by-row", table)

    kind = table[["assignment", "workers", "trouble"]].apply(_kind, axis=1).rename("Design")
    summary = table.groupby(kind, sort=False).agg(
        **{name: (name, "mean") for name in ("aggregate", "Majority vote", "Claimed")},
        **{"Worst row's lead": ("Lead", "min"), "Most sure and wrong": ("Sure and wrong", "max")},
    )
    publish("designs", summary)


def _kind(row: pd.Series) -> str:
    unusual = [
        f"{name}: {value}" for name, value in row.items() if value != getattr(Design(), name)
    ]
    return unusual[0] if unusual else "plain"


if __name__ == "__main__":
    main()
