from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crowd_models as cm
from crowd_models.data.ids import Column
from tests.crowds import FIRST_SEED

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def study(seed=0, **given):
    sizes = {"n_items": 500, "n_workers": 15, "votes_per_item": 3}
    return cm.simulate("tag_worker", **sizes | given, random_seed=FIRST_SEED + seed)


def ticking(data, tag, where):
    """The same answers, with that tag added to some."""
    return replace(data, ticks=data.ticks | np.outer(where, data.tags == tag))


def with_gold(data, gold):
    return cm.Tags.from_long(data.to_frame(), tags=data.tags, gold=gold, gold_chosen="random")


def covered(fit, truth):
    shares = cm.prevalence(fit)
    return truth.mean().between(shares["low"], shares["high"])


def majority_f1(data, truth):
    said = pd.DataFrame(data.ticks).groupby(data.item).mean().to_numpy() > 0.5
    return 2 * (said & (truth.to_numpy() == 1)).sum() / (said.sum() + truth.to_numpy().sum())


@pytest.mark.slow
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
    assert np.mean(held) >= 0.85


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


@pytest.mark.slow
@pytest.mark.parametrize("is_real", [False, True])
def test_lone_ticks_are_left_open_until_gold_settles_them(is_real):
    """A catch-all tag and a faint one get the same answers."""
    data, truth, _ = study(prevalence=[0.03] + [0.2] * 4, miss_rate=0.15, false_alarm_rate=0.01)
    rng = np.random.default_rng(FIRST_SEED)
    empty = ~truth.any(axis=1)
    data = ticking(data, 0, empty.to_numpy()[data.item] & (rng.random(data.n_votes) < 0.35))
    truth.loc[empty, 0] = int(is_real)
    is_lone = empty & (np.bincount(data.item, data.ticks[:, 0]) == 1)

    fit = cm.aggregate(data)
    assert cm.diagnose(fit).codes == ["lone_ticks"]
    assert 0.15 < cm.label_probabilities(fit)[0][is_lone].mean() < 0.5
    assert cm.evaluate(fit, truth).micro_f1 > majority_f1(data, truth) - 0.02 or is_real

    fit = cm.aggregate(with_gold(data, truth[:50]))
    chances = cm.label_probabilities(fit)
    assert cm.diagnose(fit).ok
    assert (chances[:50].to_numpy() == truth[:50].to_numpy()).all()
    assert chances[0][is_lone].mean() == pytest.approx(int(is_real), abs=0.2)


def test_a_worker_who_overuses_a_tag_is_named_and_spoils_nothing():
    data, truth, _ = study(n_workers=3, prevalence=0.15, miss_rate=0.15, false_alarm_rate=0.03)
    rng = np.random.default_rng(FIRST_SEED)
    data = ticking(data, 2, (data.worker == 1) & (rng.random(data.n_votes) < 0.5))
    fit = cm.aggregate(data)
    workers = cm.workers(fit)
    assert workers["flag"].tolist() == ["", "overuses_tag", ""]
    assert "“2”" in workers["reason"][1]
    assert cm.evaluate(fit, truth).micro_f1 > majority_f1(data, truth) - 0.02
    assert covered(fit, truth).all()


def test_repeated_rows_change_nothing():
    table = study().data.to_frame()
    once, thrice = (cm.aggregate(cm.Tags.from_long(pd.concat([table] * n))) for n in (1, 3))
    for result in cm.label_probabilities, cm.prevalence:
        np.testing.assert_allclose(result(thrice), result(once), atol=0.02)


def test_a_team_with_emptier_items_is_not_taken_to_miss_tags():
    rates = {"n_items": 250, "n_workers": 4, "miss_rate": 0.15, "false_alarm_rate": 0.02}
    full, empty = study(0, prevalence=0.3, **rates), study(1, prevalence=0.06, **rates)
    second = empty.data.to_frame().eval("item = item + 250").eval("worker = worker + 4")
    data = cm.Tags.from_long(pd.concat([full.data.to_frame(), second]))
    truth = pd.concat([full.truth, empty.truth], ignore_index=True)
    fit = cm.aggregate(data)
    assert cm.evaluate(fit, truth).micro_f1 > majority_f1(data, truth) - 0.02
    assert covered(fit, truth).all()
    assert (cm.workers(fit)["flag"] == "").all()


@pytest.mark.slow
def test_a_worker_who_got_worse_is_named_and_counts_for_less():
    data, truth, _ = study(n_items=600, n_workers=4, miss_rate=0.15, false_alarm_rate=0.03)
    weeks = Column(data.item // 100, pd.Index([f"week {k}" for k in range(6)]))
    assert (cm.workers(cm.aggregate(replace(data, periods=weeks)))["flag"] == "").all()

    is_late = (data.worker == 0) & (weeks.codes >= 4)
    guesses = np.random.default_rng(FIRST_SEED).random(data.ticks.shape) < 0.3
    data = replace(data, ticks=np.where(is_late[:, None], guesses, data.ticks))
    fit = cm.aggregate(replace(data, periods=weeks))
    workers = cm.workers(fit)
    assert workers["flag"].tolist() == ["got_worse", "", "", ""]
    assert "“week 4”" in workers["reason"][0]
    assert cm.evaluate(fit, truth).log_loss < cm.evaluate(cm.aggregate(data), truth).log_loss


@pytest.mark.slow
@pytest.mark.parametrize("n_gold", [50, 250])
def test_gold_that_is_off_by_a_row_is_named_and_spoils_nothing(n_gold):
    data, truth, _ = study(prevalence=0.25, miss_rate=0.15, false_alarm_rate=0.03)
    assert cm.diagnose(cm.aggregate(with_gold(data, truth[:n_gold]))).ok
    fit = cm.aggregate(with_gold(data, truth.shift(-1)[:n_gold]))
    assert cm.diagnose(fit).codes == ["contradicted_gold"]
    without = cm.label_probabilities(cm.aggregate(data))
    np.testing.assert_allclose(cm.label_probabilities(fit)[n_gold:], without[n_gold:], atol=1e-6)


def test_only_busy_workers_have_effects_by_tag():
    data = study(n_workers=500).data
    assert cm.aggregate(data)["posterior"]["leniency"].shape[2:] == (1, 5)


def test_gold_shows_a_tag_that_every_worker_misses_on_half_its_items():
    data, truth, _ = study(n_items=1000, prevalence=0.3)
    truth[0] |= np.random.default_rng(0).random(1000) < 0.4
    fit = cm.aggregate(cm.Tags.from_long(data.to_frame(), gold=truth[:200]))
    assert cm.label_probabilities(fit)[0][200:].mean() == pytest.approx(truth[0].mean(), abs=0.1)
    assert covered(fit, truth)[0]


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
    assert cm.evaluate(fit, truth).micro_f1 > majority_f1(data, truth) - 0.02
    assert covered(fit, truth).all()
    assert "overlap" in cm.diagnose(fit).codes


def test_tags_that_exclude_one_another_do_not_hide_false_alarms():
    rng = np.random.default_rng(0)
    truth = np.eye(6, dtype=bool)[rng.integers(6, size=500)]
    ticks = rng.random((3, 500, 6)) < np.where(truth, 0.9, [0.01] * 5 + [0.2])
    worker, item = np.indices((3, 500)).reshape(2, -1)
    label = [list(np.flatnonzero(row)) for row in ticks.reshape(-1, 6)]
    fit = cm.aggregate(cm.Tags.from_long({"item": item, "worker": worker, "label": label}))
    assert cm.diagnose(fit).codes == ["lone_ticks"]  # a catch-all and a faint tag look alike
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


def test_an_answers_score_is_what_it_is_expected_to_tell_of_all_tags():
    """A worker who is right nine times in ten, on a new item with two tags as likely as not."""
    given = {"n_workers": 3, "n_classes": 2, "prevalence": 0.5}
    fit = cm.aggregate(study(n_items=30, **given).data)
    fixed = {"prevalence": 0.5, "miss_rate": 0.1, "false_alarm_rate": 0.1}
    for name, draws in fit["posterior"].data_vars.items():
        draws.values[:] = fixed.get(name, 0)
    chosen = cm.next_votes(fit, 2, candidates={"item": ["new", "new"], "worker": [0, 1]})
    noise = stats.entropy([0.9, 0.1], base=2)
    two_answers = stats.entropy([0.41, 0.09, 0.09, 0.41], base=2)
    np.testing.assert_allclose(chosen["score"] / 2, [1 - noise, two_answers - 1 - noise])


def test_an_item_with_gold_for_only_some_tags_can_be_asked_about():
    data = study(n_items=30).data
    fit = cm.aggregate(with_gold(data, pd.DataFrame({"item": [0], "tag": [0], "truth": [1]})))
    assert len(cm.next_votes(fit, 1, candidates={"item": [0], "worker": [99]})) == 1
