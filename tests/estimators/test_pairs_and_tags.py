import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.estimators import BinaryRelevance, BradleyTerry, DawidSkene, NoisyBradleyTerry

pytestmark = pytest.mark.filterwarnings("ignore:::crowdkit")


@pytest.fixture
def theirs():
    return pytest.importorskip("crowdkit.aggregation")


def pairs(seed):
    given = {"tie_rate": 0, "reliability": [0.5] + [0.97] * 11, "position_bias": [0, 3] + [0] * 10}
    data, truth, _ = cm.simulate(
        "bradley_terry", n_items=30, n_workers=12, **given, random_seed=seed
    )
    frame = data.to_frame().sample(frac=1, random_state=seed, ignore_index=True)
    frame["label"] = frame["left"].where(frame["winner"] == "left", frame["right"])
    frame[["left", "right", "label"]] = frame[["left", "right", "label"]].map("item{}".format)
    return frame, truth.rename("item{}".format)


@pytest.mark.parametrize(("seed", "n_iter"), [(0, 1), (1, 2), (2, 2000)])
def test_bradley_terry_matches(theirs, seed, n_iter):
    frame, _ = pairs(seed)
    # crowd-kit compares an array with itself, and so always stops at the second iteration.
    peer = theirs.BradleyTerry(n_iter, tol=-1).fit_predict(frame)
    pd.testing.assert_series_equal(BradleyTerry(n_iter, tol=-1).fit_predict(frame), peer)


def test_bradley_terry_stops_at_the_maximum_likelihood():
    frame, _ = pairs(0)
    strength = (fitted := BradleyTerry(10_000, tol=1e-10).fit(frame)).scores_
    left, right = (strength[frame[side]].to_numpy() for side in ("left", "right"))
    expected = pd.Series(
        np.r_[left, right] / np.tile(left + right, 2), [*frame["left"], *frame["right"]]
    )
    wins = frame["label"].value_counts().reindex(strength.index, fill_value=0)
    np.testing.assert_allclose(expected.groupby(level=0).sum(), wins, atol=1e-5)
    assert len(fitted.loss_history_) < 10_000


def test_noisy_bradley_terry_has_the_same_layout_and_is_no_less_accurate(theirs):
    frame, truth = pairs(0)
    ours, peer = NoisyBradleyTerry().fit(frame), theirs.NoisyBradleyTerry(20).fit(frame)
    for name in "scores_", "skills_", "biases_":
        mine, other = getattr(ours, name), getattr(peer, name)
        assert (mine.name, mine.index.name) == (other.name, other.index.name)
        assert mine.index.tolist() == other.index.tolist()
        assert mine.between(0, 1).all()
    assert ours.scores_.corr(truth, "spearman") > peer.scores_.corr(truth, "spearman") - 0.02
    assert ours.biases_.idxmax() == 1


@pytest.mark.parametrize("base", [None, "DawidSkene"])
def test_binary_relevance_matches(theirs, base):
    data = cm.simulate("tag_worker", n_items=60, n_workers=7, votes_per_item=4, random_seed=0).data
    frame = data.to_frame().rename(columns={"item": "task"}).sample(frac=1, random_state=0)
    frame["label"] = [[f"t{tag}" for tag in tags] for tags in frame["label"]]
    ours = BinaryRelevance(*[DawidSkene(3, tol=-np.inf)] if base else []).fit(frame)
    peer = theirs.BinaryRelevance(*[theirs.DawidSkene(3, tol=-np.inf)] if base else []).fit(frame)
    pd.testing.assert_series_equal(ours.labels_, peer.labels_)
    assert list(ours.aggregators_) == [f"t{tag}" for tag in range(5)]


def test_bad_input_is_named():
    frame = pd.DataFrame({"task": 1, "worker": 1, "left": "a", "right": "b", "label": ["a", "c"]})
    for estimator in BradleyTerry(5), NoisyBradleyTerry():
        with pytest.raises(cm.InputError, match="neither of the two items in row 1"):
            estimator.fit(frame)
    with pytest.raises(cm.InputError, match="not a list of tags in rows 0, 1"):
        BinaryRelevance().fit(frame)
    with pytest.raises(cm.InputError, match="regularization_ratio"):
        NoisyBradleyTerry(regularization_ratio=1)
