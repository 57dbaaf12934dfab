"""Comparisons in the designs of real studies, beside plain Bradley-Terry."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from benchmarks import comparisons as studies
from tests.crowds import seeds

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def fitted(table, **options):
    return cm.aggregate(cm.Comparisons.from_long(table, **options))


def widths(table):
    return cm.scores(fitted(table)).eval("high - low")


@pytest.mark.parametrize("name", studies.DESIGNS)
def test_no_design_is_ranked_worse_than_by_the_plain_model(name):
    found = pd.DataFrame(studies.measured(studies.DESIGNS[name](rng)) for rng in seeds(3)).mean()
    assert found["`aggregate`"] > found["Plain"] - 0.025


@pytest.mark.parametrize(
    "name",
    [
        "Close pairs only",
        "A ladder, the newer first",
        "Reruns",
        "15 rankings, as bare pairs",
        "12 prompts",
    ],
)
def test_intervals_hold(name):
    found = pd.DataFrame(studies.measured(studies.DESIGNS[name](rng)) for rng in seeds(30)).mean()
    assert found["Coverage"] > 0.85


@pytest.mark.parametrize("design", [studies.plain, studies.winner_first, studies.rankings])
def test_scores_have_the_true_spread(design):
    spreads = [studies.measured(design(rng))["Spread ÷ true"] for rng in seeds(8)]
    assert np.mean(spreads) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("rng", seeds(2))
def test_repeated_rows_change_little(rng):
    table = studies.plain(rng).table
    once, repeated = (cm.scores(fitted(pd.concat([table] * n))) for n in (1, 5))
    assert (repeated - once).iloc[:, :3].abs().mean(axis=None) < 0.03


@pytest.mark.parametrize("rng", seeds(2))
def test_fresh_answers_to_the_same_pair_count_in_full(rng):
    many = studies.plain(rng, n_items=8, n_workers=6, size=4000).table
    assert widths(many).mean() / widths(many[:1000]).mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("rng", seeds(2))
def test_a_declared_prompt_widens_intervals_only_if_quality_varies_by_it(rng):
    varying = studies.prompts(rng).table
    assert widths(varying).mean() > 1.6 * widths(varying.drop(columns="prompt")).mean()
    shuffled = varying.assign(prompt=rng.permutation(varying["prompt"]))
    assert widths(shuffled).mean() < 1.15 * widths(varying.drop(columns="prompt")).mean()


@pytest.mark.parametrize("rng", seeds(2))
def test_rankings_flag_nobody_whether_declared_or_not(rng):
    table = studies.rankings(rng, is_declared=True).table
    declared, bare = fitted(table), fitted(table.drop(columns="prompt"))
    assert not cm.workers(declared)["flag"].any()
    pd.testing.assert_frame_equal(
        cm.scores(declared).iloc[:, :3], cm.scores(bare).iloc[:, :3], atol=0.03
    )


@pytest.mark.parametrize("rng", seeds(2))
@pytest.mark.parametrize("share", [0.5, 0.6, 0.8])
def test_a_busy_worker_who_answers_backwards_is_outvoted_and_named(rng, share):
    table, truth = studies.crowd(rng, [-1] + [1] * 10, [share] + [(1 - share) / 10] * 10)
    fit = fitted(table)
    assert np.corrcoef(cm.scores(fit)["score"], truth)[0, 1] > 0.9
    assert cm.workers(fit)["flag"].tolist() == ["reversed"] + [""] * 10
    assert cm.diagnose(fit).codes == ["two_camps"]


@pytest.mark.parametrize("rng", seeds())
@pytest.mark.parametrize("n_each", [1, 3])
def test_two_equal_camps_are_named(rng, n_each):
    table = studies.crowd(rng, [1, -1] * n_each).table
    assert cm.diagnose(fitted(table)).codes == ["two_camps"]


@pytest.mark.parametrize("rng", seeds(2))
def test_equal_items_are_no_problem(rng):
    table = studies.crowd(rng, [0] * 5).table
    assert cm.diagnose(fitted(pd.concat([table] * 3))).ok


@pytest.mark.parametrize("rng", seeds(2))
def test_a_judges_position_bias_is_found_under_random_sides(rng):
    table = cm.workers(fitted(studies.crowd(rng, [1] * 3, biases=[1.5, 0, -1.5]).table))
    assert table["flag"].tolist() == ["favours_left", "", "favours_right"]
    np.testing.assert_allclose(table["position_bias"], [1.5, 0, -1.5], atol=0.4)


def test_a_ladder_keeps_the_plain_scores_and_says_what_it_cannot_tell():
    data = cm.Comparisons.from_long(studies.ladder(seeds(1)[0]).table)
    fit = cm.aggregate(data)
    np.testing.assert_allclose(cm.scores(fit)["score"], studies.plain_bradley_terry(data), atol=0.1)
    assert cm.diagnose(fit).codes == ["unidentified"]


def test_without_sides_nobody_has_a_position_bias(tmp_path):
    table = studies.winner_first(seeds(1)[0]).table
    fit = cm.aggregate(cm.Comparisons.from_long(table).without_sides())
    assert not cm.workers(fit)["position_bias"].any()
    assert cm.diagnose(fit).ok
    np.testing.assert_allclose(
        cm.scores(fit)["score"], cm.scores(fitted(table))["score"], atol=0.03
    )
    cm.report(fit, tmp_path / "report.html")
    assert "went to the left" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("rng", seeds(2))
def test_a_worker_who_got_worse_is_named_and_counts_for_less_from_then_on(rng):
    worker = rng.integers(4, size=4000)
    week = rng.integers(1, 5, 4000)
    is_late = (worker == 0) & (week >= 3)
    pairs = studies.random_pairs(rng, 20, 4000)
    table = studies.answered(rng, np.linspace(-2, 2, 20), *pairs, worker, ~is_late).table
    fit = fitted(table.assign(week=[f"week {n}" for n in week]), time="week")
    workers = cm.workers(fit)
    assert workers["flag"].tolist() == ["got_worse", "", "", ""]
    assert "“week 3”" in workers["reason"][0]
    without_them = cm.scores(fitted(table[~is_late]))["score"]
    errors = [(cm.scores(x)["score"] - without_them).std() for x in (fit, fitted(table))]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            "Close pairs only", marks=pytest.mark.xfail(reason="NUTS stretches the scores")
        ),
        "A reversed worker casts 60%",
    ],
)
@pytest.mark.nightly
def test_nuts_ranks_as_the_fast_fit_does_and_holds_the_truth(name):
    """A study's scores err together, by one stretch, so coverage is a mean over studies."""
    plan = {"draws": 400, "chains": 2, "sweeps": 1, "random_seed": 0, "progressbar": False}
    covered = []
    for rng in seeds(10):
        table, truth = studies.DESIGNS[name](rng)
        data = cm.Comparisons.from_long(table)
        exact = cm.scores(cm.sample(cm.bradley_terry(data), **plan))
        assert exact["score"].corr(cm.scores(cm.aggregate(data))["score"]) > 0.995
        covered.append(pd.Series(truth - truth.mean()).between(exact["low"], exact["high"]).mean())
    assert np.mean(covered) >= 0.8
