"""Each model's density, against a formula that shares no code with it."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats
from scipy.special import expit

import crowd_models as cm
from crowd_models.inference import laplace
from crowd_models.inference.effects import SPREAD_DOUBT, Effect, add_effects, typical_crowd
from crowd_models.inference.laplace import Approximation, Likelihood, Slopes
from crowd_models.kinds.ratings import gaussian_worker
from crowd_models.kinds.ratings.plain import score_prior


def gaussian(v, data):
    for i in range(len(data.items)):
        j = data.worker[data.item == i]
        loading = v["spread"] * v["slope"][j]
        covariance = score_prior(data).width[i] ** 2 * np.outer(loading, loading)
        mean = v["level"] + v["offset"][j] + loading * score_prior(data).centre[i]
        normal = stats.multivariate_normal(mean, covariance + np.diag(v["noise"][j] ** 2))
        yield normal.logpdf(data.value[data.item == i])


def ordinal(v, data):
    steps = sorted(set(data.value))

    def joint(quality, i):
        p = stats.norm.pdf(quality)
        for j, rating in zip(data.worker[data.item == i], data.value[data.item == i], strict=True):
            cuts, k = [-np.inf, *v["cut_points"][j], np.inf], steps.index(rating)
            p *= np.diff(expit((np.array(cuts[k : k + 2]) - quality) / v["noise"][j]))[0]
        return p

    for i in range(len(data.items)):
        yield np.log(integrate.quad(joint, -8, 8, args=(i,), epsabs=0, epsrel=1e-6)[0])


FORMULAS = {
    "gaussian_worker": gaussian,
    "ordinal_worker": ordinal,
}


def small(name, n_classes=3):
    sizes = {"n_items": 9, "n_workers": 4, "votes_per_item": 3, "random_seed": 1}
    return cm.simulate(name, **sizes, n_classes=n_classes).data


@pytest.mark.parametrize(
    ("name", "n_classes"), [*((name, 3) for name in FORMULAS), ("ordinal_worker", 2)]
)
def test_the_density_is_that_of_the_docstring(name, n_classes):
    data, rng = small(name, n_classes), np.random.default_rng(0)
    model = getattr(cm, name)(data)
    assert not model.discrete_value_vars
    outputs = [
        *model.logp(model["votes"], sum=False),
        *model.replace_rvs_by_values(model.deterministics),
    ]
    compiled = pm.pytensorf.compile(
        model.value_vars, outputs, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    start = model.initial_point()
    found, *values = compiled(**{k: x + rng.normal(0, 0.3, x.shape) for k, x in start.items()})
    variables = {each.name: x for each, x in zip(model.deterministics, values, strict=True)}
    # The ordinal model's grid ends at four standard deviations.
    tolerance = 2e-3 if name == "ordinal_worker" else 1e-9
    np.testing.assert_allclose(found, list(FORMULAS[name](variables, data)), atol=tolerance)


def test_the_fast_fit_has_the_same_density_and_its_gradient():
    model, rng = gaussian_worker.MODEL, np.random.default_rng(0)
    data = small(model.name)
    evaluate = gaussian_worker.likelihood(data).evaluate
    one, other = (typical_crowd(model.effects(data), model.sizes(data), rng) for _ in range(2))
    exact = [sum(FORMULAS[model.name](model.variables(x, data, np), data)) for x in (one, other)]
    total, slopes = evaluate(one)
    assert total - evaluate(other)[0] == pytest.approx(exact[0] - exact[1])
    for name in model.effects(data):
        step = 1e-6 * rng.normal(size=one[name].shape)
        expected = sum(each.value @ step[each.at] for each in slopes if each.effect == name)
        up, down = (evaluate(one | {name: one[name] + x})[0] for x in (step, -step))
        assert (up - down) / 2 == pytest.approx(expected, rel=1e-5)


def test_the_slopes_of_the_items_add_up_to_the_gradient(monkeypatch):
    model = gaussian_worker.MODEL
    data = small(model.name)
    effect = typical_crowd(model.effects(data), model.sizes(data), np.random.default_rng(0))
    monkeypatch.setattr(gaussian_worker, "_MOST_REPEATS", 1)
    monkeypatch.setattr(gaussian_worker, "_draw", lambda *_: (data.value, None))
    evaluate, fisher, *_ = gaussian_worker.likelihood(data)
    for rows, total in zip(fisher(effect), evaluate(effect)[1], strict=True):
        np.testing.assert_allclose(np.bincount(rows.at, rows.value), total.value)


def test_partial_centring_leaves_the_prior_as_it_is():
    with pm.Model(coords={"worker": range(3)}):
        values = add_effects({"x": Effect(("worker",), 0.5, 2, 1)}, {"x": np.array([0, 4, 1e4])})
    x, mean, spread = pm.draw(list(values.values()), 2000, random_seed=0, mode="FAST_COMPILE")
    for standard in ((x - mean[:, None]) / spread[:, None]).T:
        assert stats.kstest(standard, "norm").pvalue > 1e-3


@pytest.mark.parametrize("cost_of_gradients", [0, np.inf])
def test_laplace_is_exact_for_a_normal_model(cost_of_gradients, monkeypatch):
    monkeypatch.setattr(laplace, "_PER_CG_ENTRY", cost_of_gradients)
    monkeypatch.setattr(laplace, "_BLOCK_CELLS", 100_000)
    rng = np.random.default_rng(0)
    worker, row = rng.integers(6, size=40), np.arange(40)
    y = rng.normal(1 + rng.normal(size=6)[worker])

    def evaluate(effect):
        residual = y - effect["x"][worker]
        return -(residual**2).sum() / 2, [Slopes("x", row, worker, residual)]

    likelihood = Likelihood(evaluate, lambda _: [Slopes("x", row, worker, np.ones(40))])
    found = Approximation({"x": Effect(("worker",), 1, 0.5, 2)}, {"worker": 6}, likelihood).fit()
    prior = np.linalg.inv(found.spreads["x"] ** 2 * np.eye(6) + 2**2)
    covariance = np.linalg.inv(prior + np.diag(np.bincount(worker)))
    draws = found.draws(5000, rng)["x"]
    mean = covariance @ (prior @ np.full(6, 0.5) + np.bincount(worker, y))
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=1e-3)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.08 * covariance.max())

    def log_posterior(log_spread):
        """Of the log spread, with the effects and their mean integrated out."""
        covariance = np.exp(2 * log_spread) * np.equal.outer(worker, worker) + 2**2 + np.eye(40)
        evidence = stats.multivariate_normal.logpdf(y, np.full(40, 0.5), covariance)
        return evidence + stats.norm.logpdf(log_spread, 0, SPREAD_DOUBT)

    best = max(np.linspace(-2, 2, 201), key=log_posterior)
    assert np.log(found.spreads["x"]) == pytest.approx(best, abs=0.03)
