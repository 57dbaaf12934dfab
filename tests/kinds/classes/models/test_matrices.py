"""`Factored` must answer as `Dense` does for the same cells."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from crowd_models.kinds.classes.emissions import Dense, Factored, information, margins_of
from tests.crowds import seeds
from tests.reference import tiny

DATA = tiny()
N_WORKERS, N_CLASSES = len(DATA.workers), len(DATA.classes)


@pytest.fixture
def rng():
    return seeds(1)[0]


@pytest.fixture
def factored(rng):
    """Its rows do not sum to 1, so that no method can rely on that."""
    by_worker = N_WORKERS, N_CLASSES
    shapes = by_worker, (N_CLASSES, N_CLASSES), by_worker, N_WORKERS
    return Factored(*(rng.uniform(0.1, 2, shape) for shape in shapes))


@pytest.fixture
def dense(factored):
    """From the definition, cell by cell."""
    cells = np.empty((N_WORKERS, N_CLASSES, N_CLASSES))
    for j, true, given in product(*map(range, cells.shape)):
        odds = factored.rows[j, true] * factored.crowd[true, given] * factored.columns[j, given]
        cells[j, true, given] = odds if given == true else odds * factored.error[j]
    return Dense(cells)


@pytest.mark.parametrize("name", ["by_true", "by_given", "by_cell", "diagonal", "entropy"])
def test_the_sums_are_those_of_the_cells(name, factored, dense):
    assert_allclose(getattr(factored, name), getattr(dense, name))


def test_rows_are_those_of_the_cells_and_reading_them_changes_nothing(factored, dense):
    for true in range(N_CLASSES):
        assert_allclose(factored.row(true), dense.row(true))
    assert_allclose(factored.dense(), dense.dense())


def test_scaling_and_normalising_act_on_rows(factored, dense, rng):
    rows = rng.random((N_WORKERS, N_CLASSES))
    assert_allclose(factored.scaled(rows).dense(), dense.scaled(rows).dense())
    assert_allclose(factored.normalised().dense(), dense.values / dense.by_true[..., None])


def test_votes_get_the_same_likelihood(factored, dense, rng):
    codes, weights = DATA.codes, rng.random(DATA.n_votes)
    columns = dense.log_columns(codes.worker, codes.label)
    expected = np.zeros((len(DATA.items), N_CLASSES))
    np.add.at(expected, codes.item, weights[:, None] * columns)
    assert_allclose(factored.log_columns(codes.worker, codes.label), columns)
    assert_allclose(factored.log_likelihood(codes, weights), expected)
    assert_allclose(dense.log_likelihood(codes, weights), expected)


def test_workers_give_the_same_information(factored, rng):
    factored, shares = factored.normalised(), rng.dirichlet(np.ones(N_CLASSES))
    assert_allclose(information(factored, shares), information(Dense(factored.dense()), shares))


def test_a_newcomer_leaves_the_others_alone_and_is_near_their_mean(factored):
    # One form averages factors and the other cells, so they agree only for workers who are alike.
    rows, crowd, columns, error = vars(factored).values()
    alike = Factored(rows, crowd, columns**0.1, error**0.1).normalised()
    ours, theirs = alike.with_newcomer(), Dense(alike.dense()).with_newcomer()
    assert_allclose(ours.dense()[:-1], theirs.dense()[:-1])
    assert_allclose(ours.dense()[-1], theirs.dense()[-1], atol=0.01)
    assert_allclose(ours.by_true, 1)


def test_margins_are_the_sums_of_the_counted_votes(rng):
    codes, weights = DATA.codes, rng.random(DATA.n_votes)
    classes = rng.dirichlet(np.ones(N_CLASSES), len(DATA.items))
    counts = np.zeros((N_WORKERS, N_CLASSES, N_CLASSES))
    for item, worker, label, weight in zip(
        codes.item, codes.worker, codes.label, weights, strict=True
    ):
        counts[worker, :, label] += weight * classes[item]
    for name, sums in vars(margins_of(codes, N_WORKERS, weights, classes)).items():
        assert_allclose(sums, getattr(Dense(counts), name))
