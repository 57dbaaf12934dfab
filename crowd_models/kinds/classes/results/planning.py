"""How many votes per item to buy.

Each item's real votes are shuffled, and labelled from the first n by the fit's own predictor. A
label is scored by its probability given all the votes. Past an item's real votes, more are
simulated from the workers' matrices, given the class that the item seems to be. They can remove the
model's own uncertainty, but not the chance that the whole crowd is misled. Random gold then
corrects the curve by its mean error there. Last, the curve is moved to pass through the fit's own
estimate of its accuracy.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from crowd_models._util.arrays import drawn_classes, evenly_spaced, mean_shares, tied_for_best
from crowd_models.kinds.classes.calibration.calibrated import (
    ROUGH,
    Predictor,
    predictor_of,
    widened_interval,
)
from crowd_models.kinds.classes.calibration.gold import random_gold
from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations, Codes
from crowd_models.kinds.classes.posterior import ClassFit, Point, mean_point
from crowd_models.kinds.classes.tallies import without_gold

_LEVELS = np.array([*range(1, 11), 12, 15, 20, 25, 30, 40, 50, 70, 100, 150, 210])
_MOST_SHOWN = 100
_REPLAYS = 4000  # of single items
_FEWEST_REPLAYS = 200
_MOST_CELLS = 200_000
WORTHWHILE = 0.01


def curve(fit: ClassFit, ci_prob: float) -> pd.DataFrame:
    sizes = fit.data.codes.sizes
    present = sizes[sizes > 0].mean()
    most = np.clip(2 * present, 10, _MOST_SHOWN)
    levels = _LEVELS[: _LEVELS.searchsorted(2 * most + 1) + 1]
    accuracy, n_gold = _replayed(fit, levels)
    gap = _estimate(fit) - np.interp(present, levels, accuracy)
    accuracy = accuracy + gap * np.minimum(levels / present, 1)
    accuracy = isotonic_regression(accuracy).x.clip(0, 1)
    gain = np.interp(2 * levels + 1, levels, accuracy) - accuracy
    enough = np.logical_and.accumulate((gain < WORTHWHILE)[levels <= most][::-1])[::-1]
    accuracy = accuracy[levels <= most]
    low, high = widened_interval(accuracy, np.count_nonzero(sizes), 1, n_gold, ci_prob)
    low = np.minimum(low, np.interp(present, levels[: len(low)], low))  # more may gain nothing
    columns = {"accuracy": accuracy, "low": low, "high": high, "enough": enough}
    return pd.DataFrame(columns, pd.Index(levels[levels <= most], name="votes"))


def _estimate(fit: ClassFit) -> float:
    """The accuracy that the report gives, but with no item's own gold, as new items have none."""
    probabilities = predictor_of(fit).probabilities(without_gold(fit.data))
    return float(probabilities.max(axis=1).mean(where=fit.data.codes.sizes > 0))


def _replayed(fit: ClassFit, levels: np.ndarray) -> tuple[np.ndarray, int]:
    """The accuracy at each level, and the number of random gold labels behind it."""
    data = fit.data
    unsupervised = predictor_of(fit, unsupervised=True, most_draws=ROUGH)
    accuracy = _replay(fit, unsupervised, np.flatnonzero(data.codes.sizes), levels)[0]
    found = random_gold(fit)
    if not found:
        return accuracy, 0
    gold = np.flatnonzero(found.sample.random)
    expected, before = _replay(fit, unsupervised, gold, levels)
    after = _replay(fit, predictor_of(fit, most_draws=ROUGH), gold, levels)[1]
    # What the fit learned from the gold helps elsewhere too, but flatters its score there.
    surprise = (before + after) / 2 - expected
    return accuracy + surprise * len(gold) / (len(gold) + CONSTANTS.worth_without_gold), len(gold)


def _replay(
    fit: ClassFit, predictor: Predictor, items: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """By level, these items' expected accuracy without their gold, and then with it."""
    replays = min(_REPLAYS, max(_MOST_CELLS // len(fit.data.classes), _FEWEST_REPLAYS))
    rng = np.random.default_rng(0)
    items = items[evenly_spaced(replays, len(items))]
    data = fit.data.select(items=np.tile(items, replays // len(items)))
    unsupervised = without_gold(data)
    one_hot = np.eye(len(data.classes))
    model = mean_point(fit, fit.thinned(ROUGH))
    modelled = model.classes(unsupervised)
    misspecification = float(predictor.misspecification)
    truth = (
        misspecification * predictor.probabilities(unsupervised) + (1 - misspecification) * modelled
    )
    seeming = drawn_classes(modelled, rng.random(len(modelled)))
    # As far as the two distributions overlap, the class that an item seems to be is its true one.
    settled = (truth / modelled).min(axis=1, keepdims=True) * (one_hot[seeming] - modelled)
    known = np.where(data.codes.gold[:, None] >= 0, one_hot[data.codes.gold], truth)

    worker, label = _lengthened(rng, data, model, seeming, levels[-1])
    accuracy = []
    for n in levels:
        order = np.argsort(worker[:, :n], axis=1, kind="stable")
        voters, given = (
            np.take_along_axis(each, order, axis=1).ravel() for each in (worker, label)
        )
        codes = Codes(n * np.arange(len(worker) + 1), voters, given, unsupervised.codes.gold)
        best = mean_shares(
            tied_for_best(predictor.probabilities(replace(unsupervised, codes=codes)))
        )
        accuracy.append([np.vdot(best, each + settled) / len(best) for each in (truth, known)])
    return np.transpose(accuracy)


def _lengthened(
    rng: np.random.Generator, data: Annotations, model: Point, seeming: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Workers and labels, items by ``n``: the real votes in a random order, then simulated ones."""
    codes = data.codes
    item = data.codes.item
    worker = rng.choice(codes.worker, (len(seeming), n))
    label = np.empty_like(worker)
    for k in np.unique(seeming):
        asked, who = np.unique(worker[seeming == k], return_inverse=True)
        bounds = model.matrices.row(k)[asked].cumsum(axis=1)
        # Worker j's bounds lie between j and j + 1, so one search serves all.
        stacked = (np.arange(len(bounds))[:, None] + bounds / bounds[:, -1:]).ravel()
        label[seeming == k] = stacked.searchsorted(who + rng.random(who.shape)) % bounds.shape[1]
    order = np.lexsort((rng.random(len(item)), item))
    place = np.arange(len(item)) - codes.offsets[item]
    kept = place < n
    worker[item[kept], place[kept]] = codes.worker[order[kept]]
    label[item[kept], place[kept]] = codes.label[order[kept]]
    return worker, label
