"""Corrected label probabilities."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import crowd_models as cm
from benchmarks.panels import panel

HARD = {"accuracy": [0.9] * 7, "hard": 0.3}


def fit(data):
    return cm.fit_em(cm.biased_worker(data))


@pytest.fixture(scope="module")
def hard():
    data, truth = panel(0, **HARD, shares=(0.2, 0.3, 0.5))
    idata = fit(data)
    return data, truth, idata, cm.calibrate(idata)


@pytest.mark.parametrize("n_gold", [0, 100])
def test_the_correction_vanishes_for_independent_workers(n_gold):
    idata = fit(panel(1, accuracy=[0.9, 0.8, 0.7, 0.7, 0.6], n_gold=n_gold)[0])
    pd.testing.assert_frame_equal(
        cm.label_probabilities(cm.calibrate(idata)), cm.label_probabilities(idata)
    )


def test_misleading_items_no_longer_get_certainty(hard):
    _, truth, idata, calibrated = hard
    before, after = cm.evaluate(idata, truth), cm.evaluate(calibrated, truth)
    assert after.log_loss < 0.6 * before.log_loss
    assert after.ece < 0.6 * before.ece


def test_misleading_items_no_longer_swell_a_rare_class():
    data, truth = panel(1, **HARD, shares=(0.95, 0.05))
    idata, majority = fit(data), cm.evaluate(cm.majority_vote(data), truth).accuracy
    assert cm.evaluate(idata, truth).accuracy < majority - 0.05
    assert cm.evaluate(cm.calibrate(idata), truth).accuracy > majority - 0.01


def lenient_judges(pass_rate, n_gold=0):
    """Seven judges who share their doubts, and who all pass too much."""
    rng = np.random.default_rng(0)
    truth = pd.Series((rng.random(2000) < pass_rate).astype(int))
    looks = 2 * truth.to_numpy()[:, None] - 1 + 0.5 * rng.normal(size=(2000, 1))
    votes = (rng.logistic(size=(2000, 7)) < 2 * looks + 1.5).astype(int)
    return cm.Annotations.from_wide(votes, gold=truth[:n_gold] if n_gold else None), truth


@pytest.mark.parametrize(("pass_rate", "n_gold"), [(0.4, 0), (0.75, 200)])
def test_a_real_lean_is_kept_if_the_shares_or_the_gold_show_it(pass_rate, n_gold):
    data, truth = lenient_judges(pass_rate, n_gold)
    idata = fit(data)
    calibrated = cm.calibrate(idata)
    before, after = (cm.evaluate(result, truth[n_gold:]) for result in (idata, calibrated))
    assert "correction" in calibrated.children
    assert after.accuracy > before.accuracy - 0.01
    assert after.log_loss < before.log_loss


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_debiasing_spares_an_unbiased_crowd_and_gives_a_spammer_no_say(n_classes):
    rng, shares = np.random.default_rng(n_classes), np.full(n_classes, 1 / n_classes)
    skill = rng.uniform(0, 0.9, (6, 1, 1))
    fair = skill * np.eye(n_classes) + (1 - skill) * shares
    np.testing.assert_allclose(debiased(shares, fair, np.ones(6), 0.5, 1), np.log(fair), atol=1e-9)

    crowd = rng.dirichlet(np.ones(n_classes), (6, n_classes))
    crowd[0] = crowd[0, 0]
    assert (
        np.ptp(
            debiased(rng.dirichlet(np.ones(n_classes)), crowd, np.ones(6), 0.5, 1)[0], axis=0
        ).max()
        < 1e-4
    )


def test_copies_no_longer_outvote_the_others():
    data, truth = panel(2, copying=[range(5)], fidelity=1)
    # Five independent judges who are right 75% of the time have a majority right 89.6% of the time.
    scores = cm.evaluate(cm.calibrate(fit(data)), truth)
    assert cm.evaluate(fit(data), truth).accuracy < 0.78
    assert scores.accuracy > 0.88
    assert scores.ece < 0.03


def test_gold_shows_what_votes_cannot():
    judges = {"accuracy": [0.9] * 7, "hard": 0.15, "lure": 1, "n_items": 2000}
    (blind, truth), (with_gold, _) = panel(3, **judges), panel(3, **judges, n_gold=500)
    calibrated = cm.calibrate(fit(with_gold))
    assert cm.evaluate(cm.calibrate(fit(blind)), truth[500:]).ece > 0.1
    assert cm.evaluate(calibrated, truth[500:]).ece < 0.06
    assert (cm.labels(calibrated).probability[:500] == 1).all()


def test_the_fit_and_its_posterior_are_left_alone(hard):
    _, _, idata, calibrated = hard
    assert "calibration" not in idata.attrs
    assert "correction" not in idata.children
    xr.testing.assert_identical(calibrated["posterior"].dataset, idata["posterior"].dataset)
    pd.testing.assert_frame_equal(
        cm.label_probabilities(calibrated, calibrated=False), cm.label_probabilities(idata)
    )


def test_calibrating_again_saving_and_predicting_give_the_same(hard, tmp_path):
    data, _, _, calibrated = hard
    cm.save(calibrated, tmp_path / "fit.nc")
    loaded, expected = cm.load(tmp_path / "fit.nc"), cm.label_probabilities(calibrated)
    np.testing.assert_allclose(cm.label_probabilities(loaded), expected)
    np.testing.assert_allclose(cm.label_probabilities(cm.calibrate(loaded)), expected)
    renamed = data.to_frame().assign(item=lambda votes: votes["item"] + 10_000)
    np.testing.assert_allclose(cm.predict(loaded, renamed), expected)


def test_renaming_workers_and_classes_changes_nothing(hard):
    data, _, _, calibrated = hard
    votes = data.to_frame().sample(frac=1, random_state=0)
    again = cm.calibrate(fit(votes.assign(worker=-votes.worker, label=-votes.label)))
    np.testing.assert_allclose(
        cm.label_probabilities(again).iloc[:, ::-1], cm.label_probabilities(calibrated), atol=1e-4
    )


def test_a_damaged_calibration_is_refused(hard):
    damaged = hard[3].copy()
    damaged["correction"] = damaged["correction"].to_dataset().isel(voter=slice(2))
    with pytest.raises(ValueError, match="calibration does not match"):
        cm.label_probabilities(damaged)


@pytest.mark.filterwarnings("ignore:No item has votes from two workers")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25)
@given(
    n_items=st.integers(1, 60),
    n_workers=st.integers(1, 6),
    gaps=st.sampled_from([0, 0.3, 0.8]),
    n_gold=st.integers(0, 60),
    used=st.integers(1, 3),
)
def test_any_table_gets_probabilities_and_shares(n_items, n_workers, gaps, n_gold, used):
    rng = np.random.default_rng(n_items)
    votes = rng.integers(used, size=(n_items, n_workers)).astype(float)
    votes[(rng.random(votes.shape) < gaps) & (np.arange(votes.size) > 0).reshape(votes.shape)] = (
        np.nan
    )
    gold = dict(enumerate(rng.integers(3, size=min(n_gold, n_items)))) or None
    data = cm.Annotations.from_wide(votes, gold=gold, classes=[0, 1, 2])
    idata = cm.calibrate(cm.fit_em(cm.pooled_worker(data)))
    np.testing.assert_allclose(cm.label_probabilities(idata).sum(axis=1, skipna=False), 1)
    assert cm.prevalence(idata).share.sum(skipna=False) == pytest.approx(1)
