"""Result functions, on made-up posteriors wherever they can be."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import crowd_models as cm
from crowd_models.inference.convergence import check_mixing
from tests.reference import FIVE_VOTES, annotations, gibbs, made_up_fit


def honest_fit(data, capacity):
    capacity = np.asarray(capacity)
    prevalence = np.full((*capacity.shape[:2], 2), 0.5)
    return made_up_fit(cm.honest_worker(data), data, capacity=capacity, prevalence=prevalence)


def noisy(level, n_workers, seed=0):
    """Four chains of independent draws about ``level``, which can differ by chain."""
    noise = np.random.default_rng(seed).normal(0, 0.02, (4, 1000, n_workers))
    return np.reshape(level, (-1, 1, 1)) + noise


def test_labels_average_over_draws_and_mark_ties():
    data = annotations([(0, 0, 1), (1, 0, 0), (1, 1, 1)], 3, 2, 2)
    labels = cm.labels(honest_fit(data, [[[0.6, 0.6], [0.9, 0.9]]]))
    assert labels["label"].tolist() == [1, 0, 0]
    np.testing.assert_allclose(labels["probability"], [0.75, 0.5, 0.5])
    np.testing.assert_allclose(labels["entropy"], [0.8113, 1, 1], atol=1e-4)
    assert labels["votes"].tolist() == [1, 2, 0]
    assert labels["tie"].tolist() == [False, True, True]


def test_workers_by_hand():
    data = annotations([(0, 0, 0), (0, 1, 1), (1, 0, 1)], 2, 2, 2)
    matrices = [[[1, 0], [0, 1]], [[0.2, 0.8], [0.2, 0.8]]]
    fit = made_up_fit(
        cm.biased_worker(data), data, confusion=[[matrices]], prevalence=[[[0.75, 0.25]]]
    )
    workers = cm.workers(fit)
    assert workers["votes"].tolist() == [2, 1]
    np.testing.assert_allclose(workers["accuracy"], [1, 0.35])
    np.testing.assert_allclose(workers["information"], [0.8113, 0], atol=1e-4)
    assert cm.confusion(fit).sel(worker=1, true_class=0, given_class=1) == 0.8


def test_the_accuracy_interval_is_equal_tailed():
    data = annotations([(0, 0, 0), (1, 0, 1)], 2, 1, 2)
    workers = cm.workers(honest_fit(data, np.linspace(0, 1, 101).reshape(1, -1, 1)), ci_prob=0.8)
    np.testing.assert_allclose(workers[["accuracy_low", "accuracy_high"]], [[0.1, 0.9]])


def test_majority_vote_plain_and_weighted():
    data = annotations([(0, 0, 0), (0, 1, 1), (0, 2, 1), (0, 2, 1)], 2, 3, 2)
    np.testing.assert_allclose(cm.majority_vote(data), [[0.25, 0.75], [0.5, 0.5]])
    weighted = cm.majority_vote(data, weights={2: 0.5, 0: 6, 1: 1})
    np.testing.assert_allclose(weighted, [[0.75, 0.25], [0.5, 0.5]])
    for weights, message in [({0: 1}, "lacks the worker 1, 2"), ([1, -1, 1], "negative")]:
        with pytest.raises(ValueError, match=message):
            cm.majority_vote(data, weights=weights)


def test_evaluate_points_out_gold_and_refuses_a_list_for_other_ids():
    table = pd.DataFrame([[0, 0], [1, 1], [0, 1]], index=[1, 2, 3])
    fit = cm.fit_em(cm.honest_worker(cm.Annotations.from_wide(table, gold={1: 0, 3: 1})))
    scores = cm.evaluate(fit, {2: 1, 3: 1})
    assert scores.n_gold == 1
    assert "had 1 of them as gold" in repr(scores)
    with pytest.raises(ValueError, match=r"plain list .* no item 0"):
        cm.evaluate(fit, [0, 1, 1])


def test_evaluate_by_hand():
    table = pd.DataFrame([[0.9, 0.1], [0.5, 0.5], [1, 0], [0.3, 0.7]], list("abcd"), ["no", "yes"])
    scores = cm.evaluate(table, {"c": "yes", "a": "no", "b": "no", "z": "no"})
    assert (scores.n_items, scores.n_unmatched, scores["accuracy"]) == (3, 1, 0.5)
    assert scores.log_loss == pytest.approx(-np.log([0.9, 0.5, 1e-6]).mean())
    assert scores.brier == pytest.approx((0.02 + 0.5 + 2) / 3)
    assert scores.ece == pytest.approx(2 / 3 * 0.45)
    assert scores.recall.to_dict() == {"no": 0.75, "yes": 0}
    for truth, message in [({"z": "no"}, "No item"), ({"a": "maybe"}, "'maybe'")]:
        with pytest.raises(ValueError, match=message):
            cm.evaluate(table, truth)


def test_majority_vote_scores_as_published(data_folder):
    folder = data_folder / "benchmark"
    peers = pd.read_csv(folder / "peers.csv", index_col=["method", "dataset"])
    for name in ("rte", "MS", "trec"):
        shares = cm.majority_vote(pd.read_csv(folder / name / "label.csv"))
        scores = cm.evaluate(shares, pd.read_csv(folder / name / "truth.csv"))
        for measure, value in peers.loc["majority vote", name].items():
            assert scores[measure] == pytest.approx(value, abs=1e-4), (name, measure)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(1, 4))
def test_probabilities_are_proper_for_any_small_study(seed, n_classes, per_item):
    sizes = {"n_items": 12, "n_workers": 4, "n_classes": n_classes, "votes_per_item": per_item}
    data = cm.simulate("biased_worker", random_seed=seed, **sizes).data
    assert not data.to_frame().duplicated(["item", "worker"]).any()
    fit = cm.fit_em(cm.biased_worker(data), prior=bool(seed % 2), max_iter=20)
    probabilities = cm.label_probabilities(fit).to_numpy()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert ((probabilities > 0) & (probabilities < 1)).all()
    assert np.diff(fit.sample_stats["objective"]).min() > -1e-9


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
    for call in (cm.diagnose, lambda fit: cm.compare({"a": fit, "b": fit})):
        with pytest.raises(ValueError, match="needs draws"):
            call(point)
    assert cm.workers(point)["accuracy_low"].isna().all()


def test_only_chains_and_draws_can_be_selected(five):
    fit = honest_fit(five, noisy(0.8, 4))
    assert len(cm.labels(fit.sel(chain=[0, 1]))) == 5
    for broken in (fit.sel(worker=[0, 1]), fit.sel(chain=0), five):
        with pytest.raises(ValueError, match="fit"):
            cm.labels(broken)


def test_compare_prefers_the_model_that_made_the_votes_and_agrees_with_pymc():
    matrices = np.array([[[0.95, 0.05], [0.5, 0.5]], [[0.6, 0.4], [0.05, 0.95]]] * 3)
    data = cm.simulate("biased_worker", n_workers=6, confusion=matrices, random_seed=1).data
    models = {name: getattr(cm, name)(data) for name in ("honest_worker", "biased_worker", "glad")}
    fits = {name: gibbs(model, draws=250) for name, model in models.items()}
    table = cm.compare(fits)
    assert table.index[0] == "biased_worker"
    assert table.loc["glad", "p"] < 15  # easiness is averaged out, so it is not fitted per item

    fit, model = fits["biased_worker"], models["biased_worker"]
    pm.compute_log_likelihood(fit, model=model, compile_kwargs={"mode": "FAST_COMPILE"})
    assert table.loc["biased_worker", "elpd"] == pytest.approx(az.loo(fit).elpd, abs=0.05)
    with pytest.raises(ValueError, match="different votes"):
        cm.compare(fits | {"other": gibbs(cm.honest_worker(data.to_frame()[1:]))})
