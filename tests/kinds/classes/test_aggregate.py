"""The recommended fit, and the sampler behind it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pytensor.compile.maker import FunctionMaker
from scipy.special import digamma

import crowd_models as cm
from crowd_models._util.work import Budget
from crowd_models.kinds.classes.kernels import pooling
from tests.crowds import accuracy, independent, quick


def test_two_spammers_do_not_outvote_three_good_workers():
    truth = np.array([1, 0] * 4)
    votes = np.column_stack([truth, truth, truth, np.ones((8, 2), int)])
    votes[3, 1] = votes[7, 2] = 1
    idata = cm.aggregate(cm.Annotations.from_wide(votes), prevalence="uniform", random_seed=0)
    assert cm.labels(idata).label.tolist() == truth.tolist()


def test_it_beats_majority_vote_on_small_studies():
    rng, lead = np.random.default_rng(0), []
    for _ in range(60):
        n_items, n_workers = rng.integers((20, 3), (51, 8))
        truth = rng.integers(3, size=n_items)
        votes = independent(rng, truth, rng.uniform(0.4, 0.95, n_workers), 3)
        lead.append(accuracy(quick(votes), truth) - accuracy(votes, truth))
    assert np.mean(lead) > 0.01


@pytest.mark.filterwarnings("error::UserWarning")
def test_rte_gets_labels_and_probabilities_that_beat_the_peers(data_folder):
    folder = data_folder / "benchmark"
    idata = cm.aggregate(pd.read_csv(folder / "rte" / "label.csv"), random_seed=0)
    scores = cm.evaluate(idata, pd.read_csv(folder / "rte" / "truth.csv"))
    peers = pd.read_csv(folder / "peers.csv").query("dataset == 'rte'")
    assert scores.accuracy > peers.set_index("method").accuracy["majority vote"] + 0.02
    assert scores.log_loss < peers.log_loss.min()
    assert scores.brier < peers.brier.min()
    diagnosis = cm.diagnose(idata)
    assert diagnosis.ok
    assert diagnosis.correlated


def test_the_method_follows_the_size_and_nothing_is_compiled_by_pytensor(monkeypatch):
    data = cm.simulate("biased_worker", n_items=500, n_classes=3, random_seed=1).data
    monkeypatch.setattr(FunctionMaker, "__init__", lambda *_, **__: pytest.fail("compiled"))
    small = cm.aggregate(data, random_seed=0)
    monkeypatch.setattr(Budget, "default_sweep", data.n_votes)
    large = cm.aggregate(data)
    assert small.attrs["method"] == "gibbs" and small.posterior.sizes["chain"] == 4
    assert large.attrs["method"] == "em" and large.attrs["converged"]
    assert "Gibbs" in small.attrs["summary"] and "Gibbs" not in large.attrs["summary"]
    # The labels come from EM's estimate either way. The workers' figures come from the draws.
    pd.testing.assert_frame_equal(*map(cm.label_probabilities, (small, large)))
    np.testing.assert_allclose(cm.workers(small).accuracy, cm.workers(large).accuracy, atol=0.02)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=200)
    return cm.Annotations.from_wide(independent(rng, truth, [0.8] * 5)), pd.Series(truth)


def test_the_advice_in_a_warning_can_be_followed(study):
    with pytest.warns(cm.ConvergenceWarning, match="draws=") as caught:
        short = cm.aggregate(study[0], draws=20, random_seed=0)
    assert {warning.filename for warning in caught} == {__file__}
    assert short.posterior.sizes["draw"] == 20
    with warnings.catch_warnings(action="error"):
        cm.aggregate(study[0], draws=1000, random_seed=0)


def test_priors_reach_the_labels_and_last_through_an_update(study):
    data, truth = study
    plain, sceptical = quick(data), quick(data, prevalence={0: 0.95, 1: 0.05}, habit_prior=2)
    assert (
        cm.label_probabilities(sceptical)[1].mean() < cm.label_probabilities(plain)[1].mean() - 0.05
    )
    with pytest.warns(UserWarning) as caught:
        again = cm.update(sceptical, gold=truth[:3])
    said = " ".join(str(warning.message) for warning in caught)
    assert "every worker to be worse than chance" in said and "two camps" not in said
    assert (again.attrs["method"], again.attrs["settings"]) == ("em", sceptical.attrs["settings"])


def test_update_takes_an_experts_answers_and_corrections(study):
    data, truth = study
    reviewed = cm.update(quick(data), gold=truth[:30])
    expected = quick(cm.Annotations.from_long(data.to_frame(), gold=truth[:30]))
    pd.testing.assert_frame_equal(cm.labels(reviewed), cm.labels(expected))
    with warnings.catch_warnings(record=True) as caught:
        corrected = cm.update(reviewed, gold={4: 1 - truth[4]})
    assert "Replaced the earlier gold label of item 4" in str(caught[0].message)
    assert cm.labels(corrected).label[:30].ne(truth[:30]).sum() == 1


def test_gold_can_be_a_mapping_of_columns(study):
    data, truth = study
    columns = {"item": [0, 1], "truth": [1 - truth[0], truth[1]]}
    labels = cm.labels(quick(cm.Annotations.from_long(data.to_frame(), gold=columns)))
    assert labels.label[:2].tolist() == columns["truth"]
    assert labels.probability[:2].tolist() == [1, 1]


def test_a_note_in_attrs_does_not_change_what_update_fits(study):
    idata = cm.fit_em(cm.biased_worker(study[0]))
    idata.attrs |= {"summary": "my notes", "calibration": "to do"}
    again = cm.update(idata, gold=study[1][:3])
    assert again.attrs["model"] == "biased_worker" and "calibrated" not in again.children


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: cm.aggregate(data, method="vb"), "gibbs, nuts, em"),
        (lambda data: cm.aggregate(data, method="em", draws=10), "draws cannot be used"),
        (lambda data: cm.aggregate(data, seed=1), "no argument 'seed'"),
        (lambda data: cm.aggregate(data, draws=0), "draws must be"),
        (lambda data: cm.aggregate(data, prevalence_prior=-1), "prevalence_prior must be positive"),
        (lambda data: cm.update(quick(data)), "new votes, gold, or both"),
        (lambda data: cm.update(quick(data), gold={999: 1}), "999"),
    ],
)
def test_bad_options_name_their_cause(study, call, message):
    with pytest.raises(cm.InputError, match=message):
        call(study[0])


def test_a_seed_repeats_the_result():
    data = cm.simulate("honest_worker", n_items=40, random_seed=2).data
    first, second = (cm.workers(cm.aggregate(data, random_seed=5)) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("votes", [3, 400])
def test_the_restaurant_opens_the_right_number_of_tables(votes):
    rng, parts, floor = np.random.default_rng(0), (1.5, 0.5, 0.2), 0.3
    expected = np.array(parts) * (digamma(2.5 + votes) - digamma(2.5))
    drawn = np.array([pooling._tables(rng, votes, parts, floor) for _ in range(3000)])
    assert (abs(drawn.mean(axis=0) - expected) < 4 * drawn.std(axis=0) / 3000**0.5).all()
