"""Against published worked examples, and the packages krippendorff and scikit-learn."""

import itertools

import krippendorff
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

import crowd_models as cm
from tests.crowds import independent, quick, thinned

_ = np.nan
# Krippendorff, "Computing Krippendorff's alpha-reliability" (2011): four observers, twelve units.
OBSERVERS = np.array(
    [
        [1, 2, 3, 3, 2, 1, 4, 1, 2, _, _, _],
        [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, _, 3],
        [_, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, _],
        [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, _],
    ]
).T
# Fleiss, "Measuring nominal scale agreement among many raters" (1971), table 1.
DIAGNOSES = """00060 03003 01401 00006 03030 20400 00402 20310 20040 00006 10050 11040 03300 10050
02031 00501 30012 51000 02040 10203 00006 01050 02013 20040 10041 05010 40002 02040 10500 00006"""


def wide(votes):
    return cm.Annotations.from_wide(votes)


@pytest.mark.parametrize(
    ("level", "alpha"), [("nominal", 0.743), ("ordinal", 0.815), ("interval", 0.849)]
)
def test_krippendorffs_worked_example(level, alpha):
    found = cm.agreement(wide(OBSERVERS), level=level)
    assert found.alpha == pytest.approx(alpha, abs=5e-4) and found.n_items == 11


def test_fleisss_worked_example():
    votes = [np.repeat(np.arange(5), list(map(int, row))) for row in DIAGNOSES.split()]
    found = cm.agreement(wide(np.array(votes)))
    assert found.fleiss == pytest.approx(0.430, abs=5e-4)
    # Alpha is kappa with a correction for the 180 ratings.
    kappas = 1 - (1 - found.by_class["alpha"]) * 180 / 179
    np.testing.assert_allclose(kappas, [0.245, 0.245, 0.520, 0.471, 0.566], atol=4e-3)


@given(
    st.integers(0, 10_000), st.integers(2, 6), st.sampled_from(["nominal", "ordinal", "interval"])
)
def test_independent_packages_agree_on_tables_with_gaps(seed, n_classes, level):
    rng = np.random.default_rng(seed)
    votes = independent(rng, rng.integers(n_classes, size=30), [0.7] * 4, n_classes) ** 2.0
    votes[rng.random(votes.shape) < 0.3] = np.nan
    both = ~np.isnan(votes[:, :2]).any(axis=1)
    assume(len(np.unique(votes[both, :2])) > 1)
    found = cm.agreement(wide(votes), level=level)
    assert found.alpha == pytest.approx(krippendorff.alpha(votes.T, level_of_measurement=level))
    assert found.cohen.loc[0, 1] == pytest.approx(cohen_kappa_score(*votes[both, :2].T))
    assert found.alpha_low <= found.alpha <= found.alpha_high


@pytest.mark.parametrize("level", ["nominal", "interval"])
@pytest.mark.parametrize(("right", "shares"), [(0.7, [0.4, 0.3, 0.3]), (0.97, [0.8, 0.15, 0.05])])
@pytest.mark.slow
def test_the_interval_covers(right, shares, level):
    rng = np.random.default_rng(0)

    def found(n):
        votes = independent(rng, rng.choice(3, n, p=shares), [right] * 5, 3)
        return cm.agreement(wide(thinned(rng, votes, 3)), level=level)

    true = found(100_000).alpha
    covered = [each.alpha_low <= true <= each.alpha_high for each in map(found, [100] * 200)]
    assert 0.83 <= np.mean(covered) <= 0.97


def test_perfect_agreement_is_not_certain_and_one_answer_is_undefined():
    found = cm.agreement(wide([[0, 0], [1, 1]] * 10))
    assert found.alpha == found.alpha_high == 1 and 0.7 < found.alpha_low < 0.9
    same = cm.agreement(cm.Annotations.from_wide([[0, 0]] * 5, classes=[0, 1]))
    assert np.isnan(same.alpha) and "Every answer is the same" in str(same)
    with pytest.raises(cm.InputError, match="No item has answers from two workers"):
        cm.agreement(wide([[0, None], [None, 1]]))
    with pytest.raises(cm.InputError, match="answers that are numbers"):
        cm.agreement(wide([["a", "b"]]), level="interval")


def test_repeats_a_table_and_a_fit_give_the_same():
    votes = wide(OBSERVERS).to_frame()
    alphas = [cm.agreement(each).alpha for each in (pd.concat([votes, votes]), quick(votes))]
    assert alphas == [cm.agreement(votes).alpha] * 2


@pytest.mark.parametrize("level", ["nominal", "interval"])
def test_repeats_that_differ_count_as_the_mean_over_every_choice_of_one(level):
    votes = wide(np.tile([[0, 0, 1], [1, 1, 1], [2, 2, 1], [0, 0, 0]], (5, 1))).to_frame()
    others = votes.iloc[[0, 4, 5]].assign(label=[2, 0, 2])
    found = cm.agreement(pd.concat([votes, others]), level=level)

    choices = []
    for is_taken in itertools.product([False, True], repeat=len(others)):
        both = pd.concat([votes, others[list(is_taken)]])
        chosen = both.drop_duplicates(["item", "worker"], keep="last")
        choices.append(cm.agreement(chosen, level=level))
    assert found.observed == pytest.approx(np.mean([each.observed for each in choices]))
    # These are ratios, whose mean is nearly the ratio of the means.
    for name in "alpha", "fleiss", "by_class", "cohen":
        mean = np.mean([getattr(each, name) for each in choices], axis=0)
        np.testing.assert_allclose(getattr(found, name), mean, atol=0.003)


def test_the_names_of_the_classes_do_not_matter_when_judges_are_rerun():
    rng = np.random.default_rng(0)
    truth = rng.random((400, 1)) < 0.15
    answers = truth ^ (rng.random((400, 9)) < 0.1)
    votes = wide(answers.astype(int)).to_frame()
    votes["worker"] %= 3
    found, swapped = cm.agreement(votes), cm.agreement(votes.assign(label=1 - votes["label"]))
    assert found.alpha == pytest.approx(swapped.alpha)
    # A judge's reruns are as independent as the other judges here, so nine judges agree as much.
    assert found.alpha == pytest.approx(cm.agreement(wide(answers.astype(int))).alpha, abs=0.02)


def test_each_kind_of_answer_has_its_own_units():
    long = wide(OBSERVERS).to_frame()
    assert cm.agreement(cm.Ratings.from_long(long)).alpha == pytest.approx(0.815, abs=5e-4)
    jittered = long.assign(label=long["label"] + np.arange(len(long)) * 1e-6)
    assert cm.agreement(cm.Ratings.from_long(jittered)).alpha == pytest.approx(0.849, abs=5e-4)

    ticked = long.assign(label=long["label"].map({1: "a", 2: "a|b", 3: "b", 4: "", 5: ""}))
    by_tag = cm.agreement(cm.Tags.from_long(ticked)).by_class["alpha"]
    assert by_tag["a"] == pytest.approx(cm.agreement(long.assign(label=long["label"] <= 2)).alpha)

    pairs = pd.DataFrame({"worker": 0, "left": range(40), "right": range(1, 41), "winner": "left"})
    swapped = pairs.assign(worker=1, left=pairs["right"], right=pairs["left"])
    same, opposite = (
        cm.agreement(cm.Comparisons.from_long(pd.concat([pairs, swapped.assign(winner=side)])))
        for side in ("right", "left")
    )
    assert same.alpha == 1 and opposite.alpha < -0.9


def test_an_order_that_is_only_alphabetical_is_named():
    with pytest.warns(UserWarning, match="alphabetical order: 'high', 'low', 'medium'"):
        cm.agreement(wide([["low", "medium"], ["high", "high"], ["low", "low"]]), level="ordinal")


def test_intraclass_correlations_are_shrout_and_fleisss():
    """Their table 4 (1979), of six targets and four judges."""
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    frame = pd.DataFrame(table).rename_axis(index="item", columns="worker").stack()
    found = cm.agreement(cm.Ratings.from_long(frame.reset_index(name="label"))).icc
    np.testing.assert_allclose(found, [[0.17, 0.44], [0.29, 0.62], [0.71, 0.91]], atol=0.005)


def test_intraclass_correlations_recover_the_variances_of_a_sparse_design():
    rng = np.random.default_rng(0)
    item = np.arange(3000).repeat(3)
    worker = rng.random((3000, 300)).argsort(axis=1)[:, :3].ravel()
    label = rng.normal(rng.normal(size=3000)[item] + rng.normal(size=300)[worker])
    found = cm.agreement(cm.Ratings.from_long({"item": item, "worker": worker, "label": label}))
    np.testing.assert_allclose(found.icc["single"], [1 / 3, 1 / 3, 1 / 2], atol=0.04)


def test_ac1_stays_high_where_a_class_is_rare():
    """Gwet's (2008) example of 125 subjects, on which kappa is below 0."""
    found = cm.agreement(cm.Annotations.from_wide([[1, 1]] * 118 + [[1, 0]] * 5 + [[0, 1]] * 2))
    assert found.ac1 == pytest.approx(0.9408, abs=1e-4)
    assert found.fleiss == pytest.approx(-0.0288, abs=1e-4)


def test_a_tags_being_common_is_not_agreement():
    ticks = np.random.default_rng(0).random((900, 5)) < [0.95, 0.05, 0.05, 0.05, 0.05]
    table = {"item": np.arange(900) // 3, "worker": np.arange(900) % 3}
    found = cm.agreement(cm.Tags.from_long(table | {"label": list(map(np.flatnonzero, ticks))}))
    assert found.alpha_low < 0 < found.alpha_high
    np.testing.assert_allclose([found.fleiss, found.cohen.iloc[0, 1]], 0, atol=0.08)
    weights = found.by_class["share"] * (1 - found.by_class["share"])
    assert found.alpha == pytest.approx(np.average(found.by_class["alpha"], weights=weights))


def test_comparisons_agree_by_prompt():
    """Workers agree on every prompt, though each system wins half of them."""
    prompt = np.arange(60) // 3
    table = {"worker": np.arange(60) % 3, "left": "a", "right": "b", "prompt": prompt}
    table["winner"] = np.where(prompt % 2, "left", "right")
    assert cm.agreement(cm.Comparisons.from_long(pd.DataFrame(table))).alpha == 1
