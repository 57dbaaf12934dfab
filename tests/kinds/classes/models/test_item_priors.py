"""Groups, a classifier and features in the class prior, under every method."""

from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import softmax

import crowd_models as cm
from tests.crowds import independent
from tests.reference import BY_MODEL, FACTORIES, enumerate_labels, gibbs, made_up_fit, nuts, tiny

PYTHON = {"mode": "FAST_COMPILE"}
KINDS = ["groups", "item_prior", "features", "groups item_prior features"]

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("honest_worker")]


def known(kinds, truth, n_classes=3, seed=0):
    """Each tells something about ``truth``. The rows are shuffled, as ids must decide."""
    rng, n = np.random.default_rng(seed), len(truth)
    signal = np.eye(n_classes)[truth]
    tables = {
        "groups": pd.Series(np.where(rng.random(n) < 0.2 + 0.6 * signal[:, 0], "a", "b")),
        "item_prior": pd.DataFrame(softmax(rng.normal(1.5 * signal), axis=1)),
        "features": pd.DataFrame(rng.normal(signal[:, :2]), columns=["x", "y"]),
    }
    return {name: tables[name].sample(frac=1, random_state=0) for name in kinds.split()}


@cache
def study():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=60)
    votes = independent(rng, truth, [0.9, 0.8, 0.7], 3).astype(float)
    votes[-2:] = np.nan
    return cm.Annotations.from_wide(votes, gold={0: truth[0]}), truth


def class_probabilities(tables, values):
    """Written again from the docs."""
    tables, logits = {name: table.sort_index() for name, table in tables.items()}, np.zeros((4, 3))
    logits += np.log(values["base_rate"])
    if "groups" in tables:
        logits = np.log(values["group_prevalence"][pd.factorize(tables["groups"], sort=True)[0]])
    if "item_prior" in tables:
        p = 0.999 * tables["item_prior"].to_numpy() + 0.001 / 3
        logits += values["trust"] * np.log(p / p.mean(axis=0))
    if "features" in tables:
        x = tables["features"].to_numpy()
        logits += (x - x.mean(axis=0)) @ values["coefficients"]
    return softmax(logits, axis=1)


def jittered(model):
    rng = np.random.default_rng(0)
    return {name: x + rng.normal(0, 0.3, x.shape) for name, x in model.initial_point().items()}


@pytest.mark.parametrize("kinds", KINDS)
def test_likelihood_and_labels_equal_enumeration(kinds):
    data, tables = tiny(), known(kinds, [0, 2, 0, 1])
    model = cm.biased_worker(data, **tables)
    outputs = [model.observedlogp, *model.replace_rvs_by_values(model.unobserved_RVs)]
    total, *values = model.compile_fn(outputs, inputs=model.value_vars, **PYTHON)(jittered(model))
    values = dict(zip([each.name for each in model.unobserved_RVs], values, strict=True))

    prior = class_probabilities(tables, values)
    expected, marginals = enumerate_labels(data, prior, lambda _, *at: values["confusion"][at])
    assert total == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(values["prevalence"], prior.mean(axis=0), atol=1e-6)
    draws = {name: np.tile(value, (1, 2, *[1] * value.ndim)) for name, value in values.items()}
    fit = made_up_fit(model, **draws)
    np.testing.assert_allclose(cm.label_probabilities(fit), marginals, atol=1e-6)
    assert cm.log_likelihood(fit).log_likelihood["votes"][0, 0].sum() == pytest.approx(expected)


@pytest.mark.parametrize("kinds", KINDS)
def test_gradient_equals_finite_differences(kinds):
    model = cm.honest_worker(tiny(), **known(kinds, [0, 2, 0, 1]))
    point, rng = jittered(model), np.random.default_rng(1)
    logp, gradient = model.compile_logp(**PYTHON), model.compile_dlogp(**PYTHON)(point)
    direction = {key: rng.normal(size=x.shape) for key, x in point.items()}
    above, below = (
        logp({key: np.asarray(x + step * direction[key]) for key, x in point.items()})
        for step in (1e-5, -1e-5)
    )
    slope = gradient @ np.concatenate([np.ravel(x) for x in direction.values()])
    assert slope == pytest.approx((above - below) / 2e-5, abs=1e-6)


@pytest.mark.parametrize("kinds", ["groups", KINDS[-1]])
def test_jax_gives_the_same_density(kinds):
    from pymc.sampling.jax import get_jaxified_logp

    model = cm.honest_worker(tiny(), **known(kinds, [0, 2, 0, 1]))
    point = jittered(model)
    by_jax = get_jaxified_logp(model)([point[variable.name] for variable in model.value_vars])
    assert by_jax == pytest.approx(model.compile_logp(**PYTHON)(point))


@pytest.mark.parametrize("kinds", ["groups", KINDS[-1]])
def test_gibbs_draws_from_the_posterior_that_nuts_does(kinds):
    data, truth = study()
    model = cm.honest_worker(data, **known(kinds, truth))
    ours, theirs = gibbs(model, sweeps=2), nuts(model, sweeps=1, target_accept=0.95)
    assert theirs.sample_stats["diverging"].sum() == 0
    assert set(ours.posterior) == set(theirs.posterior)
    for variable in ours.posterior:
        a, b = (each.posterior[variable] for each in (ours, theirs))
        a, b = (np.log(a), np.log(b)) if variable.endswith(("pooling", "spread")) else (a, b)
        for statistic, method in (("mean", "mean"), ("std", "sd")):
            first, second = (getattr(each, statistic)(("chain", "draw")) for each in (a, b))
            error = np.hypot(az.mcse(a, method=method), az.mcse(b, method=method))
            assert np.abs((first - second) / error).max() < 4.5, (variable, statistic)
    np.testing.assert_allclose(*map(cm.label_probabilities, (ours, theirs)), atol=0.04)


@pytest.mark.parametrize("prior", [True, False])
@pytest.mark.parametrize("kinds", KINDS)
def test_the_objective_of_em_never_falls(kinds, prior):
    data, truth = study()
    fit = cm.fit_em(cm.honest_worker(data, **known(kinds, truth)), prior=prior, max_iter=40, tol=0)
    objective = fit.sample_stats["objective"].to_numpy()
    assert np.diff(objective).min() > -1e-6 and objective[-1] > objective[0]


@pytest.mark.parametrize("name", BY_MODEL)
def test_every_model_takes_all_three_and_its_saved_fit_predicts(name, tmp_path):
    (data, truth), new = study(), known(KINDS[-1], [0, 1, 2], seed=1)
    new = {key: table.set_axis(table.index + 100) for key, table in new.items()}
    model = FACTORIES[name](data, **known(KINDS[-1], truth))
    with pytest.warns(cm.ConvergenceWarning):
        short = gibbs(model, draws=20, tune=20, chains=2, sweeps=1)
    for fit in cm.fit_em(model, tol=1e-6), short:
        assert cm.evaluate(fit, truth).accuracy > 0.85
        cm.save(fit, tmp_path / "fit.nc")
        predicted = cm.predict(cm.load(tmp_path / "fit.nc"), **new)
        pd.testing.assert_frame_equal(predicted, cm.predict(fit, **new))
        assert sorted(predicted.index) == [100, 101, 102] and np.ptp(predicted[0]) > 0.05


def two_tests(seed, shares=(0.1, 0.6), n=3000):
    rng = np.random.default_rng(seed)
    population = pd.Series(np.repeat(["town", "ward"], n))
    ill = rng.random(2 * n) < np.repeat(shares, n)
    positive = rng.random((2 * n, 2)) < np.where(ill[:, None], [0.9, 0.8], [0.05, 0.1])
    return cm.Annotations.from_wide(positive.astype(int)), population, positive, ill


@pytest.mark.xdist_group("biased_worker")
@pytest.mark.parametrize("seed", range(3))
def test_em_equals_the_closed_form_of_hui_and_walter(seed):
    data, population, positive, _ = two_tests(seed)
    # A test's rate is linear in the population's share, and the two tests' covariance quadratic.
    (a1, b1), (a2, b2) = (half.mean(axis=0) for half in np.split(positive, 2))
    c1, c2 = (np.cov(half.T, ddof=0)[0, 1] for half in np.split(positive, 2))
    product = (a2 - a1) * (b2 - b1)
    linear = (c2 - c1) / product + 1  # (1 - 2 θ₁) / (θ₂ - θ₁)
    gap = (linear**2 + 4 * c1 / product) ** -0.5
    first = (1 - linear * gap) / 2
    youden = np.array([a2 - a1, b2 - b1]) / gap
    false_positive = np.array([a1, b1]) - first * youden

    model = cm.biased_worker(data, groups=population)
    fit = cm.fit_em(model, prior=False, tol=1e-14, max_iter=10_000)
    expected = np.column_stack([false_positive, false_positive + youden])
    np.testing.assert_allclose(cm.confusion(fit)[..., 1], expected, atol=1e-4)
    shares = cm.prevalence(fit, by=population)["share"].xs(1, level="class")
    np.testing.assert_allclose(shares, [first, first + gap], atol=1e-4)


@pytest.mark.xdist_group("biased_worker")
def test_two_tests_in_two_populations_recover_the_truth():
    data, population, _, ill = two_tests(0)
    fit = gibbs(cm.biased_worker(data, groups=population), draws=500)
    rates = fit.posterior["confusion"][..., 1]
    errors = (rates.mean(("chain", "draw")) - [[0.05, 0.9], [0.1, 0.8]]) / rates.std(
        ("chain", "draw")
    )
    assert np.abs(errors).max() < 3.5 and rates.std(("chain", "draw")).max() < 0.03
    shares = cm.prevalence(fit, by=population, ci_prob=0.999).xs(1, level="class")
    assert pd.Series(ill).groupby(population).mean().between(shares.low, shares.high).all()
    assert "unidentified" not in cm.diagnose(fit).codes


def test_two_populations_with_one_share_identify_nothing():
    data, population, *_ = two_tests(0, shares=(0.3, 0.3))
    fit = cm.fit_em(cm.honest_worker(data, groups=population), tol=1e-6)
    assert "unidentified" in cm.diagnose(fit).codes


def test_many_small_groups_that_are_alike_are_pooled():
    rng = np.random.default_rng(0)
    data = cm.Annotations.from_wide(independent(rng, rng.integers(2, size=400), [0.9] * 3))
    fit = cm.fit_em(cm.honest_worker(data, groups=pd.Series(np.arange(400) // 5)), tol=1e-7)
    assert fit.posterior["group_prevalence"][..., 1].std() < 0.1  # unpooled, it would be 0.22


def test_the_regression_recovers_its_coefficients():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "noise"])
    truth = (x["a"] - 0.5 * x["b"] + rng.logistic(size=3000) > 0).astype(int)
    data = cm.Annotations.from_wide(independent(rng, truth, [0.8] * 3))
    coefficients = cm.fit_em(cm.honest_worker(data, features=x)).posterior["coefficients"]
    assert coefficients["feature"].values.tolist() == ["a", "b", "noise"]
    np.testing.assert_allclose(coefficients.diff("true_class").squeeze(), [1, -0.5, 0], atol=0.2)


def test_your_own_model_can_have_a_row_per_item():
    data, rng = tiny(), np.random.default_rng(0)
    prior, confusion = rng.dirichlet(np.ones(3), 4), rng.dirichlet(np.ones(3), (4, 3))
    with pm.Model() as model:
        cm.observe_votes(data, prevalence=pd.DataFrame(prior)[::-1], confusion=confusion)
    expected, marginals = enumerate_labels(data, prior, lambda _, *at: confusion[at])
    assert model.compile_logp(**PYTHON)({}) == pytest.approx(expected)

    fit = made_up_fit(model, prevalence=prior[None, None], confusion=confusion[None, None])
    np.testing.assert_allclose(cm.label_probabilities(fit), marginals, atol=1e-9)
    new = cm.predict(fit, pd.DataFrame({"item": [9], "worker": [0], "label": [1]}))
    np.testing.assert_allclose(new.loc[9], softmax(np.log(prior.mean(0) * confusion[0, :, 1])))
    assert cm.labels(cm.calibrate(fit)).shape[0] == 4


def test_predictive_votes_follow_each_groups_shares():
    data = cm.Annotations.from_wide([[0, 1]] * 200)
    model = cm.honest_worker(data, groups=pd.Series([0, 1] * 100))
    sure = {"group_prevalence": np.array([[1.0, 0], [0, 1]]), "capacity": np.ones(2)}
    assert pm.draw(pm.do(model, sure)["votes"], **PYTHON).tolist() == [0, 0, 1, 1] * 100
