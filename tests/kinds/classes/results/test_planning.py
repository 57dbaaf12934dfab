import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import crowd_models as cm
from tests.crowds import independent, quick, seeds, thinned


def majority(n, right):
    return binom.sf(n // 2, n, right) + (n % 2 == 0) * binom.pmf(n // 2, n, right) / 2


@pytest.mark.parametrize("seed", range(3))
def test_equal_workers_follow_the_binomial_also_past_their_votes(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=3000)
    votes = thinned(rng, independent(rng, truth, [0.75] * 20), 5)
    fit = quick(votes)
    curve = cm.plan(fit)
    assert curve.index.tolist() == list(range(1, 11))
    # Without gold the report's estimate is cautious, and the curve passes through it.
    estimate = cm.progress(fit).expected_accuracy
    assert curve.loc[5, "accuracy"] == pytest.approx(estimate, abs=0.005)
    caution = (majority(5, 0.75) - estimate) * np.minimum(curve.index / 5, 1)
    exact = majority(curve.index, 0.75)
    np.testing.assert_allclose(curve["accuracy"] + caution, exact, atol=0.03)
    assert ((curve["low"] < exact) & (exact < curve["high"])).all()
    assert curve["accuracy"].between(curve["low"], curve["high"]).all()
    assert not curve["enough"].any()


def test_the_busiest_workers_count_most():
    rng = np.random.default_rng(0)
    votes = independent(rng, rng.integers(2, size=2000), [0.65] * 3 + [0.95] * 12).astype(float)
    votes[:, 3:] = thinned(rng, votes[:, 3:], 2)
    assert cm.plan(quick(votes)).loc[1, "accuracy"] == pytest.approx(
        0.6 * 0.65 + 0.4 * 0.95, abs=0.03
    )


@pytest.mark.parametrize("seed", range(3))
def test_gold_shows_a_ceiling_that_votes_do_not_lift(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=2000)
    seeming = truth ^ (rng.random(2000) < 0.2)
    curve = cm.plan(quick(independent(rng, seeming, [0.93] * 7), gold=pd.Series(truth[:400])))
    assert curve["accuracy"].iloc[-1] == pytest.approx(0.8, abs=0.06)
    assert 2 <= curve["enough"].idxmax() <= 5 and curve["enough"].iloc[-1]


def test_a_batch_for_one_worker_names_the_option(recwarn):
    rng = np.random.default_rng(0)
    fit = quick(thinned(rng, independent(rng, rng.integers(2, size=500), [0.99] + [0.7] * 7), 3))
    with pytest.warns(UserWarning, match=r"Worker 0 gets \d+ of these 40 .*--max-per-worker"):
        cm.next_votes(fit, 40)
    assert cm.next_votes(fit, 40, max_per_worker=10)["worker"].nunique() >= 4
    assert not recwarn


@pytest.fixture(scope="module")
def job():
    """Three of twelve votes per item, with random gold; all twelve; and the truth."""
    [rng] = seeds(1)
    truth = pd.Series(rng.integers(3, size=1500))
    votes = independent(rng, truth, np.linspace(0.6, 0.8, 12), 3)
    return quick(thinned(rng, votes, 3), gold=truth[:300]), votes, truth


def test_a_budget_buys_about_what_the_plan_says(job):
    fit, votes, truth = job
    [best] = cm.plan(fit, budget=200, vote_cost=0.1, expert_cost=1).itertuples()
    assert best.now == cm.progress(fit).expected_accuracy
    assert 199 < best.cost == pytest.approx(0.1 * best.votes + best.experts) and best.cost < 200.01
    for _ in range(2):
        asked = cm.next_votes(fit, best.votes // 2, max_per_worker=200)
        fit = cm.update(fit, asked.assign(label=votes[asked["item"], asked["worker"]]))
    if best.experts:
        sheet = cm.review(fit, best.experts)
        fit = cm.update(fit, gold=sheet.assign(truth=sheet["item"].map(truth)))
    assert cm.evaluate(fit, truth).accuracy == pytest.approx(best.accuracy, abs=0.04)


def test_an_expert_mends_the_least_sure_labels_and_prices_decide(job):
    fit = job[0]
    errors = 1 - cm.labels(fit)["probability"]
    [alone] = cm.plan(fit, budget=300, expert_cost=2).itertuples()
    assert (alone.votes, alone.experts) == (0, 150)
    assert alone.accuracy == pytest.approx(1 - errors.nsmallest(1350).sum() / 1500, abs=0.002)
    assert cm.plan(fit, budget=100, vote_cost=1, expert_cost=1)["votes"].item() == 0
    assert cm.plan(fit, budget=100, vote_cost=1, expert_cost=100)["experts"].item() == 0
    [everything] = cm.plan(fit, budget=1e9, expert_cost=1).itertuples()
    assert (everything.cost, everything.low) == (1200, 1)
    assert cm.plan(fit, budget=0)["accuracy"].item() == alone.now


def test_a_target_costs_the_budget_that_reaches_it(job):
    prices = {"vote_cost": 0.2, "expert_cost": 1}
    [needed] = cm.plan(job[0], target=0.95, **prices).itertuples()
    assert 0.95 <= needed.accuracy < 0.952
    assert cm.plan(job[0], budget=0.9 * needed.cost, **prices)["accuracy"].item() < 0.95
    assert cm.plan(job[0], target=0.5)["cost"].item() == 0
    with pytest.warns(UserWarning, match="Votes alone would reach only"):
        cm.plan(job[0], target=1)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"target": 95}, "at most 1"),
        ({"budget": -1}, "above 0"),
        ({"budget": 1, "vote_cost": 0}, "above 0"),
        ({"budget": 1, "target": 0.9}, "not both"),
        ({"vote_cost": 1}, "Prices need"),
    ],
)
def test_bad_money_is_refused(job, given, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.plan(job[0], **given)
