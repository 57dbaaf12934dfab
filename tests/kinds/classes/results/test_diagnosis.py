"""Diagnosis, on made-up posteriors."""

import arviz as az
import numpy as np
import pytest
import xarray as xr

import crowd_models as cm
from benchmarks.panels import panel
from crowd_models.core.diagnosis import check_mixing
from tests.reference import FIVE_VOTES, annotations, honest_fit, noisy


@pytest.fixture(scope="module")
def five():
    return cm.Annotations.from_wide(FIVE_VOTES)


def test_diagnose_agrees_with_arviz(five):
    fit = honest_fit(five, noisy(0.8, 4))
    diagnosis = cm.diagnose(fit)
    assert diagnosis.ok
    assert diagnosis.max_r_hat == pytest.approx(az.rhat(fit.posterior["capacity"]).max())
    assert diagnosis.min_ess == pytest.approx(az.ess(fit.posterior["capacity"]).min())


def test_diagnose_finds_a_mirrored_chain_and_divergences(five):
    fit = honest_fit(five, noisy([0.8, 0.8, 0.2, 0.8], 4))
    fit["sample_stats"]["diverging"] = xr.DataArray(np.arange(4000).reshape(4, -1) < 3)
    diagnosis = cm.diagnose(fit)
    assert not diagnosis.ok and diagnosis.divergences == 3
    for words in ("Chain 2 is mirrored", "not converged", "3 divergences"):
        assert words in " ".join(diagnosis.problems)


@pytest.mark.parametrize(
    ("votes", "gold", "words"),
    [
        ([(i, i % 4, i % 2) for i in range(20)], None, "0 items of 20"),
        ([(i, 2 * (i % 2) + j, i % 3 % 2) for i in range(20) for j in (0, 1)], None, "2 groups"),
        ([(i, 2 * (i % 2) + j, i % 3 % 2) for i in range(20) for j in (0, 1)], {0: 0, 1: 1}, None),
    ],
)
def test_diagnose_finds_too_little_overlap(votes, gold, words):
    fit = honest_fit(annotations(votes, 20, 4, 2, gold), noisy(0.8, 4))
    found = [problem for problem in cm.diagnose(fit).problems if "overlap" in problem]
    assert [words in problem for problem in found] == ([True] if words else [])


def test_the_screen_finds_one_slow_parameter_among_thousands():
    draws = np.random.default_rng(0).normal(size=(4, 400, 3000))
    draws[..., 1234] += 0.05 * draws[..., 0].cumsum(axis=1)
    mixing = check_mixing([draws[..., :1000], draws[..., 1000:]], 4)
    assert (mixing.checked, mixing.total) == (4, 3000)
    assert mixing.max_r_hat == pytest.approx(az.rhat(draws[..., 1234]))


def test_what_needs_draws_refuses_a_point_estimate(five):
    point = cm.fit_em(cm.honest_worker(five))
    with pytest.raises(ValueError, match="needs draws"):
        cm.compare({"a": point, "b": point})
    assert cm.workers(point)["accuracy_low"].isna().all()


def test_a_point_estimate_is_diagnosed_too(five):
    settled, stopped = (
        cm.diagnose(cm.fit_em(cm.honest_worker(five), max_iter=n)) for n in (999, 1)
    )
    assert settled.ok and np.isnan(settled.max_r_hat)
    assert stopped.codes == ["em_stopped"]


def test_the_pairs_of_workers_are_at_hand():
    pairs = cm.diagnose(cm.fit_em(cm.honest_worker(panel(0, copying=[(2, 7)])[0]))).pairs
    worst = pairs.loc[(pairs.observed - pairs.high).idxmax()]
    assert (worst.worker, worst.other) == (2, 7)
