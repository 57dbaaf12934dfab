import numpy as np
import pandas as pd
import pytest

import crowd_models as cm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def study(seed=0, **given):
    sizes = {"n_items": 500, "n_workers": 15, "votes_per_item": 3}
    return cm.simulate("tag_worker", **sizes | given, random_seed=seed)


def majority_f1(data, truth):
    said = pd.DataFrame(data.ticks).groupby(data.item).mean().to_numpy() > 0.5
    return 2 * (said & (truth.to_numpy() == 1)).sum() / (said.sum() + truth.to_numpy().sum())


def test_probabilities_are_calibrated_and_intervals_cover():
    cells, held = [], []
    for data, truth, given in map(study, range(8)):
        fit = cm.aggregate(data)
        assert cm.diagnose(fit).ok
        cells.append(pd.DataFrame({"p": cm.label_probabilities(fit).stack(), "y": truth.stack()}))
        shares = cm.prevalence(fit)
        held += pd.Series(given["prevalence"]).between(shares["low"], shares["high"]).tolist()
    cells = pd.concat(cells)
    bins = cells.groupby(cells["p"] // 0.25).mean()
    np.testing.assert_allclose(bins["y"], bins["p"], atol=0.06)
    assert np.mean(held) > 0.75


@pytest.mark.parametrize("rate", [0.05, 0.15, 0.3])
def test_no_worse_than_the_majority_where_workers_err_both_ways_alike(rate):
    alike = {"miss_rate": rate, "false_alarm_rate": rate, "tag_miss": 0, "tag_false_alarm": 0}
    data, truth, _ = study(n_items=2000, **alike)
    assert cm.evaluate(cm.aggregate(data), truth).micro_f1 > majority_f1(data, truth) - 0.01


def test_one_tick_is_enough_where_workers_miss_but_do_not_invent():
    data, truth, _ = study(miss_rate=0.55, false_alarm_rate=0.005)
    assert cm.evaluate(cm.aggregate(data), truth).micro_f1 > majority_f1(data, truth) + 0.2


def test_workers_who_tick_everything_or_nothing_are_flagged():
    rates = {"miss_rate": [0, 1] + [0.2] * 13, "false_alarm_rate": [1, 0] + [0.03] * 13}
    data, truth, _ = study(**rates)
    assert (
        cm.workers(fit := cm.aggregate(data))["flag"].tolist()
        == ["invents_tags", "misses_tags"] + [""] * 13
    )
    assert cm.evaluate(fit, truth).micro_f1 > majority_f1(data, truth)


def test_faint_tags_are_kept_and_reported_until_there_is_gold():
    """On items that have nothing else, tag 0 is often there but faint."""
    data, truth, _ = study(n_items=1000, prevalence=0.2, miss_rate=0.2, false_alarm_rate=0.01)
    rng = np.random.default_rng(0)
    faint = ~truth.any(axis=1).to_numpy() & (rng.random(1000) < 0.7)
    truth.loc[faint, 0], noticed = 1, faint[data.item] & (rng.random(data.n_votes) < 0.35)
    frame = data.to_frame()
    frame["label"] = [
        [*tags, *[0] * int(x)] for tags, x in zip(frame["label"], noticed, strict=True)
    ]
    assert cm.diagnose(cm.aggregate(cm.Tags.from_long(frame))).codes == ["lone_ticks"]
    fit = cm.aggregate(cm.Tags.from_long(frame, gold=truth[:50]))
    assert cm.diagnose(fit).ok
    assert (cm.label_probabilities(fit)[:50].to_numpy() == truth[:50].to_numpy()).all()
    assert cm.evaluate(fit, truth[50:]).micro_f1 > 0.8


def test_gold_shows_a_tag_that_every_worker_misses_on_half_its_items():
    data, truth, _ = study(n_items=1000, prevalence=0.3)
    truth[0] |= np.random.default_rng(0).random(1000) < 0.4
    fit = cm.aggregate(cm.Tags.from_long(data.to_frame(), gold=truth[:200]))
    assert cm.label_probabilities(fit)[0][200:].mean() == pytest.approx(truth[0].mean(), abs=0.1)
    share = cm.prevalence(fit).loc[0]
    assert share["low"] - 0.05 < truth[0].mean() < share["high"] + 0.05


def test_labels_list_the_likely_tags_and_an_unused_tag_is_unlikely():
    data = study().data
    fit = cm.aggregate(cm.Tags.from_long(data.to_frame(), tags=range(6)))
    chances = cm.label_probabilities(fit)
    given = np.array([np.isin(range(6), tags) for tags in cm.labels(fit)["label"]])
    assert 0.2 < chances.to_numpy()[~given].max() < chances.to_numpy()[given].min()
    assert given[chances > 0.5].all()
    assert chances[5].max() < 0.1
    assert "Nobody ticked tag 5" in str(cm.diagnose(fit))


def test_one_answer_per_item_is_taken_at_its_word():
    data, truth, _ = study(votes_per_item=1)
    fit = cm.aggregate(data)
    assert cm.evaluate(fit, truth).micro_f1 > majority_f1(data, truth) - 0.03
    assert "overlap" in cm.diagnose(fit).codes


def test_tags_that_exclude_one_another_do_not_hide_false_alarms():
    rng = np.random.default_rng(0)
    truth = np.eye(6, dtype=bool)[rng.integers(6, size=500)]
    ticks = rng.random((3, 500, 6)) < np.where(truth, 0.9, [0.01] * 5 + [0.2])
    worker, item = np.indices((3, 500)).reshape(2, -1)
    label = [list(np.flatnonzero(row)) for row in ticks.reshape(-1, 6)]
    fit = cm.aggregate(cm.Tags.from_long({"item": item, "worker": worker, "label": label}))
    assert cm.diagnose(fit).ok
    wrong = ((cm.label_probabilities(fit) > 0.5) != truth).mean(axis=None)
    assert wrong < np.mean((ticks.mean(axis=0) > 0.5) != truth) + 0.003


def test_gold_that_has_only_present_tags_is_reported_and_corrects_nothing():
    data, truth, _ = study(prevalence=0.3)
    gold = truth.stack().reset_index(name="truth").query("truth == 1")[:150]
    fit = cm.aggregate(cm.Tags.from_long(data.to_frame(), gold=gold))
    assert cm.diagnose(fit).codes == ["gold_not_random"]
    assert cm.label_probabilities(fit).equals(cm.label_probabilities(fit, calibrated=False))


@pytest.mark.parametrize(
    ("n_gold", "gold_chosen", "corrects"),
    [(19, None, False), (20, None, True), (5, "random", True), (50, "doubtful", False)],
)
def test_gold_corrects_other_items_only_if_it_counts_as_random(n_gold, gold_chosen, corrects):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((200, 2)) < 0.4, columns=["a", "b"])
    item = np.repeat(range(200), 3)
    ticks = truth.to_numpy()[item] ^ (rng.random((600, 2)) < 0.1)
    table = {"item": item, "worker": [0, 1, 2] * 200, "label": [[*truth.columns[t]] for t in ticks]}
    data = cm.Tags.from_long(table, gold=truth[:n_gold], gold_chosen=gold_chosen)
    fit = cm.aggregate(data, random_seed=0)
    plain = cm.label_probabilities(fit, calibrated=False)
    assert cm.label_probabilities(fit).equals(plain) != corrects
