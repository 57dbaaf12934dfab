"""A table of numbers and categories as a standardised matrix."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, warn
from crowd_models._util.wording import listed, named
from crowd_models.data.covariates import Covariates
from crowd_models.data.ids import as_text, distinct_ids, factorize

_MOST_CATEGORIES = 1000
_MOST_VALUES = 250_000_000


def read_features(
    known: Covariates, frame: pd.DataFrame, _: pd.Index
) -> tuple[Covariates, np.ndarray]:
    """By the columns and scales in ``known``. If it has none, they are found and added to it."""
    frame = frame.set_axis(frame.columns.map(str), axis=1).infer_objects()
    if frame.columns.has_duplicates or not frame.shape[1]:
        raise InputError(
            f"features needs columns with different names, not {listed(frame.columns)}."
        )
    names = known.feature_names if len(known.feature_names) else _feature_names(frame)
    if differing := sorted(set(frame.columns) ^ {column for column, _ in names}):
        raise InputError(
            f"features must have the fit's columns, but differs in {listed(differing)}."
        )
    if len(frame) * len(names) > _MOST_VALUES:
        raise InputError(
            f"features has {len(frame):,} items and {len(names):,} numbers and categories, over "
            f"the limit of {_MOST_VALUES:,} values. Reduce them, or give item_prior instead."
        )
    mean, scale = (
        known.constants.get(name, np.full(len(names), np.nan)).copy()
        for name in ("feature_mean", "feature_scale")
    )
    table, places = np.empty((len(frame), len(names)), np.float32), pd.Series(range(len(names)))
    for column, at in places.groupby([column for column, _ in names], sort=False).indices.items():
        kinds = [kind for _, kind in names[at]]
        values = _as_numbers(frame[column], kinds)
        if np.isnan(mean[at[0]]):
            # Categories are not scaled, which would blow up the rare ones.
            mean[at], scale[at] = (
                values.mean(axis=0),
                values.std() if kinds == [None] and np.ptp(values) else 1,
            )
        table[:, at] = (values - mean[at]) / scale[at]
    constants = {**known.constants, "feature_mean": mean, "feature_scale": scale}
    return replace(known, constants=constants, feature_names=names), table


def _feature_names(frame: pd.DataFrame) -> pd.Index:
    names: list[tuple[str, str | None]] = []
    for column, values in frame.items():
        if values.dtype.kind in "biufMm":
            names.append((column, None))
            continue
        kinds = as_text(distinct_ids(values, f"feature {column!r}").sorted().values)
        numbers = pd.to_numeric(kinds, errors="coerce").notna()
        if not isinstance(values.dtype, pd.CategoricalDtype) and 0.8 < numbers.mean() < 1:
            raise InputError(
                f"The feature {column!r} has text among numbers: {listed(kinds[~numbers])}."
            )
        if len(kinds) > min(_MOST_CATEGORIES, max(len(frame) // 2, 20)):
            raise InputError(
                f"The feature {column!r} has {len(kinds):,} different texts, too many to be "
                "categories. Leave it out, or turn it into numbers such as embeddings."
            )
        names += [(column, kind) for kind in kinds] or [(column, None)]
    return pd.Index(names, tupleize_cols=False)


def _as_numbers(values: pd.Series, kinds: list[str | None]) -> np.ndarray:
    """Items by ``kinds``: one column of numbers, or a column of 0 and 1 for each category."""
    if kinds == [None]:
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)[:, None]
        missing = ~np.isfinite(numbers[:, 0]) | values.isna().to_numpy()
    else:
        codes, found = factorize(values)
        at, missing = pd.Index(kinds).get_indexer(as_text(found)), codes < 0
        if (at < 0).any():
            warn(f"The fit has not seen {listed(found[at < 0])} in the feature {values.name!r}.")
        numbers = np.append(at, -1)[codes, None] == np.arange(len(kinds))
    if missing.any():
        raise InputError(
            f"The feature {values.name!r} is missing, or not a finite number, for "
            f"{named('item', values.index[missing])}."
        )
    return numbers
