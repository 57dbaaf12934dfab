"""Continuing and predicting, for ratings, comparisons and tags."""

import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.cli import main
from crowd_models.core.layout import read_fit

MODELS = {"ratings": "ordinal_worker", "comparisons": "bradley_terry", "tags": "tag_worker"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return main(line.split())


def simulated(kind):
    assert run(f"simulate --model {MODELS[kind]} --items 20 --workers 5 --seed 0 --out .") == 0
    return pd.read_csv("votes.csv", dtype=str, keep_default_na=False)


@pytest.mark.parametrize("kind", MODELS)
def test_a_fit_takes_a_dated_batch_and_gold(kind):
    frame = simulated(kind)
    frame[:-10].assign(lot=1).to_csv("a.csv", index=False)
    frame[-10:].assign(lot=2).to_csv("b.csv", index=False)
    pd.read_csv("truth.csv")[:4].to_csv("gold.csv", index=False)
    assert run(f"fit a.csv --answers {kind} --time lot --out out") == 0
    assert run("fit b.csv --continue out --out out") == 0
    assert run("fit --continue out --gold gold.csv --out out") == 0
    found = read_fit(cm.load("out/fit.nc")).data
    expected = cm.read("votes.csv", answers=kind, gold="gold.csv")
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert found.is_gold.tolist() == expected.is_gold.tolist()
    assert found.periods.uses().tolist() == [90, 10]


@pytest.mark.parametrize("kind", MODELS)
def test_a_fit_from_python_can_be_continued(kind):
    frame = simulated(kind)
    frame[:-10].to_csv("a.csv", index=False)
    frame[-10:].to_csv("b.csv", index=False)
    cm.save(cm.aggregate(cm.read("a.csv", answers=kind)), "fit.nc")
    assert run("fit b.csv --continue fit.nc --out out") == 0
    assert pd.read_csv("out/workers.csv")["votes"].sum() == 100


def test_comparisons_are_predicted_from_their_two_items():
    names = {"left": "x", "right": "y"}
    simulated("comparisons").rename(columns=names).to_csv("a.csv", index=False)
    assert run("fit a.csv --answers comparisons --item x,y --out out") == 0
    pairs = pd.DataFrame({"left": [0, 3], "right": [1, 2]})
    expected = pairs.join(cm.predict(cm.load("out/fit.nc"), pairs).add_prefix("p_"))
    for table in pairs, pairs.rename(columns=names):
        table.to_csv("pairs.csv", index=False)
        assert run("predict out pairs.csv --out p.csv") == 0
        pd.testing.assert_frame_equal(pd.read_csv("p.csv"), expected)


def test_ratings_that_next_asks_for_go_back_in(capsys):
    simulated("ratings")[::2].to_csv("a.csv", index=False)
    assert run("fit a.csv --answers ratings --out out") == 0
    assert run("next out -n 6 --out ask.csv --experts experts.csv") == 0
    assert "Chose 6 votes" in capsys.readouterr().err
    pd.read_csv("ask.csv").assign(label=[1, 2, 3] * 2).to_csv("ask.csv", index=False)
    assert run("fit ask.csv --continue out --out out") == 0
    assert pd.read_csv("out/scores.csv")["votes"].sum() == 56


def test_saved_fits_of_ratings_are_compared(capsys):
    simulated("ratings")
    for seed in 1, 2:
        assert run(f"fit votes.csv --answers ratings --seed {seed} --out {seed}") == 0
    assert run("compare 1 2") == 0
    assert "best predicts" in capsys.readouterr().out
