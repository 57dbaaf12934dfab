"""Scores against known classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arrays import tied_for_best
from crowd_models._util.errors import InputError
from crowd_models._util.types import Truth
from crowd_models._util.wording import counted, listed
from crowd_models.data.annotations import Annotations
from crowd_models.data.frames import as_truth
from crowd_models.data.ids import match
from crowd_models.data.kind import for_each_kind
from crowd_models.fit.fit import as_fit
from crowd_models.summaries.labels import label_probabilities

_CLIP = 1e-6
_BINS = 10


@dataclass(frozen=True, eq=False)
class Scores:
    """What `evaluate` found. Read a score as an attribute, or by name as in a mapping.

    ``n_items`` items were scored, and the fit had ``n_gold`` of them as gold. ``n_unmatched`` items
    were in the truth but not in the result.
    """

    accuracy: float
    log_loss: float
    brier: float
    ece: float
    recall: pd.Series
    n_items: int
    n_unmatched: int
    n_gold: int

    def keys(self) -> list[str]:
        return list(vars(self))

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __repr__(self) -> str:
        left_out = f"; the result lacks {counted(self.n_unmatched, 'item')} of the truth"
        flattered = f"The fit had {self.n_gold:,} of them as gold, which flatters these scores."
        lines = [
            f"Scored {counted(self.n_items, 'item')}{left_out if self.n_unmatched else ''}.",
            *([flattered] if self.n_gold else []),
            f"accuracy           {self.accuracy:.4f}",
            f"log loss           {self.log_loss:.4f}",
            f"Brier score        {self.brier:.4f}",
            f"calibration error  {self.ece:.4f}",
        ]
        recalls = (f"  {label}: {value:.4f}" for label, value in self.recall.dropna().items())
        return "\n".join([*lines, "recall by class", *recalls])


@for_each_kind
def evaluate(result: xr.DataTree | pd.DataFrame, truth: Truth) -> Scores:
    """Score labels and their probabilities on the items whose true class is known.

    Parameters
    ----------
    result
        A fit, or a table of probabilities, items by classes, such as `majority_vote` gives.
    truth
        The true classes: a mapping or Series by item, or a table of item and class. For other
        kinds of answer, anything that they take as gold.

    Returns
    -------
    Scores
        ``accuracy``, in which a tie gets an equal share; ``log_loss``, with probabilities clipped
        at 1e-6; ``brier``, summed over classes; ``ece``, the calibration error of the most probable
        class, in ten bins of equal width; ``recall`` by class; and the counts ``n_items``,
        ``n_unmatched`` and ``n_gold``.

        For ratings: ``correlation``, ``rmse``, ``mae``, and the ``coverage`` of the 90% intervals.
        For comparisons: ``pairs_in_order``; or, if the truth is comparisons that the fit has not
        seen, ``accuracy`` and ``log_loss``. For tags: ``micro_f1``, ``macro_f1``, ``precision``,
        ``recall``, ``log_loss`` and ``brier``.

    Examples
    --------
    >>> scores = cm.evaluate(fit, truth)
    >>> scores.n_items, scores.accuracy > 0.9
    (100, True)
    """
    table = result if isinstance(result, pd.DataFrame) else label_probabilities(result)
    probabilities, true, n_unmatched = align(table, truth)
    rows, n_classes = np.arange(len(true)), probabilities.shape[1]
    right = credit(probabilities, true)
    items, confidence, accuracy = reliability(probabilities, true)
    with np.errstate(invalid="ignore"):
        recall = np.bincount(true, right, n_classes) / np.bincount(true, minlength=n_classes)
    given = probabilities[rows, true]
    return Scores(
        accuracy=float(right.mean()),
        log_loss=float(np.log(1 / np.maximum(given, _CLIP)).mean()),
        brier=float(((probabilities**2).sum(axis=1) - 2 * given + 1).mean()),
        ece=float(np.average(np.abs(confidence - accuracy), weights=items)),
        recall=pd.Series(recall, table.columns, name="recall"),
        n_items=len(true),
        n_unmatched=n_unmatched,
        n_gold=0 if isinstance(result, pd.DataFrame) else _n_gold(as_fit(result).data, truth),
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
