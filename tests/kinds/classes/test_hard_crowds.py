"""Kinds of crowd on which a model can be sure and wrong. Each runs on several seeds and sizes."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from benchmarks.panels import panel
from tests.crowds import accuracy, by_default, independent, quick, seeds, sure_and_wrong, thinned

pytestmark = pytest.mark.slow

RULES = Path(__file__).parent / "one_sided"


def said(idata):
    return str(cm.diagnose(idata))


@pytest.mark.parametrize(("n_items", "share"), [(1000, 0.99), (3000, 0.995), (500, 0.97)])
def test_a_rare_class_stays_rare(n_items, share):
    rates, judged, covered = [], [], []
    for rng in seeds(6):
        truth = (rng.random(n_items) < share).astype(int)
        idata = by_default(independent(rng, truth, [0.95] * 3))
        row = cm.prevalence(idata).loc[1]
        rates.append(row.share - truth.mean())
        covered.append(row.low <= share <= row.high)
        judged.append(cm.workers(idata).accuracy.mean())
    assert np.abs(rates).mean() < 0.012
    assert np.mean(judged) == pytest.approx(0.95, abs=0.015)
    assert sum(covered) >= 5


@pytest.mark.parametrize(("accuracy", "share"), [([0.75] * 9, 0.005), ([0.65] * 15, 0.02)])
def test_the_interval_of_a_rare_class_allows_that_weak_workers_invent_it(accuracy, share):
    covered = []
    for seed in seeds(8):
        data, _ = panel(seed, shares=(share, 1 - share), accuracy=accuracy)
        row = cm.prevalence(cm.aggregate(data, random_seed=seed)).loc[0]
        covered.append(row.low <= share <= row.high)
    assert sum(covered) >= 5


@pytest.mark.parametrize("n_items", [100, 400])
def test_one_dissent_does_not_make_a_class(n_items):
    votes = np.ones((n_items, 3), int)
    votes[7, 1] = 0
    idata = by_default(votes)
    assert (cm.labels(idata).label == 1).all()
    assert cm.prevalence(idata).share[1] > 0.97


@pytest.mark.parametrize(("n_items", "n_fails"), [(100, 2), (300, 3)])
def test_unanimous_judges_give_their_own_rate(n_items, n_fails):
    truth = (np.arange(n_items) >= n_fails).astype(int)
    row = cm.prevalence(by_default(np.tile(truth[:, None], 5))).loc[0]
    assert row.share == pytest.approx(n_fails / n_items, abs=0.012)
    assert row.low < n_fails / n_items < row.high


@pytest.mark.parametrize(
    ("n_items", "honest", "constant"), [(400, 7, 1), (200, 16, 4), (1500, 3, 5)]
)
def test_constant_workers_change_nothing(n_items, honest, constant):
    for rng in seeds():
        votes = independent(rng, rng.integers(2, size=n_items), rng.uniform(0.75, 0.85, honest))
        spoiled = by_default(np.column_stack([votes, np.ones((n_items, constant), int)]))
        expected = cm.label_probabilities(quick(votes))
        np.testing.assert_allclose(cm.label_probabilities(spoiled), expected, atol=0.01)
        assert cm.diagnose(spoiled).ok
        assert cm.workers(spoiled).information.iloc[-1] == 0


@pytest.mark.parametrize("n_items", [500, 2000])
def test_a_judge_under_two_names_is_named_and_counts_once(n_items):
    gaps = []
    for rng in seeds():
        truth = rng.integers(2, size=n_items)
        votes = independent(rng, truth, [0.8, 0.8, 0.8, 0.6])
        idata = by_default(votes[:, [0, 1, 2, 3, 3]])
        assert "copies" in cm.diagnose(idata).codes
        assert "Workers 3, 4 agree" in said(idata)
        assert cm.workers(idata).accuracy[3] == pytest.approx(0.6, abs=0.07)
        gaps.append(accuracy(idata, truth) - accuracy(quick(votes), truth))
    assert np.mean(gaps) > -0.005


@pytest.mark.parametrize(
    ("n_items", "honest", "per_item", "n_classes"),
    [(400, 5, 8, 2), (1000, 7, 3, 2), (300, 5, 8, 4)],
)
def test_a_ring_that_shares_a_random_answer_is_outvoted_and_named(
    n_items, honest, per_item, n_classes
):
    leads = []
    for rng in seeds():
        truth, shared = rng.integers(n_classes, size=(2, n_items))
        votes = np.column_stack([shared] * 3 + [independent(rng, truth, [0.8] * honest, n_classes)])
        votes = thinned(rng, votes, per_item)
        with pytest.warns(UserWarning) as caught:
            idata = cm.aggregate(cm.Annotations.from_wide(votes), method="em")
        assert any("two camps: workers 0, 1, 2 agree" in str(w.message) for w in caught)
        assert {w.filename for w in caught} == {__file__}
        leads.append(accuracy(idata, truth) - accuracy(votes, truth))
    assert min(leads) > 0


def test_a_plain_fit_that_overrules_unanimous_votes_is_flagged():
    for rng in seeds():
        truth, shared = rng.integers(2, size=(2, 1000))
        votes = np.column_stack([shared] * 3 + [independent(rng, truth, [0.8] * 7)])
        data = cm.Annotations.from_wide(thinned(rng, votes, 3))
        # Priors that believe the ring, and take the others for guessers.
        prior = np.array([(1e4, 1)] * 3 + [(1e4, 1e4)] * 7)
        misled = cm.fit_em(cm.honest_worker(data, capacity_prior=prior))
        assert {"overruled", "copies"} <= set(cm.diagnose(misled).codes)


@pytest.mark.parametrize("n_items", [300, 1000])
def test_chains_find_both_modes_and_say_whom_each_trusts(n_items):
    for rng in seeds():
        first, second = rng.integers(2, size=(2, n_items))
        camps = independent(rng, first, [0.85] * 5), independent(rng, second, [0.99] * 3)
        model = cm.biased_worker(cm.Annotations.from_wide(np.column_stack(camps)))
        with pytest.warns(cm.ConvergenceWarning):
            idata = cm.sample(
                model, method="gibbs", draws=100, sweeps=1, random_seed=rng, progressbar=False
            )
        found = cm.diagnose(idata)
        assert found.max_r_hat > 1.1
        assert {"modes", "two_camps"} <= set(found.codes)
        trusted = re.findall(
            r"trusts workers ([\d, ]+)", found.problems[found.codes.index("modes")]
        )
        assert [sorted(map(int, camp.split(","))) for camp in trusted] == [
            [0, 1, 2, 3, 4],
            [5, 6, 7],
        ]


@pytest.mark.filterwarnings("error::UserWarning")
def test_keyword_rules_from_a_file_simply_work():
    data, truth = cm.read(RULES / "votes.csv"), pd.read_csv(RULES / "truth.csv")
    idata = cm.aggregate(data, random_seed=0)
    assert (
        cm.evaluate(idata, truth).accuracy
        >= cm.evaluate(cm.majority_vote(data), truth).accuracy - 0.01
    )


@pytest.mark.parametrize(
    ("n_items", "shares"), [(300, (0.5, 0.5)), (2000, (0.85, 0.15)), (900, (0.5, 0.3, 0.2))]
)
def test_rules_that_vote_one_class_or_abstain_are_near_their_majority(n_items, shares):
    leads = []
    for rng in seeds():
        truth, says = rng.choice(len(shares), n_items, p=shares), np.arange(6) % len(shares)
        fires = rng.random((n_items, 6)) < np.where(truth[:, None] == says, 0.5, 0.03)
        votes, truth = np.where(fires, says, np.nan)[fires.any(axis=1)], truth[fires.any(axis=1)]
        leads.append(accuracy(quick(votes), truth) - accuracy(votes, truth))
    assert np.mean(leads) > -0.02


@pytest.mark.parametrize("n_items", [300, 1500])
def test_rows_that_appear_twice_are_not_fresh_evidence(n_items):
    for rng in seeds():
        data = cm.Annotations.from_wide(independent(rng, rng.integers(2, size=n_items), [0.85] * 4))
        rows = data.to_frame()
        once, twice = quick(data), quick(pd.concat([rows, rows[rows.worker == 2]]))
        np.testing.assert_allclose(*map(cm.label_probabilities, (twice, once)), atol=1e-6)
        np.testing.assert_allclose(cm.workers(twice).accuracy, cm.workers(once).accuracy, atol=1e-3)
        assert "Worker 2 repeated" in said(twice)


@pytest.mark.parametrize(("n_items", "n_right"), [(500, 0), (500, 50), (2000, 10)])
def test_three_wrong_gold_labels_are_named_and_do_not_undo_the_fit(n_items, n_right):
    kept = []
    for rng in seeds():
        truth = rng.integers(2, size=n_items)
        votes = independent(rng, truth, [0.85] * 5)
        wrong = n_right + np.flatnonzero((votes == truth[:, None]).all(axis=1)[n_right:])[:3]
        gold = dict(enumerate(truth[:n_right])) | {int(i): 1 - truth[i] for i in wrong}
        before, after = quick(votes), quick(votes, gold)
        kept.append(len(cm.progress(after).done) / len(cm.progress(before).done))
        named = re.search(r"contradicts the gold label of items ([\d, ]+)", said(after))[1]
        assert set(wrong) <= set(map(int, named.split(",")))
        assert (cm.workers(after).accuracy - cm.workers(before).accuracy).mean() > -0.015
    assert np.mean(kept) > 0.85


@pytest.mark.parametrize("n_items", [500, 2000])
@pytest.mark.parametrize("chosen", ["missed", "least sure"])
def test_gold_chosen_for_its_difficulty_does_not_pass_for_a_sample(n_items, chosen):
    kept, errors = [], []
    for rng in seeds():
        truth = (rng.random(n_items) < 0.7).astype(int)
        votes = independent(rng, truth, [0.85] * 5)
        before = quick(votes)
        missed = np.flatnonzero((votes.mean(axis=1) > 0.5) != truth)
        items = missed if chosen == "missed" else cm.progress(before).for_expert.index[:50]
        after = quick(votes, {int(i): truth[i] for i in items})
        assert "that pass for a random sample" not in said(after)
        kept.append(len(cm.progress(after).done) / len(cm.progress(before).done))
        errors.append(cm.prevalence(after).share[1] - truth.mean())
    assert np.mean(kept) > 0.9
    assert np.abs(errors).mean() < 0.02


def test_a_third_vote_only_on_disputes_does_not_look_like_correlation():
    flagged = []
    for rng, n_items in product(seeds(), (500, 3000)):
        votes = independent(rng, rng.integers(2, size=n_items), rng.uniform(0.7, 0.9, 8))
        turn = rng.random(votes.shape).argsort(axis=1)
        disputed = votes[turn == 0] != votes[turn == 1]
        flagged.append(
            cm.diagnose(quick(np.where(turn < 2 + disputed[:, None], votes, np.nan))).correlated
        )
    assert not any(flagged)


@pytest.mark.parametrize(("n_classes", "n_items"), [(100, 300), (30, 120)])
def test_many_classes_with_few_items_each_do_not_look_like_correlation(n_classes, n_items):
    for rng in seeds(2):
        votes = independent(rng, rng.integers(n_classes, size=n_items), [0.7] * 6, n_classes)
        assert not cm.diagnose(quick(votes)).correlated


@pytest.mark.parametrize("n_items", [100, 2000])
def test_two_tests_in_one_population_are_not_identified(n_items):
    (rng,) = seeds(1)
    truth = rng.integers(2, size=n_items)
    votes = independent(rng, truth, [0.9, 0.8, 0.8])
    assert "unidentified" in cm.diagnose(quick(votes[:, :2])).codes
    assert "unidentified" not in cm.diagnose(quick(votes[:, :2], dict(enumerate(truth[:30])))).codes
    assert "unidentified" not in cm.diagnose(quick(thinned(rng, votes, 2))).codes


def test_independent_workers_lose_no_accuracy_to_the_caution():
    gaps = []
    for rng, (n_workers, n_classes) in product(seeds(), [(3, 2), (5, 2), (9, 3), (6, 5)]):
        truth = rng.integers(n_classes, size=1000)
        idata = quick(independent(rng, truth, rng.uniform(0.55, 0.95, n_workers), n_classes))
        gaps.append(
            accuracy(idata, truth)
            - accuracy(cm.label_probabilities(idata, calibrated=False), truth)
        )
        assert cm.diagnose(idata).ok
        assert sure_and_wrong(idata, truth) <= 0.03 * len(cm.progress(idata).done) + 2
    assert np.mean(gaps) > -0.005


def rules_on(rng, truth):
    says = np.arange(6) % 2
    fires = rng.random((len(truth), 6)) < np.where(truth[:, None] == says, 0.5, 0.03)
    return np.where(fires, says, np.nan)


@pytest.mark.parametrize("n_items", [300, 1500])
def test_a_lone_judge_is_not_taken_for_perfect(n_items):
    for rng in seeds():
        truth = rng.integers(2, size=n_items)
        judge = independent(rng, truth, [0.7])
        assert cm.labels(quick(judge)).probability.max() < 0.9
        votes = np.column_stack([rules_on(rng, truth), judge])
        idata = quick(votes)
        assert accuracy(idata, truth) > accuracy(votes, truth)
        assert cm.workers(idata).accuracy[6] < 0.8


def test_a_few_stray_votes_do_not_break_rules():
    for rng in seeds():
        truth = rng.integers(2, size=600)
        votes = rules_on(rng, truth)
        before = accuracy(quick(votes), truth)
        votes[range(6), range(6)] = 1 - np.arange(6) % 2
        assert accuracy(quick(votes), truth) > before - 0.02


def test_rules_that_all_name_one_class_are_flagged():
    (rng,) = seeds(1)
    assert cm.diagnose(quick(rules_on(rng, rng.integers(2, size=300))[:, 1::2])).codes == [
        "one_class"
    ]


@pytest.mark.parametrize(
    ("n_items", "names", "others"),
    [(2000, 3, [0.85]), (200, 3, [0.75] * 2), (500, 2, [0.7] * 2), (48, 4, [0.8] * 6)],
)
def test_copies_that_the_others_cannot_test_are_still_flagged(n_items, names, others):
    for rng in seeds(8):
        votes = independent(rng, rng.integers(2, size=n_items), [0.6, *others])
        idata = quick(np.column_stack([votes[:, :1]] * (names - 1) + [votes]))
        assert {"copies", "twins", "two_camps"} & set(cm.diagnose(idata).codes)


def test_a_little_gold_that_exposes_the_crowd_is_a_problem():
    for rng in seeds():
        truth, lure = rng.integers(2, size=(2, 400))
        idata = by_default(independent(rng, lure, [0.9] * 5), dict(enumerate(truth[:19])))
        assert {"gold_disagrees", "contradicted_gold"} & set(cm.diagnose(idata).codes)


def test_gold_balanced_by_hand_seldom_passes_for_random():
    passed = []
    for rng in seeds(20):
        truth = (rng.random(1000) < 0.2).astype(int)
        items = np.append(*(np.flatnonzero(truth == k)[:25] for k in (0, 1)))
        idata = quick(independent(rng, truth, [0.75] * 3), {int(i): truth[i] for i in items})
        passed.append("that pass for a random sample" in said(idata))
    assert sum(passed) <= 4


@pytest.mark.parametrize("per_item", [1, 2])
def test_biased_workers_with_few_votes_do_not_collapse_into_one_class(per_item):
    leads, shares = [], []
    for rng in seeds(8):
        truth, lean = rng.integers(2, size=300), rng.uniform(0.1, 0.7, 30)
        votes = np.where(rng.random((300, 30)) < 0.4, truth[:, None], rng.random((300, 30)) < lean)
        votes = np.vstack([thinned(rng, votes[:200], 1), thinned(rng, votes[200:], per_item)])
        idata = quick(votes)
        leads.append(accuracy(idata, truth) - accuracy(votes, truth))
        shares.append(cm.labels(idata).label.mean())
    assert np.mean(leads) > -0.01
    assert min(shares) > 0.25
