"""What gold does: 100 random labels, and an expert's answers on the least sure items."""

from dataclasses import replace

import numpy as np
import pandas as pd

import crowd_models as cm
from benchmarks.calibration import MEASURES, SURE, quietly
from benchmarks.common import load_set, publish, studies

N_GOLD, FEWEST_TRUTHS, DRAWS = 100, 300, 5
FEWEST_VOTES = 20  # on items with a true class, for a worker's accuracy to be known
FIRST_27 = slice(27)
REVIEWED, N_REVIEWED = ("SP", "MS", "labelme", "product"), 180


def with_gold(data: cm.Annotations, gold: pd.Series) -> cm.Annotations:
    """It is not declared random, so it has to pass for that."""
    codes = np.full(len(data.items), -1)
    codes[data.items.get_indexer(gold.index)] = data.classes.get_indexer(gold)
    return replace(data, codes=data.codes._replace(gold=codes))


def trial(data: cm.Annotations, truth: pd.Series, n_gold: int, seed: int) -> dict[str, float]:
    """Scores on the same items, whether or not the gold is given."""
    drawn = truth.sample(N_GOLD, random_state=seed)
    fit = quietly(with_gold(data, drawn[:n_gold]))
    scores = cm.evaluate(fit, truth.drop(drawn.index))

    votes = data.to_frame().join(truth, on="item", how="inner")
    real = (votes.label == votes.truth).groupby(votes.worker).agg(["mean", "size"])
    real = real["mean"][real["size"] >= FEWEST_VOTES]
    rated = cm.workers(fit).loc[real.index]
    return {title: scores[measure] for measure, title in MEASURES.items()} | {
        "Workers overrated by": (rated.accuracy - real).mean(),
        "Their 90% intervals cover": real.between(rated.accuracy_low, rated.accuracy_high).mean(),
    }


def after_review(name: str) -> dict[str, float]:
    data, truth = load_set(name)
    before = quietly(data)
    doubtful = cm.progress(before).for_expert.index.intersection(truth.index, sort=False)
    after = quietly(with_gold(data, truth[doubtful[:N_REVIEWED]]))
    row = {}
    for when, fit in ("before", before), ("after", after):
        labels = cm.labels(fit).loc[truth.index].drop(doubtful[:N_REVIEWED])
        sure = labels[labels.probability >= SURE]
        row[f"Sure {when}"] = len(sure)
    wrong = (sure.label != truth[sure.index]).sum()
    return row | {"Wrong": wrong, "Claimed": round((1 - sure.probability).sum())}


def main() -> None:
    rows = []
    for name in studies().index:
        data, truth = load_set(name)
        for seed in range(DRAWS if len(truth) >= FEWEST_TRUTHS else 0):
            rows += [{"set": name, "Gold": n} | trial(data, truth, n, seed) for n in (0, N_GOLD)]
    scores = pd.DataFrame(rows)
    first = scores[scores["set"].isin(studies().index[FIRST_27])]
    table = pd.concat([each.assign(Sets=each["set"].nunique()) for each in (scores, first)])
    publish("gold", table.groupby(["Sets", "Gold"], sort=False).mean(numeric_only=True))
    reviewed = pd.DataFrame(
        [after_review(name) for name in REVIEWED], pd.Index(REVIEWED, name="Set")
    )
    publish("gold-doubtful", reviewed)


if __name__ == "__main__":
    main()
