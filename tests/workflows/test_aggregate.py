"""The recommended fit, and the sampler behind it."""

import numpy as np
import pandas as pd
import pytest
from pytensor.compile.maker import FunctionMaker
from scipy.special import digamma

import crowd_models as cm
from crowd_models._util.budget import Budget
from crowd_models.kernels import pooling


def test_two_spammers_do_not_outvote_three_good_workers():
    truth = np.array([1, 0] * 4)
    votes = np.column_stack([truth, truth, truth, np.ones((8, 2), int)])
    votes[3, 1] = votes[7, 2] = 1
    idata = cm.aggregate(cm.Annotations.from_wide(votes), random_seed=0)
    assert cm.labels(idata).label.tolist() == truth.tolist()


@pytest.mark.filterwarnings("ignore:The (chains|draws)")
def test_it_beats_majority_vote_on_small_studies():
    rng, lead = np.random.default_rng(0), []
    for _ in range(12):
        n_items, n_workers = rng.integers((20, 3), (51, 8))
        sizes = {"n_items": n_items, "n_workers": n_workers, "n_classes": 3}
        capacity = rng.uniform(0.4, 0.95, n_workers)
        data, truth, _ = cm.simulate("honest_worker", **sizes, capacity=capacity, random_seed=rng)
        results = cm.aggregate(data, random_seed=rng), cm.majority_vote(data)
        lead.append(np.subtract(*(cm.evaluate(result, truth).accuracy for result in results)))
    assert np.mean(lead) > 0.01


@pytest.mark.filterwarnings("error::UserWarning")
def test_rte_gets_labels_and_probabilities_that_beat_the_peers(data_folder):
    folder = data_folder / "benchmark"
    idata = cm.aggregate(pd.read_csv(folder / "rte" / "label.csv"), random_seed=0)
    scores = cm.evaluate(idata, pd.read_csv(folder / "rte" / "truth.csv"))
    peers = pd.read_csv(folder / "peers.csv").query("dataset == 'rte'")
    assert scores.accuracy >= 0.925
    assert scores.log_loss < peers.log_loss.min()
    assert scores.ece < peers.ece.min()
    diagnosis = cm.diagnose(idata)
    assert diagnosis.ok
    assert diagnosis.correlated


def test_the_method_follows_the_size_and_nothing_is_compiled_by_pytensor(monkeypatch):
    data = cm.simulate("biased_worker", n_items=500, n_classes=3, random_seed=1).data
    monkeypatch.setattr(FunctionMaker, "__init__", lambda *_, **__: pytest.fail("compiled"))
    small = cm.aggregate(data, random_seed=0)
    monkeypatch.setattr(Budget, "default_sweep", data.n_votes)
    large = cm.aggregate(data)
    assert "Gibbs" in small.attrs["summary"]
    assert "EM" in large.attrs["summary"]
    assert large.attrs["converged"]
    assert (cm.labels(small).label == cm.labels(large).label).mean() > 0.98


def test_a_seed_repeats_the_result():
    data = cm.simulate("honest_worker", n_items=40, random_seed=2).data
    first, second = (cm.label_probabilities(cm.aggregate(data, random_seed=5)) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("votes", [3, 400])
def test_the_restaurant_opens_the_right_number_of_tables(votes):
    rng, parts, floor = np.random.default_rng(0), (1.5, 0.5, 0.2), 0.3
    expected = np.array(parts) * (digamma(2.5 + votes) - digamma(2.5))
    drawn = np.array([pooling._tables(rng, votes, parts, floor) for _ in range(3000)])
    assert (abs(drawn.mean(axis=0) - expected) < 4 * drawn.std(axis=0) / 3000**0.5).all()
    np.testing.assert_allclose(pooling._tables(None, votes, parts, floor), expected)
