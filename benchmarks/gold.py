"""What 100 random gold labels gain, beside a plain logistic regression on the same gold."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack
from scipy.special import log_softmax, softmax

import crowd_models as cm
from benchmarks.common import load_set, publish, studies
from benchmarks.forecast import MEASURES, Case, left_out_constants, load_case, score
from crowd_models.calibration.forecast import Constants, forecast_from
from crowd_models.calibration.gold import review_gold
from crowd_models.calibration.reweighing import Scales, reweigh
from crowd_models.data.tallies import vote_shares

N_GOLD, FEWEST_TRUTHS, MOST_SCORED, DRAWS = 100, 300, 3000, 5
FEWEST_VOTES = 20  # on items with a true class, for a worker's accuracy to be known
SCALES = [Scales(*each) for each in product((0.15, 0.3), (0.25, 0.5, 1), (0.5,), (0.5, 1, 2))]
DEVIATIONS = (0.1, 0.2, 0.4, 0.8)


def with_gold(data: cm.Annotations, items: np.ndarray, classes: np.ndarray) -> cm.Annotations:
    gold = np.full(len(data.items), -1)
    gold[items] = classes
    return replace(data, codes=data.codes._replace(gold=gold))


def regression(
    case: Case, blind: np.ndarray, honest: np.ndarray, gold: np.ndarray, deviation: float
) -> np.ndarray:
    """The peer. Its prior is centred on the forecast without gold. It has terms for each model's
    log-probability, the vote shares, each worker's vote, and each class."""
    data, (n_items, n_classes) = case.data, blind.shape
    models = np.log([blind, case.found.model.classes(data) + 1e-3, honest + 1e-3])
    dense = np.append(models, vote_shares(data)[None], axis=0).reshape(4, -1).T
    cells = data.codes.item * n_classes + data.codes.label
    votes = csr_array(
        (np.ones(data.n_votes), (cells, data.codes.worker)), (blind.size, len(data.workers))
    )
    terms = hstack([dense, votes, np.tile(np.eye(n_classes), (n_items, 1))], "csr")
    rows = (gold[:, None] * n_classes + np.arange(n_classes)).ravel()
    known, truth = terms[rows], np.eye(n_classes)[case.truth[gold]]

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(models[0, gold] + (known @ x).reshape(truth.shape), axis=1)
        gradient = known.T @ (np.exp(logs) - truth).ravel() + x / deviation**2
        return x @ x / deviation**2 / 2 - (logs * truth).sum(), gradient

    best = minimize(loss, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x
    return softmax(models[0] + (terms @ best).reshape(blind.shape), axis=1)


def trials(name: str, case: Case, constants: Constants) -> Iterator[dict[str, Any]]:
    forecast = forecast_from(case.found, constants)
    blind = forecast.probabilities(case.data)
    honest = cm.label_probabilities(cm.fit_em(cm.honest_worker(load_set(name)[0])))
    honest = honest.loc[case.data.items].to_numpy()
    for seed in range(DRAWS):
        order = np.random.default_rng(seed).permutation(len(case.truth))
        gold, rest = order[:N_GOLD], order[N_GOLD:][:MOST_SCORED]
        data = with_gold(case.data, gold, case.truth[gold])
        review, scored = review_gold(blind, data), case.some(rest)
        known, is_random = data.select(items=review.usable), review.sample.random.any()
        results = {("no gold", 0): blind[rest]}
        for at, scales in enumerate(SCALES):
            reweighed = (
                reweigh(forecast, case.found, known, is_random, scales)
                if known.n_votes
                else forecast
            )
            results["aggregate", at] = reweighed.probabilities(scored.data)
        for at, deviation in enumerate(DEVIATIONS):
            results["logistic regression", at] = regression(case, blind, honest, gold, deviation)[
                rest
            ]
        for (method, setting), p in results.items():
            yield {"set": name, "Method": method, "setting": setting} | score(p, scored.truth)


def left_out(scores: pd.DataFrame) -> pd.DataFrame:
    """Each set's scores under each method's setting with the least log loss on other studies."""
    study, rows = scores["set"].map(studies()), []
    for (method, left), own in scores.groupby(["Method", study]):
        others = scores[(scores.Method == method) & (study != left)]
        rows.append(own[own.setting == others.groupby("setting").log_loss.mean().idxmin()])
    return pd.concat(rows)


def overrating(name: str, n_gold: int) -> dict[str, float]:
    """Of the workers' accuracy by `aggregate`, against their accuracy on the true classes."""
    data, truth = load_set(name)
    votes = data.to_frame().join(truth, on="item", how="inner")
    real = (votes.label == votes.truth).groupby(votes.worker).agg(["mean", "size"])
    real = real["mean"][real["size"] >= FEWEST_VOTES]
    gold = truth.sample(n_gold, random_state=0)
    data = with_gold(data, data.items.get_indexer(gold.index), data.classes.get_indexer(gold))
    rated = cm.workers(cm.aggregate(data, random_seed=0, progressbar=False)).loc[real.index]
    return {
        "Overrated by": (rated.accuracy - real).mean(),
        "Mean error": (rated.accuracy - real).abs().mean(),
        "90% intervals cover": real.between(rated.accuracy_low, rated.accuracy_high).mean(),
    }


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    cases = {name: load_case(name) for name in studies().index}
    unseen = left_out_constants(cases)[1]
    large = [name for name, case in cases.items() if len(case.truth) >= FEWEST_TRUTHS]
    scores = pd.DataFrame(
        [row for name in large for row in trials(name, cases[name], unseen[name])]
    )
    best = scores[scores.Method == "aggregate"].groupby("setting").log_loss.mean().idxmin()
    print(f"{len(large)} sets\nBest:    {SCALES[best]}\nShipped: {Scales()}")
    publish(
        "gold", left_out(scores).groupby("Method")[list(MEASURES)].mean().rename(columns=MEASURES)
    )
    rated = {n: pd.DataFrame([overrating(name, n) for name in large]).mean() for n in (0, N_GOLD)}
    publish("gold-workers", pd.DataFrame(rated).T.rename_axis("Gold labels"))


if __name__ == "__main__":
    main()
