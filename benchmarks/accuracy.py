"""Each model's own posterior on the first 11 public sets."""

import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd

import crowd_models as cm
from benchmarks.common import FIRST_SETS, load_set, publish
from crowd_models.kinds.classes.models import MODEL_NAMES, model_named

MEASURES = {"accuracy": "Accuracy", "log_loss": "Log loss", "brier": "Brier"}
# Enough draws for label probabilities, though not for every parameter's r_hat.
SHORT_RUN: dict[str, Any] = {"method": "gibbs", "draws": 250, "chains": 2, "sweeps": 2}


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


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    real = pd.DataFrame(row for name in FIRST_SETS for row in models(name))
    publish("models", real.groupby("Model", sort=False).mean())


if __name__ == "__main__":
    main()
