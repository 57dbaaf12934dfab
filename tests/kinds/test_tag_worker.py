"""The density of `tag_worker`, against a formula that shares no code with it."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, logit

import crowd_models as cm
from crowd_models.inference.effects import typical_crowd
from crowd_models.kinds.tags.fitting import likelihood
from crowd_models.kinds.tags.plain import tilts
from crowd_models.kinds.tags.tag_worker import MODEL, log_likelihoods, presence, tick_log_odds


@pytest.fixture(scope="module")
def data():
    """Workers 1 and 2 are busy, and worker 0 answers item 1 twice. Tag 0 is on the first items."""
    rng = np.random.default_rng(0)
    pairs = [(1, 0), *itertools.product(range(5), [0, 3]), *itertools.product(range(20), [1, 2])]
    table = pd.DataFrame(pairs, columns=["item", "worker"])
    table["label"] = [np.flatnonzero(rng.random(3) < [i < 5, 0.4, 0.4]).tolist() for i, _ in pairs]
    gold = {"item": [0, 0, 4], "tag": [0, 2, 1], "truth": [1, 0, 1]}
    data = cm.Tags.from_long(table, gold=gold, tags=range(3))
    assert np.ptp(tilts(data)[:, 0]) > 0.5
    return data


def looks(v, worker, t, is_present):
    """The share of each look, and each worker's chance of a tick under it."""
    leniency, overuse = (np.pad(v[x][:, t], 1)[worker] for x in ("leniency", "overuse"))
    doubtful = v["doubtful_if_present" if is_present else "doubtful_if_absent"][t]
    yield doubtful, np.full(len(worker), expit(-0.4))
    if is_present:
        hit = leniency - logit(v["miss_rate"][worker]) - v["tag_miss"][t]
        yield (1 - doubtful) / 2, expit(hit + v["plainness"][t])
        yield (1 - doubtful) / 2, expit(hit - v["plainness"][t])
    else:
        alarm = logit(v["false_alarm_rate"][worker]) + v["tag_false_alarm"][t]
        yield 1 - doubtful, expit(alarm + leniency + overuse)


def enumerated(v, data):
    """P(ticks, truth), by item, tag and truth."""
    joint = np.zeros((*data.known.shape, 2))
    for i, t in np.ndindex(data.known.shape):
        worker, ticks = data.worker[data.item == i], data.ticks[data.item == i, t]
        say = 1 / np.bincount(worker)[worker]
        total = 0
        for truth in 0, 1:
            for k, (share, chance) in enumerate(looks(v, worker, t, truth)):
                prior = share * stats.bernoulli.pmf(truth, v["prevalence"][t])
                prior *= tilts(data)[i, t] if truth or k == 0 else 1
                joint[i, t, truth] += prior * np.prod(stats.bernoulli.pmf(ticks, chance) ** say)
                total += prior
        joint[i, t] /= total
    return joint


def by_item(v, data):
    allowed = data.known[..., None] != [1, 0]
    return np.log((enumerated(v, data) * allowed).sum(axis=2)).sum(axis=1)


def some_effects(data, variance=0.0):
    effects = MODEL.effects(data)
    values = typical_crowd(effects, MODEL.sizes(data), np.random.default_rng(0))
    return values | {f"{name}_variance": np.full_like(values[name], variance) for name in effects}


@pytest.mark.parametrize("by_tag", [True, False])
def test_the_density_is_that_of_the_docstring(data, by_tag):
    rng = np.random.default_rng(0)
    model = cm.tag_worker(data, false_alarms_by_tag=by_tag)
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
    np.testing.assert_allclose(found, by_item(variables, data), atol=1e-9)
    assert variables["tag_false_alarm"].any() == variables["doubtful_if_absent"].any() == by_tag


def test_the_numpy_functions_agree_with_enumeration(data):
    effect = some_effects(data)
    given = MODEL.variables(effect, data, np)
    joint = enumerated(given, data)
    np.testing.assert_allclose(log_likelihoods(given, data), by_item(given, data))
    np.testing.assert_allclose(presence(given, data), joint[..., 1] / joint.sum(axis=2))
    assert likelihood(data).evaluate(effect)[0] == pytest.approx(by_item(given, data).sum())
    for truth, t in np.ndindex(2, 3):
        rate = sum(share * chance for share, chance in looks(given, np.arange(4), t, truth))
        np.testing.assert_allclose(tick_log_odds(given, data)[truth, :, t], logit(rate))


@pytest.mark.parametrize("variance", [0.0, 0.2])
def test_the_fast_fit_has_its_own_gradient(data, variance):
    rng = np.random.default_rng(0)
    effect, evaluate = some_effects(data, variance), likelihood(data).evaluate
    slopes = evaluate(effect)[1]
    for name in MODEL.effects(data):
        step = 1e-5 * rng.normal(size=effect[name].shape)
        expected = sum(each.value @ step[each.at] for each in slopes if each.effect == name)
        up, down = (evaluate(effect | {name: effect[name] + x})[0] for x in (step, -step))
        assert (up - down) / 2 == pytest.approx(expected, rel=1e-4)


def test_simulated_ticks_come_at_the_models_rates():
    refined = {"plainness": 1, "doubtful_if_absent": 0.3, "doubtful_if_present": 0.2, "overuse": 1}
    sizes = {"n_items": 20_000, "n_workers": 2, "n_classes": 2}
    data, truth, given = cm.simulate("tag_worker", **sizes, **refined, random_seed=0)
    rates = expit(tick_log_odds(given, data))
    for t in range(2):
        found = pd.Series(data.ticks[:, t]).groupby([truth[t].to_numpy()[data.item], data.worker])
        np.testing.assert_allclose(found.mean(), rates[..., t].ravel(), atol=0.035)


def test_priors_are_tilted_by_a_workers_items_and_not_by_their_habits():
    sizes = {"n_items": 600, "n_workers": 60, "votes_per_item": 3, "prevalence": 0.2}
    data = cm.simulate(
        "tag_worker", **sizes, false_alarm_rate=[1] + [0.02] * 59, random_seed=0
    ).data
    assert (tilts(data) == 1).all()
