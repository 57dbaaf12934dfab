"""Labels, workers and the majority vote, on made-up posteriors wherever they can be."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crowd_models as cm
from tests.reference import annotations, honest_fit, made_up_fit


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
    fit = made_up_fit(cm.biased_worker(data), confusion=[[matrices]], prevalence=[[[0.75, 0.25]]])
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


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(1, 4))
def test_em_climbs_and_gives_finite_probabilities_on_any_small_study(seed, n_classes, per_item):
    rng = np.random.default_rng(seed)
    pairs = [(i, j) for i in range(12) for j in rng.permutation(4)[:per_item]]
    data = annotations([(*pair, rng.integers(n_classes)) for pair in pairs], 12, 4, n_classes)
    fit = cm.fit_em(cm.biased_worker(data), prior=bool(seed % 2), max_iter=20)
    assert np.isfinite(cm.label_probabilities(fit)).all(axis=None)
    assert np.diff(fit.sample_stats["objective"]).min() > -1e-9
