"""A rate that is fixed, a prior for each group, and designs that only priors identify."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowd_models as cm
from tests.kinds.classes.studies import JOSEPHS_PRIORS, strongyloides, two_populations
from tests.reference import gibbs, log_density, nuts

PERFECTLY_SPECIFIC = {"stool": [[1, 0], [2, 3]]}


def test_josephs_priors_identify_two_tests_and_the_default_ones_do_not():
    idata = gibbs(cm.biased_worker(strongyloides(), confusion_prior=JOSEPHS_PRIORS), draws=4000)
    assert idata.posterior["prevalence"][..., 1].median() == pytest.approx(0.772, abs=0.015)
    found = cm.diagnose(idata)
    assert found.ok and "only as good as they are" in str(found)
    assert "unidentified" in cm.diagnose(cm.fit_em(cm.biased_worker(strongyloides()))).codes


def test_insensitive_tests_of_a_common_disease_are_not_mirrored():
    rng = np.random.default_rng(0)
    ill = rng.random((3000, 1)) < 0.85
    data = cm.Annotations.from_wide(1 * (rng.random((3000, 4)) < np.where(ill, 0.3, 0.01)))
    fit = cm.fit_em(cm.biased_worker(data, confusion_prior=[[99, 1], [70, 30]]))
    assert cm.workers(fit)["accuracy"].max() < 0.45
    assert "mirrored" not in cm.diagnose(fit).codes


def exact_means():
    """Of the prevalence and the stool's sensitivity, by importance sampling from the prior."""
    rng = np.random.default_rng(0)
    ill, stool, serology, false = rng.beta([1, 3, 5, 1], [1, 2, 1, 5], (1_000_000, 4)).T
    missed = ill * (1 - stool)
    cells = [ill * stool * serology, missed * serology + (1 - ill) * false]
    cells += [ill * stool * (1 - serology), missed * (1 - serology) + (1 - ill) * (1 - false)]
    weights = np.exp([38, 87, 2, 35] @ np.log(cells))
    return np.average([ill, stool], axis=1, weights=weights)


@pytest.mark.parametrize("run", [gibbs, pytest.param(nuts, marks=pytest.mark.slow)])
def test_a_rate_can_be_fixed_at_one(run):
    idata = run(cm.biased_worker(strongyloides(), confusion_prior=PERFECTLY_SPECIFIC), draws=2000)
    stool = idata.posterior["confusion"].sel(worker="stool")
    np.testing.assert_allclose(stool[..., 0, 0], 1, atol=1e-12)
    means = idata.posterior["prevalence"][..., 1].mean(), stool[..., 1, 1].mean()
    np.testing.assert_allclose(means, exact_means(), atol=0.02)
    assert cm.label_probabilities(idata)[1][:38].min() > 1 - 1e-9


@pytest.mark.parametrize("factory", [cm.biased_worker, cm.correlated_worker])
def test_a_fixed_rate_stays_fixed_at_the_maximum_and_frees_a_degree(factory):
    data, population = two_populations(0)
    model = factory(data, groups=population, confusion_prior={2: [[1, 0], [1, 1]]})
    fit = cm.fit_em(model, prior=False)
    assert cm.workers(fit)["specificity"][2] == pytest.approx(1, abs=1e-9)
    assert cm.goodness_of_fit(fit).df == (7 if factory is cm.biased_worker else 6)


def test_votes_that_a_fixed_rate_rules_out_are_refused():
    impossible = PERFECTLY_SPECIFIC | {"serology": [[5, 1], [0, 1]]}
    with pytest.raises(cm.InputError, match="items 125, 126"):
        cm.biased_worker(strongyloides(), confusion_prior=impossible)
    with pytest.raises(cm.InputError, match="positive"):
        cm.biased_worker(strongyloides(), confusion_prior=(0, 1))


def test_each_group_can_have_its_own_prior():
    truth = [0, 0, 0, 1, 1, 1, 1, 0]
    data = cm.Annotations.from_wide(np.column_stack([truth, truth]), gold=truth)
    groups = pd.Series(list("aaaabbbb"))
    model = cm.honest_worker(data, groups=groups, prevalence_prior={"b": {0: 9, 1: 2}})
    idata = gibbs(model, draws=2000)
    for group, exact in ("a", stats.beta(2, 4)), ("b", stats.beta(5, 10)):
        draws = idata.posterior["group_prevalence"].sel(group=group, true_class=1)
        assert stats.kstest(draws.to_numpy().ravel(), exact.cdf).statistic < 0.03

    def density(share):
        shares = np.array([[0.5, 0.5], [1 - share, share]])
        return log_density(model, group_prevalence=shares, capacity=np.full(2, 0.8))

    exact = stats.beta(5, 10).logpdf
    assert density(0.6) - density(0.3) == pytest.approx(exact(0.6) - exact(0.3))
    point = cm.update(cm.fit_em(model), gold={0: 0})
    assert point.posterior["group_prevalence"][0, 0, 1, 1] == pytest.approx(1 / 3)
    with pytest.raises(cm.InputError, match="needs groups"):
        cm.honest_worker(data, prevalence_prior={"b": [9, 2]})
