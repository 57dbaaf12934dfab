"""Conjugate posteriors, enumeration, published tables, and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowd_models as cm
from crowd_models._util.arrays import information
from tests.reference import (
    BY_MODEL,
    FIVE_TRUTH,
    FIVE_VOTES,
    annotations,
    compiles,
    enumerate_labels,
    gibbs,
    log_density,
    nuts,
    tiny,
)

CAN_SEE_A_LIAR = ("honest_worker", "biased_worker", "community", "glad")


def test_log_density_of_honest_worker():
    data, shares, capacity = tiny(), np.array([0.5, 0.2, 0.3]), np.array([0.9, 0.6, 0.3, 0.7])
    model = cm.honest_worker(data, capacity_prior={1: (9, 1)}, prevalence_prior=[1, 2, 3])
    expected = stats.dirichlet([1, 2, 3]).logpdf(shares)
    expected += stats.beta([2, 9, 2, 2], 1).logpdf(capacity).sum()
    expected += enumerate_labels(
        data, shares, lambda i, j, k, vote: capacity[j] if k == vote else (1 - capacity[j]) / 2
    )[0]
    assert log_density(model, prevalence=shares, capacity=capacity) == pytest.approx(expected)


def test_log_density_of_biased_worker():
    data, shares = tiny(), np.array([0.5, 0.2, 0.3])
    matrices = np.random.default_rng(0).dirichlet(np.ones(3), (4, 3))
    expected = enumerate_labels(data, shares, lambda i, j, k, vote: matrices[j, k, vote])[0]
    for k, prior in enumerate(1 + 4 * np.eye(3)):
        expected += stats.dirichlet(prior).logpdf(matrices[:, k].T).sum()
    model = cm.biased_worker(data, prevalence=shares)
    assert log_density(model, confusion=matrices) == pytest.approx(expected)


@pytest.mark.parametrize("run", [gibbs, pytest.param(nuts, marks=pytest.mark.slow)])
def test_with_all_gold_capacities_are_conjugate(run):
    data = cm.Annotations.from_wide(FIVE_VOTES, gold=dict(enumerate(FIVE_TRUTH)))
    draws = run(cm.honest_worker(data), draws=4000).posterior["capacity"]
    for worker, (a, b) in enumerate([(7, 1), (5, 3), (6, 2), (6, 2)]):
        assert (
            stats.kstest(draws[..., worker].values.ravel(), stats.beta(a, b).cdf).statistic < 0.02
        )


def spammers():
    truth = np.array([1, 0] * 4)
    votes = np.column_stack([truth, truth, truth, np.ones((8, 2), int)])
    votes[3, 1] = votes[7, 2] = 1
    return cm.Annotations.from_wide(votes), truth


def test_spammers_mislead_the_majority_but_not_the_model():
    data, truth = spammers()
    assert cm.evaluate(cm.majority_vote(data), truth).accuracy == 6 / 8
    assert cm.evaluate(cm.fit_em(cm.biased_worker(data), prior=False), truth).accuracy == 1
    idata = gibbs(cm.biased_worker(data, prevalence="uniform"))
    assert cm.evaluate(idata, truth).accuracy == 1
    bits = information(np.full(2, 0.5), cm.confusion(idata).to_numpy())
    assert bits[3:].max() < bits[:3].min()


@pytest.mark.parametrize(
    ("setting", "second", "fourth"),
    [({"prevalence": "uniform"}, 0.050, 0.405), ({"prevalence_prior": 1}, 0.471, 0.752)],
)
def test_exact_posterior_of_the_spammer_case(setting, second, fourth):
    idata = gibbs(cm.biased_worker(spammers()[0], **setting), draws=20_000, sweeps=4)
    np.testing.assert_allclose(
        cm.label_probabilities(idata)[1][[1, 3]], [second, fourth], atol=0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("capacity", "prior"),
    [
        ([0.9] * 3 + [0.6] * 5, [(9, 1)] * 3 + [(3, 2)] * 5),
        (np.linspace(0.95, 0.5, 8), (2, 1)),
    ],
    ids=["experts among novices", "from good to useless"],
)
def test_beats_the_majority_over_many_studies(capacity, prior):
    gains = []
    for seed in range(30):
        data, truth, _ = cm.simulate(
            "honest_worker", n_items=50, n_workers=8, capacity=capacity, random_seed=seed
        )
        idata = gibbs(cm.honest_worker(data, capacity_prior=prior))
        ours, majority = (cm.evaluate(r, truth).accuracy for r in (idata, cm.majority_vote(data)))
        gains.append(ours - majority)
    assert np.mean(gains) > 3 * stats.sem(gains)


@pytest.mark.parametrize("name", [case for case in BY_MODEL if case.values[0] in CAN_SEE_A_LIAR])
def test_a_worker_who_always_lies_is_found_and_used(name):
    data, truth, _ = cm.simulate(
        "honest_worker", n_items=150, n_workers=6, capacity=[0.8] * 5 + [0], random_seed=1
    )
    idata = gibbs(getattr(cm, name)(data))
    workers = cm.workers(idata)
    assert workers.loc[5, "accuracy_high"] < 0.25
    assert workers["information"].idxmax() == 5
    assert cm.evaluate(idata, truth).accuracy > cm.evaluate(cm.majority_vote(data), truth).accuracy


def test_the_anaesthetists_of_dawid_and_skene(data_folder):
    data = cm.read(data_folder / "classic" / "anesthesia.csv")
    fit = cm.fit_em(cm.biased_worker(data), prior=False)
    np.testing.assert_allclose(
        fit.posterior["prevalence"][0, 0], [0.4, 0.422, 0.112, 0.067], atol=1e-3
    )
    assert fit.sample_stats["objective"][-1] == pytest.approx(-190.731, abs=1e-3)
    diagonal = np.diag(cm.confusion(fit).sel(worker=1))
    np.testing.assert_allclose(diagonal, [0.907, 0.877, 0.661, 0.444], atol=1e-3)
    patients = "".join(cm.labels(fit)["label"].astype(str))
    assert patients == "142222132243121111222222112111131224233111212"


def test_the_dentists_of_espeland_and_handelman(data_folder):
    grouped = pd.read_csv(data_folder / "classic" / "caries.csv")
    teeth = grouped.loc[grouped.index.repeat(grouped.pop("n"))].reset_index(drop=True)
    fit = cm.fit_em(cm.biased_worker(cm.Annotations.from_wide(teeth)), prior=False)
    assert fit.sample_stats["objective"][-1] == pytest.approx(-7410.942, abs=1e-3)
    sensitivity = cm.confusion(fit).sel(true_class=2, given_class=2)
    np.testing.assert_allclose(sensitivity, [0.404, 0.706, 0.591, 0.485, 0.913], atol=1e-3)


def test_an_item_with_thousands_of_split_votes():
    data = annotations([(0, j, j % 2) for j in range(2500)], 1, 2500, 2)
    fit = cm.fit_em(cm.honest_worker(data), max_iter=2)
    assert np.isfinite(fit.sample_stats["objective"]).all()
    np.testing.assert_allclose(cm.label_probabilities(fit), 0.5, atol=1e-6)


@compiles("glad")
def test_glad_finds_hard_items():
    data, _, drawn = cm.simulate("glad", n_items=60, n_workers=60, random_seed=1)
    fit = cm.fit_em(cm.glad(data)).posterior
    for name, least in (("easiness", 0.7), ("ability", 0.85)):
        assert stats.spearmanr(fit[name][0, 0], drawn[name]).statistic > least


@compiles("mace")
def test_mace_finds_habits():
    data, _, drawn = cm.simulate("mace", n_items=3000, n_classes=3, random_seed=1)
    fit = cm.fit_em(cm.mace(data)).posterior
    np.testing.assert_allclose(fit["competence"][0, 0], drawn["competence"], atol=0.04)
    assert np.abs(fit["habit"][0, 0] - drawn["habit"]).mean() < 0.04


@compiles("pooled_worker")
def test_maximum_likelihood_does_not_pool_and_says_so():
    data = cm.simulate("honest_worker", n_workers=5, capacity=0.8, random_seed=1).data
    pooled, free = (cm.fit_em(f(data), prior=False) for f in (cm.pooled_worker, cm.biased_worker))
    np.testing.assert_allclose(cm.confusion(pooled), cm.confusion(free), atol=1e-6)
    assert pooled.posterior["pooling"] == 0
    for name in "skill", "conformity", "habit", "mistakes", "crowd_skill":
        assert pooled.posterior[name].isnull().all()
