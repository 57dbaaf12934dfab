import numpy as np
import pandas as pd
import pytest

import crowd_models as cm
from tests.crowds import FIRST_SEED, seeds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def study(seed=0, **given):
    return cm.simulate(
        "bradley_terry", **{"n_items": 60, "n_workers": 20} | given, random_seed=FIRST_SEED + seed
    )


def test_intervals_cover_the_simulated_scores_and_ranks():
    scores, ranks = [], []
    for data, truth, _ in map(study, range(10)):
        table = cm.scores(cm.aggregate(data))
        scores.append((truth - truth.mean()).between(table["low"], table["high"]).mean())
        ranks.append(
            truth.rank(ascending=False).between(table["rank_low"], table["rank_high"]).mean()
        )
    assert 0.85 < np.mean(scores) < 0.95
    assert 0.85 < np.mean(ranks) < 0.97  # a rank's interval is rounded to whole numbers


def test_workers_are_recovered_and_the_odd_ones_flagged():
    given = {
        "reliability": [0.5, 0.02] + [0.97] * 18,
        "position_bias": [0, 0, 2, -2] + [0] * 16,
        "tie_rate": [0.1] * 4 + [0.95] + [0.1] * 15,
    }
    table = cm.workers(cm.aggregate(study(n_items=400, **given).data))
    assert (
        table["flag"].tolist()
        == ["random", "reversed", "favours_left", "favours_right", "mostly_ties"] + [""] * 15
    )
    assert (table["tie_rate"] - given["tie_rate"]).abs().max() < 0.07
    assert (table["position_bias"] - given["position_bias"]).abs().mean() < 0.2


def test_a_bias_for_the_first_position_does_not_lift_the_item_that_is_mostly_first():
    rng = np.random.default_rng(0)
    first = rng.random(2000) < 0.9
    sides = {"left": np.where(first, "a", "b"), "right": np.where(first, "b", "a")}
    winner = np.where(rng.random(2000) < 0.8, "left", "right")
    fit = cm.aggregate(
        cm.Comparisons.from_long({"worker": np.zeros(2000), **sides, "winner": winner})
    )
    assert cm.scores(fit)["score"].abs().max() < 0.3
    assert "pick the left one" in str(cm.diagnose(fit))


def test_items_that_are_not_linked_are_not_ranked_together():
    one, other = (study(seed, n_items=n).data.to_frame() for seed, n in enumerate((12, 8)))
    other[["left", "right"]] += 100
    fit = cm.aggregate(cm.Comparisons.from_long(pd.concat([one, other])))
    table = cm.scores(fit)
    assert cm.diagnose(fit).codes == ["disconnected"]
    assert table["component"].tolist() == [0] * 12 + [1] * 8
    assert table.groupby("component")["rank"].max().tolist() == [12, 8]
    assert cm.evaluate(
        fit, table["score"] + 50 * table["component"]
    ).pairs_in_order == pytest.approx(1)
    with pytest.raises(cm.InputError, match="never compared"):
        cm.predict(fit, {"left": [0], "right": [100]})


def test_an_item_that_always_wins_stays_finite():
    frame = study(n_items=10).data.to_frame()
    frame["winner"] = np.select(
        [frame["left"] == 0, frame["right"] == 0], ["left", "right"], frame["winner"]
    )
    fit = cm.aggregate(cm.Comparisons.from_long(frame))
    best = cm.scores(fit).loc[0]
    assert best["rank"] == 1 and best["high"] < 10
    assert "won by item 0" in str(cm.diagnose(fit))


def test_gold_keeps_its_order_and_widens_the_intervals_of_a_crowd_with_other_tastes():
    data, taste, _ = study(n_items=200, n_workers=60)
    truth = 0.5 * taste + np.random.default_rng(0).normal(0, 1.2 * 0.75**0.5, 200)
    blind = cm.scores(cm.aggregate(data))
    fit = cm.aggregate(cm.Comparisons.from_long(data.to_frame(), gold=truth[:60]))
    table, truth = cm.scores(fit), truth - truth.mean()
    assert table["score"][:60].rank().equals(truth[:60].rank().rename("score"))
    assert truth.between(blind["low"], blind["high"]).mean() < 0.5
    assert truth.between(table["low"], table["high"])[60:].mean() > 0.78
    assert cm.diagnose(fit).codes == ["gold_disagrees"]
    agreeing = cm.scores(cm.aggregate(cm.Comparisons.from_long(data.to_frame(), gold=taste[:60])))
    assert (agreeing["high"] - agreeing["low"]).median() < 1.25 * (
        blind["high"] - blind["low"]
    ).median()


def test_intervals_hold_with_few_comparisons_per_item():
    held = []
    for seed in range(4):
        data, truth, _ = study(seed, n_items=150, votes_per_item=4)
        table = cm.scores(cm.aggregate(data))
        held.append((truth - truth.mean()).between(table["low"], table["high"]).mean())
    assert 0.87 < np.mean(held) < 0.97


def test_pairs_in_order_is_a_count_of_pairs():
    data, truth, _ = study()
    fit, truth = cm.aggregate(data), truth.round().to_numpy()
    score = cm.scores(fit)["score"].to_numpy()
    counted = (score[:, None] > score)[truth[:, None] > truth].mean()
    assert cm.evaluate(fit, truth).pairs_in_order == pytest.approx(counted)


def test_predictions_of_held_out_comparisons_are_calibrated():
    data = study(n_items=100, n_workers=60).data
    held = np.random.default_rng(0).random(data.n_votes) < 0.3
    fit, new = cm.aggregate(data.select(votes=~held)), data.select(votes=held).to_frame()
    chances = cm.predict(fit, new)
    happened = chances.columns.to_numpy() == new["winner"].to_numpy()[:, None]
    bins = pd.DataFrame({"p": chances.to_numpy().ravel(), "y": happened.ravel()})
    bins = bins.groupby(pd.qcut(bins["p"], 5)).mean()
    np.testing.assert_allclose(bins["y"], bins["p"], atol=0.05)
    assert cm.evaluate(fit, new).log_loss == pytest.approx(
        -np.log(chances.to_numpy()[happened]).mean()
    )


@pytest.mark.parametrize(
    ("winner", "code"),
    [
        ("tie", "no_signal"),
        ("left", "one_side_wins"),
        (["left", "right", "left"] * 3, "unidentified"),
    ],
)
def test_a_study_that_shows_little_is_reported(winner, code):
    table = pd.DataFrame({"worker": range(9), "left": "new", "right": "old", "winner": winner})
    assert cm.diagnose(cm.aggregate(cm.Comparisons.from_long(table))).codes == [code]


def test_workers_with_two_comparisons_each_do_not_inflate_the_scores():
    slopes = []
    for seed in range(8):
        given = {"reliability": 1, "tie_rate": 0, "position_bias": 0, "votes_per_item": 30}
        data, truth, _ = study(seed, n_items=20, n_workers=300, **given)
        slopes.append(np.polyfit(truth, cm.scores(cm.aggregate(data))["score"], 1)[0])
    assert 0.88 < np.mean(slopes) < 1.12


def test_gold_on_the_best_items_is_reported():
    data, truth, _ = study()
    fit = cm.aggregate(cm.Comparisons.from_long(data.to_frame(), gold=truth.nlargest(15)))
    assert cm.diagnose(fit).codes == ["gold_not_random"]


def fit_with_gold(rng, spoil, n_gold, gold_chosen):
    """Also the gold, and the table of scores without gold."""
    data, truth, _ = study(int(rng.integers(1000)))
    gold = pd.Series(spoil(truth.to_numpy()))[:n_gold]
    fit = cm.aggregate(
        cm.Comparisons.from_long(data.to_frame(), gold=gold, gold_chosen=gold_chosen)
    )
    return fit, gold, cm.scores(cm.aggregate(cm.Comparisons.from_long(data.to_frame())))


@pytest.mark.parametrize("rng", seeds(2))
@pytest.mark.parametrize(
    ("n_gold", "gold_chosen", "codes"),
    [
        (12, None, ["gold_not_random", "gold_disagrees"]),
        (12, "random", ["gold_disagrees"]),
        (30, "doubtful", ["gold_disagrees"]),
    ],
)
def test_reversed_gold_is_named_and_leaves_the_other_scores(rng, n_gold, gold_chosen, codes):
    fit, gold, blind = fit_with_gold(rng, np.negative, n_gold, gold_chosen)
    assert cm.diagnose(fit).codes == codes
    assert cm.scores(fit)["score"][:n_gold].rank().tolist() == gold.rank().tolist()
    np.testing.assert_allclose(cm.scores(fit)["score"][n_gold:], blind["score"][n_gold:], atol=1e-6)


@pytest.mark.parametrize("rng", seeds())
@pytest.mark.parametrize("steps", [np.asarray, np.sign], ids=["fine", "two_levels"])
def test_gold_that_is_shifted_by_a_row_is_named_and_keeps_the_others_in_order(rng, steps):
    fit, _, blind = fit_with_gold(rng, lambda truth: steps(np.roll(truth, 1)), 40, "random")
    assert cm.diagnose(fit).codes == ["gold_disagrees"]
    assert cm.scores(fit)["score"][40:].corr(blind["score"][40:]) > 0.999


@pytest.mark.parametrize("rng", seeds(2))
@pytest.mark.parametrize("steps", [np.asarray, np.sign], ids=["fine", "two_levels"])
@pytest.mark.parametrize("n_gold", [2, 5, 40])
def test_sound_gold_is_not_blamed(rng, steps, n_gold):
    assert cm.diagnose(fit_with_gold(rng, steps, n_gold, "random")[0]).ok


def test_only_random_gold_widens_the_other_intervals():
    data, taste, _ = study(n_items=200, n_workers=30)
    gold = (taste + seeds(1)[0].normal(0, 1.2, 200))[:80]
    widths = {}
    for chosen in "random", "doubtful":
        known = cm.Comparisons.from_long(data.to_frame(), gold=gold, gold_chosen=chosen)
        widths[chosen] = cm.scores(cm.aggregate(known)).eval("high - low")[80:].mean()
    blind = cm.scores(cm.aggregate(cm.Comparisons.from_long(data.to_frame())))
    assert widths["doubtful"] == pytest.approx(blind.eval("high - low")[80:].mean())
    assert widths["random"] > 1.5 * widths["doubtful"]
