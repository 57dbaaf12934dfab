"""`aggregate`, `predict`, `next_votes` and `update` with groups, a classifier or features."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import crowd_models as cm
from tests.crowds import accuracy, independent, quick, thinned

pytestmark = pytest.mark.slow


@cache
def study(seed=0, per_item=1, n=1000, n_classes=2):
    """Workers of 0.8 in the mean, features, and the calibrated classifier of those features."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=n)
    votes = thinned(rng, independent(rng, truth, np.linspace(0.65, 0.95, 10), n_classes), per_item)
    features = pd.DataFrame(rng.normal(1.5 * np.eye(n_classes)[truth]))
    return votes, truth, features, pd.DataFrame(softmax(1.5 * features, axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_one_vote_and_a_classifier_beat_each_alone_and_match_their_product(seed):
    votes, truth, features, probabilities = study(seed)
    given = np.eye(2)[np.nanmax(votes, axis=1).astype(int)]
    product = np.mean((probabilities * (0.2 + 0.6 * given)).idxmax(axis=1) == truth)
    assert product > max(accuracy(votes, truth), accuracy(probabilities, truth)) + 0.02
    overconfident = pd.DataFrame(softmax(4 * np.log(probabilities), axis=1))
    for known in (
        {"item_prior": probabilities},
        {"item_prior": overconfident},
        {"features": features},
    ):
        fit = quick(votes, **known)
        scores = cm.evaluate(fit, truth)
        assert scores.accuracy > product - 0.01 and scores.ece < 0.06
        assert cm.diagnose(fit).ok


@pytest.mark.parametrize("seed", range(3))
def test_noise_changes_nothing_and_is_named(seed):
    (votes, _, _, probabilities), rng = study(seed, 2), np.random.default_rng(seed)
    shuffled, noise = probabilities.set_axis(rng.permutation(1000)), rng.normal(size=(1000, 50))
    with pytest.warns(UserWarning) as caught:
        data = cm.Annotations.from_wide(votes)
        fit = cm.aggregate(data, method="em", item_prior=shuffled, features=pd.DataFrame(noise))
    assert sum("not used" in str(warning.message) for warning in caught) == 2
    np.testing.assert_allclose(*map(cm.label_probabilities, (fit, quick(votes))))
    assert "features do not clearly predict" in fit.attrs["summary"]


def test_an_exact_zero_rules_no_class_out():
    votes, truth, _, probabilities = study(0, 9)
    hard = probabilities.round()
    wrong = hard.idxmax(axis=1) != truth
    labels = cm.labels(quick(votes, item_prior=hard))["label"]
    assert (labels == truth)[wrong].mean() > 0.85


@pytest.mark.parametrize("n_classes", [2, 4])
def test_new_items_need_no_votes(n_classes, tmp_path):
    votes, truth, features, best = study(0, 3, n_classes=n_classes)
    cm.save(quick(votes[:700], features=features[:700]), tmp_path / "fit.nc")
    fit = cm.load(tmp_path / "fit.nc")
    predicted = cm.predict(fit, features=features[700:])
    ours, ideal = (cm.evaluate(each, pd.Series(truth)[700:]) for each in (predicted, best))
    assert ours.accuracy > ideal.accuracy - 0.03 and ours.log_loss < ideal.log_loss + 0.08

    batch = pd.DataFrame({"item": [701] * 3, "worker": [7, 8, 9], "label": 1 - truth[701] % 2})
    both = cm.predict(fit, batch, features=features[700:703])
    assert both.index.tolist() == [701, 700, 702] and both.loc[701].idxmax() == batch["label"][0]
    np.testing.assert_allclose(both.loc[[700, 702]], predicted.loc[[700, 702]], atol=1e-6)
    np.testing.assert_allclose(
        cm.predict(fit, features=features[:5]), cm.label_probabilities(fit)[:5]
    )
    with pytest.raises(cm.InputError, match=r"give that for the new item 701"):
        cm.predict(fit, batch)


def test_votes_are_bought_where_the_classifier_is_unsure():
    votes, _, _, probabilities = study(0, 3)
    fit = quick(votes[:500], item_prior=probabilities[:500])
    pairs = pd.DataFrame({"item": range(500, 1000), "worker": 9})
    for strategy in "information", "entropy":
        chosen = cm.next_votes(
            fit, 50, strategy=strategy, candidates=pairs, item_prior=probabilities[500:]
        )
        assert probabilities.max(axis=1)[chosen["item"]].max() < 0.7
    assert cm.next_votes(fit, 50, item_prior=probabilities[500:])["item"].ge(500).mean() > 0.5


def test_any_estimator_is_taken_and_must_be_given_again():
    votes, truth, *_ = study(0, 2)
    angle = np.random.default_rng(0).uniform(0, 7, 1000)
    rings = pd.DataFrame({"x": (1 + truth) * np.cos(angle), "y": (1 + truth) * np.sin(angle)})
    neighbours = make_pipeline(KNeighborsClassifier(25))
    fit = quick(votes[:900], features=rings[:900], classifier=neighbours)
    assert accuracy(fit, truth[:900]) > 0.95 > accuracy(quick(votes, features=rings), truth)
    new = cm.predict(fit, features=rings[900:], classifier=neighbours)
    assert (new.idxmax(axis=1) == truth[900:]).mean() > 0.95
    for call in cm.predict, cm.update:
        with pytest.raises(cm.InputError, match="Give it again"):
            call(fit, features=rings[900:] if call is cm.predict else rings[:900])
    with pytest.raises(cm.InputError, match="with predict_proba"):
        quick(votes, features=rings, classifier=LinearSVC())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_update_equals_one_fit_of_everything():
    votes, truth, features, _ = study(0, 3)
    long = cm.Annotations.from_wide(votes).to_frame()
    groups = pd.Series(np.where(long["item"].unique() < 900, truth.astype(str), "new"))
    first = quick(long.query("item < 600"), groups=groups[:600], features=features[:600])
    second = cm.update(
        first, long.query("item >= 600"), groups=groups[600:], features=features[600:]
    )
    whole = quick(long, groups=groups, features=features)
    np.testing.assert_allclose(*map(cm.label_probabilities, (second, whole)), atol=0.02)
    assert second.posterior["group"].values.tolist() == ["0", "1", "new"]


def test_categories_and_draws_on_request():
    votes, truth, *_ = study(0, 2, n=300)
    rng = np.random.default_rng(1)
    colour = np.where(rng.random(300) < 0.1 + 0.8 * truth, "red", "blue")
    features = pd.DataFrame({"item": range(300), "colour": colour, "same": 0.3, "flag": True})
    fit = cm.aggregate(cm.Annotations.from_wide(votes), features=features, draws=200, random_seed=0)
    assert fit.posterior["classifier_trust"].std() > 0
    assert accuracy(fit, truth) > accuracy(quick(votes), truth) + 0.05
    with pytest.warns(UserWarning, match="has not seen 'green'"):
        new = cm.predict(fit, features=features[:1].assign(item=999, colour="green", same=0.31))
    assert 0.3 < new.loc[999, 1] < 0.7


def test_gold_and_a_thousand_classes_work_with_a_classifier():
    votes, truth, _, probabilities = study(0, 1)
    checked = quick(votes, gold=pd.Series(truth[:100]), item_prior=probabilities)
    assert accuracy(checked, truth) > 0.9
    rng = np.random.default_rng(0)
    truth = rng.permutation(1000)
    guess = pd.DataFrame(softmax(rng.normal(4 * np.eye(1000)[truth]) * 4, axis=1))
    votes = independent(rng, truth, [0.6] * 3, 1000)
    data = cm.Annotations.from_wide(votes, classes=range(1000))
    assert accuracy(quick(data, item_prior=guess), truth) > accuracy(quick(data), truth) + 0.1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("power", [1, 8, np.inf])
def test_a_weak_classifier_does_not_overrule_good_lone_votes(power, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(5, size=1000)
    votes, logits = (
        thinned(rng, independent(rng, truth, [0.92] * 10, 5), 1),
        rng.normal(1.3 * np.eye(5)[truth]),
    )
    stated = (
        softmax(1.3 * power * logits, axis=1)
        if power < np.inf
        else np.eye(5)[logits.argmax(axis=1)]
    )
    assert (
        accuracy(quick(votes, item_prior=pd.DataFrame(stated)), truth)
        > accuracy(votes, truth) - 0.01
    )


def test_ids_come_from_the_column_item_whatever_the_index_or_other_columns():
    votes, _, features, _ = study(0, 2, n=200)
    features = features.assign(task=["x", "y"] * 100)
    shuffled = features.assign(item=range(200)).sample(frac=1, random_state=0, ignore_index=True)
    fits = (quick(votes, features=table) for table in (features, shuffled.rename_axis("row")))
    np.testing.assert_allclose(*map(cm.label_probabilities, fits))


ITEMS = ["a", "b", "c"]
EVEN = pd.DataFrame(0.5, ITEMS, ["cat", "dog"])


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"groups": pd.Series({"a": 1, "b": 1})}, "groups lacks item 'c'"),
        ({"groups": dict.fromkeys("abcd", 1)}, "groups has item 'd', which the votes lack"),
        ({"groups": pd.Series([1, 1, 2, 2], list("abcb"))}, "more than one group for item 'b'"),
        ({"groups": pd.Series([1, None, 2], ITEMS)}, "groups is empty for item 'b'"),
        ({"groups": [1, 1, 2]}, "never by position"),
        ({"groups": pd.Series([1, 1, 2])}, "has items 0, 1, 2"),
        ({"groups": pl.Series([1, 1, 2])}, "never by position"),
        ({"features": pl.DataFrame({"x": [1, 1, 2]})}, "never by position"),
        ({"groups": EVEN}, "one column"),
        ({"item_prior": EVEN.assign(cat=[0.5, 0.9, 0.5])}, "fails for item 'b'; the first has 0.9"),
        ({"item_prior": EVEN.assign(cat=[-1, 0.5, 0.5], dog=[2, 0.5, 0.5])}, "for item 'a'"),
        ({"item_prior": EVEN.assign(cat=[0.5, 0.5, np.nan])}, "for item 'c'"),
        ({"item_prior": EVEN.rename(columns={"dog": "fox"})}, "its columns are 'cat', 'fox'"),
        ({"item_prior": EVEN.to_numpy()}, "never by position"),
        ({"features": EVEN.assign(cat=[1, np.nan, 2])}, "'cat' is missing.* item 'b'"),
        ({"features": EVEN.assign(cat=[1, 2, np.inf])}, "'cat' is missing.* item 'c'"),
        ({"features": EVEN.assign(cat=["x", None, "y"])}, "'cat' is missing.* item 'b'"),
        ({"features": EVEN, "prevalence": "uniform"}, "cannot be used with groups"),
        ({"classifier": KNeighborsClassifier()}, "classifier needs features"),
    ],
)
def test_bad_tables_are_refused_by_name(known, message):
    votes = pd.DataFrame({"item": ITEMS, "worker": "ann", "label": ["cat", "dog", "cat"]})
    with pytest.raises(cm.InputError, match=message):
        cm.aggregate(votes, **known)
