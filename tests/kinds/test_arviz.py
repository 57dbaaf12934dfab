"""What users of ArviZ expect of a fit, and a user's own model of ratings."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import crowd_models as cm
from tests.reference import gibbs, made_up_fit


@pytest.fixture(scope="module")
def ratings():
    return cm.simulate("gaussian_worker", n_items=150, n_workers=5, random_seed=0).data


@pytest.fixture(scope="module")
def rated(ratings):
    return cm.aggregate(ratings, random_seed=0)


def uniformity(fit):
    pit = az.loo_pit(cm.log_likelihood(fit))["votes"]
    assert pit.dims == ("item",)
    return stats.kstest(pit, "uniform").pvalue


def test_loo_pit_is_uniform_for_a_right_model_and_not_for_a_wrong_one(rated):
    sizes = {"n_items": 400, "n_workers": 9, "random_seed": 0}
    given = {"confusion": [[0.75, 0.25], [0.25, 0.75]]}
    right = cm.simulate("biased_worker", **sizes | given).data
    wrong = cm.simulate("correlated_worker", loading=1.5, **sizes | given).data
    assert uniformity(gibbs(cm.honest_worker(right), draws=250)) > 0.001
    assert uniformity(gibbs(cm.honest_worker(wrong), draws=250)) < 0.001
    assert uniformity(rated) > 0.001


def test_a_fit_with_its_log_likelihood_is_still_whole(rated, tmp_path):
    cm.save(cm.log_likelihood(cm.log_likelihood(rated)), tmp_path / "fit.nc")
    assert cm.scores(cm.load(tmp_path / "fit.nc")).equals(cm.scores(rated))


def test_the_posterior_holds_the_scores(rated):
    table = cm.scores(rated)
    draws = rated.posterior["score"].stack(sample=("chain", "draw"))
    assert draws["item"].to_numpy().tolist() == table.index.tolist()
    inside = table[(table["low"] > table["low"].min()) & (table["high"] < table["high"].max())]
    sd = (inside["high"] - inside["low"]) / (2 * stats.norm.ppf(0.95))
    draws = draws.sel(item=inside.index)
    assert np.abs((draws.mean("sample") - inside["score"].to_numpy()) / sd.to_numpy()).max() < 0.25
    np.testing.assert_allclose(draws.std("sample"), sd, rtol=0.2)


def test_an_approximation_has_no_chains_to_compare(rated):
    assert rated.posterior.sizes["chain"] == 1
    assert az.summary(rated, var_names=["level"], round_to="none")["r_hat"].isna().all()
    assert np.isnan(cm.diagnose(rated).max_r_hat)


def test_observed_ratings_are_jointly_normal():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(60, 1)) + rng.normal(size=(60, 3))
    item, worker = np.indices(table.shape).reshape(2, -1)
    data = cm.Ratings.from_long({"item": item, "worker": worker, "label": table.ravel()})
    offset, slope, noise = np.array([[0.1, 0, -0.1], [0.8, 1, 1.2], [1, 0.9, 1.3]])
    with pm.Model() as model:
        cm.observe_ratings(data, level=0.2, spread=1.1, offset=offset, slope=slope, noise=noise)
    covariance = 1.1**2 * np.outer(slope, slope) + np.diag(noise**2)
    exact = stats.multivariate_normal(0.2 + offset, covariance).logpdf(table).sum()
    assert model.compile_logp(mode="FAST_COMPILE")({}) == pytest.approx(exact)
    values = {
        each.name: each.eval(mode="FAST_COMPILE")[None, None] for each in model.deterministics
    }
    fit = cm.log_likelihood(made_up_fit(model, **values))
    assert fit.log_likelihood["votes"].sum() == pytest.approx(exact)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (lambda: np.ones(4), r"noise has shape \(4,\)"),
        (lambda: pm.Normal("log_noise", -1), "noise must be positive"),
        (lambda: pm.HalfNormal("noise"), "Rename your noise"),
    ],
)
def test_what_cannot_be_the_noise_is_refused(ratings, noise, message):
    with pm.Model(), pytest.raises(cm.InputError, match=message):
        cm.observe_ratings(ratings, level=3, spread=1, noise=noise())
