"""Means and totals of the answers, which would pass for one more worker's."""

import re

import numpy as np
import pandas as pd

from crowd_models._util.errors import InputError, option
from crowd_models.data.frames import bare
from crowd_models.data.ids import Column, as_numbers, as_text, is_text

SUMMARY = re.compile(
    "(grand|overall|row|column)?(score|rating)?"
    "(?P<statistic>mean|average|avg|median|sd|std|stdev|stddev|standarddeviation|variance|total|sum"
    "|mos)s?(score|rating)?"
)
ROUNDING = 0.051  # of a mean that is shown with one decimal
FEWEST_DISAGREEMENTS = 5
_MOST_COLUMNS = 200
_IN_PANDAS = {"median": "median", "total": "sum", "sum": "sum"}


def refuse_summary_workers(item: Column, worker: Column, label: Column) -> None:
    """A wide table that was made long brings its column of means along.

    A person can be called SD or Mos, so here the values must show it as well as the name.
    """
    if not is_text(worker.values) or len(worker.values) > _MOST_COLUMNS:
        return
    matches = [SUMMARY.fullmatch(bare(name)) for name in worker.values.tolist()]
    statistics = {at: found["statistic"] for at, found in enumerate(matches) if found}
    if not statistics:
        return
    numbers = np.append(as_numbers(as_text(label.values).str.replace(",", ".")), np.nan)
    answers = pd.Series(numbers[label.codes], item.codes)
    others = answers[~np.isin(worker.codes, list(statistics))].groupby(level=0)
    is_disputed = others.nunique() > 1
    for at, statistic in statistics.items():
        own = answers[worker.codes == at].dropna()
        expected = others.agg(_IN_PANDAS.get(statistic, "mean")).reindex(own.index)
        is_telling = is_disputed.reindex(own.index, fill_value=False)
        if is_telling.sum() >= FEWEST_DISAGREEMENTS and not (abs(own - expected) > ROUNDING).any():
            raise InputError(
                f"The answers of {worker.values[at]!r} sum up the other workers', and would count "
                f"them twice. Remove those rows, or skip them in a file with {option('where')}."
            )
