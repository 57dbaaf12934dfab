"""Class probabilities for a Dask frame, a partition of whole items at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import dask.dataframe as dd
import pandas as pd

from crowd_models.calibration.predictor import Predictor, predictor_of
from crowd_models.data.annotations import Annotations
from crowd_models.data.ids import as_text
from crowd_models.data.joining import join
from crowd_models.fit.fit import Fit
from crowd_models.partitioned import refuse_on_dask
from crowd_models.partitioned.frames import Vocabulary, annotations, by_item
from crowd_models.partitioned.tree import shared

type Table = Callable[[pd.DataFrame, Annotations], pd.DataFrame]
"""From some items' probabilities and votes to their rows of the result."""


def predict_frame(
    fit: Fit, votes: dd.DataFrame, table: Table | None = None, n_partitions: int | None = None
) -> dd.DataFrame:
    """The lazy probabilities of the items of `vote_columns`, or a ``table`` made from them."""
    refuse_on_dask(fit.is_conditional or bool(fit.data.covariates.tables))
    vocabulary = Vocabulary(fit.data.workers, fit.data.classes)
    shuffled = by_item(votes, vocabulary, n_partitions or votes.npartitions)
    # All newcomers count alike, so they share one id, which sorts after every other.
    names = as_text(fit.data.workers)
    vocabulary = vocabulary._replace(workers=names.append(pd.Index([f"{names.max()} (new)"])))
    rows = partial(_rows, fit.data, vocabulary, predictor_of(fit), table)
    meta = rows(shuffled._meta)
    return shuffled.map_partitions(_apply, shared(rows), meta=meta, enforce_metadata=False)


def _apply(part: pd.DataFrame, rows: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    return rows(part)


def _rows(
    fitted: Annotations,
    vocabulary: Vocabulary,
    predictor: Predictor,
    table: Table | None,
    part: pd.DataFrame,
) -> pd.DataFrame:
    data = annotations(part, vocabulary)
    if len(data.items) and len(fitted.items):
        everything, items, positions, _ = join(fitted, data)
        data = replace(everything.select(items=positions), items=items)
    values = predictor.probabilities(data) if len(data.items) else None
    probabilities = pd.DataFrame(values, data.items, data.classes, float, copy=False)
    return table(probabilities, data) if table else probabilities
