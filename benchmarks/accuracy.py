"""Each model's own posterior on the first 11 public sets, and the forecast on simulated crowds."""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import crowd_models as cm
from benchmarks.common import FIRST_SETS, load_set, publish
from crowd_models.models import MODEL_NAMES, model_named

MEASURES = {"accuracy": "Accuracy", "log_loss": "Log loss", "brier": "Brier"}
# Enough draws for label probabilities, though not for every parameter's r_hat.
SHORT_RUN: dict[str, Any] = {"method": "gibbs", "draws": 250, "chains": 2, "sweeps": 2}
PRIORS = {"honest_worker": {"capacity_prior": (6, 2)}, "biased_worker": {}}


def score(result: Any, truth: pd.Series) -> dict[str, float]:
    scores = cm.evaluate(result, truth)
    return {title: scores[measure] for measure, title in MEASURES.items()}


def models(name: str) -> Iterator[dict[str, Any]]:
    data, truth = load_set(name)
    fits = {
        model: cm.sample(
            model_named(model).factory(data), **SHORT_RUN, random_seed=1, progressbar=False
        )
        for model in MODEL_NAMES
    }
    fits["the one that compare picks"] = fits[cm.compare(fits).index[0]]
    for model, idata in fits.items():
        yield {"Model": model, **score(idata, truth)}


def independent_workers(items: tuple[int, int], n_studies: int) -> Iterator[dict[str, Any]]:
    """3 to 7 workers and 2 to 4 classes."""
    rng = np.random.default_rng(0)
    for (model, prior), _ in product(PRIORS.items(), range(n_studies)):
        n_items, n_workers, n_classes = rng.integers((items[0], 3, 2), (items[1] + 1, 8, 5))
        sizes = {"n_items": n_items, "n_workers": n_workers, "n_classes": n_classes}
        data, truth, _ = cm.simulate(model, **sizes, **prior, random_seed=rng)
        posterior = cm.sample(
            cm.pooled_worker(data), **SHORT_RUN, random_seed=rng, progressbar=False
        )
        results = {
            "aggregate": cm.aggregate(data, method="em"),
            "Pooled Worker's posterior": posterior,
            "majority vote": cm.majority_vote(data),
        }
        for method, result in results.items():
            yield {"Items": "{} to {:,}".format(*items), "Method": method, **score(result, truth)}


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    simulated = pd.DataFrame(
        [*independent_workers((20, 50), 100), *independent_workers((300, 2000), 50)]
    )
    publish("independent", simulated.groupby(["Items", "Method"], sort=False).mean())
    real = pd.DataFrame(row for name in FIRST_SETS for row in models(name))
    publish("models", real.groupby("Model", sort=False).mean())


if __name__ == "__main__":
    main()
