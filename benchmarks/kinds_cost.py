"""Ratings, comparisons and tags: time beside crowd-kit, a million answers, and NUTS."""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import arviz as az
import pandas as pd
from crowdkit.aggregation import NoisyBradleyTerry

import crowd_models as cm
from benchmarks.common import DATA, publish, timed
from benchmarks.comparisons import comparisons_of

# The model, its answers per item, and its result.
SCALED = {
    "Ratings": ("gaussian_worker", 5, cm.scores),
    "Comparisons": ("bradley_terry", 20, cm.scores),
    "Tags": ("tag_worker", 5, cm.label_probabilities),
}


fit = partial(cm.aggregate, progressbar=False)


def answers_of(folder: str) -> pd.DataFrame:
    return pd.read_csv(DATA.parent / folder / "label.csv")


def for_crowd_kit(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(label=frame["left"].where(frame["winner"] == "left", frame["right"]))


def beside_crowd_kit() -> pd.DataFrame:
    rows = {}
    for name in "readability", "geography":
        frame = comparisons_of(name)
        ours = min(
            timed(lambda f=frame: cm.scores(fit(cm.Comparisons.from_long(f))))[0] for _ in range(2)
        )
        theirs = timed(lambda f=frame: NoisyBradleyTerry().fit_predict(for_crowd_kit(f)))[0]
        rows[name] = {
            "`aggregate` and `scores`, s": ours,
            "`NoisyBradleyTerry`, s": theirs,
            "Ratio": ours / theirs,
        }
    return pd.DataFrame(rows).T.rename_axis("Set")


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


TABLES = {"comparisons-speed": beside_crowd_kit, "kinds-scale": at_scale, "kinds-nuts": nuts}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for title in sys.argv[1:] or TABLES:
        publish(title, TABLES[title]())
