import numpy as np
import pymc as pm
import pytest

import crowd_models as cm
from tests.reference import tiny

EVEN = np.full((4, 3, 3), 1 / 3)


def rows():
    return pm.Dirichlet("rows", 1 + 4 * np.eye(3), shape=EVEN.shape)


@pytest.mark.parametrize(
    ("prevalence", "confusion", "message"),
    [
        ([5, 5, 5], rows, "prevalence must hold probabilities.* 5 "),
        ([0.5, 0.5, 0.5], rows, "prevalence must sum to 1, but sums to 1.5"),
        ([0.5, np.nan, 0.5], rows, "holds nan"),
        (EVEN[0, 0], lambda: 6 * EVEN, "confusion must hold probabilities"),
        (EVEN[0, 0], lambda: EVEN + np.array([0.4, -0.4, 0]), "holds -0.06"),
        (EVEN[0, 0], lambda: pm.Beta("cell", 1, 1, shape=EVEN.shape), "Each row .* 1.5.$"),
        (EVEN[0, 0], lambda: rows().mT, "true class in the rows"),
        (EVEN[0, 0], lambda: pm.math.softmax(pm.Flat("x", shape=EVEN.shape), 1), "columns do"),
        (EVEN[0, 0], lambda: EVEN[0], r"confusion has shape \(3, 3\)"),
    ],
)
def test_what_is_not_a_probability_is_refused(prevalence, confusion, message):
    with pm.Model(), pytest.raises(cm.InputError, match=message):
        cm.observe_votes(tiny(), prevalence=prevalence, confusion=confusion())


def one_coin_near_certainty():
    right = pm.Normal("right", 0.99, 0.001, shape=(4, 1, 1))
    return pm.math.where(np.eye(3), right, (1 - right) / 2)


@pytest.mark.parametrize("confusion", [rows, one_coin_near_certainty, lambda: EVEN.round(2)])
def test_probabilities_are_accepted_even_if_rounded(confusion):
    with pm.Model() as model:
        cm.observe_votes(tiny(), prevalence=[0.33, 0.33, 0.33], confusion=confusion())
    assert model.observed_RVs == [model["votes"]]


def test_a_coordinate_must_list_the_ids_in_order():
    with pm.Model(coords={"worker": [3, 2, 1, 0]}), pytest.raises(cm.InputError, match="order"):
        cm.observe_votes(tiny(), prevalence=EVEN[0, 0], confusion=EVEN)


@pytest.mark.slow
def test_compiled_predictive_draws_follow_the_confusion():
    data = tiny()
    with pm.Model() as model:
        cm.observe_votes(data, prevalence=[0, 0, 1], confusion=np.tile(np.eye(3), (4, 1, 1)))
    assert pm.draw(model["votes"], mode="NUMBA").tolist() == [2] * 6 + [1] * 2  # item 3 is gold
