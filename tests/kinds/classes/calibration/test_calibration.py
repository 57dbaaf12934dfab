"""Calibrated label probabilities."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import crowd_models as cm
from benchmarks.panels import panel
from crowd_models.kinds.classes.models import MODEL_NAMES, model_named
from tests.crowds import accuracy, independent, quick
from tests.reference import compiles, made_up_fit

HARD = {"accuracy": [0.9] * 7, "hard": 0.3}


def fit(data):
    return cm.fit_em(cm.biased_worker(data))


@pytest.fixture(scope="module")
def hard():
    data, truth = panel(0, **HARD, shares=(0.2, 0.3, 0.5))
    idata = fit(data)
    return data, truth, idata, cm.calibrate(idata)


def mean_scores(judges, n_gold=0):
    """Over seeds, on the items that are not gold: of the posterior, and calibrated."""
    rows = []
    for seed in range(6):
        data, truth = panel(seed, n_gold=n_gold, **judges)
        idata = fit(data)
        rows.append(
            [
                pd.Series(dict(cm.evaluate(each, truth[n_gold:])))
                for each in (idata, cm.calibrate(idata))
            ]
        )
    return [pd.DataFrame(each).drop(columns="recall").mean() for each in zip(*rows, strict=True)]


def test_misleading_items_do_not_get_certainty():
    before, after = mean_scores(HARD | {"shares": (0.2, 0.3, 0.5)})
    assert after.log_loss < 0.6 * before.log_loss
    assert after.ece < 0.6 * before.ece


def test_copies_do_not_outvote_the_others():
    before, after = mean_scores({"copying": [range(5)], "fidelity": 1})
    # Five independent judges who are right 75% of the time have a majority right 89.6% of the time.
    assert before.accuracy < 0.78
    assert after.accuracy > 0.88
    assert after.log_loss < 0.3 < 0.6 < before.log_loss


def test_gold_shows_what_votes_cannot():
    judges = {"accuracy": [0.9] * 7, "hard": 0.15, "lure": 1, "n_items": 2000}
    assert mean_scores(judges)[1].ece > 0.1
    assert mean_scores(judges, n_gold=500)[1].ece < 0.06


@pytest.mark.parametrize("n_gold", [20, 100])
def test_random_gold_does_no_harm_to_a_crowd_that_needs_none(n_gold):
    judges = {"accuracy": [0.9, 0.8, 0.7, 0.7, 0.6]}
    without, given = mean_scores(judges)[1], mean_scores(judges, n_gold)[1]
    assert given.accuracy > without.accuracy - 0.01
    assert given.log_loss < without.log_loss + 0.02


def test_gold_finds_the_camp_that_is_right():
    scores = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth, lure = rng.integers(2, size=(2, 600))
        votes = np.column_stack(
            [independent(rng, truth, [0.85] * 3), independent(rng, lure, [0.85] * 6)]
        )
        idata = quick(votes, dict(enumerate(truth[:100])))
        rated = cm.workers(idata)
        np.testing.assert_allclose(
            rated.gold_accuracy, (votes == truth[:, None])[:100].mean(axis=0)
        )
        assert (rated.gold_votes == 100).all()
        scores.append(
            [accuracy(quick(votes), truth), accuracy(idata, truth), *rated.accuracy[[0, 8]]]
        )
    blind, guided, good, lured = np.mean(scores, axis=0)
    assert blind < 0.8 and guided > 0.9
    assert (good, lured) == pytest.approx((0.85, 0.5), abs=0.05)


def batch(rows):
    """One item per list of (worker, label)."""
    votes = [(10_000 + i, worker, label) for i, row in enumerate(rows) for worker, label in row]
    return pd.DataFrame(votes, columns=["item", "worker", "label"])


@pytest.mark.parametrize("n_gold", [0, 60])
@pytest.mark.parametrize("shares", [(0.1, 0.9), (0.1, 0.2, 0.3, 0.4)])
def test_a_vote_that_agrees_never_lowers_a_probability(shares, n_gold):
    rng, judges = np.random.default_rng(0), np.linspace(0.6, 0.95, 9)
    idata = quick(
        panel(0, shares=shares, accuracy=judges, hard=0.3, copying=[(0, 1)], n_gold=n_gold)[0]
    )
    voters = [rng.permutation(10)[: rng.integers(2, 7)] for _ in range(2000)]  # worker 9 is new
    rows = [[(j, rng.integers(len(shares))) for j in some[1:]] for some in voters]
    before = cm.predict(idata, batch(rows)).to_numpy()
    label = before.argmax(axis=1)
    more = [[*row, (some[0], k)] for row, some, k in zip(rows, voters, label, strict=True)]
    after = cm.predict(idata, batch(more)).to_numpy()
    assert (after[np.arange(2000), label] >= before.max(axis=1)).all()


def test_there_is_no_cap(hard):
    rows = [[(100 + j, 2) for j in range(n)] for n in (1, 10, 100, 1000)]
    sure = cm.predict(hard[3], batch(rows))[2]
    assert sure.is_monotonic_increasing and sure.iloc[-1] > 0.9999


def test_there_is_no_cliff_as_workers_grow_correlated():
    sure = [
        cm.labels(quick(panel(0, accuracy=[0.8] * 7, hard=h)[0])).probability.mean()
        for h in np.linspace(0, 0.3, 31)
    ]
    assert sure[0] - sure[-1] > 0.05
    assert np.abs(np.diff(sure)).max() < 0.015


def test_an_item_without_votes_gets_the_class_shares():
    rng = np.random.default_rng(0)
    votes = independent(rng, (rng.random(1000) < 0.9).astype(int), [0.9] * 5).astype(float)
    votes[0] = np.nan
    assert cm.label_probabilities(quick(votes)).loc[0, 1] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("method", [None, "em"])
def test_workers_confusion_shares_and_draws_tell_one_story(method):
    idata = quick(panel(0, **HARD)[0], method=method)
    table, matrices = cm.workers(idata), cm.confusion(idata).to_numpy()
    drawn = idata.posterior["confusion"].mean(("chain", "draw"))
    np.testing.assert_allclose(matrices, drawn, atol=1e-5)
    np.testing.assert_allclose(table.sensitivity, matrices[:, 1, 1], atol=1e-5)
    np.testing.assert_allclose(table.specificity, matrices[:, 0, 0], atol=1e-5)
    assert table.accuracy.between(table.accuracy_low, table.accuracy_high).all()
    shares = idata.posterior["prevalence"].mean(("chain", "draw"))
    np.testing.assert_allclose(cm.prevalence(idata).share, shares, atol=0.005)
    posterior = cm.label_probabilities(idata, calibrated=False)
    assert (posterior.idxmax(axis=1) == cm.labels(idata).label).mean() > 0.98


def test_workers_and_confusion_agree_after_gold_has_corrected_them():
    idata = quick(panel(0, accuracy=[0.9] * 7, hard=0.2, lure=1, n_gold=200)[0])
    table = cm.workers(idata)
    np.testing.assert_allclose(table.sensitivity, cm.confusion(idata)[:, 1, 1])
    assert table.accuracy.mean() == pytest.approx(0.8 * 0.9 + 0.2 * 0.1, abs=0.05)


@compiles("biased_worker")
def test_a_prior_by_worker_is_kept():
    """Joseph, Gyorkos and Coupal 1995: two tests, which only their priors identify."""
    table = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [38, 87, 2, 35], axis=0)
    prior = [[[71.25, 3.75], [13.31, 4.44]], [[4.1, 1.76], [5.49, 21.96]]]
    model = cm.biased_worker(cm.Annotations.from_wide(table), confusion_prior=prior)
    idata = cm.sample(model, method="gibbs", random_seed=0, progressbar=False)
    calibrated = cm.calibrate(idata)
    assert cm.prevalence(calibrated).share[1] == pytest.approx(0.76, abs=0.03)
    np.testing.assert_allclose(cm.workers(calibrated).specificity, cm.workers(idata).specificity)


@pytest.mark.parametrize("seed", range(3))
def test_a_prior_by_item_is_kept(seed):
    rng = np.random.default_rng(seed)
    rows = rng.beta(0.15, 0.15, 1000).clip(0.01, 0.99)
    truth = (rng.random(1000) < rows).astype(int)
    data = cm.Annotations.from_wide(votes := independent(rng, truth, [0.7] * 3))
    confusion = np.tile([[0.7, 0.3], [0.3, 0.7]], (3, 1, 1))
    with pm.Model() as model:
        cm.observe_votes(data, prevalence=np.column_stack([1 - rows, rows]), confusion=confusion)
    values = {name: model[name].eval()[None, None] for name in ("prevalence", "confusion")}
    idata = made_up_fit(model, **values)
    assert accuracy(cm.calibrate(idata), truth) > accuracy(idata, truth) - 0.01
    assert accuracy(idata, truth) > accuracy(votes, truth) + 0.1


@pytest.mark.parametrize("name", [pytest.param(name, marks=compiles(name)) for name in MODEL_NAMES])
def test_every_model_can_be_calibrated(name, hard):
    data, truth, *_ = hard
    idata = cm.fit_em(model_named(name).factory(data), max_iter=30)
    assert cm.evaluate(cm.calibrate(idata), truth).log_loss < cm.evaluate(idata, truth).log_loss


def test_the_fit_and_its_posterior_are_left_alone(hard):
    _, _, idata, calibrated = hard
    assert "calibration" not in idata.attrs
    assert "calibrated" not in idata.children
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
    damaged["calibrated"] = damaged["calibrated"].to_dataset().isel(confusion_values_0=slice(2))
    with pytest.raises(ValueError, match="calibration does not match"):
        cm.label_probabilities(damaged)


@pytest.mark.filterwarnings("ignore:No item has votes from two workers")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=30)
@given(
    n_items=st.integers(1, 60),
    n_workers=st.integers(1, 6),
    gaps=st.sampled_from([0, 0.3, 0.8]),
    n_gold=st.integers(0, 60),
    used=st.integers(1, 3),
)
@pytest.mark.slow
def test_any_table_gets_probabilities_and_shares(n_items, n_workers, gaps, n_gold, used):
    rng = np.random.default_rng(n_items)
    votes = rng.integers(used, size=(n_items, n_workers)).astype(float)
    votes[(rng.random(votes.shape) < gaps) & (np.arange(votes.size) > 0).reshape(votes.shape)] = (
        np.nan
    )
    gold = dict(enumerate(rng.integers(3, size=min(n_gold, n_items)))) or None
    data = cm.Annotations.from_wide(votes, gold=gold, classes=[0, 1, 2])
    idata = cm.calibrate(cm.fit_em(cm.pooled_worker(data), max_iter=50))
    np.testing.assert_allclose(cm.label_probabilities(idata).sum(axis=1, skipna=False), 1)
    assert cm.prevalence(idata).share.sum(skipna=False) == pytest.approx(1)
    assert cm.workers(idata).loc[:, :"information"].notna().all(axis=None)
    assert cm.diagnose(quick(data)).independent_votes >= 1
    assert cm.next_votes(idata, 3).score.notna().all()
