"""Comparisons by judges and people: `contrast`, `reference`, `controls` and categories."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import crowd_models as cm
from benchmarks import comparisons as studies
from crowd_models.cli import main
from tests.crowds import seeds

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def test_contrast_holds_the_true_gaps():
    table, truth = studies.plain(seeds(1)[0], n_items=20)
    apart = pd.DataFrame({"worker": 0, "left": [20], "right": [21], "winner": "left"})
    gaps = cm.contrast(cm.aggregate(cm.Comparisons.from_long(pd.concat([table, apart]))))
    assert gaps.columns.tolist() == ["difference", "low", "high", "probability"]
    assert len(gaps) == 22 * 21 / 2
    gaps = gaps.dropna().drop((20, 21))
    assert len(gaps) == 20 * 19 / 2
    first, second = (gaps.index.get_level_values(name) for name in ("group", "other"))
    true = pd.Series(truth[first] - truth[second], gaps.index)
    assert true.between(gaps["low"], gaps["high"]).mean() > 0.7
    assert np.mean((gaps["probability"] > 0.5) == (true > 0)) > 0.85


@pytest.mark.parametrize("model", ["honest_worker", "tag_worker"])
@pytest.mark.parametrize("name", ["reference", "controls"])
def test_other_kinds_refuse_a_reference_and_controls(model, name):
    data = cm.simulate(model, n_items=5, random_seed=0).data
    with pytest.raises(cm.InputError, match=f"'{name}' cannot be used with {data.kind}"):
        cm.aggregate(data, **{name: [0]})


def fit_of(table, **options):
    return cm.aggregate(cm.Comparisons.from_long(table), **options)


def widths(fit):
    table = cm.scores(fit)
    return table["high"] - table["low"]


@pytest.fixture(scope="module")
def biased():
    """Judge 0 favours item 0 and long answers."""
    study, lengths = studies.judged(
        seeds(1)[0], n_items=8, n_people=800, favour=3, taste=1, slope=1
    )
    people = studies.people_in(study.table)
    return study, lengths, fit_of(study.table, reference=people, controls=lengths)


def test_planted_biases_are_recovered_and_leave_the_scores(biased):
    study, _, fit = biased
    effects = cm.workers(fit).filter(like="effect_length")
    assert effects.columns.tolist() == ["effect_length", "effect_length_low", "effect_length_high"]
    assert effects["effect_length"]["judge 0"] == pytest.approx(1, abs=0.35)
    assert effects["effect_length"].drop("judge 0").abs().max() < 0.4
    favour = cm.scores(fit, by="worker")["favour"]
    assert favour.idxmax() == ("judge 0", 0)
    assert favour.max() == pytest.approx(3, abs=1.2)
    assert cm.workers(fit)["flag"]["judge 0"] == "favours_items"
    errors = cm.scores(fit)["score"] - (study.truth - study.truth.mean())
    assert errors.abs().max() < 0.55


def test_a_control_takes_a_lone_judges_taste_out_of_the_scores():
    study, lengths = studies.judged(seeds(1)[0], slope=1, taste=1.5)
    table, truth = study.table.query("worker == 'judge 0'"), study.truth - study.truth.mean()
    plain, held = (cm.scores(fit_of(table, controls=x))["score"] - truth for x in (None, lengths))
    assert held.std() < 0.6 * plain.std()


def test_without_a_reference_a_disputed_item_is_wider_and_its_judge_is_named(biased):
    fit = fit_of(biased[0].table.query("worker < 'person'"), controls=biased[1])
    assert cm.diagnose(fit).codes == ["judges_disagree"]
    assert "worker 'judge 0' puts item 0 higher" in str(cm.diagnose(fit))
    assert widths(fit).idxmax() == 0


def test_judges_who_agree_are_not_named():
    assert not cm.diagnose(fit_of(studies.judged(seeds(1)[0], n_items=6)[0].table)).codes


@pytest.mark.parametrize(
    ("design", "least", "most"),
    [
        ({"n_items": 25, "n_people": 400}, 0.4, 0.8),
        ({"n_items": 25, "n_people": 400, "slope": 0, "shared": 1}, 0.88, 1.15),
        ({"n_items": 2, "n_people": 60, "favour": 2}, 0.85, 1.15),
    ],
)
def test_judges_narrow_the_intervals_only_as_far_as_they_track_the_people(design, least, most):
    found = studies.beside_people(studies.judged(seeds(1)[0], **design)[0])
    assert least < found["Width ÷ people's"] < most
    assert found["With judges"] < found["Error, people alone"] + 0.08


def test_an_item_that_only_judges_saw_is_placed_by_them_and_named(biased):
    table, truth = biased[0]
    worst = 1 + truth[1:].argmin()
    table = table.query("worker < 'person' or (left != @worst and right != @worst)")
    fit = fit_of(table, reference=studies.people_in(table), controls=biased[1])
    assert cm.diagnose(fit).codes == ["not_in_reference"]
    assert cm.scores(fit)["score"][worst] < 0
    assert cm.scores(fit)["component"].max() == 0
    assert widths(fit).idxmax() == worst


def test_saving_and_update_keep_the_reference_controls_and_categories(biased, tmp_path):
    (table, _), lengths, whole = biased
    halves = pd.Series(np.arange(200) % 2).map({0: "code", 1: "chat"})
    is_first = (table["prompt"] < 100) & (table["worker"] != "person 4")
    people = studies.people_in(table[is_first])
    first = fit_of(table[is_first], reference=people, controls=lengths, groups=halves)
    cm.save(first, tmp_path / "fit.nc")
    loaded = cm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cm.workers(loaded), cm.workers(first))
    with pytest.warns(UserWarning, match="reference lacks the new worker 'person 4'"):
        cm.update(loaded, table[table["worker"] == "person 4"][:5])
    both = cm.update(loaded, table[~is_first], reference="person 4")
    pd.testing.assert_frame_equal(cm.scores(both), cm.scores(whole))
    cm.report(both, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(word in page for word in ("Taste for length", "By category", "chat", "judge 2"))
    assert page.index("chance of being the best") < page.index('id="verdict"')


def test_predictions_for_a_judge_follow_the_judges(biased):
    pairs = {"left": [0, 0], "right": [1, 1], "worker": ["judge 0", "person 0"]}
    other = biased[2].copy(deep=True)
    other["posterior"]["judge_score"].values[:, :, 0] += 2
    judge, person = cm.predict(other, pairs)["left"] - cm.predict(biased[2], pairs)["left"]
    assert judge > 0 == person


def test_the_next_comparisons_go_to_the_reference(biased):
    assert cm.next_votes(biased[2], 20)["worker"].str.startswith("person").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda x: {"reference": ["person 0", "ann"]}, "worker 'ann', with no answers"),
        (lambda x: {"reference": []}, "names no worker"),
        (lambda x: {"controls": x.query("item != 3")}, "no 'length' for item 3 on prompt"),
        (lambda x: {"controls": x.assign(length=x["length"].mask(x["item"] == 2))}, "item 2"),
        (lambda x: {"controls": x.drop(columns="prompt")}, "needs a column 'prompt'"),
        (lambda x: {"controls": x.assign(length="long")}, "columns of numbers"),
        (lambda x: {"controls": x.assign(length=["n", *x["length"][1:]])}, "is 'n' for item '0'"),
        (lambda x: {"controls": x.assign(same=1)}, "control 'same' never differs"),
        (lambda x: {"controls": pd.concat([x, x[:1].assign(length=0)])}, "rows that differ"),
        (lambda x: {"groups": {0: "code"}}, "no category for prompts 1, 2"),
    ],
)
def test_what_is_missing_is_named(biased, options, message):
    with pytest.raises(cm.InputError, match=message):
        fit_of(biased[0].table, **options(biased[1]))


def test_a_control_that_is_fixed_for_each_item_is_reported(biased):
    lengths = biased[1].assign(length=biased[1]["item"])
    fit = fit_of(biased[0].table.query("worker > 'person'"), controls=lengths)
    assert cm.diagnose(fit).codes == ["control_unidentified"]


@pytest.mark.parametrize("spread", [0, 0.7])
def test_categories_are_pooled_as_far_as_they_are_alike(spread):
    rng = seeds(1)[0]
    truth = rng.normal(0, 0.7, 12) + rng.normal(0, spread, (4, 12))
    truth -= truth.mean(axis=1, keepdims=True)
    left, right = studies.random_pairs(rng, 12, 2400)
    prompt = rng.integers(400, size=2400)
    luck = truth[prompt % 4, left] - truth[prompt % 4, right]
    table = studies.answered(rng, 0 * truth[0], left, right, prompt % 7, luck=luck).table
    fit, by = fit_of(table.assign(prompt=prompt)), pd.Series(np.arange(400) % 4)
    found = cm.scores(fit, by)
    assert found.index.names == ["category", "item"]
    assert found["votes"].sum() == 2 * 2400
    assert np.mean((found["low"] < truth.ravel()) & (truth.ravel() < found["high"])) > 0.75
    parts = [cm.Comparisons.from_long(table[prompt % 4 == k]) for k in range(4)]
    apart = np.concatenate([studies.plain_bradley_terry(part) for part in parts])
    error, plain = (np.std(x - truth.ravel()) for x in (found["score"], apart))
    assert error < (1.1 if spread else 0.75) * plain
    gap = found["score"][2, 0] - found["score"][2, 1]
    assert cm.contrast(fit, by)["difference"][2, 0, 1] == pytest.approx(gap)


@pytest.mark.parametrize("n_items", [2, 12, 100])
def test_win_rates_and_elo_follow_from_the_scores(n_items):
    table = cm.scores(fit_of(studies.plain(seeds(1)[0], n_items, size=100 * n_items).table))
    elo = table["elo"].to_numpy()
    chances = 1 / (1 + 10 ** ((elo - elo[:, None]) / 400))
    expected = (chances.sum(axis=1) - 0.5) / (n_items - 1)
    np.testing.assert_allclose(table["win_rate"], expected, atol=0.01)
    assert elo.mean() == pytest.approx(1000)


def test_the_command_line_takes_a_reference_controls_and_categories(biased, tmp_path, monkeypatch):
    (table, _), lengths, fit = biased
    monkeypatch.chdir(tmp_path)
    table.assign(topic=table["prompt"] % 2).to_csv("log.csv", index=False)
    studies.people_in(table).to_csv("people.csv", index=False)
    lengths.to_csv("lengths.csv", index=False)
    flags = "--reference people.csv --controls lengths.csv --group log.csv:topic --out out"
    assert not main(f"fit log.csv --answers comparisons {flags}".split())
    np.testing.assert_allclose(
        pd.read_csv("out/scores.csv")["score"], cm.scores(fit)["score"], atol=0.01
    )
    sizes = [len(pd.read_csv(f"out/{x}.csv")) for x in ("groups", "contrasts", "judges_by_item")]
    assert sizes == [2 * 8, 8 * 7 / 2, 3 * 8]


def test_a_result_of_pymc_alone_holds_the_prompts_reference_and_controls():
    study, lengths = studies.judged(seeds(1)[0], n_items=3, n_people=50)
    people = studies.people_in(study.table)
    model = cm.bradley_terry(study.table, reference=people, controls=lengths)
    with model, pytensor.config.change_flags(mode="FAST_COMPILE"):
        step = pm.DEMetropolisZ()
        idata = pm.sample(20, tune=0, chains=1, step=step, random_seed=0, progressbar=False)
    assert "effect_length" in cm.workers(idata)
    assert "the reference: 5 workers" in str(cm.diagnose(idata))
    assert len(cm.scores(idata, by=pd.Series(np.arange(200) % 2))) == 2 * 3


@pytest.mark.nightly
def test_nuts_agrees_with_the_fast_fit():
    study, lengths = studies.judged(seeds(1)[0], n_items=6, n_people=200, taste=1)
    options = {"reference": studies.people_in(study.table), "controls": lengths}
    fast = fit_of(study.table, **options)
    exact = fit_of(study.table, draws=300, tune=300, chains=2, random_seed=0, **options)
    for table, columns in (cm.scores, ["score", "low", "high"]), (cm.workers, ["effect_length"]):
        assert (table(exact)[columns] - table(fast)[columns]).abs().mean(axis=None) < 0.08
