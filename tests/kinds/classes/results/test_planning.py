import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import crowd_models as cm
from tests.crowds import independent, quick, thinned


def majority(n, right):
    return binom.sf(n // 2, n, right) + (n % 2 == 0) * binom.pmf(n // 2, n, right) / 2


@pytest.mark.parametrize("seed", range(3))
def test_equal_workers_follow_the_binomial_also_past_their_votes(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=3000)
    votes = thinned(rng, independent(rng, truth, [0.75] * 20), 5)
    curve = cm.plan(quick(votes))
    assert curve.index.tolist() == list(range(1, 11))
    np.testing.assert_allclose(curve["accuracy"], majority(curve.index, 0.75), atol=0.03)
    assert curve["accuracy"].between(curve["low"], curve["high"]).all()
    assert not curve["enough"].any()


def test_the_busiest_workers_count_most():
    rng = np.random.default_rng(0)
    votes = independent(rng, rng.integers(2, size=2000), [0.65] * 3 + [0.95] * 12).astype(float)
    votes[:, 3:] = thinned(rng, votes[:, 3:], 2)
    assert cm.plan(quick(votes)).loc[1, "accuracy"] == pytest.approx(
        0.6 * 0.65 + 0.4 * 0.95, abs=0.03
    )


@pytest.mark.parametrize("seed", range(3))
def test_gold_shows_a_ceiling_that_votes_do_not_lift(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=2000)
    seeming = truth ^ (rng.random(2000) < 0.2)
    curve = cm.plan(quick(independent(rng, seeming, [0.93] * 7), gold=pd.Series(truth[:400])))
    assert curve["accuracy"].iloc[-1] == pytest.approx(0.8, abs=0.06)
    assert 2 <= curve["enough"].idxmax() <= 5 and curve["enough"].iloc[-1]


def test_a_batch_for_one_worker_names_the_option(recwarn):
    rng = np.random.default_rng(0)
    fit = quick(thinned(rng, independent(rng, rng.integers(2, size=500), [0.99] + [0.7] * 7), 3))
    with pytest.warns(UserWarning, match=r"Worker 0 gets \d+ of these 40 .*--max-per-worker"):
        cm.next_votes(fit, 40)
    assert cm.next_votes(fit, 40, max_per_worker=10)["worker"].nunique() >= 4
    assert not recwarn
