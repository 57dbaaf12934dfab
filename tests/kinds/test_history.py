import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.core.layout import read_fit
from crowd_models.reporting.trend import decline
from tests.crowds import independent, quick, seeds, thinned

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def week(rng, number, accuracy, shares=(1 / 3,) * 3, n=400):
    truth = pd.Series(rng.choice(3, n, p=shares), np.arange(n) + number * n)
    votes = thinned(rng, independent(rng, truth, accuracy, 3), 3)
    table = cm.Annotations.from_wide(votes).to_frame()
    return table.assign(item=table["item"] + number * n, week=f"W{number}"), truth


@pytest.mark.parametrize("rng", seeds(2))
def test_a_crowd_that_declines_together_is_noticed_and_its_batch_is_the_less_accurate(rng):
    (first, truth), (second, later) = week(rng, 1, [0.88] * 8), week(rng, 2, [0.62] * 8)
    with pytest.warns(UserWarning, match="whole crowd got worse in “W2”"):
        fit = cm.update(quick(first), second)
    assert (cm.workers(fit)["flag"] != "").sum() <= 1
    table = cm.history(fit, by_worker=False)
    real = [cm.evaluate(fit, each).accuracy for each in (truth, later)]
    assert table["accuracy"].diff().iloc[-1] == pytest.approx(real[1] - real[0], abs=0.12)
    assert table["accuracy"].mean() == pytest.approx(cm.progress(fit).expected_accuracy)
    assert table.loc["W2", "alpha"] == pytest.approx(cm.agreement(second).alpha)


@pytest.mark.parametrize(
    "change",
    [
        {"accuracy": [0.85] * 8},
        {"accuracy": [0.33] + [0.85] * 7},
        {"accuracy": [0.85] * 8, "shares": (0.9, 0.05, 0.05)},
    ],
    ids=["none", "one worker", "rarer classes"],
)
def test_other_changes_are_not_blamed_on_the_crowd(change):
    for rng in seeds(3):
        votes = pd.concat([week(rng, 1, [0.85] * 8)[0], week(rng, 2, **change)[0]])
        assert not decline(read_fit(quick(votes)))


def test_a_top_up_joins_its_batch_and_takes_no_number():
    [rng] = seeds(1)
    first, second = (week(rng, n, [0.8] * 4, n=40)[0].drop(columns="week") for n in (1, 2))
    fit = cm.update(quick(first), first[:9:3].assign(worker=9))
    table = cm.history(cm.update(fit, second))
    assert table["answers"].groupby("batch").sum().to_dict() == {"batch 1": 123, "batch 2": 120}
    assert table.loc[("batch 1", 9), "answers"] == 3


def test_times_are_put_into_weeks():
    [rng] = seeds(1)
    votes = week(rng, 0, [0.8] * 4, n=84)[0].drop(columns="week")
    votes["timestamp"] = pd.Timestamp("2026-03-02") + pd.to_timedelta(6 * votes["item"], "h")
    assert cm.history(quick(votes), by_worker=False)["items"].to_dict() == {
        f"week of 2026-03-{day}": 28 for day in ("02", "09", "16")
    }


@pytest.mark.parametrize(
    "model", ["honest_worker", "tag_worker", "gaussian_worker", "bradley_terry"]
)
def test_every_kind_shows_a_worker_who_guessed_and_can_leave_them_out(model, tmp_path):
    given = {"honest_worker": {"capacity": 0.9}, "bradley_terry": {"reliability": 0.98}}
    data = cm.simulate(model, n_items=160, n_workers=5, random_seed=0, **given.get(model, {})).data
    votes = data.to_frame()
    votes["batch"] = 1 + votes.iloc[:, int(model == "bradley_terry")] % 2
    late = votes.index[(votes["worker"] == 0) & (votes["batch"] == 2)]
    said = "winner" if "winner" in votes else "label"
    votes.loc[late, said] = np.random.default_rng(0).permutation(votes.loc[late, said])
    fit = cm.aggregate(type(data).from_long(votes), random_seed=0)
    table = cm.history(fit)
    assert table["answers"].sum() == 800 and table["quality"].between(table.low, table.high).all()
    assert table["quality"].unstack().diff().iloc[-1].idxmin() == 0
    cm.report(fit, tmp_path / "report.html", title="<b>Mine</b>")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Batch by batch" in page and "&lt;b&gt;Mine" in page and "<time" in page

    offer = cm.next_votes(fit, 1000, candidates=_questions(votes), without=[1])
    assert set(offer["worker"]) == {0, 2, 3, 4}
    cm.save(cm.update(fit, without=0), tmp_path / "fit.nc")
    again = cm.update(cm.load(tmp_path / "fit.nc"), votes)
    assert cm.workers(again)["votes"].tolist() == [0] + [160] * 4
    assert 0 not in set(cm.next_votes(again, 1000, candidates=_questions(votes))["worker"])
    with pytest.raises(cm.InputError, match="unknown worker 'nobody'"):
        cm.update(fit, without="nobody")


def _questions(votes):
    roles = ["left", "right"] if "winner" in votes else ["item"]
    return pd.DataFrame({role: 1000 + n for n, role in enumerate(roles)} | {"worker": range(5)})


def test_a_mix_up_that_many_share_is_the_crowds():
    good = 0.85 * np.eye(3) + 0.05
    leanings = np.random.default_rng(0).beta(1.5, 5, 60)
    matrices = [[good[0], [0.02, 0.98 * (1 - x), 0.98 * x], good[2]] for x in leanings]
    matrices[0] = [[0.25, 0.7, 0.05], good[1], good[2]]
    shape = {"n_items": 3000, "n_workers": 60, "n_classes": 3, "votes_per_item": 9}
    data = cm.simulate("biased_worker", **shape, confusion=matrices, random_seed=0).data
    assert leanings.max() > leanings.mean() + 0.25
    flags = cm.workers(quick(data))["flag"]
    assert flags.index[flags == "mixes_up_classes"].tolist() == [0]


def test_gold_that_was_doubtful_does_not_count_against_workers():
    [rng] = seeds(1)
    truth = pd.Series(rng.integers(2, size=1500))
    fit = quick(independent(rng, truth, [0.8] * 5))
    sheet = cm.review(fit, 200, 200, random_seed=0)
    table = cm.workers(cm.update(fit, gold=sheet.assign(truth=sheet["item"].map(truth))))
    assert table["gold_votes"].eq(200).all()
    assert table["gold_accuracy"].mean() == pytest.approx(0.8, abs=0.04)
    undeclared = truth[cm.review(fit, 100)["item"]]
    assert cm.workers(cm.update(fit, gold=undeclared))["gold_accuracy"].isna().all()
