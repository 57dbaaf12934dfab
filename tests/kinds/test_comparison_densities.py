"""The pieces of `bradley_terry`, against formulas that share no code with them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import crowd_models as cm
from benchmarks import comparisons as studies
from crowd_models.data.item_tables import ItemTables
from crowd_models.inference.effects import SPREAD_DOUBT
from crowd_models.kinds.comparisons.bradley_terry import log_likelihoods
from crowd_models.kinds.comparisons.constants import CONSTANTS
from crowd_models.kinds.comparisons.design import ScorePrior, mimicry
from crowd_models.kinds.comparisons.fast_fit import FastFit
from crowd_models.kinds.comparisons.reliability import GRID, Reliabilities, reliability_of
from crowd_models.kinds.comparisons.tracking import Guide
from crowd_models.kinds.comparisons.weights import Clusters
from tests.crowds import seeds

LENGTH = np.random.default_rng(0).random((9, 3))


def formula(v, data):
    leads = LENGTH[data.left, data.prompt] - LENGTH[data.right, data.prompt]
    leads = leads[:, None] / np.sqrt(np.mean(leads**2))
    for a, b, j, outcome, lead in zip(
        data.left, data.right, data.worker, data.outcome, leads, strict=True
    ):
        left, right = np.exp(v.get("judge_score" if j > 1 else "score", v["score"])[[a, b]])
        nu = 2 * v["tie_rate"][j] / (1 - v["tie_rate"][j])  # as in Davidson's paper
        tie = nu * np.sqrt(left * right) / (left + right + nu * np.sqrt(left * right))
        first, eta = np.exp(v["position_bias"][j] + v["effect"][j] @ lead), v["reliability"][j]
        wins = eta * first * left / (first * left + right)
        wins += (1 - eta) * first * right / (first * right + left)
        yield np.log({0: tie, 1: (1 - tie) * wins, -1: (1 - tie) * (1 - wins)}[outcome])


@pytest.fixture
def data():
    """With reruns, so that the weights are not all 1."""
    study = cm.simulate("bradley_terry", n_items=9, n_workers=4, votes_per_item=3, random_seed=1)
    table = study.data.to_frame()
    table = table.assign(prompt=table.index % 3).iloc[np.arange(40) % len(table)]
    lengths = pd.DataFrame(LENGTH).rename_axis(index="item", columns="prompt").stack()
    return cm.Comparisons.from_long(table).described(ItemTables(controls=lengths.rename("length")))


@pytest.mark.parametrize("reference", [None, [0, 1]])
def test_the_density_is_that_of_the_docstring(data, reference):
    data = data.described(ItemTables(reference=reference))
    model, rng = cm.bradley_terry(data), np.random.default_rng(0)
    assert not model.discrete_value_vars
    outputs = [
        *model.logp(model["votes"], sum=False),
        *model.replace_rvs_by_values(model.deterministics),
    ]
    compiled = pm.pytensorf.compile(
        model.value_vars, outputs, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    start = model.initial_point()
    found, *values = compiled(**{k: x + rng.normal(0, 1, x.shape) for k, x in start.items()})
    variables = {each.name: x for each, x in zip(model.deterministics, values, strict=True)}
    expected, weight = list(formula(variables, data)), model["vote_weight"].get_value()
    assert weight.min() < 0.6
    np.testing.assert_allclose(found, weight * expected, atol=1e-9)
    np.testing.assert_allclose(log_likelihoods(variables, data), expected, atol=1e-9)


def test_the_fast_fit_has_the_same_density_and_its_gradient(data):
    rng = np.random.default_rng(0)
    found = FastFit(
        data, guide=Guide.of(rng.normal(size=9), np.ones(9), np.zeros(9, int))
    ).settled()
    terms = found.terms
    reliability = rng.random(4)
    terms.trust = reliability[data.worker]
    effect = found.values(rng.normal(size=len(found.mode)))
    slopes = terms.evaluate(effect)[1]
    for name in found.effects:
        step = 1e-6 * rng.normal(size=effect[name].shape)
        expected = sum(each.value @ step[each.at] for each in slopes if each.effect == name)
        up, down = (terms.evaluate(effect | {name: effect[name] + x})[0] for x in (step, -step))
        assert (up - down) / 2 == pytest.approx(expected, rel=1e-5)

    terms.prior = ScorePrior(np.zeros(9), np.zeros(data.n_votes))
    effect["tracking"] *= 0
    variables = {
        "score": effect["strength"],
        "reliability": reliability,
        "position_bias": effect["first"],
        "effect": effect["control_0"][:, None],
        "tie_rate": stats.logistic.cdf(effect["logit_tie"]),
    }
    assert terms.evaluate(effect)[0] == pytest.approx(terms.weight @ list(formula(variables, data)))


def test_the_information_is_the_expected_curvature(data):
    rng = np.random.default_rng(0)
    found = FastFit(data).settled()
    terms = found.terms
    reliability = rng.random(4)
    terms.trust = reliability[data.worker]
    matches = rng.random(data.n_votes)
    terms.prior = ScorePrior(np.zeros(9), matches)
    point, step = rng.normal(size=(2, len(found.mode)))

    def log_chances(vector):
        """Of a tie and of none; of each winner, given no tie; of each side of the even match."""
        effect = found.values(vector)
        variables = {
            "score": effect["strength"],
            "reliability": reliability,
            "position_bias": effect["first"],
            "effect": effect["control_0"][:, None],
            "tie_rate": stats.logistic.cdf(effect["logit_tie"]),
        }
        others = [replace(data, outcome=np.full_like(data.outcome, x)) for x in (-1, 0, 1)]
        right, tie, left = (np.array(list(formula(variables, each))) for each in others)
        decided = np.logaddexp(left, right)
        lead = terms.slope * (effect["strength"][data.left] - effect["strength"][data.right])
        lead += terms.mimicry * effect["first"][data.worker]
        sides = stats.logistic.logcdf([lead, -lead])
        return np.vstack([tie, decided, left - decided, right - decided, sides])

    slopes = (log_chances(point + 1e-6 * step) - log_chances(point - 1e-6 * step)) / 2e-6
    weights = np.repeat([terms.weight, terms.weight * (data.outcome != 0), matches], 2, axis=0)
    expected = np.sum(weights * np.exp(log_chances(point)) * slopes**2)
    found.mode = point
    rows = found._rows()
    assert np.square(rows @ step).sum() == pytest.approx(expected, rel=1e-5)
    found._measure()
    np.testing.assert_allclose(found.information, np.square(rows.toarray()).sum(axis=0), 1e-5)


def test_the_grid_agrees_with_importance_sampling():
    rng = seeds(1)[0]
    right, wrong = np.array([[9, 30, 12, 6, 0] * 2, [0, 1, 9, 2, 0] * 2])
    evidence = stats.binom.logpmf(right, right + wrong, 0.1 + 0.8 * GRID[:, None])
    spread = rng.lognormal(np.log(CONSTANTS.reliability_shift.typical), SPREAD_DOUBT, (400_000, 1))
    drawn = reliability_of(rng.normal(0, spread * np.sqrt(1 - 1 / 10), (400_000, 10)), np)
    weights = stats.binom.pmf(right, right + wrong, 0.1 + 0.8 * drawn).prod(axis=1)
    found = Reliabilities.given(evidence)
    np.testing.assert_allclose(GRID @ found.chances, np.average(drawn, 0, weights), atol=0.03)
    assert not found.is_mirrored and Reliabilities.given(evidence[::-1]).is_mirrored


def test_the_pairs_of_a_ranking_have_the_design_effect_of_kendalls_scores():
    """Of k equal items, one's net wins in a ranking have (k + 1) / 3 times the variance."""
    table = studies.rankings(seeds(1)[0], n_workers=300, n_rankings=300, spread=0).table
    data = cm.Comparisons.from_long(table)
    weights = Clusters(data).weights(data.outcome.astype(float))
    assert np.mean(1 / weights) == pytest.approx((12 + 1) / 3, rel=0.02)
    assert np.std(1 / weights) < 0.3  # each item's own is estimated too


def test_scores_can_mimic_a_position_bias_in_a_ladder_but_not_under_random_sides():
    data = cm.Comparisons.from_long(studies.ladder(seeds(1)[0]).table)
    np.testing.assert_allclose(mimicry(data), 1, atol=1e-4)
    left, right = studies.either_way(seeds(1)[0], data.left, data.right)
    assert np.abs(mimicry(replace(data, left=left, right=right))).max() < 0.3
