"""Shares by group, contrasts and joint draws of the labels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowd_models as cm
from crowd_models.kinds.classes.results import groups
from tests.crowds import independent, quick
from tests.reference import gibbs

pytestmark = pytest.mark.slow


def systems(seed, n_gold, favour=0.0, rates=(0.2, 0.4, 0.5, 0.6, 0.7, 0.9), n=100):
    """Five judges of 0.8, who all pass a share ``favour`` of the first system's answers unseen."""
    rng = np.random.default_rng(seed)
    system = pd.Series(np.repeat(np.arange(len(rates)), n))
    truth = pd.Series(rng.random(len(system)) < np.repeat(rates, n), dtype=int)
    seen = truth | ((system == 0) & (rng.random(len(system)) < favour))
    gold = truth.sample(n_gold, random_state=seed) if n_gold else None
    return cm.Annotations.from_wide(independent(rng, seen, [0.8] * 5), gold=gold), system, truth


def passes(fit, system):
    return cm.prevalence(fit, by=system).xs(1, level="class")


def test_with_gold_intervals_cover_though_the_judges_favour_one_system():
    covered, widths = [], []
    for seed in range(15):
        data, system, truth = systems(seed, 150, favour=0.6)
        table = passes(quick(data), system)
        covered.append(truth.groupby(system).mean().between(table.low, table.high))
        widths.append(table.high - table.low)
    assert np.mean(covered) > 0.82 and np.mean(covered, axis=0)[0] > 0.55
    assert np.mean(widths) < 0.22  # 25 gold labels alone give 0.29


@pytest.mark.xdist_group("honest_worker")
@pytest.mark.parametrize("knows_groups", [True, False])
def test_without_gold_the_posterior_covers_and_is_not_pulled_to_the_mean(knows_groups):
    data, system, truth = systems(0, 0, rates=np.linspace(0.05, 0.95, 40))
    data = data.select(votes=data.codes.worker < 3)
    model = cm.honest_worker(data, groups=system if knows_groups else None)
    table, true = passes(gibbs(model, draws=300), system), truth.groupby(system).mean()
    assert true.between(table.low, table.high).mean() >= 0.75
    assert (table.high - table.low).mean() < 0.16
    assert np.polyfit(table.share, true, 1)[0] == pytest.approx(1, abs=0.1)


def test_all_gold_gives_the_counted_shares_and_the_textbook_contrasts():
    rng = np.random.default_rng(0)
    hard = rng.normal(size=300)
    a, b = (hard + 0.5 * rng.normal(size=300) < level for level in (0.1, 0))
    truth, system = pd.Series(np.append(a, b).astype(int)), pd.Series(["A"] * 300 + ["B"] * 300)
    fit = quick(independent(rng, truth, [0.8] * 3), gold=truth)
    np.testing.assert_allclose(passes(fit, system).T, [[a.mean(), b.mean()]] * 3)
    prompts = pd.Series(np.tile(np.arange(300), 2))
    for pairs, test in (None, stats.ttest_ind), (prompts, stats.ttest_rel):
        row = cm.contrast(fit, system, label=1, pairs=pairs).loc["A", "B"]
        result = test(a * 1.0, b * 1.0)
        np.testing.assert_allclose(row[["low", "high"]], result.confidence_interval(0.9), atol=2e-3)
        assert row["probability"] == pytest.approx(stats.t.cdf(result.statistic, 299), abs=0.01)


def test_two_systems_that_pass_everything_are_not_known_to_be_equal():
    truth, system = pd.Series([1] * 40 + [0] * 20), pd.Series(np.arange(60) // 20)
    fit = quick(independent(np.random.default_rng(0), truth, [0.9] * 3), gold=truth)
    row = cm.contrast(fit, system, label=1).loc[0, 1]
    assert row["low"] < -0.05 and row["high"] > 0.05


def test_contrast_without_gold_warns_and_refuses_what_it_cannot_use():
    data, system, _ = systems(0, 0)
    fit = quick(data, groups=system)
    with pytest.warns(UserWarning, match="favours one group"):
        table = cm.contrast(fit, by=system, label=1)
    assert len(table) == 15 and table.loc[(0, 5), "probability"] < 0.01
    for options, message in [
        ({"by": system, "label": "yes"}, "one of the classes 0, 1"),
        ({"by": 0 * system, "label": 1}, "2 to 200 groups"),
        ({"by": system, "label": 1, "pairs": system[1:]}, "pairs lacks item 0"),
    ]:
        with pytest.raises(cm.InputError, match=message):
            cm.contrast(fit, **options)


@pytest.mark.parametrize("n_gold", [0, 100])
def test_a_sample_of_the_items_gives_what_all_do(n_gold, monkeypatch):
    rng = np.random.default_rng(0)
    truth, system = pd.Series(rng.integers(3, size=3000)), pd.Series(np.arange(3000) % 2)
    fit = quick(independent(rng, truth, [0.8] * 5, 3), gold=truth[:n_gold])
    whole = cm.prevalence(fit, by=system)
    np.testing.assert_allclose(whole["share"].groupby("group").sum(), 1)
    monkeypatch.setattr(groups, "_MOST_CELLS", 1500)
    np.testing.assert_allclose(cm.prevalence(fit, by=system), whole, atol=0.02)


@pytest.mark.xdist_group("honest_worker")
@pytest.mark.parametrize("calibrated", [True, False])
def test_drawn_labels_follow_the_probabilities_and_err_together(calibrated):
    rng = np.random.default_rng(0)
    truth = np.array(["cat", "dog"])[codes := (rng.random(400) < 0.3).astype(int)]
    votes = np.array(["cat", "dog"])[independent(rng, codes, [0.7] * 3)]
    data = cm.Annotations.from_wide(votes, gold={0: truth[0]})
    fit = gibbs(cm.honest_worker(data))
    fit = cm.calibrate(fit) if calibrated else fit
    drawn, p = cm.draw_labels(fit, 1000, random_seed=1), cm.label_probabilities(fit)["dog"]
    np.testing.assert_allclose(drawn.eq("dog").mean(axis=1), p, atol=0.07)
    assert drawn.eq("dog").sum().var() > 2 * (p * (1 - p)).sum()
    assert drawn.loc[0].eq(truth[0]).all()
    assert drawn.equals(cm.draw_labels(fit, 1000, random_seed=1))


def test_many_rare_classes_take_nothing_from_a_common_one():
    rng = np.random.default_rng(0)
    truth, system = (
        pd.Series(rng.choice(20, 1800, p=[0.62] + [0.02] * 19)),
        pd.Series(np.arange(1800) % 3),
    )
    fit = quick(independent(rng, truth, [0.9] * 3, 20), gold=truth[:100])
    shares = cm.prevalence(fit, system)["share"].xs(0, level="class")
    np.testing.assert_allclose(shares, truth.eq(0).groupby(system).mean(), atol=0.035)
    assert shares.mean() == pytest.approx(cm.prevalence(fit)["share"][0], abs=0.01)


def test_a_system_that_the_gold_left_out_is_named_and_not_trusted():
    data, system, truth = systems(0, 0, favour=0.6, rates=(0.5, 0.5, 0.5), n=400)
    gold = truth[400:].sample(60, random_state=0)
    fit = quick(cm.Annotations.from_long(data.to_frame(), gold=gold))
    with pytest.warns(UserWarning, match="little or no gold in group 0"):
        table = cm.contrast(fit, system, label=1)
    widths = table["high"] - table["low"]
    assert widths[0, 1] > 1.3 * widths[1, 2]


def test_drawn_labels_allow_for_a_favoured_group():
    data, system, truth = systems(0, 300, favour=0.7, rates=(0.3, 0.6), n=500)
    fit = quick(data, groups=system)
    rates = cm.draw_labels(fit, 200, random_seed=0).groupby(system).mean().mean(axis=1)
    np.testing.assert_allclose(rates, passes(fit, system)["share"], atol=0.01)
    np.testing.assert_allclose(rates, truth.groupby(system).mean(), atol=0.08)
