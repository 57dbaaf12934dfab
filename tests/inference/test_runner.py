import os
import signal
import subprocess
import sys
import time

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy.special import softmax

import crowd_models as cm
from crowd_models.inference.ops import ItemLogLikelihood
from crowd_models.kinds.classes import em
from tests.reference import gibbs, nuts, tiny


@pytest.fixture(scope="module")
def data():
    capacity = [0.9, 0.8, 0.8, 0.7, 0.6]
    return cm.simulate(
        "honest_worker", n_items=60, n_workers=5, capacity=capacity, random_seed=1
    ).data


@pytest.mark.slow
def test_nuts_is_reproducible_and_its_result_can_be_saved(data, tmp_path):
    idata = nuts(cm.biased_worker(data))
    assert (
        nuts(cm.biased_worker(data), cores=1)
        .posterior.to_dataset()
        .equals(idata.posterior.to_dataset())
    )
    cm.save(idata, tmp_path / "fit.nc")
    assert cm.load(tmp_path / "fit.nc").equals(idata)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", "numpyro"])
def test_result_functions_read_the_draws_of_pm_sample(data, sampler):
    model = cm.biased_worker(data)
    idata = pm.sample(model=model, nuts_sampler=sampler, chains=2, random_seed=1, progressbar=False)
    np.testing.assert_allclose(*map(cm.label_probabilities, (idata, gibbs(model))), atol=0.05)
    assert cm.diagnose(idata).divergences == 0
    assert idata.observed_data["votes"].dims == ("vote",)
    assert az.loo(cm.log_likelihood(idata), pointwise=True).elpd_i.sizes == {"item": 60}
    pm.compute_log_likelihood(idata, model=model, compile_kwargs={"mode": "FAST_COMPILE"})
    assert "vote" not in idata.log_likelihood.dims


@pytest.mark.slow
def test_a_model_of_ones_own_gets_the_runner_and_the_results(data):
    with pm.Model(coords={"worker": data.workers}) as model:
        capacity = pm.Beta("right", 2, 1, dims="worker")[:, None, None]
        cm.observe_votes(
            data, prevalence=[0.5, 0.5], confusion=pt.where(np.eye(2), capacity, 1 - capacity)
        )
    ours, built_in = nuts(model), gibbs(cm.honest_worker(data, prevalence="uniform"))
    np.testing.assert_allclose(
        *(cm.workers(fit)["accuracy"] for fit in (ours, built_in)), atol=0.015
    )
    assert cm.diagnose(ours).max_r_hat < 1.01
    with pytest.raises(ValueError, match="your own"):
        gibbs(model)


def add_potential(model):
    with model:
        pm.Potential("pull", -model["capacity"].sum())
    return model


def add_observation(model):
    with model:
        pm.Binomial("exam", 10, model["capacity"][0], observed=3)
    return model


def change_votes(model):
    pm.set_data({"vote_label": 1 - model["vote_label"].get_value()}, model=model)
    return model


def fix_prevalence(model):
    return pm.do(model, {"prevalence": np.array([0.9, 0.1])})


@pytest.mark.parametrize("change", [add_potential, add_observation, change_votes, fix_prevalence])
def test_a_changed_model_is_refused(data, change):
    with pytest.raises(ValueError, match="changed"):
        gibbs(change(cm.honest_worker(data)))


@pytest.mark.slow
def test_the_mode_of_a_changed_model_is_found_by_its_gradient(data):
    found = cm.fit_em(fix_prevalence(cm.honest_worker(data)))
    expected = cm.fit_em(cm.honest_worker(data, prevalence=[0.9, 0.1]))
    np.testing.assert_allclose(*(f.posterior["capacity"] for f in (found, expected)), atol=1e-3)
    with pytest.raises(ValueError, match="changed"):
        cm.fit_em(change_votes(cm.honest_worker(data)))


@pytest.mark.slow
def test_nuts_follows_a_change(data):
    idata = nuts(fix_prevalence(cm.honest_worker(data)))
    expected = gibbs(cm.honest_worker(data, prevalence=[0.9, 0.1]))
    np.testing.assert_allclose(*map(cm.label_probabilities, (idata, expected)), atol=0.05)
    assert idata.attrs["settings"] == "null"


def test_gibbs_records_an_added_deterministic(data):
    with cm.honest_worker(data) as model:
        pm.Deterministic("best", model["capacity"].max())
    posterior = gibbs(model).posterior
    np.testing.assert_allclose(posterior["best"], posterior["capacity"].max("worker"))


def test_votes_set_out_of_range_raise_instead_of_reading_memory(data):
    model = cm.honest_worker(data)
    pm.set_data({"vote_worker": np.full(data.n_votes, 10**6)}, model=model)
    with pytest.raises(ValueError, match="do not fit"):
        model.compile_logp(mode="FAST_COMPILE")(model.initial_point())


def test_the_gradient_of_a_weighted_sum_of_items():
    table, weights = pt.dmatrix(), np.array([2.0, -3.0])
    codes = [np.array(codes, "int32") for codes in ([0, 1, 3], [0, 0, 1], [-1, -1], [])]
    cost = ItemLogLikelihood()(np.array([[0.5, 0.5]]), table, *codes) @ weights
    values = np.array([[0.9, 0.2], [0.3, 0.6]])
    first, second = softmax(np.log([values[0], values.prod(axis=0)]), axis=1) * weights[:, None]
    gradient = pt.grad(cost, table).eval({table: values}, mode="FAST_COMPILE")
    np.testing.assert_allclose(gradient, [first + second, second] / values)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("method", ["gibbs", "nuts"])
@pytest.mark.usefixtures("hears_ctrl_c")
def test_ctrl_c_while_sampling_gives_no_result(method):
    """The first run compiles, so that the second, which would take hours, is soon sampling."""
    program = f"""
import nutpie
import crowd_models as cm
from crowd_models.kinds.classes import sampling
model = cm.biased_worker(cm.simulate("honest_worker", n_items=20_000, random_seed=1).data)
cm.sample(model, method="{method}", tune=1, draws=1, sweeps=1, progressbar=False)

def announcing(function):
    def announced(*args, **kwargs):
        print("sampling", flush=True)
        return function(*args, **kwargs)
    return announced

nutpie.sample = announcing(nutpie.sample)
sampling.run_chains = announcing(sampling.run_chains)
cm.sample(model, method="{method}", tune=500_000, max_bytes=1e10, chains=2, progressbar=False)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"sampling\n"
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=20) == -signal.SIGINT
        finally:
            process.kill()


def test_warns_when_chains_are_too_short(data):
    with pytest.warns(cm.ConvergenceWarning, match="ESS"):
        gibbs(cm.honest_worker(data), draws=20)


def test_warns_when_workers_never_meet():
    votes = pd.DataFrame({"item": range(6), "worker": [0, 1] * 3, "label": [0, 0, 1] * 2})
    with pytest.warns(UserWarning, match="cannot be learned"):
        cm.fit_em(cm.honest_worker(votes))


def test_draws_are_thinned_to_the_budget_or_refused(data):
    model, bytes_per_draw = cm.biased_worker(data), 8 * 4 * 22
    with pytest.warns(UserWarning, match="one in 4: 250 per chain"):
        idata = gibbs(model, max_bytes=250 * bytes_per_draw)
    assert idata.posterior.sizes["draw"] == 250
    assert "One draw in 4" in repr(cm.diagnose(idata))
    for run in (gibbs, nuts):
        with pytest.raises(ValueError, match=r"GB.*fit_em.*honest_worker"):
            run(model, max_bytes=10 * bytes_per_draw)


def test_sweeps_are_added_until_the_chains_mix():
    study = cm.simulate("honest_worker", n_items=2000, n_workers=4, capacity=0.68, random_seed=1)
    model = cm.biased_worker(study.data)
    with pytest.warns(cm.ConvergenceWarning, match="ESS"):
        gibbs(model, sweeps=1)
    idata = gibbs(model)
    assert idata.attrs["sweeps"] > 1
    assert cm.diagnose(idata).max_r_hat <= 1.01


def test_em_gives_the_same_answer_in_parts(data, monkeypatch):
    whole = cm.fit_em(cm.biased_worker(data), max_iter=20, tol=0)
    monkeypatch.setattr(em, "_VOTES_PER_SHARD", 50)
    parts = cm.fit_em(cm.biased_worker(data), max_iter=20, tol=0)
    np.testing.assert_allclose(parts.posterior["confusion"], whole.posterior["confusion"])
    assert whole.attrs["method"] == "em" and not whole.attrs["converged"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: cm.honest_worker(d, capacity_prior=(1, 2, 3)), r"shape \(3,\)"),
        (lambda d: cm.honest_worker(d, capacity_prior=(0, 1)), "positive"),
        (lambda d: cm.honest_worker(d, capacity_prior={"ann": (9, 1)}), "'ann'"),
        (lambda d: cm.honest_worker(d, capacity_prior={0: 9}), "entry of shape"),
        (lambda d: cm.biased_worker(d, confusion_prior=np.ones((2, 2))), r"needs shape \(3, 3\)"),
        (lambda d: cm.biased_worker(d, prevalence=[0.5, 0.5]), "prevalence has shape"),
        (lambda d: cm.biased_worker(d, prevalence=[0.5, 0.5, 0.5]), "sum to 1"),
        (lambda d: cm.biased_worker(d, prevalence={0: 0.5, 1: 0.5}), "lacks the class 2"),
        (lambda d: cm.biased_worker(d, prevalence="even"), "uniform"),
        (lambda d: cm.biased_worker(d, prevalence="uniform", prevalence_prior=1), "not both"),
        (lambda d: cm.community(d, membership=[0, 1]), "4 workers"),
        (lambda d: cm.community(d, membership={0: "expert"}), "numbered from 0"),
        (lambda d: cm.community(d, n_communities=0), "n_communities"),
        (lambda d: cm.glad(d, ability_prior=(1, 0)), "sd in ability_prior"),
        (lambda d: cm.mace(d, habit_prior=[1, 1]), "habit_prior has shape"),
        (lambda d: cm.sample(d), "Expected a model"),
        (lambda d: cm.sample(pm.Model()), "no votes"),
        (lambda d: cm.sample(cm.mace(d), method="advi"), "nuts, gibbs"),
        (lambda d: cm.sample(cm.mace(d), draws=0), "draws"),
        (lambda d: gibbs(cm.mace(d), var_names=["skill"]), "'skill'"),
        (lambda d: cm.simulate("wise_worker"), "honest_worker"),
        (lambda d: cm.simulate("mace", n_workers=2, votes_per_item=3), "only 2 workers"),
        (lambda d: cm.simulate("mace", capacity=0.9), "capacity is no argument"),
        (lambda d: cm.simulate("honest_worker", capacity=[0.9, 0.8]), "capacity has shape"),
        (lambda d: cm.simulate("honest_worker", capacity=1.5), "probabilities"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(cm.InputError, match=message):
        call(tiny())


@pytest.mark.slow
def test_nuts_runs_longer_if_it_mixes_poorly_and_keeps_the_layout(data):
    model = cm.biased_worker(data)
    idata = nuts(model, maxdepth=1)
    assert idata.attrs["sweeps"] > 1
    assert idata.posterior.sizes["draw"] == idata.sample_stats.sizes["draw"] == 1000
    np.testing.assert_allclose(*map(cm.label_probabilities, (idata, gibbs(model))), atol=0.05)
