"""Reasons not to trust a fit of ratings."""

import numpy as np
import xarray as xr

from crowd_models._util.errors import Problem
from crowd_models._util.wording import counted, listed
from crowd_models.checks.diagnosis import Diagnosis
from crowd_models.data.ratings import Ratings
from crowd_models.kinds.ratings.anchoring import gold_sample
from crowd_models.kinds.ratings.consensus import model_file
from crowd_models.kinds.ratings.gaussian_worker import item_scores
from crowd_models.kinds.shared.checks import diagnosis, overlap_problems
from crowd_models.kinds.shared.fit import AnswerFit, read_fit
from crowd_models.kinds.shared.gold import ENOUGH_GOLD

_BUSIEST = 40
_MOST_ITEMS = 50_000
_FEWEST_SHARED = 30
_SURE_Z = 4.5
_LEAST_CORRELATION = 0.15
_SAME = 0.95  # of two workers' ratings


def diagnose(idata: xr.DataTree) -> Diagnosis:
    fit: AnswerFit[Ratings] = read_fit(idata)
    data, problems, notes = fit.data, overlap_problems(fit.data), []
    is_gold, gold_problems = gold_sample(data)
    pairs = _sharing_errors(fit)
    if not problems and not _workers_agree(data):
        text = (
            "Workers agree too little to show that the items differ, so the scores say little. "
            "Get more ratings, or check the instructions."
        )
        problems.append(Problem("no_signal", text))
    problems += gold_problems
    if pairs:
        text = f"Some workers make the same errors, such as {listed(pairs[0])}."
        if is_gold.sum() < ENOUGH_GOLD:
            text += (
                " Their agreement then shows less than the model assumes, and the intervals are "
                f"too narrow. Add {ENOUGH_GOLD} or more gold scores, for items picked at random."
            )
            problems.append(Problem("correlated", text))
        else:
            notes.append(f"{text} The gold allows for that.")
    if is_gold.any():
        on_gold = is_gold[data.item]
        gap = (data.value - data.known[data.item])[on_gold].sum() / max(on_gold.sum(), 1)
        notes.append(
            "Scores and intervals are on the standard of "
            f"{counted(int(is_gold.sum()), 'gold score')}, taken to be of items picked at random. "
            f"On those, the mean rating is {abs(gap):.3g} {'above' if gap > 0 else 'below'} the "
            "gold."
        )
    else:
        notes.append(
            "Without gold on items picked at random, a score is what workers like these would say. "
            "The intervals leave out any error that they all share, which is often the largest, "
            "above all among LLM judges."
        )
    return diagnosis(fit, problems, notes, bool(pairs))


def _workers_agree(data: Ratings) -> bool:
    """Whether ratings of one item go together by more than luck would make them."""
    above = data.value - data.value.mean()
    above -= (np.bincount(data.worker, above) / (np.bincount(data.worker) + 1))[data.worker]
    total, squares, fourths = (np.bincount(data.item, above**power) for power in (1, 2, 4))
    return (total**2 - squares).sum() > 2 * np.sqrt(2 * np.abs(squares**2 - fourths).sum())


def _sharing_errors(fit: AnswerFit[Ratings]) -> list[list]:
    """Pairs of busy workers whose errors go together, the closest first."""
    data = fit.data
    line = model_file(fit).worker_lines(fit.means, data)
    n = np.bincount(data.worker, minlength=len(data.workers))
    level = np.average(
        np.bincount(data.worker, data.value, len(n)) / np.maximum(n, 1) - line["offset"], weights=n
    )
    spread = np.sqrt(
        max(data.value.var() - np.average(line["offset"] ** 2 + line["noise"] ** 2, weights=n), 0)
    )
    known = {"level": level, "spread": spread / np.sqrt(np.average(line["slope"] ** 2, weights=n))}
    given = known | fit.means | line
    score, variance = item_scores(given, data)
    expected = given["level"] + line["offset"][data.worker]
    expected += line["slope"][data.worker] * (score[data.item] - given["level"])

    busiest = np.argsort(-n, kind="stable")[:_BUSIEST]
    column = np.full(len(n), -1)
    column[busiest] = np.arange(len(busiest))
    kept = np.flatnonzero(column[data.worker] >= 0)
    items, row = np.unique(data.item[kept], return_inverse=True)
    items, kept, row = items[:_MOST_ITEMS], kept[row < _MOST_ITEMS], row[row < _MOST_ITEMS]
    rating, error = np.full((2, len(busiest), len(items)), np.nan)
    at = column[data.worker[kept]], row
    rating[at] = data.value[kept]
    error[at] = (data.value - expected)[kept] / line["noise"][data.worker[kept]]
    # Both errors are measured from one estimate, which makes them a little opposite.
    doubt = np.outer((line["slope"] / line["noise"])[busiest], np.sqrt(variance[items]))

    found, same = [], []
    for j, k in zip(*np.triu_indices(len(busiest), 1), strict=True):
        both = np.isfinite(rating[j] + rating[k])
        if both.sum() >= _FEWEST_SHARED:
            products = (error[j] * error[k] + doubt[j] * doubt[k])[both]
            sure = products.mean() > _SURE_Z * products.std() / np.sqrt(both.sum())
            found.append((products.mean() if sure else 0, j, k))
            varied = np.ptp(rating[j, both]) > 0
            same.append(np.mean(rating[j, both] == rating[k, both]) * varied)
    # Two copies look to the model like two perfect workers, with no errors to share.
    copies = np.greater(same, _SAME) & (np.min(same, initial=1) < 0.75)
    strength = np.where(copies, np.inf, [each[0] for each in found])
    return [
        data.workers[busiest[list(found[at][1:])]].tolist()
        for at in np.argsort(-strength)
        if strength[at] > _LEAST_CORRELATION
    ]
