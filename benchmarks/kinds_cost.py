"""Ratings, comparisons and tags: the time of each public set, and of a million answers.

The long check of NUTS runs only when it is named: ``python -m benchmarks.kinds_cost kinds-nuts``.
"""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import arviz as az
import evalica
import pandas as pd
from crowdkit.aggregation import NoisyBradleyTerry

import crowd_models as cm
from benchmarks.common import DATA, publish, timed
from benchmarks.comparisons import SETS, comparisons_of

# The model, its answers per item, and its result.
SCALED = {
    "Ratings": ("gaussian_worker", 5, cm.scores),
    "Comparisons": ("bradley_terry", 20, cm.scores),
    "Tags": ("tag_worker", 5, cm.label_probabilities),
}
WINNERS = {"left": evalica.Winner.X, "right": evalica.Winner.Y, "tie": evalica.Winner.Draw}
RESAMPLES = 1000  # evalica's default

fit = partial(cm.aggregate, progressbar=False)


def answers_of(folder: str) -> pd.DataFrame:
    return pd.read_csv(DATA.parent / folder / "label.csv")


def our_seconds(data_type: type[cm.Comparisons | cm.Ratings], frame: pd.DataFrame) -> float:
    """From the frame to scores with intervals. The best of three runs leaves out the compiling."""
    return min(timed(lambda: cm.scores(fit(data_type.from_long(frame))))[0] for _ in range(3))


def by_evalica(frame: pd.DataFrame) -> None:
    """Percentile intervals: the default, BCa, also fits once without each comparison."""
    pairs = frame["left"], frame["right"], frame["winner"].map(WINNERS)
    options = {"n_resamples": RESAMPLES, "bootstrap_method": "percentile", "random_state": 0}
    evalica.bootstrap(evalica.bradley_terry, *pairs, **options)


def by_crowd_kit(frame: pd.DataFrame) -> None:
    """It takes no ties, and gives no intervals."""
    label = frame["left"].where(frame["winner"] == "left", frame["right"])
    NoisyBradleyTerry().fit_predict(frame.assign(label=label)[frame["winner"] != "tie"])


def comparison_sets() -> pd.DataFrame:
    rows = {}
    for name in *SETS, "llmfao":
        frame = comparisons_of(name)
        rows[name, f"{len(frame):,}"] = {
            "`aggregate` and `scores`, s": our_seconds(cm.Comparisons, frame),
            "evalica's bootstrap, s": timed(partial(by_evalica, frame))[0],
            "`NoisyBradleyTerry`, s": timed(partial(by_crowd_kit, frame))[0],
        }
    return pd.DataFrame(rows).T.rename_axis(["Set", "Comparisons"])


def rating_sets() -> pd.DataFrame:
    rows = {}
    for folder in sorted((DATA.parent / "ratings").iterdir()):
        frame = answers_of(f"ratings/{folder.name}")
        seconds = our_seconds(cm.Ratings, frame)
        rows[folder.name, f"{len(frame):,}"] = {"`aggregate` and `scores`, s": seconds}
    return pd.DataFrame(rows).T.rename_axis(["Set", "Ratings"])


def cost(kind: str, n_answers: int) -> tuple[float, float]:
    """Seconds, and the process's peak gigabytes. Items and workers grow with the answers."""
    warnings.simplefilter("ignore")
    model, per_item, result = SCALED[kind]
    sizes = {"n_workers": max(n_answers // 200, per_item), "votes_per_item": per_item}
    sizes |= {"n_classes": 8} if kind == "Tags" else {}
    result(fit(cm.simulate(model, n_items=20, random_seed=0).data))  # for the imports
    data = cm.simulate(model, n_items=n_answers // per_item, **sizes, random_seed=0).data
    seconds = timed(lambda: result(fit(data)))[0]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def at_scale(most: int = 1_000_000) -> pd.DataFrame:
    rows = {}
    for kind in SCALED:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            (small, _), (large, memory) = fresh.map(cost, [kind] * 2, (most // 10, most))
        rows[kind] = {
            f"{most // 10:,}, s": small,
            f"{most:,}, s": large,
            "Ratio": large / small,
            "GB": memory,
        }
    return pd.DataFrame(rows).T.rename_axis("Answers")


def nuts() -> pd.DataFrame:
    """ArviZ's r_hat and ESS, over every parameter."""
    models = [
        ("gaussian_worker", "politifact", answers_of("ratings/politifact")),
        ("ordinal_worker", "politifact", answers_of("ratings/politifact")),
        ("bradley_terry", "llmfao", comparisons_of("llmfao")),
        ("tag_worker", "sonyc", answers_of("tags/sonyc")),
    ]
    rows = {}
    for name, title, frame in models:
        model = getattr(cm, name)(frame)
        idata = cm.sample(model, random_seed=0, progressbar=False)
        posterior = idata["posterior"].to_dataset()
        rows[f"`{name}`", title] = {
            "r_hat": float(az.rhat(posterior).max().to_array().max()),
            "ESS": f"{float(az.ess(posterior).min().to_array().min()):,.0f}",
            "Divergences": int(idata["sample_stats"]["diverging"].sum()),
        }
        print(name, title, rows[f"`{name}`", title], flush=True)
    return pd.DataFrame(rows).T.rename_axis(["Model", "Set"])


TIMES = {
    "kinds-scale": at_scale,  # first, since a process inherits its parent's peak memory
    "comparisons-speed": comparison_sets,
    "ratings-speed": rating_sets,
}
TABLES = TIMES | {"kinds-nuts": nuts}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for title in sys.argv[1:] or TIMES:
        publish(title, TABLES[title]())
