"""Ways of handing out the items that must not mislead `aggregate`."""

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from tests.crowds import accuracy, by_default, independent, quick, seeds, thinned


def sorted_file(rng):
    """600 items sorted by class, in overlapping runs, three votes each."""
    truth = np.sort(rng.integers(2, size=600))
    turn = (np.arange(36) - np.arange(600)[:, None] * 36 // 600) % 36
    return np.where(turn < 3, independent(rng, truth, [0.8] * 36), np.nan), truth


def separate_teams(rng):
    """Batches that are 2% and 50% positive, with three workers each. A seventh sees both."""
    batch = np.repeat([0, 1], 300)
    truth = (rng.random(600) < np.array([0.02, 0.5])[batch]).astype(int)
    sees = np.column_stack([batch[:, None] == np.repeat([0, 1], 3), rng.random(600) < 0.1])
    return np.where(sees, independent(rng, truth, [0.9] * 7), np.nan), truth


@pytest.mark.parametrize("design", [sorted_file, separate_teams])
def test_workers_who_see_different_mixes_of_classes_are_not_taken_to_be_biased(design):
    leads, errors, tables = [], [], []
    for rng in seeds():
        votes, truth = design(rng)
        fit = quick(votes)
        leads.append(accuracy(fit, truth) - accuracy(votes, truth))
        errors.append(cm.prevalence(fit).share[1] - truth.mean())
        tables.append(cm.workers(fit))
    assert np.mean(leads) > -0.005
    assert np.abs(errors).mean() < 0.04
    table = pd.concat(tables)
    # All of them are as good on one class as on the other.
    assert (table.sensitivity - table.specificity).abs().mean() < 0.1
    assert (table.flag != "").sum() <= 1


@pytest.mark.parametrize("n_workers", [3, 20])
def test_reviewers_of_flagged_items_can_overrule_the_screener(n_workers):
    for rng in seeds():
        truth = (rng.random(1000) < 0.1).astype(int)
        answers = independent(rng, truth, [0.92] * 3)
        worker = (rng.integers(n_workers // 3, size=(1000, 1)) * 3) + np.arange(3)
        is_cast = (answers[:, :1] == 1) | (np.arange(3) == 0)
        table = np.full((1000, n_workers), np.nan)
        np.put_along_axis(table, worker, np.where(is_cast, answers, np.nan), axis=1)
        fit = quick(table)
        is_overruled = (answers == [1, 0, 0]).all(axis=1)
        assert cm.label_probabilities(fit)[1][is_overruled].mean() < 0.3
        assert accuracy(fit, truth) > accuracy(table, truth) - 0.01
        assert cm.prevalence(fit).share[1] == pytest.approx(truth.mean(), abs=0.04)


def test_loose_copies_of_a_poor_worker_do_not_make_a_rare_class_common():
    leads = []
    for rng in seeds():
        truth = (rng.random(1000) < 0.05).astype(int)
        votes = independent(rng, truth, [0.65] + [0.8] * 8)
        copies = votes[:, :1].astype(int) ^ (rng.random((1000, 3)) < 0.05)
        votes = np.column_stack([votes, copies])
        leads.append(accuracy(quick(votes), truth) - accuracy(votes, truth))
    assert np.mean(leads) > 0


def test_a_clean_batch_is_not_left_to_chance():
    fit = by_default(np.zeros((500, 5), int))
    assert cm.labels(fit).probability.min() > 0.95
    assert cm.prevalence(fit).share[1] < 0.02


def test_one_vote_per_item_does_not_erase_a_rare_class():
    for rng in seeds():
        truth = (rng.random(2000) < 0.03).astype(int)
        fit = quick(thinned(rng, independent(rng, truth, [1] * 10), 1))
        assert (cm.labels(fit).label == truth).all()
        assert cm.prevalence(fit).share[1] == pytest.approx(truth.mean(), abs=0.02)


@pytest.mark.parametrize("method", ["em", None])
def test_one_judge_of_eight_items_can_be_fitted_with_groups(method):
    votes = np.array([[1], [1], [1], [0], [0], [1], [0], [0]])
    fit = quick(votes, groups=pd.Series(list("aaaabbbb")), method=method)
    labels = cm.labels(fit)
    assert labels.label.tolist() == votes[:, 0].tolist()
    assert labels.probability.max() < 0.95


def test_one_vote_per_item_shows_how_groups_differ():
    for rng in seeds():
        groups = np.repeat([0, 1], 300)
        truth = (rng.random(600) < np.array([0.3, 0.7])[groups]).astype(int)
        votes = thinned(rng, independent(rng, truth, [0.9] * 5), 1)
        fit = quick(votes, groups=pd.Series(groups))
        shares = cm.label_probabilities(fit)[1].groupby(groups).mean()
        assert shares.tolist() == pytest.approx([0.3, 0.7], abs=0.13)
        assert accuracy(fit, truth) > accuracy(votes, truth) - 0.01


def test_a_worker_who_got_worse_is_weighed_by_their_accuracy_at_the_time():
    for rng in seeds():
        truth, is_late = rng.integers(2, size=2000), np.arange(2000) >= 1000
        table = independent(rng, truth, [0.97] + [0.75] * 4)
        table[is_late, 0] = rng.integers(2, size=1000)
        votes = cm.Annotations.from_wide(table).to_frame()
        dated = cm.Annotations.from_long(votes.assign(day=votes.item // 200), time="day")
        fit, timeless = quick(dated), quick(votes)
        # Where the other four split evenly, this worker's vote decides.
        is_split = table[:, 1:].sum(axis=1) == 2
        belief = cm.label_probabilities(fit).to_numpy()[np.arange(2000), table[:, 0]]
        assert belief[is_split & ~is_late].mean() > 0.75
        assert belief[is_split & is_late].mean() == pytest.approx(0.5, abs=0.1)
        assert cm.evaluate(fit, truth).log_loss < cm.evaluate(timeless, truth).log_loss


@pytest.mark.parametrize("rng", seeds())
def test_second_votes_on_the_doubted_answers_do_not_turn_the_crowd_into_liars(rng):
    """As after one round of `next_votes`, where four busy workers mostly say 1."""
    truth = pd.Series(rng.integers(2, size=800))

    def votes_on(items):
        n = len(items)
        is_lazy = rng.random(n) < 0.45
        worker = np.where(is_lazy, rng.integers(4, size=n), rng.integers(4, 100, n))
        label = np.where(is_lazy, rng.random(n) < 0.8, truth[items] == (rng.random(n) < 0.88))
        return pd.DataFrame({"item": items, "worker": worker, "label": label.astype(int)})

    first = votes_on(truth.index)
    second = votes_on(first["item"][first["label"] == 0][:200].to_numpy())
    votes = pd.concat([first, second]).drop_duplicates(["item", "worker"])
    fit = quick(votes)
    assert "mirrored" not in cm.diagnose(fit).codes
    assert accuracy(fit, truth) > accuracy(cm.majority_vote(votes), truth) - 0.06
