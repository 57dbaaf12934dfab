"""What the examples in docstrings can use without defining it: cm, np, pd, votes, truth and fit."""

import re
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import crowd_models as cm

plt.switch_backend("agg")


@cache
def example_study():
    """100 items in two classes, each labelled by five workers who are right 85% of the time."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=100)
    votes = cm.Annotations.from_wide(truth[:, None] ^ (rng.random((100, 5)) > 0.85))
    return votes, pd.Series(truth, votes.items, name="truth")


@cache
def example_fit():
    return cm.aggregate(example_study()[0], random_seed=0)


@pytest.fixture(autouse=True)
def example_names(request, doctest_namespace):
    """Each docstring's examples run in an empty folder. Only those that use `fit` wait for it."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    votes, truth = example_study()
    doctest_namespace.update(cm=cm, np=np, pd=pd, votes=votes, truth=truth.copy())
    source = "".join(example.source for example in request.node.dtest.examples)
    if re.search(r"(?<![.\w])fit\b(?! =)", source):
        doctest_namespace["fit"] = example_fit().copy()


@pytest.fixture(autouse=True)
def close_figures():
    """pyplot keeps its figures for the whole process, so one test's would show in the next."""
    yield
    plt.close("all")
