"""Simulated studies of ratings that users really run. None is drawn from one of our models."""

from collections.abc import Callable

import numpy as np
import pandas as pd

type Study = tuple[pd.DataFrame, pd.Series]
type Generator = np.random.Generator


def rated(
    rng: Generator,
    truth: np.ndarray,
    worker: np.ndarray,
    noise: float | list[float] = 0.6,
    offset: float = 0.3,
    stars: bool = False,
) -> Study:
    """``worker`` is items by ratings."""
    n_workers = worker.max() + 1
    sd = np.broadcast_to(noise, n_workers)[worker]
    label = rng.normal(truth[:, None] + rng.normal(0, offset, n_workers)[worker], sd)
    label = label.round().clip(1, 5) if stars else label
    item = np.arange(len(truth)).repeat(worker.shape[1])
    table = pd.DataFrame({"item": item, "worker": worker.ravel(), "label": label.ravel()})
    return table, pd.Series(truth)


def at_random(rng: Generator, n_items: int, n_workers: int, each: int) -> np.ndarray:
    return rng.random((n_items, n_workers)).argsort(axis=1)[:, :each]


def panel(n_items: int, n_workers: int) -> np.ndarray:
    return np.tile(np.arange(n_workers), (n_items, 1))


def crowd(rng: Generator) -> Study:
    return rated(rng, rng.normal(3, 0.8, 300), at_random(rng, 300, 40, 4), stars=True)


def passing_workers(rng: Generator) -> Study:
    return rated(rng, rng.normal(3, 1, 200), at_random(rng, 200, 200, 3), offset=0.5)


def one_rating(rng: Generator) -> Study:
    return rated(rng, rng.normal(3, 1, 300), at_random(rng, 300, 10, 1), noise=0.4)


def teams(rng: Generator) -> Study:
    team = np.arange(200) // 100
    return rated(rng, rng.normal(2.3 + 1.4 * team, 0.5), panel(200, 5) + 5 * team[:, None])


def teams_of_unlike_spread(rng: Generator) -> Study:
    team = np.arange(300) // 150
    truth = rng.normal(3, np.where(team, 0.3, 1.2))
    return rated(rng, truth, panel(300, 4) + 4 * team[:, None], noise=0.4, offset=0.1)


def sorted_file(rng: Generator) -> Study:
    """Workers take overlapping runs of items, which are sorted by their truth."""
    worker = (np.arange(400)[:, None] + [0, 15, 30]) // 45 * 3 + [0, 1, 2]
    return rated(rng, np.sort(rng.normal(3, 1, 400)), worker)


def few_bad(rng: Generator) -> Study:
    truth = np.where(np.arange(300) < 9, 1.0, 5.0)
    return rated(rng, truth, at_random(rng, 300, 60, 3), noise=0.4, offset=0, stars=True)


def skew(rng: Generator) -> Study:
    return rated(rng, rng.lognormal(0, 0.8, 300), at_random(rng, 300, 45, 3), noise=0.5)


def two_humps(rng: Generator) -> Study:
    truth = rng.normal(rng.choice([1.5, 4.5], 300), 0.3)
    return rated(rng, truth, at_random(rng, 300, 45, 3), stars=True)


def heavy_tails(rng: Generator) -> Study:
    return rated(rng, rng.standard_t(2.5, 300), at_random(rng, 300, 45, 3))


def slips(rng: Generator) -> Study:
    table, truth = crowd(rng)
    slipped = rng.random(len(table)) < 0.08
    return table.assign(label=table["label"].mask(slipped, 6 - table["label"])), truth


def one_expert(rng: Generator) -> Study:
    return rated(rng, rng.normal(50, 10, 400), panel(400, 5), noise=[1, 8, 8, 8, 8])


def two_good_two_random(rng: Generator) -> Study:
    table, truth = rated(rng, rng.normal(3, 1, 400), panel(400, 4), noise=0.3, offset=0)
    guess = rng.uniform(1, 5, len(table))
    return table.assign(label=table["label"].where(table["worker"] < 2, guess)), truth


def two_raters(rng: Generator) -> Study:
    return rated(rng, rng.normal(3, 1, 60), panel(60, 2), stars=True)


def a_copy(rng: Generator) -> Study:
    table, truth = rated(rng, rng.normal(3, 1, 300), panel(300, 3), noise=1)
    return pd.concat([table, table[table["worker"] == 0].assign(worker=3)]), truth


def judges_of_one_family(rng: Generator) -> Study:
    table, truth = rated(rng, rng.normal(3, 1, 300), panel(300, 6), noise=[0.3] * 3 + [0.9] * 3)
    shared = rng.normal(0, 0.85, 300)[table["item"]] * (table["worker"] < 3)
    return table.assign(label=table["label"] + shared), truth


def reruns(rng: Generator) -> Study:
    table, truth = rated(rng, rng.normal(3, 1, 150), panel(150, 3))
    table = pd.concat([table] * 5)
    return table.assign(label=rng.normal(table["label"], 0.15)), truth


DESIGNS: dict[str, Callable[[Generator], Study]] = {
    design.__name__.replace("_", " "): design
    for design in (
        *(crowd, passing_workers, one_rating, two_raters),
        *(teams, teams_of_unlike_spread, sorted_file),
        *(few_bad, skew, two_humps, heavy_tails, slips),
        *(one_expert, two_good_two_random, a_copy, judges_of_one_family, reruns),
    )
}
