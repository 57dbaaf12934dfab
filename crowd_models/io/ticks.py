"""Answers that are saved as one column of true and false for each option."""

import numpy as np
import pandas as pd

from crowd_models.io.cells import NO_TAGS

_YES = ("true", "1", "1.0", "yes", "on", "x")
_NO = ("false", "0", "0.0", "no", "off", "")


def _words(cells: pd.Series) -> pd.Series:
    return cells.astype("str").fillna("").str.strip().str.lower()


def is_ticks(cells: pd.Series) -> bool:
    return bool(_words(cells).isin([*_YES, *_NO]).all())


def is_ticked(boxes: pd.DataFrame) -> np.ndarray:
    return boxes.apply(lambda cells: _words(cells).isin(_YES)).to_numpy(bool)


def ticked(boxes: pd.DataFrame) -> pd.Series:
    """For each row, the names of its ticked columns, joined as tags are."""
    patterns, codes = np.unique(is_ticked(boxes), axis=0, return_inverse=True)
    names = boxes.columns.astype("str")
    answers = pd.Index(["|".join(sorted(names[row])) or NO_TAGS for row in patterns], dtype="str")
    return pd.Series(answers[codes.ravel()], boxes.index)
