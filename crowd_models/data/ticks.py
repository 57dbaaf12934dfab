"""Answers that are saved as one column of true and false for each option."""

import numpy as np
import pandas as pd

from crowd_models.data.values import Choices

_YES = ("true", "1", "1.0", "yes", "on", "x")
_NO = ("false", "0", "0.0", "no", "off", "")


def _words(cells: pd.Series) -> pd.Series:
    return cells.astype("str").fillna("").str.strip().str.lower()


def is_ticks(cells: pd.Series) -> bool:
    return bool(_words(cells).isin([*_YES, *_NO]).all())


def is_ticked(boxes: pd.DataFrame) -> np.ndarray:
    columns = [_words(cells).isin(_YES) for _, cells in boxes.items()]
    return np.column_stack(columns)


def ticked(boxes: pd.DataFrame) -> pd.Series:
    """For each row, the `Choices` of its ticked columns."""
    patterns, codes = np.unique(is_ticked(boxes), axis=0, return_inverse=True)
    answers = np.array([Choices(tuple(boxes.columns[row])) for row in patterns], object)
    return pd.Series(answers[codes.ravel()], boxes.index, dtype=object)
