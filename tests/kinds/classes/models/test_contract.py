"""What every built-in model must do."""

import inspect
import json
import pickle
import warnings
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import crowd_models as cm
from crowd_models.kinds.classes.models import model_named
from tests.reference import (
    BY_MODEL,
    FACTORIES,
    FIVE_TRUTH,
    FIVE_VOTES,
    annotations,
    enumerate_labels,
    gibbs,
    made_up_fit,
    nuts,
    tiny,
)

PYTHON = {"mode": "FAST_COMPILE"}  # runs our kernels, but compiles no graph

pytestmark = pytest.mark.parametrize("name", BY_MODEL)


@cache
def study():
    """Three classes, with gold, repeats, an item with no votes and a worker with none."""
    capacity = [0.9, 0.85, 0.8, 0.6, 0.5]
    data, truth, _ = cm.simulate(
        "honest_worker", n_items=40, n_workers=5, n_classes=3, capacity=capacity, random_seed=1
    )
    votes = list(data.to_frame().sample(frac=0.8, random_state=1).itertuples(index=False))
    return annotations(votes + votes[:12], 41, 6, 3, gold=truth[:6].to_dict())


@cache
def fitted(name):
    model = FACTORIES[name](study())
    return model, gibbs(model)


def briefly(model, **options):
    """For tests of what holds in every draw, whether or not the chains have converged."""
    with warnings.catch_warnings(action="ignore", category=cm.ConvergenceWarning):
        return gibbs(model, draws=50, tune=20, **options)


@cache
def briefly_fitted(name):
    model = FACTORIES[name](study())
    return model, briefly(model)


def vote_probability(values):
    """Each model's P(label | true class), written again from its paper."""

    def probability(item, worker, true, label):
        if "confusion" in values:
            return values["confusion"][worker, true, label]
        if "competence" in values:
            knows = values["competence"][worker]
            return knows * (label == true) + (1 - knows) * values["habit"][worker, label]
        if "easiness" in values:
            right = expit(values["ability"][worker] * values["easiness"][item] - np.log(2))
        else:
            right = values["capacity"][worker]
        return right if label == true else (1 - right) / 2

    return probability


def jittered_point(model):
    rng = np.random.default_rng(0)
    return {name: x + rng.normal(0, 0.3, x.shape) for name, x in model.initial_point().items()}


def test_the_docstring_describes_every_argument(name):
    factory = model_named(name.removesuffix("_confusion")).factory
    section = factory.__doc__.split("----------\n")[1].split("\n\nReturns")[0]
    headings = [line for line in section.splitlines() if not line.startswith(" ")]
    assert ", ".join(headings).split(", ") == list(inspect.signature(factory).parameters)


def test_is_a_plain_model_with_named_dimensions(name):
    model = FACTORIES[name](study().to_frame())
    assert type(model) is pm.Model
    assert not model.discrete_value_vars
    for variable in model.unobserved_RVs:
        assert len(model.named_vars_to_dims.get(variable.name, ())) == variable.ndim


def test_likelihood_and_labels_equal_enumeration(name):
    data = tiny()
    model = FACTORIES[name](data)
    names = [variable.name for variable in model.unobserved_RVs]
    outputs = [model.observedlogp, *model.replace_rvs_by_values(model.unobserved_RVs)]
    function = model.compile_fn(outputs, inputs=model.value_vars, **PYTHON)
    log_likelihood, *values = function(jittered_point(model))
    values = dict(zip(names, values, strict=True))

    expected, marginals = enumerate_labels(data, values["prevalence"], vote_probability(values))
    assert log_likelihood == pytest.approx(expected, abs=1e-10)
    fit = made_up_fit(model, **{name: value[None, None] for name, value in values.items()})
    np.testing.assert_allclose(cm.label_probabilities(fit), marginals, atol=1e-10)


def test_gradient_equals_finite_differences(name):
    model = FACTORIES[name](tiny())
    point = jittered_point(model)
    logp, gradient = model.compile_logp(**PYTHON), model.compile_dlogp(**PYTHON)(point)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        direction = {key: rng.normal(size=x.shape) for key, x in point.items()}
        above, below = (
            logp({key: np.asarray(x + step * direction[key]) for key, x in point.items()})
            for step in (1e-5, -1e-5)
        )
        slope = gradient @ np.concatenate([np.ravel(x) for x in direction.values()])
        assert slope == pytest.approx((above - below) / 2e-5, abs=1e-6)


@pytest.mark.slow
def test_jax_gives_the_same_density_and_gradient(name):
    import jax
    from pymc.sampling.jax import get_jaxified_logp

    model = FACTORIES[name](tiny())
    point = jittered_point(model)
    logp, gradient = model.compile_logp(**PYTHON), model.compile_dlogp(**PYTHON)(point)
    by_jax = jax.jit(jax.value_and_grad(get_jaxified_logp(model)))
    value, parts = by_jax([point[variable.name] for variable in model.value_vars])
    assert value == pytest.approx(logp(point))
    np.testing.assert_allclose(np.concatenate([np.ravel(p) for p in parts]), gradient, atol=1e-9)


@pytest.mark.slow
def test_gibbs_draws_from_the_posterior_that_nuts_does(name):
    model, ours = fitted(name)
    theirs = nuts(model, draws=1500, sweeps=1)
    assert theirs.sample_stats["diverging"].sum() == 0
    assert set(ours.children) == set(theirs.children)
    assert set(ours.posterior) == set(theirs.posterior)
    for variable in ours.posterior:
        a, b = ours.posterior[variable], theirs.posterior[variable]
        assert a.dims == b.dims
        for statistic, method in (("mean", "mean"), ("std", "sd")):
            gap = getattr(a, statistic)(("chain", "draw")) - getattr(b, statistic)(
                ("chain", "draw")
            )
            error = np.hypot(az.mcse(a, method=method), az.mcse(b, method=method))
            assert np.abs(gap / error).max() < 4.5, (variable, statistic)
    np.testing.assert_allclose(*map(cm.label_probabilities, (ours, theirs)), atol=0.04)


def test_predictive_votes_on_gold_items_follow_the_workers_confusion(name):
    model, data = FACTORIES[name](study()), study()
    prior = pm.sample_prior_predictive(200, model=model, random_seed=1, compile_kwargs=PYTHON)
    votes = prior.prior_predictive["votes"]
    assert votes.dims == ("chain", "draw", "vote")
    assert set(np.unique(votes)) == {0, 1, 2}
    truth = data.codes.gold[data.codes.item]
    on_gold = np.flatnonzero(truth >= 0)
    cases = np.column_stack([data.codes.item, data.codes.worker, truth, truth])[on_gold]
    draws = {key: array.to_numpy()[0] for key, array in prior.prior.items()}
    each = (vote_probability({key: x[d] for key, x in draws.items()}) for d in range(200))
    chances = np.array([[probability(*case) for case in cases] for probability in each])
    surprise = (votes.to_numpy()[0] == truth)[:, on_gold] - chances
    for part in chances > 0.5, chances <= 0.5:
        assert abs(surprise[part].sum()) < 4 * np.sqrt((chances * (1 - chances))[part].sum())


def test_loo_is_a_little_below_the_fit_to_the_same_items(name):
    idata = cm.log_likelihood(fitted(name)[1].isel(draw=slice(250), missing_dims="ignore"))
    loo = az.loo(idata, pointwise=True)
    assert loo.elpd_i.sizes == {"item": 40}
    assert 0 < loo.p < 32  # the free parameters of five full matrices and the class shares


def test_a_pickled_model_gives_the_same_fits(name):
    model, idata = briefly_fitted(name)
    copy = pickle.loads(pickle.dumps(model))
    assert briefly(copy).posterior.equals(idata.posterior)
    assert cm.fit_em(copy, max_iter=10).posterior.equals(cm.fit_em(model, max_iter=10).posterior)
    point = jittered_point(model)
    assert copy.compile_logp(**PYTHON)(point) == model.compile_logp(**PYTHON)(point)


@pytest.mark.parametrize("prior", [True, False])
def test_the_objective_of_em_never_falls(name, prior):
    model, idata = fitted(name)
    point = cm.fit_em(model, prior=prior, max_iter=80, tol=0)
    objective = point.sample_stats["objective"].to_numpy()
    assert len(objective) == 80
    assert np.diff(objective).min() > -1e-9 and objective[-1] > objective[0]
    assert set(point.posterior) == set(idata.posterior)
    sure = cm.labels(idata).query("probability > 0.9")
    assert len(sure) >= 20
    assert cm.labels(point)["label"][sure.index].equals(sure["label"])


def test_finds_the_truth_of_five_items(name):
    model = FACTORIES[name](cm.Annotations.from_wide(FIVE_VOTES))
    for idata in (gibbs(model), cm.fit_em(model)):
        assert cm.labels(idata)["label"].tolist() == FIVE_TRUTH


def test_a_seed_gives_the_same_draws_on_any_number_of_cores(name):
    model, idata = briefly_fitted(name)
    assert briefly(model, cores=1).posterior.equals(idata.posterior)
    assert not briefly(model, random_seed=2).posterior.equals(idata.posterior)


def test_row_order_and_names_do_not_matter(name):
    votes = study().to_frame()
    renamed = votes.sample(frac=1, random_state=0).assign(
        worker=lambda frame: frame["worker"].map(dict(enumerate("edcba"))),
        label=lambda frame: frame["label"].map(dict(enumerate("zxy"))),
    )
    first, second = (cm.label_probabilities(gibbs(FACTORIES[name](v))) for v in (votes, renamed))
    np.testing.assert_allclose(first, second[list("zxy")], atol=0.05)


def test_a_saved_fit_answers_the_same_and_names_its_model(name, tmp_path):
    _, idata = fitted(name)
    cm.save(idata, tmp_path / "fit.nc")
    loaded = cm.load(tmp_path / "fit.nc")
    assert loaded.identical(idata)
    pd.testing.assert_frame_equal(cm.workers(loaded), cm.workers(idata))
    np.testing.assert_allclose(cm.confusion(loaded).sum("given_class"), 1)
    assert cm.diagnose(loaded).max_r_hat <= 1.01

    factory = model_named(loaded.attrs["model"]).factory
    again = briefly(factory(study(), **json.loads(loaded.attrs["settings"])))
    assert again.posterior.equals(briefly_fitted(name)[1].posterior)


def test_an_item_without_votes_gets_the_fixed_shares(name):
    idata = briefly(FACTORIES[name](study(), prevalence=[0.5, 0.3, 0.2]))
    np.testing.assert_allclose(cm.label_probabilities(idata).loc[40], [0.5, 0.3, 0.2])
