"""Reading a result."""

import pytest

import crowd_models as cm
from tests.reference import FIVE_VOTES, honest_fit, noisy


@pytest.fixture(scope="module")
def five():
    return cm.Annotations.from_wide(FIVE_VOTES)


def test_only_chains_and_draws_can_be_selected(five):
    fit = honest_fit(five, noisy(0.8, 4))
    assert len(cm.labels(fit.sel(chain=[0, 1]))) == 5
    for broken in (fit.sel(worker=[0, 1]), fit.sel(chain=0), five):
        with pytest.raises(ValueError, match="fit"):
            cm.labels(broken)
