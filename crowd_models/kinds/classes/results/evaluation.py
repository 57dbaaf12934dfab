"""Scores against known classes, and the likelihood of each item."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from crowd_models._util.arguments import Truth
from crowd_models._util.arrays import tied_for_best
from crowd_models._util.errors import InputError, listed
from crowd_models.core.fit import some_units
from crowd_models.data.frames import as_truth
from crowd_models.data.ids import match
from crowd_models.kernels.marginal import item_log_likelihood
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.emissions import VOTE_LIKELIHOOD, ByWorker, as_table
from crowd_models.kinds.classes.posterior import (
    ClassFit,
    chunks,
    draws_of_rows,
    emission_of,
    kind_shares,
    without_repeats,
)
from crowd_models.kinds.classes.results.labels import label_probabilities
from crowd_models.stats.scores import Scores, log_loss

_BINS = 10


def evaluate(fit: ClassFit, truth: Truth) -> Scores:
    return evaluate_table(label_probabilities(fit, True), truth, _n_gold(fit.data, truth))


def evaluate_table(table: pd.DataFrame, truth: Truth, n_gold: int = 0) -> Scores:
    probabilities, true, n_unmatched = align(table, truth)
    rows, n_classes = np.arange(len(true)), probabilities.shape[1]
    right = credit(probabilities, true)
    items, confidence, accuracy = reliability(probabilities, true)
    with np.errstate(invalid="ignore"):
        recall = np.bincount(true, right, n_classes) / np.bincount(true, minlength=n_classes)
    given = probabilities[rows, true]
    return Scores(
        "item",
        len(true),
        n_unmatched=n_unmatched,
        n_gold=n_gold,
        accuracy=right.mean(),
        log_loss=log_loss(given),
        brier=((probabilities**2).sum(axis=1) - 2 * given + 1).mean(),
        ece=np.average(np.abs(confidence - accuracy), weights=items),
        recall=pd.Series(recall, table.columns, name="recall"),
    )


def _n_gold(data: Annotations, truth: Truth) -> int:
    gold = data.items[data.codes.gold >= 0].rename("item")
    return int(np.sum(match(as_truth(truth).index, gold) >= 0)) if len(gold) else 0


def align(table: pd.DataFrame, given: Truth) -> tuple[np.ndarray, np.ndarray, int]:
    """The probabilities and true class of each item in both, and how many the table lacks."""
    values = table.select_dtypes("number").to_numpy(float)
    if (
        values.shape != table.shape
        or (values < 0).any()
        or not np.allclose(values.sum(1), 1, atol=0.01)
    ):
        raise InputError(
            "Expected a fit, or a table with a column for each class whose rows sum to 1, "
            f"such as label_probabilities gives. This has the columns {listed(table.columns)}."
        )
    has_ids, truth = not isinstance(given, list | tuple | np.ndarray), as_truth(given)
    items = match(truth.index, table.index.rename("item"))
    found = items >= 0
    if not has_ids and not found.all():
        raise InputError(
            f"A plain list of true classes is for the items 0, 1, 2 and so on, but the result has "
            f"no item {listed(truth.index[~found], 3)}. Give a Series or a mapping by item."
        )
    if not found.any():
        raise InputError(
            f"No item of the truth ({listed(truth.index, 3)}) is among those of the result "
            f"({listed(table.index, 3)})."
        )
    true = match(truth[found], table.columns)
    if (true < 0).any():
        raise InputError(
            f"The truth has the class {listed(truth[found][true < 0].unique())}, but the result's "
            f"classes are {listed(table.columns)}."
        )
    return values[items[found]], true, int((~found).sum())


def credit(probabilities: np.ndarray, true: np.ndarray) -> np.ndarray:
    """1 for a right label, 0 for a wrong one, and an even share for a tie."""
    best = tied_for_best(probabilities)
    return best[np.arange(len(true)), true] / best.sum(axis=1)


def reliability(
    probabilities: np.ndarray, true: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin of top probability that has items: their number, confidence and accuracy."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    items = np.bincount(bins)
    sums = np.bincount(bins, confidence), np.bincount(bins, credit(probabilities, true))
    used = items > 0
    return items[used], sums[0][used] / items[used], sums[1][used] / items[used]


def item_log_likelihoods(
    fit: ClassFit, draws: Callable[[int], np.ndarray]
) -> tuple[pd.Index, np.ndarray]:
    data = fit.data.select(items=some_units(np.flatnonzero(fit.data.codes.sizes), "item"))
    return data.items, log_likelihoods(fit, data, draws(len(data.items)))


def log_likelihoods(fit: ClassFit, data: Annotations, positions: np.ndarray) -> np.ndarray:
    """log p(votes on item), draws by items. An item's own parameters are averaged out,
    unless the model is a user's, which does not say what they are."""
    data, pattern = without_repeats(fit, data)
    emission = emission_of(fit)
    as_recorded = VOTE_LIKELIHOOD in emission.variables
    votes = (emission if as_recorded else ByWorker()).votes(data)[:3]
    out = np.empty((len(positions), len(data.items)))
    rows = iter(out)
    for draws in chunks(fit, positions):
        if as_recorded:
            tables = [emission.table(draws, data)]
        else:
            tables = [as_table(confusion) for confusion in emission.kinds(draws)]
        by_kind = np.empty((len(tables), len(data.items)))
        priors, row = draws_of_rows(draws, data.covariates)
        for draw, prior in enumerate(priors):
            for table, result in zip(tables, by_kind, strict=True):
                item_log_likelihood(prior, table[draw], (*votes, row), result)
            next(rows)[:] = np.logaddexp.reduce(by_kind + np.log(kind_shares(fit))[:, None])
    return out[:, pattern]
