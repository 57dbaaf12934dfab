import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from benchmarks.rating_designs import DESIGNS
from crowd_models.core.layout import read_fit
from crowd_models.kinds.ratings.results import consensus
from crowd_models.kinds.ratings.shrinkage import Evidence, shrunk
from tests.crowds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def panel(seed, noise=(0.5, 0.6, 0.7, 0.8, 0.9), n=400, shared=0.0, n_gold=0, lift=0.0, favour=0.0):
    """Judges who all rate every item. All overrate by ``shared``, and share errors of that size."""
    rng = np.random.default_rng(seed)
    group = pd.Series(np.arange(n) % 2)
    truth = pd.Series(rng.normal(3 + lift * group))
    seen = truth + shared * rng.normal(1, 1, n) + favour * group
    table = pd.DataFrame(
        seen.to_numpy()[:, None]
        + rng.normal(rng.normal(0, 0.3, len(noise)), noise, (n, len(noise)))
    )
    frame = table.rename_axis(index="item", columns="worker").stack().reset_index(name="label")
    gold = truth.sample(n_gold, random_state=seed) if n_gold else None
    return cm.Ratings.from_long(frame, gold=gold), truth, group


def coverage(data, truth):
    return cm.evaluate(cm.aggregate(data), truth.drop(data.gold.index)).coverage


@pytest.mark.parametrize("model", ["gaussian_worker", "ordinal_worker"])
def test_the_crowds_own_doubt_is_calibrated(model):
    """Simulated workers share no error, so the allowance for one is left out here."""
    inside = []
    for rng in seeds(6):
        study = cm.simulate(model, n_workers=30, votes_per_item=4, random_seed=rng)
        found = consensus(read_fit(cm.aggregate(study.data)))
        sd = np.sqrt(found.own_variance + found.means.var(axis=0))
        inside.append(np.abs(found.mean - study.truth) < 1.645 * sd)
    assert 0.85 < np.mean(inside) < 0.96


@pytest.mark.parametrize("design", DESIGNS)
def test_no_design_is_worse_than_the_mean_rating(design):
    losses = []
    for rng in seeds(2):
        frame, truth = DESIGNS[design](rng)
        found = cm.evaluate(cm.aggregate(cm.Ratings.from_long(frame)), truth)
        losses.append(frame.groupby("item")["label"].mean().corr(truth) - found.correlation)
        assert found.coverage >= 0.85
    assert np.mean(losses) < 0.02


@pytest.mark.parametrize("rng", seeds(2))
def test_good_raters_outweigh_poor_ones(rng):
    frame, truth = DESIGNS["two good two random"](rng)
    assert cm.evaluate(cm.aggregate(cm.Ratings.from_long(frame)), truth).correlation > 0.96
    frame, truth = DESIGNS["one expert"](rng)
    assert cm.evaluate(cm.aggregate(cm.Ratings.from_long(frame)), truth).rmse < 1.5


@pytest.mark.parametrize("rng", seeds(2))
def test_systems_rated_by_separate_teams_keep_their_gap(rng):
    frame, truth = DESIGNS["teams"](rng)
    system = pd.Series(truth.index // 100)
    plain = frame.groupby(frame["item"] // 100)["label"].mean()
    gap = cm.contrast(cm.aggregate(cm.Ratings.from_long(frame), groups=system), system).iloc[0]
    assert gap["difference"] == pytest.approx(plain[0] - plain[1], abs=0.15)
    assert gap["high"] - gap["low"] > 0.4  # either team may be the harsher one


@pytest.mark.parametrize("rng", seeds(2))
def test_a_few_bad_items_keep_their_low_scores(rng):
    frame, _ = DESIGNS["few bad"](rng)
    scores = cm.scores(cm.aggregate(cm.Ratings.from_long(frame)))["score"]
    assert scores[:9].mean() < 1.6
    assert scores[9:].min() > 4


def test_repeated_rows_change_nothing():
    frame = panel(0)[0].to_frame()
    once, often = (
        cm.scores(cm.aggregate(cm.Ratings.from_long(pd.concat([frame] * n)))) for n in (1, 3)
    )
    np.testing.assert_allclose(often.iloc[:, :3], once.iloc[:, :3], atol=0.03)


@pytest.mark.parametrize("rng", seeds(2))
@pytest.mark.parametrize("fault", ["reversed", "shifted"])
def test_gold_that_contradicts_the_crowd_is_named_and_moves_no_score(fault, rng):
    data, truth, _ = panel(rng.integers(1000))
    gold = 6 - truth[:100] if fault == "reversed" else truth.shift(-1)[:100]
    fit = cm.aggregate(cm.Ratings.from_long(data.to_frame(), gold=gold))
    assert cm.diagnose(fit).codes == ["gold_disagrees"]
    assert cm.scores(fit)["score"][100:].corr(truth) > 0.9


@pytest.mark.parametrize("rng", seeds(2))
def test_a_worker_who_got_worse_is_flagged_and_counts_for_less(rng):
    data, truth, _ = panel(rng.integers(1000), noise=(0.3, 0.7, 0.7, 0.7))
    frame = data.to_frame().assign(batch=lambda table: table["item"] // 100 + 1)
    is_late = (frame["worker"] == 0) & (frame["batch"] == 4)
    frame.loc[is_late, "label"] = rng.uniform(0, 6, is_late.sum())
    fit = cm.aggregate(cm.Ratings.from_long(frame, time="batch"))
    assert cm.workers(fit)["flag"].tolist() == ["got_worse", "", "", ""]
    assert "“4”" in cm.workers(fit)["reason"][0]
    plain = frame.groupby("item")["label"].mean()
    assert cm.scores(fit)["score"][300:].corr(truth) > plain[300:].corr(truth)


def test_update_keeps_the_groups_and_takes_more():
    data, _, group = panel(0, n=60)
    frame = data.to_frame()
    first = cm.aggregate(cm.Ratings.from_long(frame[frame["item"] < 40]), groups=group[:40])
    updated = cm.update(first, frame[frame["item"] >= 40], groups=group[40:])
    pd.testing.assert_frame_equal(cm.scores(updated), cm.scores(cm.aggregate(data, groups=group)))


def test_the_shrinkage_of_normal_scores_is_the_conjugate_posterior():
    rng = np.random.default_rng(0)
    precision = rng.uniform(1, 10, 4000)
    estimate = rng.normal(0.3, np.sqrt(0.5 + 1 / precision))
    mean, variance = shrunk(Evidence(estimate * precision, precision))
    np.testing.assert_allclose(variance, 1 / (precision + 2), rtol=0.1)
    np.testing.assert_allclose(mean, (estimate * precision + 0.6) / (precision + 2), atol=0.1)


def test_workers_are_recovered_and_the_odd_ones_flagged():
    given = {
        "slope": [1] * 6 + [0, -1],
        "noise": [0.5] * 5 + [2, 0.5, 0.5],
        "offset": [2] + [0] * 7,
    }
    study = cm.simulate("gaussian_worker", n_items=1000, n_workers=8, **given, random_seed=0)
    table = cm.workers(fit := cm.aggregate(study.data))
    np.testing.assert_allclose(table["noise"], given["noise"], rtol=0.12)
    np.testing.assert_allclose(table["offset"] - table["offset"][1], given["offset"], atol=0.2)
    assert table["flag"].tolist() == ["lenient", "", "", "", "", "noisy", "random", "reversed"]
    assert cm.evaluate(fit, study.truth).correlation > 0.95


@pytest.mark.slow
def test_intervals_allow_for_an_error_that_judges_share_and_gold_measures_it():
    assert coverage(*panel(0, shared=0.7)[:2]) > 0.85
    assert 0.85 < np.mean([coverage(*panel(s, shared=0.7, n_gold=60)[:2]) for s in range(6)]) < 0.95


def test_gold_that_agrees_with_the_crowd_narrows_the_intervals():
    blind, known = (cm.scores(cm.aggregate(panel(0, n_gold=n)[0])) for n in (0, 60))
    assert (known["high"] - known["low"]).median() < 0.5 * (blind["high"] - blind["low"]).median()
    gold = panel(0, n_gold=60)[0].gold
    assert (gold.to_numpy() == known.loc[gold.index, ["score", "low", "high"]].to_numpy().T).all()


def test_a_copy_is_reported_and_does_not_take_over():
    data, truth, _ = panel(0, noise=(1,) * 5)
    frame = data.to_frame()
    assert cm.diagnose(cm.aggregate(data)).ok
    frame = pd.concat([frame, frame[frame["worker"] == 0].assign(worker=5)])
    fit = cm.aggregate(cm.Ratings.from_long(frame))
    assert cm.diagnose(fit).correlated
    assert "such as 0, 5" in str(cm.diagnose(fit))
    plain = frame.groupby("item")["label"].mean().corr(truth)
    assert cm.evaluate(fit, truth).correlation > plain - 0.02


def test_a_constant_worker_counts_for_nothing():
    frame = panel(0)[0].to_frame()
    constant = frame[frame["worker"] == 0].assign(worker=5, label=5.0)
    table = cm.workers(cm.aggregate(cm.Ratings.from_long(pd.concat([frame, constant]))))
    assert table.loc[5, "flag"] == "random"
    assert abs(table.loc[5, "weight"]) < 0.15


def test_one_rating_per_item_and_pure_noise_are_reported():
    data, rng = panel(0)[0], np.random.default_rng(0)
    assert (
        "overlap"
        in cm.diagnose(cm.aggregate(data.select(votes=data.worker == data.item % 5))).codes
    )
    noise = data.to_frame().assign(label=rng.normal(size=data.n_votes))
    assert "no_signal" in cm.diagnose(cm.aggregate(cm.Ratings.from_long(noise))).codes


def test_the_units_do_not_matter():
    frame = panel(0)[0].to_frame()
    plain, large = (
        cm.scores(cm.aggregate(cm.Ratings.from_long(frame.assign(label=x))))[
            ["score", "low", "high"]
        ]
        for x in (frame["label"], 1e6 * frame["label"] - 5e8)
    )
    np.testing.assert_allclose((large + 5e8) / 1e6, plain, atol=1e-3)


def test_the_gap_between_groups_is_not_shrunk():
    data, truth, group = panel(0, noise=(2,) * 3, n=4000, lift=1)
    fit = cm.aggregate(data)
    gap = cm.scores(fit, by=group)["score"].diff().iloc[1]
    assert gap == pytest.approx(truth.groupby(group).mean().diff().iloc[1], abs=0.12)
    assert cm.contrast(fit, group)["difference"].item() == pytest.approx(-gap)
    told = cm.scores(cm.aggregate(data, groups=group))["score"]
    assert told.groupby(group).mean().diff().iloc[1] == pytest.approx(gap, abs=0.01)


def test_judges_who_differ_about_groups_may_all_be_wrong_about_them():
    """Each judge has a taste for each of 20 systems, and all share another of the same size."""
    rng = seeds(1)[0]
    group = pd.Series(np.arange(2000) % 20)
    truth = rng.normal(3, 1, 2000)
    fair = rng.normal(truth[:, None], 0.5, (2000, 5))
    tastes = rng.normal(rng.normal(0, 0.3, (20, 1)), 0.3, (20, 5))

    def contrasts(ratings):
        frame = pd.DataFrame(ratings).rename_axis(index="item", columns="worker").stack()
        return cm.contrast(
            cm.aggregate(cm.Ratings.from_long(frame.reset_index(name="label"))), group
        )

    table = contrasts(fair + tastes[group])  # the systems are all equally good
    assert ((table["low"] < 0) & (table["high"] > 0)).mean() > 0.85
    assert contrasts(fair).eval("high - low").mean() < table.eval("high - low").mean() / 1.5


@pytest.mark.slow
def test_gold_shows_up_judges_who_favour_a_group():
    data, _, group = panel(0, favour=1)
    with pytest.warns(UserWarning, match="favours one group"):
        assert cm.contrast(cm.aggregate(data), group)["high"].item() < -0.5
    held = []
    for seed in range(20):
        data, truth, group = panel(seed, favour=1, shared=0.4, n_gold=80)
        table = cm.scores(cm.aggregate(data), by=group)
        held += truth.groupby(group).mean().between(table["low"], table["high"]).tolist()
        assert (table["high"] - table["low"]).max() < 0.45
    assert np.mean(held) >= 0.8


def test_ordinal_worker_refuses_a_fine_scale():
    with pytest.raises(cm.InputError, match="gaussian_worker"):
        cm.ordinal_worker(panel(0)[0])


def test_gold_on_the_best_items_is_reported_and_lifts_no_others():
    data, truth, _ = panel(0, noise=(1,) * 3)
    gold = truth.nlargest(30)
    fit = cm.aggregate(cm.Ratings.from_long(data.to_frame(), gold=gold))
    assert cm.diagnose(fit).codes == ["gold_not_random"]
    moved = cm.scores(fit)["score"] - cm.scores(cm.aggregate(data))["score"]
    assert moved.drop(gold.index).abs().max() < 1e-6


def test_a_group_without_gold_gets_a_warning_and_a_wide_interval():
    data, truth, group = panel(0, favour=0.5)
    fit = cm.aggregate(cm.Ratings.from_long(data.to_frame(), gold=truth[group == 0][:40]))
    with pytest.warns(UserWarning, match="no gold in group 1"):
        gap = cm.contrast(fit, group).iloc[0]
    assert gap["low"] < 0 < gap["high"]


@pytest.mark.parametrize("seed", range(4))
def test_three_gold_items_do_not_pass_for_a_random_sample(seed):
    data, truth, _ = panel(seed, noise=(1, 1, 1))
    gold = truth.nlargest(3)
    fit = cm.aggregate(cm.Ratings.from_long(data.to_frame(), gold=gold), random_seed=0)
    moved = cm.scores(fit)["score"] - cm.scores(cm.aggregate(data, random_seed=0))["score"]
    assert moved.drop(gold.index).abs().max() < 1e-6
    assert cm.diagnose(fit).codes == ["gold_not_random"]


def test_only_gold_that_is_declared_random_moves_the_other_scores():
    data, truth, _ = panel(0)

    def others(gold, gold_chosen=None):
        known = cm.Ratings.from_long(data.to_frame(), gold=gold, gold_chosen=gold_chosen)
        fit = cm.aggregate(known, random_seed=0)
        assert "gold_not_random" not in cm.diagnose(fit).codes
        return cm.scores(fit)["score"][100:].to_numpy()

    lower = truth[:100] - 1
    blind, few = others(None), others(lower[:10], "random")
    assert (blind - few).mean() > 0.5
    assert others(lower, "doubtful") == pytest.approx(blind)
    mixed = lower.to_frame("truth").assign(chosen=["random"] * 10 + ["by_class"] * 90)
    assert others(mixed) == pytest.approx(few)
