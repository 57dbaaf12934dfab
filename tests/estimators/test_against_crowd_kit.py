import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models import estimators
from crowd_models.estimators import GLAD, KOS, DawidSkene, GoldMajorityVote, MajorityVote, Wawa

pytestmark = pytest.mark.filterwarnings("ignore:::crowdkit")
FEW = pd.DataFrame({"task": [1, 1, 1, 2], "worker": list("abcc"), "label": list("xyyx")})


@pytest.fixture
def theirs(monkeypatch):
    crowd_kit = pytest.importorskip("crowdkit.aggregation")
    # This check of crowd-kit 1.4.2 fails with a current scikit-learn, whatever the data.
    for module in crowd_kit.classification.wawa, crowd_kit.classification.gold_majority_vote:
        monkeypatch.setattr(module, "check_is_fitted", lambda *given, **more: None)
    return crowd_kit


def crowd(seed, n_classes=3):
    """Shuffled rows with four votes a task, so that there are ties, and some rows twice."""
    sizes = {"n_items": 80, "n_workers": 9, "n_classes": n_classes, "votes_per_item": 4}
    data, truth, _ = cm.simulate("honest_worker", **sizes, random_seed=seed)
    frame = data.to_frame().rename(columns={"item": "task"})
    return pd.concat([frame, frame[:9]]).sample(frac=1, random_state=seed, ignore_index=True), truth


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["MajorityVote", "Wawa", "GoldMajorityVote"])
def test_majority_votes_match_in_values_and_in_order(theirs, name, seed):
    votes, truth = crowd(seed)
    known = [truth[:40]] if name == "GoldMajorityVote" else []
    ours, peer = getattr(estimators, name)(), getattr(theirs, name)()
    pd.testing.assert_series_equal(ours.fit_predict(votes, *known), peer.fit_predict(votes, *known))
    pd.testing.assert_frame_equal(ours.probas_, peer.probas_)
    pd.testing.assert_series_equal(ours.skills_, peer.skills_)


@pytest.mark.parametrize(("seed", "n_iter"), [(0, 1), (1, 5), (2, 100)])
def test_kos_matches(theirs, seed, n_iter):
    votes, _ = crowd(seed, n_classes=2)
    ours, peer = (kind(n_iter, seed).fit_predict(votes) for kind in (KOS, theirs.KOS))
    pd.testing.assert_series_equal(ours, peer)


def test_every_class_of_crowd_kit_is_here_or_says_that_it_is_not(theirs):
    others = {"base"}
    for name in set(theirs.__all__) - set(estimators.__all__) - others:
        with pytest.raises(ImportError, match=f"cannot import name '{name}'"):
            exec(f"from crowd_models.estimators import {name}")


@pytest.mark.parametrize("name", ["DawidSkene", "OneCoinDawidSkene", "GLAD"])
def test_no_iterations_match(theirs, name):
    votes = crowd(0)[0].drop_duplicates()
    ours, peer = (getattr(module, name)(n_iter=0).fit(votes) for module in (estimators, theirs))
    np.testing.assert_allclose(ours.probas_, peer.probas_.reindex_like(ours.probas_), atol=1e-9)
    assert ours.loss_history_ == peer.loss_history_


def test_asking_for_a_class_that_we_lack_is_no_error():
    assert not hasattr(estimators, "MMSR")
    with pytest.raises(ImportError, match="MMSR"):
        exec("from crowd_models.estimators import MMSR")


@pytest.mark.parametrize("base", [MajorityVote(), Wawa(), DawidSkene(), GLAD(), KOS()], ids=repr)
def test_any_estimator_can_decide_each_tag(base):
    answers = pd.DataFrame({"task": 1, "worker": [1, 2, 3], "label": [["a"], ["a"], ["b"]]})
    assert estimators.BinaryRelevance(base).fit_predict(answers).to_dict() == {1: ["a"]}


def test_kos_learns_whom_to_trust_and_falls_back_on_the_majority():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=300)
    right = rng.random((300, 7)) < [0.95, 0.95, 0.9, 0.5, 0.5, 0.5, 0.2]
    votes = pd.DataFrame(np.where(right, truth[:, None], 1 - truth[:, None])).stack()
    votes = votes.rename_axis(["task", "worker"]).reset_index(name="label")
    assert (KOS(n_iter=500).fit_predict(votes) == truth).mean() > 0.95
    assert KOS().fit_predict(FEW).to_dict() == {1: "y", 2: "x"}
    with pytest.raises(cm.InputError, match="exactly two"):
        KOS().fit(FEW.assign(label=list("xyzx")))


def test_skills_carry_over_to_other_tasks():
    fitted = GoldMajorityVote().fit(FEW, {1: "x"})
    assert fitted.skills_.to_dict() == {"a": 1, "b": 0, "c": 0}
    assert fitted.predict(FEW[:3].assign(task=7)).to_dict() == {7: "x"}
    assert Wawa().fit_predict_proba(FEW).loc[1].to_dict() == {"x": 0, "y": 1}
    with pytest.raises(cm.InputError, match="no skill for the worker 'a', 'b'"):
        GoldMajorityVote().fit_predict(FEW, {2: "x"})
    with pytest.raises(cm.InputError, match="before predict"):
        Wawa().predict(FEW)


def test_a_tie_goes_to_the_label_that_came_first():
    votes = {"task": [2, 2, 1, 1, 3, 3], "worker": list("ababab"), "label": list("yxyyxx")}
    fitted = MajorityVote().fit(votes)
    assert (list(fitted.probas_), fitted.labels_[2]) == (["y", "x"], "y")


def test_ignoring_workers_cannot_lose_a_task():
    with pytest.raises(ValueError, match="task 2"):
        MajorityVote(on_missing_skill="ignore").fit(FEW, pd.Series({"a": 0.9, "b": 0.5}))


def test_a_label_that_nobody_chose_can_be_true_or_have_a_prior():
    with pytest.warns(UserWarning, match="true label 'z'"):
        assert DawidSkene().fit_predict(FEW, pd.Series({2: "z"}))[2] == "z"
    probas = GLAD(labels_priors=pd.Series({"x": 0.5, "y": 0.4, "z": 0.1})).fit_predict_proba(FEW)
    assert list(probas) == ["x", "y", "z"]
    assert probas["z"].between(0, 0.1, inclusive="neither").all()


@pytest.mark.parametrize("n_iter", [1, 4])
@pytest.mark.parametrize("strategy", ["assign", "addition"])
def test_initial_errors_match(theirs, strategy, n_iter):
    votes, truth = crowd(0)
    votes = votes.drop_duplicates()
    rows = pd.MultiIndex.from_product([range(10), range(3)], names=["worker", "label"])
    history = pd.DataFrame(np.random.default_rng(0).integers(1, 30, (30, 3)), rows, dtype=float)
    history = history[3:] if strategy == "addition" else history
    ours, peer = (
        module.DawidSkene(n_iter, -np.inf, initial_error_strategy=strategy).fit(
            votes, truth[:5], history.copy()
        )
        for module in (estimators, theirs)
    )
    np.testing.assert_allclose(ours.probas_, peer.probas_.reindex_like(ours.probas_), atol=1e-6)
    plain = DawidSkene(n_iter, -np.inf).fit(votes, truth[:5])
    assert not np.allclose(ours.probas_, plain.probas_, atol=0.01)


def test_initial_errors_must_be_whole_and_are_not_dropped_in_silence():
    errors = DawidSkene().fit(FEW).errors_
    with pytest.raises(cm.InputError, match="lacks the worker and label"):
        DawidSkene(initial_error_strategy="assign").fit(FEW, initial_error=errors[1:])
    with pytest.warns(UserWarning, match="initial_error_strategy"):
        DawidSkene().fit(FEW, initial_error=errors)


@pytest.mark.parametrize("seed", range(3))
def test_rover_matches_even_in_its_ties(theirs, seed):
    rng = np.random.default_rng(seed)
    texts = [" ".join(rng.choice(["a", "b", "cc", "d"], rng.integers(7))) for _ in range(300)]
    answers = pd.DataFrame({"task": rng.integers(70, size=300), "worker": 0, "text": texts})
    ours, peer = (m.ROVER(str.split, " ".join).fit_predict(answers) for m in (estimators, theirs))
    pd.testing.assert_series_equal(ours, peer)
