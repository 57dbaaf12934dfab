"""The shortcuts for very many ids give what the plain definitions do."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowd_models.data import ids, sort_keys

TEXT = st.text("0019aB_-+x. é٣", max_size=12)
DIGITS = st.text("00129", min_size=1, max_size=3) | st.text("09", min_size=17, max_size=20)
quickly = settings(max_examples=150, deadline=None, derandomize=True)


@pytest.fixture(scope="module", autouse=True)
def a_few_count_as_many():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ids, "MANY", 4)
        patch.setattr(sort_keys, "_PIECE", 3)
        patch.setattr(sort_keys, "_SAMPLE", 2)
        yield


@st.composite
def texts(draw):
    """Mostly of one pattern, with now and then a stray among them."""
    prefix = draw(TEXT)
    suffix = draw(TEXT)
    middles = draw(st.lists(draw(st.sampled_from([DIGITS, TEXT])), min_size=4, max_size=12))
    cells = [prefix + middle + suffix for middle in middles]
    for stray in draw(st.lists(TEXT | st.none(), max_size=1)):
        cells.insert(draw(st.integers(0, len(cells))), stray)
    return cells


def natural_key(text):
    return re.sub(rb"[0-9]+", lambda run: bytes([47 + len(run[0])]) + run[0], text.encode())


def assert_holds(column, cells):
    assert column.values.is_unique
    assert set(column.values) == set(cells) - {None}
    assert [None if code < 0 else column.values[code] for code in column.codes] == cells


@quickly
@given(texts(), st.integers(0, 4), st.booleans())
def test_each_text_gets_its_own_code(cells, cut, in_runs):
    cells = [cell for cell in cells for _ in range(3 if in_runs else 1)]
    chunks = pa.chunked_array([cells[:cut], cells[cut:]], pa.large_string())
    assert_holds(ids.factorize(pd.Series(chunks, dtype="str")), [cell or None for cell in cells])


@quickly
@given(st.lists(st.integers(0, 9), min_size=4), st.sampled_from([0, -5, -(2**63), 2**63 - 10]))
def test_each_integer_gets_its_own_code(steps, lowest):
    cells = [lowest + step for step in steps]
    assert_holds(ids.factorize(np.array(cells)), cells)


@quickly
@given(texts())
def test_texts_are_sorted_by_the_numbers_in_them(cells):
    values = pd.Index(cells, dtype="str").dropna().unique()
    assert values[ids.natural_order(values)].tolist() == sorted(values, key=natural_key)


def test_ids_that_differ_only_in_a_number_are_found():
    cells = ["é2/7.mp3", "é2/007.mp3", "é2/10.mp3", "é2/0.mp3"]
    serials = sort_keys.as_serials(pd.Index(cells))
    assert serials.ids_at(np.sort(serials.ranks)).tolist() == [cells[n] for n in (3, 0, 2, 1)]
