"""Reading a result."""

import tracemalloc

import numpy as np
import pymc as pm
import pytest

import crowd_models as cm
from tests.reference import FIVE_VOTES, honest_fit, made_up_fit, noisy


@pytest.fixture(scope="module")
def five():
    return cm.Annotations.from_wide(FIVE_VOTES)


def test_only_chains_and_draws_can_be_selected(five):
    fit = honest_fit(five, noisy(0.8, 4))
    assert len(cm.labels(fit.sel(chain=[0, 1]))) == 5
    for broken in (fit.sel(worker=[0, 1]), fit.sel(chain=0), five):
        with pytest.raises(ValueError, match="fit"):
            cm.labels(broken)


def test_a_users_data_is_not_copied_for_each_draw(five):
    with cm.honest_worker(five) as model:
        features = pm.Data("features", np.zeros((100, 100))).get_value()
    shares = np.full((4, 1000, 2), 0.5)
    fit = made_up_fit(model, capacity=noisy(0.8, 4), prevalence=shares)
    assert "features" in fit.constant_data
    tracemalloc.start()
    try:
        cm.confusion(fit)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * features.nbytes  # and not 4,000 times
