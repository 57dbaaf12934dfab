"""Leave-one-item-out cross-validation."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import crowd_models as cm
from crowd_models._util.work import Budget
from crowd_models.api.comparing import relative_ess
from tests.reference import gibbs, honest_fit, noisy, tiny


@pytest.fixture(scope="module")
def data():
    matrices = np.array([[[0.95, 0.05], [0.5, 0.5]], [[0.6, 0.4], [0.05, 0.95]]] * 3)
    return cm.simulate("biased_worker", n_workers=6, confusion=matrices, random_seed=1).data


def test_compare_prefers_the_model_that_made_the_votes(data):
    names = "honest_worker", "biased_worker"
    fits = {name: gibbs(getattr(cm, name)(data), draws=250) for name in names}
    table, best = cm.compare(fits), az.loo(cm.log_likelihood(fits["biased_worker"]))
    assert table.index[0] == "biased_worker"
    assert table["elpd"].iloc[0] == pytest.approx(best.elpd, abs=0.05)
    with pytest.raises(cm.InputError, match="different votes"):
        cm.compare(fits | {"other": gibbs(cm.honest_worker(data.to_frame()[1:]))})


@pytest.mark.slow
def test_easiness_is_averaged_out_so_it_is_not_fitted_per_item():
    studies = (cm.simulate("glad", n_workers=6, ability=1.5, random_seed=n) for n in range(3))
    fits = (gibbs(cm.glad(study.data), draws=250) for study in studies)
    assert np.mean([az.loo(cm.log_likelihood(fit)).p for fit in fits]) < 10  # 7 are not easiness


def test_log_likelihood_is_by_item_and_equals_that_of_pymc():
    model = cm.biased_worker(tiny(), prevalence="uniform")
    fit = gibbs(model, draws=200)
    ours = cm.log_likelihood(fit)
    assert "log_likelihood" not in fit.children
    assert ours.log_likelihood["item"].values.tolist() == [0, 1, 3]  # item 2 has no votes
    assert az.loo(ours, pointwise=True).elpd_i.dims == ("item",)

    pm.compute_log_likelihood(fit, model=model, compile_kwargs={"mode": "FAST_COMPILE"})
    theirs = fit.log_likelihood["votes"]
    np.testing.assert_allclose(ours.log_likelihood["votes"], theirs[..., [0, 1, 3]])
    assert fit.observed_data["votes"].dims == ("vote",) and "vote" not in theirs.dims


def test_log_likelihood_keeps_to_the_budget(data, monkeypatch):
    fit = honest_fit(data, noisy(0.8, 6))
    whole = cm.log_likelihood(fit).log_likelihood["votes"]
    monkeypatch.setattr(Budget, "loo_items", 50)
    monkeypatch.setattr(Budget, "loo_values", 20_000)
    with pytest.warns(UserWarning, match="random 50 of the 200 items"):
        small = cm.log_likelihood(fit)
    votes = small.log_likelihood["votes"]
    assert votes.shape == (4, 100, 50) and small.posterior.sizes["draw"] == 100
    np.testing.assert_allclose(votes, whole.sel(draw=votes["draw"], item=votes["item"]))
    with pytest.raises(cm.InputError, match="needs draws"):
        cm.log_likelihood(cm.fit_em(cm.honest_worker(data)))


def test_relative_ess_sees_autocorrelation():
    logs = np.random.default_rng(0).normal(-900, 0.1, (4, 500, 30))
    assert relative_ess(logs) == pytest.approx(1, abs=0.1)
    assert relative_ess(logs.repeat(4, axis=1)) == pytest.approx(0.25, abs=0.04)
