from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import entr

import crowd_models as cm

STRATEGIES = ["information", "entropy"]


def pairs(*rows):
    return pd.DataFrame(rows, columns=["item", "worker"])


def as_set(frame):
    return set(zip(frame["item"], frame["worker"], strict=True))


def answers(rng, truth, capacity, n_classes):
    shape = len(truth), len(capacity)
    guesses = rng.integers(n_classes, size=shape)
    return np.where(rng.random(shape) < capacity, truth[:, None], guesses).astype(float)


@pytest.fixture(scope="module")
def data():
    """Item 0 is gold, item 39 and worker 5 have no votes, and worker 0 always says 1."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=40)
    cells = answers(rng, truth, [0, 0.5, 0.6, 0.8, 0.9, 0], 3)
    cells[:, 0] = 1
    cells[rng.random(cells.shape) < 0.4] = cells[39] = cells[:, 5] = np.nan
    return cm.Annotations.from_wide(cells, gold={0: truth[0]})


@pytest.fixture(scope="module")
def fit(data):
    return cm.fit_em(cm.biased_worker(data))


def information(p, matrices):
    """I(class; all these workers' votes), from every way in which they could answer."""
    joint = np.array([p * np.prod(given, axis=0) for given in product(*(c.T for c in matrices))])
    return (entr(p).sum() + entr(joint.sum(axis=1)).sum() - entr(joint).sum()) / np.log(2)


@pytest.mark.parametrize("limit", [None, 9])
def test_each_vote_is_the_best_by_enumeration_given_those_before_it(data, fit, limit):
    p, matrices = cm.label_probabilities(fit).to_numpy(), cm.confusion(fit).to_numpy()
    offered = pairs(*product(range(1, 40), range(1, 5)))
    left, asked = as_set(offered) - as_set(data.to_frame()), {item: [] for item in range(40)}

    def gain(item, worker):
        before = information(p[item], matrices[asked[item]]) if asked[item] else 0
        return information(p[item], matrices[[*asked[item], worker]]) - before

    batch = cm.next_votes(fit, 25, candidates=offered, max_per_worker=limit)
    assert len(batch) == 25 and batch["item"].duplicated().any()
    for row, (item, worker, score) in enumerate(batch.itertuples(index=False)):
        assert score == pytest.approx(gain(item, worker))
        assert score == pytest.approx(max(gain(*pair) for pair in left))
        asked[item].append(worker)
        full = (batch["worker"][: row + 1] == worker).sum() == limit
        left = {(i, j) for i, j in left - {(item, worker)} if not (full and j == worker)}


def test_many_votes_on_one_item_add_up_to_their_joint_information(fit):
    batch = cm.next_votes(fit, 8, candidates=pairs(*((39, j) for j in range(10, 18))))
    prior = np.where(np.eye(3), 5, 1) / 7
    expected = information(cm.label_probabilities(fit).loc[39].to_numpy(), [prior] * 8)
    assert batch["score"].sum() == pytest.approx(expected, abs=0.03)
    assert batch["score"].is_monotonic_decreasing


def test_a_worker_who_always_gives_one_answer_is_worth_nothing(fit):
    batch = cm.next_votes(fit, 1000)
    assert batch.loc[batch["worker"] == 0, "score"].max() < 1e-9
    assert batch["worker"].iloc[-1] == 0


def test_a_calibrated_fit_prefers_an_independent_judge_to_one_who_copies():
    rng = np.random.default_rng(2)
    cells = answers(rng, rng.integers(2, size=600), [0.6] * 5, 2)[:, [0, 0, 0, 0, 0, 1, 2, 3, 4]]
    fit = cm.fit_em(cm.biased_worker(cm.Annotations.from_wide(cells)))
    offered = pairs(*(("new", judge) for judge in range(9)))
    assert cm.next_votes(fit, 1, candidates=offered)["worker"].item() < 5
    assert (cm.next_votes(cm.calibrate(fit), 4, candidates=offered)["worker"] >= 5).all()


def test_entropy_of_a_three_to_one_split():
    data = cm.Annotations.from_wide([[1, 1, 1, 0, None], [1, 1, 1, 1, None], [1, 0, 1, 0, None]])
    batch = cm.next_votes(data, 5, strategy="entropy")
    assert batch["item"].tolist() == [2, 0, 1]
    assert batch["score"].tolist() == pytest.approx([1, 0.811, 0], abs=5e-4)


def test_entropy_ranks_a_fits_items_and_shares_out_the_work(fit):
    batch = cm.next_votes(fit, 20, strategy="entropy")
    expected = cm.labels(fit)["entropy"].nlargest(20)
    np.testing.assert_allclose(batch["score"], expected)
    assert batch["item"].is_unique and batch["worker"].nunique() > 3


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_unvoted_items_and_new_workers_get_their_chance(data, fit, strategy):
    batch = cm.next_votes(fit, 15, strategy=strategy)
    assert 39 in batch["item"].to_numpy() and 5 in batch["worker"].to_numpy()
    everything = cm.next_votes(fit, 10**15, strategy=strategy)
    assert as_set(everything) == set(product(range(1, 40), range(6))) - as_set(data.to_frame())
    new = pairs(*product(range(100, 112), ["ann", "bob", "cy"]))
    assert cm.next_votes(fit, 12, strategy=strategy, candidates=new)["worker"].nunique() == 3


def test_a_new_workers_trial_is_ten_votes_and_at_most_a_tenth_of_the_batch(fit):
    offered = pairs(*product(range(100, 400), [3, 5]))
    for n, trials in [(9, 0), (50, 5), (200, 10)]:
        batch = cm.next_votes(fit, n, candidates=offered)
        assert batch["worker"].tolist() == [3] * (n - trials) + [5] * trials


@settings(max_examples=60)
@given(
    offered=st.lists(st.tuples(st.integers(0, 42), st.integers(0, 7)), max_size=60),
    n=st.integers(0, 70),
    limit=st.integers(1, 9),
    threshold=st.sampled_from([None, 0.9]),
    strategy=st.sampled_from(STRATEGIES),
)
def test_a_batch_is_as_large_as_the_rules_allow(data, fit, offered, n, limit, threshold, strategy):
    options = {"strategy": strategy, "max_per_worker": limit, "threshold": threshold}
    batch = cm.next_votes(fit, n, candidates=pairs(*offered), **options)
    done = cm.progress(fit, threshold=threshold or 1).done.index
    allowed = {(i, j) for i, j in set(offered) - as_set(data.to_frame()) if i not in done}
    room = pairs(*allowed)["worker"].value_counts().clip(upper=limit).sum()
    assert list(batch.columns) == ["item", "worker", "score"]
    assert as_set(batch) <= allowed
    assert len(batch) == len(as_set(batch)) == min(n, room)
    assert (batch["worker"].value_counts() <= limit).all()


def test_candidates_keep_their_own_ids(fit):
    offered = pairs(*product(range(40), range(6)))
    as_text = offered.astype(str).set_axis(["task", "rater"], axis=1)
    expected = cm.next_votes(fit, 30).astype({"item": str, "worker": str})
    pd.testing.assert_frame_equal(cm.next_votes(fit, 30, candidates=as_text), expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n": -1}, "n must"),
        ({"n": 2.5}, "n must"),
        ({"strategy": "luck"}, "information, entropy"),
        ({"max_per_worker": 0}, "max_per_worker"),
        ({"threshold": 95}, "threshold"),
        ({"candidates": pd.DataFrame({"item": [1]})}, "candidates needs"),
        ({"candidates": pairs((1, 2), (None, 2))}, "no item in row 1"),
    ],
)
def test_bad_arguments_are_refused(fit, options, cause):
    with pytest.raises(ValueError, match=cause):
        cm.next_votes(fit, **{"n": 3} | options)


def test_chosen_votes_beat_random_ones_and_progress_is_honest():
    rng = np.random.default_rng(1)
    truth = rng.integers(2, size=1500)
    cells = answers(rng, truth, np.linspace(0.1, 0.85, 12), 2)
    turn = rng.random(cells.shape).argsort(axis=1)

    def fit(bought):
        data = cm.Annotations.from_wide(np.where(bought, cells, np.nan))
        return cm.fit_em(cm.biased_worker(data))

    def accuracy(table):
        return (table["label"] == truth[table.index]).mean()

    bought = turn < 2
    for _ in range(3):
        batch = cm.next_votes(fit(bought), 500)
        bought[batch["item"], batch["worker"]] = True
    chosen = fit(bought)
    assert accuracy(cm.labels(chosen)) > accuracy(cm.labels(fit(turn < 5))) + 0.02

    status = cm.progress(chosen)
    assert status.expected_accuracy == pytest.approx(accuracy(cm.labels(chosen)), abs=0.03)
    assert accuracy(status.done) > 0.95
    assert len(status.done) + len(status.for_expert) == 1500
    assert status.done["probability"].min() >= 0.95 > status.for_expert["probability"].max()
    assert status.for_expert["probability"].is_monotonic_increasing
    assert f"{len(status.done):,} of 1,500 items" in str(status)
    assert "not calibrated" in str(status)
    assert "not calibrated" not in str(cm.progress(cm.calibrate(chosen)))
