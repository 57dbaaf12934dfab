"""Class shares and their intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowd_models as cm
from benchmarks.panels import panel
from tests.crowds import quick

pytestmark = pytest.mark.slow


def calibrated(data):
    return cm.calibrate(cm.fit_em(cm.biased_worker(data), tol=1e-6))


def test_without_gold_or_calibration_it_is_the_posterior():
    data, _ = panel(0, n_items=300, accuracy=[0.9, 0.8, 0.8, 0.7])
    idata = cm.sample(cm.biased_worker(data), method="gibbs", random_seed=0, progressbar=False)
    draws = idata["posterior"]["prevalence"].to_numpy().reshape(-1, 2)
    found = cm.prevalence(idata, ci_prob=0.5)
    np.testing.assert_allclose(found.share, draws.mean(axis=0))
    np.testing.assert_allclose(found[["low", "high"]].T, np.quantile(draws, [0.25, 0.75], axis=0))


def test_when_all_is_gold_it_is_the_binomial_interval():
    data, truth = panel(1, n_items=400, n_gold=400)
    expected = stats.beta(truth.sum(), 400 - truth.sum()).interval(0.9)
    found = cm.prevalence(calibrated(data)).loc[1]
    assert (found.low, found.high) == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize(
    "judges",
    [
        {},
        {"copying": [range(5)]},
        {"accuracy": [0.9] * 5, "hard": 0.15, "lure": 1},
    ],
    ids=["independent", "copying", "all misled"],
)
def test_a_hundred_gold_labels_cover_the_pass_rate(judges):
    panels = (panel(seed, n_items=600, n_gold=100, **judges)[0] for seed in range(25))
    low, high = np.array([cm.prevalence(calibrated(d)).loc[1, ["low", "high"]] for d in panels]).T
    assert np.sum((low < 0.7) & (high > 0.7)) >= 19  # fewer has a chance of 1% at 90% coverage
    assert np.mean(high - low) < 2 * 1.645 * (0.7 * 0.3 / 100) ** 0.5  # what the gold alone gives


@pytest.mark.parametrize(("share", "n_gold"), [(0.3, 20), (0.05, 100), (0.005, 20)])
def test_random_gold_covers_a_class_that_every_judge_tends_to_miss(share, n_gold):
    judges = {"shares": (share, 1 - share), "accuracy": [0.95] * 3, "missed": 0.7, "n_gold": n_gold}
    found = pd.DataFrame(
        cm.prevalence(quick(panel(seed, **judges)[0])).loc[0] for seed in range(80)
    )
    assert ((found.low <= share) & (share <= found.high)).mean() >= 0.85


def test_an_experts_review_of_the_least_sure_leaves_random_gold_valid():
    widths, covered = [], []
    for seed in range(12):
        data, truth = panel(seed, accuracy=[0.85] * 5, hard=0.1, lure=1, n_gold=80)
        unsure = cm.progress(
            quick(panel(seed, accuracy=[0.85] * 5, hard=0.1, lure=1)[0])
        ).for_expert.index[:80]
        idata = quick(
            cm.Annotations.from_long(data.to_frame(), gold=truth[unsure.union(range(80))])
        )
        row = cm.prevalence(idata).loc[1]
        widths.append(row.high - row.low)
        covered.append(row.low <= 0.7 <= row.high)
    assert sum(covered) >= 9 and np.mean(widths) < 0.16


def test_a_point_estimate_has_no_interval():
    found = cm.prevalence(cm.fit_em(cm.biased_worker(panel(2)[0])))
    assert found.share.tolist() == pytest.approx([0.3, 0.7], abs=0.04)
    assert found[["low", "high"]].isna().all(axis=None)


def test_a_bad_level_is_refused():
    with pytest.raises(ValueError, match="ci_prob"):
        cm.prevalence(calibrated(panel(3, n_items=50)[0]), ci_prob=95)
