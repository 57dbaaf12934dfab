"""Votes that are spread over many columns, and how to tell those columns from the others."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models.data.ids import Column, as_text, factorize, spelling
from crowd_models.data.labels import as_numbers
from crowd_models.io.cells import tags, tidy_answers, written
from crowd_models.io.options import Form, Options

SAMPLED_CELLS = 200_000
A_NUMBER = "0"


def sample_of(frame: pd.DataFrame, options: Options) -> Column:
    """The spellings in the first rows, with codes in the shape of rows by columns."""
    cells = frame.head(max(SAMPLED_CELLS // max(frame.shape[1], 1), 100)).to_numpy(object)
    flat = pd.Series(cells.ravel(), dtype=object).map(
        lambda cell: str(cell) if isinstance(cell, dict) else cell, na_action="ignore"
    )
    plain = replace(options, tag=None, form=Form())
    answers, _ = tidy_answers(factorize(written(flat.astype(object))), plain)
    names = as_text(answers.values).map(spelling)
    if options.form.cell == "number":  # two workers need never give the same number
        names = names.where(np.isnan(as_numbers(names.str.replace(",", "."))), A_NUMBER)
    elif options.form.cell == "set":  # nor the same set of tags
        names = names.map(lambda answer: tags(answer)[1])
    answers = answers.renamed(names.astype("str"))
    return Column(answers.codes.reshape(cells.shape), answers.values)


def strangers(sample: Column, free: list[int], strict: bool) -> list[int]:
    """The columns that mostly hold what no other does.

    In a small table a worker can do so by chance. So unless ``strict``, it also takes three such
    values, or none at all in common with two or more other columns.
    """
    given = [codes[codes >= 0] for codes in sample.codes.T[free]]
    n_columns = np.bincount(np.concatenate([np.unique(codes) for codes in given]))
    found = []
    for position, codes in zip(free, given, strict=True):
        own = codes[n_columns[codes] == 1]
        is_sure = len(np.unique(own)) > 2 or (len(own) == len(codes) and len(free) > 2)
        if len(own) > max(1, len(codes) / 2) and (strict or is_sure):
            found.append(position)
    return found


def first_holds_ids(sample: Column, free: list[int]) -> bool:
    """Whether the first column differs in every row, and is unlike the other ``free`` ones."""
    first = sample.codes[:, 0]
    is_ids = len(first) > 2 and first.min() >= 0 and len(np.unique(first)) == len(first)
    if is_ids and len(free) > 1:
        answers = np.setdiff1d(sample.codes[:, free[1:]], -1)
        return len(first) > len(answers) or 0 in strangers(sample, free, strict=True)
    return bool(is_ids)
