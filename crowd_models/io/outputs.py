"""The other tables that the command line takes: its own labels, and pairs of item and worker."""

from os import PathLike

import pandas as pd

from crowd_models._util.arguments import numbers
from crowd_models._util.errors import InputError, listed, rows
from crowd_models.data.frames import candidates
from crowd_models.data.ids import factorize
from crowd_models.data.labels import typed
from crowd_models.io.cells import numbered, tidy_ids, written
from crowd_models.io.options import Options
from crowd_models.io.truth import read_table
from crowd_models.io.writing import PROBABILITY


def read_probabilities(path: str | PathLike[str], options: Options) -> pd.DataFrame:
    """Items by classes, from a labels.csv."""
    try:
        frame = read_table(path, options).frame
        names = [name for name in frame.columns if str(name).startswith(PROBABILITY)]
        if not names:
            raise InputError(
                f"There is no column of probabilities, such as '{PROBABILITY}cat', as fit and "
                f"predict write them. The columns are {listed(frame.columns, 20)}."
            )
        classes = typed(pd.Index(names, dtype="str").str.removeprefix(PROBABILITY))
        items = _ids(frame, "item")
        if not items.is_unique:
            raise InputError(f"Item {listed(items[items.duplicated()][:1])} has several rows.")
        return pd.DataFrame(
            numbers("The probabilities", frame[names]), items, classes.rename("class")
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_pairs(path: str | PathLike[str], options: Options) -> pd.DataFrame:
    """The columns ``item`` and ``worker``."""
    try:
        frame = read_table(path, options).frame
        return pd.DataFrame({role: _ids(frame, role) for role in ("item", "worker")})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _ids(frame: pd.DataFrame, role: str) -> pd.Index:
    if len(found := candidates(frame.columns, role)) != 1:
        raise InputError(f"One column must be {role!r}; they are {listed(frame.columns, 20)}.")
    ids = tidy_ids(factorize(written(frame.iloc[:, found[0]])))
    if (ids.codes < 0).any():
        raise InputError(f"There is no {role} in {rows(frame.index[ids.codes < 0])}.")
    return numbered(ids.values)[ids.codes].rename(role)
