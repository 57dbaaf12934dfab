import json
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import roots_hermitenorm

import crowd_models as cm
from crowd_models.cli import main
from tests.kinds.classes.studies import classic, two_populations
from tests.reference import gibbs, made_up_fit, nuts, tiny

PYTHON = {"mode": "FAST_COMPILE"}


def joint_by_integration(data, shares, confusion, loading):
    """p(class, votes) by item and class, from the paper's formula and Gauss-Hermite quadrature."""
    codes = data.codes
    effects, weights = roots_hermitenorm(200)
    joint = np.empty((len(data.items), len(shares)))
    for (i, k), _ in np.ndenumerate(joint):
        workers, labels = codes.worker[codes.item == i], codes.label[codes.item == i]
        rate, b = confusion[workers, k, k], loading[workers, k]
        a = stats.norm.ppf(rate) * np.sqrt(1 + b**2)
        mistake = confusion[workers, k, labels] / (1 - rate)
        right = stats.norm.cdf(a + b * effects[:, None])
        chances = np.where(labels == k, right, (1 - right) * mistake).prod(axis=1)
        joint[i, k] = (codes.gold[i] in (-1, k)) * shares[k] * (weights @ chances) / weights.sum()
    return joint


@pytest.mark.parametrize("loading_by", ["worker", "both"])
def test_likelihood_and_labels_equal_integration(loading_by):
    data = tiny()
    model = cm.correlated_worker(data, loading_by=loading_by, independent=[1])
    rng = np.random.default_rng(0)
    point = {name: x + rng.normal(0, 0.3, x.shape) for name, x in model.initial_point().items()}
    outputs = [model.observedlogp, *model.replace_rvs_by_values(model.unobserved_RVs)]
    total, *values = model.compile_fn(outputs, inputs=model.value_vars, **PYTHON)(point)
    values = {each.name: x for each, x in zip(model.unobserved_RVs, values, strict=True)}
    loading = values["worker_loading"]
    assert not loading[1].any() and loading[[0, 2, 3]].all()

    joint = joint_by_integration(data, values["prevalence"], values["confusion"], loading)
    assert total == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=1e-5)
    fit = made_up_fit(model, **{name: x[None, None] for name, x in values.items()})
    expected = joint / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(cm.label_probabilities(fit), expected, atol=1e-5)
    by_item = cm.log_likelihood(fit).log_likelihood["votes"][0, 0]
    np.testing.assert_allclose(by_item, np.log(joint.sum(axis=1))[[0, 1, 3]], atol=1e-5)


def test_the_dentists_of_qu_tan_and_kutner(data_folder):
    """The values are those of the vignette of the R package randomLCA."""
    fit = cm.fit_em(cm.correlated_worker(classic(data_folder, "dentistry")), prior=False)
    assert fit.sample_stats["objective"][-1] == pytest.approx(-7422.78, abs=0.005)
    assert fit.posterior["prevalence"][0, 0, 1] == pytest.approx(0.179, abs=5e-4)
    assert fit.posterior["loading"].item() == pytest.approx(0.704, abs=5e-4)
    published = [0.402, 0.646, 0.624, 0.418, 0.856]
    np.testing.assert_allclose(cm.workers(fit)["sensitivity"], published, atol=5e-4)
    assert cm.goodness_of_fit(fit).df == 19


@pytest.mark.slow
@pytest.mark.nightly
def test_nuts_converges_on_the_dentists_and_cross_validation_prefers_it(data_folder):
    data = classic(data_folder, "dentistry")
    correlated = nuts(cm.correlated_worker(data))
    found = cm.diagnose(correlated)
    assert found.max_r_hat <= 1.01 and found.divergences == 0
    fits = {"biased": gibbs(cm.biased_worker(data)), "correlated": correlated}
    some = {name: fit.isel(draw=slice(100), missing_dims="ignore") for name, fit in fits.items()}
    table = cm.compare(some)
    assert table.index[0] == "correlated"
    assert abs(table["elpd_diff"].iloc[1]) > 2 * table["dse"].iloc[1]


def test_it_recovers_the_sensitivity_of_tests_that_err_together(tmp_path):
    data, population = two_populations(0, repeated=0.7)
    model = cm.correlated_worker(data, groups=population, loading_by="class", independent=[2])
    fit = cm.fit_em(pickle.loads(pickle.dumps(model)))
    np.testing.assert_allclose(cm.workers(fit)["sensitivity"], [0.7, 0.7, 0.8], atol=0.07)
    assert cm.diagnose(fit).ok

    cm.save(fit, tmp_path / "fit.nc")
    loaded = cm.load(tmp_path / "fit.nc")
    assert json.loads(loaded.attrs["settings"])["independent"] == [2]
    votes = data.to_frame().query("item == 1500").assign(item=-1)
    new = cm.predict(loaded, votes, groups=pd.Series({-1: "ward"}))
    np.testing.assert_allclose(new.iloc[0], cm.label_probabilities(fit).loc[1500])


def test_simulated_votes_have_the_marginal_rates_and_the_tetrachoric_correlation():
    confusion = [[0.5, 0.5], [0.2, 0.8]]
    data, truth, _ = cm.simulate(
        "correlated_worker",
        n_items=20_000,
        n_workers=2,
        confusion=confusion,
        loading=1,
        random_seed=0,
    )
    votes = data.codes.label.reshape(-1, 2)
    assert votes[truth == 1].mean() == pytest.approx(0.8, abs=0.015)
    assert votes[truth == 0].all(axis=1).mean() == pytest.approx(1 / 3, abs=0.02)  # for ρ = 1/2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loading_by": "test"}, "loading_by must be one of"),
        ({"independent": ["ann"]}, "not in the data: 'ann'"),
        ({"independent": [0, 1, 2]}, "two workers"),
        ({"loading_prior": 0}, "positive"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(cm.InputError, match=message):
        cm.correlated_worker(tiny(), **arguments)


def test_the_command_line_takes_its_settings(tmp_path):
    two_populations(0)[0].to_frame()[::7].to_csv(tmp_path / "votes.csv", index=False)
    flags = "--model correlated_worker --method em --prior loading_by=class --prior independent=2"
    assert main(["fit", str(tmp_path / "votes.csv"), *flags.split(), "--out", str(tmp_path)]) == 0
    loading = cm.load(tmp_path / "fit.nc").posterior["worker_loading"][0, 0]
    assert (loading > 0).to_numpy().tolist() == [[True, True], [True, True], [False, False]]


def test_gibbs_is_refused_with_the_way_out():
    model = cm.correlated_worker(tiny())
    assert type(model) is pm.Model and not model.discrete_value_vars
    with pytest.raises(cm.InputError, match='method="nuts"'):
        gibbs(model)
